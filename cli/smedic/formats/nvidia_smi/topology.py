"""`nvidia-smi topo -m`."""

import re
from dataclasses import dataclass

from smedic.probes import Output, Unreadable, not_understood, probe

_ROW = re.compile(r"^ *GPU(\d{1,3})[ \t]+((?:X|NV\d+|PIX|PXB|PHB|NODE|SYS)\b.*)", re.MULTILINE)
# Some systems leave the CPUs out, and the lone number that then comes first is the NUMA node.
_CPUS = re.compile(r"\s(\d+)[,-](?:[\d,-]*[,-])?(\d+)")


@dataclass(frozen=True)
class Topology:
    links: dict[tuple[int, int], str]
    """How each pair of GPUs is connected: `NV18`, `PIX`, `SYS`."""
    near: dict[int, tuple[int, int]]
    """For each GPU, the first and the last of the CPUs that are close to it."""


@probe(
    "nvidia-smi topo",
    "nvidia-smi topo -m",
    tools=("nvidia-smi",),
    needs_gpu=True,
    required=True,
    looks_like=r"GPU0\s.*CPU Affinity",
    trim="/^Legend:/,$d; /^NIC/d",
)
def parse(output: Output) -> Topology:
    rows = {int(gpu): rest for gpu, rest in _ROW.findall(output.stdout)}
    if not rows or not (heading := re.search(r"GPU\d+\s.*CPU Affinity", output.stdout)):
        raise not_understood(output)
    gpus = list(map(int, re.findall(r"GPU(\d+)", heading[0])))
    cells = {gpu: rest.split()[: len(gpus)] for gpu, rest in rows.items()}
    if list(rows) != gpus or any(len(row) < len(gpus) for row in cells.values()):
        raise Unreadable("output is cut off")
    links = {(a, b): cell for a, row in cells.items() for b, cell in zip(gpus, row, strict=True) if a < b}
    near = {gpu: (int(cpus[1]), int(cpus[2])) for gpu, rest in rows.items() if (cpus := _CPUS.search(rest))}
    return Topology(links, near)
