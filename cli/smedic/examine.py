"""Collect and judge: one connection to each host, and each host judged as its answer arrives."""

import gc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from smedic.checking import Check, all_checks
from smedic.fanout.choose import transport_for
from smedic.fanout.collect import collect
from smedic.fanout.local import LocalTransport
from smedic.fanout.script import Answer
from smedic.fanout.transport import Host, Problem, Transport
from smedic.findings import TOOL_MISSING, Finding, Status, skip, unknown
from smedic.formats.machine import Machine
from smedic.formats.nvidia_smi import NvidiaSmi
from smedic.history.records import Card, Evidence, Observation
from smedic.judge import Verdict, compare, judge
from smedic.policy.hangs import as_failure
from smedic.policy.holds import hold_on
from smedic.probes import PROBES, ClockReading, Output, Unavailable
from smedic.settings.selection import Configured, Selection
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node


@dataclass(frozen=True)
class Examination:
    nodes: dict[str, Observation]
    this_host: tuple[Finding, ...]


@dataclass
class _Visit:
    host: Host
    node: Node | None
    complete: bool = False
    checks: Configured = ()
    verdict: Verdict = field(default_factory=Verdict)
    cards: tuple[Card, ...] = ()
    gpu_tools: dict[str, Finding | None] = field(default_factory=dict)
    evidence: list[Evidence] = field(default_factory=list)

    @property
    def failing(self) -> set[str]:
        return {finding.check for finding in self.verdict.findings if finding.status is Status.FAIL}

    def observation(self) -> Observation:
        evidence = tuple(item for item in self.evidence if self.failing.intersection(item.checks))
        return Observation(tuple(self.verdict.findings), self.complete, self.cards, self.gpu_tools, evidence)


def examine(
    hosts: Sequence[Host], cluster: Cluster, selection: Selection, progress: Callable[[], None] = lambda: None
) -> Examination:
    settings = selection.settings
    visits = [_plan(host, cluster, selection) for host in hosts]
    for visit in visits:
        if not visit.checks:
            progress()
    transport = transport_for(settings)
    # Parsing makes thousands of objects a node, and each batch would have the collector walk every imported module.
    gc.freeze()
    gc.set_threshold(20_000)
    _visit_all(transport, visits, settings.probe_timeout, progress, sudo=settings.ssh.sudo)

    verdicts = {visit.host.name: visit.verdict for visit in visits}
    comparing = {name for verdict in verdicts.values() for name in verdict.summaries}
    # The sweeping host is a witness in comparisons, so it is judged by the same checks.
    witness = _Visit(Host("localhost", "localhost"), None)
    if settings.transport != "local" and comparing:
        own = Selection(settings, sorted(comparing)).for_node(witness.host.name)
        witness.checks = tuple((check, values) for check, values in own if not check.needs_gpu)
        _visit_all(LocalTransport(), [witness], settings.probe_timeout, lambda: None, sudo=False)
    this_host = compare(all_checks().values(), verdicts, witness.verdict)
    return Examination({visit.host.name: visit.observation() for visit in visits}, tuple(this_host))


def _plan(host: Host, cluster: Cluster, selection: Selection) -> _Visit:
    node = cluster.nodes.get(host.name)
    hold = hold_on(node) if node else None
    where = (host.name, node.partitions if node else (), hold.check if hold else None)
    visit = _Visit(host, node, complete=selection.is_complete(*where))
    for check, settings in selection.for_node(*where):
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


def _visit_all(
    transport: Transport, visits: list[_Visit], timeout: float, progress: Callable[[], None], *, sudo: bool | None
) -> None:
    by_name = {visit.host.name: visit for visit in visits if visit.checks}
    wanted = {
        visit.host: {PROBES[kind]: seconds for kind, seconds in _deadlines(visit, timeout).items()}
        for visit in by_name.values()
    }

    def done(name: str, answer: Answer | Problem) -> None:
        if isinstance(answer, Problem):
            by_name[name].verdict.add("ssh", unknown(answer.code, str(answer)))
        else:
            _judge(by_name[name], answer)
        progress()

    collect(transport, wanted, done, sudo=sudo)


def _judge(visit: _Visit, answer: Answer) -> None:
    outputs = {kind: answer.output(probe) for kind, probe in PROBES.items() if probe in answer.deadlines}
    facts = {kind: PROBES[kind].read(got) if isinstance(got, Output) else got for kind, got in outputs.items()}
    facts |= {kind: fact for kind, fact in ((Node, visit.node), (ClockReading, answer.reading)) if fact}
    for check, settings in visit.checks:
        if check.needs_gpu and visit.node is None and _has_no_gpu(facts):
            visit.verdict.add(check.name, skip("no-gpus", "no NVIDIA GPU on the PCI bus"))
        else:
            judge(check, facts, settings, visit.verdict)

    if isinstance(smi := facts.get(NvidiaSmi), NvidiaSmi):
        visit.cards = tuple(Card(gpu.index, gpu.bus_id, gpu.model, gpu.serial, gpu.uuid) for gpu in smi.gpus)
    _keep(visit, outputs, [check for check, _ in visit.checks])


def _keep(visit: _Visit, outputs: Mapping[type, Output | Unavailable], checks: Sequence[Check]) -> None:
    """Which GPU tools hung, and the raw output of the checks that fail or may yet fail in a comparison."""
    suspects = visit.failing | set(visit.verdict.summaries)
    for kind, output in outputs.items():
        probe, users = PROBES[kind], [check.name for check in checks if kind in check.probes]
        if probe.is_gpu_tool:
            hung = isinstance(output, Unavailable) and output.code == "timeout"
            visit.gpu_tools[probe.name] = as_failure(probe, users[0]) if hung else None
        if isinstance(output, Output) and (about := tuple(filter(suspects.__contains__, users))):
            visit.evidence.append(Evidence.of(visit.host.name, probe.name, about, output))


def _has_no_gpu(facts: dict[type, object]) -> bool:
    """For a host that has no Gres to tell."""
    machine = facts.get(Machine)
    tools = [fact for kind, fact in facts.items() if kind in PROBES and PROBES[kind].is_gpu_tool]
    missing = all(isinstance(fact, Unavailable) and fact.code == TOOL_MISSING for fact in tools)
    return isinstance(machine, Machine) and not machine.gpus and missing
