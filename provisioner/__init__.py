"""Lock, build and repair software stacks for AI accelerators.

The names in `__all__` are the whole public API: one function for each command, and the types that they take and
give. Each is imported when first used, so that the command line starts quickly.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from provisioner._base.errors import InputError, OutsideError, ProvisionerError
    from provisioner._base.events import Event
    from provisioner.api.build import BuildResult, build
    from provisioner.api.bundle import BundleResult, bundle
    from provisioner.api.catalog import Verification, verify_catalog
    from provisioner.api.check import check
    from provisioner.api.collector import collector_script
    from provisioner.api.detect import detect
    from provisioner.api.dockerfile import dockerfile
    from provisioner.api.doctor import Diagnosis, diagnose
    from provisioner.api.init import init
    from provisioner.api.lock import LockResult, lock, lock_all
    from provisioner.api.matrix import matrix
    from provisioner.api.profiles import profiles
    from provisioner.api.repair import mend, undo
    from provisioner.api.solve import features, solve
    from provisioner.api.sync import sync
    from provisioner.catalog.source_builds import SourceBuild
    from provisioner.doctor.findings import Finding
    from provisioner.doctor.fleet import NodeGroup
    from provisioner.hardware.model import Detection
    from provisioner.index.settings import Indexes
    from provisioner.lockfile.model import ImageSettings
    from provisioner.project.manifest import read_manifest
    from provisioner.project.model import Project, solve_project
    from provisioner.repair.changes import Action, Changes
    from provisioner.solver.answer import Answer, FeatureAnswer, Fix, Reason
    from provisioner.solver.request import Target

_EXPORTS = {
    "api.build": ("BuildResult", "build"),
    "api.bundle": ("BundleResult", "bundle"),
    "api.catalog": ("Verification", "verify_catalog"),
    "api.check": ("check",),
    "api.collector": ("collector_script",),
    "api.detect": ("detect",),
    "api.dockerfile": ("dockerfile",),
    "api.doctor": ("Diagnosis", "diagnose"),
    "api.init": ("init",),
    "api.lock": ("LockResult", "lock", "lock_all"),
    "project.manifest": ("read_manifest",),
    "api.matrix": ("matrix",),
    "api.profiles": ("profiles",),
    "project.model": ("Project", "solve_project"),
    "api.repair": ("mend", "undo"),
    "api.solve": ("features", "solve"),
    "api.sync": ("sync",),
    "catalog.source_builds": ("SourceBuild",),
    "doctor.findings": ("Finding",),
    "doctor.fleet": ("NodeGroup",),
    "_base.errors": ("InputError", "OutsideError", "ProvisionerError"),
    "_base.events": ("Event",),
    "hardware.model": ("Detection",),
    "index.settings": ("Indexes",),
    "lockfile.model": ("ImageSettings",),
    "repair.changes": ("Action", "Changes"),
    "solver.answer": ("Answer", "FeatureAnswer", "Fix", "Reason"),
    "solver.request": ("Target",),
}

__all__ = [
    "Action",
    "Answer",
    "BuildResult",
    "BundleResult",
    "Changes",
    "Detection",
    "Diagnosis",
    "Event",
    "FeatureAnswer",
    "Finding",
    "Fix",
    "ImageSettings",
    "Indexes",
    "InputError",
    "LockResult",
    "NodeGroup",
    "OutsideError",
    "Project",
    "ProvisionerError",
    "Reason",
    "SourceBuild",
    "Target",
    "Verification",
    "build",
    "bundle",
    "check",
    "collector_script",
    "detect",
    "diagnose",
    "dockerfile",
    "features",
    "init",
    "lock",
    "lock_all",
    "matrix",
    "mend",
    "profiles",
    "read_manifest",
    "solve",
    "solve_project",
    "sync",
    "undo",
    "verify_catalog",
]


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
