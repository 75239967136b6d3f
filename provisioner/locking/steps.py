"""The order of installation: the heavy stack first, builds after what they build against, a twin's winner last."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Literal

from provisioner.catalog.known_issues import WriteOrder
from provisioner.catalog.source_builds import SourceBuild
from provisioner.index.settings import DEFAULT_INDEX
from provisioner.lockfile.model import LockedPackage, Step

Layer = Literal["stack", "app"]


def required_by(roots: Iterable[str], parents: Mapping[str, Collection[str]]) -> set[str]:
    """The roots, and all that they require."""
    children = defaultdict(list)
    for name, theirs in parents.items():
        for parent in theirs:
            children[parent].append(name)
    found, waiting = set(), list(roots)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += children[name]
    return found


def plan_steps(
    packages: Sequence[LockedPackage],
    parents: Mapping[str, Collection[str]],
    heavy: Collection[str],
    builds: Mapping[str, SourceBuild],
    orders: Sequence[WriteOrder],
) -> tuple[Step, ...]:
    """`heavy` names the stack's own packages, and `builds` those that have no wheel."""
    twins = [(order.winner, *order.losers) for order in orders]
    in_stack = required_by(heavy, parents)
    in_stack = required_by([*in_stack, *(n for pair in twins if in_stack.intersection(pair) for n in pair)], parents)
    steps: list[Step] = []
    layers: tuple[Layer, ...] = ("stack", "app")
    for layer in layers:
        members = [p for p in packages if p.origin != "provided" and (p.name in in_stack) == (layer == "stack")]
        steps += _layer_steps(layer, members, parents, builds, {order.winner: order for order in orders})
    return tuple(steps)


def _layer_steps(
    layer: Layer,
    packages: Sequence[LockedPackage],
    parents: Mapping[str, Collection[str]],
    builds: Mapping[str, SourceBuild],
    winners: Mapping[str, WriteOrder],
) -> Iterator[Step]:
    alone = {package.name: package for package in packages if package.name in builds or package.name in winners}
    groups: dict[str | None, list[str]] = defaultdict(list)
    for package in packages:
        if package.name not in alone:
            groups[package.index].append(package.name)
    for index in sorted(groups, key=lambda index: (index != DEFAULT_INDEX, index is None, index or "")):
        plain = "the accelerator stack" if layer == "stack" else "the other requirements"
        suffix, reason = {
            DEFAULT_INDEX: ("", plain),
            None: ("-files", "wheels from a file or a URL"),
        }.get(index, (f"-{index}", f"only from the `{index}` index"))
        yield Step(
            name=layer + suffix, kind="install", layer=layer, packages=tuple(groups[index]), reason=reason, index=index
        )

    for name in _in_order(alone, parents, builds, winners):
        order = winners.get(name)
        step = Step(
            name=f"last-{name}",
            kind="install",
            layer=layer,
            packages=(name,),
            reason=f"installed after {', '.join(order.losers)}. {order.reason}" if order else "",
            index=alone[name].index,
            overwrites=order.losers if order else (),
        )
        if build := builds.get(name):
            tools = tuple(dict.fromkeys((*(["git"] if alone[name].git else []), *build.tools)))
            reason = "built from source, against the locked packages"
            step = replace(step, name=f"build-{name}", kind="build", reason=reason, tools=tools)
            step = replace(step, variables=build.variables, path=build.path)
        yield step


def _in_order(
    names: Collection[str],
    parents: Mapping[str, Collection[str]],
    builds: Collection[str],
    winners: Mapping[str, WriteOrder],
) -> list[str]:
    after_losers = {name: set(winners[name].losers if name in winners else ()) & set(names) for name in sorted(names)}
    after_needs = {
        name: before | ((required_by([name], parents) & set(names)) - {name} if name in builds else set())
        for name, before in after_losers.items()
    }
    try:
        return _sorted(after_needs, builds)
    except CycleError:  # Packages may require each other; who overwrites whom never loops.
        return _sorted(after_losers, builds)


def _sorted(before: Mapping[str, set[str]], builds: Collection[str]) -> list[str]:
    sorter = TopologicalSorter(before)
    sorter.prepare()
    ordered: list[str] = []
    ready: list[str] = []
    while sorter.is_active():
        ready = sorted((*ready, *sorter.get_ready()), key=lambda name: (name in builds, name))
        ordered.append(ready.pop(0))
        sorter.done(ordered[-1])
    return ordered
