"""Stand-ins for the vendors' tools: their layouts, filled with any values, and files as people save them."""

import codecs


def nvidia_table(*cards, driver="570.86.10", banner=None, mode="On", below=""):
    """Each card is a name and its memory."""
    banner = banner or f"NVIDIA-SMI {driver}    Driver Version: {driver}    CUDA Version: 12.8"
    rule = "+" + "-" * 40 + "+" + "-" * 24 + "+" + "-" * 20 + "+"
    lines = [rule, f"| {banner} |", "| GPU  Name   Persistence-M | Bus-Id   Disp.A | Volatile Uncorr. ECC |", rule]
    for number, (name, memory) in enumerate(cards):
        lines += [
            f"| {number:>3}  {name:<29} {mode} | 00000000:{number + 16:02X}:00.0 Off |   0 |",
            f"| 30%   41C    P2    71W / 400W |   512MiB / {memory:>6}MiB |   3%   Default |",
            rule,
        ]
    return "\n".join(lines) + "\n" + below


def npu_table(name, *, cards=(0,), dies=1, memory=65536, driver="25.5.1", health="OK", second_column=""):
    rule = "+" + "=" * 20 + "+" + "=" * 15 + "+" + "=" * 40 + "+"
    lines = [
        f"| npu-smi {driver}        Version: {driver}   |",
        "| NPU   Name   | Health  | Power(W)   Temp(C)   Hugepages-Usage(page) |",
        f"| Chip  {second_column} | Bus-Id  | AICore(%)  Memory-Usage(MB)  HBM-Usage(MB) |",
        rule,
    ]
    for card in cards:
        for die in range(dies):
            lines += [
                f"| {card:<5} {name:<12} | {health:<8} | 88.1    40     12   / 12    |",
                f"| {die:<5} {die if second_column else '':<12} | 0000:3B:00.0 | 0   0  / 0   31000/ {memory} |",
                rule,
            ]
    return "\n".join([*lines, f"| {cards[0]}     0    | 4242   | python   | 900 |", ""])


def gmi_table(*names, driver="5.2.0-server", used=7, memory=81920):
    lines = [f"    mthreads-gmi:2.4.0      Driver Version:{driver}", "ID   Name    |PCIe    |%GPU  Mem"]
    for number, name in enumerate(names):
        lines += [
            f"{number:<4} {name:<18}|00000000:{number + 32:02x}:00.0  |0%    {used}MiB({memory}MiB)",
            "     Physical   P0     |16x(16x)    |40C   YES",
        ]
    return "\n".join([*lines, "Processes:", "0    77     python     12MiB", ""])


def cann_install_file(version):
    return f"package_name=Ascend-cann-toolkit\nversion={version}\ninnerversion=V100R001C11\narch=aarch64\nos=linux\n"


SAVED_FORMS = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gbk-comment": lambda text: "# \u73af\u5883\u4fe1\u606f\n".encode("gbk") + text.encode(),
    "stray-spaces": lambda text: "".join(f"  {line} \t\n" for line in text.splitlines()).encode(),
    "colour": lambda text: "".join(f"\x1b[32m{line}\x1b[0m\n" for line in text.splitlines()).encode(),
    "no-last-newline": lambda text: text.rstrip().encode(),
}
PASTED_FORMS = {
    **SAVED_FORMS,
    "bash": lambda text: f"(venv) ada@node-3:~/work$ show\n{text}(venv) ada@node-3:~/work$ ".encode(),
    "root": lambda text: f"[root@node ~]# show\n{text}[root@node ~]#\n".encode(),
    "powershell": lambda text: f"PS C:\\Users\\ada> show\n{text}".encode("utf-16"),
    "markdown": lambda text: f"```text\n$ show\n{text}```\n".encode(),
}
