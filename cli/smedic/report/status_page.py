"""`smedic status` as a web page."""

from datetime import date, timedelta

from smedic.control.transaction import Transaction
from smedic.history.database import HistoryError
from smedic.reliability import sums
from smedic.reliability.period import read_cases
from smedic.reliability.sums import Balance
from smedic.report.pages import AvailabilityChart, render
from smedic.report.status import MARKS
from smedic.status.details import explanation
from smedic.status.overview import Overview
from smedic.util.words import age, sentence

DAYS = 30
MOST_NAMED_NODES = 200
"""With more nodes, the map names only those in trouble."""


def as_html(overview: Overview, transaction: Transaction) -> str:
    filters = {
        "age": lambda since: age(overview.now - since),
        "explanation": lambda view: explanation(view, overview.plans.get(view.name)),
        "sentence": sentence,
    }
    chart = AvailabilityChart(last_days(transaction, overview.now))
    is_large = overview.counts.total() > MOST_NAMED_NODES
    return render("page.html", filters, overview=overview, marks=MARKS, is_large=is_large, chart=chart, days=DAYS)


def last_days(transaction: Transaction, now: float) -> list[Balance]:
    """Empty if the history cannot be read, which the page says among its troubles."""
    borders = [sums.midnight(date.fromtimestamp(now) + timedelta(n)) for n in range(1 - DAYS, 2)]
    try:
        history = read_cases(transaction, borders[0])
    except HistoryError:
        return []
    return sums.balances(history.cases, history.fleet, borders, history.covered)
