"""What a job's own output says about its nodes, for `triage` and `postmortem`.

It is the user's text. So it is only shown: no verdict, case or count rests on it.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from smedic.context import Context
from smedic.forensics.output_clues import JobLayout, OutputFindings, interpret
from smedic.forensics.output_reader import read_output
from smedic.parsers.activity import ACTIVITY, Activity
from smedic.parsers.job_output import parse
from smedic.remote.transport import Host
from smedic.slurm.accounting import JobRun
from smedic.slurm.nodes import Node


def examine_output(
    run: JobRun, layout: JobLayout, reachable: Sequence[Node], context: Context, named: Path | None
) -> tuple[OutputFindings, list[str]]:
    """Returns the findings, and what is missing. Only `reachable` nodes are asked for the file and their addresses."""
    read = read_output(run, reachable, context, named)
    # stderr has the errors of PyTorch and srun, which mostly follow NCCL's on stdout.
    output, paths = parse("\n".join(read.texts.values())), list(read.texts)
    found = interpret(output, layout, paths)
    has_strangers = any(clue.error.peer and not clue.peer for clue in found.clues)
    if has_strangers and not layout.addresses and context.settings.transport != "local":
        found = interpret(output, replace(layout, addresses=_addresses(reachable, context)), paths)
    return found, read.missing


def _addresses(nodes: Sequence[Node], context: Context) -> dict[str, frozenset[str]]:
    outputs = context.remote.ask({Host(node.name, node.address): ACTIVITY for node in nodes}, sudo=False)
    facts = {name: ACTIVITY.read(output) for name, output in outputs.items()}
    return {name: fact.addresses for name, fact in facts.items() if isinstance(fact, Activity)}
