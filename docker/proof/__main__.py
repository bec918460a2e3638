"""`make proof`: seeded states on test beds of its own, and a count of Slurm's verdicts."""

import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import typer

from bed.cluster import Bed, best_runtime
from bed.demo import NEEDS
from bed.options import Debian
from proof import sites

JUDGE = "PYTHONPATH=/opt/smedic/docker exec /opt/venv/bin/python -m proof.judge"
ANSWERS = ("fits now", "later", "never", "refused")

Case = dict[str, Any]


def main(
    states: Annotated[int, typer.Option(min=1, help="How many seeds.")] = 200,
    first: Annotated[int, typer.Option(help="The first seed.")] = 0,
    debian: Debian = 12,
    limits: Annotated[bool, typer.Option("--limits", help="With limits of QOS and accounts.")] = False,
    site: Annotated[str | None, typer.Option(help="Give all seeds to this configuration of Slurm.")] = None,
) -> None:
    """Each configuration of Slurm has its own bed, and they take the seeds in turn."""
    if not (runtime := best_runtime()):
        sys.exit(NEEDS)
    names = [name for name in sites.SITES if sites.FIRST_DEBIAN.get(name, 0) <= debian and site in (None, name)]
    if not names:
        sys.exit(f"there is no site {site} for this Slurm; see docker/proof/sites.py")
    seeds = {
        name: [seed for seed in range(first, first + states) if names[seed % len(names)] == name] for name in names
    }
    with ThreadPoolExecutor(len(names)) as pool:
        runs = {name: pool.submit(_try_site, name, own, debian, runtime, limits) for name, own in seeds.items() if own}
    cases = {name: run.result() for name, run in runs.items()}
    cases["all"] = [case for found in cases.values() for case in found]
    for name, found in cases.items():
        print(f"{name:9}{_tally(found)}")
    sys.exit(any(case["disagreement"] for case in cases["all"]))


def _try_site(name: str, seeds: list[int], debian: int, runtime: str, limits: bool) -> list[Case]:
    layout = sites.layout(debian, accounting=limits)
    bed = Bed.up(f"{os.environ.get('TESTBED_NAME', 'proof')}-{debian}-{name}", layout, runtime)
    try:
        (sites.configure_with_limits if limits else sites.configure)(bed, sites.SITES[name])
        arguments = " ".join(map(str, seeds))
        if limits:
            arguments += " --limits"
        command, cases = [*bed.enter("head"), "sh", "-c", f"{JUDGE} {arguments}"], []
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as judge:
            for line in judge.stdout or ():
                cases.append(case := json.loads(line))
                if case["disagreement"]:
                    print(f"DISAGREEMENT on {name}: {line}", end="", flush=True)
        if judge.returncode:
            raise RuntimeError(f"the judge on {name} exited with {judge.returncode}")
        return cases
    finally:
        bed.down()


def _tally(cases: list[Case]) -> str:
    pairs = sorted(Counter((case["code"], case["fate"]["outcome"]) for case in cases).items())
    verdicts = ", ".join(f"{number} {ANSWERS[code]}/{outcome}" for (code, outcome), number in pairs)
    wrong = sum(bool(case["disagreement"]) for case in cases)
    return f"{len({case['seed'] for case in cases})} states, {len(cases)} questions, {wrong} disagreements: {verdicts}"


typer.run(main)
