"""The size of the history after a month of five-minute sweeps of healthy nodes, and what one sweep's records cost.

.venv/bin/python docker/bench/history.py [DAYS]
"""

import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

from smedic.api import Boot, Counters, Sample
from smedic.checks.drift import Traits
from smedic.checks.processes import Leaks
from smedic.checks.system import SystemReading
from smedic.checks.xid import Reading
from smedic.collect.catalogue.selection import Selection
from smedic.collect.examine import Examination
from smedic.context import Context
from smedic.model.cases import Card
from smedic.model.findings import passed
from smedic.model.records import Observation
from smedic.settings.schema import DEFAULT_CHECKS, Settings
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.sweep import Mode, Sweep

NODES, DAY = 1000, 288
MODEL, DRIVER, BOOT = "NVIDIA H100 80GB HBM3", "580.105.08", "23fa1c1b-7547-4248-81c0-a0d424a5b980"
MESSAGES = {
    "gpu": f"8 GPUs, driver {DRIVER}",
    "ecc": "no uncorrectable errors since the driver loaded",
    "fabric": "8 GPUs in the fabric",
    "clock": "chrony is synchronised",
    "dcgm": "1 test passed",
    "xid": "no Xid that matters",
    "nvlink": "144 links up on 8 GPUs",
    "thermal": "the hottest GPU is at 34 C",
    "pcie": "links of x16",
    "ib": "8 ports active",
    "mig": "0 instances on 0 GPUs",
    "container": "the toolkit sees 8 GPUs",
    "processes": "no stray process",
    "affinity": "no GPU is further away than it should be",
    "host": "224 CPUs, 500 GiB",
    "system": "no daemon down, no stuck process, no fatal error",
    "drift": f"like most of the {NODES} nodes with the {MODEL}",
}
VERSIONS = {
    "driver": DRIVER,
    "vbios": "96.00.BC.00.01",
    "bios": "1.6.7",
    "kernel": "5.15.0-1063-nvidia",
    "fabric-manager": DRIVER,
    "dcgm": "4.4.2",
    "nic-firmware": "28.43.2026",
    "ofed": "MLNX_OFED_LINUX-24.10-1.1.4.0",
    "active-ports": "8",
}


def healthy(now: float, uptime: float) -> Observation:
    findings = tuple(passed(MESSAGES[check]).of(check) for check in DEFAULT_CHECKS)
    cards = tuple(Card(n, f"0000:1{n}:00.0", MODEL, f"{n:013}", f"GPU-{n:036}", memory_mib=81559) for n in range(8))
    samples: dict[str, Sample] = {
        "xid": Reading(boot=Boot(BOOT, uptime), first=300),
        "system": SystemReading(boot=Boot(BOOT, uptime), first=300, daemons=("munged", "slurmd")),
        "nvlink": Counters(),
        "ib": Counters(boot=BOOT, totals={f"mlx5_{n}:1 link_downed": 1 for n in range(8)}),
        "processes": Leaks(),
        "drift": Traits(model=MODEL, values=VERSIONS),
    }
    return Observation(findings, cards=cards, samples={check: sample.keep(now) for check, sample in samples.items()})


def sweep(cluster: Cluster, now: float, uptime: float) -> None:
    examination = Examination(dict.fromkeys(cluster.nodes, healthy(now - 1, uptime)), ())
    clock = mock.Mock(now=lambda: now, uptime=lambda: uptime, boot_id=lambda: BOOT)
    context = replace(Context.of(Settings()), slurm=mock.Mock(cluster=lambda: cluster), clock=clock)
    report, _ = Sweep(
        context, examination, cluster, now - 1, Selection(context.settings), Mode(True, quiet=True)
    ).conclude()
    if report.this_host:
        raise SystemExit(report.this_host[0].message)


def main(folder: Path, days: int) -> None:
    os.environ["SMEDIC_STATE_DIR"] = str(folder)
    cluster, now = Cluster({f"gpu{n:04}": Node(f"gpu{n:04}", gpus=8) for n in range(NODES)}), time.time()
    for done in range(1, days * DAY + 1):
        now += 300
        sweep(cluster, now, 300 * done)
        if done in (1, 2, 12) or done % DAY == 0:
            size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            print(f"{done} sweeps: {size / 1e6:.2f} MB, {time.process_time() / done:.2f} s of CPU each", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), days=int(sys.argv[1]) if sys.argv[1:] else 30)
