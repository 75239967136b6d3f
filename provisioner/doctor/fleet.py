"""Many nodes: which are alike, and how the odd ones differ."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from provisioner._base.errors import InputError
from provisioner._base.text import counted
from provisioner.doctor.case import Case
from provisioner.doctor.examination import examine
from provisioner.doctor.findings import Finding, NodeGroup, finding, with_remedies


def group_nodes(cases: Iterable[tuple[str, Case]]) -> list[NodeGroup]:
    """The largest first. Takes the nodes one at a time, and keeps only what tells groups apart."""
    groups: dict[tuple[object, ...], tuple[dict[str, str], tuple[Finding, ...], list[str]]] = {}
    examined: dict[tuple[object, ...], tuple[Finding, ...]] = {}
    packages: set[str] = set()
    for node, case in cases:
        packages.update(case.snapshot.installed)
        traits = _traits(case)
        seen = (*sorted(traits.items()), _rest(case))
        if seen not in examined:
            examined[seen] = tuple(with_remedies(found, ()) for found in examine(case))
        faults = {(found.code, found.message) for found in examined[seen] if found.severity != "info"}
        groups.setdefault((seen[:-1], frozenset(faults)), (traits, examined[seen], []))[2].append(node)
    ordered = sorted(groups.values(), key=lambda group: (-len(group[2]), sum(f.severity == "error" for f in group[1])))
    usual_traits, usual_findings, usual_nodes = ordered[0]
    result = [NodeGroup(nodes=tuple(usual_nodes), findings=usual_findings)]
    for traits, findings, nodes in ordered[1:]:
        differences = (*_differences(usual_traits, traits), *_other_faults(usual_findings, findings))
        odd = finding(
            "nodes-differ", "warning", sorted({name for name, _ in traits.items() ^ usual_traits.items()} & packages),
            f"{nodes[0]}{f' and {len(nodes) - 1} more differ' if nodes[1:] else ' differs'} from "
            f"{counted(len(usual_nodes), 'other node')}: {differences[0]}",
            evidence=differences, cause="They were installed or changed apart.", source="the snapshots",
            fix="Run `provisioner sync` with one lock on every node.",
        )  # fmt: skip
        result.append(NodeGroup(nodes=tuple(nodes), findings=(odd, *findings), differences=differences))
    return result


def unreadable_node(node: str, error: InputError) -> NodeGroup:
    found = finding(
        "unreadable", "error", [], str(error), cause="This node was not examined.", source="the snapshots",
        fix=error.hint or "Run the collector there again.",
    )  # fmt: skip
    return NodeGroup(nodes=(node,), findings=(found,))


def _traits(case: Case) -> dict[str, str]:
    python, machine = case.snapshot.interpreter, case.detection
    devices = Counter(device.name for device in machine.devices)
    traits = {
        "Python": python.version,
        "CPU": python.arch,
        "glibc": python.glibc,
        "devices": ", ".join(f"{count} x {name}" for name, count in sorted(devices.items())),
        "driver": machine.driver,
        **machine.site,
    }
    for name, package in case.snapshot.installed.items():
        traits[name] = package.full_version
    return {name: value for name, value in traits.items() if value}


def _rest(case: Case) -> int:
    """Stands for all else that the checks read, without what differs between equal nodes."""
    snapshot = case.snapshot
    files = (
        snapshot.files,
        snapshot.leftovers,
        snapshot.shadows,
        snapshot.copies,
        snapshot.unresolved,
        snapshot.libraries,
        snapshot.found_libraries,
        snapshot.probes,
    )
    state = (snapshot.interrupted, repr(snapshot.notes), repr(snapshot.supplied), case.detection.problems)
    return hash((snapshot.packages, snapshot.sites, files, state))


def _differences(usual: dict[str, str], odd: dict[str, str]) -> list[str]:
    return [
        f"{name} {odd[name]} instead of {usual[name]}" if name in usual and name in odd
        else f"has {name} {odd[name]}" if name in odd
        else f"lacks {name} {usual[name]}"
        for name in {**usual, **odd}
        if usual.get(name) != odd.get(name)
    ]  # fmt: skip


def _other_faults(usual: tuple[Finding, ...], odd: tuple[Finding, ...]) -> list[str]:
    common, own = ([f"{f.code}: {f.message}" for f in findings if f.severity != "info"] for findings in (usual, odd))
    return [*(fault for fault in own if fault not in common), *(f"no {fault}" for fault in common if fault not in own)]
