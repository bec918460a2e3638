"""The BMC's log of a job's nodes that went down. It is all that a dead node can still tell."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from smedic.checks.bmc import FATAL_EVENTS
from smedic.collect.bmc import read_bmcs
from smedic.control.transaction import Transaction
from smedic.forensics.evidence import EvidenceKind, JobHistory, evidence_for
from smedic.model.labels import BMC_CHECK
from smedic.model.records import Event, EventKind
from smedic.parsers.bmc import BmcEvent, Severity
from smedic.remote.bmc import BmcError
from smedic.slurm.accounting import JobRun
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold, natural
from smedic.util.words import one_line

LATEST = 5


@dataclass(frozen=True)
class BmcLogs:
    events: dict[str, list[Event]] = field(default_factory=dict)
    """The history's events of each node, with the fatal errors that its BMC dates within a run."""
    latest: dict[str, list[BmcEvent]] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)


def read_bmc_logs(runs: Sequence[JobRun], history: JobHistory, transaction: Transaction) -> BmcLogs:
    bmcs, logs, unread = transaction.context.bmcs, BmcLogs(), {}
    if not bmcs.settings.is_set:
        return logs
    items = (item for run in runs for item in evidence_for(run, history))
    lost = {item.node for item in items if item.kind in (EvidenceKind.DOWN, EvidenceKind.SILENCE)}
    names = sorted(filter(bmcs.has_sensors, lost), key=natural)
    for name, reading in read_bmcs(names, bmcs, transaction.background.identities).items():
        if isinstance(reading, BmcError) or reading.events is None:
            unread[name] = str(reading if isinstance(reading, BmcError) else reading.trouble)
            continue
        logs.latest[name] = [event for event in reading.events if event.severity is not Severity.OK][-LATEST:]
        spans = [(run.start, run.end or history.now) for run in runs if run.start and name in run.nodes]
        fatal = (
            Event(event.at, name, EventKind.LOG_FAULT, _words(event), check=BMC_CHECK, code=FATAL_EVENTS[event.part][0])
            for event in reading.events
            if event.part in FATAL_EVENTS and event.at and any(start <= event.at <= end for start, end in spans)
        )
        logs.events[name] = sorted([*history.events.get(name, ()), *fatal], key=lambda event: event.at)
    for why, alike in grouped((why, name) for name, why in unread.items()).items():
        logs.missing.append(f"the BMC's log of {fold(alike)}: {why}")
    return logs


def _words(event: BmcEvent) -> str:
    return one_line(f'the BMC has logged "{event.text}"')
