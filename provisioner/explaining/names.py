"""Explains a missing module, or a name that a module lacks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from provisioner.catalog.faults import Sighting
from provisioner.catalog.model import Catalog
from provisioner.distributions.candidates import Candidate
from provisioner.explaining.history import History
from provisioner.explaining.packages import Packages
from provisioner.explaining.paste import OF_LIBRARY, Cause, Paste, top_of
from provisioner.explaining.presence import presence_in
from provisioner.model.names import normalize_name
from provisioner.pysource import stdlib
from provisioner.pysource.lookup import Presence
from provisioner.pysource.summary import Target
from provisioner.solver.request import minor_of

_MODULE = r"[A-Za-z]\w{0,80}(?:\.\w{1,80}){0,12}"
_MISSING = re.compile(
    r"(?:"
    rf"cannot import name '?(?P<name>\w{{1,200}})'?"
    rf"(?:\s+from\s+(?:partially initialized module )?'?(?P<home>{_MODULE})'?(?:\s+\(most likely[^()]{{1,40}}\))?"
    r"(?:\s+\((?P<path>[^()\n]{1,1000})\))?)?"
    rf"|module '?(?P<owner>{_MODULE})'? has no attribute\s+'?(?P<attribute>\w{{1,200}})'?"
    rf"|Can't get attribute '(?P<pickled>\w{{1,200}})' on <module '(?P<saver>{_MODULE})'"
    rf"|No module named '?(?P<module>{_MODULE})'?(?:; '(?P<plain>{_MODULE})' is not a package)?)",
    re.ASCII,
)
_IMPORT = re.compile(rf"\bfrom ({_MODULE}) import \(?(\w{{1,200}})|\bimport ({_MODULE})", re.ASCII)
_IN_BUILD = re.compile(r"pip-build-env|get_requires_for_build|Getting requirements to build|setup\.py egg_info")
_NEWEST_AND_OLDEST = ("3.99", "3.8")
_NO_FILE = "unknown location"  # what Python prints as the path of a folder without `__init__.py`
_MOST_PACKAGES = 3
# Projects give their own folders these names. The index has strangers' packages under most of them.
_PROJECT_FOLDERS = re.compile(
    r"(?:app|common|config|core|data|example|helper|lib|model|module|net|network|script|setting|src|test|tool|util)s?"
    r"|dataset"
)


@dataclass(frozen=True, kw_only=True)
class Missing:
    """A module that was not found, or with `name`, a name that a module lacks."""

    module: str
    name: str
    path: str  # the module's file, if the error gives it
    plain_module: str  # the part of the module's name that Python found to be a file, and no package
    statement: tuple[str, str]  # the module and the name of the last import before the error
    importer: str  # the file that failed, if it is an installed one
    evidence: str

    @property
    def dotted(self) -> str:
        """The module and the name together."""
        return f"{self.module}.{self.name}" if self.name else self.module


def missing_names(paste: Paste, sightings: Sequence[Sighting]) -> Iterator[Missing]:
    """Yield what the errors miss, unless a known fault explains it."""
    for match in paste.errors(_MISSING, sightings):
        if paste.is_warning(match.start()):
            continue  # A warning may quote such an error, and the program goes on.
        origin, taken, plain = (_IMPORT.findall(paste.before(match, lines=3)) or [("", "", "")])[-1]
        # Before Python 3.7, only the line that failed says where a name was sought.
        if module := match["home"] or match["owner"] or match["saver"] or match["module"] or origin:
            name, path = match["name"] or match["attribute"] or match["pickled"] or "", match["path"] or ""
            evidence = " ".join(match[0].split()).partition(" (")[0]
            yield Missing(
                module=module,
                name=name,
                path=path,
                plain_module=match["plain"] or "",
                statement=(origin or plain, taken),
                importer=paste.innermost_file(match) if not match["saver"] else "",
                evidence=evidence,
            )


def cause_in_catalog(catalog: Catalog, paste: Paste, missing: Missing) -> Cause | None:
    """Explain what another Python has, a module that a known package supplies, or one that something hides."""
    module, known, found = missing.module, catalog.known_issues, partial(Cause, evidence=missing.evidence)
    supplier = None if missing.name else known.supplier_of(module)
    for python in [paste.setup.python] if paste.setup.python else _NEWEST_AND_OLDEST:
        if others := stdlib.other_pythons(module, missing.name, Target((3, minor_of(python)))):
            fix = f"Use Python {others[-1]}, or a release of the importing package that is made for yours"
            cause = f"Only Python {others[0]} to {others[-1]} has `{missing.dotted}`"
            return found(cause=cause, fix=f"Install `{supplier}`" if supplier else fix, source="Python's library")
    is_known = module in stdlib.MODULES or known.supplier_of(module)
    if is_known and missing.path.endswith(f"{module}.py") and not OF_LIBRARY.search(missing.path):
        return found(cause=f"{missing.path} hides the real `{module}`", fix="Rename that file", source="the error")
    component = None if missing.name else catalog.of_package(normalize_name(module), paste.setup.vendor)
    if component and not component.open:
        cause = f"{component.package} is not installed in the Python that ran"
        return found(
            cause=cause, fix=f"Add `{component.package}` to `provisioner lock`, and sync", source="the catalog"
        )
    if package := supplier or (component and component.package):
        return _not_installed(paste, missing, str(package), "the catalog")
    if kept_by := known.keeper_of(missing.dotted):
        cause = f"Only `{kept_by}` has `{missing.dotted}`"
        return found(cause=cause, fix=f"Install `{kept_by}`, or a newer release of what uses it", source="the catalog")
    return None


def cause_in_error(missing: Missing) -> Cause | None:
    """Explain a module that Python looked for in the wrong place, where no package's releases say more."""
    top = missing.module.partition(".")[0]
    if missing.path == _NO_FILE:
        cause = f"Python found only a folder called `{missing.module}`: the remains of an install, or one of your own"
        fix = "Rename your folder, or run from another place. Otherwise run `provisioner repair`"
    elif missing.plain_module == top:
        cause = f"Python found a single file `{top}.py` first, which hides the package `{top}`"
        fix = f"Rename that file if it is yours, or uninstall the package that brought it. `{top}.__file__` shows it"
    elif not missing.name and not missing.plain_module and _PROJECT_FOLDERS.fullmatch(top):
        cause = f"`{top}` is usually a folder of the project itself, and Python finds none that fits"
        fix = "Run from the root of a whole clone of the project, or put that on PYTHONPATH. Install no namesake"
    else:
        return None
    return Cause(cause=cause, fix=fix, evidence=missing.evidence, source="the error")


def cause_in_releases(packages: Packages, paste: Paste, missing: Missing) -> Cause | None:
    """Find the releases that have a name, or the well-known package that has a module."""
    module, name = missing.module, missing.name
    top = module.partition(".")[0]
    is_users_own = missing.path.endswith(".py") and not OF_LIBRARY.search(missing.path)
    if top in stdlib.MODULES or is_users_own or _PROJECT_FOLDERS.fullmatch(top):
        return None
    # The statement that failed says more than the error, which stops at the first part that is missing.
    is_within = f"{missing.statement[0]}.".startswith(f"{module}.")
    wanted = missing.statement if is_within and not name else (module, name)
    is_installed = bool(name) or module != top
    supplying = packages.supplying(wanted[0], importer=missing.importer, is_installed=is_installed)
    lacking: list[str] = []  # packages with the module, whose newest release lacks what is wanted of it
    for history in islice(supplying, _MOST_PACKAGES):
        if missing.path == _NO_FILE and f"{module.replace('.', '/')}/__init__.py" in history.newest_paths():
            return None  # The folder is not as this package installs it.
        if missing.plain_module == top and not history.text(f"{top}.py"):
            return None
        is_part = not name and history.package.startswith(normalize_name(module))
        is_namesake_wrong = lacking == [normalize_name(top)]
        if is_installed and not (is_part or is_namesake_wrong) and (found := _of_history(history, missing)):
            return found
        presence = presence_in(history.source(history.releases[-1]), *wanted) if history.releases else Presence.UNKNOWN
        if presence is Presence.ABSENT:
            lacking.append(history.package)
        elif presence is Presence.PRESENT and (is_part or not is_installed):
            found = _not_installed(paste, missing, history.package, f"the files of {history.package}")
            # Only an installed importer, a name that it has, or the text itself rules out a module of the project.
            is_sure = missing.importer or wanted[1] or history.package in paste.hints.packages
            return (
                found
                if is_sure
                else replace(found, fix=f"If it is your project's own, run from its root. If not: {found.fix}")
            )
        elif presence is Presence.PRESENT and is_namesake_wrong:
            cause = f"`{missing.dotted}` is in {history.package}. The package {lacking[0]} is another project"
            fix = f"Uninstall {lacking[0]}, and install `{history.package}`"
            return Cause(cause=cause, fix=fix, evidence=missing.evidence, source="the files of both")
        elif is_installed:
            break  # This is the package, and its releases do not explain the error.
    return None


def _of_history(history: History, missing: Missing) -> Cause | None:
    """Say which releases have a name. If the package misses it in itself, no whole release is the likely cause."""
    probe = partial(presence_in, module=missing.module, name=missing.name)
    span = history.span(missing.dotted, probe, partial(probe, is_thorough=True))
    word = missing.name or missing.module.rpartition(".")[2]
    is_own = top_of(missing.importer) == missing.module.partition(".")[0] and history.text(missing.importer)
    if not is_own or (span and len(span.runs) > 1):
        return history.cause(span, f"`{missing.dotted}`", missing.evidence) if span else None

    def needs_and_lacks(release: Candidate) -> bool:
        source = history.source(release)
        texts = source.texts([missing.importer] if missing.importer in source.paths() else [])
        return any(re.search(rf"\b{word}\b", text) for _, text in texts) and probe(source) is Presence.ABSENT

    if span and any(map(needs_and_lacks, filter(None, [history.suspect, span.after]))):
        return history.cause(span, f"`{missing.dotted}`", missing.evidence)
    if not span and needs_and_lacks(sample := history.samples[0]):
        cause = f"{history.package} {sample.version} is broken: it imports `{missing.dotted}`, and does not hold that"
        fix = "Take another release of it, or install it from its repository"
        return Cause(cause=cause, fix=fix, evidence=missing.evidence, source=f"the files of {history.package}")
    if not span and probe(history.source(history.samples[0])) is not Presence.PRESENT:
        return None
    cause = (
        f"{missing.importer} misses `{missing.dotted}` in its own package. So {history.package} is a mix of two "
        "releases, or lacks files. An upgrade while Python runs does that too"
    )
    fix = f"Restart Python. If it stays, run `provisioner repair`, or uninstall {history.package} and install it again"
    return Cause(cause=cause, fix=fix, evidence=missing.evidence, source=f"the source of {history.package}'s releases")


def _not_installed(paste: Paste, missing: Missing, package: str, source: str) -> Cause:
    found = partial(Cause, evidence=missing.evidence, source=source)
    if _IN_BUILD.search(paste.text.partition(missing.evidence)[0]):
        cause = f"A package's build imports `{missing.module}`, and the Python that builds it lacks that"
        return found(cause=cause, fix=f"Install `{package}` first, and then that package with `--no-build-isolation`")
    cause = f"No package in the Python that ran supplies `{missing.module}`"
    if version := paste.hints.packages.get(package):
        cause += f". If {package} {version} is installed, it is in another Python"
    fix = f"Install `{package}` with that Python's `-m pip`, and see that the install ends without an error"
    return found(cause=cause, fix=fix)
