"""What `smedic doctor` prints."""

from collections.abc import Sequence
from dataclasses import asdict

from rich.console import Console
from rich.text import Text

from smedic.findings import Status
from smedic.report.columns import Cell, columns, emit, plain
from smedic.report.diagnosis import Diagnosis
from smedic.report.document import dump
from smedic.report.terminal import STYLES


def show(diagnoses: Sequence[Diagnosis]) -> None:
    rows: list[tuple[Cell, ...]] = []
    for one in sorted(diagnoses, key=lambda one: -one.status.rank):
        rows.append((Text(one.status.upper(), STYLES[one.status]), one.topic, one.message))
        rows += [("", "", plain(f"-> {one.mend}", "bold"))] if one.mend else []
    console = Console(highlight=False)
    emit(columns(rows, console, indent=0), console)


def as_json(diagnoses: Sequence[Diagnosis], status: Status) -> str:
    return dump(status=status, diagnoses=[asdict(one) for one in diagnoses])
