"""`--transport fabric`: Fabric resolves each connection, and the script runs on a Paramiko channel."""

import contextlib
import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from smedic.remote.fabric.config import UnsupportedLogin, UnsupportedSshConfig
from smedic.remote.fabric.connect import Connector
from smedic.remote.fabric.session import Watchdog
from smedic.remote.transport import Emit, Ended, Event, Problem, Task, Transport
from smedic.settings.schema import SshSettings
from smedic.util.threads import room_for

# Its threads log a traceback for every connection that fails, and we report those ourselves.
logging.getLogger("paramiko").setLevel(logging.CRITICAL + 1)

BACKLOG = 10_000
"""How many events can be queued. Beyond that, the threads that read from the nodes wait."""
THREADS_PER_HOST = 4
"""Ours, Paramiko's, its timer for the handshake, and one for a ProxyCommand or for a connection that closes."""


class FabricTransport:
    """Runs the hosts in threads, and passes their events to the caller's thread."""

    def __init__(self, settings: SshSettings, fanout: int) -> None:
        self.settings, self.fanout = settings, fanout

    def run(self, tasks: Sequence[Task], emit: Emit) -> None:
        connector = Connector(self.settings, [task.host for task in tasks])
        waiting = deque(tasks)
        # Ctrl-C can leave the lock of a `Queue` in the wrong state. This one has no lock in Python, and no limit.
        events = queue.SimpleQueue[Event]()

        def post(event: Event) -> None:
            while events.qsize() > BACKLOG and not connector.closed:
                time.sleep(0.05)
            events.put(event)

        def work() -> None:
            with contextlib.suppress(IndexError):
                while not connector.closed:
                    _run_task(waiting.popleft(), connector, post)

        try:
            for _ in range(room_for(min(self.fanout, len(tasks)), threads_each=THREADS_PER_HOST)):
                # Nothing wakes a thread that is still dialling, and the exit after Ctrl-C must not wait for it.
                threading.Thread(target=work, daemon=True).start()
            remaining = len(tasks)
            while remaining:
                event = events.get()
                if isinstance(event, Ended):
                    remaining -= 1
                emit(event)
        finally:
            connector.close()


class FallbackTransport:
    """Tries Fabric, and then OpenSSH on the hosts that Fabric cannot log in to.

    No script runs twice: Fabric raises `UnsupportedSshConfig` and `UnsupportedLogin` only before a login.
    """

    def __init__(self, fabric: Transport, make_openssh: Callable[[], Transport]) -> None:
        self.fabric, self.make_openssh = fabric, make_openssh
        self.needs_openssh: set[str] = set()
        """Later runs take these hosts straight to OpenSSH, since sshd can penalise failed logins."""

    def run(self, tasks: Sequence[Task], emit: Emit) -> None:
        left = [task for task in tasks if task.host.name in self.needs_openssh]
        first = {task.host.name: task for task in tasks if task.host.name not in self.needs_openssh}

        def divert(event: Event) -> None:
            if isinstance(event, Ended) and isinstance(event.problem, UnsupportedLogin):
                left.append(first[event.name])
            else:
                emit(event)

        try:
            self.fabric.run(list(first.values()), divert)
        except UnsupportedSshConfig:
            left += first.values()
        if left:
            self.needs_openssh.update(task.host.name for task in left)
            self.make_openssh().run(left, emit)


def _run_task(task: Task, connector: Connector, post: Emit) -> None:
    name = task.host.name
    try:
        with (
            connector.session(task.host) as session,
            Watchdog(task.deadline, Problem.deadline_passed(task)) as watchdog,
        ):
            watchdog.guard(session)
            ended = Ended(name, session.execute(task, post))
    except Problem as problem:
        ended = Ended(name, problem=problem)
    except Exception as error:  # Whatever went wrong, the host must get its last event.
        ended = Ended(name, problem=Problem("connection-lost", f"the connection broke: {error or repr(error)}"))
    post(ended)
