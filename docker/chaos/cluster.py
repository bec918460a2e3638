"""A test bed made ready for faults, and the records that it leaves for the observer."""

import json
import os
import re
import shlex
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from bed.cluster import Bed
from bed.forks import Outcome
from bed.layout import Layout
from bed.runtime import BedError

PARTITIONS = {"big": [f"gpu0{n}" for n in range(1, 7)], "small": ["gpu07", "gpu08"]}
ONE_PARTITION = {"big": [f"gpu0{n}" for n in range(1, 5)]}
"""Enough for a scenario on a few nodes."""
NODES = [node for nodes in PARTITIONS.values() for node in nodes]
HERE, SHARED, DISK = "/opt/smedic/docker/chaos", "/shared/chaos", "/var/lib/small-disk"
HISTORY, RECORDER = f"{DISK}/smedic", "/var/lib/mocks/recorder.jsonl"
BMCS = "/shared/bmcs"
ADMIN, OUTAGE = f"{HERE}/admin", f"{HERE}/outage"
SLURMD = "-x 'slurmd(-wlm)?'"
"""For pgrep and pkill. On a reconfigure, Slurm 24.11's daemons start anew under the names of Debian's files."""
SLURMD_TIMEOUT = 12
"""Seconds of silence after which Slurm sets a node DOWN."""
RUN_TIMEOUT = 900
"""Seconds after which a run of smedic counts as hung, which ends the test."""
STARTED_ANEW = 2
"""So many runs come before the fork server, which does not pay for itself in a short scenario."""
PRELUDE = """
import os, pathlib, time
pathlib.Path("/run/smedic-{number}.pid").write_text(str(os.getpid()))
os.environ |= dict(CHAOS_RUN="{number}", SMEDIC_STATE_DIR="{history}", PATH="{shared}/bin:" + os.environ["PATH"])
time.sleep(0.7)
"""
"""A fork sleeps for as long as the imports would take, since rounds and quiet periods are paced by smedic's runs."""


class ChaosCluster:
    def __init__(self, bed: Bed, records: Path, partitions: dict[str, list[str]]) -> None:
        self.bed, self.records, self.partitions = bed, records, partitions
        self.copy: str | None = None
        """A folder on the head node with another version of the package `smedic`, to run in place of this one."""
        self.pool, self.numbers, self.events_lock = ThreadPoolExecutor(32), count(1), threading.Lock()
        self.pending: list[Future[Any]] = []
        self.running: dict[int, str] = {}
        """The host of each run of smedic that has not ended."""

    @classmethod
    @contextmanager
    def open(
        cls, records: Path, debian: int, partitions: dict[str, list[str]] = PARTITIONS, *, bmcs: bool = True
    ) -> Iterator["ChaosCluster"]:
        """Containers may neither mount a disk nor take a link down, so it takes namespaces."""
        records.mkdir(parents=True, exist_ok=True)
        (records / "events.jsonl").write_text("")
        name = f"{os.environ.get('TESTBED_NAME', 'chaos')}-{os.getpid()}"
        layout = Layout(sum(map(len, partitions.values())), debian=debian, bmcs=bmcs)
        cluster = cls(Bed.up(name, layout, "namespaces"), records, partitions)
        try:
            cluster._prepare()
            yield cluster
            cluster.wait()
        finally:
            try:
                cluster.collect()
            finally:
                cluster.bed.down()

    def _prepare(self) -> None:
        partitions = "".join(
            f"PartitionName={name} Nodes={','.join(nodes)}\n" for name, nodes in self.partitions.items()
        )
        if self.bed.layout.debian >= 14:  # Slurm 26.05 logs no job that backfill starts, and the observer needs each.
            self.bed.run("sed -i s/bf_interval=1,/bf_interval=-1,/ /etc/slurm/slurm.conf")
        self.bed.run(
            f"""set -e
            mkdir -m 777 {SHARED}; install -m 666 /dev/null {SHARED}/jobs; touch {SHARED}/calls {SHARED}/outages
            mkdir -p {DISK}; mount -t tmpfs -o size=32m,mode=755 tmpfs {DISK}
            sed -i /^PartitionName/d /etc/slurm/nodes.conf; printf %s '{partitions}' >>/etc/slurm/nodes.conf
            echo MessageTimeout=30 >>/etc/slurm/slurm.conf
            sed -i s/^SlurmdTimeout=.*/SlurmdTimeout={SLURMD_TIMEOUT}/ /etc/slurm/slurm.conf
            mkdir {SHARED}/bin; ln -s {HERE}/scontrol {SHARED}/bin
            {OUTAGE} restart 0"""
        )
        for host in self.bed.layout.hosts:
            self.bed.run(f"install -D -m 644 {HERE}/settings.yaml /etc/smedic/config.yaml", host)
        if self.bed.layout.bmcs:
            self.bed.run(
                f"cat {HERE}/bmcs.yaml >>/etc/smedic/config.yaml; install -m 600 {BMCS}/password /etc/smedic/bmc"
            )
        self.bed.wait_until_idle()
        shutil.copy(Path(__file__).with_name("settings.yaml"), self.records)
        self.record("cluster", partitions=self.partitions)

    def collect(self) -> None:
        """Copy the logs out of the bed, which keeps them in memory."""
        files = {name: f"{SHARED}/{name}" for name in ("calls", "jobs", "outages")}
        files["controller"] = "/var/log/slurm/slurmctld.log"
        for name, path in files.items():
            (self.records / f"{name}.log").write_text(self.bed.run(f"cat {path}").stdout)
        for node in self.bed.layout.nodes:
            (self.records / f"{node}.jsonl").write_text(self.bed.run(f"cat {RECORDER}", node).stdout)
            (self.records / f"{node}-bmc.jsonl").write_text(self.sh(f"cat {BMCS}/{node}/power.jsonl"))

    def record(self, kind: str, **facts: object) -> None:
        with self.events_lock, (self.records / "events.jsonl").open("a") as events:
            print(json.dumps({"at": time.time(), "kind": kind, **facts}), file=events)

    def sh(self, script: str, host: str = "head") -> str:
        """It may fail, since the controller may be away and a node may be rebooting."""
        return self.bed.run(script, host, check=False).stdout

    def in_background(self, work: Any, *arguments: object) -> Future[Any]:
        self.pending.append(future := self.pool.submit(work, *arguments))
        return future

    def wait(self) -> None:
        while self.pending:
            self.pending.pop().result()

    def smedic(self, command: str) -> Any:
        """Its JSON, or None if it printed none."""
        arguments = [*shlex.split(command), "--json"]

        def start(number: int) -> Outcome:
            if number > STARTED_ANEW:
                prelude = PRELUDE.format(number=number, history=HISTORY, shared=SHARED)
                return self.bed.forks(self.copy).start(arguments, prelude=prelude, timeout=RUN_TIMEOUT).result()
            path = f"PYTHONPATH={self.copy} " if self.copy else ""
            return self._start_anew(number, f"env {path}smedic {shlex.join(arguments)}", "head")

        return self._run(command, "head", start)

    def hook(self, kind: str, node: str) -> None:
        program = f"env SLURMD_NODENAME={node} smedic-{kind}"
        self._run(f"hook {kind}", node, lambda number: self._start_anew(number, program, node))

    def _start_anew(self, number: int, program: str, host: str) -> Outcome:
        variables = f"CHAOS_RUN={number} SMEDIC_STATE_DIR={HISTORY} PATH={SHARED}/bin:$PATH"
        script = f"echo $$ >/run/smedic-{number}.pid; {variables} exec {program}"
        words = [*self.bed.enter(host), "setsid", "--wait", "sh", "-c", script]
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=RUN_TIMEOUT)
        return done.returncode, done.stdout, done.stderr

    def _run(self, command: str, host: str, start: Callable[[int], Outcome]) -> Any:
        number, began = next(self.numbers), time.time()
        self.running[number] = host
        try:
            code, stdout, log = start(number)
        finally:
            del self.running[number]
        report = None
        with suppress(ValueError):
            report = json.loads(stdout)
        self.record("run", id=number, command=command, began=began, code=code, report=report, log=log)
        # The fork server kills such a run, and the observer would take that for an injected kill.
        if time.time() - began >= RUN_TIMEOUT:
            raise BedError(f"run {number} ({command}) has not ended within {RUN_TIMEOUT} s")
        return report

    def submit(self, work: str, options: str, most_waiting: int = 4) -> None:
        options = f"-p {','.join(self.partitions)} -D / -o /dev/null --gres=gpu:4 {options}"
        sbatch = f"sbatch {options} {HERE}/job {shlex.quote(work)}"
        # A job that Slurm has requeued waits for minutes, and must not stop the stream.
        waiting = "squeue -h -t pending -n job -o %r | grep -cvE 'BeginTime|held'"
        self.sh(f"[ $({waiting}) -gt {most_waiting} ] || runuser -u researcher -- {sbatch}")

    def holds(self) -> dict[str, str]:
        """Each held node's reason."""
        rows = (line.split("|", 2) for line in self.sh("sinfo -h -N -o '%N|%t|%E'").splitlines())
        return {node: reason for node, state, reason in rows if state.startswith(("drain", "drng", "down", "fail"))}

    def reservations(self) -> list[str]:
        return re.findall(r"ReservationName=(\S+)", self.sh("scontrol -o show reservation"))

    def wait_for_work(self, node: str, seconds: float) -> bool:
        """Wait for the node's next reset, reboot, restart or diagnostic. Whether one came."""
        tools = '"tool": "(nvidia-smi -r|systemctl (reboot|stop|restart)|dcgmi diag -r [2-4])'
        script = f"grep -m1 -oE '{tools}' <(exec timeout {seconds} tail -n0 -f {RECORDER} 2>&-)"
        return bool(self.sh(f"bash -c {shlex.quote(script)}", node))

    def before_scontrol(self, pattern: str, command: str) -> None:
        """Run the command just before smedic's next call of scontrol with such arguments."""
        self.sh(f"cd {SHARED} && printf '%s\\n' '{pattern}' {shlex.quote(command)} >next.$$ && mv next.$$ trigger")

    def admin_sets(self, node: str, state: str) -> None:
        self.sh(f"{ADMIN} {node} {state}")
