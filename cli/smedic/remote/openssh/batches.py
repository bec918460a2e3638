"""The queue of hosts that wait for OpenSSH, and the batches in which they start.

pdsh and gateways have queues of their own, but do not say when a host began. The clock check needs that time, and a
retry is safe only for a host that has not begun.
"""

import random
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from smedic.model.findings import UNREACHABLE
from smedic.remote.openssh import Retry, parse_ssh_error
from smedic.remote.script import TOKEN
from smedic.remote.ssh_config import SshConfig
from smedic.remote.transport import Emit, Ended, Line, Problem, Started, Task, for_any_shell, now
from smedic.settings.schema import SshSettings

ATTEMPTS = 3
SSH_FAILED = 255
LARGEST_BATCH = 32
POLL_INTERVAL = 0.02
"""Seconds between two looks at a queue."""

_MARK = f"{TOKEN.decode()}-session"


@dataclass
class _QueuedHost:
    task: Task
    aliases: list[str]
    """The names to give ssh. The first is in use."""
    attempts: int = 0
    retry_at: float = 0
    first_problem: Problem | None = None


@dataclass
class _Connection:
    queued: _QueuedHost
    logged_in: bool = False
    exit_code: int | None = None
    streams_ended: int = 0
    stderr: deque[str] = field(default_factory=lambda: deque(maxlen=20))


class HostQueue:
    """The hosts that have not started yet, or wait for a retry."""

    def __init__(self, tasks: Iterable[Task], settings: SshSettings, emit: Emit) -> None:
        self.connect_timeout, self.emit = settings.connect_timeout, emit
        config = SshConfig(settings.config)
        by_script = sorted(tasks, key=lambda task: (task.script, task.stdin))
        self.waiting = deque(_QueuedHost(task, config.aliases(task.host)) for task in by_script)
        self.delayed: list[_QueuedHost] = []
        self.unfinished = len(self.waiting)

    def next_batch(self, fanout: int, busy: int, largest: int = LARGEST_BATCH) -> "Batch | None":
        """Take hosts that have the same script and input. None if there are none, or too few would fit yet."""
        moment = now()
        self.waiting.extendleft(queued for queued in self.delayed if queued.retry_at <= moment)
        self.delayed = [queued for queued in self.delayed if queued.retry_at > moment]
        room = min(fanout - busy, largest)
        smallest = max(1, min(fanout // 8, largest, len(self.waiting)))
        if not self.waiting or room < smallest:
            return None
        first, hosts = self.waiting[0].task, dict[str, _QueuedHost]()
        while self.waiting and len(hosts) < room:
            queued = self.waiting[0]
            if (queued.task.script, queued.task.stdin) != (first.script, first.stdin) or queued.aliases[0] in hosts:
                break
            hosts[queued.aliases[0]] = self.waiting.popleft()
        return Batch(self, hosts)

    def finish(self, queued: _QueuedHost, exit_code: int | None = None, problem: Problem | None = None) -> None:
        self.unfinished -= 1
        self.emit(Ended(queued.task.host.name, exit_code, problem))

    def fail_waiting(self, problem: Problem) -> None:
        hosts, self.waiting, self.delayed = [*self.waiting, *self.delayed], deque(), []
        for queued in hosts:
            self.finish(queued, problem=problem)

    def retry_or_fail(self, queued: _QueuedHost, stderr: str) -> None:
        """Queue a host again that ssh did not get into, if the error allows it. Otherwise end it."""
        problem, retry = parse_ssh_error(stderr, self.connect_timeout)
        queued.attempts += 1
        if retry is Retry.SOON and queued.attempts < ATTEMPTS:
            queued.retry_at = now() + random.uniform(0.25, 0.5) * queued.attempts
            self.delayed.append(queued)
        elif retry is Retry.OTHER_ALIAS and queued.aliases[1:]:
            queued.aliases.pop(0)
            if problem.code != UNREACHABLE:
                queued.first_problem = problem
            self.waiting.appendleft(queued)
        else:
            self.finish(queued, problem=queued.first_problem or problem)


class Batch:
    """Hosts, by alias, that run the same command.

    The command prints a mark at its start and its end, since ssh's exit code does not show whether it ran.
    """

    def __init__(self, queue: HostQueue, hosts: dict[str, _QueuedHost]) -> None:
        self.queue = queue
        self.open = {alias: _Connection(queued) for alias, queued in hosts.items()}
        task = next(iter(hosts.values())).task
        self.seconds = queue.connect_timeout + task.deadline
        self.stdin = task.stdin
        self.command = for_any_shell(
            f"printf '\\n{_MARK} begins\\n'\n({task.script}\n)\n"
            f"end=$?; printf '\\n{_MARK} %s\\n' $end; printf '\\n{_MARK} %s\\n' $end >&2"
        )

    def start(self) -> None:
        for connection in self.open.values():
            self.queue.emit(Started(connection.queued.task.host.name, now()))

    def add_line(self, alias: str, data: bytes, at: float, *, stderr: bool) -> None:
        if not data or not (connection := self.open.get(alias)):
            return
        if data.startswith(_MARK.encode()):
            connection.logged_in = True
            if (code := data.split()[-1]).isdigit():
                connection.exit_code = int(code)
                connection.streams_ended += 1
            return
        if stderr:
            connection.stderr.append(data[:300].decode(errors="replace").strip())
        self.queue.emit(Line(connection.queued.task.host.name, data, at, stderr))

    def has_finished(self, alias: str) -> bool:
        return alias in self.open and self.open[alias].streams_ended == 2

    def end(self, alias: str, ssh_exit_code: int | None) -> None:
        """End or retry a host whose connection is over. An exit code of None means that its time ran out."""
        if not (connection := self.open.pop(alias, None)):
            return
        queue, queued = self.queue, connection.queued
        if connection.exit_code is not None:
            queue.finish(queued, connection.exit_code)
        elif ssh_exit_code is None and connection.logged_in:
            queue.finish(queued, problem=Problem.deadline_passed(queued.task))
        elif ssh_exit_code is None:
            queue.finish(queued, problem=Problem.no_answer(self.seconds))
        elif connection.logged_in:
            queue.finish(queued, problem=Problem.connection_lost())
        elif ssh_exit_code == SSH_FAILED:
            queue.retry_or_fail(queued, "\n".join(connection.stderr))
        else:  # The login shell did not run the command.
            queue.finish(queued, ssh_exit_code)

    def fail(self, problem: Problem) -> None:
        while self.open:
            self.queue.finish(self.open.popitem()[1].queued, problem=problem)

    def requeue(self) -> None:
        """Put the hosts back. Call it only for a batch that never started."""
        while self.open:
            self.queue.waiting.appendleft(self.open.popitem()[1].queued)
