"""Nothing is pruned and no pause ends on a clock that has leapt, or that the nodes contradict."""

import pytest

from made_up import DAY, DOUBLE_BIT, ECC_OFF, HOUR
from smedic.control.manual import pauses
from smedic.model.records import Anchor
from smedic.policy.clock import follow, trusted

YEAR = 365 * DAY


@pytest.fixture
def paused(fake):
    fake.set("gpu02", ECC_OFF)
    fake.sweep()
    pauses.pause(["gpu01"], fake.now + 4 * HOUR, "cables", fake.context)
    fake.set("gpu01", DOUBLE_BIT)
    return fake


def is_untouched(fake):
    return fake.sweep()["gpu01"].action.withheld == "paused" and "warn ecc/off" in fake.events("gpu02")


def test_a_leap_ends_no_pause_prunes_nothing_and_hides_no_dead_cron(paused):
    paused.leap = YEAR
    assert is_untouched(paused)
    pauses.silence("clock", None, paused.now + YEAR + 60, "it is off", paused.context)
    paused.leap = 0
    assert paused.transaction().is_overdue
    assert is_untouched(paused)
    assert not paused.transaction().is_overdue


def test_a_pause_lasts_as_long_as_it_was_meant_to_under_a_clock_that_has_leapt(paused):
    paused.leap = YEAR
    paused.now += 4 * HOUR
    assert paused.sweep()["gpu01"].action.applied


def test_a_clock_that_all_nodes_contradict_is_not_believed(paused):
    paused.now += YEAR
    for name in paused.slurm.nodes:
        paused.set(name, *{"gpu01": [DOUBLE_BIT], "gpu02": [ECC_OFF]}.get(name, []), clock_lead=YEAR)
    assert is_untouched(paused)


def test_one_node_that_is_far_behind_brings_no_pause_back(paused):
    paused.now += 5 * HOUR
    paused.sweep(only=["gpu02"])
    paused.set("gpu01", DOUBLE_BIT, clock_lead=YEAR)
    assert paused.sweep(only=["gpu01"])["gpu01"].action.applied


def test_a_new_time_that_the_nodes_have_shared_for_a_day_is_accepted(fake):
    fake.set("gpu02", ECC_OFF, clock_lead=0)
    fake.sweep()
    fake.leap = YEAR
    kept = []
    for _ in range(3):
        fake.sweep()
        kept.append(bool(fake.events("gpu02")))
        fake.now += DAY * 0.6
    assert kept == [True, True, False]


@pytest.mark.parametrize(("off_for", "believed"), [(HOUR, True), (YEAR, False)])
def test_after_a_reboot_only_a_short_gap_is_believed(off_for, believed):
    now = Anchor(1000 + off_for, 60, "second")
    assert (trusted(follow(Anchor(1000, 500, "first"), now), now.wall) == now.wall) == believed
