"""Replays matrices of all pairs of real clusters: as complete sets of results, and through the choice of rounds.

A matrix has tabs, the columns `a` and `b`, and one of bandwidths for each test. `none` is a test that did not end.
"""

import argparse
import csv
import random
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.fabric import all_rounds
from smedic.model.findings import most_severe
from smedic.nettest.model import Group, Judgement, Member, Outcome, Result, Round
from smedic.nettest.verdict import judge

ORDERS = 50
Figures = Mapping[Group, float | None]


def read(path: Path) -> dict[str, Figures]:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    tests = [column for column in rows[0] if column not in ("a", "b")]
    return {
        test: {(row["a"], row["b"]): None if row[test] == "none" else float(row[test]) for row in rows}
        for test in tests
    }


def answers(figures: Figures, round: Round) -> list[Result]:
    found = ((pair, figures[pair if pair in figures else pair[::-1]]) for pair in round.groups)
    return [
        Result(pair, Outcome.DONE if busbw else Outcome.HANG, busbw, round=round.number, is_repeat=round.is_repeat)
        for pair, busbw in found
    ]


def members_of(figures: Figures) -> list[Member]:
    """A matrix has no test of a node alone, and a node with one GPU gets none."""
    return [Member(name, gpus=1) for name in sorted({name for pair in figures for name in pair})]


def complete(figures: Figures) -> Judgement:
    return judge(members_of(figures), answers(figures, Round(1, tuple(figures))), is_saved=True)


def planned(figures: Figures) -> Judgement:
    members = members_of(figures)
    return judge(members, all_rounds(members, lambda round: answers(figures, round))[1])


def renamed(figures: Figures, seed: int) -> Figures:
    """The names decide who meets whom, so other names make another test of the same cluster."""
    names = [member.name for member in members_of(figures)]
    new = dict(zip(names, random.Random(seed).sample(names, len(names)), strict=True))
    return {(new[a], new[b]): busbw for (a, b), busbw in figures.items()}


def blamed(judgement: Judgement) -> int:
    return sum(most_severe(findings) is not None for findings in judgement.findings.values())


def is_clean(judgement: Judgement) -> bool:
    return not judgement.paths and not any(f.is_problem for findings in judgement.findings.values() for f in findings)


def replay(path: Path, figures: Figures, test: str) -> Sequence[Judgement]:
    whole, own = complete(figures), planned(figures)
    others = [planned(renamed(figures, seed)) for seed in range(ORDERS)]
    cells = [f"{len(one.paths)} paths, {blamed(one)} blamed" for one in (whole, own)]
    with_paths, with_blame = sum(bool(one.paths) for one in others), sum(blamed(one) > 0 for one in others)
    print(f"| {path.stem} | {test} | {' | '.join(cells)} | {with_paths} with paths, {with_blame} with blame |")
    return [whole, own, *others]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("healthy", type=Path, help="a matrix in which nothing may be found")
    parser.add_argument("troubled", type=Path, help="a matrix with bad paths and no bad node in its `_1gpu` columns")
    arguments, wrong = parser.parse_args(), []
    print(f"| Matrix | Test | All pairs | In rounds | In rounds, with the names in {ORDERS} other orders |")
    print("|---|---|---|---|---|")
    for test, figures in read(arguments.healthy).items():
        if not all(map(is_clean, replay(arguments.healthy, figures, test))):
            wrong.append(f"{test} of the healthy matrix")
    for test, figures in read(arguments.troubled).items():
        found = replay(arguments.troubled, figures, test)
        if test.endswith("_1gpu") and (any(map(blamed, found)) or not all(one.paths for one in found[:2])):
            wrong.append(f"{test} of the troubled matrix")
    print(f"Judged wrongly: {', '.join(wrong)}" if wrong else "Both matrices are judged right.")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
