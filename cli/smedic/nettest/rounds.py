"""Chooses the next round from the results so far.

Round 1 tests each node alone, and round 2 pairs neighbours under each switch. In rounds 3 to 5, a node that has not
been good with anyone meets good nodes, under its own switch first. The others test paths between switches that have
not met. At the end, the bad pairs that the verdict would rest on are repeated one by one. Without a topology, an
accused node then meets every node that it has not met, until it is good with one.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from smedic.nettest.evidence import PairEvidence, other
from smedic.nettest.model import Group, Member, Outcome, Result, Round
from smedic.util.grouping import grouped
from smedic.util.nodesets import natural

LAST_ROUND = 5
LAUNCHES = 2
"""How often a test is tried that does not start."""
MOST_REPEATED_PATHS = 64
"""Repeats take turns, and on an oversubscribed fabric every pair across switches can be slow beside the others."""
ENOUGH_EXAMPLES = 6
"""Of the bad pairs of one switch, or of all if no pair is good."""
FEWEST_OF_A_KIND = 4
FEWEST_UNDER_A_SWITCH = 3


def next_round(members: Sequence[Member], results: Sequence[Result], lost: Collection[str] = ()) -> Round | None:
    """The next round, or None at the end. `lost` are the members that can no longer be used."""
    evidence, last = PairEvidence(members, results), max((result.round for result in results), default=1)
    present = [evidence.members[name] for name in evidence.places if name not in lost]
    repeats = Counter(tuple(sorted(result.nodes)) for result in results if result.is_repeat)
    if untested := [(member.name,) for member in present if member.gpus != 1 and member.name not in evidence.alone]:
        return Round(last, tuple(untested))
    doubtful = [one for name, one in evidence.alone.items() if not one.is_good and name not in lost]
    if again := [one.nodes for one in doubtful if not one.is_repeated and repeats[one.nodes] < LAUNCHES]:
        return Round(last, tuple(again), is_repeat=True)

    never_starts = last > LAUNCHES and not evidence.pairs
    launches = Counter(tuple(sorted(r.nodes)) for r in results if r.outcome is Outcome.NOT_RUN)
    spent = {pair.nodes for pair in evidence.pairs} | {nodes for nodes, n in launches.items() if n >= LAUNCHES}
    unfit = {one.nodes[0] for one in doubtful}
    pools = grouped((member.kind, member) for member in present if member.name not in unfit)
    if last < LAST_ROUND and not never_starts:
        pairs = [pair for pool in pools.values() for pair in _Pairing(pool, evidence, spent).pairs(last == 1)]
        if pairs:
            return Round(last + 1, tuple(pairs))
    again = [nodes for nodes in _to_repeat(evidence) if repeats[nodes] < LAUNCHES and set(nodes).isdisjoint(lost)]
    again = again or [pair for pool in pools.values() for pair in _with_strangers(pool, evidence, spent)]
    return Round(last, tuple(again), is_repeat=True) if again else None


def choose_partners(targets: Sequence[Member], candidates: Sequence[Member]) -> list[Member]:
    """The fewest candidates that the targets need beside them to be judged. The nearest by name come first."""
    chosen: list[Member] = []
    everyone = sorted({member.name for member in (*targets, *candidates)}, key=natural)
    places, taken = {name: place for place, name in enumerate(everyone)}, {target.name for target in targets}
    for target in {(member.kind, member.switch): member for member in targets}.values():
        like = [one for one in candidates if one.kind == target.kind]
        like.sort(key=lambda one: abs(places[one.name] - places[target.name]))
        pool = [one for one in (*targets, *chosen) if one.kind == target.kind]
        near = [one for one in like if one.switch == target.switch and one.name not in taken]
        more = near[: max(FEWEST_UNDER_A_SWITCH - sum(one.switch == target.switch for one in pool), 0)]
        rest = [one for one in like if one.name not in taken and one not in more]
        rest.sort(key=lambda one: one.switch == target.switch)
        more += rest[: max(FEWEST_OF_A_KIND - len(pool) - len(more), 0)]
        chosen += more
        taken.update(one.name for one in more)
    return chosen


def _to_repeat(evidence: PairEvidence) -> list[Group]:
    """The pairs that accuse nodes, and then the paths: first those of suspects, and then the slowest."""
    accusing = [pair for pairs in evidence.accused.values() for pair in pairs]
    paths = [pair for pair in evidence.pairs if pair.is_bad and evidence.accused.keys().isdisjoint(pair.nodes)]
    repeated = (pair for pair in evidence.pairs if pair.is_repeated)
    room = MOST_REPEATED_PATHS if evidence.cleared else ENOUGH_EXAMPLES
    room -= sum(evidence.accused.keys().isdisjoint(pair.nodes) for pair in repeated)
    waiting = sorted((pair for pair in paths if not pair.is_repeated), key=lambda pair: pair.share or 0)
    # One bad uplink must not use up all the repeats.
    examples, is_surplus = Counter[str | None](), {}
    for pair in waiting:
        switches = {evidence.members[name].switch for name in pair.nodes}
        examples.update(switches)
        is_surplus[pair.nodes] = any(examples[switch] > ENOUGH_EXAMPLES for switch in switches)
    waiting.sort(key=lambda pair: (evidence.cleared.issuperset(pair.nodes), is_surplus[pair.nodes]))
    return [pair.nodes for pair in (*accusing, *waiting[: max(room, 0)]) if not pair.is_repeated]


def _with_strangers(pool: Sequence[Member], evidence: PairEvidence, spent: Collection[Group]) -> list[Group]:
    """One more pair for each node that would be blamed without a topology. Any stranger may be its neighbour."""
    pairs = set[Group]()
    for member in pool:
        if member.name in evidence.accused and member.switch is None and not member.may_be_cut_off:
            possible = (tuple(sorted((member.name, one.name))) for one in pool if one is not member)
            if untried := next((pair for pair in possible if pair not in spent), None):
                pairs.add(untried)
    return sorted(pairs)


class _Pairing:
    """The pairs of one round among like nodes."""

    def __init__(self, pool: Sequence[Member], evidence: PairEvidence, spent: Collection[Group]) -> None:
        self.evidence, self.spent = evidence, spent
        self.free = {member.name: member for member in pool}
        self.places = {member.name: place for place, member in enumerate(pool)}
        # Without a topology, neighbours by name are the best guess at a switch.
        guessed_size = 2 * math.ceil(math.sqrt(len(pool)) / 2)
        self.switches = {m.name: m.switch or f" {self.places[m.name] // guessed_size}" for m in pool}

    def pairs(self, is_first: bool) -> list[Group]:
        if is_first:
            return [*self._under_each_switch(), *self._across_switches()]
        return [*self._for_suspects(), *filter(self._is_of_use, [*self._across_switches(), *self._under_each_switch()])]

    def _take(self, first: str, second: str) -> Group:
        del self.free[first], self.free[second]
        return (first, second) if self.places[first] < self.places[second] else (second, first)

    def _are_new(self, first: str, second: str) -> bool:
        return first != second and (min(first, second), max(first, second)) not in self.spent

    def _is_of_use(self, pair: Group) -> bool:
        """Among so few nodes, one pair of partners may be the only one that shows what is healthy."""
        is_known = all(self.evidence.members[name].is_partner and name in self.evidence.cleared for name in pair)
        return not is_known or len(self.places) <= FEWEST_OF_A_KIND

    def _free_by_switch(self) -> dict[str, list[str]]:
        """Nodes under test come first, and then those that have been in the fewest pairs."""
        names = sorted(self.free, key=lambda n: (self.free[n].is_partner, len(self.evidence.pairs_of.get(n, ()))))
        return grouped((self.switches[name], name) for name in names)

    def _under_each_switch(self) -> Iterator[Group]:
        for names in self._free_by_switch().values():
            while names:
                first = names.pop(0)
                if second := next((name for name in names if self._are_new(first, name)), None):
                    names.remove(second)
                    yield self._take(first, second)

    def _across_switches(self) -> Iterator[Group]:
        """Pair the switch with the most free nodes with the one that it has met least."""
        waiting = self._free_by_switch()
        met = {switch: Counter[str]() for switch in self.switches.values()}
        for pair in self.evidence.pairs:
            if all(name in self.switches and name in self.evidence.cleared for name in pair.nodes):
                here, there = (self.switches[name] for name in pair.nodes)
                met[here][there] += 1
                met[there][here] += 1
        while len(waiting := {switch: names for switch, names in waiting.items() if names}) > 1:
            here = max(waiting, key=lambda switch: len(waiting[switch]))
            first, times = waiting[here].pop(0), met[here]
            others = sorted(waiting, key=lambda switch: (times.get(switch, 0), -len(waiting[switch])))
            candidates = (name for switch in others if switch != here for name in waiting[switch])
            if second := next((name for name in candidates if self._are_new(first, name)), None):
                there = self.switches[second]
                waiting[there].remove(second)
                met[here][there] += 1
                met[there][here] += 1
                yield self._take(first, second)

    def _for_suspects(self) -> Iterator[Group]:
        suspects = [name for name in self.free if name not in self.evidence.cleared]
        suspects.sort(key=lambda name: (self.free[name].is_partner, len(self.evidence.witnesses(name))))
        for name in suspects:
            if name in self.free and (partner := self._partner_for(name)):
                yield self._take(name, partner)

    def _partner_for(self, suspect: str) -> str | None:
        evidence, place, own = self.evidence, self.places[suspect], self.free[suspect].switch
        has_near_witness = any(map(evidence.shares_switch, evidence.witnesses(suspect)))
        partners = [other(pair, suspect) for pair in evidence.pairs_of.get(suspect, ())]
        switches_met = Counter(evidence.members[name].switch for name in partners)
        sides_met = Counter(self.places[name] > place for name in partners if name in self.places)

        def by_topology(name: str) -> tuple[int, ...]:
            switch, is_cleared = self.free[name].switch, name in evidence.cleared
            if switch == own and (is_cleared or not has_near_witness):
                return 0, not is_cleared
            return 1, not is_cleared, switches_met[switch]

        def by_name(name: str) -> tuple[int, ...]:
            distance = self.places[name] - place
            return abs(distance) > 1, name not in evidence.cleared, abs(distance), sides_met[distance > 0]

        best_first = sorted(self.free, key=by_name if own is None else by_topology)
        return next((name for name in best_first if self._are_new(suspect, name)), None)
