"""Request and catalog to a stack or a refusal. No I/O."""
