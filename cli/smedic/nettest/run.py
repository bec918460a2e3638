"""A network test from start to end, for `smedic nettest` and the playbook step. This is the place to start reading.

Like nodes form a batch, and batches take turns: reserve, start a job, measure, record, drain, and give the nodes back.
A culprit is drained while the job still has it. Nothing of a run is stored, so nothing continues one that was killed.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from smedic.context import Context
from smedic.control import guards
from smedic.control.nettest_job import NettestJob, NotStarted, Reserved
from smedic.control.transaction import Transaction
from smedic.model.findings import Finding, skip, unknown
from smedic.model.results import Action, Kind, NodeResult, Report
from smedic.nettest import conclude
from smedic.nettest.measure import Measurement
from smedic.nettest.model import NETTEST, Judgement, Member
from smedic.nettest.rounds import FEWEST_OF_A_KIND, choose_partners
from smedic.policy import nettest as policy
from smedic.policy.due import spoken_for
from smedic.policy.holds import hold_on, holder
from smedic.policy.nettest import NettestBatch, NettestOptions
from smedic.slurm.client import SlurmError
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.slurm.topology import SwitchTopology
from smedic.util.nodesets import fold

GATHER = 60
"""Seconds for which idle nodes wait for busy ones, if they are enough to be tested without them."""
CONTROLLER_TIMEOUT = 120
"""Seconds for which a run that only waits does without Slurm."""
LONGEST_PAUSE = 10
ONE_SWITCH = 32
"""The most like nodes that are taken to share a switch, where Slurm has no topology."""
ROUNDS = 10
"""A test is expected to end within this many times `nettest.timeout`."""


class Stopped(Exception):
    """The `watch` of a run raises this to end it early."""


class Nettest:
    def __init__(self, context: Context, names: Sequence[str], options: NettestOptions) -> None:
        self.context, self.names, self.options = context, names, options
        self.slurm, self.clock, self.began = context.slurm, context.clock, context.clock.now()
        self.results: dict[str, NodeResult] = {}
        self.judgements: list[Judgement] = []
        self.without_peers: set[str] = set()
        """The nodes of which the cluster has no other of the kind."""
        self._watch: Callable[[], None] = lambda: None
        self._cluster, self._topology = Cluster(), SwitchTopology()
        self._awaited: Reserved | None = None
        self._idle_since: dict[str, float] = {}
        self._testing, self._waiting = "", ""
        self._troubles: dict[Finding, None] = {}

    @property
    def progress(self) -> str:
        return "; ".join(filter(None, [self._testing, self._waiting]))

    @property
    def judgement(self) -> Judgement:
        """Those of all batches as one."""
        return Judgement(
            tuple({member.name: member for one in self.judgements for member in one.members}.values()),
            {name: result.findings for name, result in self.results.items()},
            frozenset(name for one in self.judgements for name in one.passed),
            tuple(path for one in self.judgements for path in one.paths),
            tuple(note for one in self.judgements for note in one.notes),
            tuple(grade for one in self.judgements for grade in one.grades),
            {name: one.alone[name] for one in self.judgements for name in one.findings if name in one.alone},
            {name: one.paired[name] for one in self.judgements for name in one.findings if name in one.paired},
        )

    def complete(self, watch: Callable[[], None]) -> Report:
        """`watch` is called several times a second."""
        self._watch = watch
        guards.tend(Transaction.read(self.context), self.names)
        self._topology = self.slurm.topology()
        try:
            self._test_all()
        except (Stopped, SlurmError) as error:
            why = unknown("stopped" if isinstance(error, Stopped) else policy.NOT_READY, str(error))
            for name in self._pending:
                self._leave_out(name, why)
        finally:
            if self._awaited:
                self._awaited.end()
        results = tuple(self.results[name] for name in self.names)
        return Report(results, this_host=tuple(self._troubles), seconds=self.clock.now() - self.began)

    @property
    def _pending(self) -> list[str]:
        return [name for name in self.names if name not in self.results]

    def _test_all(self) -> None:
        pause, last_read = 0.5, self.clock.uptime()
        while self._pending:
            try:
                has_tested, last_read = self._test_next(), self.clock.uptime()
            except SlurmError:
                if not self._awaited or self._testing or self.clock.uptime() > last_read + CONTROLLER_TIMEOUT:
                    raise
                has_tested = False
            pause = 0.5 if has_tested else min(1.2 * pause, LONGEST_PAUSE)
            for _ in range(round(4 * pause) if self._pending and not has_tested else 0):
                self._tick()
                self.clock.sleep(0.25)

    def _test_next(self) -> bool:
        """Test a batch, if one is ready."""
        self._tick()
        with ExitStack() as stack:
            with Transaction.open(self.context) as transaction:
                batch, partners = self._choose(transaction)
                if not batch:
                    self._await_busy(transaction, but_for=())
                    return False
                batch = replace(batch, nodes=(*batch.nodes, *partners))
                job = NettestJob(self.context, batch, self._tick, self.options.reserved_for)
                stack.callback(job.end)
                members = self._start(job, transaction, {node.name for node in partners})
                self._await_busy(transaction, but_for={member.name for member in members})
            if members:
                self._test(job, members, {one.name: policy.model_of(transaction.record(one.name)) for one in members})
        self._testing = ""
        tested = [one.name for one in members if not one.is_partner and one.name not in self.options.leases]
        if passed := [name for name in tested if name in self.judgements[-1].passed and self.results[name].held_by]:
            self.results |= conclude.resume_repaired(self.context, self.results, passed)
        return bool(members)

    def _read(self, transaction: Transaction) -> Cluster:
        self._cluster = self.slurm.cluster()
        transaction.catch_up(self._cluster)
        self._troubles |= dict.fromkeys(transaction.findings)
        return self._cluster

    def _choose(self, transaction: Transaction) -> tuple[NettestBatch | None, list[Node]]:
        """The idle nodes of the first batch that is ready, and their partners."""
        cluster, now = self._read(transaction), self.clock.uptime()
        nodes = [cluster.nodes[name] for name in self._pending if self._may_take(name, transaction)]
        batches = list(policy.batches(nodes, self._topology, self.slurm.partitions())) if nodes else []
        for name in sorted(set(self._pending).difference(node.name for batch in batches for node in batch.nodes)):
            self._give_up(name, "it is in no partition that is up", transaction)
        self._idle_since = {node.name: self._idle_since.get(node.name, now) for node in nodes if cluster.is_idle(node)}
        for whole in batches:
            batch = replace(whole, nodes=tuple(node for node in whole.nodes if node.name in self._idle_since))
            is_whole = len(batch.nodes) == len(whole.nodes)
            if not is_whole and not any(now - self._idle_since[node.name] > GATHER for node in batch.nodes):
                continue
            peers = policy.peers_of(batch, cluster, transaction.background, self._topology)
            partners = self._partners(batch, peers, transaction, is_part=not is_whole or bool(self.judgements))
            size = len(batch.nodes) + len(partners)
            if size == 1 and not peers:
                self.without_peers.add(batch.nodes[0].name)
            elif size == 1 and self.options.adds_partners:
                self._leave_out(batch.nodes[0].name, skip(policy.NO_PARTNER, "no like node is free to be its partner"))
                continue
            if is_whole or size >= FEWEST_OF_A_KIND:
                return batch, partners
        return None, []

    def _may_take(self, name: str, transaction: Transaction) -> bool:
        """If not, the node gets its result."""
        cluster, own = transaction.cluster, [self._awaited.name] if self._awaited else []
        if not (node := cluster.nodes.get(name)):
            why: Finding | None = unknown("not-tested", "Slurm no longer has it")
        else:
            why = policy.why_not_take(node, cluster, transaction.background, self.options, own)
            why = why or (None if self.options.wait or cluster.is_idle(node) else policy.BUSY)
        if why:
            self._leave_out(name, why)
        return not why

    def _partners(
        self, batch: NettestBatch, peers: Sequence[Node], transaction: Transaction, *, is_part: bool
    ) -> list[Node]:
        """Free nodes that no job or reservation is about to need."""
        cluster, options = transaction.cluster, self.options
        is_awaited = is_part and options.wait
        if not (options.adds_partners or is_awaited or len(batch.nodes) == 1 or any(map(hold_on, batch.nodes))):
            return []
        shared = {name for node in batch.nodes if (name := cluster.maintenance.get(node.name))}
        free = [one for one in peers if policy.may_be_a_partner(one, cluster, transaction.background, options, shared)]
        if not free:
            return []
        until = cluster.at + ROUNDS * transaction.settings.nettest.timeout
        reservations = [one for one in self.slurm.reservations() if one.name not in shared]
        taken = spoken_for(self.slurm.queue(), reservations, cluster.at, until)
        candidates = [self._member(node, is_partner=True) for node in free if node.name not in taken]
        chosen = choose_partners([self._member(node, is_partner=False) for node in batch.nodes], candidates)
        room = min(len(chosen), batch.partition.max_nodes - len(batch.nodes))
        return [cluster.nodes[member.name] for member in chosen[: int(room)]]

    def _member(self, node: Node, *, is_partner: bool) -> Member:
        switch, in_block = self._topology.leaves.get(node.name), self._topology.kind == "block"
        may_be_cut_off = not switch and sum(one.gpus == node.gpus for one in self._cluster.nodes.values()) > ONE_SWITCH
        return Member(node.name, "", switch, may_be_cut_off, in_block, node.gpus, is_partner=is_partner)

    def _start(self, job: NettestJob, transaction: Transaction, partners: set[str]) -> list[Member]:
        """Start the job on the nodes that have not changed. A job may have landed just before the reservation."""
        cluster = self._read(transaction)
        nodes = [cluster.nodes[node.name] for node in job.batch.nodes if _is_as_before(node, cluster)]
        targets = [node.name for node in nodes if node.name not in partners]
        if not targets or len(nodes) == 1 < len(job.batch.nodes):  # The batch is chosen anew.
            return []
        try:
            job.start(transaction, [node.name for node in nodes])
        except NotStarted as error:
            for name in targets:
                self._give_up(name, f"its job did not start: {error}", transaction)
            return []
        return [self._member(node, is_partner=node.name in partners) for node in nodes]

    def _test(self, job: NettestJob, members: Sequence[Member], models: dict[str, str | None]) -> None:
        who = fold(member.name for member in members if not member.is_partner)
        if partners := [member.name for member in members if member.is_partner]:
            who += f" with {fold(partners)}"

        def say(what: str) -> None:
            self._testing = f"{who}: {what}"
            self._tick()

        measurement = Measurement(job, members, say)
        judgement = measurement.complete(models)
        with suppress(Stopped, SlurmError):  # The verdict stands without it.
            judgement = measurement.locate(judgement)
        self.judgements.append(judgement)
        with Transaction.open(self.context) as transaction:
            try:
                self._read(transaction)
            except SlurmError:  # A culprit still gets its case, and a sweep drains it.
                transaction.cluster = self._cluster
            found = conclude.record(transaction, judgement, self.options.who)
            self.results |= conclude.drain_culprits(transaction, found, self.options)
        self._troubles |= dict.fromkeys(transaction.findings)

    def _await_busy(self, transaction: Transaction, but_for: Collection[str]) -> None:
        """With `wait`, keep new jobs off the nodes that are still to be tested, as far as the limits allow."""
        cluster, before = transaction.cluster, self._awaited
        nodes = [cluster.nodes[name] for name in self._pending if self.options.wait and name not in but_for]
        limits = None if self.options.ignore_limits else transaction.settings.limits
        idle = {node.name for node in nodes if cluster.is_idle(node)}
        busy = [node for node in nodes if node.name not in idle]
        wanted = idle | {node.name for node in policy.to_await(busy, before.nodes if before else (), cluster, limits)}
        if not before or wanted != before.nodes or before.name not in cluster.nettests.values():
            self._awaited = Reserved(self.context, wanted, self.options.reserved_for) if wanted else None
            if before:
                before.end()
        groups = {
            "idle and reserved": idle,
            "reserved, and busy": wanted - idle,
            "queued (limits.holds_per_partition)": {node.name for node in nodes} - wanted,
        }
        self._waiting = "; ".join(f"{fold(names)} {state}" for state, names in groups.items() if names)

    def _leave_out(self, name: str, why: Finding) -> None:
        node = self._cluster.nodes.get(name)
        hold = hold_on(node)
        action = Action(Kind.NONE, hold.description if hold else why.message)
        self.results[name] = NodeResult(name, (conclude.own(why),), action, holder(node))

    def _give_up(self, name: str, why: str, transaction: Transaction) -> None:
        """The attempt is recorded, so that `--due` takes other nodes next time."""
        transaction.tested(name, NETTEST, has_result=False)
        self._leave_out(name, unknown("not-tested", why))

    def _tick(self) -> None:
        if self._awaited:
            self._awaited.renew()
        self._watch()


def _is_as_before(node: Node, cluster: Cluster) -> bool:
    now = cluster.nodes.get(node.name)
    return now is not None and cluster.is_idle(now) and hold_on(now) == hold_on(node)
