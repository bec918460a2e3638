"""Puts grades and bad paths into words, and finds the switches that bad paths share."""

from collections import Counter
from collections.abc import Mapping, Sequence

from smedic.nettest.model import BadPath, Grade, Member, Outcome
from smedic.util.nodesets import natural

Switches = tuple[str, ...]
_WORDS = {Outcome.HANG: "hangs", Outcome.ERROR: "fails", Outcome.WRONG: "has wrong values"}


def figures(one: Grade) -> str:
    """A grade's bandwidth against the median: `46.1 GB/s, 50% of the median of 92.0`."""
    if one.share is None:
        return f"{one.result.busbw or 0:.1f} GB/s"
    return f"{one.result.busbw:.1f} GB/s, {one.share:.0%} of the median of {one.median:.1f}"


def setting(one: Grade) -> str:
    where = {1: "alone", 2: "in a pair"}.get(len(one.nodes), f"on {len(one.nodes)} nodes")
    return f"{one.result.test or 'the test'} {where}"


def symptom(one: Grade, where: str = "") -> str:
    """What is wrong with a group: `alltoall hangs`. `where` goes after the verb."""
    start = " ".join(filter(None, [one.result.test or "the test", _WORDS.get(one.outcome, "is slow"), where]))
    detail = one.result.detail if one.outcome in _WORDS else figures(one)
    return f"{start}: {detail}" if detail else start


def describe(
    members: Mapping[str, Member], bad: Sequence[Grade], good: Sequence[Grade]
) -> tuple[list[BadPath], list[str]]:
    """A path for each bad pair, and a sentence for each switch or two switches that several of them share."""

    def ends(pair: Grade) -> Switches:
        return tuple(sorted({switch for name in pair.nodes if (switch := members[name].switch)}, key=natural))

    failed, tested = Counter(map(ends, bad)), Counter(map(ends, (*bad, *good)))
    uplinks = _bad_uplinks(failed, tested)
    notes = [
        f"{n_bad} of {n_tested} tested paths that leave {switch} are bad. Look at its uplinks."
        for switch, (n_bad, n_tested) in uplinks.items()
    ]
    for switches, n_bad in failed.items():
        if switches and n_bad > 1 and (len(switches) == 1 or uplinks.keys().isdisjoint(switches)):
            part = "that switch" if len(switches) == 1 else "the spine links between them"
            notes.append(f"{n_bad} of {tested[switches]} tested paths {_place(switches)} are bad. Look at {part}.")
    paths = []
    for pair in sorted(bad, key=lambda pair: sorted(map(natural, pair.nodes))):
        switches = ends(pair)
        shared = tuple(switch for switch in switches if switch in uplinks and len(switches) > 1)
        nodes = tuple(sorted(pair.nodes, key=natural))
        paths.append(BadPath(nodes, symptom(pair, _place(switches)), shared or switches))
    return paths, notes


def _bad_uplinks(failed: Counter[Switches], tested: Counter[Switches]) -> dict[str, tuple[int, int]]:
    """The switches from which most paths are bad, to more than one other switch. Each has its bad and tested paths."""
    found: dict[str, tuple[int, int]] = {}
    left = {switches: n for switches, n in tested.items() if len(switches) == 2}
    for switch, _ in Counter(switch for switches in left if failed[switches] for switch in switches).most_common():
        leaving = [switches for switches in left if switch in switches]
        n_bad, n_tested = sum(failed[switches] for switches in leaving), sum(left[switches] for switches in leaving)
        if sum(failed[switches] > 0 for switches in leaving) > 1 and 2 * n_bad > n_tested:
            found[switch] = n_bad, n_tested
            left = {switches: n for switches, n in left.items() if switch not in switches}
    return found


def _place(switches: Switches) -> str:
    if len(switches) == 2:
        return f"between {switches[0]} and {switches[1]}"
    return f"under {switches[0]}" if switches else ""
