"""`smedic impact` for the terminal and as JSON, and its one line for `sweep` and `drain`."""

import math
from collections import defaultdict
from collections.abc import Iterator

from smedic.context import Context
from smedic.placement.impact import Impact, PendingImpact, RunningJob, impact
from smedic.placement.request import request_of
from smedic.placement.snapshot import SchedulerSnapshot
from smedic.report.document import dump, stamp
from smedic.report.scheduling import finite_stamp, missing_lines, when
from smedic.report.screen import Line, at_most, plain, section
from smedic.slurm.client import SlurmError
from smedic.util.nodesets import nodes_in_words
from smedic.util.words import age, count, one_line

LISTED = 20


def summary(found: Impact) -> str:
    snapshot, now = found.snapshot, found.snapshot.at
    parts = [f"{count(found.gpus, 'GPU') if found.gpus else 'no GPU'} on {nodes_in_words(found.nodes)}"]
    if found.running:
        parts.append(f"{count(len(found.running), 'job')} running")
        if len(found.running[0].nodes) > 1:
            among = "among them " if len(found.running) > 1 else ""
            parts[-1] += f", {among}a gang of {_size(found.running[0])}"
    if snapshot.hides_jobs and any(one not in snapshot.running and snapshot.idle_at(one) > now for one in found.nodes):
        parts.append("in use by jobs that PrivateData hides")
    if found.idle_at == math.inf:
        parts.append("idle at no known time")
    else:
        parts.append("idle now" if found.idle_at <= now else f"idle in {age(found.idle_at - now)}")
    if delayed := sum(one.still_fits for one in found.pending):
        at_least = "at least " if found.unexamined else ""
        parts.append(f"{at_least}{count(delayed, 'pending job')} delayed")
    if stuck := len(found.pending) - delayed:
        parts.append(f"no room left for {count(stuck, 'pending job')}")
    return f"Impact: {'; '.join(parts)}."


def _size(one: RunningJob) -> str:
    nodes = count(len(one.nodes), "node")
    return f"{nodes} and {count(one.gpus, 'GPU')}" if one.gpus else nodes


def _end(one: RunningJob, now: float) -> str:
    return "suspended" if one.job.state == "SUSPENDED" else f"ends {when(one.job.ends(now), now)}"


def lines(found: Impact) -> Iterator[Line]:
    snapshot = found.snapshot
    yield plain(summary(found), "bold")
    running = [
        (one.job.id, one.job.user, one_line(one.job.name, 24), f"{_size(one)}; {_end(one, snapshot.at)}")
        for one in found.running
    ]
    yield from section("Running, and left to finish", at_most(LISTED, running))
    pending = at_most(LISTED, [(one.job.id, one.job.user, _effect(one, snapshot)) for one in found.pending])
    if found.unexamined:
        first = "" if any(one.still_fits for one in found.pending) else "no delay found at the head of the queue; "
        pending.append(("", "", f"{first}delays were not worked out for {count(found.unexamined, 'more job')}"))
    yield from section("Pending", pending)

    groups, fit = defaultdict(list), "healthy" if snapshot.health.is_known else "in service"
    for name, others in found.replacements.items():
        offers = ", ".join(f"{other} {_idle(snapshot.idle_at(other), snapshot.at)}" for other in others)
        leaf = f" under {snapshot.topology.leaves[name]}" if name in snapshot.topology.leaves else ""
        groups[_idle(snapshot.idle_at(name), snapshot.at), f"{fit} and alike{leaf}: {offers or 'none'}"].append(name)
    nodes = [(nodes_in_words(names), *texts) for texts, names in groups.items()]
    yield from section("Nodes and their replacements", at_most(LISTED, nodes))
    yield from missing_lines(snapshot.missing)


def _idle(at: float, now: float) -> str:
    if at == math.inf:
        return "busy"
    return "idle" if at <= now else f"busy for {age(at - now)}"


def _effect(one: PendingImpact, snapshot: SchedulerSnapshot) -> str:
    shape = request_of(one.job, snapshot).shape
    if not one.still_fits:
        return f"{shape}: it no longer fits"
    if one.after is None or one.before is None:
        return f"{shape}: it then waits for jobs with no known end"
    return f"{shape}: it waits {age(one.after - one.before)} longer, and could start {when(one.after, snapshot.at)}"


def as_json(found: Impact) -> str:
    snapshot = found.snapshot
    return dump(
        summary=summary(found),
        gpus=found.gpus,
        idle_at=finite_stamp(found.idle_at),
        nodes=[
            {"name": name, "idle_at": finite_stamp(snapshot.idle_at(name)), "replacements": others}
            for name, others in found.replacements.items()
        ],
        running=[
            {
                "id": one.job.id,
                "user": one.job.user,
                "name": one.job.name,
                "nodes": one.nodes,
                "gpus": one.gpus,
                "ends": finite_stamp(one.job.ends(snapshot.at)),
            }
            for one in found.running
        ],
        pending=[
            {
                "id": one.job.id,
                "still_fits": one.still_fits,
                "start_before": stamp(one.before),
                "start_after": stamp(one.after),
            }
            for one in found.pending
        ],
        unexamined=found.unexamined,
        missing=snapshot.missing,
    )


def impact_line(names: list[str], context: Context) -> str | None:
    """What draining these nodes costs. It never raises, since the drain itself has succeeded."""
    if not names:
        return None
    try:
        snapshot = SchedulerSnapshot.read(context.slurm)
        known = snapshot.nodes.keys() & names
        return summary(impact(known, snapshot)) if known else None
    except SlurmError as error:
        return f"Impact: not known, since {error}."
    except Exception as error:
        return f"Impact: not known, because of a bug in smedic: {error!r}."
