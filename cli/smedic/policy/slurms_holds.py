"""What Slurm's own reasons mean. A playbook answers one by its code, as in `slurm-hold/kill-failed`."""

import re
from dataclasses import dataclass

KILL_FAILED, REBOOTED, TOO_LITTLE, NOT_RESPONDING = "kill-failed", "rebooted", "too-little", "not-responding"
PROLOG, EPILOG, OTHER = "prolog", "epilog", "other"
SILENT = "silent"
"""The node answers neither Slurm nor SSH."""
CODES = (KILL_FAILED, REBOOTED, TOO_LITTLE, NOT_RESPONDING, SILENT, PROLOG, EPILOG, OTHER)

_SHORTAGE = (
    r"(?:Low RealMemory(?: \([^()]*\))?|Low CPUs|Low socket\*core\*thread count"
    r"|gres/gpu count reported lower than configured \([^()]*\))"
)
_MEANINGS = (
    (r"Kill task failed.*", KILL_FAILED, "a job's process has outlived SIGKILL, often in a hung driver or mount"),
    (r"Job step not running.*", KILL_FAILED, "a job's step has hung before it started, and could not be killed"),
    (r"Node unexpectedly rebooted", REBOOTED, "it has booted although Slurm had not asked for that"),
    (rf"{_SHORTAGE}(?:, {_SHORTAGE})*", TOO_LITTLE, "slurmd has reported less hardware than slurm.conf lists"),
    (r"Not responding", NOT_RESPONDING, "the controller has had no answer from slurmd for SlurmdTimeout"),
    (r"Prolog error|Prolog/Epilog failure", PROLOG, "the site's prolog has failed, for a cause that smedic cannot see"),
    (r"Epilog error", EPILOG, "the site's epilog has failed, for a cause that smedic cannot see"),
    (r"SlurmdSpoolDir is full", OTHER, "slurmd has no room for a job's script or its own state"),
    (r"Job env setup error", OTHER, "slurmd could not set up a job, often for a user or a home that does not resolve"),
    (r"batch job complete failure", OTHER, "slurmd has failed to run a batch job"),
    (r"Duplicate jobid", OTHER, "slurmd was told to start a job that it runs already"),
    (r"ResumeTimeout reached", OTHER, "power saving could not start it"),
    (r"gres/.*|Low .*|CoreSpec.*|Reported active.*", OTHER, "what slurmd reports does not fit Slurm's settings"),
    (r".*", OTHER, "slurmd or one of Slurm's plug-ins has reported a failure"),
)


@dataclass(frozen=True)
class Meaning:
    code: str
    words: str

    @property
    def needs_a_person(self) -> bool:
        """No check of smedic's could show that the cause is gone."""
        return self.code in (PROLOG, EPILOG, OTHER)


def meaning_of(reason: str) -> Meaning:
    """For a reason that Slurm has written. What it appends after ` : ` says only that the node is silent."""
    first = reason.partition(" : ")[0]
    return next(Meaning(code, words) for pattern, code, words in _MEANINGS if re.fullmatch(pattern, first, re.DOTALL))
