"""The test bed as an admin uses it: from a shell on the head node."""

import json
import shlex
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def nodes(self):
        return {node["name"]: node for node in self.json["nodes"]}

    @property
    def statuses(self):
        return {name: node["status"] for name, node in self.nodes.items()}

    @property
    def problems(self):
        """Each node's findings that are neither a pass nor a skip, as `check/code status remedy gpuN`."""
        return {
            name: [_brief(finding) for finding in node["findings"] if finding["status"] not in ("pass", "skip")]
            for name, node in self.nodes.items()
        }

    def by_check(self, node):
        """The last finding of each check."""
        return {finding["check"]: finding for finding in self.nodes[node]["findings"]}


def _brief(finding):
    gpu = None if finding["gpu"] is None else f"gpu{finding['gpu']}"
    return " ".join(filter(None, [f"{finding['check']}/{finding['code']}", finding["status"], finding["remedy"], gpu]))


class Admin:
    def __init__(self, bed):
        self.bed = bed
        self.undo = []

    def run(self, script, host="head", user="root"):
        if user != "root":
            script = f"cd ~{user} && runuser -u {user} -- sh -c {shlex.quote(script)}"
        done = self.bed.run(script, host, check=False)
        return Run(done.returncode, done.stdout, done.stderr)

    def sh(self, script, host="head", undo=None):
        """Run a script that must succeed. `undo` runs there when the test is over."""
        if undo:
            self.undo.append((undo, host))
        return self.bed.run(script, host).stdout

    def smedic(self, arguments, user="root", prelude=""):
        """Quotes work as in a shell, and nothing is expanded. For that, and for a start with imports, use `run`."""
        return Run(*self.bed.forks().start(shlex.split(arguments), user, prelude).result())

    def write(self, path, text, host="head"):
        """Create or replace a file until the test is over."""
        restore = f"mv {path}.kept {path} || rm -f {path}"
        if (restore, host) not in self.undo:
            self.sh(f"mkdir -p $(dirname {path}); [ ! -e {path} ] || cp -p {path} {path}.kept", host, undo=restore)
        self.sh(f"printf %s {shlex.quote(text)} >{path}", host)

    def settings(self, text):
        self.write("/etc/smedic/config.yaml", text)

    def break_hosts(self, fault, *hosts, gpu=0):
        for host in hosts:
            self.sh(f"mocks break {fault} {gpu}", host, undo="mocks repair")

    def wait_for_stray(self, host):
        """`processes` spares one that may have started during the sweep, so let it grow older than that."""
        self.sh("until pgrep --older 4 --uid researcher; do sleep 0.2; done", host)

    def eventually(self, condition, seconds=40):
        """Whether it came true."""
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > deadline:
                return False
            time.sleep(1)
        return True

    def clean_up(self):
        while self.undo:
            self.sh(*self.undo.pop())
        self.sh("rm -rf /var/lib/smedic /run/smedic-*.note /run/smedic-*.spare /home/*/.local/state/smedic")
