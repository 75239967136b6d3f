"""Which of two packages that get in each other's way is the right one."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from provisioner.doctor.case import Case


class Preference(NamedTuple):
    reason: str
    source: str
    evicts: bool = False  # the other should not be installed at all


def preference(case: Case, name: str, other: str) -> Preference | None:
    """Why `name` goes before `other`: by `--keep`, else the lock, else an earlier choice, else the catalog."""
    for decide in (_by_choice, _by_lock, _by_notes, _by_catalog):
        mine, theirs = decide(case, name, other), decide(case, other, name)
        if bool(mine) != bool(theirs):
            return mine and mine._replace(evicts=mine.evicts and _may_go(case, other, name))
    return None


def front_runners(case: Case, names: Collection[str]) -> list[str]:
    """Those that no other goes before. Just one, if the winner is clear."""
    unbeaten = [name for name in names if not any(preference(case, other, name) for other in names if other != name)]
    return sorted(unbeaten or names)


def _may_go(case: Case, loser: str, winner: str) -> bool:
    locked = case.lock is not None and loser in case.lock.by_name
    shell = any(needed.package == loser for needed in case.catalog.known_issues.needed_files)
    return not (locked or shell or loser in case.needed_by(winner))


def _by_choice(case: Case, name: str, other: str) -> Preference | None:
    return Preference(f"you chose {name}", "--keep", evicts=True) if name in case.keep else None


def _by_lock(case: Case, name: str, other: str) -> Preference | None:
    if case.lock is None or name not in case.lock.by_name:
        return None
    if other not in case.lock.by_name:
        return (
            None
            if _extends(case, other, name)
            else Preference(f"the lock has {name} and not {other}", "the lock", True)
        )
    steps = (step for step in case.lock.steps if name in step.packages and other in step.overwrites)
    return next((Preference(step.reason, "the lock") for step in steps), None)


def _extends(case: Case, name: str, base: str) -> bool:
    """Whether `name` is made to lie on top of the version of `base` that is locked."""
    assert case.lock
    needs = [need for need in case.needs if need.by.name == name and need.name == base]
    version = case.lock.by_name[base].version
    fits = needs and all(need.requirement.specifier.contains(version, prereleases=True) for need in needs)
    return bool(fits and _by_catalog(case, name, base))


def _by_notes(case: Case, name: str, other: str) -> Preference | None:
    chosen = case.snapshot.notes.kept.get(other) == name
    return Preference(f"{name} was chosen earlier", "an earlier repair or sync") if chosen else None


def _by_catalog(case: Case, name: str, other: str) -> Preference | None:
    for twins in case.catalog.known_issues.twins:
        if twins.winner == name and other in twins.losers:
            return Preference(twins.reason, twins.source, twins.exclusive)
    return None
