"""It only warns, and has nothing to configure. It compares nodes of one GPU model, if there are at least three, and
warns on those that differ from the majority. So halfway through an upgrade, the warnings move from the new nodes to
the old. A node that a sweep leaves out counts with its last versions, for a week.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `driver` | warn | | NVIDIA's driver. |
| `vbios` | warn | | The GPUs' firmware. |
| `bios` | warn | | The system's firmware. |
| `kernel` | warn | | The running kernel. |
| `fabric-manager` | warn | | Fabric Manager. |
| `dcgm` | warn | | DCGM. |
| `nic-firmware` | warn | | The firmware of the InfiniBand and RoCE adapters. |
| `ofed` | warn | | DOCA or OFED. |
| `active-ports` | warn | | How many InfiniBand and RoCE ports are active. |
| `no-peers` | skip | | Fewer than three nodes have that GPU model. |
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from smedic.api import FabricManager, Finding, NvidiaSmi, Ports, Sample, Software, check, count, passed, skip, warn

ACTIVE_PORTS = "active-ports"
TRAITS = {
    "driver": "the driver",
    "vbios": "the VBIOS",
    "bios": "the BIOS",
    "kernel": "the kernel",
    "fabric-manager": "Fabric Manager",
    "dcgm": "DCGM",
    "nic-firmware": "the NIC firmware",
    "ofed": "DOCA/OFED",
    ACTIVE_PORTS: "the number of active ports",
}
MIN_NODES = 3
ABSENT = "absent"
MAX_AGE = 7 * 86400
"""Nodes that have long been powered down must not outvote those that run."""


class Traits(Sample):
    model: str
    values: dict[str, str]
    """What could not be read is left out."""


@check("drift", judges_gpus=True)
def drift(
    smi: NvidiaSmi, software: Software, manager: FabricManager | None, ports: Ports | None, last: Traits | None
) -> Iterator[Finding | Traits]:
    """The node has the same versions as most others with its GPU model."""
    values = {
        "driver": smi.driver,
        "vbios": _all(gpu.vbios for gpu in smi.gpus),
        "bios": software.bios,
        "kernel": software.kernel,
        "fabric-manager": manager and (manager.version or ABSENT),
        "dcgm": software.dcgm or ABSENT,
        "nic-firmware": ports and _all(port.firmware for port in ports.ports),
        "ofed": software.ofed or ABSENT,
        ACTIVE_PORTS: ports and str(sum(port.is_active for port in ports.ports)),
    }
    yield Traits(model=_all(gpu.model for gpu in smi.gpus), values={k: v for k, v in values.items() if v})


def _all(values: Iterable[str | None]) -> str:
    return " and ".join(sorted(set(filter(None, values))))


@drift.compare
def odd_ones_out(nodes: Mapping[str, Traits], host: None) -> Iterator[tuple[str, Finding]]:
    groups: dict[str, dict[str, Traits]] = defaultdict(dict)
    for name, node in nodes.items():
        if node.age < MAX_AGE:
            groups[node.model][name] = node
    for model, group in groups.items():
        if len(group) < MIN_NODES:
            verdict = skip("no-peers", f"fewer than {MIN_NODES} nodes have the {model}")
        else:
            verdict = passed(f"the same versions as most of the {len(group)} nodes with the {model}")
        yield from ((name, verdict) for name in group)
        for trait, noun in TRAITS.items():
            values = {name: node.values[trait] for name, node in group.items() if trait in node.values}
            for usual, votes in Counter(values.values()).most_common(1):
                if len(values) >= MIN_NODES and 2 * votes > len(values):
                    others = f"{usual} on {count(votes, 'similar node')}"
                    for name, value in values.items():
                        if value != usual:
                            yield name, warn(trait, f"{noun} is {value} here, but {others}")
