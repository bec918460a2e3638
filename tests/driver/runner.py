"""Playbooks and `diag` on a `ClusterDriver`. The engine and its ledger are real, and a test states the answers."""

import textwrap
from pathlib import Path
from types import SimpleNamespace

from driver.cluster import seen
from smedic.collect.examine import Examination
from smedic.control.due import due_nodes
from smedic.history.store import Store
from smedic.model.probes import Output
from smedic.notify.repairs import OnCallReporter
from smedic.policy.diag import DiagOptions, due_test
from smedic.policy.due import Due
from smedic.remote.detached import CommandState, Reply
from smedic.repair import planning, runs
from smedic.repair.advance import Playbooks
from smedic.repair.diag import Diag
from smedic.repair.language.library import Library
from smedic.repair.runner import Interrupt, Runner
from smedic.repair.step_context import Examine, Send

QUICK_RESET = "summary: s\nanswers: reset\nsteps: [drain, wait, reset, resume]"


class RunnerDriver:
    def __init__(self, fake, folder):
        self.fake, self.folder = fake, folder
        self.commands = {}
        """The node and arguments of each that was started, by id."""
        self.exit_code, self.cures = 0, True
        self.told = []
        """The first line of each message to those on call."""
        self.shown = []
        self.busy = set()
        """The nodes that say that a command still runs."""
        self.interrupt = Interrupt()
        self.network_tests = ""
        """What the search for them prints on each node."""
        fake.send, fake.examine, fake.collect = self._send, self._examine, self._collect
        self.write("gpu-reset", QUICK_RESET)
        self.configure(unattended="gpu-reset")

    def configure(self, limits=None, notify=None, **playbooks):
        playbooks = {"dir": self.folder, "pause": 0} | playbooks
        self.fake.configure(playbooks=playbooks, limits=limits or {}, notify=notify or {})

    def write(self, name, text):
        (self.folder / f"{name}.yaml").write_text(textwrap.dedent(text))

    @property
    def library(self):
        return Library.load(self.fake.settings)

    @property
    def disturbed(self):
        return [name for name, _ in self.commands.values()]

    def ending(self, name="gpu01"):
        repair = Store().ledger().repairs[name]
        return repair.stage, repair.private_note or repair.note

    def outlook(self):
        return planning.outlook(self.fake.transaction())

    def remediate(self):
        names = list(self.fake.slurm.nodes)
        runs.admit(self.fake.context, self, self.library, names)
        self._drive(names)

    def plan(self, playbook, names="gpu01", who="alice", **options):
        nodes = [self.fake.slurm.nodes[name] for name in names.split()]
        options = planning.RunOptions(**options)
        return planning.plan_run(self.library, playbook, nodes, who, options, self.fake.transaction())

    def run(self, playbook, names="gpu01", **options):
        runs.begin(*self.plan(playbook, names, **options), "alice", self.fake.context)
        self._drive(names.split())

    def diag(self, names="gpu01", **options):
        """The results by node."""
        run = Diag(self.fake.context, names.split(), DiagOptions(3, "alice", **options), self.interrupt)
        return {node.name: node for node in run.complete(self._pass_time).nodes}

    def due(self, period, batch=4, level=3):
        """The nodes that `diag --due` would take."""
        transaction = self.fake.transaction()
        test = due_test(transaction.cluster, transaction.background, DiagOptions(level, "alice"))
        return [
            node.name for node in due_nodes([*self.fake.slurm.nodes.values()], test, Due(period, batch), transaction)
        ]

    def post(self, news, transaction):
        self.told += [f"{one.node}: {one.text.splitlines()[0]}" for one in news]

    def write_bundle(self, name, folder, transaction):
        return Path(f"/bundles/{name}.tar.gz")

    write_page = OnCallReporter.write_page

    def _drive(self, names):
        context = self.fake.context
        Runner(context, Playbooks(context, self), names, self.interrupt, stay=False).complete(self._pass_time)

    def _pass_time(self, lines=()):
        """A round takes a second."""
        self.fake.now += 0.5
        self.shown += [text for _, text in lines]

    def _send(self, commands, *, sudo):
        return {
            host.name: self._is_busy(host.name) if command.verb == "busy" else self._answer(host.name, Send(command))
            for host, command in commands.items()
        }

    def _collect(self, wanted, done, *, sudo, inputs=None):
        for host in wanted:
            done(host.name, SimpleNamespace(output=lambda probe: Output(self.network_tests)))

    def _is_busy(self, name):
        return Reply(CommandState.RUNNING) if name in self.busy else Reply(CommandState.BOOT, "b1")

    def _examine(self, hosts, *others, **options):
        return Examination({host.name: self._answer(host.name, Examine()) for host in hosts}, ())

    def _answer(self, name, request):
        if isinstance(request, Examine):
            return self.fake.faults.get(name) or seen()
        if request.command.verb == "look":
            return Reply(CommandState.BOOT, "b1")
        self.commands[request.command.id] = name, request.command.argv
        if self.cures and not self.exit_code:
            self.fake.faults.pop(name, None)
        return Reply(CommandState.DONE, output=Output("it said $(this)\n", exit_code=self.exit_code))
