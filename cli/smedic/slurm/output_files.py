"""Where a batch job writes its output, from `squeue` or `sacct`.

The paths are the user's text. So each column ends with a random mark, and the owner comes from a column of its own.
"""

import posixpath
import re
from dataclasses import dataclass

from smedic.slurm.fields import marked_rows

SQUEUE_COLUMNS = ("JobID", "UserID", "BatchFlag", "BatchHost", "Name", "WorkDir", "STDOUT", "STDERR")
SACCT_COLUMNS = ("JobIDRaw", "UID", "JobName", "WorkDir")
SACCT_PATHS = ("StdOut", "StdErr")
"""Accounting has them from Slurm 24.05 on."""
_PATTERN = re.compile(r"%(\d{0,2})([%AaJjNnstux])")
_NO_TASK = "4294967294"


@dataclass(frozen=True)
class OutputFiles:
    uid: int
    name: str
    folder: str
    patterns: tuple[str, ...] | None
    """Of stdout and stderr, each empty for the default. None where Slurm does not say."""
    host: str | None = None
    """The node that runs the batch script."""
    is_batch: bool = True

    def paths(self, job: str, number: str, user: str, host: str) -> list[str]:
        """Fill in the patterns as sbatch does. `job` is the id that squeue shows."""
        array, _, task = job.partition("_")
        values = {"%": "%", "A": array if task else number, "a": task or _NO_TASK, "J": number, "j": number}
        values |= {"N": host, "n": "0", "s": "batch", "t": "0", "u": user, "x": self.name}

        def fill(found: re.Match[str]) -> str:
            value = values[found[2]]
            return value.zfill(min(int(found[1] or 0), 10)) if found[2] in "AaJjnt" else value

        stdout, stderr = self.patterns or ("", "")
        if stdout == posixpath.join(self.folder, f"slurm-{number}.out"):  # squeue gives this for an array's task too.
            stdout, stderr = "", "" if stderr == stdout else stderr
        patterns = filter(None, [stdout or ("slurm-%A_%a.out" if task else "slurm-%j.out"), stderr])
        # A backslash anywhere switches the patterns off.
        names = (one.replace("\\", "") if "\\" in one else _PATTERN.sub(fill, one) for one in patterns)
        return list(dict.fromkeys(posixpath.join(self.folder, name) for name in names))


def from_squeue(text: str, mark: str, number: str) -> OutputFiles | None:
    for job, uid, batch, host, name, folder, *paths in marked_rows(text, mark, len(SQUEUE_COLUMNS)):
        if job == number:
            patterns = tuple("" if path in ("N/A", "(null)") else path for path in paths)
            return OutputFiles(int(uid), name, folder, patterns, host, batch != "0")
    return None


def from_sacct(text: str, mark: str, number: str, columns: int) -> OutputFiles | None:
    for job, uid, name, folder, *paths in marked_rows(text, mark, columns):
        if job == number and folder:
            return OutputFiles(int(uid), name, folder, tuple(paths) or None)
    return None
