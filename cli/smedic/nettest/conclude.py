"""What a network test's verdict changes: the history, a culprit's hold, and the hold of a node that has passed."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from statistics import median

from smedic.collect.catalogue.selection import Selection
from smedic.context import Context
from smedic.control import power_saving
from smedic.control.act import Plan
from smedic.control.transaction import Transaction
from smedic.model.findings import Finding, Status, most_severe, unknown, worst
from smedic.model.records import Bandwidths, Event, EventKind, Observation
from smedic.model.results import Action, Kind, NodeResult, Withheld
from smedic.nettest.grading import BELOW_FASTEST, spans_blocks
from smedic.nettest.healthy import healthy_for
from smedic.nettest.model import BAD_PATH, NETTEST, NOT_COMPARED, Grade, Judgement
from smedic.nettest.rounds import FEWEST_OF_A_KIND
from smedic.policy.decide import drain_for
from smedic.policy.holds import hold_on, holder
from smedic.policy.nettest import NettestOptions, awaits_a_pass, is_as_slow_as_before, usual_in_a_pair, with_bandwidths
from smedic.policy.requests import Actor, Request
from smedic.policy.returns import why_not_resume
from smedic.slurm.nodes import Node

_STILL_SLOW = "it is below the medians of the test that it failed, and too few good nodes took part to compare it with"


def own(finding: Finding) -> Finding:
    return replace(finding, check=NETTEST, from_nettest=True)


def record(transaction: Transaction, judgement: Judgement, who: str) -> dict[str, tuple[Finding, ...]]:
    """Put the verdict into the history, and return each node's findings. Only a culprit gets a case."""
    now, found = transaction.clock.now(), {}
    unsuspected = {name for name in judgement.paired if not awaits_a_pass(transaction.record(name))}
    has_baseline, may_clear = _has_baseline(judgement, set(judgement.paired)), _has_baseline(judgement, unsuspected)
    good_pairs = [one.nodes for one in judgement.grades if one.is_good and len(one.nodes) == 2]
    for name, findings in judgement.findings.items():
        before, has_passed = transaction.record(name), name in judgement.passed
        pair = judgement.paired.get(name)
        figures = (*_figures(judgement.alone.get(name)), *_figures(pair))
        new = Bandwidths(now, Status.PASS, *figures, size=pair.result.size if pair else None)
        is_slow = is_as_slow_as_before(before, new, is_in_every_pair=all(name in nodes for nodes in good_pairs))
        doubt = None
        if has_passed and awaits_a_pass(before) and not may_clear and is_slow:
            doubt = _STILL_SLOW
        elif has_passed and pair and not has_baseline:
            doubt = _why_in_doubt(pair, judgement, transaction)
        if doubt:
            findings, has_passed = (unknown(NOT_COMPARED, doubt),), False
        found[name] = findings = tuple(map(own, findings))
        status = worst(finding.status for finding in findings)
        if new.alone or new.paired or status is Status.FAIL:
            transaction.update(name, bandwidths=with_bandwidths(before.bandwidths, replace(new, status=status)))
        transaction.tested(name, NETTEST, has_result=status is not Status.UNKNOWN)
        decisive = Status.PASS if has_passed and awaits_a_pass(before) else Status.FAIL
        if seen := tuple(finding for finding in findings if finding.status is decisive):
            transaction.observe(name, Observation(seen, complete=False), now)
        for finding in findings:
            if finding.status in (Status.PASS, Status.WARN) and finding.code != BAD_PATH:
                transaction.note(Event(now, name, EventKind.NETTEST, finding.message, who, NETTEST, finding.code))
    for path in judgement.paths:
        text = f"bad path {' - '.join(path.nodes)}: {path.message}"
        transaction.note(*(Event(now, name, EventKind.NETTEST, text, who, NETTEST, BAD_PATH) for name in path.nodes))
    transaction.save()
    return found


def _has_baseline(judgement: Judgement, among: set[str]) -> bool:
    """Whether the good pairs of these nodes show what is healthy. A node that is in all of them may be slow."""
    pairs = [set(one.nodes) for one in judgement.grades if one.is_good and len(among.intersection(one.nodes)) == 2]
    return bool(pairs) and not set.intersection(*pairs)


def _why_in_doubt(pair: Grade, judgement: Judgement, transaction: Transaction) -> str | None:
    """Hold the pair against the earlier tests of its two nodes or, if they have had none, of like nodes.

    With no such test, a lone pair must be as fast as published, unless the cluster has no third like node.
    """
    busbw, size = pair.result.busbw or 0, pair.result.size
    usual = max(usual_in_a_pair(transaction.record(name), size) for name in pair.nodes)
    members, like = [one for one in judgement.members if one.name in pair.nodes], _like(pair.nodes[0], transaction)
    if spans_blocks(*members):
        return None
    if not usual:
        usual = median([*filter(None, (usual_in_a_pair(transaction.record(name), size) for name in like))] or [0])
    what = f"{' with '.join(pair.nodes)} gives {busbw:.1f} GB/s"
    advice = f"Test at least {FEWEST_OF_A_KIND} nodes together"
    if busbw < BELOW_FASTEST * usual:
        return f"{what}, and pairs gave {usual:.1f} in an earlier test. {advice} to tell which is slow"
    published = healthy_for(pair.result, members[0])
    if len(like) > 2 and not (usual or pair.median or (published and busbw >= BELOW_FASTEST * published.busbw)):
        return f"{what}, and no other pair shows what is healthy. {advice}"
    return None


def _like(name: str, transaction: Transaction) -> list[str]:
    """The nodes with the same partitions, CPUs and GPUs."""

    def make(node: Node) -> object:
        return node.partitions, node.cpus, node.gpus, {card.model for card in transaction.record(node.name).cards}

    nodes = transaction.cluster.nodes
    return [other for other, node in nodes.items() if name in nodes and make(node) == make(nodes[name])]


def _figures(grade: Grade | None) -> tuple[float | None, float | None]:
    if not grade or grade.result.busbw is None:
        return None, grade.median if grade else None
    return round(grade.result.busbw, 1), grade.median and round(grade.median, 1)


def drain_culprits(
    transaction: Transaction, found: Mapping[str, tuple[Finding, ...]], options: NettestOptions
) -> dict[str, NodeResult]:
    """Drain as a sweep would. One that a limit or a pause keeps in service has its case, so a later sweep drains it."""
    cluster, background, controls = transaction.cluster, transaction.background, transaction.controls
    limits = None if options.ignore_limits else transaction.settings.limits
    budget = background.budget(cluster, limits, transaction.clock.now())
    actions: dict[str, Action] = {}
    plans: dict[str, Plan] = {}
    causes = {name: most_severe(findings) for name, findings in found.items()}
    for name in sorted(found, key=lambda name: [-rank for rank in one.gravity] if (one := causes[name]) else []):
        node, cause = cluster.nodes.get(name), causes[name]
        hold = hold_on(node)
        if not node or not cause or name in options.leases:
            actions[name] = Action(Kind.NONE, hold.description if hold else "nothing fails")
        elif silence := controls.silence_on(name, cause):
            actions[name] = Action(Kind.NONE, f"silenced {silence.terms}", withheld=Withheld.SILENCED)
        else:
            request = Request(Actor.SWEEP, options.who, cause=cause, limits=limits)
            actions[name] = drain_for(node, request, cluster, background, budget, is_overtaken=False)
            if actions[name].kind is Kind.DRAIN:
                plans[name] = actions[name], request
    # The only job on a culprit is the test's own, which ends at once.
    actions |= {name: replace(action, waits_for=None) for name, action in transaction.act(plans).items()}
    power_saving.keep(transaction)
    results = {}
    for name, findings in found.items():
        if causes[name]:
            transaction.update(name, action=actions[name])
        silenced = tuple(one for one in findings if one.is_problem and controls.silence_on(name, one))
        results[name] = NodeResult(name, findings, actions[name], holder(cluster.nodes.get(name)), None, silenced)
    return results


def resume_repaired(
    context: Context, results: Mapping[str, NodeResult], names: Collection[str]
) -> dict[str, NodeResult]:
    """The nodes have passed. Check those that are held for a network test, and resume the healthy ones."""
    before = Transaction.read(context)
    nodes = [node for node in before.cluster.nodes.values() if node.name in names]
    nodes = [node for node in nodes if (hold := hold_on(node)) and hold.cause and hold.cause.from_nettest]
    if not nodes:
        return {}
    selection, started = Selection(context.settings), context.clock.now()
    seen = context.examiner.examine(nodes, before.cluster, selection, records=before.state.records).nodes
    with Transaction.open(context, catch_up=True) as transaction:
        actions, plans = {}, {}
        for node in nodes:
            transaction.observe(node.name, replace(seen[node.name], complete=False), started)
            request = Request(Actor.DIAG, context.user, node, findings=seen[node.name].findings)
            now = transaction.cluster.nodes.get(node.name, node)
            if refusal := why_not_resume(now, request, transaction.cluster, transaction.background):
                actions[node.name] = Action(Kind.NONE, f"it stays held: {refusal.why}")
            else:
                plans[node.name] = Action(Kind.RESUME, "it has passed a network test"), request
        actions |= transaction.act(plans)
        power_saving.keep(transaction)
    problems = {name: [finding for finding in seen[name].findings if finding.is_problem] for name in actions}
    return {
        name: replace(results[name], findings=(*results[name].findings, *problems[name]), action=action)
        for name, action in actions.items()
    }
