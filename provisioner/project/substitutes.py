"""Replaces the requirements that a recipe knows not to work on the target, such as CUDA-only lines on an NPU."""

from __future__ import annotations

from dataclasses import replace

from provisioner._base.errors import InputError
from provisioner.catalog.model import Catalog
from provisioner.solver.request import Request


def with_substitutes(catalog: Catalog, request: Request) -> Request:
    """Return the request with each such requirement replaced or left out, and with the reasons."""
    recipes, own = request.recipes(catalog), request.own_packages | {r.name for r in request.overrides}
    requirements, reasons = [], []
    for requirement in request.requirements:
        recipe = recipes.substitute(requirement.name)
        if recipe is None or requirement.name in own or not requirement.applies(request.markers):
            requirements.append(requirement)
            continue
        reasons.append(recipe.reason)
        if substitute := recipe.substitute_for(requirement):
            requirements.append(substitute)
    if reasons and not requirements and not request.target.features:
        hint = f"`--waive {reasons[0].rule}` keeps it anyway."
        raise InputError(f"nothing is left to install: {reasons[0].message}", hint=hint)
    return replace(request, requirements=tuple(requirements), substituted=tuple(dict.fromkeys(reasons)))
