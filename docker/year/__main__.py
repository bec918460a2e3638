"""`make simulate-year`."""

import json
import time
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from year.simulation import Year
from year.tally import Tally


class Variant(StrEnum):
    DRAINS = "drains"
    UNATTENDED = "unattended"


def main(
    variant: Annotated[list[Variant] | None, typer.Option(help="[default: both]")] = None,
    size: Annotated[int, typer.Option(min=4, help="Nodes.")] = 1000,
    days: Annotated[int, typer.Option(min=1)] = 365,
    seed: int = 1,
    settings: Annotated[Path | None, typer.Option(exists=True, help="A file with other settings of smedic's.")] = None,
    shortcuts: Annotated[bool, typer.Option(help="Without them, cron sweeps all nodes every five minutes.")] = True,
    records: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("build/simulate-year"),
) -> None:
    """Prints each variant's figures. Their file is rewritten after every simulated day."""
    records.mkdir(parents=True, exist_ok=True)
    changed = (settings and yaml.safe_load(settings.read_text())) or {}
    for one in variant or Variant:
        path = records / f"{one}-{size}-{days}-{seed}.json"
        keep = partial(_keep, path, {"variant": one, "settings": changed}, time.process_time())
        Year(one is Variant.UNATTENDED, size, days, seed, shortcuts, changed).run(each_day=keep)
        print(path.read_text(), flush=True)


def _keep(path: Path, about: dict[str, Any], began: float, tally: Tally) -> None:
    figures = about | tally.figures() | {"seconds of CPU": round(time.process_time() - began)}
    path.write_text(json.dumps(figures, indent=1) + "\n")


typer.run(main)
