"""Which hosts a test bed has, and the configuration that follows from that.

The head node runs this module as it boots, so it uses the standard library only.
"""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from mocks.hardware import CORES, KINDS, MEMORY_MIB, cores

EXTRAS = ("mig", "pcie", "cpu")
"""One node each of the usual other kinds. Any of `KINDS` can be an extra."""
RELEASES = {12: "bookworm", 13: "trixie", 14: "forky"}
SLURM_DAEMON = "'slurm(ctl)?d(-wlm)?'"
"""For `pgrep -x`. After a reconfigure, Debian's newer daemons have the name of their file, such as `slurmd-wlm`."""
ACCOUNTING = ["AccountingStorageType=accounting_storage/slurmdbd", "AccountingStorageHost=head"]
CHECKOUT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Layout:
    size: int = 8
    extras: tuple[str, ...] = ()
    debian: int = 12
    accounting: bool = False
    bmcs: bool = False

    @property
    def nodes(self) -> dict[str, str]:
        """Each node's name and kind. A kind is also a partition."""
        return {f"gpu{n:02}": "gpu" for n in range(1, self.size + 1)} | {f"{kind}01": kind for kind in self.extras}

    @property
    def hosts(self) -> list[str]:
        return ["head", *self.nodes]

    @property
    def bmc_protocols(self) -> dict[str, str]:
        """By node. The first has Redfish, the second IPMI, and so on in turn."""
        if not self.bmcs:
            return {}
        return {node: "ipmi" if index % 2 else "redfish" for index, node in enumerate(self.nodes)}

    @property
    def bmc_hosts(self) -> list[str]:
        return [f"{node}-bmc" for node in self.bmc_protocols]

    @property
    def hosts_and_bmcs(self) -> list[str]:
        return [*self.hosts, *self.bmc_hosts]

    @property
    def environment(self) -> dict[str, str]:
        return {
            "TESTBED_NODES": str(self.size),
            "TESTBED_EXTRAS": ",".join(self.extras),
            "TESTBED_ACCOUNTING": "yes" if self.accounting else "",
            "TESTBED_BMCS": "yes" if self.bmcs else "",
            "TESTBED_DEBIAN": str(self.debian),
        }


def configuration(layout: Layout) -> dict[str, list[str]]:
    """The lines of each generated file."""
    nodes, gres, partitions = [], [], []
    for kind in dict.fromkeys(layout.nodes.values()):
        names = ",".join(name for name, its_kind in layout.nodes.items() if its_kind == kind)
        gpu_type, count = KINDS[kind].gres_type, KINDS[kind].devices
        shape = f"Sockets=2 CoresPerSocket={CORES} ThreadsPerCore=1 RealMemory={MEMORY_MIB}"
        nodes.append(f"NodeName={names} {shape}" + (f" Gres=gpu:{gpu_type}:{count}" if count else ""))
        partitions.append(f"PartitionName={kind} Nodes={names} Default={'YES' if kind == 'gpu' else 'NO'}")
        for socket in (0, 1) if count else ():
            files = ",".join(map(str, range(socket * count // 2, (socket + 1) * count // 2)))
            gres.append(f"NodeName={names} Name=gpu Type={gpu_type} File=/dev/nvidia[{files}] Cores={cores(socket)}")
    everyone, half = list(layout.nodes), layout.size // 2
    return {
        "slurm/nodes.conf": nodes + partitions,
        # Every Slurm command would complain of an empty file.
        "slurm/accounting.conf": ACCOUNTING if layout.accounting else ["# No accounting."],
        "slurm/gres.conf": gres,
        "slurm/topology.conf": [
            f"SwitchName=leaf1 Nodes={','.join(everyone[:half])}",
            f"SwitchName=leaf2 Nodes={','.join(everyone[half:])}",
            "SwitchName=spine Switches=leaf[1-2]",
        ],
        "bmcs.json": [json.dumps(layout.bmc_protocols)],
        "genders": ["head all,headnode"]
        + [f"{name} all,computenode,category={kind}" for name, kind in layout.nodes.items()],
    } | {f"kinds/{host}": [layout.nodes.get(host, "cpu")] for host in layout.hosts}


def main(folder: Path) -> None:
    extras = tuple(filter(None, os.environ["TESTBED_EXTRAS"].split(",")))
    accounting, bmcs = bool(os.environ["TESTBED_ACCOUNTING"]), bool(os.environ["TESTBED_BMCS"])
    layout = Layout(int(os.environ["TESTBED_NODES"]), extras, accounting=accounting, bmcs=bmcs)
    files = configuration(layout)
    # 22.05 cannot switch cgroups off, but its v1 plug-in touches none until something asks for one.
    old = " 22.05" in subprocess.check_output(["slurmd", "-V"], text=True)
    files["slurm/cgroup.conf"] = [f"CgroupPlugin={'cgroup/v1' if old else 'disabled'}"]
    for name, lines in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("".join(f"{line}\n" for line in lines))
    print(*layout.hosts)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
