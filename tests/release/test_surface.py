"""All that a program written against 0.1.0 can use is still there."""

import pytest

import provisioner
from tests.release.observing import call_every_function, describe, run_every_command, shape
from tests.release.workbench import recorded

_POSITIONAL = "POSITIONAL_OR_KEYWORD"


def assert_accepts_old_calls(old, new):
    by_name = {parameter["name"]: parameter for parameter in new}
    for position, parameter in enumerate(old):
        now = by_name.pop(parameter["name"])
        if parameter["kind"] == _POSITIONAL:
            assert (new[position]["name"], now["kind"]) == (parameter["name"], _POSITIONAL)
        if parameter["default"] is not None:
            assert now["default"] == parameter["default"], parameter["name"]
    assert [name for name, added in by_name.items() if added["default"] is None and "VAR_" not in added["kind"]] == []


def assert_keeps(old, thing):
    new = describe(thing)
    assert_accepts_old_calls(old["parameters"], new["parameters"])
    assert set(old["facts"]) - set(new["facts"]) == set()
    for name, parameters in old.get("methods", {}).items():
        assert_accepts_old_calls(parameters, new["methods"][name])


@pytest.mark.parametrize("name", recorded("exports"))
def test_an_export_keeps_its_signature_and_members(name):
    assert name in provisioner.__all__
    assert_keeps(recorded("exports")[name], getattr(provisioner, name))


def test_errors_keep_their_exit_statuses():
    errors = (provisioner.ProvisionerError, provisioner.InputError, provisioner.OutsideError)
    assert [error("what", hint="how").exit_status for error in errors] == [1, 2, 3]


def test_functions_return_what_they_returned(bench):
    classes = {}
    places = shape(call_every_function(bench), classes=classes)
    assert set(recorded("results")) - places == set()
    for name, old in recorded("returned-types").items():
        assert_keeps(old, classes[name])


def test_commands_keep_their_json_keys_and_exit_statuses(bench):
    results = run_every_command(bench)
    assert set(recorded("json")) - shape(results) == set()
    verdicts = [results[name]["verdict"] for name in ("solve", "solve refused", "solve unknown")]
    assert verdicts == ["supported", "refused", "unknown"]
    assert [results[name]["status"] for name in ("lock", "lock stale")] == ["written", "stale"]


@pytest.mark.parametrize("command", recorded("flags"))
def test_a_command_keeps_its_flags(bench, command):
    """Options are parsed before `--help` acts, so one that is gone, or that changed its form, exits 2."""
    flags = recorded("flags")[command]
    arguments = [f"{flag}=x" if flag.startswith("--") else f"{flag}x" for flag in flags["with a value"]]
    for flag in flags["alone"]:
        # If the flag took a value, it would take `--catalog`, and what follows would be an unknown option.
        arguments += [flag, "--catalog", "--no-such-option"]
    assert command in bench.run(*command.split(), *arguments, "--help")


def test_the_program_keeps_its_own_flags(bench):
    assert any(character.isdigit() for character in bench.run("--version"))
    assert "lock" in bench.run("-h")
