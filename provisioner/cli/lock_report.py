"""What `lock` prints: the verdict, and then only what is new, each thing once for all targets."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from provisioner._base.text import counted, first_few, listed
from provisioner.binaries.names import is_rule_id
from provisioner.catalog.loader import load_catalog
from provisioner.cli.answers import show_answer
from provisioner.cli.output import show, tell, unbroken, wrapped
from provisioner.lockfile.comparison import Change
from provisioner.lockfile.model import Lock
from provisioner.locking.run import LockResult
from provisioner.model.reason import HELD_BACK_RULE

Results = Mapping[str, LockResult]

_MOST_IN_HEADLINE = 6
_MOST_CHANGE_LINES = 6  # With more, the packages that the user did not name share a line.


def show_results(results: Results, *, sync_command: str, verbose: bool) -> None:
    """Print the outcome of one run for all its targets."""
    place = f"{next(iter(results.values())).folder}: " if len(results) == 1 else ""
    for line in _once(results, lambda result: filter(None, [result.stale_because])):
        show(wrapped(f"{place}{line}. Run `provisioner lock`.", "stale: ", 2), colour="red")
    made = {name: result for name, result in results.items() if result.status in ("written", "previewed")}
    in_full: dict[object, list[str]] = {}  # One refusal often holds for several targets.
    for name, result in results.items():
        answer = result.answer
        if answer and result.status == "refused":
            in_full.setdefault((answer.summary, answer.reasons, *(f.changes for f in answer.fixes)), []).append(name)
        elif result.status == "unknown" or (verbose and name in made):
            in_full[name] = [name]
    for number, names in enumerate(in_full.values()):
        answer = results[names[0]].answer
        assert answer
        if len(results) > 1:
            show(("\n" if number else "") + f"[{', '.join(names)}]")
        # A hundred dependencies that are held back would bury why there is no lock. Warnings name the main ones.
        show_answer(answer if verbose else replace(answer, held_back=()), sources=verbose)
    if made:
        _show_news(results, made, verbose=verbose)
    _show_last_line(results, sync_command)


def _show_news(results: Results, made: Results, *, verbose: bool) -> None:
    locks = [result._lock for result in made.values() if result._lock]
    verdict = "unknown" if any(lock.unknowns for lock in locks) else "supported"
    show(wrapped(_headline(made), f"{verdict}: ", 2), colour="yellow" if verdict == "unknown" else "green")
    lines = _change_lines(results)
    for sentences in (hold_lines, _other_departures, _needs):
        lines += _once(results, _new(sentences))
    for line in lines:
        show(wrapped(line, "  ", 4))
    for line in () if verbose else _once(results, _new(remark_lines)):
        tell(
            wrapped(line, "", 2) if sys.stderr.isatty() else line, colour=None if line.startswith("note") else "yellow"
        )


def _once(results: Results, sentences: Callable[[LockResult], Iterable[str]]) -> list[str]:
    """Return each sentence once. One that is not true of all targets names those of which it is."""
    targets: dict[str, dict[str, None]] = {}
    for name, result in results.items():
        for sentence in sentences(result):
            targets.setdefault(sentence, {})[name] = None
    return [text if len(names) == len(results) else f"[{', '.join(names)}] {text}" for text, names in targets.items()]


def _new(sentences: Callable[[Lock], Iterable[str]]) -> Callable[[LockResult], list[str]]:
    """Keep to the sentences that were not true of the previous lock."""

    def of_result(result: LockResult) -> list[str]:
        known = set(sentences(result._previous)) if result._previous else set()
        return [sentence for sentence in sentences(result._lock) if sentence not in known] if result._lock else []

    return of_result


def _headline(made: Results) -> str:
    """Name what the user asked for. What changed comes first, and then the stack."""
    versions: dict[str, dict[str, None]] = {}
    changed, of_stack = set(), set()
    for result in made.values():
        assert result._lock
        changed |= {change.name for change in result.changes}
        of_stack |= {*result._lock.stack_pins, *(result._lock.accelerated or ())}
        for package in result._lock.packages:
            if package.requested or (package.name in result._lock.stack_pins and not result._lock.requirements):
                versions.setdefault(package.name, {})[package.version] = None
    names = sorted(versions, key=lambda name: (name not in changed, name not in of_stack, name))
    parts = [unbroken(f"{name} {' / '.join(versions[name])}") for name in names]
    summary = next(result._lock.summary for result in made.values() if result._lock)
    return first_few(parts, _MOST_IN_HEADLINE) or summary


def _change_lines(results: Results) -> list[str]:
    lines = _once(results, lambda result: map(_change_text, result.changes))
    if len(lines) <= _MOST_CHANGE_LINES:
        return lines
    locks = [lock for result in results.values() for lock in (result._lock, result._previous) if lock]
    named = {package.name for lock in locks for package in lock.packages if package.requested}

    def others(result: LockResult) -> list[str]:
        texts = [unbroken(_change_text(change)) for change in result.changes if change.name not in named]
        return [", ".join(texts)] if texts else []

    lines = _once(results, lambda result: (_change_text(change) for change in result.changes if change.name in named))
    return lines + _once(results, others)


def _change_text(change: Change) -> str:
    if change.before is None:
        return f"+ {change.name} {change.after}"
    if change.after is None:
        return f"- {change.name} {change.before}"
    return f"~ {change.name} {change.before} -> {change.after}"


def _explained(lock: Lock) -> set[str]:
    """Name the packages whose holds get a line each: those that the user named, and those that we held ourselves."""
    held_by_us = {entry.package for entry in lock.held_back if entry.cause in ("binaries", "imports", "source")}
    inferred = {package.name for package in lock.packages if package.base_cause in ("binaries", "imports", "stack")}
    of_stack = {entry.package for entry in lock.held_back if entry.cause == "stack"}.intersection(lock.stack_pins)
    return {package.name for package in lock.packages if package.requested} | held_by_us | inferred | of_stack


def hold_lines(lock: Lock) -> Iterator[str]:
    explained = _explained(lock)
    yield from (f"moved {move}" for move in lock.moves)
    for package in lock.packages:
        if package.base_version and package.name in explained:
            yield f"{package.name} {package.version}, not {lock.base}'s {package.base_version}: {package.base_reason}"
    for entry in lock.held_back:
        if entry.allowed:
            yield entry.reason
        elif entry.package in explained and entry.cause != "kept" and not lock.by_name[entry.package].base_version:
            yield f"{entry.package} is held back at {entry.version}: {entry.reason}"
    for added in dict.fromkeys(entry for entry in lock.inferred if entry.kind == "dependency"):
        if added.package not in lock.stack_pins and not added.requirement.startswith(added.package):
            yield f"{added.package} also needs {added.requirement}: {added.evidence}"


def _other_departures(lock: Lock) -> Iterator[str]:
    explained = _explained(lock)
    others = [package for package in lock.packages if package.base_version and package.name not in explained]
    if others:
        texts = (unbroken(f"{package.name} {package.base_version} -> {package.version}") for package in others)
        yield f"also not as in {lock.base}: {', '.join(texts)}"


def _needs(lock: Lock) -> Iterator[str]:
    """Say what the machine must have: a toolkit that no wheel holds, and a driver unless the target names one."""
    fleet = load_catalog().fleets.get(lock.target.vendor)
    if fleet and fleet.toolkit and fleet.toolkit in lock.stack:
        yield f"needs {fleet.toolkit} {lock.stack[fleet.toolkit]}"
    if not lock.target.driver:
        yield from (f"needs {name} {need}" for name, need in lock.needs.items())


def remark_lines(lock: Lock) -> Iterator[str]:
    yield from (f"unknown: {reason.message} ({reason.rule})" for reason in lock.unknowns)
    yield from (f"warning: {reason.message}" for reason in lock.warnings if reason.rule != HELD_BACK_RULE)
    # What one wheel's binaries merely show is kept for `why` and `--verbose`.
    yield from (f"note: {reason.message}" for reason in lock.notes if not is_rule_id(reason.rule))
    if libraries := sorted({library.deb or library.name for library in lock.system_libraries}):
        yield f"note: Some packages need the system's {listed(libraries, 'and')}"


def _show_last_line(results: Results, sync_command: str) -> None:
    statuses = {result.status for result in results.values()}
    if "stale" in statuses:
        return
    if any(result.status == "unknown" and result.answer and result.answer.stack for result in results.values()):
        show("Nothing was written. To lock anyway, pass `--allow-unknown`. The lock records that.")
    elif any(fix.moves_a_pin for result in results.values() if result.answer for fix in result.answer.fixes):
        show("Nothing was written. `--nearest` moves such pins for you, and leaves your files as they are.")
    elif "held" in statuses:
        show("Nothing was written, since a target failed.")
    elif "previewed" in statuses:
        show("Nothing was written, since this is a dry run.")
    elif "written" in statuses:
        show(wrapped(f"Locked {_contents(results)}. To install, run {unbroken(f'`{sync_command}`')}"))
    elif statuses == {"unchanged"}:
        first = next(iter(results.values()))
        place, size = first.folder.parent, counted(len(results), "target")
        if len(results) == 1:
            place, size = first.folder, counted(len(first.pins or ()), "package")
        show(f"{place} is up to date ({size})")


def _contents(results: Results) -> str:
    first = next(iter(results.values()))
    assert first._lock
    if len(results) > 1:
        return f"{listed(list(results), 'and')} in {first.folder.parent}"
    provided = len(first._lock.packages) - len(first._lock.install_order)
    beside = f", beside {provided} provided," if provided else ""
    return f"{counted(len(first._lock.install_order), 'package')}{beside} in {first.folder}"
