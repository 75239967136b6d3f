"""`python installer COMMAND ...`"""

import sys
from importlib import import_module
from types import ModuleType

if __name__ == "__main__":
    # Run as a folder: become a package, without putting the folder's neighbours on the import path.
    package = sys.modules["lock_installer"] = ModuleType("lock_installer")
    package.__path__ = [sys.path.pop(0)]
    sys.exit(import_module("lock_installer.commands").main(sys.argv[1:]))
