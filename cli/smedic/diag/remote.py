"""Starting, watching and stopping the diagnostic on nodes. No connection has to last."""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from importlib.resources import files
from typing import Literal

from smedic.fanout.choose import transport_for
from smedic.fanout.collect import collect
from smedic.fanout.script import Answer
from smedic.fanout.transport import Host, Problem
from smedic.probes import Output, Probe, Unavailable, plain_probe
from smedic.settings.schema import Settings
from smedic.words import one_line

Verb = Literal["start", "keep", "stop"]
TIMEOUTS = {2: 1200, 3: 5400, 4: 21600}
_TIMED_OUT, _KILLED = 124, 137
_NO_LOGIN = ("unreachable", "host-key", "login", "handshake", "ssh-config")


class State(StrEnum):
    RUNNING = "running"
    SILENT = "silent"
    """The node did not answer."""
    MISSING = "missing"
    TAKEN = "taken"
    GONE = "gone"
    DONE = "done"
    JOB = "job"
    STOPPED = "stopped"
    ABANDONED = "abandoned"
    TIMEOUT = "timeout"
    STUCK = "stuck"
    """dcgmi had to be killed, so its tests may run on."""


@dataclass(frozen=True)
class Reply:
    state: State
    detail: str = ""
    output: Output | None = None
    may_have_arrived: bool = True
    """The order, on a node that is silent."""


@dataclass(frozen=True)
class Remote:
    settings: Settings
    level: int
    id: str

    @property
    def timeout(self) -> float:
        return self.settings.diag.timeout or TIMEOUTS[self.level]

    @property
    def patience(self) -> float:
        """A diagnostic that nobody asks for any more has ended well before its lease does."""
        return self.settings.diag.lease / 2

    def tell(self, verbs: Mapping[Host, Verb]) -> dict[str, Reply]:
        probes = {host.name: self._probe(verb) for host, verb in verbs.items()}
        replies = {}

        def done(name: str, answer: Answer | Problem) -> None:
            if isinstance(answer, Problem):
                replies[name] = Reply(State.SILENT, str(answer), may_have_arrived=answer.code not in _NO_LOGIN)
            else:
                replies[name] = _read(answer.output(probes[name]))

        wanted = {host: {probes[host.name]: self.settings.probe_timeout} for host in verbs}
        if wanted:
            collect(transport_for(self.settings), wanted, done, sudo=self.settings.ssh.sudo)
        return replies

    def _probe(self, verb: Verb) -> Probe:
        parameters = self.settings.diag.parameters
        command = ["dcgmi", "diag", "-r", str(self.level), "-j", *(("-p", parameters) if parameters else ())]
        arguments = [verb, self.id, str(math.ceil(self.patience)), f"{self.timeout:f}", *command]
        script = shlex.quote((files("smedic.diag") / "supervise.sh").read_text())
        return plain_probe("dcgmi", f'export script={script}; sh -c "$script" smedic-diag {shlex.join(arguments)}')


def _read(output: Output | Unavailable) -> Reply:
    if isinstance(output, Unavailable):
        return Reply(State.SILENT, output.message)
    first, _, rest = output.stdout.partition("\n")
    match first.split():
        case ["ended", why, code]:
            state = {_TIMED_OUT: State.TIMEOUT, _KILLED: State.STUCK}.get(int(code), State(why))
            return Reply(state, output=Output(rest, exit_code=int(code)))
        case [State.RUNNING | State.TAKEN | State.GONE | State.MISSING as word, *detail]:
            return Reply(State(word), " ".join(detail))
    return Reply(State.SILENT, one_line(output.text, 120))
