import errno
import os
import shutil
import subprocess
from itertools import count, cycle

import pytest

from tests.support.environments import Venv, severities, tree
from tests.support.killed_run import run_until
from tests.support.lock_folders import locked, make_lock, step, write_lock
from tests.support.wheels import wheel

FILLING = os.urandom(200_000)


class Scene:
    """A repair with every kind of step: a file replaced, added and removed, a folder made and removed."""

    def __init__(self, cli, folder, shop):
        self.cli, self.env = cli, Venv(folder / "env")
        right = wheel("right", "1", files={"twin/__init__.py": "right", "twin/lost/big.bin": FILLING})
        self.env.install(
            *shop.add(right), wheel("wrong", "1", files={"twin/__init__.py": "wrong", "twin/own/a.py": ""})
        )
        shutil.rmtree(self.env.site / "twin/lost")
        self.repair = ("repair", "--env", self.env, "--keep", "right", "--yes", *shop.options)
        self.undo = ("repair", "--env", self.env, "--undo")
        self.broken = self.env.tree()
        assert cli(*self.repair).status == 0
        self.mended = self.env.tree(state=False)
        self.undoes()

    def undoes(self):
        assert (self.cli(*self.undo).status, self.env.tree()) == (0, self.broken)

    def mends(self):
        assert (self.cli(*self.repair).status, self.env.tree(state=False)) == (0, self.mended)

    def both_ways_end_whole(self, spare):
        """A new run, on a copy, and an undo."""
        shutil.copytree(self.env.folder, spare, symlinks=True)
        assert self.cli(*(spare if word is self.env else word for word in self.repair)).status == 0
        assert tree(spare, skip=[".provisioner"]) == self.mended
        shutil.rmtree(spare)
        self.undoes()


def test_a_repair_killed_at_each_step(cli, tmp_path, shop):
    scene, halfway = Scene(cli, tmp_path, shop), 0
    for number in count(1):
        if run_until(number, scene.env.folder, scene.repair) is None:
            break
        if scene.env.tree(state=False) not in (scene.broken, scene.mended):
            halfway += 1
            assert halfway > 1 or "interrupted-repair" in severities(cli, scene.env)
        scene.both_ways_end_whole(tmp_path / "spare")
    assert halfway >= 10


@pytest.mark.long
def test_an_undo_killed_at_each_step(cli, tmp_path, shop):
    scene = Scene(cli, tmp_path, shop)
    scene.mends()
    shutil.copytree(scene.env.folder, tmp_path / "mended", symlinks=True)
    for number in count(1):
        if run_until(number, scene.env.folder, scene.undo) is None:
            break
        scene.undoes()
        shutil.rmtree(scene.env.folder)
        shutil.copytree(tmp_path / "mended", scene.env.folder, symlinks=True)
    assert number > 10


def no_space():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def interrupt():
    raise KeyboardInterrupt


def test_a_failure_at_each_step_is_rolled_back_at_once(cli, tmp_path, shop):
    scene = Scene(cli, tmp_path, shop)
    for number, (fault, status) in enumerate(cycle([(no_space, 3), (interrupt, 130)]), 1):
        ended = run_until(number, scene.env.folder, scene.repair, fault)
        if scene.env.tree(state=False) == scene.mended:
            if number > 20:
                break
            scene.undoes()  # Making a folder that exists cannot fail.
            continue
        assert (ended, scene.env.tree(state=False)) == (status, scene.broken)
    scene.undoes()


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=2m,mode=755", "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("mounting a small file system needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk, leaving):
    (disk / "filler").unlink(missing_ok=True)
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - leaving))


def test_a_disk_that_is_really_full(cli, small_disk, shop):
    scene, page = Scene(cli, small_disk, shop), os.sysconf("SC_PAGE_SIZE")
    staged = -(-len(FILLING) // page) * page
    # Full at the first byte, in the large file, at the notes, and at the journal.
    for free in (0, staged // 2 // page * page, staged + page, staged + 2 * page):
        fill(small_disk, free)
        outcome = cli(*scene.repair)
        assert (outcome.status, scene.env.tree()) == (3, scene.broken)
        assert "No space left" in outcome.err
        scene.undoes()
    fill(small_disk, staged + 3 * page)
    scene.mends()
    fill(small_disk, 0)
    scene.undoes()


@pytest.mark.long
def test_a_sync_killed_while_it_creates_can_be_run_again(cli, tmp_path, shop):
    lock = write_lock(make_lock(step("all", locked(*shop.add(wheel("library", "1.0"))))))
    command = ("sync", lock, "--env", tmp_path / "new", *shop.options)
    for number in count(1, 7):
        if run_until(number, tmp_path / "new", command) is None:
            break
        assert cli(*command).status == 0
        assert Venv(tmp_path / "new").value("library", "library.__version__") == "1.0"
        shutil.rmtree(tmp_path / "new")
    assert number > 15
