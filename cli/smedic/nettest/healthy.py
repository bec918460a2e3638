"""Published figures of healthy machines. They serve only to notice that all nodes are slow, and never blame one."""

import re
from typing import NamedTuple

from smedic.nettest.model import Member, Result

GIB = 2**30
FULL_NODE = 8
"""The figures are for nodes with this many GPUs on one baseboard."""


class Design(NamedTuple):
    all_reduce: float
    """GB/s of one node at 4 GiB or more."""
    gigabits: float
    """Of all adapters, with one for each GPU."""


MACHINES = {
    "A100": Design(235, 1600),
    "H100": Design(482, 3200),
    "H200": Design(482, 3200),
    "B200": Design(840, 3200),
    "MI300X": Design(304, 3200),
    "MI350X": Design(350, 3200),
}
CAUSES_ALONE = "NVLS is off, the fabric manager is down, or peer-to-peer is disabled"
CAUSES_TOGETHER = (
    "NCCL has fallen back to sockets, ACS is on, there is neither nvidia_peermem nor DMA-BUF, or adapters go unused"
)
_MODEL = re.compile(rf"\b({'|'.join(MACHINES)})\b(?!.*(?:PCIe|PCIE|NVL))")


class Healthy(NamedTuple):
    busbw: float
    limit: float
    machine: str
    causes: str


def healthy_for(result: Result, member: Member) -> Healthy | None:
    """What such a test gives on healthy machines, if that is known."""
    model = _MODEL.search(result.gpu_model)
    if not model or result.ranks != FULL_NODE * len(result.nodes) or result.size < GIB:
        return None
    machine, name = MACHINES[model[1]], f"{FULL_NODE} {model[1]}"
    if len(result.nodes) == 1:
        # Without NVLS a node has 76 to 81%. Below 4 GiB a healthy one is short of its full speed too.
        limit = machine.all_reduce * (0.85 if result.size >= 4 * GIB else 0.78)
        return Healthy(machine.all_reduce, limit, name, CAUSES_ALONE) if result.test == "all_reduce" else None
    gigabits = member.gigabits or machine.gigabits
    network = gigabits / 8
    if result.test == "all_reduce":
        busbw = min(0.92 * network, machine.all_reduce)
    elif result.test == "alltoall":
        # What a GPU sends to the GPUs of its own node passes no adapter.
        busbw = network / FULL_NODE * (result.ranks - 1) / (result.ranks - FULL_NODE)
    else:
        return None
    return Healthy(busbw, 0.6 * busbw, f"{name} with {gigabits:,.0f} Gb/s", CAUSES_TOGETHER)
