"""All that smedic runs on a host goes through `Remote`, which logs each call for `--debug`.

A refused or reset connection is tried three times within `ssh.connect_timeout`. With `ssh` and `pdsh`, a clock that is
behind by less than the login took cannot be seen.
"""

import logging
import resource
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

from smedic.model.probes import Output, Probe, Unavailable
from smedic.remote.detached import DetachedCommand, Reply, read_reply
from smedic.remote.local import LocalTransport
from smedic.remote.script import GRACE, ScriptOutput, script_for
from smedic.remote.transport import Emit, Ended, Event, Host, Line, Problem, Started, Task, Transport, now
from smedic.settings.schema import Settings, TransportName

Deadlines = Mapping[Probe, float]
"""How long each probe may take."""
OnAnswer = Callable[[str, ScriptOutput | Problem], None]

FILES_PER_HOST = 4
SPARE_FILES = 32

log = logging.getLogger(__name__)


class Remote:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @cached_property
    def _transport(self) -> Transport:
        """The transport that is named, which alone is imported.

        With none, OpenSSH if there are gateways, or else Fabric with OpenSSH behind it.
        """
        settings = self.settings
        if settings.transport == "local":
            return LocalTransport()
        fanout = _fit_to_file_limit(settings.fanout)
        if settings.transport == "pdsh":
            from smedic.remote.openssh.pdsh import PdshTransport

            return PdshTransport(settings.ssh, fanout)
        if settings.transport == "ssh" or (settings.gateways and not settings.transport):
            return self._openssh(fanout)

        from smedic.remote.fabric import FabricTransport, FallbackTransport

        fabric = FabricTransport(settings.ssh, fanout)
        if settings.transport == "fabric" or not shutil.which("ssh"):
            return fabric
        return FallbackTransport(fabric, partial(self._openssh, fanout))

    def _openssh(self, fanout: int) -> Transport:
        from smedic.remote.openssh.clush import ClusterShellTransport

        return ClusterShellTransport(self.settings.ssh, fanout, self.settings.gateways)

    def through(self, transport: TransportName | None) -> "Remote":
        """The same settings with another transport. `local` reaches this host, and None is the default."""
        return Remote(self.settings.model_copy(update={"transport": transport}))

    def run(self, tasks: Sequence[Task], emit: Emit, title: Callable[[str], str]) -> None:
        """Run a script on each host. The log shows each host's `title` and never the script, which may hold secrets."""
        began, way = now(), "local" if self.settings.transport == "local" else "ssh"

        def follow(event: Event) -> None:
            if isinstance(event, Ended) and log.isEnabledFor(logging.DEBUG):
                result = event.problem or f"exit code {event.exit_code}"
                log.debug("%.3f s  %s %s: %s: %s", now() - began, way, event.name, title(event.name), result)
            emit(event)

        self._transport.run(tasks, follow)

    def collect(
        self,
        wanted: Mapping[Host, Deadlines],
        done: OnAnswer,
        *,
        sudo: bool | None,
        inputs: Mapping[Host, str] | None = None,
    ) -> None:
        """Run probes, with one connection to each host. Call `done` for each host as its answer arrives.

        A host's line in `inputs` reaches its probes as `$SMEDIC_INPUT`, and is in no process's arguments on the way.
        """
        answers = {host.name: ScriptOutput(deadlines) for host, deadlines in wanted.items()}
        tasks = []
        for host, deadlines in wanted.items():
            line = (inputs or {}).get(host, "")
            script = script_for(tuple(deadlines.items()), sudo, has_input=bool(line))
            tasks.append(Task(host, script, max(deadlines.values(), default=0) + GRACE, f"{line}\n" if line else ""))

        def follow(event: Event) -> None:
            match event:
                case Started():
                    answers[event.name].asked = event.at
                case Line():
                    answers[event.name].add(event)
                case Ended():
                    done(event.name, _result(answers.pop(event.name), event))

        self.run(tasks, follow, lambda name: ", ".join(probe.name for probe in answers[name].deadlines))

    def gather(
        self, wanted: Mapping[Host, Deadlines], *, sudo: bool | None, inputs: Mapping[Host, str] | None = None
    ) -> dict[str, ScriptOutput | Problem]:
        """Like `collect`, but it returns all the answers by name."""
        answers: dict[str, ScriptOutput | Problem] = {}
        if wanted:
            self.collect(wanted, answers.__setitem__, sudo=sudo, inputs=inputs)
        return answers

    def ask(
        self, probes: Mapping[Host, Probe], *, sudo: bool | None, inputs: Mapping[Host, str] | None = None
    ) -> dict[str, Output | Unavailable]:
        """Run one probe on each host. Where the host does not answer, that is why the output is unavailable."""
        wanted = {host: {probe: self.settings.probe_timeout} for host, probe in probes.items()}
        by_name = {host.name: probe for host, probe in probes.items()}
        return {
            name: Unavailable(answer.code, str(answer)) if isinstance(answer, Problem) else answer.output(by_name[name])
            for name, answer in self.gather(wanted, sudo=sudo, inputs=inputs).items()
        }

    def send(self, commands: Mapping[Host, DetachedCommand], *, sudo: bool | None) -> dict[str, Reply]:
        """Start, ask about or stop a detached command on each host. `ssh.sudo: false` overrules `sudo`."""
        sudo = False if self.settings.ssh.sudo is False else sudo
        probes = {host: command.probe for host, command in commands.items()}
        inputs = {host: command.input for host, command in commands.items()}
        return {name: read_reply(output) for name, output in self.ask(probes, sudo=sudo, inputs=inputs).items()}


def _fit_to_file_limit(fanout: int) -> int:
    """Raise the open-file limit as far as this fan-out needs, or else lower the fan-out."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # No further than needed: pdsh closes every possible descriptor for each ssh that it starts.
    allowed = max(soft, min(hard, SPARE_FILES + FILES_PER_HOST * fanout))
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(1, min(fanout, (allowed - SPARE_FILES) // FILES_PER_HOST))


def _result(answer: ScriptOutput, ended: Ended) -> ScriptOutput | Problem:
    if answer.frames or (answer.reading and not answer.deadlines):
        return answer
    why = answer.last_words or f"no output, exit code {ended.exit_code}"
    return ended.problem or Problem("no-result", f"the probes did not run: {why}")
