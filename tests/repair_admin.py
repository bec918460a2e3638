"""An admin who sets up and runs playbooks on the test bed."""

import json
import shlex
from dataclasses import dataclass
from itertools import count

from admin import Admin, Run
from slurm_admin import SlurmAdmin

PLAYBOOKS = "/etc/smedic/playbooks"
DIAGNOSING = "pgrep -f '[d]cgmi diag -r [234] -j$' >/dev/null && echo yes || echo no"
_NUMBERS = count()


@dataclass(frozen=True)
class Result:
    """A command that ran playbooks, and how Slurm and the mocks stood after it."""

    run: Run
    holds: dict[str, str]
    counts: dict[str, tuple[int, int]]
    """The resets and the reboots of each node in the report, since its last `mocks repair`."""

    @property
    def states(self):
        return {name: node["state"] for name, node in self.run.nodes.items()}

    def outcome(self, node):
        return self.run.nodes[node]["playbook"], self.states[node]

    def message(self, node):
        return self.run.nodes[node]["message"]


class RepairAdmin(Admin):
    def __init__(self, bed):
        super().__init__(bed)
        self.slurm = SlurmAdmin(bed)
        self.sh(f"mkdir -p {PLAYBOOKS} /var/lib/smedic")

    def configure(self, playbooks=None, **others):
        """With no limits, no pauses and no time to settle, unless they are given."""
        everything = {"percent": 100}
        limits = {"drains_per_hour": everything, "holds_per_partition": everything, "incident": everything}
        settings = {
            "limits": limits | {"fix_percent": 100, "keep_in_service": 0},
            # Many nodes at work on a few cores answer slowly.
            "probe_timeout": "2m",
            "ssh": {"connect_timeout": "1m"},
            "settle_time": "0s",
            "checks": {"processes": {"grace": "0s"}},
            "playbooks": {"dir": PLAYBOOKS, "pause": "0s", "postpone": "2s", "max_failures": 99} | (playbooks or {}),
        }
        self.settings(json.dumps(settings | others))

    def add_playbook(self, name, *steps, **keys):
        self.write(f"{PLAYBOOKS}/{name}.yaml", json.dumps({"summary": "A site's own.", **keys, "steps": steps}))

    def break_and_drain(self, **faults):
        """Give each node its faults, and let a sweep drain it."""
        for node, names in faults.items():
            self.sh("; ".join(f"mocks break {name} 1" for name in names.split()), node)
        strays = [node for node, names in faults.items() if "stray" in names]
        for node in strays:
            self.wait_for_stray(node)
        swept = self.smedic(f"sweep -w {','.join(faults)} --apply")
        # A sweep spares a process that is younger than the sweep has taken, as happens on a busy machine.
        if spared := set(strays) - self.slurm.holds().keys():
            self.smedic(f"sweep -w {','.join(spared)} --apply")
        assert self.slurm.holds().keys() >= faults.keys(), swept.stdout + swept.stderr

    def remediate(self, *nodes):
        return self.result(self.smedic(f"remediate {' '.join(nodes)} --apply --json"))

    def run_playbook(self, arguments, user="root"):
        return self.result(self.smedic(f"playbook run {arguments} --yes --json", user))

    def result(self, run):
        return Result(run, self.slurm.holds(), {node: self.counts(node) for node in run.nodes})

    def counts(self, node):
        counted = json.loads(self.sh("cat /var/lib/mocks/host.json", node))
        return counted["resets"] + counted["refused_resets"], counted["reboots"]

    def history(self, node):
        return [event["text"] for event in self.smedic(f"history {node} --json").json["events"]]

    def has_started(self, job):
        return self.slurm.job_state(job) != "PENDING"

    def wait_for_diagnostic(self, node, running="yes"):
        self.bed.wait_for(f"ssh {node} {shlex.quote(DIAGNOSING)}", [running])

    def start(self, arguments, user="root"):
        return Background(self, arguments, user)


class Background:
    def __init__(self, cluster, arguments, user):
        self.cluster, self.pid_file = cluster, f"/tmp/background-{next(_NUMBERS)}.pid"
        note_pid = f"import os, pathlib; pathlib.Path('{self.pid_file}').write_text(str(os.getpid()))"
        self.outcome = cluster.bed.forks().start([*shlex.split(arguments), "--json"], user, note_pid)

    def signal(self, name):
        self.cluster.sh(f"kill -{name} $(cat {self.pid_file})")
        return self.end()

    def has_ended(self):
        return self.outcome.done()

    def end(self):
        return Run(*self.outcome.result(timeout=90))
