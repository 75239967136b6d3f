"""provisioner beside its peers, interleaved in one run. See docs/performance.md."""
