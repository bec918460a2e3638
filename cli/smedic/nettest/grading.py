"""Compares each result with its like, and gives every group of nodes one grade."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from smedic.nettest.model import Grade, Group, Member, Outcome, Result
from smedic.util.grouping import grouped

BELOW_MEDIAN = 0.90
BELOW_FASTEST = 0.88
"""A slow result is below both. Healthy results can lie in two clusters 11% apart, with the median in either."""
NEAR_FASTEST = 0.85
"""Slower results are left out of the median, so that it stays that of healthy ones where most are slow."""
_BEST_FIRST = (Outcome.DONE, Outcome.SLOW, Outcome.ERROR, Outcome.HANG, Outcome.WRONG, Outcome.NOT_RUN)


class Expected(NamedTuple):
    median: float
    limit: float
    """What is below this is slow."""


def baseline(figures: Iterable[float]) -> Expected:
    """What to expect, from the figures of like tests. The fastest tenth is passed over, as it may be a fluke."""
    ordered = sorted(figures, reverse=True)
    fastest = ordered[len(ordered) // 10]
    middle = median(figure for figure in ordered if figure >= NEAR_FASTEST * fastest)
    return Expected(middle, min(BELOW_MEDIAN * middle, BELOW_FASTEST * fastest))


def grade(members: Mapping[str, Member], results: Sequence[Result]) -> dict[Group, Grade]:
    """The grade of each group, whose names are sorted. Results of nodes that are not members are ignored."""
    known = (result for result in results if all(name in members for name in result.nodes))
    by_group = grouped((tuple(sorted(result.nodes)), (result, _likeness(members, result))) for result in known)
    figures: dict[Hashable, dict[Group, float]] = {}
    for nodes, attempts in by_group.items():
        for result, likeness in attempts:
            if result.outcome is Outcome.DONE and result.busbw is not None:
                like = figures.setdefault(likeness, {})
                like[nodes] = max(like.get(nodes, 0), result.busbw)
    baselines = {likeness: baseline(like.values()) for likeness, like in figures.items() if len(like) > 1}
    return {
        nodes: _what_counts([_compared(nodes, result, baselines.get(likeness)) for result, likeness in attempts])
        for nodes, attempts in by_group.items()
    }


def _what_counts(attempts: Sequence[Grade]) -> Grade:
    ran = [one for one in attempts if one.outcome is not Outcome.NOT_RUN] or attempts[-1:]
    if len(ran) == 1:
        return ran[0]
    tests = grouped(((one.result.test, one.result.ranks), one) for one in ran)
    worst = max((min(test, key=badness) for test in tests.values()), key=badness)
    return replace(worst, is_repeated=any(one.is_repeated for one in ran))


def badness(one: Grade) -> tuple[int, float]:
    """A sort key that puts the best grade first."""
    return _BEST_FIRST.index(one.outcome), -(one.share or one.result.busbw or 0)


def _likeness(members: Mapping[str, Member], result: Result) -> Hashable:
    first, last = members[result.nodes[0]], members[result.nodes[-1]]
    kinds = frozenset((first.kind, last.kind))
    return result.test, result.ranks, result.size, len(result.nodes), kinds, spans_blocks(first, last)


def spans_blocks(first: Member, last: Member) -> bool:
    """Such a pair is slower by design."""
    return first.in_block and first.switch != last.switch


def _compared(nodes: Group, result: Result, expected: Expected | None) -> Grade:
    if result.outcome is not Outcome.DONE or result.busbw is None or expected is None:
        return Grade(nodes, result.outcome, result, None, result.is_repeat)
    outcome = Outcome.SLOW if result.busbw < expected.limit else Outcome.DONE
    return Grade(nodes, outcome, result, expected.median, result.is_repeat)
