"""Runs an aarch64 environment under qemu, with stubs in place of CANN. That proves the Python side only."""

import shutil
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from provisioner.native import elf

TOOLS = ("mmdebstrap", "micromamba", "aarch64-linux-gnu-gcc", "apt-get", "dpkg-deb")
STUBBED = ("libhccl.so", "libascendcl.so", "libacl_*.so", "libge_runner.so", "libgraph*.so", "libopapi.so")
LOADED_LATER = {"libopapi.so"}  # by `dlopen`, while some releases of torch-npu are imported
# A stub returns 0, which means success. Callers read text from these.
TEXTS = {"aclrtGetSocName": "Ascend910B1", "aclGetRecentErrMsg": ""}
SYSTEM_PACKAGES = "libc6,libstdc++6,libgcc-s1,zlib1g,libbz2-1.0,libgomp1,libnuma1"


class Emulator:
    """A Debian root for arm64, qemu and a Python, which are kept in `home` between runs."""

    def __init__(self, home, python):
        if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
            raise SystemExit(f"an aarch64 stack needs these programs: {', '.join(missing)}")
        self.root, self.prefix = home / "root", home / f"py{python}"
        self.qemu = home / "usr" / "bin" / "qemu-aarch64-static"
        home.mkdir(parents=True, exist_ok=True)
        if not self.qemu.exists():
            subprocess.run(["apt-get", "download", "qemu-user-static"], cwd=home, check=True)
            subprocess.run(["dpkg-deb", "--extract", next(home.glob("qemu-user-static*.deb")), home], check=True)
        if not self.root.exists():
            options = ["--variant=extract", "--architectures=arm64", f"--include={SYSTEM_PACKAGES}"]
            subprocess.run(["mmdebstrap", *options, "bookworm", self.root], check=True)
        if not self.prefix.exists():
            options = ["--yes", "--no-pyc", "--platform=linux-aarch64", "--channel=conda-forge"]
            places = ["--root-prefix", home / "mamba", "--prefix", self.prefix]
            subprocess.run(["micromamba", "create", *options, *places, f"python={python}"], check=True)

    def install_commands(self, lock, site):
        """Yield one command for each step, so that the later package wins a shared file."""
        glibc = lock.target.glibc.replace(".", "_")
        target = [f"--python-platform=aarch64-manylinux_{glibc}", f"--python-version={lock.target.python}"]
        for step in lock.steps:
            packages = (lock.by_name[name] for name in step.packages)
            listing = site.with_name(f"{step.name}.txt")
            listing.write_text("".join(f"{p.name}=={p.version} --hash=sha256:{p.identity}\n" for p in packages))
            options = ["--quiet", "--system-certs", "--no-deps", "--require-hashes", "--target", site, *target]
            yield [sys.executable, "-m", "uv", "pip", "install", *options, "--requirement", listing]

    def python_command(self, site):
        """Return the command that starts Python with these packages and with the stubs."""
        stubs = site.with_name("stubs")
        self._make_stubs(site, stubs)
        settings = [f"PYTHONPATH={site}", f"LD_LIBRARY_PATH={stubs}:{self.prefix / 'lib'}"]
        variables = [word for setting in settings for word in ("-E", setting)]
        return [self.qemu, "-L", self.root, *variables, self.prefix / "bin" / "python"]

    def _make_stubs(self, site, stubs):
        """Each stub library defines every symbol that torch-npu needs and that nothing else defines."""
        own = list(_libraries(site.glob("torch*")))
        system = list(_libraries([self.root, self.prefix / "lib"]))
        users = [library for library in own if any(map(_is_stubbed, library.needed))]
        defined = {symbol for library in (*own, *system) for symbol in library.defined}
        wanted = {symbol for library in own for symbol in library.undefined if not symbol.startswith(("Py", "_Py"))}
        lines = [f'const char *{name}(void) {{ return "{text}"; }}' for name, text in TEXTS.items()]
        lines += [f"long {name}(void) {{ return 0; }}" for name in sorted(wanted - defined - TEXTS.keys())]
        stubs.mkdir(exist_ok=True)
        (stubs / "stub.c").write_text("\n".join(lines))
        for name in {name for library in users for name in library.needed if _is_stubbed(name)} | LOADED_LATER:
            options = ["-shared", "-fPIC", "-nostdlib", "-w", f"-Wl,-soname,{name}"]
            subprocess.run(["aarch64-linux-gnu-gcc", *options, "-o", stubs / name, stubs / "stub.c"], check=True)


def _is_stubbed(name):
    return any(fnmatchcase(name, pattern) for pattern in STUBBED)


def _libraries(folders):
    for path in (path for folder in folders for path in Path(folder).rglob("*.so*")):
        if path.is_file() and not path.is_symlink():
            try:
                with path.open("rb") as stream:
                    yield elf.read_seekable(stream, path.name, defined=True)
            except elf.NotALibraryError:
                continue
