import calendar
from collections import Counter
from functools import cache

import pytest

from year.people import after_working
from year.simulation import Year
from year.troubles import DAY, HOUR, KINDS, MINUTE, PASSING, Course, Trouble, draw

BY_NAME = {kind.name: kind for kind in (*KINDS, *PASSING)}
# A trouble begins 300 s after its time, and cron sweeps at each multiple of 300 s. The start is a Friday at 8:00.
TROUBLES = [
    Trouble(100, ("gpu01",), BY_NAME["HBM"], Course.CURABLE, 0, 1),
    Trouble(290, ("gpu02",), BY_NAME["heat spike"], Course.ENDS_BY_ITSELF, 60, 2),
    Trouble(295, ("gpu03",), BY_NAME["heat spike"], Course.ENDS_BY_ITSELF, 8, 3),
    Trouble(400, ("gpu04",), BY_NAME["unplanned reboot"], Course.CURABLE, 0, 4),
    Trouble(1000, ("gpu05",), BY_NAME["GPU"], Course.NEEDS_A_PART, 0, 5),
]


@cache
def simulated(*, is_unattended, has_shortcuts):
    days = (1 if is_unattended else 2.6) * HOUR / DAY
    return Year(is_unattended, size=8, days=days, has_shortcuts=has_shortcuts).run(TROUBLES)


@pytest.mark.parametrize("is_unattended", [False, True])
def test_the_shortcuts_change_no_drain_resume_or_page(is_unattended):
    quick, full = (simulated(is_unattended=is_unattended, has_shortcuts=has) for has in (True, False))

    times = [{(node, what): at for at, node, what in one.decisions} for one in (quick, full)]
    assert {what for _, what in times[1]} == {"drain", "resume", "page"}
    assert len(quick.decisions) == len(full.decisions)
    assert times[0] == pytest.approx(times[1], abs=MINUTE)
    assert quick.counts["run"] < full.counts["run"]
    assert quick.errors == full.errors == []


@pytest.mark.parametrize(("is_unattended", "with_no_person"), [(False, 0), (True, 100)])
def test_only_unattended_repairs_end_failures_with_no_person(is_unattended, with_no_person):
    figures = simulated(is_unattended=is_unattended, has_shortcuts=True).figures()

    assert (figures["failures ended"], figures["failures open"]) == (2, 1)
    assert figures["with no repair by a person, %"] == with_no_person


def test_a_drain_for_heat_that_outlasts_the_second_reading_counts_as_false():
    tally = simulated(is_unattended=True, has_shortcuts=True)

    assert tally.false_drains == {"heat spike": 1}
    assert [what for _, node, what in tally.decisions if node == "gpu02"] == ["drain", "resume"]


def test_the_failures_of_a_year_have_metas_rate_and_mix():
    troubles = draw([f"gpu{n}" for n in range(1000)], 365, seed=1)
    failures = Counter(one.kind.name for one in troubles if not one.is_harmless)

    assert failures.total() == pytest.approx(6.5 * 365, rel=0.05)
    assert failures["GPU"] / failures["HBM"] == pytest.approx(148 / 72, rel=0.15)


def test_work_that_is_left_on_friday_goes_on_on_monday():
    friday, monday = calendar.timegm((2027, 1, 15, 16, 30, 0)), calendar.timegm((2027, 1, 18, 9, 30, 0))

    assert after_working(friday, HOUR) == monday
