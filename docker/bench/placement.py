"""Times the placement commands on a made-up cluster and on a tenth of it. It needs no test bed."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import busy_slurm, history
from bench.timing import Cost, measure, median
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node

LARGE, ROUNDS = 10_000, 5


def commands(size: int, job: str) -> dict[str, tuple[str, Callable[[Any], object]]]:
    """Each with what its answer must show. The jobs grow with the cluster."""
    gang = "--gpus-per-node=8 -t 8:00:00"
    return {
        "`place`, fits now": (f"place -N {size // 50} {gang}", lambda answer: len(answer["nodes"]) == size // 50),
        "`place`, fits later": (f"place -N {size // 10} {gang}", lambda answer: answer["earliest"]),
        "`why`, last in the queue": (f"why {job}", lambda answer: answer["start"] and answer["advice"]),
        "`capacity`": ("capacity", lambda answer: len(answer["nodes"]) == size),
        "`impact`, 20 nodes": ("impact n000[00-19]", lambda answer: answer["running"]),
    }


def costs(size: int) -> dict[str, tuple[Cost, int]]:
    """With the number of Slurm calls."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, found = Path(scratch), {}
        job, now = busy_slurm.install(folder, size), time.time()
        os.environ["SMEDIC_STATE_DIR"] = str(folder / "state")
        history.sweep(Cluster({name: Node(name, gpus=8) for name in busy_slurm.names(size)}), now, 300)
        smedic = f"PATH={folder} SMEDIC_CONFIG=/dev/null {sys.executable} -m smedic"
        for name, (arguments, is_right) in commands(size, job).items():

            def did_its_work(text: str, is_right: Callable[[Any], object] = is_right) -> bool:
                return bool(is_right(answer := json.loads(text))) and not answer["missing"]

            (folder / "calls").write_text("")
            cost = median([measure(f"{smedic} {arguments} --json", did_its_work) for _ in range(ROUNDS)])
            found[name] = cost, (folder / "calls").read_text().count("\n") // ROUNDS
        return found


def main() -> None:
    small, large = costs(LARGE // 10), costs(LARGE)
    print(f"| Wall time | {LARGE // 10:,} nodes | {LARGE:,} nodes | Ratio, at most 12 | Slurm calls | Peak memory |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (cost, calls) in large.items():
        tenth, fewer = small[name]
        times = f"{tenth.wall:.2f} s | {cost.wall:.2f} s | {cost.wall / tenth.wall:.1f}"
        print(f"| {name} | {times} | {fewer} and {calls} | {cost.megabytes:.0f} MB |")


if __name__ == "__main__":
    main()
