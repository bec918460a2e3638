"""The one module that writes Slurm's commands. It runs them, or hands those that take a while to `processes.py`.

A broken line from Slurm is an error. A cut between two records shows only in the exit code.
"""

import logging
import math
import os
import re
import secrets
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, TypeVar

from smedic.settings.schema import SlurmSettings
from smedic.slurm import accounting, free_text, jobs, output_files, power_saving
from smedic.slurm.accounting import Absence, JobRun
from smedic.slurm.cluster import Cluster
from smedic.slurm.config import Config, parse_config
from smedic.slurm.fields import rows
from smedic.slurm.hooks import site_scripts
from smedic.slurm.job_details import Allocations, Details, allocations_of, parse_details
from smedic.slurm.jobs import QueuedJob
from smedic.slurm.nodes import Node, NodeResources, parse_nodes, parse_resources
from smedic.slurm.output_files import OutputFiles
from smedic.slurm.partitions import Partition, parse_partitions
from smedic.slurm.power_saving import PowerSaving
from smedic.slurm.processes import Cleaner, SlurmProcess
from smedic.slurm.reservations import (
    GUARD,
    NETTEST_JOB,
    Reservation,
    guards_in,
    is_nettests,
    maintenance_in,
    nettests_in,
    parse_reservations,
)
from smedic.slurm.topology import SwitchTopology, parse_topology
from smedic.slurm.updates import Update, updates_in
from smedic.util.clock import Clock
from smedic.util.errors import SmedicError
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold

T = TypeVar("T")
log = logging.getLogger(__name__)

# These filter or reshape the output, or with SLURM_CLUSTERS send a drain to another cluster.
_MEDDLING = re.compile(r"(SQUEUE|SINFO|SCONTROL|SACCT)_.*|SLURM_(TOPO_LEN|JSON|YAML|CLUSTERS)")
# Inside someone's job, these would make salloc and srun copy its size and its GPUs.
_OF_A_JOB = re.compile(r"SLURM_(?!CONF).*|SRUN_.*|CUDA_VISIBLE_DEVICES")
_UPDATED = re.compile(r"update_node: node (\S+) ")
_SHOW = ("scontrol", "--all", "--future", "show")
_SHOW_NODE = ("scontrol", "--details", *_SHOW[1:], "node")
_SHOW_PARTITIONS = ("scontrol", "--all", "show", "partition")
_SQUEUE = ("squeue", "--all", "--noheader", "--states=all")


class SlurmError(SmedicError):
    """A command failed, or the controller did not answer."""


class NoSlurm(SlurmError):
    """This machine is not part of a Slurm cluster."""


class Slurm:
    recent_log = 8 << 20
    """Bytes of the controller's log in which to look for what has happened since the last sweep."""

    def __init__(self, settings: SlurmSettings, clock: Clock) -> None:
        self.settings, self.clock = settings, clock
        self.environment = {name: value for name, value in os.environ.items() if not _MEDDLING.fullmatch(name)}
        # Without the last, squeue cuts an array's list of tasks short.
        self.environment |= {"TZ": "UTC", "LC_ALL": "C", "SLURM_BITSTR_LEN": "0"}
        if settings.conf:
            self.environment["SLURM_CONF"] = str(settings.conf)

    def within(self, seconds: float) -> "Slurm":
        """The same Slurm, with at most that long for each command."""
        return Slurm(self.settings.model_copy(update={"timeout": min(self.settings.timeout, seconds)}), self.clock)

    def cluster(self) -> Cluster:
        at = self.clock.now()
        nodes = self._read_nodes(parse_nodes, *_SHOW_NODE)
        known, reservations = self.running(), self.reservations()
        config = self._config_or_nothing() if nodes else Config({})
        return Cluster(
            nodes=nodes,
            jobs=known,
            maintenance=maintenance_in(reservations),
            at=at,
            guarded=guards_in(reservations),
            power=self._power_saving(config),
            hides_reservations=config.has("PrivateData", "reservations") and os.geteuid() != 0,
            nettests=nettests_in(reservations),
            site_scripts=site_scripts(config),
            nettest_starts={one.name: one.start for one in reservations if is_nettests(one.name)},
        )

    def running(self) -> tuple[jobs.Job, ...]:
        """The jobs that occupy nodes."""
        return self._read(jobs.parse_jobs, *_SQUEUE, f"--Format={jobs.FORMAT}")

    def node(self, name: str) -> Node:
        nodes = self._read_nodes(parse_nodes, *_SHOW_NODE, name)
        if name not in nodes:
            raise SlurmError(f"Slurm does not know {name}")
        return nodes[name]

    def record_of(self, name: str) -> str:
        return self._run(*_SHOW_NODE, name)

    def config(self) -> Config:
        return self._read(parse_config, "scontrol", "show", "config")

    def _config_or_nothing(self) -> Config:
        return self._read(lambda text: parse_config(text) if text else Config({}), "scontrol", "show", "config")

    def power_saving(self) -> PowerSaving:
        return self._power_saving(self._config_or_nothing())

    def _power_saving(self, config: Config) -> PowerSaving:
        if not config.text("SuspendProgram") or not config.text("ResumeProgram"):
            return PowerSaving()
        times: dict[str, float] = {}
        try:
            times = self._read(power_saving.parse_suspend_times, *_SHOW_PARTITIONS)
        except SlurmError:
            if not config.has("PrivateData", "partitions"):
                raise
            with suppress(SlurmError):  # Someone who cannot read them through sudo cannot hold a node either.
                text = self._run(*_SHOW_PARTITIONS, through=self._sudo)
                times = power_saving.parse_suspend_times(text)
        replaces_drained = "/parallelcluster/" in config.text("SuspendProgram")
        if replaces_drained:
            with suppress(OSError):  # Only the head node has the file.
                text = Path(power_saving.CLUSTERMGTD_CONF).read_text(errors="replace")
                replaces_drained = power_saving.terminates_drained(text)
        return power_saving.power_saving_in(config, times, replaces_drained=replaces_drained)

    def topology(self) -> SwitchTopology:
        """Some versions fail where there is none, and nothing depends on having one."""
        try:
            return self._read(parse_topology, "scontrol", "show", "topology")
        except SlurmError:
            return SwitchTopology()

    def resources(self) -> dict[str, NodeResources]:
        return self._read_nodes(parse_resources, "scontrol", "--all", "--details", "show", "node")

    def partitions(self) -> dict[str, Partition]:
        return self._read(parse_partitions, *_SHOW_PARTITIONS)

    def reservations(self) -> list[Reservation]:
        mark = _mark()
        real, times = partial(free_text.real_reservations, mark=mark), free_text.time_format(mark)
        return self._read(lambda text: parse_reservations(real(text)), *_SHOW, "reservation", time_format=times)

    def queue(self) -> list[QueuedJob]:
        mark = _mark()
        return self._read(partial(jobs.parse_queue, mark=mark), *_SQUEUE, _marked_format(jobs.QUEUE_COLUMNS, mark))

    def details(self, known: Sequence[jobs.Job | QueuedJob], *only: str) -> dict[str, Details]:
        parse = partial(parse_details, jobs=known, mark=(mark := _mark()))
        return self._read(parse, "scontrol", "--all", "--details", "show", "job", *only, time_format=f"{mark}%s")

    def gpus_of(self, job: jobs.Job) -> dict[str, jobs.Share]:
        """Empty if the job has ended meanwhile."""
        try:
            return self.details([job], job.id).get(job.number, Details()).gpus
        except SlurmError:
            return {}

    def allocations(self, known: Sequence[jobs.Job]) -> dict[str, Allocations]:
        """By node."""
        return allocations_of(known, self.details(known))

    def recent_runs(self) -> list[JobRun]:
        """The controller forgets a job `MinJobAge` after its end, and a run as soon as the job is requeued.

        The jobs of network tests are left out, here and from accounting.
        """
        runs = self._read(accounting.parse_runs, *_SQUEUE, f"--Format={accounting.SQUEUE_FORMAT}")
        nettests = self._recent_nettests() if runs else set()
        return [run for run in runs if run.number not in nettests]

    def _recent_nettests(self) -> set[str]:
        marks = (f"--name={NETTEST_JOB}", "--Format=JobID:|,admin_comment:")
        return self._read(accounting.nettests_among, *_SQUEUE, *marks)

    def output_files(self, number: str) -> OutputFiles | None:
        """From the controller, or else from accounting. None if both have forgotten the job."""
        mark = _mark()
        query = (*_SQUEUE, f"--jobs={number}", _marked_format(output_files.SQUEUE_COLUMNS, mark))
        with suppress(SlurmError):  # squeue fails for a job that it does not know.
            if found := self._read(partial(output_files.from_squeue, mark=mark, number=number), *query):
                return found
        if not self._known_config.has_accounting:
            return None
        columns: tuple[str, ...] = output_files.SACCT_COLUMNS
        if self._known_config.version >= (24, 5):
            columns += output_files.SACCT_PATHS
        options = ("--allusers", "--allocations", "--noheader", "--parsable", f"--delimiter={mark}")
        parse = partial(output_files.from_sacct, mark=mark, number=number, columns=len(columns))
        return self._read(parse, "sacct", *options, f"--jobs={number}", f"--format={','.join(columns)}")

    def runs_of(self, job: str, config: Config) -> list[JobRun]:
        return self._sacct(config, f"--jobs={job}")

    def runs_between(self, start: float, end: float, config: Config, *filters: str) -> list[JobRun]:
        return self._sacct(config, f"--starttime={_utc(start)}", f"--endtime={_utc(end)}", *filters)

    def runs_on(self, nodes: Collection[str], start: float, end: float) -> list[JobRun]:
        """Empty where there is no accounting."""
        if not self._known_config.has_accounting:
            return []
        return self.runs_between(start, end, self._known_config, f"--nodelist={fold(nodes)}")

    def absences(self, start: float, end: float, *filters: str) -> list[Absence]:
        period = f"start={_utc(start)}", f"end={_utc(end)}"
        query = ("event=node", *period, *filters, f"format={accounting.EVENT_FORMAT}")
        return self._read(accounting.parse_absences, "sacctmgr", "--noheader", "--parsable2", "show", "event", *query)

    def rules(self, kind: Literal["qos", "assoc"], columns: Sequence[str], *filters: str) -> list[list[str]]:
        """What slurmdbd has set for each QOS, or for each account and its users."""
        query = ("--noheader", "--parsable2", "show", kind, *filters, f"format={','.join(columns)}")
        return self._read(lambda text: [row for row in rows(text) if len(row) == len(columns)], "sacctmgr", *query)

    def usage_of(self, user: str) -> str:
        """The controller's count of what the user, the accounts and each QOS have in use, beside their limits."""
        return self._run("scontrol", "--oneliner", "show", "assoc_mgr", f"users={user}")

    def end_of_log(self) -> int | None:
        """The place in the controller's log at which its next line will begin, if this host has the log."""
        with suppress(OSError, SlurmError):
            return self._log.stat().st_size
        return None

    def updates_since(self, place: int | None, name: str) -> list[Update]:
        """Empty where the log cannot be read."""
        return [] if place is None else updates_in(self._read_log(place), name)

    def recent_updates(self, end: int | None, names: Collection[str]) -> dict[str, list[Update]]:
        """By node, the updates that Slurm has accepted from shortly before that place in the log until now."""
        lines = [] if end is None else self._read_log(max(end - self.recent_log, 0)).split("\n")
        by_node = grouped((named[1], line) for line in lines if (named := _UPDATED.search(line)))
        return {name: updates_in("\n".join(by_node.get(name, ())), name, is_from_a_start=False) for name in names}

    def _read_log(self, place: int) -> str:
        with suppress(OSError, SlurmError), self._log.open("rb") as file:
            file.seek(place)
            return file.read().decode(errors="replace")
        return ""

    def accounted_since(self, at: float, name: str) -> list[Update]:
        """The node's holds that began in that second or later, the oldest first. Empty where there is no accounting."""
        hasty = self.within(3)  # It is asked under the history's lock.
        with suppress(SlurmError):
            if self._known_config.has_accounting:
                absences = sorted(hasty.absences(at, self.clock.now() + 60, f"nodes={name}"), key=lambda one: one.start)
                return [Update(one.state, one.reason) for one in absences if one.start >= int(at)]
        return []

    def drain(self, name: str, reason: str) -> None:
        self._update(name, "state=drain", _reason(reason))

    def fail(self, name: str, reason: str) -> None:
        self._update(name, "state=fail", _reason(reason))

    def resume(self, name: str) -> None:
        self._update(name, "state=resume")

    def undrain(self, name: str) -> None:
        self._update(name, "state=undrain")

    def create_guard(self, name: str, seconds: float) -> None:
        self.reserve(GUARD + name, [name], "root", seconds)

    def extend_guard(self, name: str, seconds: float) -> None:
        self.extend_reservation(GUARD + name, seconds)

    def delete_guard(self, name: str) -> None:
        self.delete_reservation(GUARD + name)

    def reserve(self, name: str, nodes: Collection[str], user: str, seconds: float) -> None:
        """With `maint` it may overlap the site's reservations, and keeps their jobs out too."""
        terms = ("starttime=now", _end_in(seconds), f"nodes={fold(nodes)}", f"users={user}", "flags=maint,ignore_jobs")
        self._run("scontrol", "create", "reservation", f"reservationname={name}", *terms, through=self._sudo)

    def extend_reservation(self, name: str, seconds: float) -> None:
        self._run("scontrol", "update", f"reservationname={name}", _end_in(seconds), through=self._sudo)

    def delete_reservation(self, name: str) -> None:
        self._run("scontrol", "delete", f"reservationname={name}", through=self._sudo)

    def allocate(self, reservation: str, nodes: Collection[str], options: Sequence[str], wait: int) -> SlurmProcess:
        """Ask for a network test's job on whole nodes. It ends with the process's input, or with the reservation."""
        own = (f"--job-name={NETTEST_JOB}", f"--reservation={reservation}", f"--immediate={wait}", "--no-kill")
        size = (f"--nodelist={fold(nodes)}", f"--nodes={len(nodes)}", "--exclusive", "--mem=0")
        return self._start("salloc", *options, *own, *size, "cat", has_input=True)

    def job_in(self, reservation: str) -> str | None:
        """The number of the job that waits there, runs, or cleans up."""
        listing = self._run("squeue", "--all", "--noheader", f"--reservation={reservation}", "--Format=JobID:")
        return next(iter(listing.split()), None)

    def mark_as_nettest(self, number: str) -> None:
        """Only admins can set this comment."""
        self._run("scontrol", "update", f"jobid={number}", f"admincomment={NETTEST_JOB}", through=self._sudo)

    def start_step(self, job: jobs.Job, nodes: Sequence[str], words: Sequence[str]) -> SlurmProcess:
        """`words` are further options of srun, and the command."""
        place = (f"--jobid={job.number}", f"--nodelist={','.join(nodes)}", f"--nodes={len(nodes)}", "--overlap")
        return self._start("srun", *place, "--export=ALL", *words)

    def cleaner(self) -> Cleaner:
        try:
            return Cleaner(self.environment)
        except OSError as error:
            raise SlurmError(f"cannot run /bin/sh: {error.strerror}") from None

    def clean_up_with(self, cleaner: Cleaner, reservation: str | None, reasons: Mapping[str, str]) -> None:
        """Set what follows a kill: drain these nodes again, and only then end the reservation's job and delete it."""
        scontrol = shlex.join([*self._sudo, self.path_of("scontrol")])
        lines = []
        for name, reason in reasons.items():
            is_held = f"{scontrol} show node {shlex.quote(name)} | grep -qE '^ +State=[^ ]*(DRAIN|FAIL)'"
            drain = shlex.join(["update", f"nodename={name}", "state=drain", _reason(reason)])
            lines.append(f"restore() {{ {is_held} || {scontrol} {drain}; }}; again restore || exit")
        lines += [f"{scontrol} delete {shlex.quote(f'reservationname={GUARD}{name}')}" for name in reasons]
        if reservation:
            lines.append(f"{shlex.quote(self.path_of('scancel'))} --reservation={reservation}")
            is_gone = f"{scontrol} show reservation {reservation} 2>&1 | grep -q 'not found\\|No reservations'"
            lines.append(f"delete() {{ {scontrol} delete reservationname={reservation} || {is_gone}; }}; again delete")
        try:
            cleaner.set("\n".join(lines))
        except OSError:
            raise SlurmError("the shell that would clean up after a kill has ended") from None

    def update_exclusions(self, operator: Literal["=", "+=", "-="], entries: Sequence[str]) -> None:
        self._run("scontrol", "update", f"SuspendExcNodes{operator}{','.join(entries)}", through=self._sudo)

    def requeue(self, job: jobs.Job) -> None:
        self._run("scontrol", "requeue", job.id, through=self._sudo)

    def try_privileges(self) -> None:
        """Raises if a change would fail for want of sudo."""
        self._run("scontrol", "--version", through=self._sudo)

    def can_load_mpi(self, name: str) -> bool:
        """It starts no job. `--mpi=list` would also show a type whose library is missing."""
        self.path_of("srun")
        try:
            self._run("srun", f"--mpi={name}", "--test-only", "true")
        except SlurmError as error:
            return "MPI type" not in str(error)  # srun loads the type before the controller can refuse anything.
        return True

    def has_pyxis(self) -> bool:
        return "--container-image" in self._run("srun", "--help")

    def path_of(self, program: str) -> str:
        folder = self.settings.bin_dir
        if not (path := shutil.which(program, path=folder)):
            raise SlurmError(f"{program} is not in {folder}") if folder else NoSlurm(f"{program} is not on the PATH")
        return path

    @cached_property
    def _known_config(self) -> Config:
        return self.config()

    @property
    def _log(self) -> Path:
        """With none set, the controller logs to syslog."""
        return Path(self._known_config.text("SlurmctldLogFile") or os.devnull)

    @property
    def _sudo(self) -> tuple[str, ...]:
        if os.geteuid() == 0 or not self.settings.sudo:
            return ()
        if "SLURM_CONF" in self.environment:
            return ("sudo", "-n", "--preserve-env=SLURM_CONF")
        return ("sudo", "-n")

    def _sacct(self, config: Config, *filters: str) -> list[JobRun]:
        fields = accounting.SACCT_FORMAT
        if config.version >= (23, 2):
            fields += ",FailedNode"
        options = ("--allusers", "--allocations", "--duplicates", "--noheader", "--parsable2")
        if not (runs := self._read(accounting.parse_runs, "sacct", *options, f"--format={fields}", *filters)):
            return []
        marks = (f"--name={NETTEST_JOB}", "--format=JobIDRaw,AdminComment")
        nettests = self._read(accounting.nettests_among, "sacct", *options, *marks, *filters)
        with suppress(SlurmError):  # Accounting learns of the mark only when the job ends.
            nettests |= self._recent_nettests()
        return [run for run in runs if run.number not in nettests]

    def _start(self, program: str, *arguments: str, has_input: bool = False) -> SlurmProcess:
        environment = {name: value for name, value in self.environment.items() if not _OF_A_JOB.fullmatch(name)}
        try:
            return SlurmProcess([self.path_of(program), *arguments], environment, has_input=has_input)
        except OSError as error:
            raise SlurmError(f"cannot run {program}: {error.strerror}") from None

    def _update(self, name: str, *changes: str) -> None:
        """One node at a time, because an update of several can stop half-way and names none in its error."""
        self._run("scontrol", "update", f"nodename={name}", *changes, through=self._sudo)

    def _read_nodes(self, parse: Callable[[str], T], program: str, *arguments: str) -> T:
        mark, oneliner = _mark(), partial(self._run, program, "--oneliner", *arguments)
        real, times = partial(free_text.real_nodes, mark=mark, oneliner=oneliner), free_text.time_format(mark)
        return self._read(lambda text: parse(real(text)), program, *arguments, time_format=times)

    def _read(self, parse: Callable[[str], T], program: str, *arguments: str, time_format: str = "standard") -> T:
        text = self._run(program, *arguments, time_format=time_format)
        try:
            return parse(text)
        except (KeyError, ValueError) as error:
            raise SlurmError(f"cannot understand what {program} printed: {error!r}") from None

    def _run(self, program: str, *arguments: str, through: tuple[str, ...] = (), time_format: str = "standard") -> str:
        began = self.clock.uptime()
        try:
            done = subprocess.run(
                [*through, self.path_of(program), *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=self.environment | {"SLURM_TIME_FORMAT": time_format},
                timeout=self.settings.timeout,
                close_fds=False,  # It is to hold the history's lock for as long as it runs.
            )
        except subprocess.TimeoutExpired:
            daemon = "slurmdbd" if program.startswith("sacct") else "the Slurm controller"
            raise SlurmError(f"{daemon} did not answer {program} in {self.settings.timeout:g} s") from None
        except OSError as error:
            raise SlurmError(f"cannot run {error.filename or program}: {error.strerror}") from None
        finally:
            log.debug("%.3f s  %s", self.clock.uptime() - began, shlex.join([*through, program, *arguments]))
        stdout, stderr = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
        if "Could not establish a configuration source" in stderr:
            raise NoSlurm(f"{program} finds no slurm.conf")
        if done.returncode:
            last_words = (stderr.strip() or stdout.strip() or f"exit code {done.returncode}").splitlines()[-1]
            raise SlurmError(f"{program} failed: {last_words}")
        return stdout


def _reason(text: str) -> str:
    """scontrol takes one quote off each end."""
    return f'reason="{text}"' if '"' in text else f"reason={text}"


def _end_in(seconds: float) -> str:
    return f"endtime=now+{math.ceil(max(seconds, 60))}"


def _mark() -> str:
    """Text that no user can have put into a job, and no admin into a comment."""
    return f"~{secrets.token_urlsafe(6)}~"


def _marked_format(columns: Sequence[str], mark: str) -> str:
    """squeue's option for columns that each end with the mark, so that no job's name can pose as a column or a job."""
    return "--Format=" + ",".join(f"{column}:{mark}" for column in columns)


def _utc(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(max(at, 86400)))  # To Slurm, 0 is no time at all.
