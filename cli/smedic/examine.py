"""Collect and judge: one connection to each host, and each host judged as its answer arrives."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from smedic.checking import all_checks
from smedic.fanout.choose import transport_for
from smedic.fanout.local import LocalTransport
from smedic.fanout.script import GRACE, Answer, script_for
from smedic.fanout.transport import Ended, Event, Host, Line, Started, Task, Transport
from smedic.findings import TOOL_MISSING, Finding, skip, unknown
from smedic.formats.machine import Machine
from smedic.judge import Verdict, compare, judge
from smedic.probes import PROBES, Unavailable
from smedic.settings.selection import Configured, Selection
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node


@dataclass(frozen=True)
class Examination:
    findings: dict[str, tuple[Finding, ...]]
    this_host: tuple[Finding, ...]


@dataclass
class _Visit:
    host: Host
    node: Node | None
    checks: Configured = ()
    verdict: Verdict = field(default_factory=Verdict)


def examine(
    hosts: Sequence[Host], cluster: Cluster, selection: Selection, progress: Callable[[], None] = lambda: None
) -> Examination:
    settings = selection.settings
    visits = [_plan(host, cluster, selection) for host in hosts]
    for visit in visits:
        if not visit.checks:
            progress()
    _collect(transport_for(settings), visits, settings.probe_timeout, progress, sudo=settings.ssh.sudo)

    verdicts = {visit.host.name: visit.verdict for visit in visits}
    comparing = {name for verdict in verdicts.values() for name in verdict.summaries}
    # The sweeping host is a witness in comparisons, so it is judged by the same checks.
    witness = _Visit(Host("localhost", "localhost"), None)
    if settings.transport != "local" and comparing:
        own = Selection(settings, sorted(comparing)).for_node(witness.host.name)
        witness.checks = tuple((check, values) for check, values in own if not check.needs_gpu)
        _collect(LocalTransport(), [witness], settings.probe_timeout, lambda: None, sudo=False)
    this_host = compare(all_checks().values(), verdicts, witness.verdict)
    return Examination({name: tuple(verdict.findings) for name, verdict in verdicts.items()}, tuple(this_host))


def _plan(host: Host, cluster: Cluster, selection: Selection) -> _Visit:
    node = cluster.nodes.get(host.name)
    visit = _Visit(host, node)
    for check, settings in selection.for_node(host.name, node.partitions if node else ()):
        if node and node.is_off:
            visit.verdict.add(check.name, skip("off", "a FUTURE node" if node.is_future else "powered down"))
        elif node and check.needs_gpu and not node.gpus:
            visit.verdict.add(check.name, skip("no-gpus", "no GPUs in Slurm's Gres"))
        elif node and settings.idle_only and not cluster.is_idle(node):
            visit.verdict.add(check.name, skip("busy", "it has a job, and the check is set to idle nodes only"))
        else:
            visit.checks += ((check, settings),)
    return visit


def _deadlines(visit: _Visit, default: float) -> dict[type, float]:
    """The facts to collect, each once, and how long each may take."""
    deadlines: dict[type, float] = {}
    for check, settings in visit.checks:
        for kind in [*check.probes, *[Machine] * (check.needs_gpu and visit.node is None)]:
            deadlines[kind] = max(deadlines.get(kind, 0), settings.timeout or default)
    return deadlines


def _collect(
    transport: Transport, visits: list[_Visit], timeout: float, progress: Callable[[], None], *, sudo: bool | None
) -> None:
    by_name = {visit.host.name: visit for visit in visits if visit.checks}
    answers = {name: Answer(_deadlines(visit, timeout)) for name, visit in by_name.items()}
    tasks = [
        Task(
            by_name[name].host,
            script_for(tuple(answer.deadlines.items()), sudo),
            max(answer.deadlines.values(), default=0) + GRACE,
        )
        for name, answer in answers.items()
    ]

    def follow(event: Event) -> None:
        match event:
            case Started():
                answers[event.name].asked = event.at
            case Line():
                answers[event.name].add(event)
            case Ended():
                _judge(by_name[event.name], answers.pop(event.name), event)
                progress()

    # Parsing makes thousands of objects a node, and each batch would have the collector walk every imported module.
    gc.freeze()
    gc.set_threshold(20_000)
    transport.run(tasks, follow)


def _judge(visit: _Visit, answer: Answer, ended: Ended) -> None:
    if not answer.frames and (answer.deadlines or not answer.reading):
        if ended.problem:
            visit.verdict.add("ssh", unknown(ended.problem.code, str(ended.problem)))
        else:
            why = answer.last_words or f"no output, exit code {ended.exit_code}"
            visit.verdict.add("ssh", unknown("no-result", f"the probes did not run: {why}"))
        return
    facts = answer.facts() | ({Node: visit.node} if visit.node else {})
    for check, settings in visit.checks:
        if check.needs_gpu and visit.node is None and _has_no_gpu(facts):
            visit.verdict.add(check.name, skip("no-gpus", "no NVIDIA GPU on the PCI bus"))
        else:
            judge(check, facts, settings, visit.verdict)


def _has_no_gpu(facts: dict[type, object]) -> bool:
    """For a host that has no Gres to tell."""
    machine = facts.get(Machine)
    tools = [fact for kind, fact in facts.items() if PROBES.get(kind) and PROBES[kind].needs_gpu and PROBES[kind].tools]
    missing = all(isinstance(fact, Unavailable) and fact.code == TOOL_MISSING for fact in tools)
    return isinstance(machine, Machine) and not machine.gpus and missing
