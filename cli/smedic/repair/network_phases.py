"""The phases of the step `nettest`. The test keeps nothing, so after a kill it begins again."""

from smedic.history.repairs import Stage
from smedic.model.findings import Remedy, Status, most_severe, warn
from smedic.model.labels import HAS_MIG, HAS_NO_GPUS
from smedic.nettest.model import NETTEST, NOT_COMPARED, UNDECIDED
from smedic.nettest.tools import Tools, what_to_install
from smedic.policy.nettest import NO_PARTNER, NOT_READY, awaits_a_pass
from smedic.repair import gates, holding
from smedic.repair.check_phases import await_command
from smedic.repair.command_phases import no_answer
from smedic.repair.language import steps
from smedic.repair.step_context import Done, Failed, NetworkRequest, NetworkResult, Outcome, StepContext, Waiting

GATHER = 300
"""Seconds for which a node waits for the others of its run that are about to reach the step."""


def look_for_tests(ctx: StepContext, step: steps.NetworkTest) -> Outcome:
    """It costs one connection. Only a step in a job can look into a container."""
    settings, answer = ctx.settings.nettest, ctx.answer
    if not ctx.node.gpus or ctx.node.mig_profiles:
        return Done.left_out(NETTEST, "it has no whole GPU in Slurm's Gres")
    if settings.image:
        return Done()
    if isinstance(answer, Failed):
        return no_answer(ctx, step, answer.why)
    if not isinstance(answer, Tools):
        return NetworkRequest.FIND_TESTS
    if answer.for_one_node:
        return Done()
    if awaits_a_pass(ctx.record):
        return Failed(what_to_install(answer, settings) or "", blind=True, for_good=True)
    return Done.left_out(NETTEST, "nccl-tests is not installed")


def test_network(ctx: StepContext, step: steps.NetworkTest) -> Outcome:
    if not isinstance(result := ctx.answer, NetworkResult):
        return await_command(ctx, step) or _await_others(ctx) or NetworkRequest.TEST
    if failure := most_severe(ctx.unsilenced(result.findings)):
        return Failed(failure.message, for_a_fix=failure.remedy is Remedy.FIX)
    worst = max(result.findings, key=lambda finding: finding.gravity)
    if worst.status is Status.FAIL or any(finding.status is Status.PASS for finding in result.findings):
        return Done("; ".join(finding.message for finding in result.findings), findings=result.findings)
    if result.has_no_peers and worst.code == NO_PARTNER:
        why = "it is good alone, and the cluster has no like node to test its network with"
        return Done(why, findings=(warn(NO_PARTNER, why).of(NETTEST),))
    if result.has_no_peers and ctx.node.gpus == 1:
        return Done.left_out(NETTEST, "it has one GPU, and the cluster has no like node to test it with")
    if worst.status is Status.SKIP and worst.code in (HAS_MIG, HAS_NO_GPUS):
        return Done.left_out(NETTEST, worst.message)
    if not ctx.settings.nettest.is_set and not awaits_a_pass(ctx.record) and not _is_suspect(ctx, result):
        why = f"no verdict: {worst.message}. That keeps no node out until the settings have a `nettest` section"
        return Done(why, findings=(warn(worst.code, why).of(NETTEST),))
    if worst.status is Status.SKIP or worst.code == NOT_READY:
        # All who wait try again at the same moment, and so become each other's partners.
        pause = ctx.settings.playbooks.pause
        return ctx.within(step, Waiting(worst.message, again_in=pause and pause - ctx.now % pause))
    return Failed(worst.message, blind=True)


def _is_suspect(ctx: StepContext, result: NetworkResult) -> bool:
    """Whether the node did badly in a test that is known to work on this cluster without settings."""
    tests = (test for record in ctx.transaction.state.records.values() for test in record.bandwidths)
    did_badly = any(finding.code in (UNDECIDED, NOT_COMPARED) for finding in result.findings)
    return did_badly and any(test.paired and test.status is Status.PASS for test in tests)


def keep_lease_during_test(ctx: StepContext) -> None:
    repair = ctx.repair
    if repair.holds and repair.node in ctx.transaction.cluster.nodes and not gates.why_paused(ctx):
        holding.keep_lease(ctx)


def _await_others(ctx: StepContext) -> Waiting | None:
    """Nodes that are tested together are compared with each other, and need fewer partners."""
    own = ctx.repair
    others = (one for one in ctx.ledger.repairs.values() if (one.run, one.playbook) == (own.run, own.playbook))
    is_near = any(
        one.step == own.step - 1 or (one.step == own.step and one.phase != own.phase)
        for one in others
        if one.stage is Stage.RUNNING
    )
    return Waiting(ctx.title, long=False) if is_near and not ctx.is_past(GATHER) else None
