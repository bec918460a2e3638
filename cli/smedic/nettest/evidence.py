"""What the grades show of each node. The choice of the next round and the verdict both read it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from smedic.nettest.grading import grade
from smedic.nettest.model import Grade, Member, Outcome, Result
from smedic.util.grouping import grouped

SEVERAL = 2
"""The fewest good partners with which a node must be bad to be blamed."""
TOLERATED_CHANCE = 0.01
"""Of bad paths alone making any node of a test look as guilty as the one that is blamed."""


def other(pair: Grade, name: str) -> str:
    return pair.nodes[1] if pair.nodes[0] == name else pair.nodes[0]


class Evidence:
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
        """The nodes that the pairs point to, each with the pairs that must also be bad when they are repeated alone."""
        found = {}
        for name in self.pairs_of:
            if name not in self.cleared and self._is_enough(witnesses := self.witnesses(name)):
                # Without a topology, any of the pairs may have shared an uplink with another test.
                found[name] = witnesses if self.members[name].switch is None else witnesses[:SEVERAL]
        return found

    def _is_enough(self, witnesses: Sequence[Grade]) -> bool:
        if len(witnesses) < SEVERAL or not self.shares_switch(witnesses[0]):
            return False
        chance = math.prod(self._share_of_bad_paths[self.shares_switch(pair)] for pair in witnesses)
        return chance * len(self.pairs_of) < TOLERATED_CHANCE

    @cached_property
    def _share_of_bad_paths(self) -> dict[bool, float]:
        """Among the pairs of two cleared nodes: under one switch (True), and across switches."""
        pairs = [pair for pair in self.pairs if self.cleared.issuperset(pair.nodes)]
        tested, bad = Counter(map(self.shares_switch, pairs)), Counter(self.shares_switch(p) for p in pairs if p.is_bad)
        return {is_near: bad[is_near] / max(tested[is_near], 1) for is_near in (True, False)}

    @cached_property
    def _switches_with_a_way_out(self) -> set[str | None]:
        """Under any other switch, a bad uplink would explain the bad pairs that leave it."""
        good = (pair for pair in self.pairs if pair.is_good and not self.shares_switch(pair))
        return {self.members[name].switch for pair in good for name in pair.nodes}
