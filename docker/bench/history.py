"""The size of the history after a month of five-minute sweeps of healthy nodes, and what one sweep's records cost.

.venv/bin/python docker/bench/history.py
"""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

from smedic.examine import Examination
from smedic.findings import passed
from smedic.history.records import Card, Observation
from smedic.settings.schema import Settings
from smedic.settings.selection import Selection
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.sweep import Mode, conclude

NODES, SWEEPS = 1000, 30 * 288
MESSAGES = {
    "gpu": "8 GPUs, driver 580.105.08",
    "ecc": "no uncorrectable errors since the driver loaded",
    "fabric": "8 GPUs in the fabric",
    "clock": "chrony is synchronised",
    "dcgm": "1 test passed",
}


def main(folder: Path) -> None:
    os.environ["SMEDIC_STATE_DIR"] = str(folder)
    cards = tuple(Card(n, f"0000:1{n}:00.0", "NVIDIA H100 80GB HBM3", f"{n:013}", f"GPU-{n:036}") for n in range(8))
    seen = Observation(tuple(replace(passed(text), check=check) for check, text in MESSAGES.items()), cards=cards)
    cluster = Cluster({f"gpu{n:04}": Node(f"gpu{n:04}", gpus=8) for n in range(NODES)})
    examination, slurm = Examination(dict.fromkeys(cluster.nodes, seen), ()), mock.Mock(cluster=lambda: cluster)
    now = time.time()

    def clock() -> float:
        return now

    with mock.patch("time.time", clock):
        for sweep in range(1, SWEEPS + 1):
            now += 300
            report, _ = conclude(examination, cluster, now - 1, slurm, Selection(Settings()), Mode(True, quiet=True))
            if report.this_host:
                raise SystemExit(report.this_host[0].message)
            if sweep == 1 or sweep % 288 == 0:
                size = sum(path.stat().st_size for path in folder.iterdir())
                print(
                    f"{sweep} sweeps: {size / 1e6:.2f} MB, {time.process_time() / sweep:.2f} s of CPU each", flush=True
                )


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))
