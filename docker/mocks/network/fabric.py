"""The bed's nodes and switches, as a test sees them from any host."""

import json
import os
import sys
import time
import zlib
from pathlib import Path
from typing import NamedTuple, NoReturn

SHARED, TOPOLOGY = Path("/shared/network"), Path("/etc/slurm/topology.conf")


class Node(NamedTuple):
    """Each figure is a share of the healthy speed."""

    name: str
    model: str
    memory: int
    has_nvlink: bool
    buses: list[int]
    nvlink: list[float]
    pcie: list[float]
    adapters: dict[str, float]
    multicast_works: bool
    cuda_error: str | None
    faults: list[str]

    @classmethod
    def load(cls, name: str) -> "Node":
        return cls(**json.loads((SHARED / f"{name}.json").read_text()))

    @property
    def visible_gpus(self) -> list[int]:
        """All nodes of a step are taken to have this task's variable."""
        present = range(len(self.buses))
        if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
            return list(present)
        return [int(word) for word in listed.split(",") if word.isdigit() and int(word) in present]


def path_share(names: list[str]) -> float:
    """What the switches between these nodes carry. A fault of theirs is kept by whichever node was given it."""
    faults = {fault for file in SHARED.glob("*.json") for fault in Node.load(file.stem).faults}
    share = 0.4 if "all-slow" in faults else 1
    if "spine-slow" in faults:
        leaves = [line.partition(" Nodes=")[2].split(",") for line in TOPOLOGY.read_text().splitlines()]
        if not any(set(names) <= set(leaf) for leaf in leaves):
            share *= 0.3
    return share


def wait_while(names: list[str], *faults: str) -> None:
    while any(fault in Node.load(name).faults for name in names for fault in faults):
        time.sleep(0.3)


def noise(*seed: object) -> float:
    """A factor within 0.5% of 1, which is the same for the same step of the same job."""
    step = os.environ.get("SLURM_JOB_ID"), os.environ.get("SLURM_STEP_ID")
    return 0.995 + 0.01 * zlib.crc32(repr((step, seed)).encode()) / 2**32


def refuse(tool: str, what: str) -> NoReturn:
    """For what the real tool has, where answering would mean inventing its effect."""
    print(f"test bed: `{what}` of {tool} is not mocked", file=sys.stderr)
    sys.exit(2)
