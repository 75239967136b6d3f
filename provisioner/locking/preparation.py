"""The parts of a request that only the network can settle. They are settled once, before the search."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from provisioner._base.errors import InputError
from provisioner._base.events import Event, Reporter
from provisioner._base.parallel import map_in_threads
from provisioner._base.text import counted, hide_secrets, listed
from provisioner.distributions.git import commit_of, git_files, split_git_url
from provisioner.distributions.sources import Sources
from provisioner.index.client import IndexClient
from provisioner.index.http import HttpError
from provisioner.index.pages import IndexFile
from provisioner.inputs.folders import PROJECT_FILES, project_name
from provisioner.inputs.lines import Line
from provisioner.inputs.locations import parse_location
from provisioner.inputs.other_locks import find_lock, locked_versions
from provisioner.locking.job import Job, recorded
from provisioner.model.file_names import parse_file_name
from provisioner.model.requirement import Requirement, parse_requirement, required_name, requirement_on
from provisioner.model.versions import package_version
from provisioner.project.spelling import misspelt_name

_PAGES_AT_ONCE = 8


def prepared(job: Job, sources: Sources, report: Reporter) -> Job:
    """Name the packages of bare git URLs, bind packages to extra indexes, and find versions to prefer.

    A name that the index lacks, and that looks like a slip in a component's, is an error.
    """
    named = tuple(_named(job, line) for line in job.unnamed)
    job = replace(job, request=replace(job.request, requirements=(*job.request.requirements, *named)), unnamed=())
    for index in job.searched:
        bound = _packages_on(index, job, sources, report)
        job = replace(job, request=replace(job.request, bound={**dict.fromkeys(bound, index), **job.request.bound}))
    _check_spelling(job, sources)
    return replace(job, preferred=_versions_of_other_lock(job, report))


def _versions_of_other_lock(job: Job, report: Reporter) -> dict[str, str]:
    """A first lock starts from the versions that the project is known to work with."""
    path = None if job.previous or job.options.upgrade_all else find_lock(job.folders)
    if path is None:
        return {}
    try:
        versions = locked_versions(path, job.request.markers)
    except InputError as error:
        report(Event("warning", f"no versions are taken from `{path}`: {error}"))
        return {}
    kept = {name: version for name, version in versions.items() if job.keeps(name)}
    if kept:
        remark = f"{counted(len(kept), 'version')} of `{path}` will be kept where they fit; `--upgrade` ignores them"
        report(Event("warning", remark))
    return kept


def _named(job: Job, line: Line) -> Requirement:
    """The previous lock knows the name. Otherwise the repository's own files do."""
    location = parse_location(line.text)
    assert location

    def called(name: str) -> Requirement:
        return parse_requirement(location.written(name, location.address), line.place)

    for before in job.previous.requirements if job.previous else ():
        if " @ git+" in before and recorded(requirement := called(required_name(before))) == before:
            return requirement
    url, revision, subdirectory = split_git_url(location.address)
    texts = git_files(url, commit_of(url, revision), subdirectory, PROJECT_FILES)
    name = project_name(texts, hide_secrets(url))
    if name is None:
        problem = f"{hide_secrets(location.address)} does not state its package's name in a form that can be read"
        raise InputError(f"{line.place}: {problem}", hint="Write it as `NAME @ URL`.")
    return called(name)


def _packages_on(index: str, job: Job, sources: Sources, report: Reporter) -> list[str]:
    """Find the requirements that an extra index has, and their dependencies that it has too.

    They will come from there alone, so a namesake on the main index can never take their place.
    """
    address = hide_secrets(job.catalog.indexes[index])
    waiting: dict[str, Requirement] = {r.name: r for r in job.request.requirements if _may_come_from_anywhere(job, r)}
    asked = set(waiting)
    found: list[str] = []
    while waiting:
        try:
            pages = _pages(sources.client, index, list(waiting))
        except HttpError as error:
            if found or error.status is not None or _is_relied_on(job, index):
                error.hint = f"The project names this index. Check its login, or use a mirror: --mirror {index}=URL"
                raise
            remark = "cannot be reached, so all packages come from the main index, even those that it may have too"
            report(Event("warning", f"the extra index {address} {remark}"))
            return []
        newest = {name: file for name, page in pages.items() if (file := _newest(waiting[name], page))}
        found += newest
        names = {required_name(line) for file in newest.values() for line in sources.metadata(file).requires}
        needed = (requirement_on(name) for name in sorted(names - asked) if name)
        waiting = {r.name: r for r in needed if _may_come_from_anywhere(job, r)}
        asked |= names
    what = listed([f"`{name}`" for name in sorted(found)], "and") if found else "nothing"
    report(Event("warning", f"the extra index {address} supplies {what}; all else comes from its usual index"))
    return found


def _pages(client: IndexClient, index: str, names: list[str]) -> dict[str, list[IndexFile]]:
    """The first page goes alone, so that an index that cannot be reached is tried only once."""
    page = partial(client.files, index=index)
    pages = [page(names[0]), *map_in_threads(page, names[1:], threads=_PAGES_AT_ONCE)]
    return dict(zip(names, pages, strict=True))


def _may_come_from_anywhere(job: Job, requirement: Requirement) -> bool:
    """The catalog knows where its components come from. Only a label can ask for another build of one."""
    request = job.request
    if requirement.url or requirement.name in request.bound or requirement.name in request.provided:
        return False
    component = job.catalog.find(requirement.name, request.vendor)
    return component is None or (component.package == requirement.name and "+" in (requirement.exact or ""))


def _newest(requirement: Requirement, files: list[IndexFile]) -> IndexFile | None:
    """The newest file of a page, and a wheel if there is one. For a labelled pin, only that very build counts."""
    is_labelled = "+" in (requirement.exact or "")
    ranks = {}
    for number, file in enumerate(files):
        parsed = parse_file_name(file.name, requirement.name)
        if parsed and (not is_labelled or requirement.specifier.contains(parsed.version, prereleases=True)):
            ranks[number] = (package_version(parsed.version), parsed.tags is not None)
    return files[max(ranks, key=ranks.__getitem__)] if ranks else None


def _is_relied_on(job: Job, index: str) -> bool:
    """A login shows that the index is private, and the previous lock may show that it has some of the packages."""
    url = job.catalog.indexes[index]
    return hide_secrets(url) != url or bool(job.previous and index in job.previous.indexes)


def _check_spelling(job: Job, sources: Sources) -> None:
    request, client = job.request, sources.client
    settled = {*request.bound, *request.provided, *job.excludes, *(r.name for r in request.requirements if r.url)}
    settled |= {build.package for build in job.project.source_builds}
    for name in sorted({r.name for r in request.requirements if r.applies(request.markers)} - settled):
        error = misspelt_name(job.catalog, name)
        if error and not client.linked_files(name) and not client.files(name):
            raise error
