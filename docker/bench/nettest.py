"""Scores the network test's rounds and verdict on simulated clusters, beside two passes of random pairs."""

import argparse
import random
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from bench.fabric import PAIRED, SimulatedFabric, Site, all_rounds
from smedic.model.findings import most_severe
from smedic.nettest.model import Group, Outcome, Round
from smedic.nettest.run import ONE_SWITCH
from smedic.nettest.verdict import judge

SITES = {
    "topology known": Site(),
    "topology known, leaves of 2 or 4 at any size too": Site(most_leaves=512),
    "topology known, up to 10% of all pairs bad": Site(most_bad_pairs=0.1),
    "no topology, names follow the cables": Site(tells_topology=False),
    "no topology, names at random": Site(tells_topology=False, names_follow_cables=False),
}


@dataclass
class Score:
    slow: int = 0
    found: int = 0
    named: int = 0
    """Not blamed, but reported as undecided or untested."""
    hidden: int = 0
    """Not blamed, and without a healthy node under its switch. No test of pairs can tell it from the switch."""
    healthy_blamed: int = 0
    blamed_for_contention: int = 0
    """Those of them that are on an oversubscribed fabric."""
    cut_off: int = 0
    """Those of them that have a good path to no healthy node, and so would slow down any job on several nodes."""
    most_rounds: int = 0
    repeats: list[int] = field(default_factory=list)
    paths: Counter[bool] = field(default_factory=Counter)
    """The reported paths, by whether the path or one of its ends is bad."""
    links: Counter[bool] = field(default_factory=Counter)
    """The bad spine links and uplinks, by whether a reported path crosses them."""

    def add(self, fabric: SimulatedFabric, blamed: set[str], rounds: int) -> None:
        self.slow += len(fabric.slow)
        self.found += len(blamed & fabric.slow.keys())
        self.healthy_blamed += len(blamed - fabric.slow.keys())
        if fabric.is_oversubscribed:
            self.blamed_for_contention += len(blamed - fabric.slow.keys())
        self.most_rounds = max(self.most_rounds, rounds)


def size_of(seed: int, largest: int) -> int:
    """Sizes from 4 to the largest are spread evenly over the powers of two. Every 50th run has each extreme."""
    exponent = {0: 0.0, 25: 1.0}.get(seed % 50, random.Random(f"size {seed}").random())
    return round(4 * float((largest / 4) ** exponent))


def score_smedic(fabric: SimulatedFabric, score: Score) -> None:
    rounds, results = all_rounds(fabric.members, fabric.run)
    judgement = judge(fabric.members, results)
    blamed = {name for name, findings in judgement.findings.items() if most_severe(findings)}
    score.add(fabric, blamed, sum(not round.is_repeat for round in rounds))
    missed, healthy = fabric.slow.keys() - blamed, set(fabric.names) - fabric.slow.keys()
    score.cut_off += sum(all(fabric.path((name, one)) < 1 for one in healthy - {name}) for name in blamed & healthy)
    with_healthy_nodes = {leaf for name, leaf in fabric.leaves.items() if name not in fabric.slow}
    score.named += len(missed - judgement.passed)
    score.hidden += sum(fabric.leaves[name] not in with_healthy_nodes for name in missed)
    score.repeats.append(sum(len(round.groups) for round in rounds if round.one_by_one))
    score.paths.update(fabric.path(path.nodes) < 1 or not missed.isdisjoint(path.nodes) for path in judgement.paths)
    ends = {frozenset(fabric.leaves[name] for name in path.nodes) for path in judgement.paths}
    score.links.update(link in ends for link in fabric.bad_spine_links)
    score.links.update(any(leaf in both and len(both) > 1 for both in ends) for leaf in fabric.bad_uplinks)


def score_two_passes(fabric: SimulatedFabric, score: Score) -> None:
    """Google's cluster-health-scanner: random pairs, and then each node that did not pass with one that did.

    It gets the best case: a threshold of 90% of the true healthy figure, and no blame for a launch that fails.
    """
    names = fabric.random.sample(fabric.names, len(fabric.names))

    def verdicts(number: int, pairs: Iterable[Group]) -> dict[Group, bool]:
        results = (result for result in fabric.run(Round(number, tuple(pairs))) if result.outcome != Outcome.NOT_RUN)
        return {result.nodes: (result.busbw or 0) >= 0.9 * PAIRED for result in results}

    first = verdicts(1, zip(names[::2], names[1::2], strict=False))
    good = [name for pair, has_passed in first.items() if has_passed for name in pair]
    suspects = sorted(set(names) - set(good)) if good else []
    second = verdicts(2, ((name, good[n % len(good)]) for n, name in enumerate(suspects)))
    score.add(fabric, {pair[0] for pair, has_passed in second.items() if not has_passed}, 2)
    score.links[False] += len(fabric.bad_spine_links) + len(fabric.bad_uplinks)


def simulate(site: Site, seeds: Iterable[int], largest: int = 1024) -> tuple[Score, Score]:
    """The scores of smedic and of the two passes."""
    ours, theirs = Score(), Score()
    for seed in seeds:
        score_smedic(SimulatedFabric(seed, size_of(seed, largest), site), ours)
        score_two_passes(SimulatedFabric(seed, size_of(seed, largest), site), theirs)
    return ours, theirs


def row(site: str, runs: int, method: str, score: Score) -> str:
    found = f"{score.found:,} of {score.slow:,} ({score.found / max(score.slow, 1):.1%})"
    links = f"{score.links[True]} of {score.links.total()}"
    wrong = f"{score.healthy_blamed:,} ({score.healthy_blamed - score.blamed_for_contention:,})"
    return f"| {site} | {runs:,} | {method} | {wrong} | {found} | {links} | {score.most_rounds} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="the other sites with a topology get a tenth")
    parser.add_argument("--seed", type=int, default=0, help="of the first run")
    arguments = parser.parse_args()
    print(
        "| Site | Runs | Method | Healthy blamed (not oversubscribed) | Slow blamed | Bad links found | Most rounds |"
    )
    print("|---|---|---|---|---|---|---|")
    scores: dict[str, Score] = {}
    for name, site in SITES.items():
        runs = arguments.runs // 10 if scores and site.tells_topology else arguments.runs
        largest = 1024 if site.tells_topology else ONE_SWITCH  # Beyond that, bad pairs drain no node.
        scores[name], theirs = simulate(site, range(arguments.seed, arguments.seed + runs), largest)
        print(row(name, runs, "smedic", scores[name]), row("", runs, "two passes", theirs), sep="\n", flush=True)
    for name, score in scores.items():
        print(
            f"{name}: of {score.slow - score.found} slow nodes not blamed, {score.named} did not pass, and "
            f"{score.hidden} had no healthy node under their switch; {score.cut_off} of {score.healthy_blamed} "
            f"blamed healthy nodes had no good path; {score.paths[False]} of {score.paths.total()} "
            f"paths were healthy; {sum(score.repeats) / max(len(score.repeats), 1):.0f} lone repeats a run, "
            f"and at most {max(score.repeats, default=0)}"
        )
    first = next(iter(scores.values()))
    return int(first.healthy_blamed > 0 or first.found < 0.99 * first.slow or first.most_rounds > 5)


if __name__ == "__main__":
    sys.exit(main())
