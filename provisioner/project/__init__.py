"""What the user asks for: manifests, arguments and requirements files."""
