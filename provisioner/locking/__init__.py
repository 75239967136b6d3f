"""Stack to Lock through an engine, and the lock's files."""
