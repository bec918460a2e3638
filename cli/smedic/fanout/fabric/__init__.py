"""`--transport fabric`: Fabric resolves each connection, and the command runs on a Paramiko channel."""

import logging
import queue
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

import paramiko

from smedic.fanout.fabric.connect import Connector, Watchdog
from smedic.fanout.transport import Ended, Event, LineSplitter, Problem, Started, Task, now
from smedic.settings.schema import SshSettings
from smedic.words import span

# Its threads log a traceback for every connection that fails, and we report those ourselves.
logging.getLogger("paramiko").setLevel(logging.CRITICAL + 1)


class FabricTransport:
    def __init__(self, settings: SshSettings, fanout: int) -> None:
        self.settings, self.fanout = settings, fanout

    def run(self, tasks: Sequence[Task]) -> Generator[Event, None, None]:
        connector = Connector(self.settings, [task.host for task in tasks])
        events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        pool = ThreadPoolExecutor(self.fanout)
        try:
            for task in tasks:
                pool.submit(_visit, task, connector, events)
            remaining = len(tasks)
            while remaining:
                event = events.get()
                remaining -= isinstance(event, Ended)
                yield event
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            connector.close()


def _visit(task: Task, connector: Connector, events: queue.SimpleQueue[Event]) -> None:
    name = task.host.name
    try:
        with connector.session(task.host) as session:
            late = Problem("timeout", f"logged in, but did not finish in {span(task.deadline)}")
            with Watchdog(task.deadline, late) as watchdog:
                watchdog.guard(session)
                ended = Ended(name, _execute(session, task, events))
    except Problem as problem:
        ended = Ended(name, problem=problem)
    except Exception as error:  # Whatever went wrong, the host must get its last event.
        ended = Ended(name, problem=Problem("connection-lost", f"the connection broke: {error or repr(error)}"))
    events.put(ended)


def _execute(session: paramiko.Transport, task: Task, events: queue.SimpleQueue[Event]) -> int:
    name = task.host.name
    channel = session.open_session()
    events.put(Started(name, now()))
    channel.exec_command(task.command)

    def forward(*, stderr: bool) -> None:
        receive, splitter = channel.recv_stderr if stderr else channel.recv, LineSplitter(name, stderr=stderr)
        while True:
            chunk = receive(2**16)
            for line in splitter.feed(chunk):
                events.put(line)
            if not chunk:
                return

    errors = threading.Thread(target=forward, kwargs={"stderr": True}, daemon=True)
    errors.start()
    forward(stderr=False)
    errors.join()
    if (exit_code := channel.recv_exit_status()) < 0:
        raise Problem("connection-lost", "the command was killed, or the connection broke")
    return exit_code
