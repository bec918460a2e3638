"""Which time to go by where a wrong one would do harm: in pruning the history, and in ending pauses.

After a jump, or a lead over the nodes, of over five minutes, pauses and silences end by the earlier time. The new time
is accepted after a day, if the nodes share it. A last sweep dated in the future counts as overdue. Hooks go by their
node's clock.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median_low

from smedic.model.cases import Work
from smedic.model.records import Anchor, NodeRecord

LEAP = 300
"""Seconds by which the clock may differ from what its witnesses say."""
PROBATION = 86400
"""A clock that has leapt, and has kept its new time for this long, was set right."""
REFRESH = 60
"""Seconds after which the anchor is stored anew. A runner opens the history many times a second."""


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


def redated(record: NodeRecord, now: float, *, is_at_work: bool) -> NodeRecord:
    """Date now what a clock that was ahead has dated in the future, since a repair would wait for that time.

    `now` must be beyond doubt. A repair that `is_at_work` compares `powered_on` and the times of its command with
    its own, so those stay.
    """

    def by_now(at: float) -> float:
        return now if at > now + LEAP else at

    if not (case := record.case):
        return record
    outages = (replace(one, began=by_now(one.began), ended=one.ended and by_now(one.ended)) for one in case.outages)
    case = replace(case, opened=by_now(case.opened), outages=tuple(outages), idle=case.idle and by_now(case.idle))
    if case.powered_on and not is_at_work:
        case = replace(case, powered_on=by_now(case.powered_on))
    if (work := case.work) and work.began > now + LEAP and not is_at_work:
        case = replace(case, work=replace(work, began=now, until=now + work.until - work.began))
    return replace(record, case=case, standing=tuple(replace(one, since=by_now(one.since)) for one in record.standing))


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

    def has_run_out(self, work: Work) -> bool:
        """Work that has begun since a leap was dated by the new time, and ends by it."""
        return (self._wall if work.began > self.now + LEAP else self.now) > work.until

    def hear_nodes(self, leads: Sequence[float]) -> None:
        """Take the nodes' clocks as witnesses. `leads` are the seconds by which this host's clock is ahead of each."""
        now = self._read()
        before, lead = self._stored, median_low(leads) if leads else 0
        self.anchor, self._wall = follow(self.anchor, now), now.wall
        if lead > LEAP:
            # A few nodes can be wrong too, and must not bring back a pause that had ended.
            earliest = min(trusted(self.anchor, now.wall), now.wall - lead)
            self.now = max(earliest, min(before.wall, now.wall) if before else 0)
            if not before:
                self.anchor = replace(self.anchor, wall=self.now, doubted=0)
            return
        if leads and self.anchor.doubted is not None and self.anchor.doubted > PROBATION:
            self.anchor = replace(self.anchor, wall=now.wall, doubted=None)
        self.now = trusted(self.anchor, now.wall)

    def differs_from(self, other: Anchor | None) -> bool:
        return not other or other.doubted != self.anchor.doubted or abs(self.anchor.uptime - other.uptime) > REFRESH
