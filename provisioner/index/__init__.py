"""Package indexes and downloads."""
