import math
import sys
from typing import Annotated

import typer

from smedic.commands import options
from smedic.commands.options import past
from smedic.control.transaction import Transaction
from smedic.reliability.period import period_report
from smedic.reliability.summary import Span
from smedic.remote.targets import Targets
from smedic.remote.targets.select import select_names
from smedic.report import period, period_data, period_page
from smedic.report.pages import write_page
from smedic.util.errors import SmedicError
from smedic.util.words import DAY, moment


def report(
    targets: options.Nodes,
    context: options.UsersContext,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="The period's start: 30d, 2026-10-01. By default it lasts 7d.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="The period's end. By default, now.")] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print a row for each case.")] = False,
    html: options.Html = None,
    json: options.Json = False,
) -> None:
    """Show a period's availability, and what its faults cost. It needs neither SSH nor root."""
    options.one_of(json=json, csv=csv, html=bool(html))
    asked = _period(since, until, context.clock.now())
    cluster = context.slurm.cluster()
    names = None if targets == Targets() else select_names(targets, context, cluster, all_by_default=True)
    found = period_report(Transaction.read(context, cluster), asked, names)
    if html:
        write_page(html, period_page.as_html(found))
    elif json:
        print(period_data.as_json(found))
    elif csv:
        period_data.write_csv(found, sys.stdout)
        for warning in found.warnings:
            options.warn(warning)
    else:
        period.show(found)


def _period(since: str | None, until: str | None, now: float) -> Span:
    end = now if until is None else past(until, "--until", now)
    start = end - 7 * DAY if since is None else past(since, "--since", now)
    if start >= end:
        raise SmedicError(f"--since: {moment(start)} is not before the period's end, {moment(end)}")
    if start < 0:
        raise SmedicError("the period cannot begin before 1970")
    return Span(start, math.inf if until is None else end)
