"""What a check has to say about a node."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from smedic.model.labels import HAS_A_JOB, IN_PROLOG, POWERED_DOWN, TESTS_SKIPPED
from smedic.util.words import one_line

TOOL_MISSING = "tool-missing"
"""The code for `skip` where a tool is not installed. With `required`, the finding becomes unknown."""
DIAG = "diag"
"""In place of a check, for the findings of `smedic diag`."""
SSH = "ssh"
"""In place of a check, for a node that could not be reached."""
TIMED_OUT, UNREACHABLE = "timeout", "unreachable"
"""The codes for a tool or a login that took too long, and for a host that took no connection."""
NO_ANSWER = (f"{SSH}/{TIMED_OUT}", f"{SSH}/{UNREACHABLE}", f"{SSH}/connection-lost")
RESERVED = "reserved"
"""The code of a check that was skipped, because a repair or a diagnostic has the node."""
PLAYBOOK = "playbook"
SLURM_HOLD = "slurm-hold"
STAND_INS = ("adopted", PLAYBOOK, SLURM_HOLD)
"""In place of a check, in the reason of a hold behind which no check fails."""
NOT_CHECKS = (SSH, "history", "notify", "metrics", "inspect", DIAG, *STAND_INS)
"""Findings and holds that smedic makes by itself go under these names."""
LONGEST_MESSAGE = 300
_CODE = re.compile(r"[a-z0-9][a-z0-9_.-]{0,39}")


class Status(StrEnum):
    """From best to worst."""

    SKIP = "skip"
    PASS = "pass"
    WARN = "warn"
    UNKNOWN = "unknown"
    FAIL = "fail"

    @property
    def rank(self) -> int:
        return _RANKS[self]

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
        return _RANKS[self]


_RANKS = {member: rank for scale in (Status, Remedy) for rank, member in enumerate(scale)}


@dataclass(frozen=True, slots=True)
class Finding:
    """Make one with `passed`, `skip`, `warn`, `unknown` or `fail`, whose parameters are its fields."""

    status: Status
    code: str
    message: str
    gpu: int | None = None
    remedy: Remedy | None = None
    check: str = ""
    hangs_jobs: bool = False
    settles: bool = False
    read_twice: bool = False
    is_a_loss: bool = False
    """Only the node's own past says that it should have what is missing, so an admin can accept the change."""
    is_a_count: bool = False
    """It rests on a counter, which also holds the errors of earlier jobs."""
    level: int = 0
    """The level of the diagnostic that it comes from, if it comes from one."""
    from_nettest: bool = False
    """It comes from a network test. Its `check` does not tell, since a site may have a check of that name."""
    bus_id: str | None = field(default=None, compare=False)
    """The PCI address of the device that it is about. A lost GPU may have no index, only this."""
    detail: str = field(default="", compare=False)
    """With `gpu`, the part of the message that goes on from "GPU 2". With `level` alone, from "level 3:"."""

    def of(self, check: str) -> "Finding":
        return replace(self, check=check)

    def said_of(self, subject: str) -> str:
        """The message with other words in place of "GPU 2". One that was reworded without `detail` stays as it is."""
        level = f"level {self.level}: " if self.level else ""
        is_as_made = self.message == f"{level}GPU {self.gpu} {self.detail}"
        return f"{level}{subject} {self.detail}" if is_as_made else self.message

    @property
    def label(self) -> str:
        """`check/code`."""
        return f"{self.check}/{self.code}"

    @property
    def test(self) -> str | None:
        """The test that it comes from, in words, if that is one that no sweep repeats."""
        if self.from_nettest:
            return "a network test"
        return "a diagnostic" if self.check == DIAG else None

    @property
    def source(self) -> tuple[str, str | None]:
        """Equal for the findings of one check, or of one test."""
        return self.check, self.test

    @property
    def is_problem(self) -> bool:
        """It is neither a pass nor a skip."""
        return self.status not in (Status.PASS, Status.SKIP)

    @property
    def is_unreachable(self) -> bool:
        """The node did not answer, so no check has run."""
        return self.check == SSH

    @property
    def is_silence(self) -> bool:
        """Nothing on the node has answered. Any other failure of a login shows that it runs, or says nothing of it."""
        return self.label in NO_ANSWER

    @property
    def is_reserved(self) -> bool:
        return self.code == RESERVED

    @property
    def gravity(self) -> tuple[int, int]:
        return self.status.rank, self.remedy.rank if self.remedy else 0


@dataclass(frozen=True)
class Logged:
    """Something that a node's log has newly shown. It goes into the history, under the time at which it happened.

    A finding that passes stands for an application's own error.
    """

    finding: Finding
    ago: float
    """Seconds since it happened."""


def worst(statuses: Iterable[Status]) -> Status:
    return max(statuses, key=lambda status: status.rank, default=Status.SKIP)


def most_severe(findings: Iterable[Finding]) -> Finding | None:
    """The gravest of the findings that fail. Of equally grave ones, it is the first."""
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


def fail(
    code: str,
    message: str,
    remedy: Remedy,
    *,
    gpu: int | None = None,
    hangs_jobs: bool = False,
    settles: bool = False,
    read_twice: bool = False,
) -> Finding:
    """No new job should land here. With `gpu`, the message goes on from "GPU 2", as in the other findings.

    `hangs_jobs` says that a job which runs there has probably stopped making progress.
    `settles` says that a healthy node can show this for some minutes after a boot or a GPU reset.
    `read_twice` says that it can come and go, so a sweep reads it again after a pause before it believes it.
    """
    finding = _finding(Status.FAIL, code, message, gpu, Remedy(remedy))
    return replace(finding, hangs_jobs=hangs_jobs, settles=settles, read_twice=read_twice)


NO_GPU = Finding(Status.UNKNOWN, "no-gpu", "nvidia-smi shows no GPU")
"""For a check that has nothing to look at then. The `gpu` check says why."""


def _finding(status: Status, code: str, message: str, gpu: int | None = None, remedy: Remedy | None = None) -> Finding:
    # Both end up in Slurm's reasons and in the history, which must stay readable whatever a site's check passes.
    if not _CODE.fullmatch(code) or not isinstance(gpu, int | None):
        raise ValueError("a code is one word in small letters, and a GPU is given by its index")
    if gpu is None:
        return Finding(status, code, one_line(message, LONGEST_MESSAGE), remedy=remedy)
    subject = f"GPU {gpu}"
    detail = one_line(message, LONGEST_MESSAGE - len(subject) - 1)
    return Finding(status, code, f"{subject} {detail}".rstrip(), gpu, remedy, detail=detail)


def is_blind(new: Finding, old: Finding) -> bool:
    """Whether `new` says that the check could not look where it had found `old`."""
    is_put_off = new.status is Status.SKIP and new.code in (HAS_A_JOB, IN_PROLOG, POWERED_DOWN)
    blind = is_put_off or new.status is Status.UNKNOWN
    # The tests that were left out may be those that had failed.
    blind |= new.label == f"{DIAG}/{TESTS_SKIPPED}"
    return blind and new.check == old.check and new.gpu in (None, old.gpu)
