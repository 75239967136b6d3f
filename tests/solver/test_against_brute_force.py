"""Small random catalogs, solved by trying every stack. This oracle shares no code with the solver."""

import random
from itertools import product

import pytest

from provisioner._base.tables import Table
from provisioner.catalog.reading import read_catalog
from provisioner.solver.request import Target, make_request
from provisioner.solver.verdict import judge

NAMES = ("a", "b", "c", "d")
VERSIONS = ("3.0", "2.0", "1.0")
PYTHONS = ("3.12", "3.11", "3.13")
RANGES = {
    "*": VERSIONS,
    ">=2.0": ("3.0", "2.0"),
    "<=2.0": ("2.0", "1.0"),
    "!=2.0": ("3.0", "1.0"),
    **{f"=={version}": (version,) for version in VERSIONS},
}
WHEELS = {"3.11-3.13": PYTHONS, "3.11": ("3.11",), "3.12-3.13": ("3.12", "3.13")}


def random_world(rng):
    def conditions(count):
        return {name: rng.choice(list(RANGES)) for name in rng.sample(NAMES, count)}

    rows = {}
    for name, version in product(NAMES, VERSIONS):
        row = {"version": version, "python": rng.choices(list(WHEELS), (6, 1, 1))[0]}
        if rng.random() < 0.2:
            row["pins"] = {other: wanted for other, wanted in conditions(1).items() if other != name}
        if version != "1.0" and rng.random() < 0.15:
            row["index"] = "extra"
        rows[name, version] = row
    rules = []
    for number in range(rng.randint(1, 6)):
        effect = rng.choice(["require", "require", "needs", "needs", "prefer"])
        rule = {"id": f"r{number}", "when": conditions(rng.randint(1, 2)), effect: conditions(1)}
        if effect != "prefer":
            rule["verdict"] = rng.choices(["refused", "unknown", "warning"], (4, 1, 1))[0]
            rule["avoid"] = rule["verdict"] == "warning"
        rules.append(rule | {"message": "m", "source": "s", "known": "derived"})
    down, across = rng.sample(NAMES, 2)
    cells = {(row, column): rng.choices("YN?", (5, 3, 1))[0] for row, column in product(VERSIONS, VERSIONS)}
    return {"rows": rows, "rules": rules, "matrix": (down, across, cells), "known": conditions(2)}


def as_catalog(world):
    down, across, cells = world["matrix"]
    table = [["", *VERSIONS], *([row, *(cells[row, column] for column in VERSIONS)] for row in VERSIONS)]
    data = {
        "index": {"extra": {"url": "https://extra.example", "source": "s"}},
        "component": {name: {"package": name} for name in NAMES},
        "releases": [{"component": name, "source": "s", "rows": [row]} for (name, _), row in world["rows"].items()],
        "rule": world["rules"],
        "matrix": [{"id": "table", "rows": down, "columns": across, "source": "s", "table": table}],
        "known-set": [{"id": "set", "versions": world["known"], "source": "s"}],
    }
    return read_catalog([[Table(data, "random")]])


def holds(conditions, stack):
    return all(stack.get(name) in RANGES[wanted] for name, wanted in conditions.items())


def departs(conditions, stack):
    return any(name in stack and stack[name] not in RANGES[wanted] for name, wanted in conditions.items())


def stacks(world, demands, python, counts=lambda rule: True):
    """Every stack that breaks no refusing rule and holds nothing unneeded, with its cost."""
    down, across, cells = world["matrix"]
    for versions in product((None, *VERSIONS), repeat=len(NAMES)):
        stack = {name: version for name, version in zip(NAMES, versions, strict=True) if version}
        if not all(holds({name: wanted}, stack) for name, wanted in demands):
            continue
        rows = {name: world["rows"][name, version] for name, version in stack.items()}
        pins = [
            {"id": f"{name}-pins-{other}", "when": {name: "*"}, "needs": {other: wanted}, "verdict": "refused"}
            for name, row in rows.items()
            for other, wanted in row.get("pins", {}).items()
        ]
        active = [rule for rule in (*world["rules"], *pins) if counts(rule["id"]) and holds(rule["when"], stack)]
        needed = {name for name, _ in demands}
        for _ in NAMES:
            needed |= {name for rule in active if rule["when"].keys() <= needed for name in rule.get("needs", ())}
        broken = [r.get("verdict") for r in active if departs(r.get("require", r.get("needs", {})), stack)]
        cell = cells.get((stack.get(down), stack.get(across)), "Y") if counts("table") else "Y"
        if needed != stack.keys() or "refused" in broken or cell == "N":
            continue
        anchor = next(iter(world["known"]))
        cost = (
            broken.count("unknown") + (cell == "?"),
            broken.count("warning"),
            sum(departs(rule.get("prefer", {}), stack) for rule in active),
            anchor in stack and departs(world["known"], stack),
            sum("index" in row for row in rows.values()),
            *(VERSIONS.index(version) if version else 0 for version in versions),
        )
        for candidate in [python] if python else (*PYTHONS, "3.10"):
            if all(candidate in WHEELS[row["python"]] for name, row in rows.items() if counts(f"{name}-wheels")):
                yield (*cost, (*PYTHONS, "3.10").index(candidate)), stack


def parsed(requirements):
    return [(text[0], text[1:] or "*") for text in requirements]


def python_in(texts):
    return next((text.removeprefix("Python ") for text in texts if text.startswith("Python ")), None)


@pytest.mark.parametrize("batch", range(8))
def test_solver_agrees_with_brute_force(batch):
    verdicts = set()
    for seed in range(batch * 50, batch * 50 + 50):
        rng = random.Random(seed)
        world = random_world(rng)
        catalog = as_catalog(world)
        requirements = [name + rng.choice(list(RANGES)).strip("*") for name in rng.sample(NAMES, rng.randint(1, 3))]
        python = rng.choice((None, None, *PYTHONS))
        answer = judge(catalog, make_request(catalog, requirements, Target(python=python), None))
        verdicts.add(answer.verdict)

        possible = list(stacks(world, parsed(requirements), python))
        if possible:
            cheapest = min(cost for cost, _ in possible)
            assert answer.verdict == ("unknown" if cheapest[0] else "supported"), seed
            assert answer.stack in [stack for cost, stack in possible if cost == cheapest], seed
        else:
            assert answer.verdict == "refused", seed
            assert answer.fixes, seed
            assert_minimal(world, set(answer.conflict), {reason.rule for reason in answer.reasons}, seed)
        for fix in answer.fixes:
            fixed_python = fix.target[1] if fix.target else None
            assert any(cost[0] == 0 for cost, _ in stacks(world, parsed(fix.requirements), fixed_python)), seed
    assert verdicts == {"supported", "refused", "unknown"}


def assert_minimal(world, demands, rules, seed):
    def solvable(demands, rules):
        requirements = parsed(text for text in demands if not text.startswith("Python "))
        return any(stacks(world, requirements, python_in(demands), rules.__contains__))

    assert not solvable(demands, rules), seed
    assert all(solvable(demands - {demand}, rules) for demand in demands), seed
    assert all(solvable(demands, rules - {rule}) for rule in rules), seed
