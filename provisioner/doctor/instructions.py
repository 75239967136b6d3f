"""A solver's fix, as steps that the user of an environment can follow."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from provisioner.catalog.hardware import Profile
from provisioner.doctor.context import CheckContext
from provisioner.model.requirement import required_name

if TYPE_CHECKING:
    from provisioner.solver.answer import Fix, RequestPart


def instructions(context: CheckContext, fix: Fix, profile: Profile | None) -> str:
    """Describe a fix: in words for what only the user can change, and as commands for the packages."""
    by_hand, in_packages = [], []
    for change in fix.changed_parts:
        step = _step_by_hand(context, change)
        if step:
            by_hand.append(step)
        else:
            in_packages.append(change.text)
    if not in_packages:
        return " ".join(by_hand)
    is_built_in = profile is not None and profile.name in context.catalog.hardware.profiles
    options = _target_options(fix, profile, is_built_in=is_built_in)
    lock = ["provisioner", "lock", *options, *_requirements(context, fix, profile), "--out", "lock"]
    python = context.snapshot.interpreter
    place = [python.executable, "--system"] if python.kind == "system" else [python.prefix]
    sync = ["provisioner", "sync", "lock", "--env", *place]
    commands = f"`{shlex.join(lock)}`, then `{shlex.join(sync)}`"
    naming = "" if is_built_in else " (PROFILE is your hardware's; `provisioner profiles` lists them)"
    return " ".join([*by_hand, f"Change to {', '.join(in_packages)}: {commands}{naming}."])


def _step_by_hand(context: CheckContext, change: RequestPart) -> str | None:
    """Return what the user must do for this change, or None if a lock can make it."""
    if change.removed:
        return f"Remove {change.name}=={change.version}." if change.version else f"Remove {change.name}."
    if change.kind == "target" and change.name == "driver":
        return f"Install driver {change.version} or newer."
    if change.kind == "target":
        return f"Run it on {change.name} {change.version}."
    component = context.catalog.find(change.name, context.vendor)
    if component and not component.package:
        return f"Install {component.title} {change.version} on the machine."
    return None


def _target_options(fix: Fix, profile: Profile | None, *, is_built_in: bool) -> list[str]:
    options = {"--profile": ""}
    options.update(zip(fix.target[::2], fix.target[1::2], strict=True))
    if not is_built_in:
        options["--profile"] = "PROFILE"
    if profile and profile.driver:
        options.setdefault("--driver", profile.driver)
    return [word for pair in options.items() for word in pair]


def _requirements(context: CheckContext, fix: Fix, profile: Profile | None) -> list[str]:
    """Return the requirements to lock, with the site components of the machine."""
    installed = context.snapshot.installed.values()
    as_published = {f"{p.name}=={p.full_version}": f"{p.name}=={p.version}" for p in installed}
    wanted = []
    for text in fix.requirements:
        component = context.catalog.find(required_name(text), context.vendor)
        # Open components are left to the lock, since a changed package may pin another version of them.
        if text in fix.changes or not (component and component.open):
            wanted.append(as_published.get(text, text))
    named = {required_name(text) for text in wanted}
    site = profile.site if profile else {}
    return wanted + [f"{name}=={version}" for name, version in site.items() if name not in named]
