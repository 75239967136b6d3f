"""What a stack and a job ask of an engine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import unquote, urldefrag, urlsplit

from provisioner._base.errors import InputError
from provisioner._base.masking import recordable_url
from provisioner.catalog.source_builds import SourceBuild
from provisioner.distributions.candidates import Candidate, choose_files
from provisioner.distributions.git import commit_of, git_metadata, split_git_url
from provisioner.distributions.sources import LINKS, Sources
from provisioner.index.http import local_path
from provisioner.index.pages import IndexFile
from provisioner.index.settings import as_url
from provisioner.locking.job import Job, recorded
from provisioner.locking.view import Policy, file_offer
from provisioner.model.file_names import normal_version
from provisioner.model.names import normalize_name
from provisioner.model.origin import GitSource
from provisioner.model.platform import Platform
from provisioner.model.requirement import Requirement
from provisioner.solver.stack import Stack

_DECLARE = "Declare its `version`, `requires` and `build-requires` in a [[source-build]] table of provisioner.toml."


@dataclass(frozen=True, kw_only=True)
class Order:
    policy: Policy
    stack_lines: tuple[str, ...]
    stack_limits: tuple[str, ...]  # on packages that the stack does not install itself
    user_lines: tuple[str, ...]  # what the stack does not settle
    constraints: tuple[str, ...]
    asked_of_stack: tuple[str, ...]  # the user's own requirements on the packages that the solver settles

    @property
    def lines(self) -> tuple[str, ...]:
        return self.stack_lines + self.user_lines

    @property
    def foreseen_builds(self) -> dict[str, SourceBuild]:
        """Those of the stack itself, which are known before anything is resolved."""
        policy = self.policy
        provided = {name for name, offer in policy.fixed.items() if offer.origin == "provided"}
        installed = policy.pinned.keys() - provided - set(policy.excludes)
        return {name: build for name, build in policy.declared.items() if name in installed}

    @property
    def limits(self) -> tuple[str, ...]:
        return self.stack_limits + self.constraints


def order_for(job: Job, stack: Stack, sources: Sources) -> Order:
    catalog, request = job.catalog, job.request
    platform = Platform(stack.python, stack.arch, stack.glibc, request.python_patch)
    markers = platform.markers
    wanted = [requirement for requirement in request.requirements if requirement.applies(markers)]
    declared = _declarations(job, stack)
    fixed = dict(_from_git_declarations(declared))
    for requirement in (requirement for requirement in wanted if requirement.url):
        name = _package(stack, requirement) or requirement.name
        fixed[name] = _direct(job, replace(requirement, name=normalize_name(name)), declared, sources, platform)
    for name, version in request.provided.items():
        if normal := normal_version(version):
            fixed[name] = Candidate(name=name, version=normal, origin="provided")

    def lines(requirements: tuple[Requirement, ...] | list[Requirement]) -> Iterator[tuple[str, Requirement]]:
        for requirement in requirements:
            component = catalog.find(requirement.name, request.vendor)
            unsettled = component is None or component.open or requirement.url
            if unsettled and requirement.applies(markers) and (name := _package(stack, requirement)):
                yield name, replace(requirement, marker=None)

    leading = (c for c in catalog.components.values() if not c.open and not c.is_part)
    limits = ((c.package, stack.range_of(c.name)) for c in catalog.components.values() if c.open and c.package)
    overrides = {_package(stack, r): r.versions for r in request.overrides if r.applies(markers)}
    return Order(
        policy=Policy(
            platform=platform,
            pinned={package: release.pin for _, package, release in stack.packaged if package in stack.why},
            bound=stack.indexes,
            fixed=fixed,
            declared=declared,
            overrides={name: versions for name, versions in overrides.items() if name},
            excludes=job.excludes,
            exclude_newer=job.exclude_newer,
            shallow={
                c.package
                for c in leading
                if c.package and c.name not in stack.values and c.only_for in (None, request.vendor)
            },
        ),
        stack_lines=tuple(_loosened(line, fixed) for line in stack.requirements),
        user_lines=tuple(
            replace(requirement, name=normalize_name(name)).written() for name, requirement in lines(wanted)
        ),
        stack_limits=tuple(f"{package}{versions}" for package, versions in limits if versions),
        constraints=tuple(f"{name}{requirement.versions}" for name, requirement in lines(request.constraints)),
        asked_of_stack=tuple(_asked_of_stack(job, wanted, fixed)),
    )


def _asked_of_stack(job: Job, wanted: list[Requirement], fixed: dict[str, Candidate]) -> Iterator[str]:
    for requirement in wanted:
        component = job.catalog.find(requirement.name, job.request.vendor)
        if component and component.package and not component.open:
            is_settled = requirement.has_vendor_versions or component.package in fixed
            yield component.package + ("" if is_settled else requirement.versions)


def _package(stack: Stack, requirement: Requirement) -> str | None:
    component = stack.catalog.find(requirement.name, stack.request.vendor)
    return component.package if component else requirement.name


def _loosened(requirement: Requirement, fixed: dict[str, Candidate]) -> str:
    """What is provided or named by URL has one version anyway, perhaps spelt with a label that the pin lacks."""
    return requirement.written(versions="") if requirement.name in fixed else str(requirement)


def _declarations(job: Job, stack: Stack) -> dict[str, SourceBuild]:
    merged: dict[str, SourceBuild] = {}
    for build in stack.catalog.source_builds:
        if all(map(stack.satisfies, build.when)):
            before = merged.get(build.package, SourceBuild(package=build.package))
            merged[build.package] = replace(
                build if build.git or build.version else before,
                requires=(*before.requires, *(str(stack.requirement(line)) for line in build.requires)),
                build_requires=(
                    *before.build_requires,
                    *(str(stack.requirement(line)) for line in build.build_requires),
                ),
                match_runtime=before.match_runtime + build.match_runtime,
                variables={**before.variables, **build.variables},
                path=before.path + build.path,
                tools=before.tools + build.tools,
            )
    return merged | {build.package: build for build in job.project.source_builds}


def _from_git_declarations(declared: dict[str, SourceBuild]) -> Iterator[tuple[str, Candidate]]:
    for name, build in declared.items():
        if build.git and build.commit and build.version:
            commit = commit_of(build.git, build.commit)
            git = GitSource(url=recordable_url(build.git), commit=commit, subdirectory=build.subdirectory)
            yield (
                name,
                Candidate(name=name, version=normal_version(build.version) or build.version, origin="git", git=git),
            )


def _direct(
    job: Job, requirement: Requirement, declared: dict[str, SourceBuild], sources: Sources, platform: Platform
) -> Candidate:
    assert requirement.url
    if requirement.url.startswith("git+"):
        return _from_git(job, requirement, declared)
    url, fragment = urldefrag(sources.client.http.remember_credentials(as_url(requirement.url)))
    if (path := local_path(url)) and not path.is_file():
        raise requirement.error("there is no such file", "A folder cannot be locked; build a wheel of it.")
    sha256 = fragment.removeprefix("sha256=").lower() if fragment.startswith("sha256=") else None
    file = IndexFile(unquote(urlsplit(url).path).rpartition("/")[2], url, url, sha256)
    for version, chosen in choose_files([file], platform, requirement.name).files.items():
        return file_offer(requirement.name, version, chosen, LINKS)
    raise requirement.error(f"it is not a wheel or a source package of `{requirement.name}` for {platform}")


def _from_git(job: Job, requirement: Requirement, declared: dict[str, SourceBuild]) -> Candidate:
    """Adds to `declared` what the repository itself states, unless the user has declared the package."""
    assert requirement.url
    name = requirement.name
    url, revision, subdirectory = split_git_url(requirement.url)
    unchanged = job.previous and job.keeps(name) and recorded(requirement) in job.previous.requirements
    before = job.previous.by_name.get(name) if job.previous and unchanged else None
    commit = before.git.commit if before and before.git else commit_of(url, revision)
    version = declared[name].version if name in declared else None
    if version is None:
        metadata = git_metadata(url, commit, subdirectory)
        version = metadata.version and normal_version(str(metadata.version))
        if not version:
            problem = metadata.obstacle or "states its version only when it is built"
            raise InputError(f"cannot lock `{name}` from git: its source {problem}", hint=_DECLARE)
        declared[name] = SourceBuild(package=name, requires=metadata.requires, build_requires=metadata.build_requires)
    git = GitSource(url=recordable_url(url), commit=commit, subdirectory=subdirectory)
    return Candidate(name=name, version=normal_version(version) or version, origin="git", git=git)
