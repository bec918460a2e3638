"""`smedic status` as a web page."""

import socket
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from importlib.resources import files

from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.history.database import HistoryError
from smedic.model.cases import Case
from smedic.report.status import MARKS
from smedic.status.details import explanation
from smedic.status.overview import Overview
from smedic.util.words import age, moment, printable

DAYS = 30


def availability(cases: list[Case], gpus: int, began: float, now: float) -> dict[date, float | None]:
    """The share of today's `gpus` that was in service on each of the last days. None before the history began."""
    days, outages = {}, [(case.gpus, one.began, one.ended or now) for case in cases for one in case.outages]
    for ago in reversed(range(DAYS)):
        day = date.fromtimestamp(now) - timedelta(ago)
        midnight, next_midnight = (datetime.combine(day + timedelta(n), time()).timestamp() for n in (0, 1))
        start, end = max(midnight, began), min(next_midnight, now)
        lost = sum(held * max(min(ended, end) - max(left, start), 0) for held, left, ended in outages)
        days[day] = max(1 - lost / (gpus * (end - start)), 0) if gpus and end > start else None
    return days


def _printable(value: object) -> object:
    if value is None:
        return ""
    return printable(value) if type(value) is str else value


def as_html(overview: Overview, transaction: Transaction) -> str:
    """One page that loads nothing and runs no script."""
    import jinja2  # It would slow down every other use of status.

    now = overview.now
    cases = [record.case for record in transaction.state.records.values() if record.case] + transaction.changes.closed
    with suppress(HistoryError):  # The page says so among its troubles.
        cases += database.closed_cases(transaction.store.folder, now - 31 * 86400)
    days = availability(cases, overview.gpus, transaction.state.timestamps.began or now, now)
    # The axis starts below the worst day, since on most clusters all that matters lies in the last few percent.
    lowest = min((share for share in days.values() if share is not None), default=1)
    floor = next(floor for floor in (0.95, 0.9, 0.8, 0.5, 0) if floor <= lowest)

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_printable
    )
    environment.filters |= {"moment": moment, "age": lambda since: age(now - since)}
    environment.filters["explanation"] = lambda view: explanation(view, overview.plans.get(view.name))
    template = environment.from_string((files("smedic.report") / "page.html").read_text(encoding="utf-8"))
    return template.render(overview=overview, host=socket.gethostname(), marks=MARKS, days=days, floor=floor)
