"""All that the probes print on a healthy node with two GPUs."""

from printed import links, smi, system
from smedic.api import FabricManager, GpuProcesses, KernelLog, Machine, NvidiaSmi, NvLinks, Ports, Software, System

REPORT = smi.report(smi.HOPPER, smi.HOPPER)


def outputs():
    return {
        NvidiaSmi: REPORT,
        Machine: "".join(f"nvidia 0x030200 {smi.address(n).lower()}\n" for n in range(2)),
        KernelLog: "boot 5000.25 b1\n",
        System: system.state(),
        NvLinks: links.nvlink(links.up(18), links.up(18)),
        Ports: links.sysfs(links.NDR, links.NDR),
        GpuProcesses: "",
        Software: system.software(),
        FabricManager: system.fabric_manager(),
    }
