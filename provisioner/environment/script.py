"""The collector as one file."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from provisioner.catalog.model import Catalog

PROBE_SECONDS = 120
_PARTS = (
    "workers", "interpreter", "records", "packages", "sharing", "launchers", "files", "imports", "editables", "elf",
    "libraries", "machine", "probes", "state", "main",
)  # fmt: skip
_OWN_IMPORT = re.compile(r"^from (provisioner\.|__future__).*\n", re.MULTILINE)
_HEADER = '''#!/usr/bin/env python3
"""provisioner's collector: prints a JSON snapshot of the environment whose Python runs it.

    python collector.py [--deep] [--probe] > node.json
    provisioner doctor --snapshot node.json

It needs Python 3.8 or newer and nothing else. It changes nothing, and imports no installed package unless
`--probe` is given. Start Python with `-I -S` if the environment is too broken to start normally.
"""
'''


@cache
def collector_source() -> str:
    """Definitions only; the caller adds the call that starts it."""
    folder = Path(__file__).with_name("collector")
    parts = (_OWN_IMPORT.sub("", (folder / f"{name}.py").read_text(encoding="utf-8")) for name in _PARTS)
    return "from __future__ import annotations\n\n" + "\n\n".join(parts)


def standalone_script(wanted: dict[str, Any]) -> str:
    call = f"\n\nif __name__ == '__main__':\n    print_snapshot(json.loads({json.dumps(wanted)!r}))\n"
    return _HEADER + collector_source() + call


def wishes(
    catalog: Catalog,
    *,
    probe: bool = False,
    probe_seconds: float = PROBE_SECONDS,
    imports: Sequence[str] = (),
    hardware: bool = True,
) -> dict[str, Any]:
    """What the catalog wants read or run, beyond what the collector looks at by itself."""
    from provisioner.hardware.machine import machine_wishes

    known = catalog.known_issues
    probes = [{"name": entry.name, "packages": entry.packages, "code": entry.code} for entry in known.probes]
    probes += [{"name": f"import {name}", "packages": (), "code": f"__import__({name!r})"} for name in imports]
    return {
        "labels": [{"package": b.package, "file": b.file, "pattern": b.pattern} for b in known.build_labels],
        "supplied": [needed.library for needed in known.needed_files],
        "libraries": [{"names": rule.names, "variables": rule.variables} for rule in known.libraries],
        "machine": machine_wishes(catalog.hardware) if hardware else None,
        "probe": probe,
        "probe_seconds": probe_seconds,
        "probes": probes,
    }
