"""From a Snapshot to Findings, without I/O. One module for each kind of check."""
