"""Compares each result with its like, and gives every group of nodes one grade."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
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


class Baseline(NamedTuple):
    median: float
    limit: float
    """What is below this is slow."""


def baseline(figures: Iterable[float]) -> Baseline:
    """What to expect, from the figures of like tests. The fastest tenth is passed over, as it may be a fluke."""
    ordered = sorted(figures, reverse=True)
    fastest = ordered[len(ordered) // 10]
    middle = median(figure for figure in ordered if figure >= NEAR_FASTEST * fastest)
    return Baseline(middle, min(BELOW_MEDIAN * middle, BELOW_FASTEST * fastest))


def grade(members: Mapping[str, Member], results: Sequence[Result]) -> dict[Group, Grade]:
    """The grade of each group, whose names are sorted. Results of nodes that are not members are ignored."""
    by_group = grouped((tuple(sorted(r.nodes)), r) for r in results if all(name in members for name in r.nodes))
    figures: dict[Hashable, dict[Group, float]] = {}
    for nodes, attempts in by_group.items():
        for result in attempts:
            if result.outcome is Outcome.DONE and result.busbw is not None:
                like = figures.setdefault(_likeness(members, result), {})
                like[nodes] = max(like.get(nodes, 0), result.busbw)
    baselines = {key: baseline(like.values()) for key, like in figures.items() if len(like) > 1}
    grades = {}
    for nodes, attempts in by_group.items():
        ran = [result for result in attempts if result.outcome is not Outcome.NOT_RUN] or attempts[-1:]
        is_repeated = any(result.is_repeat for result in ran)
        graded = (_compared(nodes, r, baselines.get(_likeness(members, r)), is_repeated) for r in ran)
        tests = grouped(((one.result.test, one.result.ranks), one) for one in graded)
        grades[nodes] = max((min(test, key=badness) for test in tests.values()), key=badness)
    return grades


def badness(one: Grade) -> tuple[int, float]:
    """A sort key that puts the best grade first."""
    return _BEST_FIRST.index(one.outcome), -(one.share or one.result.busbw or 0)


def _likeness(members: Mapping[str, Member], result: Result) -> Hashable:
    nodes = [members[name] for name in result.nodes]
    spans_blocks = nodes[0].in_block and len({node.switch for node in nodes}) > 1
    return result.test, result.ranks, result.size, len(nodes), frozenset(node.kind for node in nodes), spans_blocks


def _compared(nodes: Group, result: Result, expected: Baseline | None, is_repeated: bool) -> Grade:
    if result.outcome is not Outcome.DONE or result.busbw is None or expected is None:
        return Grade(nodes, result.outcome, result, None, is_repeated)
    outcome = Outcome.SLOW if result.busbw < expected.limit else Outcome.DONE
    return Grade(nodes, outcome, result, expected.median, is_repeated)
