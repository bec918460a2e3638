"""Names the slow adapter or GPU of a node, from a figure for each. It is pure."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

from smedic.model.findings import Finding
from smedic.parsers.infiniband import Port
from smedic.parsers.nvbandwidth import Matrix
from smedic.util.words import listed

SLOW_BETWEEN_GPUS = 0.92
"""Healthy copies differ by less than 1%, and two dead NVLinks of 18 cost 11%."""
SLOW_ELSEWHERE = 0.85
SLOW_FOR_THE_RATE = 0.75
"""A healthy adapter carries over 90% of its port's rate."""


@dataclass(frozen=True)
class SlowPart:
    text: str
    gpu: int | None = None
    """Set if one GPU is at fault, and not its adapter."""

    def added_to(self, finding: Finding) -> Finding:
        """The part comes first, since Slurm's reason has room only for the start."""
        return replace(finding, message=f"{self.text}; {finding.message}", gpu=self.gpu)


def compute_ports(ports: Sequence[Port], chosen: str) -> list[Port]:
    """Of a good node's ports, those that NCCL is likely to use. `chosen` is the value of `NCCL_IB_HCA`.

    Without it, those for storage and management are told apart by their rate or their link layer.
    """
    active = [port for port in ports if port.is_active and port.rate and _is_chosen(port, chosen)]
    if chosen or not active:
        return active
    kinds = Counter((port.rate or 0, port.link_layer) for port in active)
    main = max(kinds, key=lambda kind: kinds[kind] * kind[0])
    return [port for port in active if (port.rate, port.link_layer) == main]


def _is_chosen(port: Port, chosen: str) -> bool:
    """NCCL's rules: a leading ^ excludes the names, and without a leading = they are prefixes."""
    is_exact, is_listed = chosen.removeprefix("^").startswith("="), False
    for name, _, number in (entry.partition(":") for entry in chosen.lstrip("^=").split(",") if entry):
        has_name = port.device == name if is_exact else port.device.startswith(name)
        is_listed |= has_name and number.partition(":")[0] in ("", str(port.number))
    return not chosen or is_listed != chosen.startswith("^")


def dead_ports(expected: Sequence[Port], own: Sequence[Port]) -> SlowPart | None:
    """NCCL goes on without such a port. Where the two nodes share no name, their adapters are only named otherwise."""
    its = {port.name: port.state for port in own}
    if its.keys().isdisjoint(port.name for port in expected):
        return None
    states = ((port.device, its.get(port.name, "missing")) for port in expected)
    dead = [f"{device} is {state}" for device, state in states if state != "active"]
    return SlowPart(", ".join(dead)) if dead else None


def slow_adapters(gigabits: Sequence[tuple[Port, float]]) -> SlowPart | None:
    """Each port is the good partner's, so its rate is the one that the node's should have."""
    if not gigabits:
        return None
    usual = _usual([figure / (port.rate or 1) for port, figure in gigabits])
    if slow := [(port, figure) for port, figure in gigabits if figure < SLOW_ELSEWHERE * usual * (port.rate or 1)]:
        each = ", ".join(f"{port.device} carries {figure:.0f} Gb/s" for port, figure in slow)
        return SlowPart(f"{each}, and the other adapters {_usual([figure for _, figure in gigabits]):.0f}")
    if 0 < usual < SLOW_FOR_THE_RATE:
        port, best = max(gigabits, key=lambda one: one[1])
        subject = f"all {len(gigabits)} adapters carry at most" if len(gigabits) > 1 else f"{port.device} carries"
        return SlowPart(f"{subject} {best:.0f} of {port.rate:.0f} Gb/s")
    return None


def slow_rails(busbw: Mapping[int, float]) -> SlowPart | None:
    """From what each GPU alone reaches with the same GPU of a good node."""
    if not busbw or not (slow := [gpu for gpu in busbw if busbw[gpu] < SLOW_ELSEWHERE * _usual(busbw.values())]):
        return None
    figures = f"{max(busbw[gpu] for gpu in slow):.1f} GB/s, and that of the others {_usual(busbw.values()):.1f}"
    return SlowPart(f"the adapter or PCIe link of {listed('GPU', slow)} carries {figures}")


def slow_copies(own: Matrix, partners: Matrix, limit: float = SLOW_BETWEEN_GPUS) -> dict[tuple[int, int], float]:
    """The slow cells, each with its healthy figure.

    That is a good like node's, since PCIe makes some cells slower by design, or else the usual one of this node.
    """
    if not own:
        return {}
    usual = _usual(own.values())
    healthy = {cell: partners[cell] for cell in own.keys() & partners} if partners else dict.fromkeys(own, usual)
    return {cell: figure for cell, figure in healthy.items() if own[cell] < limit * figure}


def slow_gpus(own: Matrix, partners: Matrix) -> SlowPart | None:
    """A GPU is slow if all its copies in one direction are."""
    if not (slow := slow_copies(own, partners)):
        return None
    gpus = {gpu for cell in own for gpu in cell}
    sides = ((gpu, {cell for cell in own if cell[side] == gpu}) for gpu in gpus for side in (0, 1))
    culprits = {gpu for gpu, cells in sides if cells and cells <= slow.keys()}
    figures = f"{median(own[cell] for cell in slow):.0f} GB/s in place of {median(slow.values()):.0f}"
    if culprits == gpus:
        return SlowPart(f"all GPUs copy to each other at {figures}")
    if culprits:
        return _of_gpus(culprits, f"to the other GPUs at {figures}")
    return SlowPart(f"copies between {listed('GPU', (gpu for cell in slow for gpu in cell))} run at {figures}")


def slow_host_links(own: Matrix, partners: Matrix) -> SlowPart | None:
    """From the copies between the host's memory and each GPU."""
    if not (slow := slow_copies(own, partners, SLOW_ELSEWHERE)):
        return None
    figures = f"{median(own[cell] for cell in slow):.0f} GB/s in place of {median(slow.values()):.0f}"
    return _of_gpus({gpu for _, gpu in slow}, f"over PCIe at {figures}")


def _of_gpus(gpus: set[int], how: str) -> SlowPart:
    if len(gpus) == 1:
        return SlowPart(f"GPU {min(gpus)} copies {how}", min(gpus))
    return SlowPart(f"{listed('GPU', gpus)} copy {how}")


def _usual(figures: Collection[float]) -> float:
    """The median of the better half, which stands even where a whole socket is slow."""
    return median(sorted(figures)[len(figures) // 2 :])
