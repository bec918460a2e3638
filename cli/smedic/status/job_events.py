"""`smedic history --job`: where and when a job ran, and which events fall into that.

After a run that did not complete, it adds the failures and holds of the next 30 minutes.
"""

from collections.abc import Iterable, Iterator, Sequence

from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.forensics.archive import Archive
from smedic.forensics.evidence import AFTER_RUN, SLACK
from smedic.forensics.postmortem import JOB_ID
from smedic.model.records import EVERY_NODE, Event, EventKind
from smedic.slurm.accounting import JobRun
from smedic.util.errors import SmedicError
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold
from smedic.util.words import moment, one_line, span

_FOUND_LATE = (EventKind.FAIL, EventKind.UNKNOWN, EventKind.HELD, EventKind.DRAIN)
"""A fault that kills a job shows only in the next sweep."""


def runs_of(jobs: Sequence[str], context: Context) -> list[JobRun]:
    """The runs that had nodes. Each job must have one."""
    archive, started = Archive(Transaction.read(context)), []
    for job in jobs:
        if not JOB_ID.fullmatch(job):
            raise SmedicError(f"--job: expected a job's id, such as 812, 812_3 or 812+1, not '{one_line(job, 40)}'")
        runs = archive.runs_of(job)
        if not any(run.start for run in runs):
            raise SmedicError(f"job {job} has not run on any node")
        started += [run for run in runs if run.start]
    return started


def during(runs: Sequence[JobRun], events: Iterable[Event], *, from_start: bool, to_end: bool) -> Iterator[Event]:
    """The events on a run's nodes, from its start and to its end where those limits apply."""
    runs_on = grouped((name, run) for run in runs for name in (EVERY_NODE, *run.nodes))

    def belongs(event: Event, run: JobRun) -> bool:
        if from_start and event.at < (run.start or 0):
            return False
        if not to_end or run.end is None:
            return True
        is_found_late = _has_died(run) and event.kind in _FOUND_LATE
        return event.at <= run.end + (AFTER_RUN if is_found_late else SLACK)

    return (event for event in events if any(belongs(event, run) for run in runs_on.get(event.node, ())))


def extent_of(jobs: Sequence[str], runs: Sequence[JobRun]) -> str:
    """A sentence on where and when the jobs ran."""
    ends = [run.end for run in runs if run.end]
    period = f"from {moment(min(run.start or 0 for run in runs))} to "
    period += moment(max(ends)) if len(ends) == len(runs) else "now"
    nodes = fold({name for run in runs for name in run.nodes})
    text = f"Job{'s' if jobs[1:] else ''} {', '.join(jobs)} ran on {nodes} {period}."
    if any(map(_has_died, runs)):
        text += f" Failures and holds up to {span(AFTER_RUN)} later count too."
    return text


def _has_died(run: JobRun) -> bool:
    return run.end is not None and run.state != "COMPLETED"
