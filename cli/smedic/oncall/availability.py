"""The share of GPUs that was in service on each of the last days."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from smedic.core.records import Outage

DAYS = 30


@dataclass(frozen=True)
class Day:
    date: date
    share: float | None
    """None before the history began."""


def availability(outages: list[Outage], gpus: int, began: float, now: float) -> list[Day]:
    """`gpus` is the size of the cluster today."""
    days = []
    for ago in reversed(range(DAYS)):
        day = date.fromtimestamp(now) - timedelta(ago)
        midnight, next_midnight = (datetime.combine(day + timedelta(n), time()).timestamp() for n in (0, 1))
        start, end = max(midnight, began), min(next_midnight, now)
        lost = sum(outage.gpus * max(min(outage.ended, end) - max(outage.began, start), 0) for outage in outages)
        days.append(Day(day, max(1 - lost / (gpus * (end - start)), 0) if gpus and end > start else None))
    return days
