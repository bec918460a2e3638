"""A person's `smedic power`. Before a cut the node is drained and reserved, so that no job can land on it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from smedic.collect.bmc import ask_identities, read_facts
from smedic.context import Context
from smedic.control import guards, power_saving
from smedic.control.act import Plan
from smedic.control.transaction import Transaction
from smedic.model.cases import Work
from smedic.model.findings import Status
from smedic.model.records import Event, EventKind
from smedic.model.results import Action, Kind, Withheld
from smedic.parsers.identity import Identity
from smedic.policy.holds import hold_on, keeping, signed
from smedic.policy.requests import Actor, Request
from smedic.policy.switching import BmcFacts, Switch, why_not_cut_now, why_not_switch
from smedic.remote.bmc import Bmc, BmcError, PowerState
from smedic.remote.bmc.power import turn_and_confirm
from smedic.remote.targets.select import this_machine
from smedic.remote.transport import Host
from smedic.slurm.client import SlurmError
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.processes import is_alive, living_name


@dataclass(frozen=True)
class PowerResult:
    name: str
    status: Status
    """`fail` where smedic has refused, and `unknown` where it could not ask or could not act."""
    message: str
    power: PowerState | None = None
    """As the BMC last showed it."""


def power_states(names: Sequence[str], context: Context) -> list[PowerResult]:
    return [
        PowerResult(name, Status.UNKNOWN, str(state))
        if isinstance(state, BmcError)
        else PowerResult(name, Status.PASS, f"power is {state}", state)
        for name, state in context.bmcs.ask(names, lambda _, bmc: bmc.power()).items()
    ]


@dataclass
class Switching:
    switch: Switch
    nodes: Sequence[Node]
    seen: Cluster
    """Slurm's state when the person asked. Even `force` is meant only for these holds and jobs."""
    context: Context
    force: bool
    results: dict[str, PowerResult] = field(default_factory=dict)
    troubles: list[str] = field(default_factory=list)
    _states: dict[str, PowerState] = field(default_factory=dict)
    _fresh: dict[str, Identity] = field(default_factory=dict)
    _reserved: list[str] = field(default_factory=list)
    _begun: list[str] = field(default_factory=list)

    def foresee(self) -> list[PowerResult]:
        """What it would do. Nodes that are refused here stay refused."""
        facts = self._ask_bmcs()
        for name in self._allowed(facts, Transaction.read(self.context, self.seen)):
            node = self.seen.nodes[name]
            hold, jobs = hold_on(node), self.seen.occupancy(node)
            words = [f"power is {self._states[name]}", hold.description if hold else "in service"]
            words += [f"the cut ends its work: {jobs}"] if jobs else []
            self.results[name] = PowerResult(name, Status.PASS, "; ".join(words), self._states[name])
        foreseen = self._in_order()
        self.results = {one.name: one for one in foreseen if one.status is not Status.PASS}
        return foreseen

    def carry_out(self) -> list[PowerResult]:
        facts = self._ask_bmcs()  # Anew, since a person may have taken their time to confirm.
        with living_name() as driver:
            with Transaction.open(self.context, catch_up=True) as transaction:
                names = self._allowed(facts, transaction)
                if self.switch.cuts and names:
                    names = self._hold(names, transaction, driver)
                refused = (one for one in self.results.values() if one.status is Status.FAIL)
                self._note(transaction, {one.name: f"refused: {one.message}" for one in refused})
                self._note(transaction, dict.fromkeys(names, "asked for with --force" if self.force else "asked for"))
            self.troubles += transaction.troubles
            try:
                for name, error in self.context.bmcs.ask(names, self._switch).items():
                    if error:
                        self._end(name, Status.UNKNOWN, str(error))
            finally:
                self._finish(names)
        return self._in_order()

    def _ask_bmcs(self) -> dict[str, BmcFacts]:
        facts, with_leaks = {}, self.switch.ends_on and not self.force
        answers = self.context.bmcs.ask(self._open(), lambda _, bmc: read_facts(bmc, with_leaks=with_leaks))
        for name, answer in answers.items():
            if isinstance(answer, BmcError):
                self._end(name, Status.UNKNOWN, str(answer))
            else:
                facts[name], self._states[name] = answer, PowerState.OFF if answer.is_off else PowerState.ON
        if self.switch.cuts:
            self._ask_unrecorded([name for name in facts if self._states[name] is PowerState.ON])
        return facts

    def _ask_unrecorded(self, names: Sequence[str]) -> None:
        """Ask the nodes whose identity no sweep has recorded."""
        context = self.context
        known = {*Transaction.read(context, self.seen).background.identities.reported, *self._fresh}
        unrecorded = (name for name in names if name not in known and context.bmcs.has_sensors(name))
        hosts = [Host(name, self.seen.nodes[name].address) for name in unrecorded]
        self._fresh |= ask_identities(hosts, context.remote)

    def _allowed(self, facts: Mapping[str, BmcFacts], transaction: Transaction) -> list[str]:
        for name, identity in self._fresh.items():
            transaction.update(name, identity=identity)
        cluster, background = transaction.cluster, transaction.background
        here = this_machine(cluster).name
        for name, bmc in facts.items():
            if not (node := cluster.nodes.get(name)):
                self._end(name, Status.FAIL, "Slurm no longer has it")
            elif self.switch.cuts and name == here:
                self._end(name, Status.FAIL, "smedic runs on it; use another host")
            elif no := why_not_switch(self.switch, node, self._request(name), cluster, background, bmc):
                self._end(name, Status.FAIL, no.why)
        return self._open()

    def _hold(self, names: Sequence[str], transaction: Transaction, driver: str) -> list[str]:
        """Drain and reserve the nodes, and then look for a job that was quicker. Returns those that may be cut."""
        nodes = [transaction.cluster.nodes[name] for name in names]
        drains = {node.name: self._drain(node) for node in nodes if "DRAIN" not in node.flags}
        for name, action in transaction.act(drains).items():
            if action.withheld or not action.applied:
                self._end(name, Status.UNKNOWN if action.withheld is Withheld.ERROR else Status.FAIL, action.why)
        drained, now = self._open(), transaction.clock.now()
        until = now + guards.time_to_cycle(self.context.settings, len(names))
        # The reservation of a repair, which only --force gets past, stays that repair's.
        for name in [name for name in drained if name not in transaction.cluster.guarded]:
            if trouble := guards.place(transaction, name, Work(f"power {self.switch}", now, until, driver=driver)):
                self._end(name, Status.UNKNOWN, trouble)
            self._reserved.append(name)
        self._look_again(transaction)
        self._take_back([name for name in drained if name in self.results], transaction)
        for name in self._open():
            guards.change(transaction, name, powers_on=self.switch.ends_on)
        return self._open()

    def _look_again(self, transaction: Transaction) -> None:
        try:
            cluster = transaction.slurm.cluster()
        except SlurmError as error:
            for name in self._open():
                self._end(name, Status.UNKNOWN, str(error))
            return
        for name in self._open():
            accepted = [job.id for job in self.seen.jobs_on(self.seen.nodes[name])]
            if no := why_not_cut_now(cluster.nodes.get(name, Node(name)), self._request(name), cluster, accepted):
                self._end(name, Status.FAIL, no.why)

    def _take_back(self, names: Sequence[str], transaction: Transaction) -> None:
        """Return to service the nodes that were drained for a cut that will not happen."""
        self._lift(names, transaction)
        undo = Action(Kind.RESUME, f"no power {self.switch} after all")
        request = Request(Actor.PERSON, self.context.user, undoes=True)
        nodes = (transaction.cluster.nodes[name] for name in names if not hold_on(self.seen.nodes[name]))
        transaction.act({node.name: (undo, replace(request, seen=node)) for node in nodes})
        power_saving.keep(transaction)

    def _drain(self, node: Node) -> Plan:
        """A node that is only DOWN gets a drain too, since with ReturnToService=2 its next boot would resume it."""
        user, hold, old = self.context.user, hold_on(node), node.reason.text if node.reason else ""
        quoted = keeping(old) if hold else ""
        reason = old if hold and hold.ours else signed(f"power {self.switch}{quoted}", user)
        return Action(Kind.DRAIN, f"asked for by {user}", reason), Request(Actor.PERSON, user, node, force=True)

    def _switch(self, name: str, bmc: Bmc) -> None:
        settings, clock = self.context.settings.bmc, self.context.clock
        was = self._states.pop(name)
        self._begun.append(name)
        if self.switch.cuts:
            turn_and_confirm(bmc, PowerState.OFF, settings.power_timeout, clock)
        if self.switch is Switch.CYCLE:
            clock.sleep(settings.off_time)
        try:
            if self.switch.ends_on:
                turn_and_confirm(bmc, PowerState.ON, settings.power_timeout, clock)
        except BmcError as error:
            if not self.switch.cuts:
                raise
            raise BmcError(f"it went off, but {error}; try `smedic power on {shlex.quote(name)}`") from None
        state = self._states[name] = PowerState.ON if self.switch.ends_on else PowerState.OFF
        if self.switch is Switch.CYCLE and was is not PowerState.OFF:
            self._end(name, Status.PASS, "power went off, and is on again")
        elif was is state:
            self._end(name, Status.PASS, f"power was {state} already")
        else:
            self._end(name, Status.PASS, f"power is now {state}")

    def _finish(self, names: Sequence[str]) -> None:
        if not names:
            return
        with Transaction.open(self.context) as transaction:
            for name in self._begun:
                self._end_cycle(name, transaction)
            with transaction.tolerant():
                transaction.catch_up(transaction.slurm.cluster())
                self._lift(names, transaction)
                power_saving.keep(transaction)
            ends = {name: self.results[name].message if name in self.results else "interrupted" for name in names}
            self._note(transaction, ends)
        self.troubles += [trouble for trouble in transaction.troubles if trouble not in self.troubles]

    def _end_cycle(self, name: str, transaction: Transaction) -> None:
        """Record that the power is on again, also if the cycle was that of a run which was killed."""
        work = transaction.record(name).work
        has_passed = name in self.results and self.results[name].status is Status.PASS
        if has_passed and self.switch.ends_on:
            transaction.update_case(name, powered_on=transaction.clock.now())
        if not (work and work.powers_on):
            return
        if not has_passed:
            self._reserved = [other for other in self._reserved if other != name]  # Sweeps go on trying.
            return
        guards.change(transaction, name, powers_on=False)
        if not is_alive(work.driver):
            self._reserved.append(name)

    def _lift(self, names: Sequence[str], transaction: Transaction) -> None:
        for name in set(names).intersection(self._reserved, transaction.cluster.nodes):
            if complaint := guards.lift(transaction, name):
                self.troubles.append(f"the reservation of {name} stays until a sweep lifts it: {complaint}")

    def _note(self, transaction: Transaction, texts: Mapping[str, str]) -> None:
        now, user = transaction.clock.now(), self.context.user
        for name, text in texts.items():
            transaction.note(Event(now, name, EventKind.POWER, f"{self.switch}: {text}", user))

    def _request(self, name: str) -> Request:
        return Request(Actor.PERSON, self.context.user, self.seen.nodes[name], force=self.force)

    def _end(self, name: str, status: Status, message: str) -> None:
        self.results[name] = PowerResult(name, status, message, self._states.get(name))

    def _open(self) -> list[str]:
        return [node.name for node in self.nodes if node.name not in self.results]

    def _in_order(self) -> list[PowerResult]:
        return [self.results[node.name] for node in self.nodes]
