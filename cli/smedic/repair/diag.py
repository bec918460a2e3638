"""`smedic diag` as a run of the engine. `policy/diag.py` says which nodes it may take, and how it leaves them.

A node goes through these phases: queued, wait, prepare, test, check, return. From the first four it can go to stop.
The run's ledger is not stored, so nothing continues a run that was killed. Its leases run out, and sweeps take over.

Ctrl-C, SIGTERM and a closed terminal stop the test at once, and the hold ends as with no result. A second Ctrl-C is
like a kill, and the result is lost. If Slurm stops answering, a finished result is kept. A changed hold stops the test
within 15 s, and a job on the node within half a second.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from smedic.context import Context
from smedic.control import guards, power_saving
from smedic.control.transaction import Transaction
from smedic.history.repairs import Ledger, Repair, Run, Stage
from smedic.model.findings import DIAG, Finding, Status, most_severe, unknown
from smedic.model.records import Event, EventKind, Observation
from smedic.model.results import Action, Kind, NodeResult, Report, Withheld
from smedic.policy.diag import BUSY, Claim, DiagOptions, timeout_of, why_not_test
from smedic.policy.drains import why_not_drain
from smedic.policy.holds import SMEDIC, Lease, hold_on, holder
from smedic.policy.requests import Actor
from smedic.policy.returns import why_not_resume
from smedic.remote.detached import CommandState, Reply
from smedic.repair import commands, diagnostic, holding
from smedic.repair.runner import Interrupt, Next, Runner
from smedic.repair.step_context import Done, Examine, Failed, RemoteRequest, Send, StepContext, Waiting
from smedic.repair.transaction import RepairTransaction
from smedic.slurm.client import SlurmError
from smedic.slurm.nodes import Node

MOST_WRITES = 3
"""How often it tries to end a hold."""
INTERRUPTED_TIMEOUT = 20
"""Ctrl-C also ends a Slurm command that happens to run, so one failure does not show that the controller is away."""
_NEXT_ROUND = Waiting("", long=False)

PhaseEnd = str | RemoteRequest | Waiting | None
"""The name of the next phase, or else what the node needs to go on."""


@dataclass
class NodeTest:
    """What a run knows of one node, beside its `Repair`."""

    repair: Repair
    claim: Claim | None = None
    was_told: bool = False
    """It has been told to start, although the request may not have arrived."""
    stop_because: str | None = None
    findings: tuple[Finding, ...] = ()
    may_run_on: bool = False
    before_checks: Node | None = None
    failed_writes: int = 0
    result: NodeResult | None = None

    def why_not_held(self, node: Node | None) -> str | None:
        if not (node and self.claim and self.claim.stands(node)):
            return "its hold was changed"
        return "Slurm has powered it down" if node.is_off else None

    def end(self, result: NodeResult) -> None:
        self.result, self.repair.stage, self.repair.holds = result, Stage.DONE, False

    def leave_out(self, why: Finding, action: Action | None = None, held_by: str | None = None) -> None:
        self.end(NodeResult(self.repair.node, (why.of(DIAG),), action or Action(Kind.NONE, why.message), held_by))


class Diag:
    def __init__(self, context: Context, names: Sequence[str], options: DiagOptions, interrupt: Interrupt) -> None:
        self.context, self.options, self.interrupt = context, options, interrupt
        self.began = context.clock.now()
        work = f"diag {options.level}"
        run = Run(work, options.who, {work: ""}, {work: {}})
        self.tests = {name: NodeTest(Repair(name, run.id, work, None)) for name in names}
        self._ledger = Ledger({run.id: run}, {name: test.repair for name, test in self.tests.items()})
        self._runner = Runner(context, self, names, interrupt, stay=True)
        settings, level = context.settings, options.level
        self._request = Send(diagnostic.command(settings, level, timeout_of(settings, level)), sudo=settings.ssh.sudo)
        self._troubles: dict[Finding, None] = {}
        self._phases: Mapping[str, Callable[[NodeTest, StepContext], PhaseEnd]] = {
            "wait": self._wait,
            "prepare": self._prepare,
            "test": self._test,
            "stop": self._stop,
            "check": self._check,
            "return": self._return,
        }

    def complete(self, watch: Callable[[], None]) -> Report:
        guards.tend(Transaction.read(self.context), self.tests)
        try:
            self._runner.complete(lambda _: watch())
        except SlurmError as error:
            self._abandon(str(error))
        finally:
            self._runner.stop_diagnostics()
        results = tuple(test.result for test in self.tests.values() if test.result)
        return Report(results, this_host=tuple(self._troubles), seconds=self.context.clock.now() - self.began)

    def progress_of(self, name: str) -> str:
        test, pending = self.tests[name], self._runner.pending.get(name)
        if test.result:
            return test.result.status
        if not test.claim:
            return "queued"
        if test.stop_because:
            return "stopping"
        if test.findings or (pending and isinstance(pending.request, Send) and pending.request.command.verb == "start"):
            return "testing"
        return "held, not idle yet" if test.repair.stage is Stage.WAITING else "held"

    @property
    def controller_timeout(self) -> float:
        """With no lease to renew, the nodes are not told to go on either, and stop after this long."""
        seconds = diagnostic.abandon_after(self.context.settings)
        return min(seconds, INTERRUPTED_TIMEOUT) if self.interrupt.happened else seconds

    @contextmanager
    def open(self) -> Iterator[RepairTransaction]:
        with RepairTransaction.open(self.context, catch_up=True) as transaction:
            transaction.ledger, transaction.actor = self._ledger, Actor.DIAG
            yield transaction
            power_saving.keep(transaction)
        self._troubles |= dict.fromkeys(transaction.findings)

    def still_holds(self, repair: Repair, node: Node) -> bool:
        return not self.tests[repair.node].why_not_held(node)

    def advance(self, steps: Sequence[StepContext]) -> Mapping[str, Next]:
        held = {ctx.repair.node: ctx for ctx in steps if ctx.repair.holds}
        outcomes = {name: self._advance(self.tests[name], ctx) for name, ctx in held.items()}
        queued = [self.tests[ctx.repair.node] for ctx in steps if ctx.repair.stage is Stage.QUEUED]
        if self.interrupt.happened:
            for test in queued:
                test.leave_out(self._not_started("smedic was interrupted"))
        elif queued and (not outcomes or None in outcomes.values()):  # Only a node that has ended makes room.
            self._take(queued, steps[0].transaction)
        # A node that has just been held can be taken for idle only once Slurm has been read again.
        return outcomes | {test.repair.node: _NEXT_ROUND for test in queued if test.repair.holds}

    def _take(self, queued: Sequence[NodeTest], transaction: Transaction) -> None:
        """Hold as many as the limits allow, the idle ones first."""
        cluster, background, options = transaction.cluster, transaction.background, self.options
        now = self.context.clock.now()
        limits = None if options.ignore_limits else transaction.settings.limits
        budget = background.budget(cluster, limits, now)
        nodes = []
        for test in queued:
            if node := cluster.nodes.get(test.repair.node):
                nodes.append(node)
            else:
                test.leave_out(unknown("not-tested", "Slurm no longer has it"))

        claims, limited, plans = {}, {}, {}
        for node in sorted(nodes, key=lambda node: not cluster.is_idle(node)):
            test, hold, request = self.tests[node.name], hold_on(node), options.request_for(node)
            if why := why_not_test(node, cluster, background, options):
                test.leave_out(why, Action(Kind.NONE, hold.description) if hold else None, holder(node))
            elif refusal := why_not_drain(node, request, cluster, background, budget):
                limited[node.name] = Action(Kind.NONE, refusal.why, withheld=Withheld.LIMIT)
            else:
                until = now + transaction.settings.diag.lease
                lease = Lease(test.repair.playbook, options.who, until, test.repair.id, is_a_playbooks=False)
                claim = claims[node.name] = Claim(hold, lease, options.level)
                if claim.is_leased:
                    plans[node.name] = claim.taking, replace(request, limits=limits)
                if budget and not hold:
                    budget.spend(node, None)

        outcomes = transaction.act(plans, EventKind.DIAG)
        for name, claim in claims.items():
            test = self.tests[name]
            if name in outcomes and not outcomes[name].applied:
                action = replace(outcomes[name], withheld=outcomes[name].withheld or Withheld.OVERTAKEN)
                test.leave_out(unknown("not-tested", "it could not be held"), action, holder(cluster.nodes[name]))
            else:
                test.claim, test.repair.holds, test.repair.stage, test.repair.phase = claim, True, Stage.RUNNING, "wait"
        if not any(test.repair.holds for test in self.tests.values()):
            for name, action in limited.items():
                self.tests[name].leave_out(unknown("not-tested", "the limits leave no room to hold it"), action)

    def _advance(self, test: NodeTest, ctx: StepContext) -> Next:
        because = test.why_not_held(ctx.transaction.cluster.nodes.get(test.repair.node)) or self._renew_lease(test, ctx)
        if not because and self.interrupt.happened:
            because = "smedic was interrupted"
        has_ended = isinstance(ctx.answer, Reply) and ctx.answer.is_final
        if because and test.repair.phase in ("wait", "prepare", "test") and not has_ended:
            outcome: PhaseEnd = self._call_off(test, ctx, because)
        else:
            outcome = self._phases[test.repair.phase](test, ctx)
        while isinstance(outcome, str):
            test.repair.phase, test.repair.since, ctx.answer = outcome, None, None
            outcome = self._phases[outcome](test, ctx)
        if ctx.answer:
            test.repair.since = test.repair.since or ctx.now
        return outcome

    def _renew_lease(self, test: NodeTest, ctx: StepContext) -> str | None:
        """Returns why that failed, once less than a third of the lease is left."""
        trouble = holding.keep_lease(ctx) if test.claim and test.claim.is_leased else None
        if trouble and not (ctx.hold and ctx.hold.lease_at(ctx.now + ctx.lease_length / 3)):
            return trouble.why
        return None

    def _call_off(self, test: NodeTest, ctx: StepContext, because: str) -> str:
        test.stop_because = because
        if test.was_told:
            return "stop"
        test.findings = (self._not_started(because),)
        if test.repair.phase == "test":
            self._lift_guard(test, ctx)
        return "return"

    def _wait(self, test: NodeTest, ctx: StepContext) -> PhaseEnd:
        if ctx.transaction.cluster.is_idle(ctx.node):
            test.repair.stage = Stage.RUNNING
            return "prepare"
        if self.options.wait:
            test.repair.stage = Stage.WAITING
            return Waiting("a job is on it")
        test.findings = (BUSY.of(DIAG),)
        return "return"

    def _prepare(self, test: NodeTest, ctx: StepContext) -> PhaseEnd:
        match outcome := commands.prepare(ctx, sudo=ctx.settings.ssh.sudo):
            case Done():
                return "test"
            case Failed():
                cannot_run = unknown("cannot-run", f"it could not be started: {outcome.why}")
                test.findings = (diagnostic.about(self.options.level, cannot_run),)
                return "return"
        return outcome

    def _test(self, test: NodeTest, ctx: StepContext) -> PhaseEnd:
        if isinstance(ctx.answer, Reply) and ctx.answer.state is CommandState.TAKEN and not test.repair.has_started:
            return self._judge(test, ctx, ctx.answer)
        if isinstance(outcome := commands.follow(ctx, self._request), Reply):
            return self._judge(test, ctx, outcome)
        complaint = commands.keep_jobs_off(ctx, outcome, f"the diagnostic of level {self.options.level}")
        if complaint and not test.repair.has_started:  # Once it runs, the node itself stops it if a job appears.
            return self._call_off(test, ctx, complaint)
        test.was_told = True
        return outcome

    def _stop(self, test: NodeTest, ctx: StepContext) -> PhaseEnd:
        """The diagnostic may have ended just before, and then its result counts."""
        reply, because = ctx.answer, test.stop_because or ""
        if isinstance(reply, Reply) and reply.state is CommandState.SILENT:
            return self._judge(test, ctx, reply)
        request = replace(self._request, command=replace(self._request.command, verb="stop", timeout=0))
        if isinstance(outcome := commands.follow(ctx, request), Send):
            return outcome
        if outcome.state is CommandState.GONE and not test.repair.has_started:
            test.findings = (self._not_started(because),)
            self._lift_guard(test, ctx)
            return "return"
        if outcome.state is CommandState.STOPPED:
            outcome = replace(outcome, detail=because)
        return self._judge(test, ctx, outcome)

    def _judge(self, test: NodeTest, ctx: StepContext, reply: Reply) -> str:
        """Load brings out what DCGM does not look for, such as an Xid, so the default checks come next."""
        test.findings = self._record(ctx, reply, was_stopped=bool(test.stop_because))
        test.may_run_on = diagnostic.may_run_on(test.findings)
        self._lift_guard(test, ctx)
        return "check" if reply.output and not test.stop_because else "return"

    def _record(self, ctx: StepContext, reply: Reply, *, was_stopped: bool) -> tuple[Finding, ...]:
        level, timeout = self.options.level, self._request.command.timeout
        findings = diagnostic.record(ctx, reply, level, timeout, must_verify=False, was_stopped=was_stopped)
        passes = (finding for finding in findings if finding.status is Status.PASS)
        ctx.transaction.note(*(Event(ctx.now, ctx.repair.node, EventKind.DIAG, one.message) for one in passes))
        return findings

    def _lift_guard(self, test: NodeTest, ctx: StepContext) -> None:
        name = test.repair.node
        test.before_checks = ctx.transaction.cluster.nodes.get(name)
        if test.before_checks and not test.may_run_on:
            guards.lift(ctx.transaction, name)
        guards.change(ctx.transaction, name, driver=None)  # If it is still there, later runs ask the node.

    def _check(self, test: NodeTest, ctx: StepContext) -> PhaseEnd:
        if isinstance(ctx.answer, Observation):
            test.findings += ctx.answer.findings
        elif test.repair.node in ctx.transaction.cluster.nodes:
            return Examine()
        return "return"

    def _return(self, test: NodeTest, ctx: StepContext) -> PhaseEnd:
        name, transaction, claim = test.repair.node, ctx.transaction, test.claim
        assert claim
        silenced = tuple(f for f in test.findings if f.is_problem and transaction.controls.silence_on(name, f))
        action = self._end_hold(test, claim, [f for f in test.findings if f not in silenced], transaction)
        if action.withheld is Withheld.ERROR:
            test.failed_writes += 1
            if test.failed_writes < MOST_WRITES:
                return _NEXT_ROUND
        held_by = claim.before.holder if claim.before else None
        if not action.applied:
            held_by = holder(transaction.cluster.nodes.get(name))
        test.end(NodeResult(name, test.findings, action, held_by, silenced=silenced))
        return None

    def _end_hold(self, test: NodeTest, claim: Claim, unsilenced: list[Finding], transaction: Transaction) -> Action:
        name, cluster, background = test.repair.node, transaction.cluster, transaction.background
        action, request = claim.ending(unsilenced), claim.request
        if not (node := cluster.nodes.get(name)):
            return Action(Kind.NONE, "Slurm no longer has it")
        if not claim.is_leased:
            return action
        if refusal := why_not_drain(node, request, cluster, background):
            return Action(Kind.NONE, refusal.why)
        if test.may_run_on:
            return Action(Kind.NONE, "it stays held, and sweeps take over when the lease ends")
        if action.kind is Kind.RESUME:
            resume = replace(request, seen=test.before_checks, findings=test.findings, undoes=claim.before is None)
            if refusal := why_not_resume(node, resume, cluster, background):
                action = claim.staying(f"it stays held: {refusal.why}")
            else:
                request = resume
        # A hold for a diagnostic alone is no drain, and its end no repair.
        is_news = most_severe(unsilenced) or (action.kind is Kind.RESUME and claim.before and claim.before.cause)
        return transaction.act({name: (action, request)}, None if is_news else EventKind.DIAG)[name]

    def _abandon(self, error: str) -> None:
        """Without Slurm the holds stay as they are. A failure that is on record keeps sweeps from lifting them."""
        replies = self._runner.stop_diagnostics()
        with RepairTransaction.open(self.context) as transaction:
            for name, test in self.tests.items():
                if test.result:
                    continue
                reply = replies.get(name)
                if reply and reply.is_final and reply.state is not CommandState.STOPPED and not test.findings:
                    test.findings = self._record(StepContext(test.repair, transaction), reply, was_stopped=True)
                findings = test.findings or (unknown("stopped" if test.was_told else "not-tested", error).of(DIAG),)
                why = f"it stays held, and sweeps take over when the lease ends: {error}" if test.claim else error
                test.end(NodeResult(name, findings, Action(Kind.NONE, why), SMEDIC if test.claim else None))

    def _not_started(self, because: str) -> Finding:
        return diagnostic.about(self.options.level, unknown("stopped", f"not started, because {because}"))
