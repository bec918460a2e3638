"""Which time to go by where a wrong one would do harm: in pruning the history, and in ending pauses.

After a jump, or a lead over the nodes, of over five minutes, pauses and silences end by the earlier time. The new time
is accepted after a day, if the nodes share it. A last sweep dated in the future counts as overdue. Hooks go by their
node's clock.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median_low

from smedic.model.records import Anchor

LEAP = 300
"""Seconds by which the clock may differ from what its witnesses say."""
PROBATION = 86400
"""A clock that has leapt, and has kept its new time for this long, was set right."""


def follow(anchor: Anchor | None, now: Anchor) -> Anchor:
    """The new anchor, given what the clocks show `now`. The kernel's uptime is the witness, since nobody sets it."""
    if anchor is None:
        return now
    is_same_boot = anchor.boot == now.boot
    elapsed = now.uptime - anchor.uptime if is_same_boot else now.uptime
    expected = anchor.wall + elapsed
    # Nothing has measured how long the host was off.
    if -LEAP <= now.wall - expected <= (LEAP if is_same_boot else PROBATION):
        return now
    doubted = 0 if anchor.doubted is None else anchor.doubted + elapsed
    return Anchor(expected, now.uptime, now.boot, doubted)


def trusted(anchor: Anchor, wall: float) -> float:
    """The earliest time that it may be."""
    return wall if anchor.doubted is None else min(wall, anchor.wall)


def hear_nodes(before: Anchor | None, anchor: Anchor, wall: float, leads: Sequence[float]) -> tuple[Anchor, float]:
    """The anchor and the trusted time, given by how many seconds this host's clock leads each node's."""
    lead = median_low(leads) if leads else 0
    if lead > LEAP:
        # A few nodes can be wrong too, and must not bring back a pause that had ended.
        at = max(min(trusted(anchor, wall), wall - lead), min(before.wall, wall) if before else 0)
        return (anchor if before else replace(anchor, wall=at, doubted=0)), at
    if leads and anchor.doubted is not None and anchor.doubted > PROBATION:
        anchor = replace(anchor, wall=wall, doubted=None)
    return anchor, trusted(anchor, wall)


REFRESH = 60
"""Seconds after which the anchor is stored anew. A runner opens the history many times a second."""


class Timekeeper:
    """The time that one run may go by."""

    def __init__(self, read: Callable[[], Anchor], stored: Anchor | None) -> None:
        self._read = read
        self._stored, now = stored, read()
        self.anchor, self._wall = follow(stored, now), now.wall
        self.now = trusted(self.anchor, now.wall)
        """The earliest time that it may be."""

    @property
    def is_sound(self) -> bool:
        return self.now == self._wall and self.anchor.doubted is None

    def hear_nodes(self, leads: Sequence[float]) -> None:
        """Take the nodes' clocks as witnesses. `leads` are the seconds by which this host's clock is ahead of each."""
        now = self._read()
        self._wall = now.wall
        self.anchor, self.now = hear_nodes(self._stored, follow(self.anchor, now), now.wall, leads)

    def differs_from(self, other: Anchor | None) -> bool:
        return not other or other.doubted != self.anchor.doubted or abs(self.anchor.uptime - other.uptime) > REFRESH
