"""Who computes on the GPUs, and since when."""

import re
from dataclasses import dataclass

from smedic.core.probes import Output, not_understood, probe

# The brackets keep pgrep from finding the step daemon that cgroup v2 always has, `slurmstepd infinity`.
COMMAND = r"""
pids=$(nvidia-smi --query-compute-apps=pid --format=csv,noheader) || { echo "$pids"; exit 1; }
[ -z "$pids" ] || command -v ps >/dev/null || { echo "ps is not installed"; exit 1; }
for pid in $(echo "$pids" | sort -u); do ps -o pid=,etimes=,user:32=,comm= -p "$pid" 2>/dev/null; done
[ -z "$pids" ] || ! pgrep -u 0 -f '^slurmstepd: \[' >/dev/null || echo job
"""


@dataclass(frozen=True)
class Process:
    pid: int
    age: float
    user: str
    name: str
    """At most 15 characters, which its owner chooses."""


@dataclass(frozen=True)
class GpuProcesses:
    processes: tuple[Process, ...]
    beside_a_job: bool
    """The node itself shows a step of a job."""


@probe("GPU process list", COMMAND, tools=("nvidia-smi",), needs_gpu=True, required=True)
def parse(output: Output) -> GpuProcesses:
    if output.exit_code:
        raise not_understood(output)
    rows = re.findall(r"^ *(\d{1,20}) +(\d{1,20}) +(\S+) +(.*)", output.stdout, re.MULTILINE)
    processes = tuple(Process(int(pid), int(age), user, name) for pid, age, user, name in rows)
    return GpuProcesses(processes, "job" in output.stdout.splitlines())
