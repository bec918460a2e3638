"""`smedic why` for the terminal and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict

from rich.text import Text

from smedic.placement.snapshot import SchedulerSnapshot
from smedic.placement.why.explanation import Explanation
from smedic.report.document import dump, stamp
from smedic.report.scheduling import missing_lines, when
from smedic.report.screen import Line, plain, verbatim
from smedic.util.nodesets import fold
from smedic.util.words import one_line


def lines(found: Explanation, snapshot: SchedulerSnapshot) -> Iterator[Line]:
    job = found.job
    yield plain(f"Job {one_line(job.id, 60)}, {found.cause}:", "bold") + Text(" ") + plain(f"{found.message}.")
    if found.queue:
        yield plain(f"It is number {found.queue[0]} of {found.queue[1]} in the queue of partition {job.partition}.")
    if start := found.start:
        source = "Slurm plans to start it" if start.is_planned else "By the running jobs' time limits, it has room"
        where = f" on {fold(start.nodes)}" if start.nodes else ""
        yield plain(f"{source}{where} {when(start.at, snapshot.at)}.")
    elif found.queue and not found.room:
        yield plain("There is no estimate of its start.")
    yield from map(plain, found.remarks)
    for who, title in (("user", "What its user can do"), ("admin", "What an admin can do")):
        if own := [advice for advice in found.advice if advice.who == who]:
            yield from (Text(), plain(title, "bold"))
        for advice in own:
            to_type = [*advice.commands, *filter(None, [advice.sbatch])]
            yield Text("  ") + plain(advice.text + (":" if to_type else "."))
            yield from (verbatim(f"    {line}") for line in to_type)
    yield from missing_lines(snapshot.missing if found.shape else ())


def as_json(found: Explanation, snapshot: SchedulerSnapshot, job_id: str) -> str:
    start = found.start
    return dump(
        job=job_id,
        cause=found.cause,
        message=found.message,
        explained=found.job.id,
        state=found.job.state,
        reason=found.job.reason,
        shape=found.shape,
        queue=found.queue and {"place": found.queue[0], "of": found.queue[1]},
        start=start and {"at": stamp(start.at), "planned": start.is_planned, "nodes": start.nodes},
        remarks=found.remarks,
        advice=[asdict(advice) for advice in found.advice],
        overtaken_by=found.overtaken_by,
        preemptable=found.preemptable,
        missing=snapshot.missing,
    )
