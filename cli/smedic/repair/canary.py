"""The wait after a canary's last step.

Its repair stays open meanwhile, although the node is back in service. So the other nodes keep waiting for their turn,
and a canary that fails calls the run off like one that fails a step.
"""

from smedic.history import database
from smedic.history.repairs import APPROVE, Stage
from smedic.model.findings import Finding, Status, most_severe
from smedic.model.records import EventKind, Observation
from smedic.policy.holds import DIAGNOSING
from smedic.repair.check_phases import why_not_healthy
from smedic.repair.step_context import Examine, StepContext, Waiting
from smedic.util.words import moment

_OUT_OF_SERVICE = (EventKind.DRAIN, EventKind.HELD)


def wait(ctx: StepContext) -> Waiting | Examine | None:
    """None once the run may go on, or if it has no such wait. Sweeps may have stopped, so it ends with fresh checks."""
    repair, run = ctx.repair, ctx.run
    others = (one for one in ctx.ledger.repairs.values() if one.run == run.id and one is not repair)
    if run.after_canary is None or run.done or not any(one.stage.is_open for one in others):
        return None
    if repair.watched_since is None:
        repair.watched_since = ctx.now
        ctx.record_event("it is the canary, and all steps have run")
    if run.after_canary == APPROVE:
        if not repair.granted:
            return Waiting("the canary is done; go on with the other nodes", stage=Stage.APPROVAL)
    elif ctx.now < (end := repair.watched_since + run.after_canary):
        return Waiting(f"the canary is done, and must stay healthy until {moment(end)}")
    if ctx.hold and ctx.hold.label == DIAGNOSING:
        return Waiting("the canary is in a load test")
    if isinstance(seen := ctx.answer, Observation):
        if failure := why_not_healthy(seen.findings, ctx.unsilenced(seen.findings), None, ()):
            return Waiting(f"the canary is not verified: {failure.why}", again_in=ctx.settings.playbooks.pause)
        return None
    return Waiting(repair.note) if ctx.now < repair.not_before else Examine()


def why_failed(ctx: StepContext) -> str | None:
    """What has gone wrong with the canary during the wait. It counts even if it has passed since."""
    repair, hold = ctx.repair, ctx.hold
    if repair.watched_since is None:
        return None
    events = database.events(
        ctx.transaction.store.folder,
        since=repair.watched_since,
        nodes=[repair.node],
        kinds=[EventKind.FAIL, *_OUT_OF_SERVICE],
    )
    failures = [
        Finding(Status.FAIL, event.code or "", event.text, event.gpu, check=event.check or "")
        for event in events
        if event.kind is EventKind.FAIL
    ]
    if isinstance(ctx.answer, Observation):
        failures += ctx.answer.findings
    if failure := most_severe(ctx.unsilenced(tuple(failures))):
        return f"it failed {failure.label}: {failure.message}"
    # A playbook with no `drain` may have found the node held.
    if repair.released and hold and hold.label != DIAGNOSING:
        return f"it is now {hold.description}"
    return next((f"it left service: {event.text}" for event in events if event.kind in _OUT_OF_SERVICE), None)
