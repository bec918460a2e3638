"""The phases of the step `register`, for a node whose slurmd has reported less hardware than slurm.conf lists."""

import re

from smedic.checks.host import CPUS
from smedic.model.findings import Finding, Remedy, Status
from smedic.model.labels import GPU_CHECK, GPU_MISSING, WRONG_CPUS
from smedic.model.records import NodeRecord, Observation
from smedic.repair import command_phases
from smedic.repair.check_phases import survey_once_settled
from smedic.repair.language import steps
from smedic.repair.step_context import Done, Failed, Outcome, StepContext, Waiting
from smedic.slurm.nodes import Node

REGISTRATION_TIMEOUT = 60
"""Seconds for slurmd to register after its restart."""


def look_for_loss(ctx: StepContext, step: steps.Register) -> Outcome:
    """Fail if the node has lost hardware. One that has never had more would gain nothing by a reboot."""
    seen = ctx.answer
    if not isinstance(outcome := survey_once_settled(ctx, step), Done) or not isinstance(seen, Observation):
        return outcome
    for finding in ctx.unsilenced(seen.findings):
        if finding.status is Status.FAIL and _is_a_loss(finding, seen, ctx.record):
            return Failed(f"it fails {finding.label}: {finding.message}", for_good=True)
    return Done()


def _is_a_loss(failure: Finding, seen: Observation, record: NodeRecord) -> bool:
    if failure.label == GPU_MISSING:
        return not seen.cards or any(card.gone for card in record.cards)
    if failure.label == WRONG_CPUS:
        had, has = record.baselines.get(failure.check, {}), seen.baselines.get(failure.check, {})
        return CPUS in has and has[CPUS] < had.get(CPUS, 0)
    return failure.is_a_loss or (failure.check == GPU_CHECK and failure.remedy is not Remedy.FIX)


def restart_slurmd(ctx: StepContext, step: steps.Register) -> Outcome:
    outcome = command_phases.restart_units(ctx, step, ["slurmd"])
    return Failed(outcome.why, blind=True) if isinstance(outcome, Failed) else outcome


def await_registration(ctx: StepContext, step: steps.Register) -> Outcome:
    if "INVALID_REG" not in ctx.node.flags:
        return Done()
    if not ctx.is_past(min(step.deadline, REGISTRATION_TIMEOUT)):
        return Waiting("for slurmd to register", long=False)
    why = f"it has lost no hardware, so slurm.conf or gres.conf does not fit it: {_line_of(ctx.node)}"
    return Failed(why, blind=True, for_good=True, final=True)


def _line_of(node: Node) -> str:
    """What slurm.conf says of the node, as far as a registration is held to it."""
    # Slurm 24.11 lowers the node's `Gres` to what slurmd reported, so only the reason has slurm.conf's count.
    told = re.search(r"gres/gpu count [a-z ]+ \(\d+ < (\d+)\)", node.reason.text if node.reason else "")
    gpus = int(told[1]) if told else node.gpus
    gres = f" Gres=gpu:{gpus}" if gpus else ""
    return f"NodeName={node.name} CPUs={node.cpus} Sockets={node.sockets} RealMemory={node.memory_mib}{gres}"
