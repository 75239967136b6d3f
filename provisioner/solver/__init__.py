"""Request and catalog to a stack or a refusal. No I/O."""

from provisioner.solver.verdict import judge

__all__ = ["judge"]
