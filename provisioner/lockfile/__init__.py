"""A lock in memory, and its files."""
