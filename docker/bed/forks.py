"""Has `bed.fork_server` run smedic on a bed's head node."""

import json
import subprocess
import threading
from concurrent.futures import Future
from contextlib import suppress
from itertools import count

from bed.runtime import COMMAND_TIMEOUT, BedError

Outcome = tuple[int, str, str]
"""The exit code, which is negative for a signal, then stdout and stderr."""


class Forks:
    def __init__(self, enter_head: list[str], copy: str | None) -> None:
        """`copy` is a folder on the head node with another version of the package `smedic`."""
        command = ["env", "PYTHONPATH=/opt/smedic/docker", "/opt/venv/bin/python", "-m", "bed.fork_server"]
        if copy:
            command[1] += f":{copy}"
            command.append("--copy")
        pipe = subprocess.PIPE
        self._server = subprocess.Popen([*enter_head, *command], stdin=pipe, stdout=pipe, text=True)
        self._numbers, self._lock = count(), threading.Lock()
        self._running: dict[int, Future[Outcome]] = {}
        self._reader = threading.Thread(target=self._read_answers, daemon=True)
        self._reader.start()

    def start(
        self, arguments: list[str], user: str = "root", prelude: str = "", timeout: float = COMMAND_TIMEOUT
    ) -> Future[Outcome]:
        """`prelude` is Python that the new process runs first. smedic's modules are imported by then."""
        request = {"arguments": arguments, "user": user, "prelude": prelude, "timeout": timeout}
        with self._lock:
            if self._server.returncode is not None:
                raise self._has_ended()
            number = next(self._numbers)
            outcome: Future[Outcome] = Future()
            self._running[number] = outcome
            print(json.dumps([number, request]), file=self._server.stdin, flush=True)
        return outcome

    def close(self) -> None:
        assert self._server.stdin
        with suppress(BrokenPipeError):
            self._server.stdin.close()
        self._reader.join()

    def _read_answers(self) -> None:
        assert self._server.stdout
        with self._server.stdout as answers:
            for answer in answers:
                # One is cut off only when the bed ends.
                if answer.endswith("\n"):
                    number, code, stdout, stderr = json.loads(answer)
                    self._running.pop(number).set_result((code, stdout, stderr))
        with self._lock:
            self._server.wait()
            for outcome in self._running.values():
                outcome.set_exception(self._has_ended())

    def _has_ended(self) -> BedError:
        return BedError(f"the fork server exited with {self._server.returncode}")
