"""`smedic report` as a web page."""

from typing import NamedTuple

from smedic.reliability.period import PeriodReport
from smedic.reliability.summary import CaseSummary, Span
from smedic.report import period
from smedic.report.pages import AvailabilityChart, TimeAxis, render
from smedic.util.grouping import grouped
from smedic.util.nodesets import natural
from smedic.util.words import moment

MOST_OPEN_CASES = 200
TIMELINE_ROWS = 25
"""The other nodes are folded away."""


class TimelineBar(NamedTuple):
    span: Span
    kind: str
    title: str


def as_html(report: PeriodReport) -> str:
    return render(
        "period.html",
        {"hours": period.hours, "cause": period.cause_words},
        report=report,
        title=period.title(report),
        scope=period.scope(report),
        key_figures=period.key_figures(report),
        remarks=list(period.remarks(report)),
        chart=AvailabilityChart(report.over_time),
        causes={
            "unplanned": period.main_causes(report, planned=False),
            "planned": period.main_causes(report, planned=True),
        },
        tables=[period.times(report), period.worst_nodes(report), period.open_cases(report, MOST_OPEN_CASES)],
        axis=TimeAxis(report.covered),
        timeline=_timeline(report),
        timeline_rows=TIMELINE_ROWS,
    )


def _timeline(report: PeriodReport) -> list[tuple[str, list[TimelineBar]]]:
    """The bars of each node. The worst nodes come first."""
    rank = {total.node: n for n, total in enumerate(report.figures.nodes)}
    by_node = grouped((case.node, bar) for case in report.cases for bar in _bars(case, report))
    return sorted(by_node.items(), key=lambda row: (rank.get(row[0], len(rank)), natural(row[0])))


def _bars(case: CaseSummary, report: PeriodReport) -> list[TimelineBar]:
    """The case from end to end, in pieces: in service, out for planned work, and out for anything else."""
    end = case.closed or case.removed or report.now
    pieces: list[tuple[Span, str]] = []
    at = case.opened
    for loss in case.losses:
        kind = "planned" if loss.cause.is_planned else "unplanned"
        if loss.span.start > at:
            pieces.append((Span(at, loss.span.start), "in-service"))
        if pieces and pieces[-1][1] == kind:
            pieces[-1] = Span(pieces[-1][0].start, loss.span.end), kind
        else:
            pieces.append((loss.span, kind))
        at = loss.span.end
    pieces.append((Span(at, end), "in-service"))

    # Nearly every case is in service for a moment before its drain, and that is too short to draw.
    least = report.covered.seconds / 2000 if case.losses else 0
    when = f"{moment(case.opened)} to {moment(case.closed)}" if case.closed else f"open since {moment(case.opened)}"
    title = f"{period.cause_words(case.cause)}, {when}, {period.hours(case.gpu_hours(report.covered))} GPU-hours"
    bars = (TimelineBar(span.within(report.covered), kind, title) for span, kind in pieces)
    return [bar for bar in bars if bar.span.seconds > (least if bar.kind == "in-service" else 0)]
