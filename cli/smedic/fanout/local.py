"""`--transport local`: this machine, with no SSH."""

import os
import selectors
import subprocess
from collections.abc import Generator, Sequence

from smedic.fanout.transport import Ended, Event, LineSplitter, Problem, Started, Task, now
from smedic.words import span


class LocalTransport:
    def run(self, tasks: Sequence[Task]) -> Generator[Event, None, None]:
        for task in tasks:
            yield from _run(task)


def _run(task: Task) -> Generator[Event, None, None]:
    name, end = task.host.name, now() + task.deadline
    yield Started(name, now())
    pipe = subprocess.PIPE
    process = subprocess.Popen(["/bin/sh", "-c", task.command], stdin=pipe, stdout=pipe, stderr=pipe)
    streams = [stream for stream in (process.stdin, process.stdout, process.stderr) if stream]
    try:
        with selectors.DefaultSelector() as selector:
            for stream in streams[1:]:
                selector.register(stream, selectors.EVENT_READ, LineSplitter(name, stderr=stream is process.stderr))
            while selector.get_map() and now() < end:
                for key, _ in selector.select(end - now()):
                    chunk = os.read(key.fd, 2**16)
                    yield from key.data.feed(chunk)
                    if not chunk:
                        selector.unregister(key.fileobj)
        yield Ended(name, process.wait(max(end - now(), 0)))
    except subprocess.TimeoutExpired:
        yield Ended(name, problem=Problem("timeout", f"did not finish in {span(task.deadline)}"))
    finally:
        for stream in streams:
            stream.close()
        process.terminate()
