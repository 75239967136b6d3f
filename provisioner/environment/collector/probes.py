"""Running something small in a child process, as a job would."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from provisioner._base.files import is_below
from provisioner.environment.collector.packages import Installed
from provisioner.environment.collector.workers import core_count, run_limited, start_map

_SECRET_VARIABLE = re.compile("TOKEN|SECRET|PASSW|CREDENTIAL|KEY|AUTH", re.IGNORECASE)
_MAX_PARALLEL_PROBES = 4


def without_secrets(text: str) -> str:
    for name, value in os.environ.items():
        if len(value) >= 6 and _SECRET_VARIABLE.search(name):
            text = text.replace(value, "****")
    return re.sub(r"(://[^\s?]*)\?\S+", r"\1?****", re.sub(r"(?<=://)[^/\s]*@", "****@", text))


def run_probes(packages: list[Installed], wanted: list[dict[str, Any]], seconds: float) -> list[dict[str, Any]]:
    """The catalog's probes, and a plain import of every other package that has an extension module."""
    active = {package.facts["name"]: package for package in packages if "state" not in package.facts}
    probes: list[dict[str, Any]] = []
    for probe in wanted:
        present = [name for name in probe["packages"] if name in active]
        if present or not probe["packages"]:
            probes.append(dict(probe, packages=present, plain=False))
    covered = {name for probe in probes for name in probe["packages"]}
    for name, package in sorted(active.items()):
        modules = [] if name in covered else _native_modules(package)
        if modules:
            probes.append({"name": name, "packages": [name], "code": "import " + ", ".join(modules), "plain": True})
    return start_map(lambda probe: _run_probe(probe, seconds), probes, min(core_count(), _MAX_PARALLEL_PROBES))()


def _native_modules(package: Installed) -> list[str]:
    inside = [path[len(package.site) + 1 :] for path, _, _ in package.rows if is_below(path, package.site)]
    regular = {os.path.dirname(path) for path in inside if path.endswith("/__init__.py")}
    modules = set()
    for path in inside:
        parts = path.split("/")
        if path.endswith(".so") and not parts[-1].startswith("lib"):
            # The outermost regular package; what lies above it is a namespace that others share.
            depth = next((n for n in range(1, len(parts)) if "/".join(parts[:n]) in regular), 0)
            modules.add(".".join(parts[:depth]) if depth else path.partition(".")[0] if len(parts) == 1 else "")
    return sorted(name for name in modules if all(part.isidentifier() for part in name.split(".")) and name[0] != "_")


def _run_probe(probe: dict[str, Any], seconds: float) -> dict[str, Any]:
    import tempfile

    with tempfile.TemporaryDirectory(prefix="provisioner-probe-") as folder:
        variables = dict(os.environ, PYTHONDONTWRITEBYTECODE="1", PYTHONOPTIMIZE="")
        status, out, err = run_limited([sys.executable, "-c", probe["code"]], seconds, cwd=folder, env=variables)
    lines = without_secrets(out if status == 0 else err or out).strip().splitlines()
    # A chained traceback names the cause well above its last line, and without indentation.
    output = [line[:500] for line in lines if line.strip() and not line.startswith((" ", "Traceback"))][-20:]
    result = {key: probe[key] for key in ("name", "packages", "plain")}
    return dict(result, status=status, output=output)
