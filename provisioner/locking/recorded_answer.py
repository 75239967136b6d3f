"""The answer that a lock was made with, read back from the lock."""

from __future__ import annotations

from collections.abc import Sequence

from provisioner.catalog.model import Catalog
from provisioner.lockfile.model import Lock
from provisioner.solver.answer import Answer, Reason


def recorded_answer(catalog: Catalog, locked: Lock) -> Answer:
    def reasons(lines: Sequence[str]) -> tuple[Reason, ...]:
        parts = (line.removesuffix(")").rpartition(" (") for line in lines)
        return tuple(Reason(rule=rule, message=message, source="as recorded in the lock") for message, _, rule in parts)

    facts = {name: getattr(locked.target, name) for name in ("profile", "python", "arch", "glibc", "driver")}
    return Answer(
        verdict="unknown" if locked.unknowns else "supported",
        summary="as locked before",
        target={name: value for name, value in facts.items() if value},
        stack=locked.stack,
        builds=locked.builds,
        needs=locked.needs,
        variables=locked.variables,
        reasons=reasons(locked.unknowns),
        warnings=reasons(locked.warnings),
    )
