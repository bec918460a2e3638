"""What a check has to say about a node."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from smedic.words import one_line

TOOL_MISSING = "tool-missing"


class Status(StrEnum):
    """From best to worst."""

    SKIP = "skip"
    PASS = "pass"
    WARN = "warn"
    UNKNOWN = "unknown"
    FAIL = "fail"

    @property
    def rank(self) -> int:
        return list(Status).index(self)

    @property
    def exit_code(self) -> int:
        return {Status.WARN: 1, Status.FAIL: 2, Status.UNKNOWN: 3}.get(self, 0)


class Remedy(StrEnum):
    """From mild to grave."""

    FIX = "fix"
    RESET = "reset"
    REBOOT = "reboot"
    REPLACE = "replace"

    @property
    def rank(self) -> int:
        return list(Remedy).index(self)


@dataclass(frozen=True)
class Finding:
    status: Status
    code: str
    message: str
    gpu: int | None = None
    remedy: Remedy | None = None
    check: str = ""
    hangs_jobs: bool = False

    @property
    def label(self) -> str:
        return f"{self.check}/{self.code}"

    @property
    def is_problem(self) -> bool:
        return self.status not in (Status.PASS, Status.SKIP)

    @property
    def gravity(self) -> tuple[int, int]:
        return self.status.rank, self.remedy.rank if self.remedy else 0


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=lambda status: status.rank, default=Status.SKIP)


def gravest(findings: Iterable[Finding]) -> Finding | None:
    """Of those that fail."""
    return max((f for f in findings if f.status is Status.FAIL), key=lambda f: f.gravity, default=None)


def passed(message: str) -> Finding:
    """Looked, and healthy."""
    return _finding(Status.PASS, "ok", message)


def skip(code: str, message: str) -> Finding:
    """The check does not apply here."""
    return _finding(Status.SKIP, code, message)


def warn(code: str, message: str, *, gpu: int | None = None) -> Finding:
    """Tell someone, and keep running."""
    return _finding(Status.WARN, code, message, gpu)


def unknown(code: str, message: str, *, gpu: int | None = None) -> Finding:
    """Could not look."""
    return _finding(Status.UNKNOWN, code, message, gpu)


def fail(code: str, message: str, remedy: Remedy, *, gpu: int | None = None, hangs_jobs: bool = False) -> Finding:
    """No new job should land here. With `gpu`, the message goes on from "GPU 2", as in the other findings.

    `hangs_jobs` says that a job which runs there has probably stopped making progress.
    """
    return replace(_finding(Status.FAIL, code, message, gpu, remedy), hangs_jobs=hangs_jobs)


def _finding(status: Status, code: str, message: str, gpu: int | None = None, remedy: Remedy | None = None) -> Finding:
    return Finding(status, code, one_line(message if gpu is None else f"GPU {gpu} {message}"), gpu, remedy)
