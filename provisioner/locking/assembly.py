"""A stack and its resolution to a `Lock`."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from provisioner._base.errors import OutsideError
from provisioner.distributions.candidates import Candidate
from provisioner.distributions.sources import Sources
from provisioner.index.http import local_path, without_credentials
from provisioner.lockfile.model import Lock, LockedFile, LockedPackage, LockTarget, Step
from provisioner.locking.builds import Plan
from provisioner.locking.engines import Resolution
from provisioner.locking.job import Job, Outcome, recorded
from provisioner.locking.steps import plan_steps, required_by
from provisioner.model.requirement import parse_requirement
from provisioner.solver.answer import Answer
from provisioner.solver.request import YANKED_RULE
from provisioner.solver.stack import Stack

_MOST_PARENTS = 4
_HASHING_THREADS = 8


def assemble(job: Job, answer: Answer, stack: Stack, plan: Plan) -> Outcome:
    resolution, builds, view, request = plan.runtime, plan.builds, plan.runtime.view, job.request
    assert request.profile
    offers = [*resolution.offers.values(), *plan.build_only]
    _refuse_yanked(job, offers)
    with ThreadPoolExecutor(_HASHING_THREADS) as pool:
        unhashed = [offer.file for offer in offers if offer.file and not offer.file.sha256]
        list(pool.map(view.sources.sha256, unhashed))

    asked: dict[str, str] = {r.name: f"asked for: {recorded(r)}" for r in request.requirements}
    packages = tuple(
        _locked(view.sources, offer, stack.why.get(name) or asked.get(name) or _via(resolution, name))
        for name, offer in resolution.offers.items()
    )
    # A build can only see what is installed before it, so what it needs of the lock counts as its dependency.
    parents = {name: set(theirs) for name, theirs in resolution.parents.items()}
    for name, build in builds.items():
        roots = (parse_requirement(line).name for line in build.build_requires)
        for needed in required_by(roots, plan.with_builds.parents) & parents.keys():
            parents[needed].add(name)
    orders = stack.catalog.known_issues.write_order([p.name for p in packages if p.origin != "provided"])
    build_packages = tuple(_locked(view.sources, offer, "") for offer in plan.build_only)
    used = {package.index for package in (*packages, *build_packages)}
    lock = Lock(
        digest=job.digest,
        target=LockTarget(
            profile=request.profile.name,
            vendor=request.profile.vendor,
            chips=request.profile.chips,
            python=stack.python,
            arch=stack.arch,
            glibc=stack.glibc,
            driver=request.driver,
            features=tuple(sorted(request.target.features)),
        ),
        stack=answer.stack,
        builds=answer.builds,
        packages=packages,
        steps=tuple(_with_builds(plan_steps(packages, parents, stack.why, builds, orders), build_packages)),
        indexes={name: url for name, url in stack.catalog.indexes.items() if name in used},
        variables=answer.variables,
        needs=stack.needs,
        imports=() if job.excludes or request.provided else stack.imports,
        image=job.project.image,
        requirements=tuple(sorted(set(map(recorded, request.requirements)))),
        entered=tuple(sorted(stack.request.entered)),
        waivers=request.waivers,
        overrides=tuple(sorted(map(recorded, request.overrides))),
        excludes=job.excludes,
    )
    local = {f"wheels/{o.file.name}": local_path(o.file.url) for o in offers if o.file and o.origin == "file"}
    return Outcome(answer, lock, {name: path for name, path in local.items() if isinstance(path, Path)})


def _with_builds(steps: tuple[Step, ...], build_packages: tuple[LockedPackage, ...]) -> Iterator[Step]:
    earlier: tuple[str, ...] = ()
    for step in steps:
        yield replace(step, build_packages=build_packages, match_runtime=earlier) if step.kind == "build" else step
        earlier += step.packages


def _refuse_yanked(job: Job, offers: list[Candidate]) -> None:
    for offer in offers:
        if offer.file and offer.file.yanked and YANKED_RULE not in job.request.waivers:
            hint = f"Move off it with `--upgrade-package {offer.name}`, or keep it with `--waive {YANKED_RULE}`."
            raise OutsideError(f"the index has yanked {offer.name} {offer.version}", hint=hint)


def _via(resolution: Resolution, name: str) -> str:
    parents = sorted(resolution.parents[name])
    more = f" and {len(parents) - _MOST_PARENTS} more" if len(parents) > _MOST_PARENTS else ""
    return f"required by {', '.join(parents[:_MOST_PARENTS])}{more}"


def _locked(sources: Sources, offer: Candidate, why: str) -> LockedPackage:
    file = offer.file and LockedFile(
        name=offer.file.name,
        sha256=sources.sha256(offer.file),
        size=offer.file.size,
        url=None if offer.origin == "file" else without_credentials(offer.file.url).replace(" ", "%20"),
        path=f"wheels/{offer.file.name}" if offer.origin == "file" else None,
    )
    return LockedPackage(
        name=offer.name,
        version=offer.version,
        origin=offer.origin,
        index=offer.index,
        file=file,
        git=offer.git,
        why=why,
    )
