"""Finds the jobs that faults hit. Accounting is asked only about the nodes that failed, around the time they did.

A job's GPU-hours are those of its whole run on all nodes, and there a MIG instance is a GPU. Failed means `FAILED`,
`NODE_FAIL` or `BOOT_FAIL`.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from smedic.forensics.archive import Archive
from smedic.reliability.summary import CaseSummary, Span
from smedic.slurm.accounting import FAILURES, JobRun
from smedic.util.grouping import grouped
from smedic.util.words import DAY, HOUR

LOOK_BACK = 600
"""A fault often kills its job before a sweep sees it. So a job that failed this many seconds earlier counts too."""
NODE_DAYS_A_QUERY = 100


@dataclass(frozen=True)
class JobsHit:
    """What accounting does not tell is None, and `missing` says why."""

    jobs: int | None = None
    failed: int | None = None
    gpu_hours: float | None = None
    failed_gpu_hours: float | None = None
    by_case: Mapping[str, int] = field(default_factory=dict)
    missing: str | None = None


class Exposure(NamedTuple):
    span: Span
    node: str
    case: str

    def hits(self, run: JobRun) -> bool:
        if run.start is None or run.start > self.span.end:
            return False
        return run.end is None or run.end >= self.span.start - (LOOK_BACK if run.state in FAILURES else 0)


def jobs_hit(cases: Iterable[CaseSummary], period: Span, archive: Archive, now: float) -> JobsHit:
    if not archive.has_accounting:
        return JobsHit(missing="Slurm has no accounting")
    if archive.config.has("PrivateData", "jobs") and os.geteuid() != 0:
        return JobsHit(missing="PrivateData hides other users' jobs; ask as root")
    if not period.seconds:
        return JobsHit(missing="the history covers none of the period")

    runs: dict[tuple[str, float | None], JobRun] = {}
    by_case: Counter[str] = Counter()
    for batch in _batches(sorted(_exposures(cases, period))):
        by_node = grouped((one.node, one) for one in batch)
        start, end = batch[0].span.start - LOOK_BACK, max(one.span.end for one in batch) + 1
        found = archive.accounted_runs(by_node, start, end)
        if not archive.has_accounting:
            return JobsHit(missing=archive.missing[-1])
        for run in found:
            if hit := [one.case for node in run.nodes for one in by_node.get(node, ()) if one.hits(run)]:
                by_case.update(hit)
                runs[run.number, run.start] = run

    failed = [run for run in runs.values() if run.state in FAILURES]
    counts = len({run.number for run in runs.values()}), len({run.number for run in failed})
    if any(run.gpus is None for run in runs.values()):
        return JobsHit(*counts, by_case=by_case, missing="AccountingStorageTRES in slurm.conf lacks gres/gpu")
    return JobsHit(*counts, _gpu_hours(runs.values(), now), _gpu_hours(failed, now), by_case)


def _exposures(cases: Iterable[CaseSummary], period: Span) -> Iterator[Exposure]:
    for case in cases:
        if case.exposed and case.exposed.end > period.start and case.exposed.start <= period.end:
            yield Exposure(case.exposed.within(period), case.node, case.id)


def _batches(exposures: Sequence[Exposure]) -> Iterator[list[Exposure]]:
    """Group neighbours in time. A query for each would be slow, and one for all would fetch most of the jobs."""
    batch: list[Exposure] = []
    end = 0.0
    for one in exposures:
        if batch and (len(batch) + 1) * (max(end, one.span.end) - batch[0].span.start) > NODE_DAYS_A_QUERY * DAY:
            yield batch
            batch, end = [], 0
        batch.append(one)
        end = max(end, one.span.end)
    if batch:
        yield batch


def _gpu_hours(runs: Iterable[JobRun], now: float) -> float:
    return sum((run.gpus or 0) * Span(run.start or now, run.end or now).seconds for run in runs) / HOUR
