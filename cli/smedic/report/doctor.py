"""What `smedic doctor` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from rich.text import Text

from smedic.model.findings import Status, worst
from smedic.report.document import dump
from smedic.report.screen import STYLES, Cell, Line, columns, plain


@dataclass(frozen=True)
class Diagnosis:
    """One line of the report. `mend` says what to do about it."""

    topic: str
    status: Status
    message: str
    mend: str | None = None


def fine(topic: str, message: str) -> Diagnosis:
    return Diagnosis(topic, Status.PASS, message)


def risky(topic: str, message: str, mend: str) -> Diagnosis:
    return Diagnosis(topic, Status.WARN, message, mend)


def broken(topic: str, message: str, mend: str) -> Diagnosis:
    return Diagnosis(topic, Status.FAIL, message, mend)


def lines(diagnoses: Sequence[Diagnosis]) -> Iterator[Line]:
    rows: list[tuple[Cell, ...]] = []
    for one in sorted(diagnoses, key=lambda one: -one.status.rank):
        rows.append((Text(one.status.upper(), STYLES[one.status]), one.topic, one.message))
        if one.mend:
            rows.append(("", "", plain(f"-> {one.mend}", "bold")))
    return columns(rows, indent=0)


def as_json(diagnoses: Sequence[Diagnosis]) -> str:
    return dump(status=worst(one.status for one in diagnoses), diagnoses=[asdict(one) for one in diagnoses])
