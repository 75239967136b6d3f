"""Runs the cases in tests/scenarios. A bug report becomes one more case there."""

import shlex
from pathlib import Path

import pytest
import tomli

STATUS = {"supported": 0, "refused": 1, "unknown": 4}
KEYS = {"about", "run", "verdict", "stack", "pins", "absent", "rules", "fixes", "warns", "says", "target", "indexes"}
CASES = [
    pytest.param(case, id=f"{path.stem}: {case['about']}")
    for path in sorted((Path(__file__).parents[1] / "scenarios").glob("*.toml"))
    for case in tomli.loads(path.read_text())["case"]
]


@pytest.mark.parametrize("case", CASES)
def test_scenario(cli, case):
    assert case.keys() <= KEYS
    command, *arguments = shlex.split(case["run"])
    outcome = cli(command, *arguments, "--json")
    answer = outcome.json
    assert (answer["verdict"], outcome.status) == (case["verdict"], STATUS[case["verdict"]]), answer["reasons"]
    for key in ("stack", "pins", "target", "indexes"):
        assert case.get(key, {}).items() <= answer[key].items()
    assert not set(case.get("absent", ())) & {*answer["stack"], *answer["pins"]}
    assert set(case.get("rules", ())) <= {reason["rule"] for reason in answer["reasons"]}
    assert set(case.get("warns", ())) <= {remark["rule"] for remark in answer["warnings"] + answer["notes"]}
    assert set(case.get("fixes", ())) <= {" and ".join(fix["changes"]) for fix in answer["fixes"]}
    for words in case.get("says", ()):
        assert words in outcome.out

    assert all(reason["source"] and reason["message"] for reason in answer["reasons"])
    assert bool(answer["reasons"]) == (case["verdict"] != "supported")
    assert 1 <= len(answer["fixes"]) <= 3 or case["verdict"] != "refused"
    for fix in answer["fixes"]:
        if fix["requirements"] or command == "solve":
            assert cli(command, *fix["target"], *fix["requirements"]).status == 0, fix
