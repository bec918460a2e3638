"""A test bed made ready for faults, and the records that it leaves for the observer."""

import json
import os
import shlex
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from bed.cluster import Bed
from bed.layout import Layout

PARTITIONS = {"big": [f"gpu0{n}" for n in range(1, 7)], "small": ["gpu07", "gpu08"]}
NODES = [node for nodes in PARTITIONS.values() for node in nodes]
HERE, SHARED, DISK = "/opt/smedic/docker/chaos", "/shared/chaos", "/var/lib/small-disk"
HISTORY = f"{DISK}/smedic"
RESTART = "pkill -CONT -x slurmctld; pkill -x slurmctld; pidwait -x slurmctld; sleep {}; slurmctld"


class Site:
    def __init__(self, bed: Bed, records: Path) -> None:
        self.bed, self.records = bed, records
        self.program = "smedic"
        self.pool, self.numbers, self.pen = ThreadPoolExecutor(32), count(1), threading.Lock()
        self.pending: list[Future[Any]] = []
        self.running: dict[int, str] = {}
        """The command of each run of smedic that has not ended."""

    @classmethod
    @contextmanager
    def open(cls, records: Path, debian: int) -> Iterator["Site"]:
        """Containers may neither mount a disk nor take a link down, so it takes namespaces."""
        records.mkdir(parents=True, exist_ok=True)
        (records / "diary.jsonl").write_text("")
        name = f"{os.environ.get('TESTBED_NAME', 'chaos')}-{os.getpid()}"
        site = cls(Bed.up(name, Layout(len(NODES), debian=debian), "namespaces"), records)
        try:
            site._prepare()
            yield site
            site.wait()
        finally:
            try:
                site._collect()
            finally:
                site.bed.down()

    def _prepare(self) -> None:
        partitions = "".join(f"PartitionName={name} Nodes={','.join(nodes)}\n" for name, nodes in PARTITIONS.items())
        self.bed.run(
            f"""set -e
            mkdir -m 777 {SHARED}; install -m 666 /dev/null {SHARED}/jobs; touch {SHARED}/calls
            mkdir -p {DISK} /etc/smedic; mount -t tmpfs -o size=32m,mode=755 tmpfs {DISK}
            cp {HERE}/settings.yaml /etc/smedic/config.yaml
            sed -i /^PartitionName/d /etc/slurm/nodes.conf; printf %s '{partitions}' >>/etc/slurm/nodes.conf
            echo MessageTimeout=30 >>/etc/slurm/slurm.conf
            mkdir /opt/watched; ln -s {HERE}/scontrol /opt/watched"""
        )
        self.bed.run(RESTART.format(0))
        self.bed.wait_until_idle()
        shutil.copy(Path(__file__).with_name("settings.yaml"), self.records)
        self.note("site", partitions=PARTITIONS)

    def _collect(self) -> None:
        files = {"controller": "/var/log/slurm/slurmctld.log", "calls": f"{SHARED}/calls", "jobs": f"{SHARED}/jobs"}
        for name, path in files.items():
            (self.records / f"{name}.log").write_text(self.bed.run(f"cat {path}").stdout)
        for node in NODES:
            (self.records / f"{node}.jsonl").write_text(self.bed.run("cat /var/lib/mocks/recorder.jsonl", node).stdout)

    def note(self, kind: str, **facts: object) -> None:
        with self.pen, (self.records / "diary.jsonl").open("a") as diary:
            print(json.dumps({"at": time.time(), "kind": kind, **facts}), file=diary)

    def sh(self, script: str, host: str = "head") -> str:
        """It may fail, since the controller may be away and a node may be rebooting."""
        return self.bed.run(script, host, check=False).stdout

    def meanwhile(self, work: Any, *arguments: object) -> Future[Any]:
        self.pending.append(future := self.pool.submit(work, *arguments))
        return future

    def wait(self) -> None:
        while self.pending:
            self.pending.pop().result()

    def smedic(self, command: str) -> Any:
        """Its JSON, or None if it printed none."""
        number, began = next(self.numbers), time.time()
        variables = f"CHAOS_RUN={number} SMEDIC_STATE_DIR={HISTORY} PATH=/opt/watched:$PATH"
        script = f"echo $$ >/run/smedic-{number}.pid; {variables} exec {self.program} {command} --json"
        self.running[number] = command
        words = [*self.bed.enter("head"), "setsid", "--wait", "sh", "-c", script]
        try:
            done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900)
        finally:
            del self.running[number]
        report = None
        with suppress(ValueError):
            report = json.loads(done.stdout)
        self.note("run", id=number, command=command, began=began, code=done.returncode, report=report, log=done.stderr)
        return report

    def submit(self, work: str, options: str) -> None:
        sbatch = (
            f"sbatch -p {','.join(PARTITIONS)} -D / -o /dev/null --gres=gpu:4 {options} {HERE}/job {shlex.quote(work)}"
        )
        self.sh(f"[ $(squeue -h -t pending | wc -l) -gt 4 ] || runuser -u researcher -- {sbatch}")

    def holds(self) -> dict[str, str]:
        """Each held node's reason."""
        rows = (line.split("|", 2) for line in self.sh("sinfo -h -N -o '%N|%t|%E'").splitlines())
        return {node: reason for node, state, reason in rows if state.startswith(("drain", "drng", "down", "fail"))}

    def ambush(self, pattern: str, command: str) -> None:
        """Run the command just before smedic's next call of scontrol with such arguments."""
        self.sh(f"cd {SHARED} && printf '%s\\n' '{pattern}' {shlex.quote(command)} >next.$$ && mv next.$$ ambush")

    def by_hand(self, node: str, state: str) -> None:
        self.sh(by_hand(shlex.quote(node), state))


def by_hand(node: str, state: str) -> str:
    """An admin's scontrol. Even a resume has a reason, by which the controller's log tells it from smedic's."""
    return f'/usr/bin/scontrol update nodename={node} state={state} reason="admin $$"'
