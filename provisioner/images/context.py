"""The files that make a lock folder installable and a complete build context."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from provisioner._base.errors import InputError
from provisioner._base.storage import data_folder
from provisioner.images.hardware import (
    brings_packages,
    container_needs,
    default_base,
    run_time_packages,
    tools_from_base,
    why_no_base,
)
from provisioner.images.template_view import lock_view, step_view
from provisioner.index.settings import mirror_variable
from provisioner.install import quoting
from provisioner.install.step_files import Bundled, local_path, needed_by, render_installer, tools_of
from provisioner.lockfile.model import Lock, Step
from provisioner.lockfile.validation import checked
from provisioner.model.versions import vendor_version

if TYPE_CHECKING:
    from jinja2 import Environment

    from provisioner.catalog.model import Catalog

MAX_DOCKERFILE_BYTES = 1024 * 1024
_PREFIX = "/opt/venv"
_USER_ID = 10001
_MAX_PACKAGES_NAMED = 3


def render_context(lock: Lock, catalog: Catalog, *, bundled: Bundled | None = None) -> dict[str, str]:
    """install.sh, the Dockerfile and what they read, by relative path."""
    bundled = bundled or {}
    values, templates = _values(lock, catalog, bundled), _templates()
    files = {
        "install.sh": templates.get_template("install.sh.j2").render(values),
        "Dockerfile": _dockerfile(lock, templates, values),
        **render_installer(lock, catalog.images, bundled),
    }
    if values["scripts"]:
        files["installer/environment.sh"] = templates.get_template("environment.sh.j2").render(values)
    return files


def render_dockerfile(
    lock: Lock, catalog: Catalog, *, base_image: str | None = None, bundled: Bundled | None = None
) -> str:
    """Return the lock's Dockerfile, for another base image if one is given."""
    if base_image is not None:
        lock = replace(lock, image=replace(lock.image, base=base_image))
    return _dockerfile(lock, _templates(), _values(lock, catalog, bundled or {}))


def _dockerfile(lock: Lock, templates: Environment, values: dict[str, Any]) -> str:
    if lock.image.template is None:
        return templates.get_template(values["vendor_template"]).render(values)
    try:
        text = ""
        for piece in templates.from_string(lock.image.template).generate(values):
            text += piece
            if len(text) > MAX_DOCKERFILE_BYTES:
                raise OverflowError(f"its output is larger than the limit of {MAX_DOCKERFILE_BYTES >> 20} MiB")
    except Exception as error:  # A template is a program, and can fail in any way.
        line = f", line {error.lineno}" if hasattr(error, "lineno") else ""
        raise InputError(f"your Dockerfile template{line}: {type(error).__name__}: {error}") from error
    return text


@cache
def _templates() -> Environment:
    from jinja2 import FileSystemLoader, StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    templates = ImmutableSandboxedEnvironment(
        loader=FileSystemLoader(data_folder("templates")),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(
        shell=quoting.shell,
        quoted=quoting.quoted,
        before=quoting.before,
        comment=quoting.comment,
        names=lambda steps: " ".join(step.name for step in steps),
        describe=_describe,
    )
    return templates


def _describe(step: Step) -> str:
    few = len(step.packages) <= _MAX_PACKAGES_NAMED
    return f"{', '.join(step.packages) if few else f'{len(step.packages)} packages'}: {step.reason}"


def _mirror_variables(lock: Lock, steps: Sequence[Step]) -> list[str]:
    indexes = {package.index for step in steps for package in needed_by(lock, step)}
    return sorted(checked(mirror_variable(index), "variable name") for index in lock.indexes if index in indexes)


def _values(lock: Lock, catalog: Catalog, bundled: Bundled) -> dict[str, Any]:
    """What a template can use. Every name in it has been checked; free text still needs a filter."""
    target, needs, shared = lock.target, container_needs(lock, catalog.images), brings_packages(lock)
    from_base = tools_from_base(lock, catalog.images)
    steps = [step_view(s, (tool for tool in tools_of(lock, s, bundled) if tool not in from_base)) for s in lock.steps]
    projects = [package for package in lock.packages if package.project]
    in_stack = len(list(takewhile(lambda step: step.layer == "stack", lock.steps)))
    view = lock_view(lock)
    search_paths: dict[str, list[str]] = {}
    for entry in needs:
        for name, folder in _variables(entry.search_paths.items()).items():
            if not (shared and "{prefix}" in folder):
                search_paths.setdefault(name, []).append(folder.replace("{prefix}", _PREFIX))
    recipes = lock.recipes(catalog.recipes)
    tools = [*(tool for entry in needs for tool in entry.tools), *(tool for recipe in recipes for tool in recipe.tools)]
    system_packages = run_time_packages(lock, catalog.images)
    system_packages += [name for recipe in recipes for name in recipe.system_packages]
    site = f"{_PREFIX}/lib/python{target.python}/site-packages"
    links = {link: to.replace("{site}", site) for entry in needs for link, to in entry.links.items()}
    base = default_base(lock, catalog.images)
    stack = ", ".join(f"{component} {version}" for component, version in sorted(lock.stack.items()))
    summary = f"{target.profile}, {target.arch}, Python {target.python}" + (f": {stack}" if stack else "")
    vendor_template = f"{target.vendor}.Dockerfile.j2"
    shipped = {path.name for path in data_folder("templates").iterdir()}
    return {
        "lock": view,
        "target": view.target,
        "summary": summary,
        "vendor_template": vendor_template if vendor_template in shipped else "base.Dockerfile.j2",
        "base": base and checked(base, "image name"),
        "no_base_reason": why_no_base(lock, catalog.images),
        "shared": shared,
        "prefix": _PREFIX,
        "user_id": _USER_ID,
        "seeds_setuptools": vendor_version(target.python) < vendor_version("3.12"),
        "steps": steps,
        "stack_steps": steps[:in_stack],
        "app_steps": steps[in_stack:],
        "stack_mirrors": _mirror_variables(lock, lock.steps[:in_stack]),
        "app_mirrors": _mirror_variables(lock, lock.steps[in_stack:]),
        "local_files": {
            step.name: [path for package in needed_by(lock, step) if (path := local_path(package, bundled))]
            for step in lock.steps
        },
        "tools": [checked(tool, "system package") for tool in dict.fromkeys(tools)],
        "system_packages": [checked(name, "system package") for name in dict.fromkeys(system_packages)],
        "projects_outside": [package.name for package in projects if not local_path(package, bundled)],
        "has_editables": any(package.project and package.project.editable for package in projects),
        "hardware_variables": _variables(pair for entry in needs for pair in entry.variables.items()),
        "search_paths": search_paths,
        "scripts": [script for entry in needs for script in entry.scripts],
        "script_arguments": {script: words for entry in needs for script, words in entry.script_arguments.items()},
        "links": {} if shared else links,
        "variables": {**lock.variables, **lock.image.variables},
        "labels": {
            "org.opencontainers.image.title": target.profile,
            "org.opencontainers.image.description": summary,
            "provisioner.lock.digest": lock.digest,
            "provisioner.profile": target.profile,
            "provisioner.stack": stack,
        },
    }


def _variables(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {checked(name, "variable name"): value for name, value in pairs}
