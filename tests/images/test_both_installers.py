"""`sync` and install.sh leave the same files, from locks that `lock` made and from those of format 1."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from provisioner.lockfile.files import read_lock
from tests.support.lock_folders import Environment, write_lock
from tests.support.wheels import sdist, wheel

HERE = ("--profile", "h100", "--python", f"3.{sys.version_info.minor}", "--glibc", "2.28")


def holding(name, *paths, **details):
    return wheel(name, "1.0", files=dict.fromkeys(paths, f"WHO = {name!r}\n"), **details)


def with_command(name):
    entry_points = f"[console_scripts]\ntool = {name}:main\n"
    return wheel(name, "1.0", files={f"{name}.py": "", f"{name}-1.0.dist-info/entry_points.txt": entry_points})


SHARING = [
    holding("aaa", "shared/x.py", "tests/test_it.py", "aaa-1.0.data/data/share/notes.txt"),
    holding("zzz", "shared/x.py", "tests/test_it.py", "zzz-1.0.data/data/share/notes.txt"),
    holding("base", "overlaid.py"),
    holding("a-overlay", "a_overlay-1.0.data/purelib/overlaid.py", requires=["base"]),
    with_command("one"),
    with_command("two"),
]
BUILT = [
    holding("lib", "plugin/__init__.py", "lib.py"),
    sdist("plugin", "1.0", requires=["lib"], build_requires=["tool<2"], before_build="import tool"),
    sdist("other", "1.0", build_requires=["tool>=2"], before_build="import tool; assert tool.__version__ == '2.0'"),
    *(wheel("tool", version) for version in ("1.0", "2.0")),
]


def installed_files(env):
    """Each installer writes its own launchers and notes. Of a launcher only the function that it calls counts."""
    files = {}
    for path in filter(Path.is_file, env.folder.rglob("*")):
        name = path.relative_to(env.folder).as_posix()
        is_note = re.search(
            r"dist-info/(RECORD|INSTALLER|REQUESTED|provisioner.json)$|__pycache__|^\.provisioner", name
        )
        if is_note or re.match(r"pyvenv.cfg|bin/(python|[Aa]ctivate)", name):
            continue
        files[name] = re.findall(r"from (\w+) import main", path.read_text()) or path.read_text()
    return files


def install_both_ways(cli, index, tmp_path, lock):
    by_script, by_sync = Environment(tmp_path / "script"), Environment(tmp_path / "sync", with_pip=False)
    done = by_script.install(Path(lock).absolute(), "--index-url", index.url)
    assert done.returncode == 0, done.stderr
    synced = cli("sync", lock, "--env", by_sync.folder, "--index-url", index.url)
    assert synced.status == 0, synced.out + synced.err
    assert installed_files(by_sync) == installed_files(by_script)
    return by_sync


@pytest.mark.parametrize("inspect", ["auto", "none"])
def test_shared_files_get_the_same_winner(cli, index, tmp_path, inspect):
    index.add(*SHARING)
    names = [artifact.project for artifact in SHARING]
    assert cli("lock", *HERE, "--index-url", index.url, "--out", "out", "--inspect", inspect, *names).status == 0
    assert len(read_lock("out").overlaps) == (3 if inspect == "auto" else 0)
    env = install_both_ways(cli, index, tmp_path, "out")
    assert env.evaluate("shared.x, overlaid", "shared.x.WHO, overlaid.WHO") == "zzz a-overlay"
    assert installed_files(env)["bin/tool"] == ["two"]


@pytest.mark.long
def test_a_built_wheel_lies_over_what_was_installed_before_it(cli, index, tmp_path):
    assert cli("lock", *HERE, "--index-url", index.add(*BUILT).url, "--out", "out", "plugin", "other").status == 0
    env = install_both_ways(cli, index, tmp_path, "out")
    assert (env.packages(), env.evaluate("plugin", "plugin.__version__")) == (
        ["lib-1.0", "other-1.0", "plugin-1.0"],
        "1.0",
    )


@pytest.mark.long
def test_in_a_lock_of_format_1_an_overlay_still_lies_over_what_it_requires(cli, index, tmp_path):
    assert cli("lock", *HERE, "--index-url", index.add(*SHARING).url, "--out", "new", "a-overlay").status == 0
    target = read_lock("new").target
    Path("old").mkdir()
    shutil.copy("new/pylock.toml", "old")
    Path("old/stack.toml").write_text(
        f"""format = 1
digest = "sha256:00"
[target]
profile = "h100"
vendor = "nvidia"
python = "{target.python}"
arch = "{target.arch}"
glibc = "2.28"
[packages]
a-overlay = {{ version = "1.0", origin = "index", index = "default", why = "asked for: a-overlay" }}
base = {{ version = "1.0", origin = "index", index = "default", why = "required by a-overlay" }}
[[steps]]
name = "app"
kind = "install"
layer = "app"
packages = ["a-overlay", "base"]
index = "default"
"""
    )
    env = install_both_ways(cli, index, tmp_path, write_lock(read_lock("old"), "rendered"))
    assert env.evaluate("overlaid", "overlaid.WHO") == "a-overlay"
