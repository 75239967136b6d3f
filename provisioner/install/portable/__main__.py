"""`python installer COMMAND ...`"""

import os
import sys
from importlib import import_module
from types import ModuleType

if __name__ == "__main__":
    # Run as a folder: become a package, without putting the folder's neighbours on the import path.
    here = sys.path.pop(0)
    # A lock's installer holds copies of the modules that it shares with provisioner. Here they are in their packages.
    source = os.path.join(here, os.pardir, os.pardir)
    for name, folders in {
        "lock_installer": [here],
        "provisioner": [],
        "provisioner._base": [here, os.path.join(source, "_base")],
        "provisioner.distributions": [here, os.path.join(source, "distributions")],
        "provisioner.index": [here, os.path.join(source, "index")],
    }.items():
        package = sys.modules[name] = ModuleType(name)
        package.__path__ = folders
    sys.exit(import_module("lock_installer.commands").main(sys.argv[1:]))
