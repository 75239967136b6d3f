"""Repairs that change versions: finding the smallest change, and trying it."""
