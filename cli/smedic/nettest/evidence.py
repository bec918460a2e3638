"""What the grades show of each node. The choice of the next round and the verdict both read it."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

from smedic.nettest.grading import grade
from smedic.nettest.model import Grade, Member, Outcome, Result
from smedic.util.grouping import grouped
from smedic.util.nodesets import natural

SEVERAL = 2
"""The fewest good partners with which a node must be bad to be blamed."""
TOLERATED_CHANCE = 0.01
"""Of bad paths alone making any node of a test look as guilty as the one that is blamed."""
MANY_NODES, NEIGHBOURS = 32, 3
"""With this many nodes and no topology, names that are so few places apart count as being near."""


def other(pair: Grade, name: str) -> str:
    return pair.nodes[1] if pair.nodes[0] == name else pair.nodes[0]


class PairEvidence:
    def __init__(self, members: Iterable[Member], results: Sequence[Result]) -> None:
        self.members = {member.name: member for member in members}
        self.grades = grade(self.members, results)
        self.alone = {nodes[0]: one for nodes, one in self.grades.items() if len(nodes) == 1}
        self.pairs = [one for one in self.grades.values() if len(one.nodes) == 2 and one.outcome is not Outcome.NOT_RUN]
        self.pairs_of = grouped((name, pair) for pair in self.pairs for name in pair.nodes)
        self.cleared = {name for pair in self.pairs if pair.is_good for name in pair.nodes}
        """The nodes that are good with a partner."""

    def shares_switch(self, pair: Grade) -> bool:
        """Without a topology, all nodes count as being under one switch."""
        return self.members[pair.nodes[0]].switch == self.members[pair.nodes[1]].switch

    def witnesses(self, name: str) -> list[Grade]:
        """The node's bad pairs with partners that are good with others, those under its own switch first."""
        found = [pair for pair in self.pairs_of.get(name, ()) if pair.is_bad and other(pair, name) in self.cleared]
        if self.members[name].switch not in self._switches_with_a_way_out:
            found = [pair for pair in found if self.shares_switch(pair)]
        return sorted(found, key=lambda pair: (not self.shares_switch(pair), not pair.is_repeated))

    @cached_property
    def accused(self) -> dict[str, list[Grade]]:
        """The nodes that are good with nobody and have enough witnesses, each with those to repeat alone."""
        found = {}
        for name in self.pairs_of:
            witnesses = [] if name in self.cleared else self.witnesses(name)
            if len(witnesses) >= SEVERAL and self.shares_switch(witnesses[0]):
                # Without a topology, any of the pairs may have shared an uplink with another test.
                needs_all = self.members[name].switch is None or self.may_be_chance(name)
                found[name] = witnesses if needs_all else witnesses[:SEVERAL]
        return found

    def may_be_chance(self, name: str) -> bool:
        """Whether bad paths are so common that some healthy node could have such witnesses."""
        shares = (self._shares_of_bad_paths[self._is_near(pair), pair.is_repeated] for pair in self.witnesses(name))
        return math.prod(shares) * len(self.pairs_of) >= TOLERATED_CHANCE

    @cached_property
    def _shares_of_bad_paths(self) -> dict[tuple[bool, bool], float]:
        """Among the pairs of two cleared nodes: by whether they are near, and whether a bad one must stay so alone."""
        shares = {}
        for is_near in (True, False):
            pairs = [p for p in self.pairs if self.cleared.issuperset(p.nodes) and self._is_near(p) == is_near]
            repeats = [pair.is_bad for pair in pairs if pair.is_repeated]
            shares[is_near, False] = sum(pair.is_bad or pair.is_repeated for pair in pairs) / max(len(pairs), 1)
            shares[is_near, True] = shares[is_near, False] * (sum(repeats) / len(repeats) if repeats else 1)
        return shares

    def _is_near(self, pair: Grade) -> bool:
        first, second = pair.nodes
        if self.members[first].switch is not None:
            return self.shares_switch(pair)
        # A few pairs of neighbours would tell too little of how often they are bad.
        return len(self.members) < MANY_NODES or abs(self.places[first] - self.places[second]) <= NEIGHBOURS

    @cached_property
    def places(self) -> dict[str, int]:
        """Each node's place in the order of the names."""
        return {name: place for place, name in enumerate(sorted(self.members, key=natural))}

    @cached_property
    def _switches_with_a_way_out(self) -> set[str | None]:
        """Under any other switch, a bad uplink would explain the bad pairs that leave it."""
        good = (pair for pair in self.pairs if pair.is_good and not self.shares_switch(pair))
        return {self.members[name].switch for pair in good for name in pair.nodes}
