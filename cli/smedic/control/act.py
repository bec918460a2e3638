"""Every change to Slurm goes through here: read, ask the policy once more, write, read back.

Slurm has no conditional update. So after the write it looks for a hold that landed in between, and counts the holds
again.

A needless drain is taken back with `state=undrain`.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile

from smedic.context import Context
from smedic.model.results import Action, Kind, Withheld
from smedic.policy.drains import why_not_drain
from smedic.policy.holds import ADOPTED, PREFIX, handing_over, hold_on, keeping, reason_for, stand_in
from smedic.policy.limits import overdraft
from smedic.policy.requests import Actor, Background, Request
from smedic.policy.returns import why_not_resume
from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.cluster import Cluster
from smedic.slurm.jobs import Job
from smedic.slurm.nodes import Node, Reason
from smedic.slurm.power_saving import PowerSaving
from smedic.slurm.updates import Update
from smedic.util.nodesets import fold
from smedic.util.words import HOUR

SLOW = 2
"""Seconds between read and write after which someone may well have been quicker."""
SETTLE = 1.1
"""Slurm stamps a hold in whole seconds. After this long, any hold that is not yet to be seen has a later stamp."""
DOUBT = "Slurm was slow, and this may have replaced someone's hold"

Plan = tuple[Action, Request]


@dataclass(frozen=True)
class WriteResult:
    action: Action
    node: Node | None = None
    """As it was last read."""
    is_unconfirmed: bool = False
    """It could not be read back. Even a write that has timed out may still land."""


def carry_out(
    context: Context, cluster: Cluster, background: Background, plans: Mapping[str, Plan], watched: Collection[str] = ()
) -> dict[str, WriteResult]:
    """Write each plan to Slurm, and return what came of it. `cluster` is the state on which they were made.

    First, each of these nodes and of the `watched` goes to a person, if its drain may have replaced someone's hold.
    """
    outcomes = _hand_over_unnoticed(context.slurm, cluster, dict.fromkeys([*plans, *watched]))
    for name, plan in plans.items():
        outcomes[name] = outcomes.get(name) or _change(context, cluster, background, name, *plan)
    new_holds = {
        name: request
        for name, (action, request) in plans.items()
        if request.limits and action.kind is Kind.DRAIN and outcomes[name].action.applied
        if not hold_on(cluster.nodes[name])
    }
    return outcomes | (_recount(context, cluster, background, new_holds) if new_holds else {})


def _change(
    context: Context, cluster: Cluster, background: Background, name: str, action: Action, request: Request
) -> WriteResult:
    """Drain or resume one node. If Slurm cannot be read, nothing is written."""
    why_not = why_not_drain if action.kind is Kind.DRAIN else why_not_resume
    slurm, clock = context.slurm, context.clock
    place, began, stopwatch = slurm.end_of_log(), clock.now(), clock.uptime()
    try:
        before = slurm.node(name)
    except SlurmError as error:
        return WriteResult(_failed(action, str(error)))
    if refusal := why_not(before, request, cluster, background):
        return WriteResult(refusal.instead_of(action.kind, request), before)

    # A write that timed out may have landed all the same, so Slurm's state has the last word.
    if action.kind is Kind.DRAIN:
        complaint = _attempt(lambda: slurm.drain(name, action.reason or ""))
    else:
        complaint = _attempt(lambda: slurm.undrain(name) if request.undoes else slurm.resume(name))
    seconds = clock.uptime() - stopwatch
    try:
        node = slurm.node(name)
    except SlurmError as error:
        why = complaint or f"Slurm accepted it, but then {error}"
        return WriteResult(_failed(replace(action, applied=not complaint), why), is_unconfirmed=True)

    logged, is_done = _replaced(slurm.updates_since(place, name), action), shows(node, action)
    earlier = _accounted(context, name, began, seconds) if logged is None and is_done else logged or []
    held = node if action.kind is Kind.DRAIN else before
    if theirs := next((update for update in earlier if _was_lost(update, before, action)), None):
        return _put_back(slurm, held, theirs, action, place)
    if not is_done:
        found = f'{node.full_state}, "{node.reason.text}"' if node.reason else node.full_state
        return WriteResult(_failed(action, complaint or f"Slurm accepted it, but the node is now {found}"), node)
    is_doubtful = seconds > SLOW and logged is None and request.actor is not Actor.PERSON
    if is_doubtful and (hold := hold_on(held)) and hold.stated and not hold.handed_over:
        return _hand_over(slurm, held, action, DOUBT)
    if action.kind is Kind.RESUME:  # Slurm shows it as silent until its next ping.
        return WriteResult(replace(action, applied=True), replace(node, flags=node.flags - {"NOT_RESPONDING"}))
    return WriteResult(replace(action, applied=True, waits_for=cluster.occupancy(node)), node)


def _replaced(logged: Sequence[Update], action: Action) -> list[Update] | None:
    """The holds that the log shows just before the write, a person's first. None if it does not end with the write.

    A hook has no log. So its drain may have come just before or after, and only this run can see what that replaced.
    """
    newest_first = list(dropwhile(lambda one: _is_smedics(one) and not _is_the_write(one, action), logged[::-1]))
    if not newest_first or not _is_the_write(newest_first[0], action):
        return None
    holds = list(takewhile(lambda one: one.holds, newest_first[1:]))
    return [one for one in holds if _is_a_persons(one)][:1] or holds[:1]


def _is_the_write(update: Update, action: Action) -> bool:
    return update.reason == action.reason if action.reason else not update.holds


def _accounted(context: Context, name: str, since: float, seconds: float) -> list[Update]:
    """The holds that accounting has seen since then, the newest first.

    Accounting lags by a second, keeps one state for each second, and has none for a node with a job.
    """
    if seconds < 1:
        return []
    context.clock.sleep(SETTLE)
    return context.slurm.accounted_since(since, name)[::-1]


def _was_lost(update: Update, before: Node, action: Action) -> bool:
    if not update.holds or not update.reason or (before.reason and update.reason in before.reason.text.splitlines()):
        return False
    # Of two drains by smedic, either keeps the node out.
    return update.reason != action.reason and not (action.kind is Kind.DRAIN and update.reason.startswith(PREFIX))


def _is_smedics(update: Update) -> bool:
    return update.holds and (update.reason or "").startswith(PREFIX)


def _is_a_persons(update: Update) -> bool:
    return bool(update.holds and update.reason and not _is_smedics(update))


def _hand_over_unnoticed(slurm: Slurm, cluster: Cluster, names: Collection[str]) -> dict[str, WriteResult]:
    """A hook has no log in which to see what its drain has replaced, and a run that was killed has not looked.

    By now nothing tells real lines from made-up ones. So only a young hold counts, whose own line is still there, and
    only what stands just before the first such line.
    """
    reasons = {name: reason for name in names if (reason := _young_drain(cluster.nodes.get(name), cluster.at))}
    if not reasons:
        return {}
    outcomes = {}
    for name, logged in slurm.recent_updates(slurm.end_of_log(), reasons).items():
        own = next((n for n, update in enumerate(logged) if update.wrote(reasons[name])), None)
        if not own or not all(map(_is_smedics, logged[own:])):
            continue
        drain, theirs = logged[own], logged[own - 1]
        # A slower write has left the hold to a person.
        if _is_a_persons(theirs) and drain.follows(theirs, within=SLOW + 1):
            why = _may_have_replaced(theirs)
            action = Action(Kind.NONE, f"it needs a person: {why}", withheld=Withheld.OVERTAKEN)
            outcome = _hand_over(slurm, cluster.nodes[name], action, why)
            outcomes[name] = replace(outcome, action=replace(outcome.action, applied=False, reason=None))
    return outcomes


def _young_drain(node: Node | None, now: float) -> Reason | None:
    """The reason of a hold that smedic has placed within the hour, and has neither taken over nor handed over."""
    hold = hold_on(node)
    if not node or not node.reason or not hold or not hold.ours or hold.lease or hold.kept:
        return None
    return node.reason if now - (node.reason.time or 0) < HOUR else None


def _put_back(slurm: Slurm, node: Node, theirs: Update, action: Action, place: int | None) -> WriteResult:
    """Restore someone's hold that smedic's write has replaced. The log after `place` shows if that happens again.

    Words that a user may have made up never become a reason of their own: they would pass for an admin's, or smedic's.
    """
    if theirs.may_be_made_up:
        return _hand_over(slurm, node, action, _may_have_replaced(theirs))
    name, write = node.name, slurm.fail if theirs.state.startswith("FAIL") else slurm.drain
    if complaint := _attempt(lambda: write(name, theirs.reason or "")):
        why = f'it has replaced the hold "{theirs.reason}", which could not be put back: {complaint}'
        return WriteResult(_failed(replace(action, applied=True), why))
    logged = slurm.updates_since(place, name)[-2:]
    is_last = len(logged) == 2 and logged[1].reason == theirs.reason
    if is_last and _is_a_persons(logged[0]) and logged[0].reason not in (theirs.reason, action.reason):
        return _put_back(slurm, _read(slurm, name) or node, logged[0], action, slurm.end_of_log())
    why = f'someone was quicker, and their hold "{theirs.reason}" was put back'
    return WriteResult(Action(Kind.NONE, why, withheld=Withheld.OVERTAKEN), _read(slurm, name))


def _may_have_replaced(theirs: Update) -> str:
    return f'by Slurm\'s log, this may have replaced the hold "{theirs.reason}"'


def _hand_over(slurm: Slurm, node: Node, action: Action, doubt: str) -> WriteResult:
    """Hold the node for a person, because a write may have replaced someone's hold.

    `node` shows the hold that smedic has written or ended.
    """
    hold = hold_on(node)
    if hold and hold.stated:
        reason = reason_for(hold.stated, handing_over(doubt) + hold.adopted_from)
    else:
        was = keeping(node.reason.text if hold and node.reason else "")
        reason = reason_for(stand_in(ADOPTED, "two changes came at once"), handing_over(doubt) + was)
    if complaint := _attempt(lambda: slurm.drain(node.name, reason)):
        return WriteResult(_failed(replace(action, applied=True), f"{doubt}: {complaint}"), node)
    if action.kind is Kind.RESUME or not hold or not hold.stated or hold.lease:
        return WriteResult(_failed(action, f"it needs a person: {doubt}"), _read(slurm, node.name))
    return WriteResult(replace(action, applied=True, reason=reason), _read(slurm, node.name))


def _recount(
    context: Context, before: Cluster, background: Background, requests: Mapping[str, Request]
) -> dict[str, WriteResult]:
    """Count the holds again, and take back those that pass a limit.

    Hooks and other hosts can see the same room at the same moment.
    """
    context.clock.sleep(SETTLE)
    try:
        cluster = context.slurm.cluster()
    except SlurmError:
        return {}  # A hold too many does less harm than a fault in service.
    undone: dict[str, WriteResult] = {}
    for name, request in requests.items():
        assert request.limits
        if limit := overdraft(name, before, cluster, request.limits, background.acknowledged):
            undo = replace(request, seen=cluster.nodes[name], undoes=True)
            outcome = _change(context, cluster, background, name, Action(Kind.RESUME, limit), undo)
            if outcome.action.applied:
                undone[name] = WriteResult(Action(Kind.NONE, limit, withheld=Withheld.LIMIT), outcome.node)
    return undone


def guard(context: Context, cluster: Cluster, name: str, until: float) -> str | None:
    """Keep jobs off the node until then, whoever resumes it. Returns Slurm's complaint, if it has one."""
    slurm, seconds = context.slurm, until - context.clock.now()
    if name in cluster.guarded:
        if cluster.guarded[name].is_active:
            return _attempt(lambda: slurm.extend_guard(name, seconds))
        unguard(slurm, name)  # Its name is still taken.
    return _attempt(lambda: slurm.create_guard(name, seconds))


def unguard(slurm: Slurm, name: str) -> str | None:
    return _attempt(lambda: slurm.delete_guard(name))


def delete_reservation(slurm: Slurm, reservation: str) -> str | None:
    return _attempt(lambda: slurm.delete_reservation(reservation))


def change_exclusions(slurm: Slurm, power: PowerSaving, add: Sequence[str], remove: Sequence[str]) -> str | None:
    """Add nodes to `SuspendExcNodes` and remove others. Returns Slurm's complaint, if it has one."""

    def write() -> None:
        if power.has_counts and (add or remove):  # Slurm takes such a list only as a whole.
            # smedic's entries follow the last count. One of the same name before that is the site's.
            first = 1 + max(n for n, entry in enumerate(power.excluded_nodes) if ":" in entry)
            kept = (entry for entry in power.excluded_nodes[first:] if entry not in remove)
            slurm.update_exclusions("=", [*power.excluded_nodes[:first], *kept, *add])
            return
        if add:
            slurm.update_exclusions("+=", [fold(add)])
        if remove:
            slurm.update_exclusions("-=", [fold(remove)])

    return _attempt(write)


def requeue(slurm: Slurm, job: Job) -> str | None:
    return _attempt(lambda: slurm.requeue(job))


def shows(node: Node, action: Action) -> bool:
    """Whether the node's state in Slurm shows that the action was taken."""
    if action.kind is Kind.RESUME:
        return hold_on(node) is None
    return "DRAIN" in node.flags and node.reason is not None and node.reason.text.startswith(action.reason or "")


def as_drained(node: Node, action: Action) -> Node:
    return replace(node, flags=node.flags - {"FAIL"} | {"DRAIN"}, reason=Reason(action.reason or ""))


def _attempt(write: Callable[[], None]) -> str | None:
    try:
        write()
    except SlurmError as error:
        return str(error)
    return None


def _read(slurm: Slurm, name: str) -> Node | None:
    try:
        return slurm.node(name)
    except SlurmError:
        return None


def _failed(action: Action, why: str) -> Action:
    return replace(action, why=why, withheld=Withheld.ERROR)
