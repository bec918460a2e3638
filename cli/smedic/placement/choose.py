"""The best nodes among those on offer. This knows nothing of Slurm."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any, NamedTuple

EXHAUSTIVE = 100_000
"""Every set of leaves is tried if that means looking at no more nodes than this."""


class Offer(NamedTuple):
    node: str
    units: int
    """How much of the job it can take."""
    leaf: str = ""
    is_doubtful: bool = False
    is_unused: bool = False
    free_gpus: int = 0
    is_required: bool = False


@dataclass(frozen=True)
class Want:
    units: int
    least: int = 1
    most: float = math.inf
    """These two count nodes."""

    def nodes_from(self, sizes: Counter[int]) -> int | None:
        """The fewest nodes that do, given how many can take each number of units."""
        nodes, lacking = 0, self.units
        for size in sorted(filter(None, sizes), reverse=True):
            taken = min(sizes[size], max(math.ceil(lacking / size), 0))
            nodes, lacking = nodes + taken, lacking - taken * size
        nodes = max(nodes, self.least)
        return nodes if lacking <= 0 and nodes <= min(self.most, sizes.total() - sizes[0]) else None

    def is_met_by(self, offers: Iterable[Offer]) -> bool:
        return self.nodes_from(Counter(offer.units for offer in offers)) is not None


Pick = list[Offer]


def cost(pick: Pick) -> tuple[int, ...]:
    """One node to several, few leaves, no doubts, few nodes, and those that are partly used."""
    doubts, unused = sum(offer.is_doubtful for offer in pick), sum(offer.is_unused for offer in pick)
    return len(pick) > 1, len({offer.leaf for offer in pick}), doubts, len(pick), unused, sum(o.free_gpus for o in pick)


def choose(offers: Sequence[Offer], want: Want) -> Pick | None:
    required = [offer for offer in offers if offer.is_required]
    others = sorted((offer for offer in offers if not offer.is_required), key=_preference)
    rest = Want(want.units - sum(o.units for o in required), want.least - len(required), want.most - len(required))
    if not rest.is_met_by(others):
        return None
    if not required and want.least <= 1 and (one := next((o for o in others if o.units >= want.units), None)):
        return [one]

    leaves = defaultdict(list)
    for offer in others:
        leaves[offer.leaf].append(offer)
    given = [offer for leaf in dict.fromkeys(o.leaf for o in required) for offer in leaves.pop(leaf, ())]

    def within(chosen: Sequence[Pick]) -> tuple[tuple[int, ...], Pick] | None:
        there = _flat(given, chosen)
        sound = [offer for offer in there if not offer.is_doubtful]
        pick = _pick(sound if rest.is_met_by(sound) else there, rest)
        # Among equals, the leaves that are fullest already, so that the next gang finds an empty one.
        return None if pick is None else ((*cost(required + pick), len(there)), required + pick)

    rounds = _sets_of_leaves(list(leaves.values()), given, rest)
    found = next(filter(None, (list(filter(None, map(within, sets))) for sets in rounds)))
    return min(found, key=lambda costed: costed[0])[1]


def _preference(offer: Offer) -> tuple[bool, bool, int]:
    return offer.is_doubtful, offer.is_unused, offer.free_gpus


def _pick(offers: Pick, want: Want) -> Pick | None:
    """Each is the best node that can take an even share of what is left, and there always is one."""
    if (nodes := want.nodes_from(Counter(offer.units for offer in offers))) is None:
        return None
    pick, lacking, offers = [], want.units, sorted(offers, key=_preference)
    for left in range(nodes, 0, -1):
        pick.append(offers.pop(next(n for n, offer in enumerate(offers) if offer.units * left >= lacking)))
        lacking -= pick[-1].units
    return pick


def _sets_of_leaves(leaves: list[Pick], given: Pick, want: Want) -> Iterator[Iterable[Sequence[Pick]]]:
    """Sets to try, in rounds that each have one size. The last round has one that does.

    Taking the largest leaves first gives the fewest, unless both the nodes and their units are counted.
    """
    measures: list[Callable[[Pick], Any]] = [
        lambda leaf: sum(offer.units for offer in leaf),
        lambda leaf: sum(offer.units for offer in leaf if not offer.is_doubtful),
        len,
        lambda leaf: sorted((offer.units for offer in leaf), reverse=True),
    ]
    greedy = [_enough(sorted(leaves, key=measure, reverse=True), given, want) for measure in measures]
    fewest, widest = min(map(len, greedy)), max(map(len, leaves), default=0)
    for size in range(fewest + 1):
        if size <= 1 or math.comb(len(leaves), size) * size * widest <= EXHAUSTIVE:
            yield combinations(leaves, size)
    shortest = [chosen for chosen in greedy if len(chosen) == fewest]
    *first, _ = shortest[0]
    smaller = sorted((leaf for leaf in leaves if all(leaf is not one for one in first)), key=len)
    fitting = (chosen for leaf in smaller if want.is_met_by(_flat(given, chosen := [*first, leaf])))
    yield [*shortest, *islice(fitting, 20)]


def _enough(leaves: list[Pick], given: Pick, want: Want) -> list[Pick]:
    sizes, taken = Counter(offer.units for offer in given), 0
    while want.nodes_from(sizes) is None:
        sizes.update(offer.units for offer in leaves[taken])
        taken += 1
    return leaves[:taken]


def _flat(given: Pick, leaves: Iterable[Pick]) -> Pick:
    return [offer for leaf in (given, *leaves) for offer in leaf]
