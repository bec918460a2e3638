"""Times a command and its children, which leaves out sshd and all that the nodes do."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

OUTPUT = Path("/dev/shm/bench.out")


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float


def measure(command: str, did_its_work: Callable[[str], bool]) -> Cost:
    """A run that skipped work would be a fast one, so each is checked."""
    with OUTPUT.open("w") as output:
        start = time.monotonic()
        process = subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, stdout=output)
        _, _, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - start
    if not did_its_work(OUTPUT.read_text()):
        sys.exit(f"`{command}` did not do its work:\n{OUTPUT.read_text()[:2000]}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*(statistics.median(getattr(cost, key) for cost in costs) for key in ("wall", "cpu", "megabytes")))
