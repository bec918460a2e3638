"""The simulator's cluster, with nodes that have a year's troubles, and jobs wherever a trouble strikes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from sim import cluster
from sim.controller import Controller, SlurmConf, SlurmJob, Standing
from sim.machine import CURES, SimMachine
from sim.timeline import Timeline
from sim.trace import Entry, Trace
from year.troubles import BUSY, FATES, MEAN_RELAPSE, MINUTE, Course, Fate, Trouble, job_length

NEXT_JOB, CRASH, WATCHDOG = 2 * MINUTE, MINUTE, 10 * MINUTE
"""Seconds until an idle node gets a job, until a failure ends one, and until NCCL gives up."""


class LiveTrace(Trace):
    """It passes each entry on, and keeps none."""

    def __init__(self, timeline: Timeline) -> None:
        super().__init__(timeline)
        self.listeners: list[Callable[[Entry], None]] = []

    def add(self, kind: str, node: str = "", who: str = "", /, **facts: Any) -> None:
        super().add(kind, node, who, **facts)
        entry = self.entries.pop()
        for listener in self.listeners:
            listener(entry)


class SparingController(Controller):
    """It pings only the nodes for which that can change anything."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.doubtful: dict[str, None] = {}

    def _ping_all(self) -> None:
        self.timeline.after(self.conf.slurmd_timeout / 3, self._ping_all)
        for name in [*self.doubtful]:
            self._ping(self.nodes[name])
            if not self.nodes[name].is_silent:
                del self.doubtful[name]


@dataclass
class Failure:
    """A trouble on one node."""

    trouble: Trouble
    showings: int = 0
    is_hidden: bool = False


class YearMachine(SimMachine):
    controller: SparingController

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.failure: Failure | None = None
        self.passing: Trouble | None = None
        self.log: list[tuple[float, int]] = []
        """The Xids of this boot, with their uptimes."""
        self._hung_job: SlurmJob | None = None
        self._jobs = 0

    @property
    def standing(self) -> Standing:
        return self.controller.nodes[self.name].standing

    @property
    def job(self) -> SlurmJob | None:
        return self.controller.nodes[self.name].job

    @property
    def has_hung_job(self) -> bool:
        return self.has_job and self.job is self._hung_job

    @property
    def is_faulty(self) -> bool:
        return bool(self.failure and not self.failure.is_hidden)

    @property
    def sign(self) -> str:
        """What a check could see now."""
        if not self.failure or self.failure.is_hidden:
            return self.passing.kind.sign if self.passing else ""
        if (sign := self.failure.trouble.kind.sign) == "overheats-under-load":
            return "overheats" if self.has_job else ""
        return "" if sign == "bad-cells" else sign

    def strike(self, trouble: Trouble) -> bool:
        """Returns False, and does nothing, if the node is out of service or has a trouble already."""
        if self.failure or self.passing or self.standing.is_held or not self.answers:
            return False
        if trouble.is_harmless:
            self.passing = trouble
            self._find_busy(trouble, 0)
            self._begin(trouble)
        else:
            self.failure = Failure(trouble)
            self._show(self.failure)
        if trouble.course is Course.ENDS_BY_ITSELF:
            self.timeline.after(trouble.seconds, lambda: self.end(trouble))
        return True

    def end(self, trouble: Trouble) -> None:
        if self.passing is trouble:
            self.passing, self.is_cut_off = None, False
        elif self.failure and self.failure.trouble is trouble:
            self.failure = None
        self._record()

    def apply(self, cure: str) -> None:
        failure = self.failure
        if failure and cure in failure.trouble.kind.remedies:
            if failure.trouble.course is Course.CURABLE:
                self.failure = None
            elif failure.trouble.course is Course.RELAPSES and not failure.is_hidden:
                failure.is_hidden = True
                seconds = failure.trouble.chance("relapse", failure.showings).expovariate(1 / MEAN_RELAPSE)
                self.timeline.after(seconds, lambda: self._relapse(failure))
        if cure in ("reboot", "power cycle"):
            self.log = []
        super().apply(cure)
        if self.sign in CURES:
            self.add(self.sign)

    def replace_parts(self) -> None:
        self.failure, self.parts = None, self.parts + 1
        self.faults.clear()
        super().replace_parts()

    def keep_busy(self) -> None:
        """Jobs go on landing on a faulty node for as long as it is in service."""
        failure = self.failure
        if not failure or failure.is_hidden or not self.answers:
            return
        self._jobs += 1
        seconds = job_length(failure.trouble.chance("next job", self._jobs))
        if job := self.controller.start_job([self.name], seconds):
            self._end_after(CRASH if failure.trouble.kind.stops_jobs else seconds, job)

    def _relapse(self, failure: Failure) -> None:
        """It takes load, so it waits until the node is back in service."""
        if self.failure is not failure:
            return
        if self.standing.is_held:
            self.timeline.after(MEAN_RELAPSE / 4, lambda: self._relapse(failure))
        else:
            self._show(failure)

    def _show(self, failure: Failure) -> None:
        trouble = failure.trouble
        failure.showings += 1
        self._find_busy(trouble, failure.showings)
        failure.is_hidden = False
        fate = trouble.chance("fate", self.name, failure.showings).choices([*FATES], [*FATES.values()])[0]
        if not (job := self.job):
            self.timeline.after(NEXT_JOB, self.keep_busy)
        elif trouble.kind.stops_jobs and trouble.kind.sign not in ("reboots", "freezes") and fate is not Fate.RUNS_ON:
            self._hung_job = job
            if fate is not Fate.HANGS:
                self._end_after(CRASH if fate is Fate.CRASHES else WATCHDOG, job)
        self._begin(trouble)

    def _begin(self, trouble: Trouble) -> None:
        sign = trouble.kind.sign
        if trouble.kind.xid:
            self.log.append((self.timeline.now - self.booted, trouble.kind.xid))
        if sign == "reboots":
            self.reboot()
        elif sign == "freezes":
            if trouble.course is Course.NEEDS_A_PART:
                self.add("dead-board")
            self.freeze()
        elif sign in CURES:
            self.add(sign)
        else:
            self.cut_off(sign == "cut-off")

    def _find_busy(self, trouble: Trouble, showing: int) -> None:
        """The job that the trouble meets. It has run for an hour."""
        random = trouble.chance("job", self.name, showing)
        is_busy, seconds = random.random() < BUSY, job_length(random)
        if is_busy and (job := self.controller.start_job([self.name], seconds)):
            job.start -= 60 * MINUTE
            self._end_after(seconds, job)

    def _end_after(self, seconds: float, job: SlurmJob) -> None:
        self.timeline.after(seconds, lambda: self.controller.end_job(job))

    def _record(self, cure: str = "") -> None:
        if not self.answers and self.name not in self.controller.doubtful:
            self.controller.doubtful[self.name] = None
            self.controller.nodes[self.name].heard = self.timeline.now
        super()._record(cure)


class YearCluster(cluster.SimCluster):
    trace: LiveTrace

    def __init__(self, size: int) -> None:
        with patch.multiple(cluster, Trace=LiveTrace, Controller=SparingController, SimMachine=YearMachine):
            super().__init__(size, SlurmConf("24.11"))
        self.nodes = {name: one for name, one in self.machines.items() if isinstance(one, YearMachine)}
        self.trace.listeners.append(self._schedule)

    def _schedule(self, entry: Entry) -> None:
        if entry.kind in ("job ended", "hold") and (machine := self.nodes[entry.node]).is_faulty:
            self.timeline.after(NEXT_JOB, machine.keep_busy)
