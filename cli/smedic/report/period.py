"""`smedic report` in words and tables. The terminal and the web page show the same ones."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rich.text import Text

from smedic.model.cases import Owner
from smedic.reliability.period import PeriodReport
from smedic.reliability.summary import LossCause
from smedic.reliability.sums import CauseTotal, Figures
from smedic.report.screen import Cell, Line, columns, emit, plain
from smedic.util.words import age, count, moment, one_line

MOST_ROWS, MOST_OPEN_CASES = 10, 30
NO_VALUE = "-"
_STAGES = {
    "drain": "Fault to drain",
    "idle": "Fault to idle",
    "repair": "Fault to repair",
    "service": "Fault to service",
    "waiting": "Waiting for a person",
}


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: Sequence[int]
    """The columns that are aligned to the right."""
    left_out: int = 0


class KeyFigure(NamedTuple):
    name: str
    value: str
    change: str
    """From the period before. Empty if there is none to compare with."""


def show(report: PeriodReport) -> None:
    emit(_lines(report))


def _lines(report: PeriodReport) -> Iterator[Line]:
    yield plain(f"{title(report)}: {scope(report)}", "bold")
    yield from (plain(warning, "bold yellow") for warning in report.warnings)
    if report.covered.seconds:
        yield Text()
        figures = key_figures(report)
        yield from columns([(name, plain(value, "bold"), change) for name, value, change in figures], indent=0)
        yield Text()
        yield from map(plain, remarks(report))
    for table in (causes(report), times(report), worst_nodes(report), open_cases(report, MOST_OPEN_CASES)):
        yield from _table(table)


def _table(table: Table) -> Iterator[Line]:
    if not table.rows:
        return
    widths = [max(map(len, column)) for column in zip(table.headings, *table.rows, strict=True)]

    def cells(row: Sequence[str], style: str = "") -> list[Cell]:
        return [
            Text(cell.rjust(widths[n]), style) if n in table.numbers else plain(one_line(cell, 120), style)
            for n, cell in enumerate(row)
        ]

    yield from (Text(), plain(table.title, "bold"))
    yield from columns([cells(table.headings, "dim"), *map(cells, table.rows)])
    if table.left_out:
        yield Text(f"  and {table.left_out:,} more; see --json")


def title(report: PeriodReport) -> str:
    return f"{moment(report.asked.start)} to {moment(report.asked.end)}"


def scope(report: PeriodReport) -> str:
    gpus = report.fleet.gpus
    size = f"{count(len(gpus), 'node')} with {count(sum(gpus.values()), 'GPU')}"
    return f"{one_line(report.chosen, 80)}, {size}" if report.chosen else size


def hours(number: float) -> str:
    if 0 < number < 0.05:
        return "<0.1"
    return f"{number:,.0f}" if number >= 100 or not number else f"{number:.1f}"


def percent(share: float, digits: int = 2) -> str:
    """Rounded down, so that 100% means that nothing is missing."""
    return f"{math.floor(round(share * 100 * 10**digits, 6)) / 10**digits:.{digits}f}%"


def _whole_percent(share: float) -> str:
    return percent(share, 0)


def _shown(number: float | None, form: Callable[[float], str]) -> str:
    return NO_VALUE if number is None else form(number)


def key_figures(report: PeriodReport) -> list[KeyFigure]:
    def figure(name: str, value_of: Callable[[Figures], float | None], form: Callable[[float], str]) -> KeyFigure:
        value = value_of(report.figures)
        before = value_of(report.before) if report.before else None
        if value is None or before is None:
            change = ""
        elif form(value) == form(before):
            change = "as before"
        else:
            change = f"{'up' if value > before else 'down'} from {form(before)}"
        return KeyFigure(name, _shown(value, form), change)

    return [
        figure("Availability", lambda one: one.balance.availability, percent),
        figure("Without planned work", lambda one: one.balance.availability_without_planned, percent),
        figure("Unplanned GPU-hours lost", lambda one: one.balance.unplanned, hours),
        figure("Planned GPU-hours lost", lambda one: one.balance.planned, hours),
        figure("Failures", lambda one: one.failures, "{:,}".format),
        figure("Failures per 1,000 node-days", lambda one: one.failure_rate, "{:,.1f}".format),
        figure("Median time back to service", lambda one: one.times["service"].median, age),
        figure("Cases ended with no person", lambda one: one.no_person_share, _whole_percent),
    ]


def remarks(report: PeriodReport) -> Iterator[str]:
    jobs = report.jobs
    if not report.cases:
        yield "No case was open in this period."
    elif jobs.jobs is None:
        yield f"The jobs that faults hit are not known: {jobs.missing}."
    elif not jobs.jobs:
        yield "Faults hit no job."
    elif jobs.gpu_hours is None or jobs.failed_gpu_hours is None:
        unknown = f"Their GPU-hours are not known: {jobs.missing}"
        yield f"Faults hit {count(jobs.jobs, 'job')}; {jobs.failed} failed. {unknown}."
    else:
        failed = f"{jobs.failed} failed after {hours(jobs.failed_gpu_hours)} GPU-hours"
        yield f"Faults hit {count(jobs.jobs, 'job')} of {hours(jobs.gpu_hours)} GPU-hours; {failed}."
    if report.before:
        start, end = report.before.balance.period
        yield f"The period before is {moment(start)} to {moment(end)}."
    else:
        yield "The history does not cover the period before, so no change is shown."


def cause_words(cause: LossCause) -> str:
    if cause.source is Owner.PERSON:
        return f'a person: "{cause.name}"'
    return f"Slurm: {cause.name}" if cause.source is Owner.SLURM else cause.name


def main_causes(report: PeriodReport, *, planned: bool) -> list[CauseTotal]:
    """The greatest causes of one kind, and then the sum of the others."""
    totals = [one for one in report.figures.causes if one.cause.is_planned == planned]
    if len(totals) <= MOST_ROWS + 1:
        return totals
    rest = totals[MOST_ROWS:]
    others = LossCause(Owner.PLANNED if planned else Owner.SMEDIC, f"{len(rest):,} other causes")
    return [*totals[:MOST_ROWS], CauseTotal(others, sum(one.cases for one in rest), sum(one.gpu_hours for one in rest))]


def causes(report: PeriodReport) -> Table:
    rows = [
        (hours(one.gpu_hours), f"{one.cases:,}", "planned" if planned else "unplanned", cause_words(one.cause))
        for planned in (False, True)
        for one in main_causes(report, planned=planned)
    ]
    return Table("Loss by cause", ("GPU-hours", "Cases", "Kind", "Cause"), rows, (0, 1))


def times(report: PeriodReport) -> Table:
    rows = [
        (
            _STAGES[stage],
            f"{one.cases:,}",
            _shown(one.median, age),
            _shown(one.worst, age),
            _shown(one.waiting_share, _whole_percent),
            (one.worst and one.worst_node) or "",
        )
        for stage, one in report.figures.times.items()
        if one.cases
    ]
    headings = ("Stage", "Cases", "Median", "Worst", "Of it waiting", "Worst node")
    return Table("Times of unplanned cases", headings, rows, (1, 2, 3, 4))


def worst_nodes(report: PeriodReport) -> Table:
    rows = []
    for node, failures, lost, names in report.figures.nodes[:MOST_ROWS]:
        more = f" and {len(names) - 2} more" if len(names) > 2 else ""
        rows.append((node, hours(lost), str(failures), "; ".join(one_line(name, 50) for name in names[:2]) + more))
    return Table("Worst nodes, by unplanned loss", ("Node", "GPU-hours", "Failures", "Causes"), rows, (1, 2))


def open_cases(report: PeriodReport, most: int) -> Table:
    cases = sorted((case for case in report.cases if case.closed is None), key=lambda case: case.cause.is_planned)
    rows = [
        (
            case.node,
            age(report.now - case.opened),
            hours(case.gpu_hours(report.covered)),
            case.ticket or NO_VALUE,
            cause_words(case.cause) + ("; Slurm no longer has the node" if case.removed else ""),
        )
        for case in cases[:most]
    ]
    headings = ("Node", "Open for", "GPU-hours", "Ticket", "Cause")
    return Table(f"Still open: {count(len(cases), 'case')}", headings, rows, (1, 2), len(cases) - len(rows))
