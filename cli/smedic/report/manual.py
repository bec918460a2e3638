"""What an admin's own changes print: the jobs that `smedic drain` hits, and pauses and silences."""

import sys
from collections.abc import Sequence
from typing import Any

from smedic.control.manual.holds import Hit
from smedic.control.manual.pauses import Change
from smedic.policy.controls import Pause, Silence
from smedic.report.document import dump, stamp
from smedic.report.screen import emit, plain
from smedic.util.nodesets import nodes_in_words
from smedic.util.words import one_line


def job_forecast(hits: Sequence[Hit], now: float, *, requeue: bool) -> list[str]:
    lines = []
    for hit in hits:
        fate = f"is left to run, and {hit.job.outlook(now)}"
        if requeue:
            fate = f"CANNOT be requeued, since {hit.why_not}. It {fate}" if hit.why_not else "is to be requeued"
        lines.append(f"Job {hit.job.id} of {hit.job.user} on {nodes_in_words(hit.job.nodes)} {fate}.")
    return lines or ["No job is on these nodes."]


def requeue_outcome(hits: Sequence[Hit]) -> list[str]:
    return [
        f"Job {hit.job.id} is requeued." if hit.requeued else f"Job {hit.job.id} was NOT requeued: {hit.why_not}."
        for hit in hits
    ]


def hit_keys(hit: Hit) -> dict[str, Any]:
    job = hit.job
    return {"id": job.id, "user": job.user, "nodes": job.nodes, "requeued": hit.requeued, "why_not": hit.why_not}


def show_change(change: Change, nothing: str, *, json: bool) -> None:
    if json:
        added, ended = ([control_keys(one) for one in controls] for controls in (change.added, change.ended))
        print(dump(added=added, ended=ended, warnings=change.warnings))
    else:
        lines = [f"{one.nodes or 'All nodes'}: {one.description}" for one in change.added]
        lines += [f"{one.nodes or 'All nodes'}: ended; was {one.description}" for one in change.ended]
        emit(map(plain, lines or [nothing]))
    for warning in (*change.notes, *change.warnings):
        print(f"smedic: {one_line(warning, 1000)}", file=sys.stderr)


def control_keys(control: Pause) -> dict[str, Any]:
    keys = {"nodes": control.nodes, "until": stamp(control.until), "who": control.who, "reason": control.reason}
    if isinstance(control, Silence):
        return keys | {"check": control.check, "code": control.code, "baseline": control.baseline}
    return keys
