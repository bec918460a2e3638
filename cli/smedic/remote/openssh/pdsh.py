"""`--transport pdsh`: one pdsh for each batch.

For a script that needs standard input, pdsh starts `ssh` through its `exec` module, or (untested) the client in
`PDSH_RCMD_TYPE`.
"""

import math
import os
import re
import selectors
import signal
import subprocess
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from smedic.remote.openssh import OPTIONS, require
from smedic.remote.openssh.batches import POLL_INTERVAL, SSH_FAILED, Batch, HostQueue
from smedic.remote.script import TOKEN
from smedic.remote.transport import Emit, Line, LineSplitter, Problem, Task
from smedic.settings.schema import SshSettings
from smedic.util.errors import SmedicError

_PDSH_MESSAGE = re.compile(r"pdsh@\S+: (\S+): (.*)")
_WITH_INPUT = 'line=$SMEDIC_INPUT; unset SMEDIC_INPUT; exec "$0" "$@" <<END\n$line\nEND'


class PdshTransport:
    """Starts pdsh processes as hosts finish, and reads them all in one loop."""

    def __init__(self, settings: SshSettings, fanout: int) -> None:
        require("pdsh")
        self.settings, self.fanout = settings, fanout
        # Left to itself, pdsh prefers rsh.
        self.module = os.environ.get("PDSH_RCMD_TYPE") or "ssh"
        options = [*OPTIONS, f"-oConnectTimeout={math.ceil(settings.connect_timeout)}"]
        if settings.config:
            if " " in str(settings.config):
                raise SmedicError("pdsh cannot pass on an ssh.config that has a space in its path")
            options += ["-F", str(settings.config.expanduser()).replace("%", "%%")]
        site_options = os.environ.get("PDSH_SSH_ARGS_APPEND", "")
        self.environment = os.environ | {"PDSH_SSH_ARGS_APPEND": " ".join([site_options, *options]).strip()}

    def run(self, tasks: Sequence[Task], emit: Emit) -> None:
        queue, running = HostQueue(tasks, self.settings, emit), set[_PdshProcess]()
        with selectors.DefaultSelector() as selector:
            try:
                while queue.unfinished:
                    while batch := queue.next_batch(self.fanout, sum(len(pdsh.batch.open) for pdsh in running)):
                        batch.start()
                        environment = self.environment | {"SMEDIC_INPUT": batch.stdin.rstrip("\n")}
                        running.add(_PdshProcess(batch, self._command(batch), environment, selector))
                    for key, _ in selector.select(POLL_INTERVAL):
                        key.data(key.fd)
                    running -= {pdsh for pdsh in running if not pdsh.streams}
            finally:
                for pdsh in running:
                    pdsh.stop()

    def _command(self, batch: Batch) -> list[str]:
        module, words = self.module, [batch.command]
        if batch.stdin:
            # pdsh passes on no input. So a shell of ours takes it from the environment, and starts the client.
            module, words = "exec", ["sh", "-c", _WITH_INPUT, *self._client(), batch.command]
        # pdsh takes what precedes a colon for the module, also in an IPv6 address.
        hosts = ",".join(f"{module}:{alias}" if ":" in alias else alias for alias in batch.open)
        command = ["pdsh", "-b", "-K", "-R", module, "-f", str(len(batch.open)), "-u", str(math.ceil(batch.seconds))]
        if self.settings.user:
            command += ["-l", self.settings.user]
        return [*command, "-w", hosts, *words]

    def _client(self) -> list[str]:
        """The command line with which pdsh's module would log in. pdsh fills in `%h` and `%u`."""
        words = []
        if self.module == "ssh":
            words += self.environment["PDSH_SSH_ARGS_APPEND"].split()
            words += self.environment.get("PDSH_SSH_ARGS", "-a -x").split()
        if self.settings.user and not any("%u" in word for word in words):
            words = ["-l", "%u", *words]
        if not any("%h" in word for word in words):
            words.append("%h")
        return [self.module, *words]


def split_joined_lines(line: bytes, aliases: Collection[str]) -> list[bytes]:
    """Separate a line of our script from other output before it.

    pdsh cuts a line at a NUL and drops its newline, so the next line of any host is joined to it.
    """
    head, found, tail = line.partition(b": " + TOKEN)
    if not found or b": " not in head:
        return [line]
    alias = max((name.encode() for name in aliases if head.endswith(name.encode())), key=len, default=b"")
    return [head.removesuffix(alias), alias + found + tail] if alias else [line]


class _PdshProcess:
    """One running pdsh, whose output goes to its batch."""

    def __init__(
        self, batch: Batch, command: list[str], environment: dict[str, str], selector: selectors.BaseSelector
    ) -> None:
        self.batch, self.selector = batch, selector
        self.exit_codes: dict[str, int] = {}
        self.error = ""
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
        )
        self.streams = {
            stream.fileno(): LineSplitter("pdsh", stderr=stream is self.process.stderr)
            for stream in (self.process.stdout, self.process.stderr)
            if stream
        }
        for descriptor in self.streams:
            selector.register(descriptor, selectors.EVENT_READ, self._read)

    def stop(self) -> None:
        """End pdsh with SIGINT and keep reading its pipes. Otherwise it leaves its ssh processes running."""
        self.process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            self.process.communicate(timeout=2)
        self.process.kill()

    def _read(self, descriptor: int) -> None:
        chunk = os.read(descriptor, 2**16)
        for line in self.streams[descriptor].feed(chunk):
            for data in split_joined_lines(line.data, self.batch.open):
                self._add_line(replace(line, data=data))
        if not chunk:
            self.selector.unregister(descriptor)
            del self.streams[descriptor]
        if not self.streams:
            self._reap()

    def _add_line(self, line: Line) -> None:
        prefix, _, data = line.data.partition(b": ")
        alias = prefix.decode(errors="replace")
        if line.stderr and alias.startswith("pdsh@"):
            self._add_pdsh_message(line.data.decode(errors="replace"))
            return
        if alias not in self.batch.open:
            self.error = self.error or line.data.decode(errors="replace")
        self.batch.add_line(alias, data, line.at, stderr=line.stderr)
        # pdsh prints nothing when a host succeeds.
        if self.batch.has_finished(alias):
            self.batch.end(alias, 0)

    def _add_pdsh_message(self, text: str) -> None:
        message = _PDSH_MESSAGE.fullmatch(text)
        if not message or message[1] not in self.batch.open:
            self.error = text.partition(": ")[2]
        elif message[2] == "command timeout":
            self.batch.end(message[1], None)
        elif not (ended := re.search(r"exited with exit code (\d+)", message[2])):
            self.batch.add_line(message[1], message[2].encode(), 0, stderr=True)
            self.exit_codes[message[1]] = SSH_FAILED
        elif int(ended[1]) == SSH_FAILED:
            self.batch.end(message[1], SSH_FAILED)
        else:  # What the login shell said may still be in the other pipe.
            self.exit_codes[message[1]] = int(ended[1])

    def _reap(self) -> None:
        self.process.communicate()
        if self.process.returncode:
            self.batch.fail(Problem("pdsh", f"pdsh failed: {self.error or f'exit code {self.process.returncode}'}"))
        for alias in list(self.batch.open):
            self.batch.end(alias, self.exit_codes.get(alias, 0))
