from pathlib import Path
from textwrap import dedent

import pytest


@pytest.fixture
def write():
    def save(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(dedent(text).lstrip("\n"))

    return save


@pytest.fixture
def lock(cli, index):
    """`provisioner lock` against the loopback index, into `out`."""

    def run(*arguments):
        return cli("lock", "--profile", "h100", "--index-url", index.url, "--out", "out", "--json", *arguments)

    return run


@pytest.fixture
def solve(cli):
    def run(*arguments, profile="h100"):
        return cli("solve", "--profile", profile, "--json", *arguments)

    return run
