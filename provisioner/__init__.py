"""Lock, build and repair software stacks for AI accelerators."""
