import os
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioner._base.errors import InputError
from provisioner._base.text import comment
from provisioner.images.apptainer import render_definition
from provisioner.install import quoting
from provisioner.lockfile.model import LockedPackage
from provisioner.model.image_settings import ImageSettings
from provisioner.model.origin import LocalProject
from tests.support.lock_folders import locked, make_lock, provided, step, twins, write_lock
from tests.support.wheels import sdist, wheel

SMALL = wheel("small", "1.0")
APP = step("app", locked(SMALL), layer="app")
EXPORT = ("export", "--format", "apptainer")


def section(definition, name):
    """The last stage's section, without its indent."""
    body = re.findall(rf"^%{name}\n((?:    .*\n|\n)*)", definition, re.MULTILINE)[-1]
    return re.sub(r"(?m)^    ", "", body)


def shell(script, *arguments, **variables):
    command = ["sh", "-ec", script, "sh", *arguments]
    return subprocess.run(
        command, env={"PATH": os.defpath, **variables}, capture_output=True, check=True
    ).stdout.decode()


def translated(*lines):
    return render_definition("\n".join(["FROM base:1", *lines, ""]), None)


@pytest.mark.parametrize("profile", ["h100", "atlas-800i-a2", "mtt-s5000"])
@pytest.mark.parametrize("given", [[], [provided("torch", "2.10.0")]], ids=["venv", "vendor's image"])
def test_the_definition_runs_the_dockerfiles_installs_once_and_in_order(cli, profile, given):
    build = step("plugin", locked(sdist("plugin", "1.0")), kind="build", tools=("g++",))
    folder = write_lock(make_lock(*twins()[1], build, APP, profile=profile, given=given))

    definition = cli(*EXPORT, folder, "--base-image", "mine:1").out

    installs = re.compile(r"-r requirements-[\w.-]+|build_wheel.py plugin|--only (?:clear_base|verify)|gcc-c\+\+")
    assert installs.findall(definition) == installs.findall((folder / "Dockerfile").read_text())
    assert len(installs.findall(definition)) >= 6
    assert re.findall(r"(?m)^From: (.*)\nStage: (.*)", definition) == [("mine:1", "app"), ("mine:1", "runtime")]
    assert definition.index("--only check_") < definition.index("-r requirements-stack.txt")
    assert "g++" not in definition.partition("Stage: runtime")[2]
    for sources in re.findall(r"(?m)^%files\n((?:    .*\n)*)", definition):
        assert all((folder / line.split()[0]).exists() for line in sources.splitlines())
    shell(f"set -n\n{section(definition, 'post')}")


def test_a_bundle_brings_its_files_and_a_local_project_needs_one(cli, index):
    assert cli("bundle", write_lock(make_lock(APP)), "--out", "out", "--index-url", index.add(SMALL).url).status == 0
    assert f"\n    wheels/{SMALL.name} /" in cli(*EXPORT, "out", "--json").json["definition"]

    mine = LockedPackage(name="mine", version="1", origin="folder", project=LocalProject(path="..", editable=False))
    refused = cli(*EXPORT, write_lock(make_lock(step("mine", mine, kind="build")), "local"))
    assert (refused.status, "provisioner bundle" in refused.err) == (2, True)


def test_the_tag_of_a_local_projects_image_is_never_guessed(cli):
    mine = LockedPackage(name="mine", version="1", origin="folder", project=LocalProject(path="..", editable=False))
    pod = ("export", write_lock(make_lock(step("mine", mine, kind="build"))), "--format", "pod")

    refused = cli(*pod)
    assert (refused.status, "--tag" in refused.err) == (2, True)
    assert cli(*pod, "--tag", "ml:1").json["spec"]["containers"][0]["image"] == "ml:1"


@pytest.mark.parametrize(
    ("base", "header"),
    [
        ("python:3.12", "docker\nFrom: python:3.12"),
        ("host:5000/a:1@sha256:ab", "docker\nFrom: host:5000/a@sha256:ab"),
        ("docker-archive:../base.tar", "docker-archive\nFrom: ../base.tar"),
        ("images/base.sif", "localimage\nFrom: images/base.sif"),
    ],
)
def test_the_base_chooses_how_to_bootstrap(cli, base, header):
    assert f"\nBootstrap: {header}\n" in cli(*EXPORT, write_lock(make_lock(APP)), "--base-image", base).out


def test_a_lock_without_a_base_asks_for_one(cli):
    result = cli(*EXPORT, write_lock(make_lock(APP, given=[provided("torch", "2.10.0")])))
    assert (result.status, "--base-image" in result.err) == (2, True)


@settings(max_examples=40)
@given(st.lists(st.sampled_from([*"\"'\\$`{}%# é;", "{{ x }}", "$(echo run)", "${HOME}", "%post"])).map("".join))
def test_text_stays_text(text):
    value = quoting.quoted(text)
    definition = translated(f"# {comment(text)}", f"ENV NOTE={value}", f"RUN printf %s {quoting.shell(text)}")
    assert "{{" not in definition
    assert re.findall(r"(?m)^\s*%\w+", definition) == ["\n%post", "\n%environment"]
    assert shell(section(definition, "environment") + 'printf %s "$NOTE"') == text
    assert shell(next(line for line in definition.splitlines() if line.startswith("    /bin/sh"))) == text


def test_variables_expand_as_in_a_dockerfile():
    definition = translated(
        "ARG VERSION=1.5 ASKED",
        f"ENV A={quoting.before(['/a b'], 'A')} B={quoting.before(['/b'], 'B')} \\\n  C=v$VERSION D='$A' E=${{E:-e}}",
        "ENV F some words",
    )
    script = section(definition, "environment") + 'echo "$A|$B|$C|$D|$E|$F|$VERSION"'
    assert shell(script, A="/old") == "/a b:/old|/b|v1.5|$A|e|some words|\n"


def test_the_run_script_follows_entrypoint_and_cmd():
    script = section(translated('ENTRYPOINT ["printf", "<%s>"]', 'CMD ["a b", "$c"]'), "runscript")
    assert (shell(script), shell(script, "$(x) y")) == ("<a b><$c>", "<$(x) y>")


@pytest.mark.parametrize(
    "line",
    [
        "ADD a.tar /",
        "RUN --mount=type=cache,target=/x true",
        "RUN cat <<END",
        "COPY --from=other:1 /a /a",
        "COPY --chmod=755 a /a",
        "COPY *.txt /a/",
        "COPY ../a /a",
        "ENV A=${B#c}",
        'ENV A="b',
    ],
)
def test_what_cannot_be_translated_is_refused(line):
    with pytest.raises(InputError, match="line 2 of the Dockerfile"):
        translated(line)


def test_a_users_template_reaches_the_definition(cli):
    template = '{% extends vendor_template %}{% block command %}CMD ["echo", "mine"]\n{% endblock %}'
    definition = cli(*EXPORT, write_lock(make_lock(APP, image=ImageSettings(template=template)))).out
    assert shell(section(definition, "runscript")) == "mine\n"
