"""A seeded, made-up cluster with slow nodes and bad paths, which answers the rounds of a network test."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from smedic.nettest.model import Group, Member, Outcome, Result, Round
from smedic.nettest.rounds import next_round

NOISE = (
    (0.987, 0.992, 0.995, 0.997, 1.0, 1.007, 1.022, 1.075, 1.086),
    (0.984, 0.986, 0.992, 0.997, 1.0, 1.008, 1.019, 1.100, 1.114),
    (0.997, 0.998, 0.999, 1.000, 1.0, 1.001, 1.002, 1.012, 1.025),
    (0.986, 0.989, 0.995, 0.998, 1.0, 1.007, 1.023, 1.069, 1.112),
    (0.991, 0.995, 0.997, 0.998, 1.0, 1.017, 1.019, 1.019, 1.020),
    (0.964, 0.967, 0.974, 0.983, 1.0, 1.068, 1.074, 1.076, 1.080),
    (0.993, 0.996, 0.997, 0.999, 1.0, 1.001, 1.003, 1.003, 1.003),
    (0.957, 0.970, 0.978, 0.995, 1.0, 1.065, 1.070, 1.072, 1.075),
)
"""Results as a part of their median, at every eighth from the slowest to the fastest.

They are of all 45 pairs of ten healthy H100 nodes at 16 GiB, as published in xxrjun/nccl-tests-cluster (Apache-2.0):
alltoall and sendrecv with 1, 2, 4 and 8 GPUs a node. Each cluster here takes one row.
"""
NOISE_ALONE = (0.998, 1.001)
ALONE, PAIRED = 482.0, 92.0
HANGS = 0.0
"""In place of the part of its speed that a node or a path has left."""


@dataclass(frozen=True)
class Site:
    """What is the same for all the clusters of one row of results."""

    tells_topology: bool = True
    names_follow_cables: bool = True
    most_leaves: int = 64
    """As many as a spine switch has ports. Leaves are small only where the cluster is."""
    most_bad_pairs: float = 0.02
    """The share of pairs that are bad for no reason that a topology shows, also under one switch."""


class SimulatedFabric:
    def __init__(self, seed: int, size: int, site: Site) -> None:
        self.seed, self.random = seed, random.Random(seed)
        draw = self.random
        self.names = [f"gpu{n:04}" for n in range(size)]
        ports = draw.choice([ports for ports in (2, 4, 8, 16, 32) if size <= ports * site.most_leaves])
        self.leaves = self._cabled(self.names if site.names_follow_cables else draw.sample(self.names, size), ports)
        self.members = [Member(name, switch=self.leaves[name] if site.tells_topology else None) for name in self.names]
        self.noise = draw.choice(NOISE)
        # Even the smallest cluster gets a slow node in half of the runs.
        slow = draw.sample(self.names, draw.randint(0, max(size // 20, 1)))
        self.slow = {name: self._fault() for name in slow}
        self.slow_alone = {name for name in slow if draw.random() < 0.25}
        switches = sorted(set(self.leaves.values()))
        has_spine = len(switches) > 1
        links = range(draw.choice((0, 0, 1, 3)) if has_spine else 0)
        self.bad_spine_links = {frozenset(draw.sample(switches, 2)): self._fault() for _ in links}
        self.bad_uplinks = {draw.choice(switches): self._fault()} if has_spine and draw.random() < 0.25 else {}
        self.bad_pairs = draw.choice((0, draw.uniform(0, site.most_bad_pairs)))
        self.is_oversubscribed = draw.random() < 0.25
        self._routes: dict[Group, tuple[float, float]] = {}

    def _cabled(self, names: Sequence[str], ports: int) -> dict[str, str]:
        """One node in ten is busy and so is missing, which can leave a leaf with one."""
        leaves, place = {}, 0
        for name in names:
            while self.random.random() < 0.1:
                place += 1
            leaves[name] = f"leaf{place // ports}"
            place += 1
        return leaves

    def _fault(self) -> float:
        """A quarter of the faults are just 20% slow, and a tenth hang."""
        return self.random.choices((0.8, self.random.uniform(0.05, 0.8), HANGS), (25, 65, 10))[0]

    def _route(self, pair: Group) -> tuple[float, float]:
        """A pair's noise and its own fault. They stay, as a route does, and do not depend on the order of the tests."""
        if pair not in self._routes:
            draw = random.Random(f"{self.seed} {pair}")
            eighth, between = divmod(draw.random() * 8, 1)
            low, high = self.noise[int(eighth) : int(eighth) + 2]
            fault = draw.choice((HANGS, draw.uniform(0.05, 0.8))) if draw.random() < self.bad_pairs else 1
            self._routes[pair] = low + (high - low) * between, fault
        return self._routes[pair]

    def path(self, pair: Group) -> float:
        """The part of its speed that the path between two nodes has."""
        ends, faults = frozenset(self.leaves[name] for name in pair), [self._route(tuple(sorted(pair)))[1]]
        if len(ends) > 1:
            faults += [self.bad_spine_links.get(ends, 1), *(self.bad_uplinks.get(end, 1) for end in ends)]
        return min(faults)

    def run(self, round: Round) -> list[Result]:
        crossing = (group for group in round.groups if self.leaves[group[0]] != self.leaves[group[-1]])
        load = Counter(self.leaves[name] for pair in crossing for name in pair if not round.one_by_one)
        return [self._test(group, round, load) for group in round.groups]

    def _test(self, group: Group, round: Round, load: Counter[str]) -> Result:
        draw, ends = self.random, {self.leaves[name] for name in group}
        if len(group) == 1:
            busbw = ALONE * draw.uniform(*NOISE_ALONE) * (self.slow[group[0]] if group[0] in self.slow_alone else 1)
        else:
            share = min(self.path(group), *(self.slow.get(name, 1) for name in group))
            if self.is_oversubscribed and len(ends) > 1 and max(load[end] for end in ends) > 1:
                share = min(share, draw.uniform(0.5, 1))
            busbw = PAIRED * share * self._route(tuple(sorted(group)))[0] * draw.gauss(1, 0.002)
        # Other jobs slow down one pair in 200, and one launch in 200 fails.
        if len(group) > 1 and draw.random() < 0.005:
            busbw *= draw.uniform(0.3, 0.9)
        outcome = Outcome.DONE if busbw else Outcome.HANG
        if draw.random() < 0.005:
            outcome = Outcome.NOT_RUN
        figure = busbw if outcome is Outcome.DONE else None
        return Result(group, outcome, figure, round=round.number, is_repeat=round.is_repeat)


def all_rounds(members: Sequence[Member], run: Callable[[Round], list[Result]]) -> tuple[list[Round], list[Result]]:
    rounds, results = list[Round](), list[Result]()
    while round := next_round(members, results):
        rounds.append(round)
        results += run(round)
    return rounds, results
