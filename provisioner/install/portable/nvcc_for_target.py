"""`nvcc-for-target`, which is on the PATH of each build: nvcc, for the chips in TORCH_CUDA_ARCH_LIST and no others.

Some setup.py files name nine chips and take no list, so their builds take nine times as long as they must.
"""

from __future__ import annotations

import os
import re
import sys


def for_capabilities(arguments: list[str], capabilities: str) -> list[str]:
    """Replace the `-gencode` options. If `capabilities` is not a plain list such as `8.0;9.0`, change nothing."""
    if not re.fullmatch(r"\d+\.\d(;\d+\.\d)*", capabilities):
        return arguments
    others = [argument for argument in arguments if not argument.startswith(("-gencode", "arch=compute_"))]
    numbers = capabilities.replace(".", "").split(";")
    return others + [f"-gencode=arch=compute_{number},code=sm_{number}" for number in numbers]


if __name__ == "__main__":
    home = os.environ.get("CUDA_HOME")
    nvcc = os.path.join(home, "bin", "nvcc") if home else "nvcc"
    os.execvp(nvcc, [nvcc, *for_capabilities(sys.argv[1:], os.environ.get("TORCH_CUDA_ARCH_LIST", ""))])
