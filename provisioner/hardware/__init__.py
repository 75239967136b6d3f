"""Which accelerator a machine has: one parser per vendor tool, and saved profiles."""
