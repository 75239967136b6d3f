"""Runs the cases in tests/scenarios. A bug report becomes one more case there.

`warns` lists every warning and note, and for `solve`, `stack` lists every component. `rules` and `fixes` name the ones
that matter, since a refusal can have several smallest causes. A case with `live = true` runs on the shipped catalog.
"""

import shlex
from pathlib import Path

import pytest
import tomli

STATUS = {"supported": 0, "refused": 1, "unknown": 4}
KEYS = {"about", "run", "verdict", "stack", "pins", "live", "rules", "fixes", "warns", "says", "target", "indexes"}
CASES = [
    pytest.param(case, id=f"{path.stem}: {case['about']}", marks=[pytest.mark.live_catalog] if "live" in case else [])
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
    if command == "solve" or "stack" in case:
        assert answer["stack"] == case.get("stack", {})
    for key in ("pins", "target", "indexes"):
        assert case.get(key, {}).items() <= answer[key].items()
    assert ("rules" in case) == (case["verdict"] != "supported")
    assert set(case.get("rules", ())) <= {reason["rule"] for reason in answer["reasons"]}
    assert set(case.get("warns", ())) == {remark["rule"] for remark in answer["warnings"] + answer["notes"]}
    assert set(case.get("fixes", ())) <= {" and ".join(fix["changes"]) for fix in answer["fixes"]}
    for words in case.get("says", ()):
        assert words in outcome.out

    assert all(reason["source"] and reason["message"] for reason in answer["reasons"])
    assert bool(answer["reasons"]) == (case["verdict"] != "supported")
    assert 1 <= len(answer["fixes"]) <= 3 or case["verdict"] != "refused"
    for fix in answer["fixes"]:
        if fix["requirements"] or command == "solve":
            assert cli(command, *fix["target"], *fix["requirements"]).status == 0, fix


@pytest.mark.live_catalog
def test_a_library_is_swapped_for_its_twin_only_to_fit_the_machine(cli):
    answer = cli("check", "--profile", "a100", "tensorflow==2.18.0", "nvidia-cudnn-cu12==9.1.0.70", "--json").json
    assert answer["fixes"]
    assert not [fix for fix in answer["fixes"] if "cu13" in fix["changes"][0]]


@pytest.mark.live_catalog
def test_the_live_catalog_still_refuses_the_known_bad_installs(cli):
    """These name versions that are already out, so no new release can make them work."""
    cases = [parameter.values[0] for parameter in CASES]
    runs = [case["run"] for case in cases if case["verdict"] == "refused" and case["run"].startswith("check")]
    assert len(runs) > 20
    assert [run for run in runs if cli(*shlex.split(run)).status != STATUS["refused"]] == []
