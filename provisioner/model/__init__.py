"""The vocabulary: names, versions, requirements and platforms."""
