"""A store of the tests' own for Podman and buildah, and Apptainer as an ordinary user."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.docker import program


def output_of(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@contextmanager
def own_store(registry=None):
    """Point Podman and buildah at a new store. `registry` is a loopback one, which has no TLS."""
    if not hasattr(os, "geteuid") or os.geteuid() != 0:
        pytest.skip("a store of images needs root on Linux")
    folder = Path(tempfile.mkdtemp(prefix="store-"))  # Podman refuses a long path.
    settings = {
        "CONTAINERS_STORAGE_CONF": f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/a"\nrunroot = "{folder}/b"',
        "CONTAINERS_REGISTRIES_CONF": f'[[registry]]\nlocation = "{registry}"\ninsecure = true' if registry else "",
        "CONTAINERS_CONF": f'[engine]\ntmp_dir = "{folder}/c"\nevents_logger = "none"\ncgroup_manager = "cgroupfs"\n'
        f'lock_type = "file"\n[network]\nnetwork_config_dir = "{folder}/d"',
        "REGISTRY_AUTH_FILE": "{}",
    }
    try:
        with pytest.MonkeyPatch.context() as patch:
            for variable, text in settings.items():
                (folder / variable).write_text(text + "\n")
                patch.setenv(variable, str(folder / variable))
            patch.setenv("BUILDAH_ISOLATION", "chroot")
            yield
    finally:
        subprocess.run(["umount", folder / "a" / "overlay"], capture_output=True)
        shutil.rmtree(folder, ignore_errors=True)


def run_in_store(image, *command):
    container = output_of(program("buildah"), "from", "--pull-never", image).strip()
    return output_of("buildah", "run", container, "--", *command)


class Apptainer:
    """Builds as `nobody`, as on a cluster. Root starts the image, since /dev/fuse may be closed to others."""

    def __init__(self, folder):
        self.folder = folder
        self.program = os.path.realpath(program("apptainer"))
        self.environ = {
            "PATH": os.pathsep.join([os.path.dirname(self.program), "/usr/bin", "/usr/sbin"]),
            **{name: str(folder) for name in ("HOME", "APPTAINER_TMPDIR", "APPTAINER_CACHEDIR", "APPTAINER_CONFIGDIR")},
        }

    def build(self, definition, lock_folder, variables):
        context = shutil.copytree(lock_folder, self.folder / "my lock")
        (context / "image.def").write_text(definition)
        user = pwd.getpwnam("nobody")
        output_of("chown", "-R", f"{user.pw_uid}:{user.pw_gid}", self.folder)
        environ = self.environ | {f"APPTAINERENV_{name}": value for name, value in variables.items()}
        command = [self.program, "build", "--mksquashfs-args=-comp lz4", "../image.sif", "image.def"]
        output_of(*command, cwd=context, env=environ, user=user.pw_uid, group=user.pw_gid, extra_groups=[])
        output_of("chown", "-R", "0:0", self.folder)

    def call(self, action, *options, command=()):
        return output_of(self.program, action, *options, "image.sif", *command, cwd=self.folder, env=self.environ)


@contextmanager
def own_apptainer():
    if not hasattr(os, "geteuid") or os.geteuid() != 0:
        pytest.skip("changing to another user needs root on Linux")
    with tempfile.TemporaryDirectory(prefix="apptainer-") as folder:  # pytest's own folder is closed to other users.
        yield Apptainer(Path(folder))
