"""`--transport local`: this machine, with no SSH."""

import os
import selectors
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from smedic.model.findings import TIMED_OUT
from smedic.remote.transport import Emit, Ended, LineSplitter, Problem, Started, Task, now
from smedic.util.words import span


class LocalTransport:
    """Runs the scripts on this machine, one after the other."""

    def run(self, tasks: Sequence[Task], emit: Emit) -> None:
        for task in tasks:
            _run(task, emit)


def _run(task: Task, emit: Emit) -> None:
    name, end = task.host.name, now() + task.deadline
    emit(Started(name, now()))
    pipe = subprocess.PIPE
    process = subprocess.Popen(["/bin/sh", "-c", task.script], stdin=pipe, stdout=pipe, stderr=pipe)
    assert process.stdin
    with suppress(BrokenPipeError), process.stdin:
        process.stdin.write(task.stdin.encode())
    streams = [stream for stream in (process.stdout, process.stderr) if stream]
    try:
        with selectors.DefaultSelector() as selector:
            for stream in streams:
                selector.register(stream, selectors.EVENT_READ, LineSplitter(name, stderr=stream is process.stderr))
            while selector.get_map() and now() < end:
                for key, _ in selector.select(end - now()):
                    chunk = os.read(key.fd, 2**16)
                    for line in key.data.feed(chunk):
                        emit(line)
                    if not chunk:
                        selector.unregister(key.fileobj)
        emit(Ended(name, process.wait(max(end - now(), 0))))
    except subprocess.TimeoutExpired:
        emit(Ended(name, problem=Problem(TIMED_OUT, f"did not finish in {span(task.deadline)}")))
    finally:
        for stream in streams:
            stream.close()
        process.terminate()
