"""`scontrol show topology`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from smedic.slurm.fields import hostlist, pairs

Kind = Literal["switch", "block", "ring"]


@dataclass(frozen=True)
class Topology:
    kind: Kind = "switch"
    leaves: Mapping[str, str] = field(default_factory=dict)
    """Each node's leaf switch, block or ring. A node on several, as in a rail design, counts for the first."""
    islands: Mapping[str, str] = field(default_factory=dict)
    """Each node's highest switch, or its ring. No job spans two."""

    def spanned_by(self, nodes: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(self.leaves[node] for node in nodes if node in self.leaves))


def parse_topology(text: str) -> Topology:
    units, kind = [pairs(line) for line in text.splitlines()], Topology.kind
    leaves, islands = dict[str, str](), dict[str, str]()
    for unit in sorted(units, key=lambda unit: -int(unit.get("Level", 0))):
        if not (name := unit.get("SwitchName") or unit.get("BlockName") or unit.get("RingName")):
            continue
        kind = "switch" if "SwitchName" in unit else "block" if "BlockName" in unit else "ring"
        for node in hostlist(unit.get("Nodes", "")):
            islands.setdefault(node, "" if kind == "block" else name)
            if unit.get("Level", "0") == "0":
                leaves.setdefault(node, name)
    return Topology(kind, leaves, islands)
