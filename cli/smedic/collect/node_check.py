"""One host in one examination: which checks it gets, what they need from it, and what they make of its answer.

A GPU tool that times out gets a second try, three times as long. In persistence mode it gets that only before it would
fail as hung.

Scheduled sweeps, `resume` and playbooks record the hardware that a node is expected to have.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from smedic.checks.bmc import LastReading
from smedic.collect.bmc import identity_in
from smedic.collect.catalogue.selection import Configured, Selection
from smedic.collect.prologs import DIAGNOSTIC, diagnostic_unless_in, why_left_out
from smedic.model.cases import Card
from smedic.model.checks import Baseline, Check, Counters, Facts, Verdict, crashed, judge
from smedic.model.findings import RESERVED, SSH, TIMED_OUT, TOOL_MISSING, Finding, Status, skip, unknown
from smedic.model.labels import HAS_A_JOB, HAS_NO_GPUS, POWERED_DOWN
from smedic.model.probes import PROBES, ClockReading, Output, Probe, Replies, Unavailable, facts_in, plain_probe
from smedic.model.records import Evidence, NodeRecord, Observation
from smedic.parsers.bmc import BmcReading
from smedic.parsers.dcgm import Diagnostic
from smedic.parsers.identity import Identity
from smedic.parsers.machine import Machine
from smedic.parsers.nvidia_smi import DriverError, NvidiaSmi
from smedic.parsers.nvidia_smi.gpus import Gpu
from smedic.policy.holds import hold_on
from smedic.policy.tracking import HUNG_SWEEPS, after_second_reading, hang_failure, while_settling
from smedic.remote.bmc import BmcError, LoginError
from smedic.remote.script import ScriptOutput
from smedic.remote.transport import Host, Problem
from smedic.settings.values import CheckSettings
from smedic.slurm.cluster import Cluster
from smedic.slurm.job_details import Idle
from smedic.slurm.nodes import Node
from smedic.util.clock import Clock
from smedic.util.grouping import grouped

Outputs = Mapping[Probe, Output | Unavailable]
STILL_RUNS = skip(RESERVED, "a command of smedic's still runs there")
MORE_TIME = 3
"""Times its usual deadline."""
ONLY_AMD = skip(HAS_NO_GPUS, "its GPUs are AMD's, and this check is for NVIDIA's")
_NO_GRES = skip(HAS_NO_GPUS, "no GPUs in Slurm's Gres")
_NO_BMC = skip("no-input", "the settings give it no BMC with sensors")
_OFF, _FUTURE = skip(POWERED_DOWN, "powered down"), skip(POWERED_DOWN, "a FUTURE node")
_BUSY = skip(HAS_A_JOB, "it has a job, and the check is for idle nodes only")


class ProbeRound(Enum):
    """A host that gives cause gets some of its checks again. The rounds come in this order."""

    FIRST = auto()
    UNLISTED_GPUS = auto()
    """Its bus has GPUs that Slurm does not list."""
    MORE_TIME = auto()
    """A GPU tool did not finish. Without persistence mode, a healthy driver can take a minute to start."""
    SECOND_READING = auto()


@dataclass
class NodeCheck:
    host: Host
    node: Node | None
    clock: Clock
    started: float
    record: NodeRecord | None = None
    complete: bool = False
    idle_at: float | None = None
    """When Slurm showed it with no job, if it did."""
    settle_time: float = 0
    due: dict[ProbeRound, Configured] = field(default_factory=lambda: defaultdict(tuple))
    """The checks for each round."""
    unlisted: Configured = ()
    """The GPU checks of a node on which nothing says that it has GPUs. They wait for the scan of its bus."""
    has_bmc: bool = False
    bmc_checks: Configured = ()
    """They are judged last, and also if the node is silent."""
    commands: dict[str, list[Probe]] = field(default_factory=dict)
    """By check, those that come from its settings."""
    careful_diagnostic: Probe | None = None
    """It takes the place of the diagnostic's probe where a site's prolog or epilog may start meanwhile."""
    facts: dict[type, object] = field(default_factory=dict)
    """Those that are not the node's own to tell."""
    verdict: Verdict = field(default_factory=Verdict)
    cards: tuple[Card, ...] = ()
    gpu_tools: dict[str, Finding | None] = field(default_factory=dict)
    evidence: dict[Probe, Evidence] = field(default_factory=dict)
    reading: ClockReading | None = None
    boot: str | None = None
    uptime: float | None = None
    identity: Identity | None = None

    @classmethod
    def plan(
        cls, target: Host | Node, cluster: Cluster, selection: Selection, record: NodeRecord | None, clock: Clock
    ) -> "NodeCheck":
        host, node = Host(target.name, target.address), cluster.nodes.get(target.name)
        hold = hold_on(node)
        where = (host.name, node.partitions if node else (), hold.check if hold else None)
        idle_at = cluster.at if node and cluster.is_idle(node) else None
        is_complete, settle_time = selection.is_complete(*where), selection.settings.settle_time
        planned = cls(host, node, clock, clock.now(), record, is_complete, idle_at, settle_time)
        planned.has_bmc = selection.settings.bmc.of(host.name).has_sensors
        lease = hold and hold.lease_at(cluster.at)
        gpus = selection.gpus_on(node) if node else None
        needs_scan = node is not None and gpus is None and not _has_had_gpus(record, selection)
        for check, settings in selection.for_node(*where):
            if node and node.is_off:
                planned.verdict.add(check.name, _FUTURE if node.is_future else _OFF)
            elif lease and lease.id not in selection.leases:
                planned.verdict.add(check.name, skip(RESERVED, f"reserved for {lease.description}"))
            elif host.name in cluster.guarded and not (hold and hold.lease and hold.lease.id in selection.leases):
                planned.verdict.add(check.name, STILL_RUNS)
            elif check.needs_gpu and gpus == 0:
                planned.verdict.add(check.name, _NO_GRES)
            elif node and settings.idle_only and not idle_at:
                planned.verdict.add(check.name, _NO_GRES if check.needs_gpu and needs_scan else _BUSY)
            elif BmcReading in check.kinds and not planned.has_bmc:
                planned.verdict.add(check.name, _NO_BMC)
            elif BmcReading in check.kinds:
                planned.bmc_checks += ((check, settings),)
            elif planned._prepare(check, settings):
                if check.needs_gpu and needs_scan:
                    planned.unlisted += ((check, settings),)
                    planned.verdict.add(check.name, _NO_GRES)
                else:
                    planned.due[ProbeRound.FIRST] += ((check, settings),)
        can_get_no_job = node and hold and idle_at and not node.is_rebooting
        if node and cluster.site_scripts and not can_get_no_job:
            users = (one for one in selection.for_node(*where) if Diagnostic in one[0].kinds)
            if not any(selection.is_asked_for(*one) for one in users):
                planned.careful_diagnostic = diagnostic_unless_in(cluster.site_scripts)
        return planned

    def _prepare(self, check: Check, settings: CheckSettings) -> bool:
        try:
            self.commands[check.name] = [plain_probe(*command) for command in settings.commands().items()]
        except Exception as error:
            self.verdict.add(check.name, crashed(error))
        return check.name in self.commands

    def deadlines(self, round: ProbeRound, default: float) -> dict[Probe, float]:
        """The probes to run, each once, and how long each may take."""
        deadlines = {PROBES[Machine]: default} if round is ProbeRound.FIRST and self.unlisted else {}
        if round is ProbeRound.FIRST and self.has_bmc:
            deadlines[PROBES[Identity]] = default
        for check, settings in self.due[round]:
            seconds = settings.timeout or default
            for probe in (*self._probes_of(check), *([PROBES[Machine]] if check.needs_gpu else ())):
                is_slow = probe.is_gpu_tool and bool(self.due[ProbeRound.MORE_TIME])
                deadlines[probe] = max(deadlines.get(probe, 0), MORE_TIME * seconds if is_slow else seconds)
        if self.careful_diagnostic and DIAGNOSTIC in deadlines:
            deadlines[self.careful_diagnostic] = deadlines.pop(DIAGNOSTIC)
        return deadlines

    def is_due(self, round: ProbeRound) -> bool:
        return bool(self.due[round] or (round is ProbeRound.FIRST and (self.unlisted or self.bmc_checks)))

    def _probes_of(self, check: Check) -> tuple[Probe, ...]:
        return *check.probes.values(), *self.commands.get(check.name, ())

    def take(self, round: ProbeRound, answer: ScriptOutput | Problem) -> None:
        if round is ProbeRound.SECOND_READING:
            self._confirm(answer)
        elif isinstance(answer, Problem):
            self.verdict.add(SSH, unknown(answer.code, str(answer)))
        else:
            self._judge_round(round, answer)

    def _judge_round(self, round: ProbeRound, answer: ScriptOutput) -> None:
        if round is ProbeRound.FIRST:
            self.reading, self.boot, self.uptime = answer.reading, answer.boot, answer.uptime
            self.identity = identity_in(answer)
        checks = self.due[round]
        for check, _ in checks:
            self.verdict.forget(check.name)
        outputs, facts = self._judge(checks, answer, self.verdict)
        if isinstance(smi := facts.get(NvidiaSmi), NvidiaSmi):
            self.cards = tuple(map(_card, smi.gpus))
        self._keep_evidence(checks, outputs)
        if round is ProbeRound.FIRST and isinstance(machine := facts.get(Machine), Machine) and machine.gpus:
            self.due[ProbeRound.UNLISTED_GPUS] = self.unlisted
        if round is not ProbeRound.MORE_TIME:
            self.due[ProbeRound.MORE_TIME] += tuple(one for one in checks if self._needs_more_time(one[0], outputs))
        self._note_hangs(round, checks, outputs)
        passing = {finding.check for finding in self._settled_findings() if finding.read_twice}
        judged = (*self.due[ProbeRound.FIRST], *self.due[ProbeRound.UNLISTED_GPUS])
        self.due[ProbeRound.SECOND_READING] = tuple(one for one in judged if one[0].name in passing)

    def _judge(self, checks: Configured, answer: ScriptOutput, verdict: Verdict) -> tuple[Outputs, Facts]:
        outputs = {probe: answer.output(probe) for probe in answer.deadlines}
        if self.careful_diagnostic and self.careful_diagnostic in outputs:
            outputs[DIAGNOSTIC] = outputs.pop(self.careful_diagnostic)
        facts = self.facts | {Node: self.node, ClockReading: answer.reading} | facts_in(outputs)
        if self.node and self.idle_at:
            since = self.idle_at - (self.node.last_busy or 0)
            facts[Idle] = Idle(max(since, 0), self.clock.now() - self.idle_at)
        no_gpus = why_no_gpus(facts, in_slurm=self.node is not None, is_unlisted=bool(self.unlisted))
        for check, settings in checks:
            if check.needs_gpu and no_gpus:
                verdict.add(check.name, no_gpus)
                continue
            if Diagnostic in check.kinds and (left_out := why_left_out(outputs[DIAGNOSTIC])):
                verdict.add(check.name, left_out)
                continue
            if commands := self.commands.get(check.name):
                facts[Replies] = Replies((probe.name, outputs[probe]) for probe in commands)
            memories = self._memories_of(check)
            judge(check, facts | memories, settings, verdict)
            if Baseline in check.kinds and Baseline not in memories:
                verdict.by_check[check.name] = [self._as_held(finding) for finding in verdict.by_check[check.name]]
            facts.pop(Replies, None)
        return outputs, facts

    def is_bmc_due(self, interval: float) -> bool:
        """Whether its last reading is old, or something has happened since that the BMC may know about."""
        samples = (self.record.sample_of(check, self.started) for check, _ in self.bmc_checks if self.record)
        last = next((sample for sample in samples if isinstance(sample, LastReading)), None)
        if not (self.record and last) or last.age >= interval or last.hot or last.has_failed or last.repaired:
            return True
        has_booted = self.uptime is not None and self.uptime < last.age
        return has_booted or bool(_troubles(self.verdict.findings) - _troubles(self.record.findings))

    def judge_bmc(self, answer: BmcReading | BmcError) -> None:
        reading = BmcReading(trouble=str(answer)) if isinstance(answer, BmcError) else answer
        reading = replace(reading, at=self.started)
        for check, settings in self.bmc_checks:
            judge(check, {BmcReading: reading, Node: self.node} | self._memories_of(check), settings, self.verdict)
            if isinstance(answer, LoginError):  # That took no time, so the next sweep need not wait for the interval.
                self.verdict.samples.pop(check.name, None)

    def _as_held(self, finding: Finding) -> Finding:
        """Turn a warning back into the failure that the node is held for.

        With the history lost, only the hold shows that the node had what it lacks.
        """
        hold = hold_on(self.node)
        if hold and hold.ours and hold.label == finding.label and finding.is_a_loss:
            return replace(finding, status=Status.FAIL, remedy=finding.remedy or hold.remedy)
        return finding

    def _memories_of(self, check: Check) -> dict[type, object]:
        memories: dict[type, object] = {}
        if self.record and (had := self.record.baselines.get(check.name)) is not None:
            memories[Baseline] = Baseline(had)
        if self.record and check.sample_class and (sample := self.record.sample_of(check, self.started)):
            # Links drop and count errors while they are trained, so counting starts once the node has settled.
            is_early = self.uptime is not None and self.uptime - sample.age < self.settle_time
            memories[check.sample_class] = None if is_early and isinstance(sample, Counters) else sample
        return memories

    def _confirm(self, answer: ScriptOutput | Problem) -> None:
        checks, second = self.due[ProbeRound.SECOND_READING], Verdict()
        if not isinstance(answer, Problem):
            self._judge(checks, answer, second)
        for check, _ in checks:
            first, again = self.verdict.by_check[check.name], [f for f in second.findings if f.check == check.name]
            self.verdict.by_check[check.name] = list(after_second_reading(first, again))
            self.verdict.baselines.pop(check.name, None)  # What was missing for a moment is still expected.

    def _needs_more_time(self, check: Check, outputs: Outputs) -> bool:
        """Whether a GPU tool that timed out gets a longer try.

        A driver in persistence mode has no reason to be slow, so it gets one only just before it would fail.
        """
        slow = [probe for probe in check.probes.values() if probe.is_gpu_tool and _timed_out(outputs[probe])]
        if not slow or not (record := self.record):
            return bool(slow)
        is_warm = bool(cards := record.shown.cards) and all(card.persistence for card in cards)
        return any(not is_warm or record.hangs.get(probe.tools[0], 0) + 1 >= HUNG_SWEEPS for probe in slow)

    def _note_hangs(self, round: ProbeRound, checks: Configured, outputs: Outputs) -> None:
        """Note each GPU tool whose probes have all timed out. The failure goes to the first check that used it."""
        asked: dict[str, dict[Probe, str]] = defaultdict(dict)
        for check, _ in checks:
            for probe in check.probes.values():
                if probe.is_gpu_tool:
                    asked[probe.tools[0]].setdefault(probe, check.name)
        for tool, users in asked.items():
            if not all(_timed_out(outputs[probe]) for probe in users):
                self.gpu_tools[tool] = None
            elif round is not ProbeRound.MORE_TIME:
                self.gpu_tools[tool] = hang_failure(*next(iter(users.items())))

    def _keep_evidence(self, checks: Configured, outputs: Outputs) -> None:
        """Keep the raw output of the checks that fail, or may yet fail in a comparison.

        A sample is its own evidence.
        """
        suspects = _failing(self.verdict.findings) | self.verdict.summaries.keys() - self.verdict.samples.keys()
        suspected = (check for check, _ in checks if check.name in suspects)
        users = grouped((probe, check.name) for check in suspected for probe in self._probes_of(check))
        for probe, names in users.items():
            if isinstance(output := outputs[probe], Output):
                earlier = self.evidence[probe].checks if probe in self.evidence else ()
                self.evidence[probe] = Evidence.of(self.host.name, probe.name, (*earlier, *names), output)

    @property
    def _is_settling(self) -> bool:
        """While it settles, no hardware is recorded as expected. A node without procps's `uptime` is never settling."""
        return self.uptime is not None and self.uptime < self.settle_time

    def _settled_findings(self) -> list[Finding]:
        findings = self.verdict.findings
        return [while_settling(finding, self.uptime or 0) for finding in findings] if self._is_settling else findings

    def observation(self) -> Observation:
        findings = self._settled_findings()
        failing = _failing(findings)
        return Observation(
            tuple(findings),
            self.complete,
            self.cards,
            self.gpu_tools,
            tuple(item for item in self.evidence.values() if failing.intersection(item.checks)),
            {check: sample.keep(self.started) for check, sample in self.verdict.samples.items()},
            tuple(self.verdict.logged),
            self.reading.answered if self.reading else None,
            self.reading.asked - self.reading.node if self.reading else None,
            self.boot,
            {} if self._is_settling else {check: dict(has) for check, has in self.verdict.baselines.items()},
            self.identity,
        )


def why_no_gpus(facts: Facts, *, in_slurm: bool, is_unlisted: bool) -> Finding | None:
    """Why NVIDIA's checks do not apply, by what the PCI bus and the tools show. `is_unlisted`: Gres has no GPU."""
    machine, smi = facts.get(Machine), facts.get(NvidiaSmi)
    if isinstance(machine, Machine) and not machine.gpus:
        if machine.amd_gpus:
            return ONLY_AMD
        if not in_slurm and _lacks_gpu_tools(facts):
            return skip(HAS_NO_GPUS, "no NVIDIA GPU on the PCI bus")
    # A node may have a display card that no job needs and no driver serves.
    is_for_display = isinstance(machine, Machine) and not machine.compute_gpus
    has_no_driver = isinstance(smi, NvidiaSmi) and smi.error in (DriverError.NOT_LOADED, DriverError.NO_LIBRARY)
    if is_unlisted and (_lacks_gpu_tools(facts) or (is_for_display and has_no_driver)):
        return skip(HAS_NO_GPUS, "no GPUs in Slurm's Gres, and no driver for those on the PCI bus")
    return None


def _lacks_gpu_tools(facts: Facts) -> bool:
    tools = [kind for kind in facts if kind in PROBES and PROBES[kind].is_gpu_tool]
    telling = [facts[kind] for kind in [kind for kind in tools if PROBES[kind].required] or tools]
    return all(isinstance(fact, Unavailable) and fact.code == TOOL_MISSING for fact in telling)


def _has_had_gpus(record: NodeRecord | None, selection: Selection) -> bool:
    known = (name for name, had in record.baselines.items() if had and name in selection.checks) if record else ()
    return any(selection.checks[name].needs_gpu for name in known)


def _failing(findings: Sequence[Finding]) -> set[str]:
    return {finding.check for finding in findings if finding.status is Status.FAIL}


def _troubles(findings: Sequence[Finding]) -> set[str]:
    return {finding.label for finding in findings if finding.status is Status.FAIL or finding.is_unreachable}


def _card(gpu: Gpu) -> Card:
    names = (gpu.bus_id, gpu.model, gpu.serial, gpu.uuid)
    return Card(gpu.index, *names, memory_mib=gpu.memory_mib, minor=gpu.minor, persistence=gpu.persistence)


def _timed_out(output: Output | Unavailable) -> bool:
    return isinstance(output, Unavailable) and output.code == TIMED_OUT
