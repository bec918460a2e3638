"""What the JSON and the tables of `dcgmi diag` have in common."""

import re
from dataclasses import dataclass

from smedic.formats.dcgm.causes import Cause, classify
from smedic.probes import Unreadable


@dataclass(frozen=True)
class DiagnosticError:
    cause: Cause
    gpu: int | None
    text: str


@dataclass(frozen=True)
class DiagnosticTest:
    name: str
    ran: bool
    failed: bool
    failed_gpus: frozenset[int]
    errors: tuple[DiagnosticError, ...]


class TestBuilder:
    """Gathers one test from the rows or entries that it is spread over."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.statuses: list[tuple[str, int | None]] = []
        self.errors: list[DiagnosticError] = []

    def add_status(self, status: str, gpu: int | None = None) -> None:
        if status not in ("Pass", "Fail", "Warn", "Skip", "Not Run", ""):
            raise Unreadable(f"printed the status '{status}' for {self.name}")
        self.statuses.append((status, gpu))

    def add_error(self, text: str, gpu: int | None = None, error_id: int | None = None) -> None:
        text = text.strip()
        # From 4.5 the summary repeats each GPU's errors.
        if gpu is None and any(error.text == text for error in self.errors):
            return
        if gpu is None and (named := re.search(r"\bGPU:? (\d{1,3})\b", text)):
            gpu = int(named[1])
        self.errors.append(DiagnosticError(classify(error_id, text, self.name), gpu, text))

    def build(self) -> DiagnosticTest:
        # The JSON prints a warning as Fail, so the table's Warn is read the same way.
        failures = [gpu for status, gpu in self.statuses if status in ("Fail", "Warn")]
        return DiagnosticTest(
            name=self.name,
            ran=bool(failures) or any(status == "Pass" for status, _ in self.statuses),
            failed=bool(failures),
            failed_gpus=frozenset(gpu for gpu in failures if gpu is not None),
            errors=tuple(self.errors),
        )
