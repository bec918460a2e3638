"""What a person adds to cases: `smedic note`, and `smedic accept` for a change of hardware."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from smedic.collect.catalogue.selection import Selection
from smedic.context import Context
from smedic.control import power_saving
from smedic.control.act import Plan
from smedic.control.transaction import Transaction
from smedic.model.cases import Case, Note
from smedic.model.findings import Status, passed
from smedic.model.records import Event, EventKind, NodeRecord, Observation
from smedic.model.results import Action, Kind, NodeResult, Report, Withheld
from smedic.policy.cases import after_accepting
from smedic.policy.holds import hold_on, holder
from smedic.policy.requests import Actor, Request
from smedic.policy.tracking import event_about
from smedic.remote.targets.select import refuse_unreachable
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold


def note(names: Sequence[str], text: str, ticket: str | None, context: Context, *, ack: bool) -> list[Case]:
    """Add the note to the nodes' open cases, and return those. It raises if none of the nodes has one."""
    who, now = context.user, context.clock.now()
    words = "; ".join(filter(None, [text, ticket and f"ticket {ticket}", "acknowledged" if ack else ""]))
    with Transaction.open(context, catch_up=True) as transaction:
        cases = [case for name in names if (case := transaction.record(name).case)]
        for case in cases:
            transaction.update_case(
                case.node,
                notes=(*case.notes, Note(now, who, text)),
                ticket=ticket or case.ticket,
                acknowledged_by=who if ack else case.acknowledged_by,
                acknowledged_at=now if ack else case.acknowledged_at,
            )
            transaction.note(event_about(transaction.record(case.node), case.cause, EventKind.NOTE, words, now, who))
    if not transaction.is_reliable:
        raise SmedicError(f"the note was not kept: {transaction.troubles[0]}")
    if not cases:
        raise SmedicError(f"no case is open on {fold(names)}; smedic status lists the nodes in trouble")
    return [case for name in names if (case := transaction.record(name).case)]


def accept(nodes: Sequence[Node], cluster: Cluster, context: Context, progress: Callable[[], None]) -> Report:
    """Check the nodes as if nothing were expected of them, and resume those that were held only for the change."""
    refuse_unreachable([node.name for node in nodes], context.settings, cluster)
    selection, before = Selection(context.settings), Transaction.read(context, cluster)
    records = {node.name: before.record(node.name).expecting_nothing(selection.checks) for node in nodes}
    started = context.clock.now()
    examination = context.examiner.examine(nodes, cluster, selection, progress, records)

    with Transaction.open(context, catch_up=True) as transaction:
        if not transaction.is_reliable:
            raise SmedicError(f"nothing is accepted, because it cannot be recorded: {'; '.join(transaction.troubles)}")
        findings, remarks, actions, plans = {}, {}, dict[str, Action](), dict[str, Plan]()
        for node in nodes:
            seen, hold = examination.nodes[node.name], hold_on(node)
            was_held_for_a_loss = hold is not None and hold.label in _losses(transaction.record(node.name))
            remarks[node.name] = _accept(node.name, seen, transaction)
            findings[node.name] = transaction.observe(node.name, replace(seen, complete=False), started)
            # A sweep under way has judged by what was expected before.
            transaction.update(node.name, mended=context.clock.now())
            case = transaction.record(node.name).case
            if remarks[node.name] is None:
                why = "nothing is accepted, because its checks could not look, or it has only just booted"
                actions[node.name] = Action(Kind.NONE, why, withheld=Withheld.ERROR)
            elif hold and was_held_for_a_loss and not (case and case.open_faults):
                # A check that has nothing left to look after skips, which here is as good as a pass.
                checked = (*seen.findings, passed("accepted").of(hold.check or ""))
                request = Request(Actor.PERSON, context.user, node, vouches=True, findings=checked)
                plans[node.name] = Action(Kind.RESUME, f"was {hold.description}"), request
            else:
                actions[node.name] = Action(Kind.NONE, hold.description if hold else "not held")
        actions |= transaction.act({name: plan for name, plan in plans.items() if name in transaction.cluster.nodes})
        power_saving.keep(transaction)
    results = (NodeResult(n.name, findings[n.name], actions.get(n.name), holder(n), remarks[n.name]) for n in nodes)
    return Report(tuple(results), this_host=(*examination.this_host, *transaction.findings))


def _losses(record: NodeRecord) -> set[str]:
    return {fault.finding.label for fault in record.case.faults if fault.finding.is_a_loss} if record.case else set()


def _accept(name: str, seen: Observation, transaction: Transaction) -> str | None:
    """A check that could not look keeps what it expects. Returns what has changed, in words."""
    record, now = transaction.record(name), transaction.clock.now()
    blind = {finding.check for finding in seen.findings if finding.status is Status.UNKNOWN}
    accepted = {check: has for check, has in seen.baselines.items() if check not in blind}
    if not accepted:
        return None
    changes = [text for check, has in accepted.items() for text in _changes(record.baselines.get(check, {}), has)]
    text = f"accepted: {', '.join(changes)}" if changes else "accepted as it is"
    transaction.note(Event(now, name, EventKind.ACCEPT, text, transaction.context.user))
    case = record.case and after_accepting(record.case, accepted, now)
    transaction.update(name, baselines={**record.baselines, **accepted}, case=case)
    return text


def _changes(had: Mapping[str, int], has: Mapping[str, int]) -> Iterator[str]:
    for thing, before in had.items():
        if (number := has.get(thing, 0)) < before:
            yield f"{thing} from {before} to {number}" if number else f"no {thing}"
