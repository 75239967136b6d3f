"""What a target can do: for each feature, the stack that has it, or what stands in the way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from provisioner._base.text import listed
from provisioner.catalog.conditions import FEATURE_PREFIX
from provisioner.catalog.model import DRIVER, Catalog
from provisioner.solver.answer import FeatureAnswer, Reason
from provisioner.solver.demands import Demand, feature_demand
from provisioner.solver.fixes import changed_demands, verified_fixes
from provisioner.solver.problem import Problem
from provisioner.solver.refusal import Conflict, explain, find_conflict, hardware_with
from provisioner.solver.request import Request
from provisioner.solver.stack import Stack, reason_of
from provisioner.solver.verdict import summary_of


def feature_answers(catalog: Catalog, request: Request) -> dict[str, FeatureAnswer]:
    """Return for each feature of the catalog whether the target can have it, and why."""
    answers = {}
    batches: dict[object, list[str]] = defaultdict(list)
    for feature in catalog.features.values():
        if request.profile and request.profile.vendor not in feature.vendors:
            owners = listed([catalog.hardware.vendors[vendor].title for vendor in feature.vendors])
            reason = f"{feature.title} is for {owners} hardware only."
            answers[feature.id] = FeatureAnswer(
                available=False, reason=reason, obstacle="chip", lift=_hardware(catalog, feature.id)
            )
        else:
            batches[feature.id if _names_a_build(catalog, feature.id) else None].append(feature.id)
    for names in batches.values():
        demands = [feature_demand(name) for name in names]
        problem = Problem(catalog, request, demands)
        answers.update((name, _answer(problem, name, demand)) for name, demand in zip(names, demands, strict=True))
    return {name: answers[name] for name in catalog.features}


def _names_a_build(catalog: Catalog, feature: str) -> bool:
    """Say whether a feature needs a certain build. It then adds candidates, so it must be solved on its own."""
    own = (rule for rule in catalog.rules if rule.when and rule.when[0].variable == FEATURE_PREFIX + feature)
    return any(condition.on_build for rule in own for condition in rule.require)


def _answer(problem: Problem, name: str, demand: Demand) -> FeatureAnswer:
    demands = [*problem.demands, demand]
    assignment = problem.best(demands)
    if assignment is None:
        conflict = find_conflict(problem, demands)
        reasons = explain(problem, conflict)
        obstacle = _obstacle(conflict)
        others = [text for text in conflict.texts if text != demand.text]
        opening = f"Not with {listed(others, 'and')}. " if others else ""
        lift = _hardware(problem.catalog, name) if obstacle == "chip" else _lift(problem, name, demand)
        return FeatureAnswer(
            available=False, reason=opening + _sentences(reasons), obstacle=obstacle, lift=lift, reasons=reasons
        )
    stack = Stack(problem, assignment, demands)
    own = [clause for clause in stack.active if any(variable == demand.variable for variable, _ in clause.when)]
    gates = [
        reason_of(problem.catalog, clause)
        for clause in own
        if clause.rule.verdict == "refused" and any(c.variable != "vendor" for c in clause.rule.require)
    ]
    unknown = stack.findings["unknown"]
    if unknown:
        reason = f"No rule forbids it, but the catalog does not cover this. {_sentences((*unknown, *gates))}"
        return FeatureAnswer(available=None, reason=reason, lift=_lift(problem, name, demand), reasons=unknown)
    remarks = (*stack.findings["warning"], *stack.findings["note"])
    near = {variable for clause in own for variable in (c.variable for c in (*clause.brings, *clause.rule.require))}
    concerning = {
        clause.rule.id
        for clause in stack.active
        if clause in own or all(variable in near for variable, _ in clause.when)
    }
    reasons = (*gates, *(remark for remark in remarks if remark.rule in concerning))
    return FeatureAnswer(
        available=True, reason=f"With {summary_of(stack)}. {_sentences(reasons)}".strip(), reasons=reasons
    )


def _sentences(reasons: Sequence[Reason]) -> str:
    return " ".join(f"{reason.message}." for reason in reasons)


def _obstacle(conflict: Conflict) -> Literal["chip", "library", "driver", "build"]:
    if any(demand.variable == DRIVER for demand in conflict.demands):
        return "driver"
    rules = [clause.rule for clause in conflict.clauses]
    if any(r.about_wheels or (any(c.on_build for c in r.when) and not (r.require or r.needs)) for r in rules):
        return "build"
    if all(demand.kind == "feature" for demand in conflict.demands) and conflict.hardware_rules:
        return "chip"
    return "build" if any(clause.is_pin for clause in conflict.clauses) else "library"


def _hardware(catalog: Catalog, feature: str) -> str | None:
    names = [profile.name for profile in hardware_with(catalog, feature)]
    return f"other hardware: {', '.join(names)}" if names else None


def _lift(problem: Problem, name: str, demand: Demand) -> str | None:
    """Return the smallest change of the request that makes the feature available."""
    for proposal in changed_demands(problem, problem.demands, keep=[demand]):
        target = proposal.request.target
        with_feature = replace(proposal.request, target=replace(target, features=(*target.features, name)))
        for fix in verified_fixes(problem.written_catalog, [replace(proposal, request=with_feature)]):
            return listed(list(fix.changes), "and")
    return None
