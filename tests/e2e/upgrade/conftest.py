"""The old release leaves a scenario on the bed, and the present code takes over.

Where git has the old commit, that code runs each scenario. `frozen/` has what it left, for where git does not: the
state folder, Slurm's reasons and the nodes' part. One scenario is always run from there too. To run all from there, and
to write those files anew:

    FROZEN=1 .venv/bin/pytest tests/e2e/upgrade
    REFREEZE=1 .venv/bin/pytest tests/e2e/upgrade
"""

import json
import os
import re
import shlex
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import pytest

import webhook
from admin import Run
from bed.layout import CHECKOUT
from repair_admin import PLAYBOOKS, RepairAdmin

COMMIT = "c1c3851e24d85c79e681518992dd48b94e4a7617"
HERE = Path(__file__).parent
STATE, OLD = "/var/lib/smedic", "/opt/old"
PYTHON = f"PYTHONPATH={OLD}/cli /opt/venv/bin/python"
COMMANDS = "/run/smedic.0.$(uname -n)"
"""Where a node keeps what came of each command."""
DUMP = f"import sqlite3; print(*sqlite3.connect('{STATE}/history.db').iterdump(), 'PRAGMA user_version=1;', sep='\\n')"
LOAD = f"import sqlite3; sqlite3.connect('{STATE}/history.db').executescript(open('/root/history.sql').read())"
MOMENT = "%Y-%m-%dT%H:%M:%SZ"

# Only a process whose command line has `mocks power-on` outlasts a reboot.
READ_NODE = f"""
for one in {COMMANDS}/errand.*/; do until [ -e $one/end ] || [ ! -d $one ]; do sleep 0.1; done; done
mocks power-on
PYTHONPATH=/opt/smedic/docker python3 -S -c '
import glob, json, pathlib, sys
from mocks.hardware import Host
host = Host.load()
paths = [path for pattern in sys.argv[1:] for path in sorted(glob.glob(pattern))]
print(json.dumps({{
    "host": {{key: getattr(host, key) for key in ("boot_id", "resets", "reboots", "log")}},
    "gpus": [[gpu.double_bit_errors, len(gpu.instances)] for gpu in host.gpus[:2]],
    "files": {{path: pathlib.Path(path).read_text() for path in paths}},
}}))' "{COMMANDS}/errand.*/end" "{COMMANDS}/errand.*/out" '/root/site-*'
"""
WRITE_NODE = """
import json, pathlib, sys
from mocks import state
from mocks.faults import FAULTS
node = json.loads(sys.argv[1])
with state.changing() as host:
    for index, (errors, instances) in enumerate(node["gpus"]):
        if errors:
            FAULTS["ecc-dbe"](host, index)
        if len(host.gpus[index].instances) > instances:
            FAULTS["mig-lost"](host, index)
    for key, value in node["host"].items():
        setattr(host, key, value)
for path, text in node["files"].items():
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(path).write_text(text)
"""


class UpgradeAdmin(RepairAdmin):
    def reset(self):
        self.clean_up()
        for name in self.slurm.reservations():
            self.sh(f"scontrol delete reservationname={name}")
        self.on_every_node(f"mocks repair; rm -rf {COMMANDS} /root/site-*")
        self.slurm.return_to_idle()
        self.sh(f"mkdir -p {PLAYBOOKS}")
        self.messages = webhook.listen(self)

    def on_every_node(self, script):
        self.sh(f"pdsh -S -R ssh -w {','.join(self.bed.layout.nodes)} {shlex.quote(script)}")

    def install_old(self):
        command = ["git", "-C", CHECKOUT, "archive", COMMIT, "cli", "checks", "playbooks"]
        unpack = [*self.bed.enter("head"), "sh", "-c", f"mkdir {OLD} && tar -x -C {OLD}"]
        subprocess.run(unpack, input=subprocess.check_output(command), check=True)
        self.sh(f"printf %s {shlex.quote((HERE / 'kill_in_phase.py').read_text())} >{OLD}/kill_in_phase.py")
        assert self.sh(f"{PYTHON} -c 'import smedic; print(smedic.__file__)'").startswith(OLD)

    def old(self, arguments):
        return Run(*self._start_old(arguments).result())

    def _start_old(self, arguments, prelude=""):
        return self.bed.forks(f"{OLD}/cli").start(shlex.split(arguments), prelude=prelude)

    def old_phases(self):
        return self.sh(f"{PYTHON} {OLD}/kill_in_phase.py --list").splitlines()

    def kill_in_phase(self, commands):
        """Each is a step, a phase and the old smedic's arguments. They run side by side."""
        prelude = f"import runpy; runpy.run_path('{OLD}/kill_in_phase.py')"
        started = [self._start_old(command, prelude) for command in commands]
        runs = [Run(*outcome.result()) for outcome in started]
        assert [run.code for run in runs] == [-signal.SIGKILL] * len(runs), runs

    def freeze(self):
        nodes = {node: json.loads(self.sh(READ_NODE, node)) for node in self.bed.layout.nodes}
        around = {"at": int(time.time()), "holds": self.slurm.holds(), "nodes": nodes}
        names = self.sh(f"cd {STATE} && ls *.json").split()
        return {name: self.sh(f"cat {STATE}/{name}") for name in names} | {
            "history.sql": self.sh(f"python3 -c {shlex.quote(DUMP)}"),
            "bed.json": json.dumps(around, indent=1) + "\n",
        }

    def thaw(self, files):
        around = json.loads(files["bed.json"])
        self.sh(f"mkdir -m 755 {STATE}")
        for name in files.keys() - {"bed.json", "history.sql"}:
            self.sh(f"printf %s {shlex.quote(files[name])} >{STATE}/{name}")
        history = files["history.sql"]
        for node, reason in around["holds"].items():
            self.slurm.update(node, f"state=drain reason={shlex.quote(reason)}")
            # Slurm stamps the reason anew, and a hold with another stamp would be another hold.
            stamp = self.sh(f"SLURM_TIME_FORMAT=%s sinfo --noheader --nodes={node} --format=%H").strip()
            history = re.sub(rf"""("nodes" VALUES\('{node}'.*"stamp":)\d+""", rf"\g<1>{int(stamp)}", history)
        self.write("/root/history.sql", history)
        self.sh(f"python3 -c {shlex.quote(LOAD)} && chmod 644 {STATE}/*")
        for node, state in around["nodes"].items():
            arguments = shlex.join([WRITE_NODE, json.dumps(state)])
            self.sh(f"mkdir -m 700 {COMMANDS}; PYTHONPATH=/opt/smedic/docker python3 -S -c {arguments}", node)

    def inherit(self, scenario, play):
        """Put the bed as the old smedic leaves it after `play`. Returns the files, with its events under `events`."""
        folder = HERE / "frozen" / scenario
        if self.source == "git":
            play()
            files = self.freeze()
            if os.environ.get("REFREEZE"):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
                for name, text in files.items():
                    (folder / name).write_text(text)
        else:
            files = as_of_now({path.name: path.read_text() for path in folder.iterdir()})
            self.thaw(files)
        with closing(sqlite3.connect(":memory:")) as db:
            db.executescript(files["history.sql"])
            return files | {"events": db.execute("SELECT * FROM events").fetchall()}


def as_of_now(files):
    """Every time in them moves by their age, so that no pause, lease or event has run out."""
    then = json.loads(files["bed.json"])["at"]
    age = int(time.time()) - then

    def epoch(match):
        return str(int(match[0]) + age) if abs(int(match[0]) - then) < 30 * 86400 else match[0]

    def moment(match):
        return datetime.fromtimestamp(datetime.fromisoformat(match[0]).timestamp() + age, UTC).strftime(MOMENT)

    def moved(text):
        return re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", moment, re.sub(r"(?<![\w.-])\d{10}(?![\w-])", epoch, text))

    return {name: moved(text) for name, text in files.items()}


@cache
def has_old():
    if os.environ.get("FROZEN") or not shutil.which("git"):
        return False
    return subprocess.run(["git", "-C", CHECKOUT, "cat-file", "-e", COMMIT], capture_output=True).returncode == 0


def pytest_generate_tests(metafunc):
    if "cluster" in metafunc.fixturenames:
        sources = ["git"] if has_old() else []
        if not has_old() or "records" in metafunc.fixturenames:
            sources.append("frozen")
        metafunc.parametrize("cluster", sources, indirect=True, scope="module")


@pytest.fixture(scope="module")
def shared_cluster(bed):
    cluster = UpgradeAdmin(bed)
    cluster.has_old = has_old()
    if cluster.has_old:
        cluster.install_old()
    return cluster


@pytest.fixture(scope="module")
def cluster(request, shared_cluster):
    shared_cluster.source = request.param
    return shared_cluster
