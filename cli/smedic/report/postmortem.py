"""`smedic postmortem` for the terminal and as JSON."""

import shlex
import time
from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from smedic.forensics.postmortem import Postmortem
from smedic.forensics.verdict import Blame, JobVerdict, WeighedEvidence, outcome
from smedic.report import job_output
from smedic.report.bmc import event_cells
from smedic.report.document import dump, stamp
from smedic.report.screen import Cell, Line, Rows, and_more, plain, section
from smedic.slurm.accounting import JobRun
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold
from smedic.util.words import age, moment

MOST_ROWS = 15
_STYLES = {Blame.NODE: "bold red", Blame.APPLICATION: "bold yellow", Blame.NONE: "bold"}


def lines(found: Postmortem) -> Iterator[Line]:
    verdict = found.verdict
    yield plain(_heading(verdict.run))
    yield plain(verdict.message, _STYLES[verdict.blame])
    yield from section("Evidence", _evidence(verdict.evidence))
    yield from section(f"Its {len(found.runs)} runs", _runs(found.runs) if found.runs[1:] else [])
    for name, events in found.bmc_logs.items():
        yield from section(f"BMC log of {name}, by the BMC's clock", [event_cells(event) for event in events])
    yield from job_output.lines(found.output)
    yield from section("Missing", [(line,) for line in found.missing])
    if node := verdict.node or (found.output.lead and found.output.lead.node):
        yield from (Text(), plain(f"Next: smedic node {shlex.quote(node)}"))


def _heading(run: JobRun) -> str:
    if run.start is None:
        return f"Job {run.id} of {run.user}"
    stay = f"{age(run.end - run.start)} until {moment(run.end)}" if run.end else f"since {moment(run.start)}"
    return f"Job {run.id} of {run.user} on {fold(run.nodes)}, {stay}"


def _evidence(evidence: Sequence[WeighedEvidence]) -> Rows:
    """One row for the same evidence within a minute on several nodes. Rows that blame nobody are dropped first."""
    keys = ((one.item.at // 60, one.item.text, one.blame, one.confidence, one.remark) for one in evidence)
    alike = grouped(zip(keys, evidence, strict=True))
    shown = sorted(alike.values(), key=lambda group: group[0].blame is Blame.NONE)[:MOST_ROWS]
    rows: list[tuple[Cell, ...]] = [
        (
            time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(first.item.at)),
            plain(fold({one.item.node for one in (first, *rest)}), "bold"),
            first.item.source,
            Text(first.confidence or "", _STYLES[first.blame]),
            f"{first.item.text} ({first.remark})" if first.remark else first.item.text,
        )
        for first, *rest in sorted(shown, key=lambda group: group[0].item.at)
    ]
    return and_more(rows, len(alike) - len(shown))


def _runs(verdicts: Sequence[JobVerdict]) -> Rows:
    shown = sorted(range(len(verdicts)), key=lambda n: [*Blame].index(verdicts[n].blame))[:MOST_ROWS]
    rows: list[tuple[Cell, ...]] = []
    for verdict in (verdicts[n] for n in sorted(shown)):
        run, culprit = verdict.run, verdict.node or {Blame.NODE: "a node"}.get(verdict.blame, "the application")
        blamed = f": {verdict.confidence.adverb.lower()} {culprit}" if verdict.confidence else ""
        rows.append((run.id, moment(run.start) if run.start else "", fold(run.nodes), f"{outcome(run)}{blamed}"))
    return and_more(rows, len(verdicts) - len(shown))


def as_json(found: Postmortem) -> str:
    logged = [
        {"node": name, "at": stamp(event.at), "severity": event.severity, "text": event.text}
        for name, events in found.bmc_logs.items()
        for event in events
    ]
    runs = [*map(_keys, found.runs)]
    more = {"missing": found.missing, "bmc_events": logged, "output": job_output.keys(found.output)}
    return dump(job=found.job, **_keys(found.verdict), runs=runs, **more)


def _keys(verdict: JobVerdict) -> dict[str, Any]:
    run = verdict.run
    return {
        "verdict": verdict.blame,
        **{key: getattr(verdict, key) for key in ("confidence", "node", "gpu", "serial", "message")},
        **{key: getattr(run, key) for key in ("id", "user", "state", "exit_code", "signal", "nodes")},
        "start": stamp(run.start),
        "end": stamp(run.end),
        "evidence": [
            {
                "at": stamp(one.item.at),
                **{key: getattr(one.item, key) for key in ("node", "source", "check", "code", "gpu", "serial", "text")},
                "points_at": one.blame,
                "confidence": one.confidence,
                "remark": one.remark,
            }
            for one in verdict.evidence
        ],
    }
