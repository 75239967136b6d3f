"""Stand-ins for the output of AMD's and Intel's tools and for a Jetson's files, filled with any values."""


def rocminfo(*gpus):
    """Each GPU is its target, its marketing name, its PCI id and its memory in KB. A CPU and an NPU come too."""
    agents = [("Some CPU", "Some CPU", 0, 1 << 26, "CPU"), *((*gpu, "GPU") for gpu in gpus), ("aie2p", "", 0, 1, "DSP")]
    lines = ["ROCk module is loaded", "Runtime Version:   1.18"]
    for number, (name, marketing_name, pci_id, size, kind) in enumerate(agents, 1):
        lines += [
            f"*******\nAgent {number}\n*******",
            f"  Name:            {name}",
            f"  Marketing Name:  {marketing_name}",
            f"  Device Type:     {kind}",
            "  Cache Info:\n    L1:   32(0x20) KB",
            f"  Chip ID:         {pci_id}({pci_id:#x})",
            "  Cacheline Size:  64(0x40)",
            f"    Pool 1\n      Size:   {size}({size:#x}) KB\n    Pool 2\n      Size:   64(0x40) KB",
            f"    ISA 1\n      Name:   amdgcn-amd-amdhsa--{name}",
            "    ISA 2\n      Name:   amdgcn-amd-amdhsa--gfx12-generic",
        ]
    return "\n".join(lines) + "\n"


def amd_smi_table(*rows, driver="Linuxver", rocm="7.1.1"):
    """Each row is a bus address, a name and the memory in MB."""
    lines = [f"| AMD-SMI 26.1.0+abc   amdgpu version: {driver} ROCm version: {rocm} |", "| BDF   GPU-Name | Mem-Uti |"]
    for number, (address, name, memory) in enumerate(rows):
        lines += [
            f"| 0000:{address}    {name} | 3 %   39 \u00b0C   0    120/700 W |",
            f"|  {number}   {number}   N/A   SPX/NPS1 | 0 %   N/A    290/{memory} MB |",
        ]
    return "\n".join(lines) + "\n"


def amd_smi_static(name, pci_id, target, *, driver="6.16.13"):
    return f"""GPU: 0
    ASIC:
        MARKET_NAME: {name}
        VENDOR_ID: 0x1002
        DEVICE_ID: 0x{pci_id}
        TARGET_GRAPHICS_VERSION: {target}
    IFWI:
        NAME: firmware
        VERSION: 1.2.3
    DRIVER:
        NAME: amdgpu
        VERSION: {driver}
        OS_KERNEL_VERSION: 6.8.0-40-generic
"""


def kfd_node(target_version, pci_id):
    return (
        f"simd_count {64 if pci_id else 0}\ngfx_target_version {target_version}\nvendor_id 4098\ndevice_id {pci_id}\n"
    )


def xpu_smi(*gpus, border="|"):
    """Each GPU is its name and its bus address."""
    lines = [f"{border} Device ID {border} Device Information {border}"]
    for number, (name, address) in enumerate(gpus):
        lines += [
            f"{border} {number}   {border} Device Name: {name}   {border}",
            f"{border}     {border} Vendor Name: Intel(R) Corporation   {border}",
            f"{border}     {border} PCI BDF Address: 0000:{address}   {border}",
        ]
    return "\n".join(lines) + "\n"
