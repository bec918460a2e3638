"""Times `smedic status` on a made-up cluster and on a tenth of it. It needs no test bed.

With a folder and a number of nodes as its arguments it leaves that cluster there, and prints how to run smedic on it.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing import Process
from pathlib import Path

from bench import busy_slurm, history
from bench.report import command_line
from bench.timing import Cost, measure, median
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node

LARGE, ROUNDS = 10_000, 3


def install(folder: Path, size: int) -> None:
    """Every node has passed all default checks, and Slurm has taken out one in a hundred since."""
    busy_slurm.install(folder, size)
    os.environ["SMEDIC_STATE_DIR"] = str(folder / "state")
    history.sweep(Cluster({name: Node(name, gpus=8) for name in busy_slurm.names(size)}), time.time(), 300)
    records = (folder / "node").read_text().split("\n\n")
    for n in range(0, size, 100):
        records[n] = busy_slurm.drained(records[n], "Kill task failed", time.time())
    (folder / "node").write_text("\n\n".join(records))


def costs(size: int) -> dict[str, Cost]:
    outputs: dict[str, Callable[[str], bool]] = {
        "status": lambda text: f"{size // 100} of {size} nodes" in text and "The last sweep was" in text,
        # Parsing it would make this process large, and the next command's peak starts from that.
        "status --json": lambda text: text.count('"condition": "pass"') == size - size // 100,
        "status --html -": lambda text: text.count("<article ") == size,
    }
    with tempfile.TemporaryDirectory() as scratch:
        builder = Process(target=install, args=(Path(scratch), size))
        builder.start()
        builder.join()
        smedic = command_line(Path(scratch))
        return {
            name: median([measure(f"{smedic} {name}", did_its_work) for _ in range(ROUNDS)])
            for name, did_its_work in outputs.items()
        }


def main() -> None:
    small, large = costs(LARGE // 10), costs(LARGE)
    print(f"| CPU time | {LARGE // 10:,} nodes | {LARGE:,} nodes | Ratio, at most 12 | Peak memory, at most 300 MB |")
    print("|---|--:|--:|--:|--:|")
    for name, cost in large.items():
        times = f"{small[name].cpu:.1f} s | {cost.cpu:.1f} s | {cost.cpu / small[name].cpu:.1f}"
        print(f"| `{name}` | {times} | {cost.megabytes:.0f} MB |")


if __name__ == "__main__":
    if sys.argv[1:]:
        install(Path(sys.argv[1]).absolute(), int(sys.argv[2]))
        print(command_line(Path(sys.argv[1]).absolute()))
    else:
        main()
