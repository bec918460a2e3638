"""The odd one out among a job's GPUs and adapters. A GPU is compared with those of its model, and a port with the ports
of its name on the other nodes. The upper median is the norm, so a job's two nodes can be compared too.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import median_high

from smedic.parsers.infiniband import ERRORS, FLAPS, RETRIES
from smedic.triage.oddity import Oddity, Weight
from smedic.triage.samples import GpuTrace, JobNode, PortTrace, gpus_of, rate_in_words
from smedic.util.grouping import grouped
from smedic.util.words import count

SLOW_CLOCK = 0.85
"""Healthy GPUs at their power limit differ by up to a tenth."""
LOWER = 0.95
LOW_USE = 0.6
MORE_POWER = 1.15
FEWEST_ERRORS = 2
BUSY_PORT, LOW_TRAFFIC = 100e6, 0.5
SIDE_PORT = 0.25
"""A port with less than this share of the busiest one's traffic is for storage, which each node uses as it needs."""
BY_CHANCE = 0.01
_SLOWDOWNS = {
    "hw_power_brake_slowdown": "the power brake",
    "hw_thermal_slowdown": "heat",
    "sw_thermal_slowdown": "heat",
    "hw_slowdown": "its hardware",
}
Measure = Callable[[GpuTrace], float | None]


def odd_gpus(nodes: Sequence[JobNode]) -> Iterator[Oddity]:
    for alike in grouped((gpu.model, gpu) for gpu in gpus_of(nodes)).values():
        yield from _power_limits(alike)
        yield from _throttling(alike)
        yield from _clocks([gpu for gpu in alike if gpu.highest(lambda load: load.utilisation) >= 50])
        yield from _pcie(alike)
        yield from _nvlinks(alike)


def _odd(gpu: GpuTrace, code: str, weight: Weight, text: str) -> Oddity:
    return Oddity(gpu.node, gpu.index, code, weight, text)


def _below(gpus: Iterable[GpuTrace], measure: Measure, share: float) -> Iterator[tuple[GpuTrace, float, float]]:
    """Each GPU with less than this share of the norm, with its value and the norm."""
    values = [(gpu, value) for gpu in gpus if (value := measure(gpu)) is not None]
    norm = median_high([value for _, value in values] or [0])
    return ((gpu, value, norm) for gpu, value in values if value < share * norm)


def _power_limits(gpus: Sequence[GpuTrace]) -> Iterator[Oddity]:
    """A low limit that most GPUs have may be the site's policy."""
    limits = [(gpu, limit) for gpu in gpus if (limit := gpu.usual(lambda load: load.limit_watts))]
    norm = median_high([limit for _, limit in limits] or [0])
    for gpu, limit in limits:
        is_reached = gpu.highest(lambda load: load.watts) >= 0.9 * limit
        default, text = gpu.usual(lambda load: load.default_limit_watts) or 0, f"has a power limit of {limit:.0f} W"
        if limit < LOWER * norm:
            weight = Weight.LIKELY if is_reached else Weight.POSSIBLE
            yield _odd(gpu, "power-limit", weight, f"{text}, where others have {norm:.0f} W")
        elif limit < LOWER * default and is_reached:
            yield _odd(gpu, "power-limit", Weight.REMARK, f"{text}, like most, where the default is {default:.0f} W")


def _throttling(gpus: Sequence[GpuTrace]) -> Iterator[Oddity]:
    """A slowdown counts if most readings show it. A power cap is normal under load."""
    for gpu in gpus:
        slowed = [one.cooling for one in gpu.readings if one.cooling.slowdowns]
        if 2 * len(slowed) > len(gpu.readings):
            reasons, degrees = slowed[-1].slowdowns or frozenset(), slowed[-1].temperature
            cause = next(words for reason, words in _SLOWDOWNS.items() if reason in reasons)
            text = f"is throttled by {cause}" + (f" at {degrees:g} C" if cause == "heat" and degrees else "")
            yield _odd(gpu, "throttled", Weight.POSSIBLE if reasons == {"sw_thermal_slowdown"} else Weight.LIKELY, text)


def _clocks(working: Sequence[GpuTrace]) -> Iterator[Oddity]:
    """A GPU that computes has a lower clock than one that waits, so a higher power draw explains a low clock."""
    watts = median_high([gpu.watts for gpu in working] or [0])
    norm = median_high([gpu.usual(lambda load: load.sm_mhz) or 0 for gpu in working] or [0])
    for gpu in working:
        top = max(gpu.values(lambda load: load.sm_mhz), default=norm)
        limit = gpu.usual(lambda load: load.default_limit_watts) or 0
        if top < SLOW_CLOCK * norm and not (gpu.watts > MORE_POWER * watts and gpu.watts >= 0.9 * limit):
            yield _odd(gpu, "clock", Weight.LIKELY, f"runs at {top:.0f} MHz, where others run at {norm:.0f} MHz")
    for gpu, mhz, norm in _below(working, lambda g: max(g.values(lambda load: load.memory_mhz), default=None), LOWER):
        yield _odd(gpu, "clock", Weight.LIKELY, f"has its memory at {mhz:.0f} MHz, where others have {norm:.0f} MHz")


def _pcie(gpus: Sequence[GpuTrace]) -> Iterator[Oddity]:
    for gpu, width, norm in _below(gpus, lambda gpu: gpu.readings[-1].pcie_width, 1):
        yield _odd(gpu, "pcie-link", Weight.POSSIBLE, f"has a PCIe link of x{width}, where others have x{norm}")
    for gpu, generation, norm in _below((gpu for gpu in gpus if gpu.is_busy), _top_generation, 1):
        text = f"has a PCIe link of generation {generation} under load, where others have {norm}"
        yield _odd(gpu, "pcie-link", Weight.POSSIBLE, text)
    yield from _growing(gpus, _new_replays, "pcie-errors", "new PCIe replay")


def _top_generation(gpu: GpuTrace) -> float | None:
    return max(filter(None, (one.pcie_generation for one in gpu.readings)), default=None)


def _new_replays(gpu: GpuTrace) -> int:
    totals = [one.pcie_replays for one in gpu.readings if one.pcie_replays is not None]
    return totals[-1] - totals[0] if totals else 0


def _nvlinks(gpus: Sequence[GpuTrace]) -> Iterator[Oddity]:
    linked = (gpu for gpu in gpus if gpu.links and gpu.links[-1].has_states)
    for gpu, speed, norm in _below(linked, lambda gpu: sum(gpu.links[-1].speeds.values()), 0.99):
        links = count(len(gpu.links[-1].speeds), "NVLink")
        text = f"has {links} up with {speed:.0f} GB/s in all, where others have {norm:.0f} GB/s"
        yield _odd(gpu, "nvlink", Weight.POSSIBLE, text)
    yield from _growing(gpus, _new_link_errors, "nvlink-errors", "new NVLink error")


def _new_link_errors(gpu: GpuTrace) -> int:
    return sum(gpu.links[-1].errors.values()) - sum(gpu.links[0].errors.values()) if gpu.links else 0


def _growing(gpus: Sequence[GpuTrace], growth: Callable[[GpuTrace], int], code: str, noun: str) -> Iterator[Oddity]:
    """Totals say nothing, since healthy GPUs have some too."""
    grown = [gpu for gpu in gpus if growth(gpu) >= FEWEST_ERRORS]
    weight = _weight_of(len(grown), len(gpus))
    return (_odd(gpu, code, weight, f"has {count(growth(gpu), noun)}") for gpu in grown)


def _weight_of(affected: int, total: int) -> Weight:
    """What most have in common singles nobody out."""
    return Weight.POSSIBLE if affected == 1 or 2 * affected <= total else Weight.REMARK


def uneven_use(nodes: Sequence[JobNode]) -> Iterator[Oddity]:
    """GPUs that do less than the others of a job that makes progress. They wait, or have less to do."""
    for gpus in grouped((gpu.model, gpu) for gpu in gpus_of(nodes) if gpu.is_known).values():
        low = _always_low(gpus, lambda gpu: gpu.values(lambda load: load.utilisation))
        low |= _always_low(gpus, lambda gpu: gpu.values(lambda load: load.watts))
        others = [gpu for gpu in gpus if (gpu.node, gpu.index) not in low] or gpus
        usual = sorted(others, key=lambda gpu: gpu.watts)[len(others) // 2]
        for gpu in (gpu for gpu in gpus if (gpu.node, gpu.index) in low):
            text = f"is {gpu.load_in_words}, where others are {usual.load_in_words}; that may be by design"
            yield _odd(gpu, "uneven", Weight.REMARK, text)


def _always_low(gpus: Sequence[GpuTrace], values: Callable[[GpuTrace], list[float]]) -> set[tuple[str, int]]:
    """A job's load comes in waves. So low readings count only if the others' dips are too rare to explain them."""
    limit = LOW_USE * median_high([value for gpu in gpus for value in values(gpu)] or [0])
    low = {(gpu.node, gpu.index) for gpu in gpus if max(values(gpu), default=limit) < limit}
    others = [value < limit for gpu in gpus if (gpu.node, gpu.index) not in low for value in values(gpu)]
    dips = sum(others) / max(len(others), 1)
    return low if len(gpus) * dips ** len(gpus[0].readings) < BY_CHANCE else set()


def odd_ports(nodes: Sequence[JobNode]) -> Iterator[Oddity]:
    """A job on one node uses no adapter."""
    if not nodes[1:]:
        return
    by_name = grouped((port.last.name, port) for node in nodes for port in node.ports)
    for name, ports in by_name.items():
        yield from _port_links(name, ports)
        yield from _port_errors(name, ports)
    own = [node for node in nodes if node.has_all_gpus]  # NCCL uses the adapters that are next to the job's GPUs.
    rates = grouped((port.last.name, port.traffic or 0) for node in own for port in node.ports)
    least = max(BUSY_PORT, SIDE_PORT * max(map(median_high, rates.values()), default=0))
    norms = {name: norm for name, found in rates.items() if (norm := median_high(found)) >= least}
    for node in own:
        yield from _port_traffic(node, norms)


def _port_links(name: str, ports: Sequence[PortTrace]) -> Iterator[Oddity]:
    active = [port for port in ports if port.last.is_active]
    norm = median_high([port.last.rate or 0 for port in active] or [0])
    for port in ports:
        if not port.last.is_active and 2 * len(active) >= len(ports):
            yield Oddity(port.node, None, "port", Weight.LIKELY, f"has {name} {port.last.state}, unlike the others")
        elif port.last.is_active and port.last.rate and port.last.rate < norm:
            text = f"has {name} at {port.last.rate:g} Gb/s, where others have {norm:g} Gb/s"
            yield Oddity(port.node, None, "port", Weight.LIKELY, text)


def _port_errors(name: str, ports: Sequence[PortTrace]) -> Iterator[Oddity]:
    for counter in (FLAPS, *ERRORS, *RETRIES):
        grown = [port for port in ports if port.growth(counter) >= (1 if counter == FLAPS else FEWEST_ERRORS)]
        for port in grown:
            text = f"has {port.growth(counter)} more of {counter} on {name}"
            yield Oddity(port.node, None, "port-errors", _weight_of(len(grown), len(ports)), text)


def _port_traffic(node: JobNode, norms: dict[str, float]) -> Iterator[Oddity]:
    """A whole node can have less to send, as at the end of a pipeline. One port among its others hardly can."""
    ports = [port for port in node.ports if port.last.name in norms and port.last.is_active]
    shares = {port.last.name: (port.traffic or 0) / norms[port.last.name] for port in ports}
    usual = median_high([*shares.values()] or [1])
    if usual < LOW_TRAFFIC:
        text = f"moves {usual:.0%} of the data that others do; that may be by design"
        yield Oddity(node.name, None, "uneven", Weight.REMARK, text)
        return
    for name, share in shares.items():
        if share < LOW_TRAFFIC * min(usual, 1):
            rate, norm = rate_in_words(share * norms[name]), rate_in_words(norms[name])
            text = f"moves {rate} on {name}, where others move {norm}"
            yield Oddity(node.name, None, "traffic", Weight.POSSIBLE, text)
