"""The answer that a lock was made with, read back from the lock."""

from __future__ import annotations

from provisioner.catalog.model import Catalog
from provisioner.lockfile.model import Lock
from provisioner.solver.answer import Answer


def recorded_answer(catalog: Catalog, locked: Lock) -> Answer:
    facts = {name: getattr(locked.target, name) for name in ("profile", "python", "arch", "glibc", "driver")}
    return Answer(
        verdict="unknown" if locked.unknowns else "supported",
        summary="as locked before",
        target={name: value for name, value in facts.items() if value},
        stack=locked.stack,
        builds=locked.builds,
        needs={name: str(need) for name, need in locked.needs.items()},
        variables=locked.variables,
        reasons=locked.unknowns,
        warnings=locked.warnings,
    )
