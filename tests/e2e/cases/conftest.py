"""A module-scoped fixture resets the file's bed, runs a scenario on it, and returns what its tests look at."""

import re
import shlex
from itertools import count

import pytest
from ClusterShell.NodeSet import NodeSet

import webhook
from repair_admin import PLAYBOOKS, RepairAdmin

LAUNCH = "from smedic.__main__ import main; main()"
WALL_CLOCK = "import time; wall = time.time; time.time = lambda: wall() + {0}"
BOOT_CLOCK = "read = time.clock_gettime; time.clock_gettime = lambda id: read(id) + {0} * (id == time.CLOCK_BOOTTIME)"
_NUMBERS = count()


class Gate:
    """A line of shell that waits, on any host of the bed, until the test lets it go on."""

    def __init__(self, cluster):
        self.cluster, self.path = cluster, f"/shared/gate-{next(_NUMBERS)}"
        self.command = f"touch {self.path}.reached; until [ -e {self.path}.open ]; do sleep 0.2; done"
        cluster.undo.append((f"touch {self.path}.open", "head"))

    def wait_until_reached(self):
        self.cluster.wait_for_file(f"{self.path}.reached")

    def open(self):
        self.cluster.sh(f"touch {self.path}.open")


class CaseAdmin(RepairAdmin):
    def reset(self):
        self.sh("scancel --partition=gpu")
        self.clean_up()
        for name in self.slurm.reservations():
            self.sh(f"scontrol delete reservationname={name}")
        self.slurm.return_to_idle()
        self.sh(f"mkdir -p {PLAYBOOKS}")
        self._messages, self._read = webhook.listen(self), 0
        self.configure()
        return self

    def configure(self, playbooks=None, **others):
        """With two checks, the webhook, and no digest due."""
        notify = {"urls": [webhook.URL], "digest_at": self.sh("date --date='12 hours' +%H:%M").strip()}
        super().configure(playbooks, **{"default_checks": ["gpu", "ecc"], "notify": notify} | others)

    def sweep(self, arguments=""):
        return self.smedic(f"sweep --apply --json {arguments}")

    def patched(self, code, arguments):
        """smedic, after some lines of Python that run before its imports."""
        program = shlex.quote(f"{code}\n{LAUNCH}")
        return self.run(f"/opt/venv/bin/python -c {program} {arguments}")

    def with_clock_set(self, seconds, arguments):
        """The time of day has leapt, and the time since the boot has not."""
        return self.patched(WALL_CLOCK.format(seconds), arguments)

    def later(self, seconds, arguments):
        """Both of the head's clocks have moved. `set_nodes_ahead` moves those of the nodes."""
        return self.patched(f"{WALL_CLOCK}\n{BOOT_CLOCK}".format(seconds), arguments)

    def set_nodes_ahead(self, seconds):
        if self.run("[ -e /shared/ahead ]").code:
            for node in self.bed.layout.nodes:
                self.wrap("date", 'set -- --date="$(cat /shared/ahead) seconds" "$@"', node)
        self.write("/shared/ahead", str(seconds))

    def new_messages(self):
        """The messages since the last call."""
        messages = self._messages()
        new, self._read = messages[self._read :], len(messages)
        return Messages(f"{message['title']}\n{message['message']}" for message in new)

    def cases(self):
        return {name: node.get("case", {}) for name, node in self.smedic("status --json").nodes.items()}

    def events(self):
        return self.smedic("history --json").json["events"]

    def gate(self):
        return Gate(self)

    def wait_for_file(self, path):
        self.bed.wait_for(f"ls {path}", [path])

    def wrap(self, tool, line, host="head"):
        """Run a line of shell before each call of a tool, until the test is over."""
        real = self.sh(f"command -v {tool}", host).strip()
        self.write(f"/usr/local/sbin/{tool}", f'#!/bin/sh\n{line}\nexec {real} "$@"\n', host)
        self.sh(f"chmod +x /usr/local/sbin/{tool}", host)

    def before_the_first_drain(self, line):
        once = f"mkdir /shared/once-{next(_NUMBERS)} 2>/dev/null"
        self.wrap("scontrol", f'case "$*" in *update*smedic:*) if {once}; then {line}; fi ;; esac')


class Messages(list):
    def about(self, node):
        """The text of the messages that name the node, also within a host list."""
        return "\n".join(text for text in self if node in NodeSet.fromlist(re.findall(r"gpu(?:\d\d|\[.*?])", text)))


@pytest.fixture(scope="module")
def shared_cluster(bed):
    return CaseAdmin(bed)


@pytest.fixture
def cluster(shared_cluster):
    return shared_cluster.reset()
