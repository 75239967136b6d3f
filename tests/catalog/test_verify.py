from pathlib import Path

from tests.support.wheels import wheel

CATALOG = """
[index.mine]
url = "https://mine.example/simple"
source = "s"

[component.kernels]
package = "kernels"

[[releases]]
component = "kernels"
index = "mine"
source = "s"
arch = "x86_64"
glibc = "2.28"
rows = [
  { version = "1.0", python = "3.12" },
  { version = "2.0", python = "3.11-3.12" },
  { version = "3.0", python = "3.12" },
  { version = "4.0", python = "3.12" },
  { version = "5.0", python = "3.12" },
]
"""


def test_each_kind_of_error_is_found(cli, index, vendor_index):
    Path("mine").mkdir()
    Path("mine/kernels.toml").write_text(CATALOG)
    usual = "cp312-cp312-manylinux_2_28_x86_64"
    vendor_index.add(*(wheel("kernels", version, tag=usual) for version in ("1.0", "2.0", "3.0", "6.0", "7.0rc1")))
    vendor_index.add(wheel("kernels", "3.0", tag=usual.replace("x86_64", "aarch64")))
    vendor_index.add(wheel("kernels", "4.0", tag=usual.replace("2_28", "2_17")))
    mirror = f"mine={vendor_index.url}"
    outcome = cli("catalog", "verify", "--catalog", "mine", "--index-url", index.url, "--mirror", mirror, "--json")
    assert [problem for problem in outcome.json["problems"] if problem.startswith("kernels")] == [
        "kernels (mine) 5.0 is not on the index, or is yanked",
        "kernels (mine) 4.0 has a wheel for Python 3.12 on x86_64 with glibc 2.27, below the minimum in the catalog",
        "kernels (mine) 3.0 has a wheel for Python 3.12 on aarch64, which the catalog lacks",
        "kernels (mine) 2.0 has no wheel for Python 3.11 on x86_64 with glibc 2.28",
    ]
    assert "nvidia-cublas 13.4.1.3 is pinned, and not on the index" in outcome.json["problems"]
    assert (outcome.status, outcome.json["newer"]) == (1, {"kernels (mine)": ["6.0"]})
    assert "musa" in outcome.json["not_checked"]
