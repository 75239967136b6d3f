"""The manual says what the product does."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import click
import pytest

from provisioner.cli import provisioner

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:^<!-- (\S+) -->\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
pytestmark = pytest.mark.live_catalog
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.network
@pytest.mark.parametrize(
    "page", [p for p in PAGES if re.search("```(console|python)", p.read_text())], ids=lambda page: page.name
)
def test_commands_print_what_is_shown(cli, page):
    """A comment before a block names the file that it is saved as."""
    for file, language, body in BLOCK.findall(page.read_text()):
        if file:
            Path(file).parent.mkdir(exist_ok=True)
            Path(file).write_text(body)
        elif language == "python":
            exec(body, {})
        for session in body.split("$ provisioner ")[1:] if language == "console" else ():
            command, *shown = session.splitlines()
            outcome = cli(*shlex.split(command))
            opening = shown[0].partition(":")[0] if shown else ""
            assert outcome.status == {"refused": 1, "unknown": 4}.get(opening, 0), outcome.out + outcome.err
            for line in shown:
                assert line == "..." or line in outcome.out + outcome.err, command


@each_page
def test_other_commands_use_options_that_exist(page):
    blocks = (body for _, language, body in BLOCK.findall(page.read_text()) if language in ("sh", "text", "yaml"))
    for name, rest in re.findall(r"(?<![\w.-])provisioner ([a-z]+)([^\n#|>`]*)", "".join(blocks)):
        command = provisioner.get_command(click.Context(provisioner), name)
        assert set(re.findall(r"(?<!\S)--[a-z-]+", rest)) <= {flag for p in command.params for flag in p.opts}


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_generated_pages_are_current():
    for page, text in runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]().items():
        assert page.read_text() == text, "run `make docs`"


@pytest.mark.parametrize("vendor", ["nvidia", "ascend", "musa"])
def test_examples_solve(cli, vendor):
    assert cli("solve", "--manifest", ROOT / "examples" / vendor, "--json").json["verdict"] == "supported"


@pytest.mark.network
@pytest.mark.parametrize("vendor", ["nvidia", "ascend"])
def test_examples_lock(cli, vendor):
    shutil.copy(ROOT / "examples" / vendor / "provisioner.toml", ".")
    assert [target["status"] for target in cli("lock", "--json").json["targets"].values()] == ["written", "written"]
