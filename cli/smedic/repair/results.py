"""What each step has shown on each node, for the page of a playbook that has one. Everyone may read all of it."""

from smedic.history.repairs import CheckResult, NodeResults, StepResults
from smedic.model.findings import Status, worst
from smedic.repair.language import steps
from smedic.repair.step_context import Done, Failed, StepContext


def is_listed(step: steps.Step) -> bool:
    """The other steps only arrange the work."""
    return not isinstance(step, steps.Drain | steps.Wait | steps.Repeat)


def record_step(ctx: StepContext, outcome: Done | Failed) -> None:
    """Count one pass or failure of the present step. The steps of an escalation are not listed."""
    repair, step = ctx.repair, ctx.step
    if not (node := _update(ctx)) or repair.earlier or not (step and step.wanted and is_listed(step)):
        return
    results = node.steps.setdefault(repair.step, StepResults())
    status = node.last = _status(step, outcome)
    if status.rank >= results.status.rank:
        results.note = outcome.why if isinstance(outcome, Failed) else outcome.note
    results.counts[status] = results.counts.get(status, 0) + 1
    for finding in outcome.findings:
        known = results.checks.get(finding.check)
        if not known or finding.status.rank >= known.status.rank:
            is_one_of_many = finding.status is Status.PASS and isinstance(step, steps.RunChecks)
            message = "" if is_one_of_many else finding.message
            results.checks[finding.check] = CheckResult(finding.status, message)


def record_end(ctx: StepContext) -> None:
    if node := _update(ctx):
        node.stage, node.note = ctx.repair.stage, ctx.repair.note


def _update(ctx: StepContext) -> NodeResults | None:
    if node := ctx.run.results.get(ctx.repair.node):
        node.seconds, node.changed = ctx.repair.worked, ctx.now
    return node


def _status(step: steps.Step, outcome: Done | Failed) -> Status:
    """A problem that did not fail the step, for instance because it is silenced, is a warning."""
    if isinstance(outcome, Failed):
        return Status.UNKNOWN if outcome.blind else Status.FAIL
    if any(finding.is_problem for finding in outcome.findings):
        return Status.WARN
    if outcome.findings or isinstance(step, steps.Diagnose | steps.NetworkTest):  # A test passes only by its findings.
        return worst(finding.status for finding in outcome.findings)
    return Status.PASS
