"""What a node shows about a hold of Slurm's. A sweep reads it once for each hold, since Slurm's reason says little."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from smedic.model.findings import SLURM_HOLD
from smedic.model.probes import Output, Probe
from smedic.model.records import Evidence
from smedic.remote.client import Remote
from smedic.remote.script import ScriptOutput
from smedic.remote.transport import Host, Problem
from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.nodes import Node

LAST_BOOT = Probe("last-boot-kernel.log", "journalctl --no-pager -q -k -b -1 -o short-iso -n 60", tools=("journalctl",))
# Reading a process's arguments would hang on one that is stuck, so only its name is listed.
PROCESSES = Probe(
    "leftover-processes",
    'ps -eo state=,pid=,user=,etime=,comm= | awk \'$1 == "D" || $5 == "slurmstepd"\'',
    tools=("ps",),
)
SLURMD_LOG = "slurmd.log"
TELLING = {SLURMD_LOG: r"error|fatal|[Ff]ail"}
"""The lines worth showing, for a file whose end alone would not do."""


def read_evidence(nodes: Sequence[Node], slurm: Slurm, remote: Remote) -> dict[str, list[Evidence]]:
    """By node, for those that have answered."""
    if not nodes:
        return {}
    log_file, timeout = "", remote.settings.probe_timeout
    with suppress(SlurmError):
        log_file = slurm.config().text("SlurmdLogFile")
    probes = {node: (_slurmd_log(node, log_file), PROCESSES, LAST_BOOT) for node in nodes}
    wanted = {Host(node.name, node.address): dict.fromkeys(its, timeout) for node, its in probes.items()}
    answers = remote.gather(wanted, sudo=remote.settings.ssh.sudo)
    return {name: _kept(name, answer) for name, answer in answers.items() if not isinstance(answer, Problem)}


def _slurmd_log(node: Node, path: str) -> Probe:
    """With no file set, slurmd logs to syslog."""
    if not path.startswith("/"):
        return Probe(SLURMD_LOG, "journalctl --no-pager -q -u slurmd -o short-iso -n 60", tools=("journalctl",))
    path = path.replace("%n", node.name).replace("%h", node.hostname)
    return Probe(SLURMD_LOG, f"tail -n 60 {shlex.quote(path)}")


def _kept(name: str, answer: ScriptOutput) -> list[Evidence]:
    outputs = ((probe, answer.output(probe)) for probe in answer.deadlines)
    told = ((probe, one) for probe, one in outputs if isinstance(one, Output) and one.stdout.strip())
    return [Evidence.of(name, probe.name, (SLURM_HOLD,), output) for probe, output in told]
