"""The order of packages, from who requires whom."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

Dependents = Mapping[str, Collection[str]]  # package: the packages that require it


def requirements_of(dependents: Dependents) -> dict[str, list[str]]:
    """Turn the graph round: for each package, the packages that it requires, sorted."""
    requirements = defaultdict(list)
    for name in sorted(dependents):
        for dependent in dependents[name]:
            requirements[dependent].append(name)
    return dict(requirements)


def with_requirements(roots: Iterable[str], requirements: Mapping[str, Collection[str]]) -> list[str]:
    """Return the roots and all that they require, each package after its requirements as far as cycles allow."""
    ordered: list[str] = []
    seen: set[str] = set()
    waiting = [(name, False) for name in sorted(roots, reverse=True)]
    while waiting:
        name, is_ready = waiting.pop()
        if is_ready:
            ordered.append(name)
        elif name not in seen:
            seen.add(name)
            waiting.append((name, True))
            waiting += [(required, False) for required in sorted(requirements.get(name, ()), reverse=True)]
    return ordered


def requirements_first(names: Collection[str], requirements: Mapping[str, Collection[str]]) -> list[str]:
    """Sort `names` so that a package is installed after, and so over, what it requires."""
    wanted = set(names)
    return [name for name in with_requirements(names, requirements) if name in wanted]
