"""It asks chrony, else ntpd, else timesyncd, else the kernel. A sweep also reads each node's clock, and counts only the
difference that the round trip cannot explain. Where clocks differ, the largest group that agrees is right, and the
sweeping host has one vote. That host's time source breaks a tie, and also wins against nodes that all have no source.
A node that fails with `offset` has no vote. If the sweeping host's own clock is wrong, the warning is about that host.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `offset` | fail | fix | The node's daemon reports that the clock is more than `fail_offset` off. |
| `skew` | fail | fix | It is more than `fail_offset` from the other clocks, and they show that it is the wrong one. |
| `offset` | warn | | The daemon reports that it is more than `warn_offset` off. |
| `skew` | warn | | It is more than `warn_offset` from the other clocks, or nothing shows which is wrong. |
| `unsynchronised` | warn | | The daemon is stopped, has no source, or follows only its own clock. |
| `stale` | warn | | By the node's own clock, the source has been silent for longer than `stale_after`. |
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter

from pydantic import Field

from smedic.api import (
    TOOL_MISSING,
    CheckSettings,
    ClockReading,
    Duration,
    Finding,
    Remedy,
    Source,
    Status,
    TimeSync,
    check,
    count,
    fail,
    passed,
    skip,
    span,
    warn,
)


class ClockSettings(CheckSettings):
    warn_offset: Duration = Field(default=0.1, description="Warn when the clock is further off.")
    fail_offset: Duration = Field(default=5, description="Fail when the clock is further off.")
    stale_after: Duration = Field(
        default=3600, description="Warn when the source has been silent this long, and for 3 polls."
    )


@dataclass(frozen=True)
class HostClock:
    """One host's clock, as far as the comparison needs it."""

    least: float
    most: float
    """Its lead over the sweeping host is between `least` and `most`. The round trip hides the exact value."""
    error: float | None
    """How far it is ahead of its time source. None if it has no source to trust."""
    settings: ClockSettings
    reported: Status
    """The status of its `offset` finding, so that `skew` does not repeat it."""

    def ahead_of(self, offset: float) -> float:
        """Its smallest possible lead or lag against a clock that is `offset` ahead of the sweeping host."""
        return max(self.least - offset, 0) + min(self.most - offset, 0)

    def agrees_with(self, offset: float) -> bool:
        return abs(self.ahead_of(offset)) <= self.settings.warn_offset

    @property
    def can_vote(self) -> bool:
        """False where its daemon says that it is wrong, or a long round trip would make any clock seem right."""
        is_clear = self.most - self.least <= self.settings.fail_offset or not self.agrees_with(0)
        return is_clear and self.reported is not Status.FAIL


@check("clock")
def clock(
    sync: TimeSync | None, reading: ClockReading | None, settings: ClockSettings
) -> Iterator[Finding | HostClock]:
    """The clock follows a source other than itself, and agrees with the sweeping host."""
    problem = offset = None
    if sync is None or sync.source is Source.ABSENT:
        problem = skip(TOOL_MISSING, "chronyc, ntpq and timedatectl are missing or have no daemon to ask")
    else:
        problem = _source_problem(sync, reading, settings)
        offset = _offset("offset", sync.ahead or 0, "its time source", settings)
    yield from filter(None, (problem, offset))
    if sync and not problem:
        yield passed(f"{sync.daemon} is synchronised")
    if reading:
        error = (sync.ahead or 0) if sync and not problem else None
        reported = offset.status if offset else Status.PASS
        yield HostClock(reading.node - reading.answered, reading.node - reading.asked, error, settings, reported)


def _source_problem(sync: TimeSync, reading: ClockReading | None, settings: ClockSettings) -> Finding | None:
    if sync.source is Source.STOPPED:
        return warn("unsynchronised", f"{sync.daemon} does not answer")
    if sync.source is Source.NONE:
        return warn("unsynchronised", f"{sync.daemon} is not synchronised")
    if sync.source is Source.ITSELF:
        return warn("unsynchronised", f"{sync.daemon} follows only its own clock")
    age = reading.node - sync.updated_at if reading and sync.updated_at is not None else sync.age
    if age and age > max(settings.stale_after, 3 * (sync.interval or 0)):
        return warn("stale", f"{sync.daemon} last heard from its source {span(age)} ago")
    return None


def _offset(code: str, ahead: float, reference: str, settings: ClockSettings) -> Finding | None:
    if abs(ahead) > settings.fail_offset:
        return fail(code, _lead(ahead, reference), Remedy.FIX, settles=True)
    return warn(code, _lead(ahead, reference)) if abs(ahead) > settings.warn_offset else None


def _lead(ahead: float, reference: str) -> str:
    return f"{span(abs(ahead))} {'ahead of' if ahead > 0 else 'behind'} {reference}"


@clock.compare
def agreement(nodes: Mapping[str, HostClock], host: HostClock | None) -> Iterator[tuple[str | None, Finding]]:
    """Compare the clocks. A majority of the nodes, or else the sweeping host's source, shows which are wrong."""
    host_error = host.error if host else None
    # How far the sweeping host's source is ahead of it, where its daemon reports a real offset.
    source_ahead = -host_error if host and host_error and abs(host_error) > host.settings.warn_offset else None
    true_ahead, reference = _true_time([node for node in nodes.values() if node.can_vote], host_error, source_ahead)
    if true_ahead and abs(true_ahead) > min(node.settings.warn_offset for node in nodes.values()):
        yield None, warn("skew", f"its clock is {_lead(-true_ahead, reference)}")
    for name, node in nodes.items():
        finding = _offset("skew", node.ahead_of(true_ahead or 0), reference, node.settings)
        if not finding or finding.status.rank <= node.reported.rank:
            continue
        if true_ahead is None:
            finding = warn("skew", f"{finding.message}, and nothing shows which of the two is wrong")
        elif abs(node.ahead_of(source_ahead or 0)) <= node.settings.fail_offset:
            # The node agrees with the sweeping host or its source, and those two may be right against the majority.
            finding = warn("skew", finding.message)
        yield name, finding


def _true_time(
    voters: list[HostClock], host_error: float | None, source_ahead: float | None
) -> tuple[float | None, str]:
    """How far the right time is ahead of the sweeping host, or None, and the name of the reference for it."""
    # The sweeping host has a vote too, so one node cannot outvote it.
    with_host = 1 + sum(node.agrees_with(0) for node in voters)
    if with_host > 1 and 2 * with_host > 1 + len(voters):
        return 0, "this host"
    # Nodes that are a second apart still show that a host which is minutes away from them all is the wrong one.
    for tolerance in attrgetter("settings.warn_offset"), attrgetter("settings.fail_offset"):
        group = _largest_group(voters, tolerance)
        # Nodes that have lost their source together can drift together, so they do not outvote a host that has one.
        if len(group) > with_host and (host_error is None or any(node.error is not None for node in group)):
            middle = (max(node.least for node in group) + min(node.most for node in group)) / 2
            return middle, f"{count(len(group), 'node')} that agree"
        if source_ahead:
            return source_ahead, "the sweeping host's time source"
    return None if host_error is None else 0, "this host"


def _largest_group(clocks: list[HostClock], tolerance: Callable[[HostClock], float]) -> list[HostClock]:
    """The most clocks that can all be within the tolerance of each other, by Marzullo's algorithm."""
    spans = [(clock.least - tolerance(clock) / 2, clock.most + tolerance(clock) / 2) for clock in clocks]
    edges = sorted([(start, False) for start, _ in spans] + [(end, True) for _, end in spans])
    depths = accumulate(-1 if is_end else 1 for _, is_end in edges)
    _, (point, _) = max(zip(depths, edges, strict=True), default=(0, (0, False)))
    return [clock for clock, (start, end) in zip(clocks, spans, strict=True) if start <= point <= end]
