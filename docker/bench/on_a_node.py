"""What smedic costs a node: a hook, and the script of a default sweep. The head node plays the node."""

import shutil
from pathlib import Path

from bench.timing import Cost, measure, median
from smedic.collect.catalogue.selection import Selection
from smedic.collect.node_check import NodeCheck, ProbeRound
from smedic.context import Context
from smedic.remote.script import TOKEN, script_for
from smedic.remote.transport import Host
from smedic.settings.load import load

NODE, RUNS = "n0001", 15
COUNTING, CALLS, SCRIPT = Path("/root/counting"), Path("/root/slurm-calls"), Path("/root/probes.sh")


def hook(settings: Path) -> tuple[Cost, Cost, int]:
    """A healthy node's prolog with its probes, Python with only Typer, and the prolog's calls of Slurm."""
    COUNTING.mkdir(exist_ok=True)
    for program in ("scontrol", "squeue"):
        (COUNTING / program).write_text(f'#!/bin/sh\necho >>{CALLS}\nexec {shutil.which(program)} "$@"\n')
        (COUNTING / program).chmod(0o755)
    environment = f"PATH={COUNTING}:$PATH SLURMD_NODENAME={NODE} SMEDIC_CONFIG={settings}"
    prolog = f"{environment} /opt/venv/bin/python -c 'from smedic.hook import prolog; prolog()' 2>&1"
    ours, peer = [], []
    for _ in range(RUNS):
        CALLS.write_text("")
        ours.append(measure(prolog, lambda text: text == ""))  # It logs whatever keeps it from checking.
        peer.append(measure("/opt/venv/bin/python -c 'import typer; print()'", lambda text: text == "\n"))
    return median(ours), median(peer), CALLS.read_text().count("\n")


def probe_script(settings: Path) -> Cost:
    context = Context.of(load(settings))
    planned = NodeCheck.plan(
        Host(NODE, NODE), context.slurm.cluster(), Selection(context.settings), None, context.clock
    )
    deadlines = planned.deadlines(ProbeRound.FIRST, context.settings.probe_timeout)
    SCRIPT.write_text(script_for(tuple(deadlines.items()), None))

    def has_all_answers(text: str) -> bool:
        return sum(line.startswith(f"{TOKEN.decode()} p") for line in text.splitlines()) == len(deadlines)

    return median([measure(f"sh {SCRIPT}", has_all_answers) for _ in range(RUNS)])
