"""slurmctld's handling of nodes, jobs and reservations, in 22.05 and 24.11 without accounting.

tests/e2e/slurm/test_simulated_slurm.py holds it to the real one. Jobs take whole nodes and are not requeued. There is
no power saving, and no `scontrol reboot`. A crash loses the holds and reservations that were not saved, but no job.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count
from typing import Literal, NamedTuple

from sim.trace import Trace

Version = Literal["22.05", "24.11", "26.05"]
SILENT, REBOOTED = "Not responding", "Node unexpectedly rebooted"
SAVE_EVERY = 5
MIN_JOB_AGE = 300
UNFINISHED = ("PENDING", "RUNNING")
MAY_YET_START = 70
"""`BatchStartTimeout` and `ResumeTimeout`. A younger job stays allocated, although its node no longer has it."""


class Refused(Exception):
    """What scontrol prints before it exits with 1."""


class Registration(NamedTuple):
    """What a slurmd says of its node."""

    booted: float
    gpus: int


@dataclass(frozen=True)
class SlurmConf:
    version: Version = "22.05"
    return_to_service: int = 1
    slurmd_timeout: float = 300
    """With 0, the controller gives no node up by itself."""
    gpus: int = 2
    leaf_size: int | None = None
    """If a leaf switch has another number of nodes than `slurm_commands.LEAF_SIZE`."""
    has_spine: bool = False
    """Without one, no job spans two leaf switches."""


@dataclass(frozen=True)
class Standing:
    """The part of a node's state that keeps jobs off it."""

    down: bool = False
    flag: Literal["", "DRAIN", "FAIL"] = ""
    reason: str = ""
    by: str = ""
    stamp: float = 0

    @property
    def is_held(self) -> bool:
        return self.down or bool(self.flag)


@dataclass
class SlurmJob:
    id: int
    nodes: tuple[str, ...]
    start: float
    end: float
    state: str = "RUNNING"
    reservation: str = ""
    """Only a network test's job has one. It goes on without a node that fails, as with `--no-kill`."""
    title: str = ""
    """What squeue shows in place of its id, as for a task of an array."""
    user: str = "researcher"
    may_requeue: bool = False
    is_batch: bool = True


@dataclass
class SlurmNode:
    name: str
    heard: float
    booted: float | None
    """By the controller's wall clock. None until the node registers again."""
    last_busy: float | None
    standing: Standing = Standing()
    is_silent: bool = False
    is_invalid: bool = False
    job: SlurmJob | None = None
    gpus: int | None = None
    """If it has another number than `SlurmConf.gpus`."""
    gpus_in_use: int | None = None
    """If its job does not have them all."""
    cpus: int = 32
    memory: int = 1000
    partitions: tuple[str, ...] = ("gpu",)
    other_state: str = ""
    other_flags: tuple[str, ...] = ()
    """These two, such as MIXED and POWERED_DOWN, are only shown. A test sets them, and nothing here changes them."""


class Reserved(NamedTuple):
    """A reservation with the flags MAINT and IGNORE_JOBS, which began when it was made."""

    nodes: tuple[str, ...]
    start: float
    end: float


class Controller:
    def __init__(
        self, names: Sequence[str], conf: SlurmConf, trace: Trace, ask: Callable[[str], Registration | None]
    ) -> None:
        """`ask` reaches a node's slurmd, and gives None if that does not answer."""
        self.conf, self.trace, self.timeline, self._ask = conf, trace, trace.timeline, ask
        now = self.timeline.now
        self.nodes = {name: SlurmNode(name, now, now - 86400, now - 86400) for name in names}
        self.jobs: dict[int, SlurmJob] = {}
        self.reservations: dict[str, Reserved] = {}
        self.bookings: dict[str, Reserved] = {}
        """The reservations of users, which are only listed."""
        self.exclusions: tuple[str, ...] = ()
        """`SuspendExcNodes`"""
        self.log: list[str] = []
        self.back_at, self.is_stalled = now, False
        """Until then it answers nothing. A stalled controller serves the requests afterwards."""
        self._ids, self._save_at, self._started = count(1), now, now
        self._saved: tuple[dict[str, Standing], dict[str, Reserved]] = {}, {}
        if conf.slurmd_timeout:
            self.timeline.after(conf.slurmd_timeout / 3, self._ping_all)

    @property
    def is_up(self) -> bool:
        return self.timeline.now >= self.back_at

    def state_of(self, name: str) -> str:
        node = self.nodes[name]
        base = "DOWN" if node.standing.down else node.other_state or ("ALLOCATED" if node.job else "IDLE")
        is_reserved = self.is_reserved(name)
        flags = {
            "DRAIN": node.standing.flag == "DRAIN",
            "INVALID_REG": node.is_invalid,
            "FAIL": node.standing.flag == "FAIL",
            "MAINTENANCE": is_reserved,
            "RESERVED": is_reserved,
            "NOT_RESPONDING": node.is_silent,
        }
        return "+".join([base, *(flag for flag, is_set in flags.items() if is_set), *node.other_flags])

    def is_reserved(self, name: str) -> bool:
        return any(name in one.nodes and self.timeline.wall < one.end for one in self.reservations.values())

    def takes_jobs(self, name: str) -> bool:
        return self.is_up and self.state_of(name) == "IDLE"

    def update(self, name: str, state: str, reason: str, who: str, user: str = "root") -> None:
        """`scontrol update nodename=NAME state=STATE reason=REASON`"""
        if not (node := self.nodes.get(name)):
            raise Refused("slurm_update error: Invalid node name specified")
        old = node.standing
        if state in ("resume", "undrain"):
            if node.is_invalid or (state == "resume" and not old.is_held):
                what = "transition" if self.conf.version == "26.05" else "specified"
                raise Refused(f"slurm_update error: Invalid node state {what}")
            keeps_fail = old.flag == "FAIL" and (old.down or node.job)
            new = replace(old, flag="FAIL" if keeps_fail else "")
            if state == "resume":
                new = replace(old, down=False, flag="")
            if state == "undrain" or old.down or old.flag == "DRAIN":
                node.is_silent, node.booted, node.heard = True, None, self.timeline.now
                self.timeline.after(1, lambda: self._ping(node))
        else:
            if not reason:
                raise Refused("You must specify a reason when DOWNING or DRAINING a node. Request denied")
            new = old if reason == old.reason else replace(old, reason=reason, by=user, stamp=self.timeline.wall)
            new = (
                replace(new, down=True)
                if state == "down"
                else replace(new, flag="FAIL" if state == "fail" else "DRAIN")
            )
            self.write_to_log(f"update_node: node {name} reason set to: {reason}")
        self._set(node, new, who, write=state)
        self.write_to_log(f"update_node: node {name} state set to {self._logged_state(node)}")

    def write_to_log(self, line: str) -> None:
        self.log.append(f"[{datetime.fromtimestamp(self.timeline.wall, UTC):%Y-%m-%dT%H:%M:%S}.000] {line}\n")

    def drain_for(self, name: str, reason: str) -> None:
        """One of the controller's own drains, as for a failed prolog. It leaves a drained node alone."""
        node = self.nodes[name]
        if node.standing.flag != "DRAIN":
            self._set(node, self._stamped(replace(node.standing, flag="DRAIN"), reason))

    def register(self, name: str, registration: Registration) -> None:
        """A slurmd has started, or was asked to register."""
        node, conf = self.nodes[name], self.conf
        old, has_rebooted = node.standing, registration.booted > node.heard
        node.is_silent, node.is_invalid = False, registration.gpus < conf.gpus
        node.heard, node.booted = self.timeline.now, registration.booted + self.timeline.leap
        if has_rebooted and node.job and self.timeline.wall - node.job.start > MAY_YET_START:
            self._fail_job(node, node.job)
        if node.is_invalid:
            reason = f"gres/gpu count reported lower than configured ({registration.gpus} < {conf.gpus})"
            if not old.is_held:
                self._set(node, self._stamped(replace(old, flag="DRAIN"), reason))
            elif conf.version != "22.05" and old.reason != reason:
                self._set(node, self._stamped(old, reason))
        elif old.down and self._returns(old, has_rebooted=has_rebooted):
            self._set(node, replace(old, down=False))
        elif has_rebooted and conf.return_to_service != 2 and not self._expects_reboots(node):
            new = replace(old, down=True)
            self._set(node, self._stamped(new, REBOOTED) if old.reason in ("", SILENT) else new)

    def ping(self, name: str) -> None:
        self._ping(self.nodes[name])

    def give_up(self, name: str) -> None:
        """The node has been silent for `SlurmdTimeout`."""
        node = self.nodes[name]
        if (old := node.standing).down:
            return
        new = replace(old, down=True)
        if not old.reason or old.reason.startswith(SILENT):
            new = self._stamped(new, SILENT)
        elif self.conf.version != "22.05":
            new = self._stamped(new, old.reason if SILENT in old.reason else f"{old.reason} : {SILENT}")
        self._set(node, new)

    def place(self, job: SlurmJob) -> None:
        """A job that has started earlier, so whatever holds its nodes now. A suspended one does not show on them."""
        self.jobs[job.id] = job
        for name in self.nodes.keys() & job.nodes if job.state == "RUNNING" else ():
            self.nodes[name].job = job

    def forget(self, job: SlurmJob) -> None:
        self.jobs.pop(job.id, None)
        for node in self.nodes.values():
            if node.job is job:
                node.job = None

    def exclude(self, operator: str, entries: Sequence[str]) -> None:
        """`scontrol update SuspendExcNodes=...`, or with `+=` or `-=`, which no list with a count takes."""
        old = self.exclusions
        if operator != "=" and any(":" in entry for entry in old):
            raise Refused("Invalid node name specified")
        kept = (one for one in old if one not in entries)
        self.exclusions = tuple(entries if operator == "=" else (*old, *entries) if operator == "+=" else kept)

    def start_job(self, names: Sequence[str], limit: float) -> SlurmJob | None:
        """None unless it can start at once."""
        if not all(map(self.takes_jobs, names)):
            return None
        job = SlurmJob(next(self._ids), tuple(names), self.timeline.wall, self.timeline.wall + limit)
        self.jobs[job.id] = job
        self._allocate(job)
        return job

    def submit(self, names: Sequence[str], limit: float, reservation: str) -> SlurmJob:
        """A job in a reservation. It waits until `schedule` starts it."""
        if not self.is_up:
            raise Refused("Job submit/allocate failed: Unable to contact slurm controller (connect failure)")
        if reservation not in self.reservations:
            raise Refused("Job submit/allocate failed: Requested reservation is invalid")
        now = self.timeline.wall
        job = SlurmJob(next(self._ids), tuple(names), now, now + limit, "PENDING", reservation)
        self.jobs[job.id] = job
        for name in names:
            self.trace.add("test asked", name, id=job.id)
        return job

    def schedule(self, job: SlurmJob) -> None:
        """Start a job of `submit` if it can, whatever other reservations its nodes have. It ends with its own."""
        if not self.is_up or job.state not in UNFINISHED:
            return
        if job.reservation not in self.reservations or self.reservations[job.reservation].end <= self.timeline.wall:
            self.end_job(job, "TIMEOUT")
        elif job.state == "PENDING" and {self.state_of(name) for name in job.nodes} == {"IDLE+MAINTENANCE+RESERVED"}:
            job.state = "RUNNING"
            self._allocate(job)

    def jobs_in(self, reservation: str) -> list[SlurmJob]:
        return [job for job in self.jobs.values() if job.reservation == reservation and job.state in UNFINISHED]

    def end_job(self, job: SlurmJob, state: str = "COMPLETED") -> None:
        if job.state not in UNFINISHED:
            return
        occupied = job.nodes if job.state == "RUNNING" else ()
        job.state, job.end = state, self.timeline.wall
        for name in occupied:
            self._vacate(self.nodes[name], job, state)
        self.timeline.after(MIN_JOB_AGE, lambda: self._purge(job))

    def reserve(self, title: str, names: Sequence[str], seconds: float) -> None:
        if title in self.reservations:
            raise Refused("Error creating the reservation: Duplicate reservation name")
        self._set_reservation(title, Reserved(tuple(names), self.timeline.wall, self.timeline.wall + seconds))

    def extend(self, title: str, seconds: float) -> None:
        if title not in self.reservations or self.reservations[title].end <= self.timeline.wall:
            raise Refused("Error updating the reservation: Requested reservation is invalid")
        self._set_reservation(title, self.reservations[title]._replace(end=self.timeline.wall + seconds))

    def delete(self, title: str) -> None:
        if title not in self.reservations:
            raise Refused("slurm_delete_reservation error: Requested reservation is invalid")
        if self.jobs_in(title):
            raise Refused("slurm_delete_reservation error: Requested reservation is in use")
        self._set_reservation(title, None)

    def go_away(self, how: Literal["restart", "crash", "stall"], seconds: float) -> None:
        if not self.is_up:
            return
        self.trace.add("outage", how=how, seconds=seconds)
        if how == "crash" and self.timeline.now < self._save_at:
            standings, reservations = self._saved
            for name, standing in standings.items():
                if self.nodes[name].standing != standing:
                    self._set(self.nodes[name], standing, "crash")
            for title in sorted(reservations.keys() | self.reservations.keys()):
                if reservations.get(title) != self.reservations.get(title):
                    self._set_reservation(title, reservations.get(title))
        self._save_at = self.timeline.now
        self.back_at = self._started = self.timeline.now + seconds
        self.is_stalled = how == "stall"

    def _allocate(self, job: SlurmJob) -> None:
        for name in job.nodes:
            self.nodes[name].job, self.nodes[name].standing = job, Standing()
            self.trace.add("test job" if job.reservation else "job", name, "slurm", id=job.id)

    def _purge(self, job: SlurmJob) -> None:
        if self.jobs.get(job.id) is job:
            del self.jobs[job.id]

    def _vacate(self, node: SlurmNode, job: SlurmJob, state: str) -> None:
        node.job, node.last_busy = None, self.timeline.wall
        self.trace.add("test job ended" if job.reservation else "job ended", node.name, "slurm", id=job.id, state=state)

    def _fail_job(self, node: SlurmNode, job: SlurmJob) -> None:
        if job.reservation and len(job.nodes) > 1:
            job.nodes = tuple(name for name in job.nodes if name != node.name)
            self._vacate(node, job, "NODE_FAIL")
        else:
            self.end_job(job, "NODE_FAIL")

    def _returns(self, standing: Standing, *, has_rebooted: bool) -> bool:
        if self.conf.return_to_service == 1:
            return standing.reason == SILENT and not has_rebooted
        return self.conf.return_to_service == 2

    def _expects_reboots(self, node: SlurmNode) -> bool:
        return self.conf.version != "22.05" and (node.standing.flag == "DRAIN" or self.is_reserved(node.name))

    def _ping_all(self) -> None:
        self.timeline.after(self.conf.slurmd_timeout / 3, self._ping_all)
        for node in self.nodes.values():
            self._ping(node)
        for title, reservation in [*self.reservations.items()]:
            if self.is_up and reservation.end < self.timeline.wall:
                self._set_reservation(title, None)

    def _ping(self, node: SlurmNode) -> None:
        if not self.is_up or node.is_invalid:
            return
        if registration := self._ask(node.name):
            self.register(node.name, registration)
            return
        if not node.is_silent:
            self.trace.add("silent", node.name, "slurm")
        node.is_silent = True
        if 0 < self.conf.slurmd_timeout <= self.timeline.now - max(node.heard, self._started):
            self.give_up(node.name)

    def _stamped(self, standing: Standing, reason: str) -> Standing:
        return replace(standing, reason=reason, by="slurm", stamp=self.timeline.wall)

    def _set(self, node: SlurmNode, new: Standing, who: str = "slurm", write: str = "") -> None:
        self._before_a_change()
        # 24.11 leaves it to accounting to erase the reason. Without that it stays until the node's next job.
        if not new.is_held and self.conf.version != "24.11":
            new = Standing()
        node.standing = new
        if new.down and node.job:
            self._fail_job(node, node.job)
        reason = new.reason if new.is_held else None
        self.trace.add("hold", node.name, who, write=write, reason=reason, down=new.down, flag=new.flag)

    def _set_reservation(self, title: str, new: Reserved | None) -> None:
        self._before_a_change()
        old = self.reservations.pop(title, None)
        if new:
            self.reservations[title] = new
        for name in new.nodes if new else old.nodes if old else ():
            self.trace.add("reservation", name, title=title, seconds=new and round(new.end - self.timeline.wall))

    def _before_a_change(self) -> None:
        """Keep the state that is on the disk, until the next save."""
        if self.timeline.now >= self._save_at:
            self._save_at = self.timeline.now + SAVE_EVERY
            self._saved = {name: node.standing for name, node in self.nodes.items()}, dict(self.reservations)

    @staticmethod
    def _logged_state(node: SlurmNode) -> str:
        if node.standing.flag:
            busy, idle = ("DRAINING", "DRAINED") if node.standing.flag == "DRAIN" else ("FAILING", "FAIL")
            return busy if node.job else idle
        return "DOWN" if node.standing.down else "ALLOCATED" if node.job else "IDLE"
