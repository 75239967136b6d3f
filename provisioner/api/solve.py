"""`solve` and `features`: complete a stack, offline."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from provisioner._base.errors import InputError
from provisioner._base.events import Event, Reporter, ignore
from provisioner.catalog.loader import load_catalog
from provisioner.catalog.model import Catalog
from provisioner.project.request import file_requirements, profile_of, typed_requirements
from provisioner.solver.answer import Answer, FeatureAnswer
from provisioner.solver.request import Request, Target, make_request
from provisioner.solver.verdict import judge


def solve(
    requirements: Sequence[str] = (),
    target: Target | None = None,
    *,
    files: Sequence[str | Path] = (),
    waive: Sequence[str] = (),
    catalogs: Sequence[str | Path] = (),
    report: Reporter = ignore,
) -> Answer:
    """The best stack for these requirements on this target. A refusal is an answer, not an exception."""
    catalog = load_catalog(catalogs)
    request = _request(catalog, requirements, target or Target(), files, waive, report)
    if request.profile is None:
        report(Event("warning", "no profile was given, so no hardware is judged"))
    return judge(catalog, request)


def features(
    target: Target,
    requirements: Sequence[str] = (),
    *,
    files: Sequence[str | Path] = (),
    waive: Sequence[str] = (),
    catalogs: Sequence[str | Path] = (),
    report: Reporter = ignore,
) -> dict[str, FeatureAnswer]:
    """For each feature id: whether some supported stack has it under this target and these requirements."""
    from provisioner.solver.features import feature_answers

    if target.profile is None:
        raise InputError("features depend on the hardware, and no profile was given", hint="Pass `--profile`.")
    catalog = load_catalog(catalogs)
    return feature_answers(catalog, _request(catalog, requirements, target, files, waive, report))


def _request(
    catalog: Catalog,
    requirements: Sequence[str],
    target: Target,
    files: Sequence[str | Path],
    waive: Sequence[str],
    report: Reporter,
) -> Request:
    from_files, constraints = file_requirements(files, report)
    wanted = [*typed_requirements(catalog, requirements, report), *from_files]
    return make_request(catalog, wanted, target, profile_of(catalog, target), constraints=constraints, waivers=waive)
