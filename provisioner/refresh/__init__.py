"""Compares the catalog with the indexes."""
