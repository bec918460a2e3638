"""The sums agree with a count, minute by minute, of what made-up nodes really did."""

import random
from dataclasses import replace
from itertools import pairwise

import pytest

from made_up import DAY, DOUBLE_BIT, HOUR, MINUTE, NOW, cluster, node
from smedic.model.cases import Case, Owner, Period
from smedic.model.records import NodeRecord, Observation
from smedic.policy import cases as policy
from smedic.reliability import sums
from smedic.reliability.summary import Span, summarize
from smedic.slurm.nodes import Reason

MINUTES = 240
PLANNED = "smedic: playbook/maintenance (fix): planned work"
REASONS = (PLANNED, PLANNED, "PSU swap", "Not responding", "smedic: clock/skew (fix): 412 s ahead")


def life_of(name, gpus, dice):
    """Its cases as the policy keeps them, and for each minute the GPUs that were lost, and whether as planned."""
    record, closed, lost = NodeRecord(name), [], []
    reason, in_use, is_planned, last_busy = None, 0, False, None
    for minute in range(MINUTES):
        now, luck, was_in_use = NOW + minute * MINUTE, dice.random(), in_use
        if not reason and luck < 0.1:
            reason, in_use = Reason(dice.choice(REASONS), "root", now), dice.randint(0, gpus)
            is_planned = reason.text == PLANNED and not record.case
        elif reason and luck < 0.06:
            reason = None
        elif reason and luck < 0.3:
            in_use = dice.randint(0, in_use)
        if was_in_use and not in_use:
            last_busy = now
        state = ("MIXED" if in_use else "IDLE") + ("+DRAIN" if reason else "")
        its = replace(node(name, state), reason=reason, gpus=gpus, gpus_in_use=in_use, last_busy=last_busy)
        case = policy.after_reading_slurm(record, cluster(its), now, is_new_hold=False)
        if luck > 0.985 and not (case and case.faults):
            case = policy.after_checks(replace(record, case=case), its, Observation(()), [DOUBLE_BIT], now)
            is_planned = False
        if case and not reason and dice.random() < 0.5:
            case = policy.on_a_persons_word(case, now)
        record = replace(record, case=case)
        if policy.is_over(record, its):
            closed.append(replace(case, closed=now))
            record = replace(record, case=None)
        lost.append((gpus - in_use if reason else 0, is_planned))
    return [*closed, *filter(None, [record.case])], lost


@pytest.mark.parametrize("seed", range(40))
def test_the_sums_agree_with_a_count_of_minutes(seed):
    dice, now = random.Random(seed), NOW + MINUTES * MINUTE
    gpus = {f"gpu{n}": dice.choice((1, 4, 8)) for n in range(3)}
    lives = {name: life_of(name, number, dice) for name, number in gpus.items()}
    cases = sums.without_overlaps(summarize(case, now) for own, _ in lives.values() for case in own)
    fleet, cuts = sums.fleet_of(gpus, cases, now, {}), sorted(dice.sample(range(MINUTES + 1), 4))
    borders = [NOW + minute * MINUTE for minute in cuts]

    def counted(first, last, *kinds, nodes=gpus):
        minutes = (one for name in nodes for one in lives[name][1][first:last])
        return pytest.approx(sum(number for number, is_planned in minutes if is_planned in kinds) / 60)

    steps = sums.balances(cases, fleet, borders, Span(NOW, now))
    parts = [sums.figures(cases, fleet, Span(*ends)) for ends in pairwise(borders)]
    for (first, last), step, figures in zip(pairwise(cuts), steps, parts, strict=True):
        for balance in (step, figures.balance):
            assert (balance.planned, balance.unplanned) == (counted(first, last, True), counted(first, last, False))
            assert (1 - balance.availability) * sum(gpus.values()) * (last - first) / 60 == pytest.approx(balance.lost)
        assert sum(total.gpu_hours for total in figures.causes) == counted(first, last, True, False)
        for total in figures.nodes:
            assert total.gpu_hours == counted(first, last, False, nodes=[total.node])
    whole = sums.figures(cases, fleet, Span(borders[0], borders[-1]))
    assert (whole.failures, whole.ended) == (sum(one.failures for one in parts), sum(one.ended for one in parts))


def closed(name, began, ended, **more):
    return summarize(Case(name, began, Owner.PERSON, 8, outages=(Period(began, ended),), closed=ended, **more), NOW)


def test_a_hold_with_an_old_stamp_counts_no_hour_twice():
    cases = sums.without_overlaps([closed("gpu01", NOW - 9 * HOUR, NOW), closed("gpu01", NOW - 8 * HOUR, NOW - HOUR)])
    assert sums.figures(cases, sums.fleet_of({"gpu01": 8}, [], NOW, {}), Span(NOW - DAY, NOW)).balance.lost == 64


def test_a_node_that_slurm_no_longer_has_counts_until_it_was_removed():
    cases = [closed("old01", NOW - DAY, NOW - 12 * HOUR, removed=NOW - 12 * HOUR)]
    figures = sums.figures(cases, sums.fleet_of({"gpu01": 8}, cases, NOW, {}), Span(NOW - DAY, NOW))
    assert (figures.balance.total, figures.balance.lost, figures.node_days) == (288, 96, 1.5)
    assert (figures.times["service"].cases, figures.ended) == (0, 0)


def test_nodes_without_gpus_have_no_availability():
    assert sums.figures([], sums.fleet_of({"cpu01": 0}, [], NOW, {}), Span(NOW - DAY, NOW)).balance.availability is None


@pytest.mark.parametrize(("days", "least", "most"), [(0.001, 1, 2), (7, 168, 169), (90, 90, 92)])
def test_a_short_period_is_cut_into_hours_and_a_long_one_into_days(days, least, most):
    borders = sums.borders_of(Span(NOW - days * DAY, NOW))
    assert least <= len(borders) - 1 <= most
    assert borders == sorted({NOW - days * DAY, *borders, NOW})
