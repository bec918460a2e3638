"""Collect and judge: one connection to each host, and each host judged as its answer arrives."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial

from smedic.collect.bmc import read_bmcs
from smedic.collect.catalogue.selection import Selection
from smedic.collect.node_check import MORE_TIME, NodeCheck, ProbeRound
from smedic.model.checks import Check, Sample, compare
from smedic.model.findings import Finding
from smedic.model.records import NodeRecord, Observation
from smedic.parsers.bmc import BmcReading
from smedic.policy.identity import KnownIdentities
from smedic.remote.bmc.client import Bmcs
from smedic.remote.client import Remote
from smedic.remote.script import ScriptOutput
from smedic.remote.transport import Host, Problem
from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.cluster import Cluster
from smedic.slurm.job_details import Allocations
from smedic.slurm.nodes import Node
from smedic.util.clock import Clock


@dataclass(frozen=True)
class Examination:
    nodes: dict[str, Observation]
    this_host: tuple[Finding, ...]


@dataclass(frozen=True)
class Examiner:
    slurm: Slurm
    remote: Remote
    bmcs: Bmcs
    clock: Clock

    def examine(
        self,
        hosts: Sequence[Host | Node],
        cluster: Cluster,
        selection: Selection,
        progress: Callable[[], None] = lambda: None,
        records: Mapping[str, NodeRecord] | None = None,
        *,
        is_urgent: bool = False,
    ) -> Examination:
        """Run the selected checks on the hosts. Without the history's `records`, each node is seen for the first time.

        With `is_urgent`, as when a job waits for its prolog, a slow tool gets no more time, and no BMC is asked.
        """
        settings, records = selection.settings, records or {}
        nodes = [NodeCheck.plan(host, cluster, selection, records.get(host.name), self.clock) for host in hosts]
        for node in nodes:
            if not node.is_due(ProbeRound.FIRST):
                progress()
        self._add_allocations(nodes, cluster)
        by_name = {node.host.name: node for node in nodes}

        def take(round: ProbeRound, name: str, answer: ScriptOutput | Problem) -> None:
            by_name[name].take(round, answer)
            if round is ProbeRound.FIRST:
                progress()

        # What a site's check prints must not get into the JSON.
        with redirect_stdout(sys.stderr):
            for round in ProbeRound:
                due = [node for node in nodes if node.is_due(round)]
                if not due or (round is ProbeRound.MORE_TIME and is_urgent):
                    continue
                if round is ProbeRound.MORE_TIME:  # A tool that was killed takes a moment to leave the driver.
                    self.clock.sleep(min(settings.reread_after, settings.probe_timeout / MORE_TIME))
                if round is ProbeRound.SECOND_READING:
                    self.clock.sleep(settings.reread_after)
                wanted = {node.host: node.deadlines(round, settings.probe_timeout) for node in due}
                self.remote.collect(wanted, partial(take, round), sudo=settings.ssh.sudo)
            self._judge_bmcs(nodes, selection, records, is_urgent=is_urgent)
            this_host = self._compare(nodes, cluster, selection, records)
        return Examination({node.host.name: node.observation() for node in nodes}, tuple(this_host))

    def _judge_bmcs(
        self, nodes: list[NodeCheck], selection: Selection, records: Mapping[str, NodeRecord], *, is_urgent: bool
    ) -> None:
        """Ask the BMCs that are due, and all of them for a check that was asked for by name."""
        judged = [node for node in nodes if node.bmc_checks and not is_urgent]
        if not judged:
            return
        interval = 0 if selection.only else selection.settings.bmc.interval
        identities = KnownIdentities(records, {node.host.name: node.identity for node in nodes if node.identity})
        answers = read_bmcs([node.host.name for node in judged if node.is_bmc_due(interval)], self.bmcs, identities)
        for node in judged:
            node.judge_bmc(answers.get(node.host.name, BmcReading(was_asked=False)))

    def _add_allocations(self, nodes: list[NodeCheck], cluster: Cluster) -> None:
        """Only a list of all jobs has them, so Slurm is asked only when some job has less than a whole node."""
        shared = [
            one
            for one in nodes
            if one.node and (jobs := cluster.jobs_on(one.node)) and (len(jobs) > 1 or one.node.state == "MIXED")
            if any(Allocations in check.kinds for check, _ in one.due[ProbeRound.FIRST])
        ]
        if not shared:
            return
        with suppress(SlurmError):
            by_node = self.slurm.allocations(cluster.jobs)
            for one in shared:
                one.facts[Allocations] = by_node.get(one.host.name, Allocations())

    def _compare(
        self, nodes: list[NodeCheck], cluster: Cluster, selection: Selection, records: Mapping[str, NodeRecord]
    ) -> list[Finding]:
        """Run the checks that compare nodes with each other. Returns what they find about this host."""
        settings, verdicts = selection.settings, {node.host.name: node.verdict for node in nodes}
        comparing = sorted({name for verdict in verdicts.values() for name in verdict.summaries})
        # The sweeping host is a witness in comparisons, so it is judged by the same checks.
        witness = NodeCheck(Host("localhost", "localhost"), None, self.clock, self.clock.now())
        if settings.transport != "local" and comparing:
            own = Selection(settings, comparing).for_node(witness.host.name)
            witness.due[ProbeRound.FIRST] = tuple((check, values) for check, values in own if not check.needs_gpu)
        if witness.is_due(ProbeRound.FIRST):
            wanted = {witness.host: witness.deadlines(ProbeRound.FIRST, settings.probe_timeout)}
            self.remote.through("local").collect(wanted, lambda _, got: witness.take(ProbeRound.FIRST, got), sudo=False)

        def stored_samples(check: Check) -> dict[str, Sample]:
            absent = (n for n in cluster.nodes if n not in verdicts or check.name not in verdicts[n].summaries)
            last = {name: records[name].sample_of(check, self.clock.now()) for name in absent if name in records}
            return {name: sample for name, sample in last.items() if sample}

        checks = (selection.checks[name] for name in comparing)
        return [found for check in checks for found in compare(check, verdicts, witness.verdict, stored_samples(check))]
