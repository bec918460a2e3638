"""`smedic report` as JSON and as CSV."""

import csv
from typing import Any, TextIO

from smedic.reliability.period import PeriodReport
from smedic.reliability.summary import CaseSummary, Span
from smedic.reliability.sums import Balance, Figures, Times
from smedic.report.document import dump, stamp
from smedic.util.words import printable

CASE_COLUMNS = (
    *("node", "cause", "source", "planned", "failure", "ticket", "opened", "drained", "idle", "repaired", "back"),
    *("closed", "removed", "gpus", "gpu_hours_lost", "planned_gpu_hours_lost", "waited_seconds", "needed_a_person"),
    *("jobs_hit", "serial", "acknowledged_by", "id"),
)
PERIOD_COLUMNS = ("covered_since", "covered_until", "partial")


def as_json(report: PeriodReport) -> str:
    figures, before, jobs = report.figures, report.before, report.jobs
    return dump(
        **_period_keys(report.asked),
        **_coverage_keys(report),
        warnings=report.warnings,
        nodes=len(report.fleet.gpus),
        gpus=sum(report.fleet.gpus.values()),
        **_figure_keys(figures),
        jobs_hit={
            "jobs": jobs.jobs,
            "failed": jobs.failed,
            "gpu_hours": _rounded(jobs.gpu_hours),
            "failed_gpu_hours": _rounded(jobs.failed_gpu_hours),
            "missing": jobs.missing,
        },
        previous=before and _period_keys(before.balance.period) | _figure_keys(before),
        causes=[
            {
                "cause": cause.name,
                "source": cause.source,
                "planned": cause.is_planned,
                "cases": cases,
                "gpu_hours_lost": _rounded(hours),
            }
            for cause, cases, hours in figures.causes
        ],
        worst_nodes=[
            {"node": node, "failures": failures, "unplanned_gpu_hours_lost": _rounded(hours), "causes": causes}
            for node, failures, hours, causes in figures.nodes
        ],
        over_time=[_period_keys(step.period) | _balance_keys(step) for step in report.over_time],
        cases=[_case_keys(case, report) for case in report.cases],
    )


def write_csv(report: PeriodReport, file: TextIO) -> None:
    writer, coverage = csv.DictWriter(file, [*CASE_COLUMNS, *PERIOD_COLUMNS]), _coverage_keys(report)
    writer.writeheader()
    for case in report.cases:
        writer.writerow({key: _cell(value) for key, value in (_case_keys(case, report) | coverage).items()})


def _cell(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith("\t") else text


def _period_keys(period: Span) -> dict[str, Any]:
    return {"since": stamp(period.start), "until": stamp(period.end)}


def _coverage_keys(report: PeriodReport) -> dict[str, Any]:
    since, until = report.covered if report.covered.seconds else (None, None)
    return {"covered_since": stamp(since), "covered_until": stamp(until), "partial": report.covered != report.asked}


def _balance_keys(balance: Balance) -> dict[str, Any]:
    return {
        "availability": _rounded(balance.availability, 6),
        "availability_without_planned": _rounded(balance.availability_without_planned, 6),
        "gpu_hours": _rounded(balance.total),
        "gpu_hours_lost": _rounded(balance.lost),
        "planned_gpu_hours_lost": _rounded(balance.planned),
        "unplanned_gpu_hours_lost": _rounded(balance.unplanned),
    }


def _figure_keys(figures: Figures) -> dict[str, Any]:
    return _balance_keys(figures.balance) | {
        "failures": figures.failures,
        "node_days": _rounded(figures.node_days),
        "failures_per_1000_node_days": _rounded(figures.failure_rate),
        "cases_ended": figures.ended,
        "cases_ended_with_no_person": figures.ended_with_no_person,
        "share_with_no_person": _rounded(figures.no_person_share),
        "times": {stage: _time_keys(times) for stage, times in figures.times.items()},
    }


def _time_keys(times: Times) -> dict[str, Any]:
    return {
        "cases": times.cases,
        "median_seconds": _rounded(times.median, 1),
        "worst_seconds": _rounded(times.worst, 1),
        "worst_node": times.worst_node,
        "waiting_share": _rounded(times.waiting_share),
    }


def _case_keys(case: CaseSummary, report: PeriodReport) -> dict[str, Any]:
    return {
        "node": case.node,
        "cause": case.cause.name,
        "source": case.cause.source,
        "planned": case.cause.is_planned,
        "failure": case.is_failure,
        "ticket": case.ticket,
        "opened": stamp(case.opened),
        "drained": stamp(case.drained),
        "idle": stamp(case.idle),
        "repaired": stamp(case.repaired),
        "back": stamp(case.back),
        "closed": stamp(case.closed),
        "removed": stamp(case.removed),
        "gpus": case.gpus,
        "gpu_hours_lost": _rounded(case.gpu_hours(report.covered)),
        "planned_gpu_hours_lost": _rounded(case.gpu_hours(report.covered, planned=True)),
        "waited_seconds": _rounded(case.waited(report.now), 1),
        "needed_a_person": case.needed_a_person,
        "jobs_hit": None if report.jobs.jobs is None else report.jobs.by_case.get(case.id, 0),
        "serial": case.serial,
        "acknowledged_by": case.acknowledged_by,
        "id": case.id,
    }


def _rounded(number: float | None, digits: int = 4) -> float | None:
    return None if number is None else round(float(number), digits)
