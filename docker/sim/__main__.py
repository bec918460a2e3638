"""`make simulate`."""

import json
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from sim.observer import RULES, Verdict, judge
from sim.rounds import Simulation
from sim.trace import digest


def main(
    seed: Annotated[int, typer.Option(help="The first one.")] = 1,
    seeds: Annotated[int, typer.Option(min=1, help="How many simulations.")] = 12,
    size: Annotated[list[int] | None, typer.Option(min=4, help="Nodes. Several take turns. [default: 8]")] = None,
    rounds: Annotated[int, typer.Option(min=1, help="In each simulation.")] = 50,
    records: Annotated[Path, typer.Option(help="The folder for results and traces.")] = Path("build/simulate"),
    keep_traces: Annotated[bool, typer.Option(help="Also those without a breach.")] = False,
) -> None:
    """Exits with 1 if smedic has broken a rule. Each simulation adds a line to results.jsonl as soon as it ends."""
    records.mkdir(parents=True, exist_ok=True)
    total, sizes, kinds = Verdict(), size or [8], Counter[str]()
    for number in range(seeds):
        one, began = Simulation(seed + number, sizes[number % len(sizes)], rounds), time.process_time()
        entries = one.run()
        verdict, options = judge(entries), f"--seed {one.seed} --seeds 1 --size {one.size} --rounds {rounds}"
        counts = Counter(entry.facts["how"] if entry.kind == "exit" else entry.kind for entry in entries)
        result = {"options": options, "digest": digest(entries), "cpu": round(time.process_time() - began, 1)}
        with (records / "results.jsonl").open("a") as file:
            print(json.dumps(result | vars(verdict) | {"entries": counts}), file=file)
        if verdict.breaches or keep_traces:
            (records / f"{one.seed}-{one.size}-{rounds}.trace").write_text("".join(f"{e}\n" for e in entries))
        print(f"{options}: {len(verdict.breaches)} breaches", *verdict.breaches[:10], sep="\n  ", flush=True)
        total.chances += verdict.chances
        total.excuses += verdict.excuses
        total.breaches += verdict.breaches
        kinds += counts
    print(f"\n{kinds['round']} rounds with {kinds['fault']} faults, and {kinds['killed']} runs killed")
    for rule, counted in RULES.items():
        broken = sum(breach.startswith(f"{rule.__name__}:") for breach in total.breaches)
        print(f"{rule.__name__}: {broken} breaches in {total.chances[rule.__name__]} {counted}")
    for excuse, times in sorted(total.excuses.items()):
        print(f"excused {times} times, {excuse}")
    sys.exit(bool(total.breaches))


typer.run(main)
