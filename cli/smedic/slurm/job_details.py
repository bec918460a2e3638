"""`scontrol --details show job`, for what squeue lacks or blurs: a job's share of each node, and its node count.

Nothing there is quoted, so a name or a comment with a line break can pose as a key or a whole record. Slurm is
therefore asked to print every time with a random mark, and only the lines from a marked `SubmitTime` up to the next
free text are believed.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

from smedic.slurm.fields import hostlist, numbers, pairs
from smedic.slurm.gres import parse_gres
from smedic.slurm.jobs import share_lines
from smedic.slurm.queue import QueuedJob
from smedic.slurm.stock import Resources


class Details:
    def __init__(self, lines: str = "") -> None:
        self.lines = lines

    @property
    def request(self) -> str:
        """The lines without the times, and without the shell that it came from."""
        return self.lines[max(self.lines.find(" ReqNodeList="), 0) :]

    @cached_property
    def keys(self) -> Mapping[str, str]:
        return pairs(self.lines)

    @cached_property
    def shares(self) -> Mapping[str, Resources]:
        """By node."""
        return {
            node: Resources(len(numbers(cpus)), int(memory), parse_gres(gres))
            for nodes, cpus, memory, gres in share_lines(self.lines)
            for node in hostlist(nodes)
        }


def parse_details(text: str, jobs: Sequence[QueuedJob], mark: str) -> dict[str, Details]:
    """By job number. `jobs` tell what the free text before the times is."""
    forgeries = {f"={value}" for job in jobs for value in (job.name, job.account) if "\nJobId=" in value}
    for forgery in sorted(forgeries, key=len, reverse=True):
        text = text.replace(forgery, "=")
    found = {}
    for record in text.split("\nJobId="):
        if (start := record.find(f"SubmitTime={mark}")) >= 0:
            number = record[: record.find(" ")].removeprefix("JobId=")
            found[number] = Details(record[start : record.find(" Network=", start)])
    return found
