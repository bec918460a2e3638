"""`make simulate`."""

import gc
import json
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from sim import shortcuts
from sim.observer import RULES, judge
from sim.rounds import Simulation
from sim.trace import digest

Result = dict[str, Any]


def main(
    seed: Annotated[int, typer.Option(help="The first one.")] = 1,
    seeds: Annotated[int, typer.Option(min=0, help="How many simulations. 0 sums up those on record.")] = 12,
    size: Annotated[list[int] | None, typer.Option(min=4, help="Nodes. Several take turns. [default: 8]")] = None,
    rounds: Annotated[int, typer.Option(min=1, help="In each simulation.")] = 50,
    records: Annotated[Path, typer.Option(help="The folder for results and traces.")] = Path("build/simulate"),
    keep_traces: Annotated[bool, typer.Option(help="Also those without a breach.")] = False,
) -> None:
    """Exits with 1 if smedic has broken a rule. Each simulation adds a line to results.jsonl as soon as it ends."""
    records.mkdir(parents=True, exist_ok=True)
    gc.set_threshold(200_000)  # As smedic's entry point does.
    sizes, results = size or [8], list[Result]()
    with (records / "results.jsonl").open("a+") as file:
        for number in range(seeds):
            results.append(_run(Simulation(seed + number, sizes[number % len(sizes)], rounds), records, keep_traces))
            print(json.dumps(results[-1]), file=file, flush=True)
        if not seeds:
            file.seek(0)
            results = [*{result["options"]: result for result in map(json.loads, file)}.values()]
    _sum_up(results)
    sys.exit(any(result["breaches"] for result in results))


def _run(one: Simulation, records: Path, keep_trace: bool) -> Result:
    began = time.process_time()
    with shortcuts.for_seed(one.seed):
        entries = one.run()
    verdict, options = judge(entries), f"--seed {one.seed} --seeds 1 --size {one.size} --rounds {one.rounds}"
    if verdict.breaches or keep_trace:
        (records / f"{one.seed}-{one.size}-{one.rounds}.trace").write_text("".join(f"{entry}\n" for entry in entries))
    print(f"{options}: {len(verdict.breaches)} breaches", *verdict.breaches[:10], sep="\n  ", flush=True)
    counts = Counter(entry.facts["how"] if entry.kind == "exit" else entry.kind for entry in entries)
    result = {"options": options, "digest": digest(entries), "entries": counts}
    return result | vars(verdict) | {"cpu": round(time.process_time() - began, 1)}


def _sum_up(results: Sequence[Result]) -> None:
    kinds, chances, excuses = (
        sum((Counter(result[key]) for result in results), Counter[str]()) for key in ("entries", "chances", "excuses")
    )
    breaches = Counter(breach.partition(":")[0] for result in results for breach in result["breaches"])
    print(f"\n{len(results)} simulations in {sum(result['cpu'] for result in results):.0f} s of CPU")
    print(f"{kinds['round']} rounds with {kinds['fault']} faults, and {kinds['killed']} of {kinds['run']} runs killed")
    for rule, counted in RULES.items():
        print(f"{rule.__name__}: {breaches[rule.__name__]} breaches in {chances[rule.__name__]} {counted}")
    for excuse, times in sorted(excuses.items()):
        print(f"excused {times} times, {excuse}")


typer.run(main)
