"""A person's `drain`, `adopt` and `resume`, and getting the jobs off nodes that are drained."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from smedic.collect.catalogue.selection import Selection
from smedic.collect.examine import Examination
from smedic.context import Context
from smedic.control import act, guards, power_saving
from smedic.control.act import Plan
from smedic.control.transaction import Transaction
from smedic.history.store import Store
from smedic.model.findings import Remedy, Status, most_severe, worst
from smedic.model.records import Event, EventKind, Intent, NodeRecord
from smedic.model.results import Action, Kind, NodeResult, Report, Withheld
from smedic.policy.drains import why_not_drain
from smedic.policy.holds import (
    ADOPTED,
    MAX_REASON,
    PREFIX,
    handing_over,
    hold_on,
    holder,
    keeping,
    reason_for,
    signed,
    stand_in,
)
from smedic.policy.requests import Actor, Background, Request, forced_resume
from smedic.remote.targets.select import refuse_unreachable
from smedic.slurm.client import SlurmError
from smedic.slurm.cluster import Cluster
from smedic.slurm.jobs import Job
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold, natural

LONGEST_POLL = 30


def plain_reason(text: str, option: str = "--reason") -> str:
    text = " ".join(text.split())
    if not text or not text.isprintable() or len(text) > MAX_REASON:
        raise SmedicError(f"{option} needs 1 to {MAX_REASON} characters of plain text")
    return text


def hold_reason(text: str, user: str) -> str:
    if (text := plain_reason(text)).lower().startswith(PREFIX):
        raise SmedicError(f"a reason that starts with '{PREFIX}' would make the hold smedic's own; word it differently")
    return signed(text, user)


def nodes_to_drain(names: Sequence[str], cluster: Cluster, context: Context) -> tuple[list[Node], list[str]]:
    """Slurm's nodes, and the names that only the history still knows. Any other name is a typing error."""
    nodes = [cluster.nodes[name] for name in names if name in cluster.nodes]
    if removed := [name for name in names if name not in cluster.nodes]:
        known = Transaction(context, Store(), writes=False).state.records
        if not nodes or any(name not in known for name in removed):
            raise SmedicError(f"Slurm has no node {fold(removed)}")
    return nodes, removed


def foresee_drain(nodes: Sequence[Node], reason: str | None, context: Context, *, force: bool) -> Report:
    """What `drain` would do. With no reason, the nodes must be held already, and keep their holds."""
    if reason is None and (in_service := [node.name for node in nodes if not hold_on(node)]):
        raise SmedicError(f"--reason is needed to drain {fold(in_service)}")

    def action(node: Node) -> Action:
        if reason is None and (hold := hold_on(node)):
            return Action(Kind.NONE, hold.description)
        request = Request(Actor.PERSON, context.user, force=force)
        if refusal := why_not_drain(node, request, Cluster(), Background()):
            return refusal.instead_of(Kind.DRAIN, request)
        return Action(Kind.DRAIN, f"asked for by {context.user}", reason)

    return Report(tuple(NodeResult(node.name, (), action(node), holder(node)) for node in nodes))


def drain(nodes: Sequence[Node], reason: str, context: Context, *, force: bool) -> Report:
    def plan(node: Node, record: NodeRecord) -> Plan:
        why = f"was {hold.description}" if (hold := hold_on(node)) else f"asked for by {context.user}"
        return Action(Kind.DRAIN, why, reason), Request(Actor.PERSON, context.user, force=force)

    return _request(nodes, Examination({}, ()), context.clock.now(), context, plan)


def resume(
    nodes: Sequence[Node], cluster: Cluster, context: Context, *, force: bool, progress: Callable[[], None]
) -> Report:
    """Check the nodes and resume the healthy ones. With `force`, also close the faults that their cases remember."""
    before = Transaction.read(context, cluster)
    if guards.tend(before, [node.name for node in nodes]):
        before = Transaction.read(context)
    started = context.clock.now()
    vouched = [node.name for node in nodes if force and before.record(node.name).case]
    for name in vouched:
        before.repaired(name)
    examination = _examine_held(nodes, before, progress, also=vouched)

    def plan(node: Node, record: NodeRecord) -> Plan | Action:
        if hold := hold_on(node):
            request = Request(
                Actor.PERSON, context.user, node, force=force, findings=examination.nodes[node.name].findings
            )
            return Action(Kind.RESUME, f"was {hold.description}"), request
        if not (record.case and (faults := record.case.lasting_faults)):
            return Action(Kind.NONE, "not held")
        if force:
            return Action(Kind.NONE, f"not held; {faults[0].finding.label} counts as repaired")
        why = f"not held, but its case is open for {faults[0].finding.label}; {forced_resume(node.name)} closes it"
        return Action(Kind.NONE, why)

    report = _request(nodes, examination, started, context, plan, vouched=vouched)
    if any(name in before.cluster.guarded for name in vouched):  # Unfinished work may have kept the reservation.
        guards.tend(Transaction.read(context), vouched)
        cluster = context.slurm.cluster()
    return replace(report, nodes=tuple(replace(node, remark=_warning(node, cluster)) for node in report.nodes))


def _warning(node: NodeResult, cluster: Cluster) -> str | None:
    if not node.action or node.action.withheld or (node.held_by and not node.action.applied):
        return None
    if any(finding.is_reserved for finding in node.findings) and node.name in cluster.guarded:
        return "a command still runs there, and no job starts until it has ended"
    if node.status is Status.FAIL:
        return "it still fails, so the next sweep drains it again unless that is silenced"
    return None


def adopt(
    nodes: Sequence[Node], cluster: Cluster, context: Context, remedy: Remedy, progress: Callable[[], None]
) -> Report:
    """Make the holds smedic's own.

    Each names the gravest fault known since its node left service, and a remedy no milder than `remedy`.
    """

    def plan(node: Node, record: NodeRecord) -> Plan:
        nothing_worse = stand_in(ADOPTED, f"by {context.user}", remedy)
        cause = most_severe(filter(None, [record.held_for, nothing_worse])) or nothing_worse
        meaning = hold.meaning if (hold := hold_on(node)) else None
        for_a_person = handing_over(meaning.words) if meaning and meaning.needs_a_person else ""
        is_mild = cause.remedy is Remedy.FIX and not (for_a_person or (record.case and record.case.unfinished))
        outlook = "a sweep resumes it once it is clean" if is_mild else "only a person resumes it"
        reason = reason_for(cause, for_a_person + keeping(node.reason.text if node.reason else ""))
        what = "adopted" if cause.label == ADOPTED else f"adopted for {cause.label}"
        action = Action(Kind.DRAIN, f"{what} ({cause.remedy}); {outlook}", reason)
        return action, Request(Actor.PERSON, context.user, node, adopts=True)

    started, examination = context.clock.now(), _examine_held(nodes, Transaction.read(context, cluster), progress)
    return _request(nodes, examination, started, context, plan, EventKind.ADOPT)


def _examine_held(
    nodes: Sequence[Node], transaction: Transaction, progress: Callable[[], None], also: Sequence[str] = ()
) -> Examination:
    cluster, context = transaction.cluster, transaction.context
    refuse_unreachable([node.name for node in nodes], context.settings, cluster)
    held = [node for node in nodes if hold_on(node) or node.name in also]
    return context.examiner.examine(held, cluster, Selection(context.settings), progress, transaction.state.records)


def _request(
    nodes: Sequence[Node],
    examination: Examination,
    started: float,
    context: Context,
    plan: Callable[[Node, NodeRecord], Plan | Action],
    kind: EventKind | None = None,
    vouched: Sequence[str] = (),
) -> Report:
    """Record the checks and carry out each node's plan, under the lock.

    `nodes` are as they were when the person asked.
    """
    with Transaction.open(context, catch_up=True) as transaction:
        if gone := [node.name for node in nodes if node.name not in transaction.cluster.nodes]:
            raise SmedicError(f"Slurm no longer has {fold(gone)}")
        for name in vouched:
            transaction.repaired(name, at=started)
        # Not `complete`, since this is no sweep and must not count as a clean one.
        findings = {
            name: transaction.observe(
                name, replace(seen, complete=False), started, hold_on(transaction.cluster.nodes[name])
            )
            for name, seen in examination.nodes.items()
        }
        plans = {node.name: plan(node, transaction.record(node.name)) for node in nodes}
        actions = {name: action for name, action in plans.items() if isinstance(action, Action)}
        actions |= transaction.act({name: one for name, one in plans.items() if isinstance(one, tuple)}, kind)
        power_saving.keep(transaction)
        for name in vouched:
            if not actions[name].withheld and not hold_on(transaction.cluster.nodes[name]):
                transaction.vouch(name, context.user)
                findings[name] = examination.nodes[name].findings
    results = (NodeResult(n.name, findings.get(n.name, ()), actions[n.name], holder(n)) for n in nodes)
    return Report(tuple(results), this_host=(*examination.this_host, *transaction.findings))


def status_of(report: Report) -> Status:
    """How the request went: `fail` where it was refused, `unknown` where smedic could not tell or could not act."""
    statuses = [Status.PASS]
    for node in report.nodes:
        if node.action and node.action.withheld:
            blind = node.action.withheld is Withheld.ERROR or node.status is Status.UNKNOWN
            statuses.append(Status.UNKNOWN if blind else Status.FAIL)
    return worst(statuses)


@dataclass(frozen=True)
class Hit:
    """A job on one of the nodes."""

    job: Job
    nodes: tuple[str, ...]
    requeued: bool = False
    why_not: str | None = None


def jobs_hit(cluster: Cluster, names: Collection[str]) -> list[Hit]:
    shared = ((job, tuple(name for name in job.nodes if name in names)) for job in cluster.jobs if not job.is_nettest)
    hits = (Hit(job, nodes, why_not=job.why_no_requeue) for job, nodes in shared if nodes and job.state != "COMPLETING")
    return sorted(hits, key=lambda hit: natural(hit.job.id))


def requeue_jobs(names: Collection[str], context: Context) -> list[Hit]:
    """Requeue the jobs on the held nodes. Slurm is read anew, because a job may have landed just before the drain."""
    with Transaction.open(context) as transaction:
        cluster = context.slurm.cluster()
        held = {name for name in names if hold_on(cluster.nodes.get(name))}
        return [hit if hit.why_not else requeue_one(hit, transaction, context.user) for hit in jobs_hit(cluster, held)]


def requeue_one(hit: Hit, transaction: Transaction, who: str) -> Hit:
    event = Event(
        transaction.clock.now(), "", EventKind.REQUEUE, "a job", who, private=f"job {hit.job.id} of {hit.job.user}"
    )
    intents = [Intent(replace(event, node=name), None) for name in hit.nodes]
    transaction.intend(intents)
    if complaint := act.requeue(transaction.slurm, hit.job):
        for intent in intents:
            transaction.give_up(intent, "Slurm refused it", private=complaint)
        return replace(hit, why_not=complaint)
    for intent in intents:
        transaction.confirm(intent)
    return replace(hit, requeued=True)


def wait_until_idle(
    names: Collection[str], context: Context, limit: float | None
) -> Iterator[tuple[Status | None, str]]:
    """Says what it waits for whenever that changes, and ends with a status. It outlasts a restart of the controller."""
    end, pause, said = context.clock.uptime() + (limit or float("inf")), 0.5, None
    while True:
        try:
            cluster = context.slurm.cluster()
        except SlurmError as error:
            state = f"waiting for Slurm: {error}"
        else:
            if lifted := [name for name in names if not hold_on(cluster.nodes.get(name))]:
                yield Status.FAIL, f"someone has resumed {fold(lifted)}"
                return
            if not (busy := [name for name in names if not cluster.is_idle(cluster.nodes[name])]):
                yield Status.PASS, f"idle: {fold(names)}"
                return
            state = f"waiting for {fold(busy)}"
        if context.clock.uptime() >= end:
            yield Status.UNKNOWN, f"gave up {state}"
            return
        if state != said:
            yield None, (said := state)
        pause = min(pause * 1.2, LONGEST_POLL)
        context.clock.sleep(min(pause, max(end - context.clock.uptime(), 0)))
