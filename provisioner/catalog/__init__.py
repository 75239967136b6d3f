"""Reads and validates the catalog under `profiles/`."""
