"""Why a target cannot be locked, and fixes. Each fix is locked in trial, with the user's other pins kept."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from provisioner._base.errors import InputError, OutsideError
from provisioner._base.events import Event, Reporter
from provisioner._base.text import hide_secrets, listed
from provisioner.locking.completion import Found
from provisioner.locking.engines import NoSolutionError
from provisioner.locking.held_back import review_versions
from provisioner.locking.job import Job
from provisioner.locking.search import Search
from provisioner.locking.stacks import NoStackError
from provisioner.model.names import normalize_name
from provisioner.model.requirement import Requirement, parse_requirement, required_name
from provisioner.solver.answer import Answer, Fix, Reason, RequestPart
from provisioner.solver.fixes import MOST_FIXES, requirement_change
from provisioner.solver.request import Request
from provisioner.solver.verdict import judge

METADATA_RULE = "package-metadata"

_OTHER_PYTHONS = ("3.11", "3.10", "3.13")
_MOST_CLASHES = 4  # in one list of requirements, that one fix solves


class Refusal:
    """Explains one failed search."""

    def __init__(self, job: Job, search: Search, report: Reporter) -> None:
        self._job, self._search, self._report = job, search, report
        self._request = job.request

    def answer(self, failure: NoStackError | NoSolutionError) -> Answer:
        """Return the refusal, or raise an error if the index is at fault."""
        self._report(Event("status", "looking for a fix", self._job.name))
        if isinstance(failure, NoStackError):
            return self._for_stack(failure)
        return self._for_metadata(failure)

    def _for_stack(self, failure: NoStackError) -> Answer:
        if absence := self._search.stacks.blame_index(failure.request):
            if not absence.is_too_new:
                raise OutsideError(f"{absence.url} {absence.fault}")
            reason = Reason(rule="exclude-newer", message=f"The index {absence.fault}", source="the index")
            summary = "every stack that fits is newer than the date"
            return Answer(verdict="refused", summary=summary, target=failure.answer.target, reasons=(reason,))
        if failure.request.audit:
            return replace(failure.answer, not_judged=())
        answer = judge(self._job.catalog, failure.request)
        names = {*self._search.blamed, *(part.name for part in answer.conflict_parts)}
        fixes = [fix for fix in map(self._confirmed, answer.fixes) if fix]
        changes_software = any(
            part.kind == "requirement" and not part.removed for f in fixes for part in f.changed_parts
        )
        if not changes_software and (self._has_other_packages() or self._search.blamed):
            fixes = [*self._other_versions(self._named(names)), *fixes]
        return replace(answer, fixes=tuple(fixes[:MOST_FIXES]), not_judged=())

    def _for_metadata(self, failure: NoSolutionError) -> Answer:
        clashing, failure = self._smallest_clash(self._search, failure)
        parts = tuple(replace(requirement_change(r), text=hide_secrets(r.text)) for r in clashing)
        source = "the packages' own metadata; `--override` and `--exclude` correct it"
        reasons = failure.reasons or (
            Reason(rule=METADATA_RULE, message=str(failure), source=source, known="read-in-wheel"),
        )
        fixes = list(self._other_versions(clashing))
        if not fixes and failure.lacks_wheels:
            fixes += self._other_python()
        return Answer(
            verdict="refused",
            summary=_headline([part.text for part in parts]),
            target=self._search.first.answer.target,
            conflict=tuple(part.text for part in parts),
            conflict_parts=parts,
            reasons=reasons,
            fixes=tuple(fixes),
        )

    def _smallest_clash(self, search: Search, failure: NoSolutionError) -> tuple[list[Requirement], NoSolutionError]:
        """Find the fewest requirements that clash. Those that the engine's explanation names are tried first."""
        mentioned = {normalize_name(word) for word in re.findall(r"[A-Za-z0-9][\w.-]*\w|\w", str(failure))}
        resolver_input = search.first.resolver_input
        every_line = [*resolver_input.user_lines, *resolver_input.asked_of_stack]
        lines = [line for line in every_line if required_name(line) in mentioned]
        smallest = search.plain_failure(lines)
        if smallest is None and lines != every_line and (smallest := search.plain_failure(every_line)):
            lines = every_line
        size = len(lines) // 2 if smallest else 0
        while size:
            for chunk in [lines[start : start + size] for start in range(0, len(lines), size)]:
                rest = [line for line in lines if line not in chunk]
                if still := search.plain_failure(rest):
                    lines, smallest = rest, still
            size //= 2
        return self._named(set(map(required_name, lines))), smallest or failure

    def _named(self, names: set[str]) -> list[Requirement]:
        def package(requirement: Requirement) -> str:
            component = self._job.catalog.find(requirement.name, self._request.vendor)
            return component.package or component.name if component else requirement.name

        markers = self._request.markers
        return [r for r in self._request.requirements if {r.name, package(r)} & names and r.applies(markers)]

    def _has_other_packages(self) -> bool:
        """Whether there are requirements of which the solver knows too little to vouch for a fix."""
        catalog, vendor = self._job.catalog, self._request.vendor
        names = (requirement.name for requirement in self._request.requirements)
        return not all(catalog.find(name, vendor) or name in catalog.shipped_packages for name in names)

    def _confirmed(self, fix: Fix) -> Fix | None:
        """Try one of the solver's fixes with all the other packages."""
        needs_a_trial = self._has_other_packages() or self._search.blamed
        if not needs_a_trial or any(part.name == "profile" for part in fix.changed_parts):
            return fix
        try:
            return fix if isinstance(self._trial(_changed(self._request, fix)), Found) else None
        except OutsideError:
            return fix  # A vendor's index that only the fix needs is out of reach. The rules still allow it.

    def _other_versions(self, clashing: Sequence[Requirement]) -> Iterator[Fix]:
        """Let each clashing pin move alone. If that is not enough, let them move together."""
        limited = [requirement for requirement in clashing if requirement.versions and not requirement.url]
        fixes = [self._with_moved([requirement], more=0) for requirement in limited[-MOST_FIXES:]]
        if limited and not any(fixes):
            fixes = [self._with_moved(limited, more=_MOST_CLASHES)]
        return filter(None, fixes)

    def _with_moved(self, moved: Sequence[Requirement], *, more: int) -> Fix | None:
        """`more` is how many further clashes among the other pins may be solved on the way."""
        free = tuple(r.with_versions("") if r in moved else r for r in self._request.requirements)
        try:
            floors = filter(None, (self._search.floor_of_wheels(requirement.name) for requirement in moved))
            constraints = (*self._request.constraints, *floors)
            result = self._trial(replace(self._request, requirements=free, constraints=constraints))
        except OutsideError:
            return None
        if isinstance(result, Found):
            return self._fix_with_pins(result, moved)
        further = [r for r in result if r.versions and not r.url and r not in moved]
        return self._with_moved([*moved, *further], more=more - 1) if further and more else None

    def _fix_with_pins(self, found: Found, moved: Sequence[Requirement]) -> Fix | None:
        versions = {**found.chosen.answer.stack, **found.plan.runtime.versions}
        changed = {
            requirement: requirement.with_versions(f"=={versions[requirement.name]}")
            for requirement in moved
            if requirement.name in versions
            if requirement.has_vendor_versions or not requirement.specifier.contains(versions[requirement.name], True)
        }
        requirements = tuple(changed.get(requirement, requirement) for requirement in self._request.requirements)
        parts = tuple(map(requirement_change, changed.values()))
        return _fix(replace(self._request, requirements=requirements), parts, found) if changed else None

    def _other_python(self) -> Iterator[Fix]:
        for python in _OTHER_PYTHONS if self._job.options.engine == "uv" else ():
            if python != self._search.first.stack.python:
                request = replace(self._request, target=replace(self._request.target, python=python), python_patch=None)
                try:
                    found = self._trial(request)
                except OutsideError:
                    continue
                if isinstance(found, Found):
                    change = RequestPart(kind="target", name="python", version=python, text=f"--python {python}")
                    yield _fix(request, (change,), found)
                    return

    def _trial(self, request: Request) -> Found | list[Requirement]:
        """Return what a changed request would lock if that is supported, and else the requirements that clash."""
        job = replace(self._job, request=request, previous=None)
        search = self._search.trial(job)
        try:
            found = search.run()
        except NoStackError as failure:
            return self._named({*search.blamed, *(part.name for part in failure.answer.conflict_parts)})
        except NoSolutionError as failure:
            return self._smallest_clash(search, failure)[0]
        except InputError:
            return []
        # The lock of the changed request will read the libraries that the trial left unread.
        doubts = [r for r in found.binaries.unknowns if found.binaries.read_whole.keys().isdisjoint(r.packages)]
        is_supported = not (found.audit.reasons or doubts or review_versions(job, found).unknowns)
        return found if is_supported else []


def _headline(texts: Sequence[str]) -> str:
    if len(texts) > 1:
        return f"{texts[0]} does not work with {listed(list(texts[1:]), 'and')}"
    return f"{texts[0] if texts else 'these requirements'} cannot be installed on this target"


def _changed(request: Request, fix: Fix) -> Request:
    """Apply one of the solver's fixes."""
    by_text = {hide_secrets(requirement.text): requirement for requirement in request.requirements}
    requirements = tuple(by_text.get(text) or parse_requirement(text) for text in fix.requirements)
    target = request.target
    for part in fix.changed_parts:
        if part.kind == "target":
            target = replace(target, **{part.name: part.version})  # type: ignore[arg-type]
        elif part.kind == "feature":
            target = replace(target, features=tuple(name for name in target.features if name != part.name))
    return replace(request, requirements=requirements, target=target)


def _fix(request: Request, parts: tuple[RequestPart, ...], found: Found) -> Fix:
    return Fix(
        requirements=tuple(hide_secrets(requirement.text) for requirement in request.requirements),
        target=tuple(request.target.arguments()),
        changes=tuple(part.text for part in parts),
        changed_parts=parts,
        stack=found.chosen.answer.stack,
        warnings=found.audit.warnings,
    )
