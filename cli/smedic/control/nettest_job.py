"""A network test's job, and the reservation that keeps all other jobs off its nodes.

The tests are steps of one job, so they get their GPUs, MPI and containers as any job does. Slurm starts no job on a
drained node. So a hold is lifted until the job has started, which takes about a second, and is then put back.

| If this dies | Then |
|---|---|
| smedic | A shell that has waited for that puts the holds back, cancels the job and deletes the reservation |
| That shell too, as with the head node | The reservation runs out, and the job ends with it |
| Both, while a hold is lifted | The node's guard keeps jobs off, until `guards.tend` has put the hold back |
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from smedic.context import Context
from smedic.control import act, guards
from smedic.control.transaction import Transaction
from smedic.model.cases import Work
from smedic.model.probes import Output
from smedic.model.results import Action, Kind
from smedic.policy.cases import LENT_FOR
from smedic.policy.holds import hold_on
from smedic.policy.nettest import NettestBatch
from smedic.policy.requests import Actor, Request
from smedic.slurm.client import SlurmError
from smedic.slurm.jobs import Job
from smedic.slurm.processes import SlurmProcess
from smedic.slurm.reservations import new_nettest_name
from smedic.util.errors import SmedicError
from smedic.util.processes import living_name, login
from smedic.util.words import one_line

RENEW_AFTER = 30
TO_START = 30
"""Seconds that Slurm gets to start the job. The history is locked meanwhile, and other runs wait for a minute."""
TO_STOP = 45
"""Seconds for a step to end once it is told to, and for the job's epilog."""
POLL = 0.2

T = TypeVar("T")
Tick = Callable[[], None]
"""It is called several times a second while smedic waits."""


class NotStarted(SmedicError):
    """Slurm has not started the job, which says nothing of the nodes."""


@dataclass(frozen=True)
class StepEnd:
    output: Output
    timed_out: bool


class Reserved:
    """Nodes that take no job but this user's in this reservation. Their running jobs go on."""

    def __init__(self, context: Context, nodes: Collection[str], seconds: float) -> None:
        self.slurm, self.clock, self.name, self.nodes = context.slurm, context.clock, new_nettest_name(), set(nodes)
        self._seconds, self._renewed, self._cleaner = seconds, self.clock.uptime(), self.slurm.cleaner()
        try:
            self.restore_after_a_kill({})
            self.slurm.reserve(self.name, nodes, login(), seconds)
        except BaseException as error:
            if isinstance(error, SlurmError):  # The cleaner would repeat a refused sudo for a minute.
                self._cleaner.set("")
            self._cleaner.release()
            raise

    def restore_after_a_kill(self, reasons: Mapping[str, str]) -> None:
        self._reasons = reasons
        self.slurm.clean_up_with(self._cleaner, self.name, reasons)

    def renew(self) -> None:
        """If that keeps failing, the job ends with the reservation, and its tests count as not run."""
        if self.clock.uptime() - self._renewed > RENEW_AFTER:
            self._renewed = self.clock.uptime()
            with suppress(SlurmError):
                self.slurm.extend_reservation(self.name, self._seconds)

    def end(self) -> None:
        """What fails here is left to the cleaner."""
        try:
            with suppress(SlurmError):
                self.slurm.delete_reservation(self.name)
                self.slurm.clean_up_with(self._cleaner, None, self._reasons)
        finally:
            self._cleaner.release()


class NettestJob:
    def __init__(self, context: Context, batch: NettestBatch, tick: Tick, reserved_for: float) -> None:
        self.context, self.slurm, self.clock, self.batch = context, context.slurm, context.clock, batch
        self.reserved = Reserved(context, [node.name for node in batch.nodes], reserved_for)
        self._tick = tick
        self._salloc: SlurmProcess | None = None
        self._job: Job | None = None

    def start(self, transaction: Transaction, names: Sequence[str]) -> None:
        """Start the job on these nodes, which the transaction has shown to be idle since they were reserved."""
        settings, partition = self.context.settings.nettest, self.batch.partition
        minutes = min(math.ceil(settings.timeout * (20 + min(len(names), 100)) / 60), partition.max_time // 60)
        size = (f"--gres=gpu:{self.batch.nodes[0].gpus}", f"--time={minutes:.0f}", f"--partition={partition.name}")
        self._salloc = self.slurm.allocate(self.reserved.name, names, (*size, *settings.job_options), TO_START)
        # A job that Slurm refuses touches no hold.
        self.slurm.mark_as_nettest(self._await(lambda: self.slurm.job_in(self.reserved.name)))
        held = [name for name in names if hold_on(transaction.cluster.nodes[name])]
        self._job = self._start_on_held(transaction, held) if held else self._await(self._running)

    def _start_on_held(self, transaction: Transaction, held: Sequence[str]) -> Job:
        self._refuse_jobs_in_maintenance(transaction, held)
        nodes, now = [transaction.cluster.nodes[name] for name in held], self.clock.now()
        reasons = {node.name: node.reason.text for node in nodes if node.reason}
        with living_name() as driver:
            try:
                self.reserved.restore_after_a_kill(reasons)
                for name, reason in reasons.items():
                    work = Work("the start of a network test", now, now + LENT_FOR, driver=driver, restores=reason)
                    transaction.update_case(name, work=work)
                    transaction.save()
                    if complaint := guards.place(transaction, name, work):
                        raise NotStarted(f"{name}: {complaint}")
                if not transaction.is_reliable:
                    raise NotStarted(f"a held node needs the history: {transaction.troubles[0]}")
                # The transaction does not hear of this, so to the node's case the hold never ends.
                for node in nodes:
                    request = Request(Actor.DIAG, self.context.user, node, undoes=node.state != "DOWN", lends=True)
                    plan = {node.name: (Action(Kind.RESUME, "for a network test"), request)}
                    lifted = act.carry_out(self.context, transaction.cluster, transaction.background, plan)[node.name]
                    if lifted.action.withheld or not lifted.action.applied:
                        raise NotStarted(f"{node.name}: {lifted.action.why}")
                return self._await(self._running)
            finally:
                failed = guards.restore_holds(transaction, reasons)
                self.reserved.restore_after_a_kill({name: reasons[name] for name in failed})
                for name, why in failed.items():
                    raise NotStarted(f"the hold on {name} could not be put back yet: {why}")

    def _refuse_jobs_in_maintenance(self, transaction: Transaction, held: Sequence[str]) -> None:
        """No reservation keeps out the jobs of another one with the flag `maint`. Only the hold does."""
        theirs = {reservation for name in held if (reservation := transaction.cluster.maintenance.get(name))}
        for job in self.slurm.queue() if theirs else ():
            if job.is_pending and not job.is_held and theirs.intersection(job.reservation_name.split(",")):
                raise NotStarted(
                    f"job {job.id} waits in the maintenance {job.reservation}, and could land on a held node"
                )

    def _await(self, look: Callable[[], T | None]) -> T:
        assert self._salloc
        end = self.clock.uptime() + TO_START
        while (found := look()) is None:
            if output := self._salloc.output():
                errors = [line for line in output.text.splitlines() if "error" in line] or output.text.splitlines()
                raise NotStarted(one_line("; ".join(errors[-2:]), 200) or "salloc has ended")
            if self.clock.uptime() > end:
                raise NotStarted(f"Slurm has not started the job in {TO_START} s")
            self.clock.sleep(POLL)
        return found

    def _running(self) -> Job | None:
        own = (job for job in self.slurm.running() if job.reservation == self.reserved.name)
        return next((job for job in own if job.state == "RUNNING"), None)

    def nodes(self) -> tuple[str, ...]:
        """Those that the job still has. It has none if it was cancelled, or has run out of time."""
        job = self._running()
        return job.nodes if job else ()

    def run(self, steps: Sequence[tuple[Sequence[str], Sequence[str]]], timeout: float) -> list[StepEnd]:
        """Run steps at the same time, each given by its nodes and its words for srun, and stop those that last."""
        assert self._job
        running: list[SlurmProcess] = []
        try:
            for nodes, words in steps:
                running.append(self.slurm.start_step(self._job, nodes, words))
                self.reserved.renew()
                self._tick()
            self._wait_for(running, timeout)
        finally:
            late = [process for process in running if process.output() is None]
            for process in late:
                process.stop()
        self._wait_for(late, TO_STOP)
        for process in late:
            process.kill()
        return [StepEnd(process.output() or Output(""), process in late) for process in running]

    def _wait_for(self, processes: Sequence[SlurmProcess], seconds: float) -> None:
        end = self.clock.uptime() + seconds
        while [process for process in processes if process.output() is None] and self.clock.uptime() < end:
            self.clock.sleep(POLL)
            self.reserved.renew()
            self._tick()

    def end(self) -> None:
        """End the job, wait until its nodes are idle, and delete the reservation."""
        try:
            if self._salloc:
                self._salloc.release()
                if not self._job:
                    self._salloc.stop()
                end = self.clock.uptime() + TO_STOP
                with suppress(SlurmError):
                    while self.slurm.job_in(self.reserved.name) and self.clock.uptime() < end:
                        self.clock.sleep(POLL)
                self._salloc.kill()
        finally:
            self.reserved.end()
