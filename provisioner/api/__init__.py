"""One module per command: the functions that `provisioner` exports."""
