"""What was truly wrong with each node and when, and what was done to it."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any

HANG, HIDDEN, OFF = "hang", "bad-cells", "off"
"""It takes three sweeps to see the first, and a load test to see the second. The last is no fault."""
BOOT = "boot"
"""The moment in which the boot id changed, also by `mocks repair`. It is no fault."""
MULTICAST = "multicast"
"""Fabric Manager was restarted with no reset. Only someone who has seen it stop can be sure to know."""
_DISRUPTIVE = re.compile(
    r"nvidia-smi -r|(systemctl )?reboot|systemctl (stop|restart)|chronyc makestep|dcgmi diag -r [2-4]"
)


@dataclass(frozen=True)
class Condition:
    """A time in which a node was in some condition. The mocks take a moment to change, so both ends are blurred."""

    node: str
    name: str
    possibly: tuple[float, float]
    surely: tuple[float, float]
    injected: bool = True
    """Otherwise a repair has caused it."""

    def covers(self, start: float, end: float) -> bool:
        return self.surely[0] <= start and end <= self.surely[1]

    def touches(self, start: float, end: float) -> bool:
        return self.possibly[0] <= end and start <= self.possibly[1]


@dataclass(frozen=True)
class Disruption:
    at: float
    node: str
    command: str
    began: float
    """When the script that it is a part of began."""
    until: float
    """Until when it surely went on."""


@dataclass(frozen=True)
class PowerCommand:
    node: str
    at: float
    action: str
    address: str
    """The one at which the node's BMC got it."""


def read_power(records: Path, node: str) -> list[PowerCommand]:
    return [PowerCommand(node, **json.loads(line)) for line in (records / f"{node}-bmc.jsonl").read_text().splitlines()]


def read(records: Path, node: str) -> tuple[list[Condition], list[Disruption]]:
    entries = [json.loads(line) for line in (records / f"{node}.jsonl").read_text().splitlines()]
    disruptions = [
        Disruption(entry["at"], node, entry["tool"], entry["session"] or entry["at"], _end(entry, entries[index:]))
        for index, entry in enumerate(entries)
        if _DISRUPTIVE.match(entry.get("tool", ""))
    ]
    states = [entry for entry in entries if "state" in entry]
    return [*_conditions(node, states), *_boots(node, states)], disruptions


def _boots(node: str, states: list[Any]) -> Iterator[Condition]:
    for before, after in pairwise(states):
        if before["state"]["boot_id"] != after["state"]["boot_id"]:
            times = after["since"], after["at"]
            yield Condition(node, BOOT, times, (after["at"], after["since"]), "repair" in after["by"])


def _end(tool: Any, later: list[Any]) -> float:
    if "reboot" in tool["tool"]:
        ends = (entry["since"] for entry in later if "state" in entry and entry["state"]["power"] == "starting")
    else:
        ends = (entry["at"] for entry in later if entry.get("ended") == tool["pid"])
    return float(next(ends, tool["at"]))


def _conditions(node: str, entries: list[Any]) -> Iterator[Condition]:
    timeline = [(_flags(entry["state"]), entry) for entry in entries]
    for name in timeline[0][0]:
        steps = [(flags[name], entry) for flags, entry in timeline]
        phases = [next(alike) for _, alike in groupby(steps, itemgetter(0))]
        ends = [entry for _, entry in phases[1:]] + [{"since": math.inf, "at": math.inf}]
        for (on, start), end in zip(phases, ends, strict=True):
            if on:
                yield Condition(
                    node, name, (start["since"], end["at"]), (start["at"], end["since"]), "break" in start["by"]
                )


def _flags(host: Any) -> dict[str, bool]:
    def any_gpu(*keys: str) -> bool:
        return any(gpu[key] for gpu in host["gpus"] for key in keys)

    return {
        "memory": any_gpu("double_bit_errors", "remap_pending", "remap_failed"),
        "lost": any_gpu("lost"),
        "fabric": host["services"]["nvidia-fabricmanager"] != "active" or not host["fabric_registered"],
        MULTICAST: host["fabric_registered"] and not host["multicast_works"],
        "clock": host["clock_ahead"] != 0,
        HANG: host["driver_hangs"],
        HIDDEN: any_gpu("bad_cells"),
        OFF: host["power"] != "on" or host["frozen"],
    }
