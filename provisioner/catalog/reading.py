"""From TOML tables to a validated `Catalog`."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from provisioner._base.errors import InputError
from provisioner._base.tables import Table
from provisioner._base.text import listed
from provisioner.catalog.binaries import read_binaries
from provisioner.catalog.build_rules import read_build_rule
from provisioner.catalog.components import Component, Release, read_component, read_releases
from provisioner.catalog.conditions import FEATURE_PREFIX, Condition, Vocabulary
from provisioner.catalog.hardware import Hardware, read_hardware
from provisioner.catalog.images import read_images
from provisioner.catalog.known_issues import read_known_issues
from provisioner.catalog.model import DRIVER, Catalog, VendorIndex
from provisioner.catalog.recipes import read_recipe
from provisioner.catalog.rules import (
    Feature,
    Matrix,
    Rule,
    matrix_rules,
    read_feature,
    read_known_set,
    read_matrix,
    read_pairing,
    read_rule,
)
from provisioner.catalog.source_builds import read_source_build
from provisioner.catalog.tracking import read_tracking
from provisioner.model.names import package_name

FORMAT = 1


def read_catalog(layers: Sequence[Sequence[Table]], digest: str = "") -> Catalog:
    """Each layer is one folder's files. A later layer overrides entries of the same name or id."""
    files = [file for layer in layers for file in layer]
    for file in files:
        file.format_version(FORMAT, default=1)
    hardware = read_hardware(files)
    indexes = {name: _index(name, table, hardware) for name, table in _named(files, "index")}
    tables = list(_named(files, "component"))
    names = {DRIVER, *(name for name, _ in tables)}
    driver = Component(name=DRIVER, title=DRIVER, aliases=tuple(v.driver for v in hardware.vendors.values()), open=True)
    components = {DRIVER: driver} | {
        n: read_component(n, table, names, hardware.vendors, indexes) for n, table in tables
    }
    # Ties between components of one rank go by their names, so that moving an entry to another file changes no answer.
    components = dict(sorted(components.items()))
    releases = _releases(files, components, indexes)
    groups = [file.table("group") for file in files]
    features = list(_named(files, "feature"))
    builds = {n: {*c.labels, *(r.build for r in releases[n] if r.build)} for n, c in components.items()}
    words = Vocabulary(
        components=components,
        groups={name: table.texts(name, choices=components) for table in groups for name in table.names()},
        vendors=hardware.vendors,
        chips={chip.name for card in hardware.cards if (chip := card.chip).name},
        platforms={card.chip.platform for card in hardware.cards},
        features={
            *(name for name, _ in features),
            *(f"{n}[{e}]" for n, c in components.items() for e in c.ruled_extras),
        },
        builds={name: builds[component.follows or name] for name, component in components.items()},
    )
    by_id = {name: read_feature(name, table, words) for name, table in features}
    matrices: dict[str, Matrix] = {}
    for table in _with_ids(layers, "matrix"):
        matrix = read_matrix(table, components, matrices)
        matrices[matrix.id] = matrix
    rules = {rule.id: [rule] for rule in _vendor_rules(components, by_id, hardware)}
    rules |= {matrix.id: list(matrix_rules(matrix, components)) for matrix in matrices.values()}
    rules |= {table.text("id"): read_pairing(table, components) for table in _with_ids(layers, "pairing")}
    rules |= {table.text("id"): read_rule(table, words) for table in _with_ids(layers, "rule")}
    written = [rule for parts in rules.values() for rule in parts]
    for rule in written:
        if rule.waived_with and rule.waived_with not in rules:
            raise InputError(f"the rule `{rule.id}` is `waived-with` `{rule.waived_with}`, which does not exist")
    derived = _accelerator_rules(components, releases, indexes, written, hardware)
    known_sets = {table.text("id"): read_known_set(table, words) for table in _with_ids(layers, "known-set")}
    source_builds = {}
    for table in _with_ids(layers, "source-build"):
        table.text("source")
        when = words.conditions(table.table("when"))
        source_builds[table.text("id")] = read_source_build(table, when=when, components=components)
    build_rules = {
        table.text("id"): read_build_rule(table, words.conditions(table.table("when")), components, indexes)
        for table in _with_ids(layers, "build-rule")
    }
    recipes = {table.text("id"): read_recipe(table, words) for table in _with_ids(layers, "recipe")}
    binaries = read_binaries(files)
    catalog = Catalog(
        digest=digest,
        hardware=hardware,
        packed_images=pickle.dumps(read_images(files, binaries.runtimes.values())),
        packed_known_issues=pickle.dumps(read_known_issues(files)),
        vendor_indexes=indexes,
        components=components,
        releases=releases,
        rules=(*written, *derived),
        matrices=matrices,
        features=by_id,
        known_sets=tuple(known_sets.values()),
        source_builds=tuple(source_builds.values()),
        build_rules=tuple(build_rules.values()),
        recipes=tuple(recipes.values()),
        binaries=binaries,
        tracking=read_tracking(files),
    )
    for file in files:
        file.finish()
    return catalog


def _named(files: Sequence[Table], key: str) -> Iterator[tuple[str, Table]]:
    for file in files:
        yield from file.named_tables(key).items()


def _with_ids(layers: Sequence[Sequence[Table]], key: str) -> Iterator[Table]:
    for layer in layers:
        seen: dict[str, str] = {}
        for table in (table for file in layer for table in file.tables(key)):
            name = table.text("id")
            if name in seen:
                raise table.error("id", f"`{name}` is already used in {seen[name]}")
            seen[name] = table.file
            yield table


def _index(name: str, table: Table, hardware: Hardware) -> VendorIndex:
    table.text("source")
    url = table.text("url")
    if name == "default" or name != table.parsed("", package_name, name):
        raise table.error("", "an index needs a name of lower-case letters, digits and `-`, other than `default`")
    if not url.startswith(("https://", "http://")) or "@" in url or " " in url:
        raise table.error("url", "must be an http or https URL without credentials", "Pass those with `--mirror`.")
    packages = tuple(table.parsed("packages", package_name, package) for package in table.texts("packages"))
    vendor = table.optional_text("vendor", choices=hardware.vendors)
    if packages and not vendor:
        raise table.missing("vendor")
    return VendorIndex(
        url=url,
        vendor=vendor,
        packages=packages,
        dependencies=tuple(table.parsed("dependencies", package_name, name) for name in table.texts("dependencies")),
        platform=table.optional_text("platform", choices={card.chip.platform for card in hardware.cards}),
    )


def _releases(
    files: Sequence[Table], components: Mapping[str, Component], indexes: Mapping[str, VendorIndex]
) -> dict[str, tuple[Release, ...]]:
    found: dict[str, dict[object, Release]] = {name: {} for name in components}
    generated: dict[str, dict[object, Release]] = {name: {} for name in components}
    for group in (group for file in files for group in file.tables("releases")):
        rows = generated if group.flag("generated") else found
        for name, release in read_releases(group, components, indexes):
            rows[name][release.full, release.arches] = release
    for name, releases in generated.items():
        # A written row wins over a generated one, and a later folder's generated row over an earlier one's.
        covered = {(release.full, arch) for release in found[name].values() for arch in release.arches}
        for release in reversed(releases.values()):
            if arches := tuple(arch for arch in release.arches if (release.full, arch) not in covered):
                found[name][release.full, arches] = replace(release, arches=arches)
                covered.update((release.full, arch) for arch in arches)
    return {
        name: tuple(sorted(rows.values(), key=lambda r: components[name].sort_key(r.full), reverse=True))
        for name, rows in found.items()
    }


def _vendor_rules(
    components: Mapping[str, Component], features: Mapping[str, Feature], hardware: Hardware
) -> Iterator[Rule]:
    tied: list[tuple[str, str, str, tuple[str, ...], str]] = [
        (c.name, c.name, c.title, (c.vendor,), f"the catalog's entry for {c.title}")
        for c in components.values()
        if c.vendor
    ]
    tied += [(f.id, FEATURE_PREFIX + f.id, f"{f.title} (`{f.id}`)", f.vendors, f.source) for f in features.values()]
    for name, variable, title, vendors, source in tied:
        owners = listed([hardware.vendors[vendor].title for vendor in vendors])
        yield Rule(
            id=f"{name}-vendor",
            message=f"{title} is for {owners} hardware only",
            source=source,
            known="vendor-document",
            when=(Condition(variable=variable),),
            require=(Condition(variable="vendor", patterns=vendors),),
        )


def _accelerator_rules(
    components: Mapping[str, Component],
    releases: Mapping[str, Sequence[Release]],
    indexes: Mapping[str, VendorIndex],
    written: Sequence[Rule],
    hardware: Hardware,
) -> Iterator[Rule]:
    """Where no rule says how a framework reaches a vendor's hardware, its CPU build must not pass as supported."""
    for framework in (component for component in components.values() if component.framework):
        about = [rule for rule in written if any(condition.variable == framework.name for condition in rule.when)]
        covered = {name for rule in about for c in rule.when if c.variable == "vendor" for name in c.patterns}
        for vendor in (vendor for vendor in hardware.vendors.values() if vendor.name not in covered):
            own_builds = {
                release.build
                for release in releases[framework.name]
                if release.build and release.index and indexes[release.index].vendor == vendor.name
            }
            yield Rule(
                id="unused-accelerator",
                message=f"The catalog does not say how {framework.title} can use {vendor.title} hardware",
                source="the catalog",
                known="derived",
                verdict="unknown",
                when=(
                    Condition(variable="vendor", patterns=(vendor.name,)),
                    Condition(variable=framework.name, patterns=tuple(sorted(own_builds)), on_build=True, negated=True)
                    if own_builds
                    else Condition(variable=framework.name),
                ),
                unless=tuple(name for name, component in components.items() if component.vendor == vendor.name),
            )
