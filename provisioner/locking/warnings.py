"""What an engine does without a word: go back years to find a solution, or pass over a request."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from provisioner.index.settings import DEFAULT_INDEX
from provisioner.locking.engines import Resolution
from provisioner.locking.policy import Order
from provisioner.locking.view import View
from provisioner.model.names import normalize_name
from provisioner.model.requirement import parse_requirement
from provisioner.model.versions import package_version
from provisioner.solver.answer import Reason
from provisioner.solver.stack import Stack


def undeclared_source(view: View, order: Order) -> Reason | None:
    """A package that the user named must not quietly become its last release that had a wheel."""
    for requirement in map(parse_requirement, order.user_lines):
        offer = (
            None if requirement.name in view.policy.excludes else view.newest(requirement.name, requirement.versions)
        )
        if offer and offer.is_source:
            view.metadata(offer)
            if offer in view.undeclared:
                return Reason(rule="wheels-only", message=view.undeclared[offer], source="its source package")
    return None


def silent_downgrades(order: Order, resolution: Resolution, *, kept: Collection[str]) -> list[Reason]:
    return [
        Reason(rule="held-back", message=message, source="the index", packages=(name,))
        for name, message in sorted(dict(_held_back(order, resolution)).items())
        if name not in kept
    ]


def _held_back(order: Order, resolution: Resolution) -> Iterator[tuple[str, str]]:
    view, chosen = resolution.view, resolution.versions

    def is_newer(name: str, version: str) -> bool:
        return name in chosen and package_version(version) > package_version(chosen[name])

    for requirement in map(parse_requirement, order.user_lines):
        name = requirement.name
        if name not in chosen or name in view.policy.fixed or name in view.policy.pinned:
            continue
        if (newest := view.newest(name, requirement.versions)) and is_newer(name, newest.version):
            yield name, f"{name} is held at {chosen[name]} to fit the rest; {newest.version} is out"
        elif not requirement.versions:
            unfit = view.sources.choice(name, view.policy.bound.get(name, DEFAULT_INDEX), view.policy.platform).unfit
            if later := [v for v in unfit if is_newer(name, v) and not package_version(v).is_prerelease]:
                latest = max(later, key=package_version)
                yield name, f"{name} is held at {chosen[name]}, since {latest} has no wheel for {view.policy.platform}"
    for offer, remark in sorted(view.undeclared.items(), key=lambda item: package_version(item[0].version)):
        if is_newer(offer.name, offer.version):
            yield offer.name, f"{offer.name} is held at {chosen[offer.name]}: {remark}"


def idle_requests(stack: Stack, order: Order, resolution: Resolution) -> Iterator[Reason]:
    view, offers = resolution.view, resolution.offers
    messages = [f"`--override` on `{name}` had no effect" for name in view.policy.overrides if name not in offers]
    for name in view.policy.excludes:
        if name in stack.why:
            messages.append(f"`{name}` is excluded, and the stack needs it: {stack.why[name]}")
        elif name not in view.excluded:
            messages.append(f"`--exclude {name}` had no effect")
    for requirement in map(parse_requirement, order.lines):
        offer = offers.get(requirement.name)
        if requirement.extras and offer and offer.file and not offer.is_source:
            known = set(map(normalize_name, view.metadata(offer).extras))
            unknown = (extra for extra in requirement.extras if extra not in known)
            messages += [f"{offer.name} {offer.version} has no extra `{extra}`" for extra in unknown]
    return (Reason(rule="request", message=message, source="the lock") for message in dict.fromkeys(messages))
