"""The one engine for long work on held nodes. It works in rounds:

1. Take the history's lock, and read Slurm.
2. Advance each repair until it waits or needs its node. `advance.py` does that for playbooks, `diag.py` for `diag`.
3. Store where each repair stands, and release the lock.
4. Carry out the requests, on all nodes at once. Each answer goes to its repair in the next round.

A network test is the one request that takes minutes. The rounds go on meanwhile, without the nodes that it tests.

It can be killed at any point, because nothing is requested before it is stored, and a request can be made twice.

Each round reads the whole cluster afresh. On a large one, `pace.py` makes the rounds rarer while commands run.
"""

import signal
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from smedic.collect.bmc import read_facts
from smedic.collect.catalogue.selection import Selection
from smedic.context import Context
from smedic.control import guards
from smedic.control.power_cycles import turn_on_again
from smedic.control.transaction import Transaction
from smedic.history.repairs import Repair, Stage
from smedic.model.probes import Output
from smedic.model.records import Observation
from smedic.nettest.run import Nettest
from smedic.nettest.tools import search_probe, tools_in
from smedic.policy.dead_nodes import why_not_given_up
from smedic.policy.nettest import RESERVED_FOR, NettestOptions
from smedic.remote.bmc import Bmc, PowerState
from smedic.remote.bmc.power import turn_and_confirm
from smedic.remote.detached import STOPPING, CommandState, JobGuard, Reply
from smedic.remote.transport import Host
from smedic.repair.check_phases import allow_for_settling
from smedic.repair.network_phases import keep_lease_during_test
from smedic.repair.pace import LockShare
from smedic.repair.step_context import (
    Answer,
    BmcRequest,
    Examine,
    Failed,
    NetworkRequest,
    NetworkResult,
    Pack,
    RemoteRequest,
    Send,
    StepContext,
    Waiting,
)
from smedic.repair.transaction import RepairTransaction
from smedic.slurm.client import SlurmError
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError
from smedic.util.files import make_folder
from smedic.util.grouping import grouped
from smedic.util.processes import is_alive, living_name

SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 15
BUNDLES_A_ROUND = 4
"""They are made one by one, and the other nodes must not wait long."""

Watch = Callable[[list[tuple[str, str]]], None]
"""It is called before and after each round's requests, with the new lines of progress by node."""
Next = RemoteRequest | Waiting | None
"""What a repair needs to go on. None once it has ended."""


@dataclass
class Interrupt:
    raises: bool = False
    happened: bool = False

    def raise_again(self) -> None:
        """Pydantic's core drops a KeyboardInterrupt that arrives while it builds a validator."""
        if self.happened and self.raises:
            raise KeyboardInterrupt


@contextmanager
def raising_interrupt() -> Iterator[Interrupt]:
    """Ctrl-C raises KeyboardInterrupt as usual. It is also noted, so that it cannot get lost."""
    interrupt, before = Interrupt(raises=True), signal.getsignal(signal.SIGINT)

    def note(*_: object) -> None:
        interrupt.happened = True
        raise KeyboardInterrupt

    if before is signal.default_int_handler:  # A shell has its background jobs ignore it.
        signal.signal(signal.SIGINT, note)
    try:
        yield interrupt
    finally:
        signal.signal(signal.SIGINT, before)


def deferred_interrupt() -> Interrupt:
    """From now on Ctrl-C, SIGTERM and a closed terminal are only noted. A second Ctrl-C kills."""
    interrupt = Interrupt()

    def note(*_: object) -> None:
        interrupt.happened = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, note)
    return interrupt


class Procedure(Protocol):
    """What a runner takes its nodes through."""

    @property
    def controller_timeout(self) -> float:
        """Seconds for which the controller may be away before the run gives up."""

    def open(self) -> AbstractContextManager[RepairTransaction]:
        """Take the lock, read Slurm, and load the repairs."""

    def advance(self, steps: Sequence[StepContext]) -> Mapping[str, Next]:
        """Take each repair as far as it goes without a connection."""

    def still_holds(self, repair: Repair, node: Node) -> bool:
        """Whether the node is still under the hold that the repair relies on."""


@dataclass(frozen=True)
class Pending:
    """A request of the last round. Its answer counts only while the repair is at the same `position`."""

    position: tuple[object, ...]
    request: RemoteRequest
    made: float
    answer: Answer | None

    @property
    def result(self) -> Reply | None:
        """The answer, if it is a command's last. Any other answer goes stale."""
        return self.answer if isinstance(self.answer, Reply) and self.answer.is_final else None

    @property
    def only_waits(self) -> bool:
        """Whether the command still runs, or its node is silent, as in a reboot."""
        return isinstance(self.answer, Reply) and self.answer.state in (CommandState.RUNNING, CommandState.SILENT)


class Runner:
    def __init__(
        self, context: Context, procedure: Procedure, names: Collection[str], interrupt: Interrupt, *, stay: bool
    ) -> None:
        """Without `stay` it ends once all that is left waits for jobs, limits or pauses."""
        self.context, self.procedure, self.names, self.interrupt, self.stay = context, procedure, names, interrupt, stay
        self.pending: dict[str, Pending] = {}
        self._repairs: dict[str, Repair] = {}
        self._hosts: dict[str, Host] = {}
        self._share = LockShare(context.clock)
        self._released: set[tuple[str, str]] = set()
        """The nodes and ids of the commands that it no longer follows, and has asked about once since."""
        self._in_network_test: Collection[str] = ()
        self._pause, self._last_read = SHORTEST_PAUSE, context.clock.now()

    def complete(self, watch: Watch) -> None:
        with living_name() as driver:
            while (pause := self._try_round(driver, watch)) is not None:
                if pause:
                    self._sleep(pause)

    def _try_round(self, driver: str, watch: Watch) -> float | None:
        """Returns the seconds until the next round, or None if none is needed."""
        self.interrupt.raise_again()
        clock, before = self.context.clock, self._positions()
        try:
            goes_on, self._last_read = self._round(driver, watch), clock.now()
            if not goes_on:
                return None
        except SlurmError:
            self.pending = {name: replace(one, answer=one.result) for name, one in self.pending.items()}
            if clock.now() > self._last_read + self.procedure.controller_timeout:
                raise
        if self._positions() != before:
            self._pause = SHORTEST_PAUSE
            return 0
        pause, longest = self._pause, min(LONGEST_PAUSE, self.context.settings.diag.lease / 12)
        self._pause = min(pause * 1.15, longest)
        if not all(one.only_waits for one in self.pending.values()):
            return pause  # An answer that a repair will act on must not grow stale.
        return max(pause, min(self._share.owed, longest))

    def _round(self, driver: str, watch: Watch) -> bool:
        """Returns whether another round is needed."""
        began = self.context.clock.uptime()
        with self.procedure.open() as transaction:
            known, nodes = transaction.ledger.repairs, transaction.cluster.nodes
            self._repairs = {name: known[name] for name in self.names if name in known}
            self._hosts |= {name: Host(name, nodes[name].address) for name in self.names if name in nodes}
            steps = []
            for repair in self._repairs.values():
                if repair.node in self._in_network_test:
                    keep_lease_during_test(StepContext(repair, transaction))
                elif repair.stage.is_open and (repair.driver == driver or not is_alive(repair.driver)):
                    repair.driver = driver
                    steps.append(StepContext(repair, transaction, self._take_answer(repair, transaction)))
            outcomes = self.procedure.advance(steps)
        self._share.count_round(began, len(nodes))
        watch(transaction.progress)

        wanted = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, RemoteRequest)}
        requests, now = self._still_safe(wanted), self.context.clock.now()
        stops = self._stops(but_for=requests)
        self.interrupt.raise_again()
        answers = self._execute({**requests, **stops}, transaction)
        self.pending = {
            name: Pending(self._repairs[name].position, request, now, answers.get(name))
            for name, request in requests.items()
        }
        watch([])
        self._lift_guards(transaction, driver, stops)
        tests = [name for name, request in requests.items() if request is NetworkRequest.TEST]
        if tests and not self._in_network_test:  # Otherwise they ask again.
            self._test_network(tests, transaction.ledger.runs[self._repairs[tests[0]].run].who, driver, watch)

        waits = [outcome for outcome in outcomes.values() if isinstance(outcome, Waiting)]
        if wanted or any(not wait.long for wait in waits):
            return True
        if waits and None in outcomes.values():  # A node that has just ended may have made room for another.
            return True
        return self.stay and any(wait.stage is Stage.WAITING for wait in waits)

    def stop_diagnostics(self) -> dict[str, Reply]:
        """Stop what still runs, for a run that ends early. Returns each node's last reply."""
        results = {name: pending.result for name, pending in self.pending.items() if pending.result}
        stops, self.pending = self._stops(but_for=results), {}
        return results | self._send(stops)

    def _positions(self) -> list[object]:
        return [(repair.position, repair.stage) for repair in self._repairs.values()]

    def _sleep(self, seconds: float) -> None:
        for _ in range(max(1, round(seconds / SHORTEST_PAUSE))):
            self.context.clock.sleep(SHORTEST_PAUSE)
            if self.interrupt.happened:
                return

    def _take_answer(self, repair: Repair, transaction: Transaction) -> Answer | None:
        """The answer to the repair's last request. What it shows of the node goes into the history."""
        pending = self.pending.get(repair.node)
        if not pending or pending.position != repair.position:
            return None
        answer = pending.answer
        if isinstance(answer, Reply) and answer.state not in (CommandState.SILENT, CommandState.BOOT):
            guards.change(transaction, repair.node, arrived=True)
        if isinstance(answer, Observation):
            answer = allow_for_settling(answer, repair, pending.made)
            transaction.remedied(repair.node, repair.did, repair.did_at)  # The case may be younger than the repair.
            transaction.observe(repair.node, replace(answer, complete=False), pending.made)
        return answer

    def _still_safe(self, requests: Mapping[str, RemoteRequest]) -> dict[str, RemoteRequest]:
        """The round may have taken a while, so Slurm is read once more before a command's first start, or a cut."""
        first = [
            name
            for name, request in requests.items()
            if isinstance(request, Send) and request.command.verb == "start" and self._repairs[name].holds
            if name not in self.pending or self.pending[name].position != self._repairs[name].position
        ]
        cuts = [name for name, request in requests.items() if request is BmcRequest.CUT]
        if not (first or cuts):
            return dict(requests)
        cluster = self.context.slurm.cluster()
        held = {
            n
            for n in self._repairs.keys() & cluster.nodes
            if self.procedure.still_holds(self._repairs[n], cluster.nodes[n])
        }
        lost = [name for name in (*first, *cuts) if name not in held]
        lost += [name for name in held.intersection(cuts) if why_not_given_up(cluster.nodes[name], cluster)]
        return {name: request for name, request in requests.items() if name not in lost}

    def _stops(self, but_for: Collection[str]) -> dict[str, Send]:
        """Requests to stop the diagnostics that no repair asks about any more."""
        last = {name: pending.request for name, pending in self.pending.items() if name not in but_for}
        return {
            name: replace(request, command=replace(request.command, verb="stop"))
            for name, request in last.items()
            if isinstance(request, Send) and request.command.guard is JobGuard.WATCHED
            if request.command.verb == "start"
        }

    def _execute(self, requests: Mapping[str, RemoteRequest], transaction: RepairTransaction) -> dict[str, Answer]:
        """Cuts and commands go first, since Slurm has just been read for them."""
        answers = _ask_bmcs({name: one for name, one in requests.items() if isinstance(one, BmcRequest)}, transaction)
        answers |= self._send({name: one for name, one in requests.items() if isinstance(one, Send)})
        answers |= self._examine({name: one for name, one in requests.items() if isinstance(one, Examine)}, transaction)
        answers |= self._find_tests([name for name, one in requests.items() if one is NetworkRequest.FIND_TESTS])
        packs = [name for name, request in requests.items() if isinstance(request, Pack)]
        return answers | {name: _pack(name, transaction) for name in packs[:BUNDLES_A_ROUND]}

    def _send(self, requests: Mapping[str, Send]) -> dict[str, Reply]:
        replies: dict[str, Reply] = {}
        for on_head, sudo in dict.fromkeys((request.on_head, request.sudo) for request in requests.values()):
            alike = {self._hosts[n]: r.command for n, r in requests.items() if (r.on_head, r.sudo) == (on_head, sudo)}
            if on_head:
                replies |= self.context.remote.through("local").send(alike, sudo=False)
            else:
                replies |= self.context.remote.send(alike, sudo=sudo)
        return replies

    def _examine(self, requests: Mapping[str, Examine], transaction: Transaction) -> dict[str, Observation]:
        cluster = transaction.cluster
        by_checks = grouped((request.also, self._hosts[name]) for name, request in requests.items())
        own_leases = {self._repairs[name].id for name in requests}
        seen: dict[str, Observation] = {}
        for also, hosts in by_checks.items():
            selection = Selection(self.context.settings, also=also, leases=own_leases)
            seen |= self.context.examiner.examine(hosts, cluster, selection, records=transaction.state.records).nodes
        return seen

    def _find_tests(self, names: Sequence[str]) -> dict[str, Answer]:
        probe = search_probe(self.context.settings.nettest)
        outputs = self.context.remote.ask({self._hosts[name]: probe for name in names}, sudo=False)
        return {
            name: tools_in(one.stdout) if isinstance(one, Output) else Failed(one.message)
            for name, one in outputs.items()
        }

    def _test_network(self, names: Sequence[str], who: str, driver: str, watch: Watch) -> None:
        """Test the nodes together, and make rounds for the other repairs meanwhile."""
        clock, asked = self.context.clock, {name: self.pending[name] for name in names}
        next_round = clock.uptime()

        def tick() -> None:
            nonlocal next_round
            self.interrupt.raise_again()
            if clock.uptime() >= next_round:
                pause = self._try_round(driver, watch)
                next_round = clock.uptime() + (LONGEST_PAUSE if pause is None else pause)

        leases = {name: self._repairs[name].id for name in names}
        # The test cannot renew its reservation during a round, and one check may take minutes.
        reserved_for = max(RESERVED_FOR, self.context.settings.playbooks.lease)
        options = NettestOptions(who, adds_partners=True, leases=leases, reserved_for=reserved_for)
        run, self._in_network_test = Nettest(self.context, names, options), names
        try:
            report = run.complete(tick)
        finally:
            self._in_network_test, self._pause = (), SHORTEST_PAUSE
        for node in report.nodes:
            result = NetworkResult(node.findings, node.name in run.without_peers)
            self.pending[node.name] = replace(asked[node.name], answer=result)

    def _lift_guards(self, transaction: Transaction, driver: str, stopping: Collection[str]) -> None:
        """Lift the reservations of commands that have ended.

        A repair lets go of its command by clearing the `driver` of the case's work, and `guards.tend` then asks the
        node. Only for a diagnostic that was stopped in this round does the runner wait until it has ended.
        """
        clock = self.context.clock
        works = {name: work for name in self.names if (work := transaction.record(name).work)}
        released = {(name, work.errand) for name, work in works.items() if not work.driver} - self._released
        self._released |= released
        at_work = [name for name, r in self._repairs.items() if r.stage is Stage.RUNNING and r.driver == driver]
        guards.tend(transaction, [*at_work, *(name for name, _ in released)])
        end = clock.now() + STOPPING
        while stopping and clock.now() < end:
            if not guards.tend(Transaction.read(self.context), stopping):
                return
            clock.sleep(SHORTEST_PAUSE)


def _ask_bmcs(requests: Mapping[str, BmcRequest], transaction: Transaction) -> dict[str, Answer]:
    def ask(name: str, bmc: Bmc) -> Answer:
        if requests[name] is BmcRequest.LOOK:
            return read_facts(bmc)
        if requests[name] is BmcRequest.TURN_ON:
            turn_on_again(name, bmc, transaction)
            return PowerState.ON
        turn_and_confirm(bmc, PowerState.OFF, transaction.settings.bmc.power_timeout, transaction.clock)
        return PowerState.OFF

    return transaction.context.bmcs.ask(requests, ask)


def _pack(name: str, transaction: RepairTransaction) -> Path | Failed:
    """Write the node's bundle. In smedic's own folder, bundles are kept as long as the history."""
    assert transaction.reporter
    settings, own = transaction.settings, transaction.own_bundle_folder
    with suppress(OSError):
        for old in own.glob("*.tar.gz"):
            if old.stat().st_mtime < transaction.timekeeper.now - settings.history.keep:
                old.unlink()
    try:
        make_folder(folder := settings.playbooks.bundle_dir or own)
        return transaction.reporter.write_bundle(name, folder, transaction)
    except SmedicError as error:
        return Failed(str(error), blind=True)
