"""A finished lock as a request, so that the rules which chose its stack can judge what came of it."""

from __future__ import annotations

from dataclasses import replace

from provisioner.catalog.hardware import Profile
from provisioner.catalog.model import Catalog
from provisioner.lockfile.model import Lock
from provisioner.solver.request import Request, Target, make_request


def locked_request(catalog: Catalog, lock: Lock) -> Request:
    locked = lock.target
    profile = Profile(
        name=locked.profile,
        title=locked.profile,
        vendor=locked.vendor,
        chips=locked.chips,
        arch=locked.arch,
        glibc=locked.glibc,
        source="the lock",
    )
    versions = lock.pins
    for name, version in lock.stack.items():
        component = catalog.components.get(name)
        if component and not component.open:
            build = lock.builds.get(name)
            versions[component.package or name] = f"{version}+{build}" if build else version
    features = [name for name in locked.features if name in catalog.features]
    request = make_request(
        catalog,
        [f"{name}=={version}" for name, version in versions.items()],
        Target(profile, locked.python, locked.arch, locked.glibc, locked.driver, features),
        profile,
        existing=True,
        overrides=lock.overrides,
        provided={package.name: package.version for package in lock.packages if package.origin == "provided"},
        waivers=lock.waivers,
    )
    return replace(request, audit=True)
