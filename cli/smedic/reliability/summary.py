"""Reduces a case to what a report adds up: its cause, its times and the GPUs that it kept from jobs. No I/O."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from smedic.model.cases import Busy, Case, Owner
from smedic.model.findings import STAND_INS, most_severe
from smedic.policy.holds import SMEDIC
from smedic.util.words import HOUR

_DETAILS = re.compile(r" \([^()]*\)| : Not responding|:? '[^']*'|(?<=core affinity) .*|(?<=superset of) .*")
"""In a reason of Slurm's, what differs between nodes with the same trouble."""


class Span(NamedTuple):
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return max(self.end - self.start, 0)

    def within(self, other: "Span") -> "Span":
        """The part that lies in both. If there is none, it has no seconds."""
        return Span(max(self.start, other.start), min(self.end, other.end))

    def overlap(self, other: "Span") -> float:
        """The seconds that lie in both."""
        return max(min(self.end, other.end) - max(self.start, other.start), 0)

    def has(self, at: float | None) -> bool:
        """An instant on a border belongs to the period that ends there."""
        return at is not None and self.start < at <= self.end


class LossCause(NamedTuple):
    source: Owner
    """Who named it: one of smedic's checks, Slurm, a person, or planned work."""
    name: str

    @property
    def is_planned(self) -> bool:
        return self.source is Owner.PLANNED


class Loss(NamedTuple):
    span: Span
    gpus: float
    """Those that no job could use."""
    cause: LossCause

    def gpu_hours(self, period: Span) -> float:
        return self.gpus * self.span.overlap(period) / HOUR


@dataclass(frozen=True, slots=True)
class CaseSummary:
    id: str
    node: str
    gpus: int
    cause: LossCause
    opened: float
    closed: float | None
    removed: float | None
    losses: tuple[Loss, ...]
    is_failure: bool
    """A check, Slurm or a playbook found something wrong. A person's reason alone does not say so."""
    fault: float | None
    """When its trouble began. None for planned work that has had none."""
    drained: float | None
    idle: float | None
    repaired: float | None
    back: float | None
    was_drained_later: bool
    """The fault was known before the hold, so there is a time from the one to the other."""
    exposed: Span | None
    """When jobs could meet its fault: from the fault to the last drain, or to its end if the node was in service."""
    waits: tuple[Span, ...] | None
    needed_a_person: bool | None
    serial: str | None
    ticket: str | None
    acknowledged_by: str | None

    def gpu_hours(self, period: Span, *, planned: bool | None = None) -> float:
        return sum(loss.gpu_hours(period) for loss in self.losses if planned in (None, loss.cause.is_planned))

    def waited(self, until: float) -> float | None:
        """The seconds for which it had waited for a person by then."""
        if self.waits is None or self.fault is None:
            return None
        return sum(wait.overlap(Span(self.fault, until)) for wait in self.waits)


def summarize(case: Case, now: float) -> CaseSummary:
    end = case.closed or case.removed or now
    outside, planned_until = _outside_cause(case), _planned_until(case)
    fault = None if planned_until == math.inf else max(planned_until, case.opened)
    cause = _planned_cause(case) if fault is None else _trouble(case, outside)
    repaired = max((one.ended or math.inf for one in case.faults), default=math.inf)
    is_failure = fault is not None and cause.source is not Owner.PERSON
    # Format 1 kept only the outage of a closed case, and its other times are copies of these two.
    has_times = case.stamp is not None or case.idle is not None or not case.outages
    first_evidence = min((one.seen for one in case.faults), default=math.inf)
    # Slurm stamps a hold in whole seconds.
    is_later = case.drained is not None and (case.opened < case.drained or first_evidence <= case.drained + 1)
    is_a_persons = case.owner is Owner.PERSON and outside is not None and outside.source is Owner.PERSON
    return CaseSummary(
        id=case.id,
        node=case.node,
        gpus=_gpus(case),
        cause=cause,
        opened=case.opened,
        closed=case.closed,
        removed=case.removed,
        losses=tuple(_losses(case, cause, planned_until, now)),
        is_failure=is_failure,
        fault=fault,
        drained=case.drained,
        idle=case.idle,
        repaired=repaired if has_times and repaired < math.inf else None,
        back=case.back if case.closed and not case.removed else None,
        was_drained_later=has_times and is_later and fault == case.opened,
        exposed=_exposed(case, fault, min(repaired, end)) if is_failure and fault is not None else None,
        waits=_waits(case, end, is_a_persons=is_a_persons),
        needed_a_person=_needed_a_person(case, outside),
        serial=case.serial,
        ticket=case.ticket,
        acknowledged_by=case.acknowledged_by,
    )


def _gpus(case: Case) -> int:
    return case.gpus if case.physical_gpus is None else case.physical_gpus


def _planned_until(case: Case) -> float:
    """Until when its loss is planned: always, never, or until the work went wrong."""
    if case.planned_until is None and (case.owner is not Owner.PLANNED or case.outside_hold):
        return -math.inf
    return min([case.planned_until or math.inf, *(fault.seen for fault in case.faults)])


def _planned_cause(case: Case) -> LossCause:
    return LossCause(Owner.PLANNED, case.planned_work or "planned work")


def _trouble(case: Case, outside: LossCause | None) -> LossCause:
    """A failed check says most. A node that does not answer may only have been switched off by whoever holds it."""
    if found := most_severe(fault.finding for fault in case.faults if fault.finding.check not in STAND_INS):
        return LossCause(Owner.SMEDIC, found.label)
    if outside:
        return outside
    if case.cause:
        return LossCause(Owner.SMEDIC, case.cause.label)
    return LossCause(Owner.SMEDIC, _planned_cause(case).name if case.planned_until else "unknown")


def _outside_cause(case: Case) -> LossCause | None:
    if hold := case.outside_hold:
        return LossCause(hold.owner, _DETAILS.sub("", hold.reason) if hold.owner is Owner.SLURM else hold.reason)
    return LossCause(case.owner, "unknown") if case.owner in (Owner.SLURM, Owner.PERSON) else None


def _losses(case: Case, cause: LossCause, planned_until: float, now: float) -> Iterator[Loss]:
    for outage in case.outages:
        for span, share in _unused(Span(outage.began, outage.ended or now), _busy(case), case.gpus, now):
            border = min(max(planned_until, span.start), span.end)
            if span.start < border:
                yield Loss(Span(span.start, border), share * _gpus(case), _planned_cause(case))
            if border < span.end:
                yield Loss(Span(border, span.end), share * _gpus(case), cause)


def _busy(case: Case) -> Sequence[Busy]:
    if case.busy is not None:
        return case.busy
    return [Busy(case.outages[-1].began, case.idle)] if case.idle else []


def _unused(outage: Span, busy: Sequence[Busy], gpus: int, now: float) -> Iterator[tuple[Span, float]]:
    """The outage in pieces, each with the share of the GPUs that no job had. Where that is unknown, jobs had all."""
    at = outage.start
    for one in busy:
        if (span := Span(one.began, one.ended or now).within(Span(at, outage.end))).seconds:
            yield Span(at, span.start), 1
            yield span, 0 if one.gpus is None or one.gpus >= gpus else 1 - one.gpus / gpus
            at = span.end
    yield Span(at, outage.end), 1


def _exposed(case: Case, fault: float, fault_ended: float) -> Span:
    if not case.outages:
        return Span(fault, max(fault_ended, fault))
    is_back_unrepaired = case.faults and case.back is not None and case.back < fault_ended
    return Span(fault, max(fault_ended if is_back_unrepaired else case.outages[-1].began, fault))


def _waits(case: Case, end: float, *, is_a_persons: bool) -> tuple[Span, ...] | None:
    if is_a_persons:
        return (Span(case.opened, end),)
    return None if case.waits is None else tuple(Span(wait.began, wait.ended or end) for wait in case.waits)


def _needed_a_person(case: Case, outside: LossCause | None) -> bool | None:
    was_held_by_one = outside is not None and outside.source is Owner.PERSON
    if was_held_by_one or case.manual or case.waits or any(attempt.who != SMEDIC for attempt in case.attempts):
        return True
    return None if case.waits is None else False
