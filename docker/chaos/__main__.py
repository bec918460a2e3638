"""`make chaos`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bed import namespaces
from chaos.parts import run_parts, split, summary


def main(
    rounds: Annotated[int, typer.Option(min=1, help="In all parts together.")] = 500,
    part_rounds: Annotated[int, typer.Option(min=1, help="In each part, which gets a new bed.")] = 100,
    parallel: Annotated[int, typer.Option(min=1, help="How many parts run at once.")] = 1,
    resume: Annotated[bool, typer.Option(help="Keep the parts that have ended, and only judge them again.")] = False,
    seed: Annotated[int, typer.Option(help="The first part's. The others count on from it.")] = 1,
    debian: Annotated[int, typer.Option(min=12, max=13, envvar="TESTBED_DEBIAN", help="Slurm 22.05 or 24.11.")] = 12,
    records: Annotated[Path, typer.Option(help="Each part gets a folder in it.")] = Path("build/chaos"),
) -> None:
    """Exits with 1 if smedic has broken a safety rule, or a part has not run to its end."""
    if not namespaces.available():
        sys.exit("the fault test needs root on Linux, for the namespace runtime")
    parts = split(records, debian, seed, rounds, part_rounds)
    run_parts(parts, parallel, resume=resume)
    lines, has_passed = summary(parts)
    print(*lines, sep="\n")
    sys.exit(not has_passed)


typer.run(main)
