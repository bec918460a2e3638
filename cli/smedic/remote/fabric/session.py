"""One SSH connection, and its deadline."""

import contextlib
import socket
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Self

import paramiko

from smedic.remote.transport import Emit, LineSplitter, Problem, Started, Task, for_any_shell, now

Socket = socket.socket | paramiko.Channel


class Session(paramiko.Transport):
    """Paramiko's connection, which blocks until data arrives or a `Watchdog` closes it.

    Paramiko would poll ten times a second, at a cost in CPU that docs/performance.md gives.
    """

    def __init__(self, connection: Socket, connect_timeout: float) -> None:
        super().__init__(connection)
        connection.settimeout(None)
        self.handshake_timeout = connect_timeout  # Paramiko's default would cut a longer one short.
        self._connection = connection
        self._answered = threading.Event()

    def handshake(self) -> None:
        self._send_and_wait(self.start_client)
        if not self.is_active():
            raise self.get_exception() or paramiko.SSHException("Negotiation failed.")

    def offer(self, user: str, key: paramiko.PKey) -> None:
        """Try to log in with one key."""
        self._send_and_wait(lambda answered: self.auth_publickey(user, key, answered))
        if not self.is_authenticated() and (error := self.get_exception()):
            raise error

    def execute(self, task: Task, post: Emit) -> int:
        """Run the task's script, and return its exit code."""
        name = task.host.name
        channel = self.open_session()
        post(Started(name, now()))
        channel.exec_command(for_any_shell(task.script))
        if task.stdin:
            with contextlib.suppress(OSError):  # A login that has ended already says why in its output.
                channel.sendall(task.stdin.encode())
                channel.shutdown_write()
        # Our scripts print their results on stdout. Stderr is emptied between reads, so it needs no thread.
        channel.settimeout(1)
        out, errors = LineSplitter(name), LineSplitter(name, stderr=True)
        chunk = None
        while chunk != b"":
            lines = []
            with contextlib.suppress(TimeoutError):
                lines += out.feed(chunk := channel.recv(2**16))
            while channel.recv_stderr_ready():
                lines += errors.feed(channel.recv_stderr(2**21))
            if chunk == b"":
                lines += errors.feed(b"")
            for line in lines:
                post(line)
        if (exit_code := channel.recv_exit_status()) < 0:
            raise Problem.connection_lost()
        return exit_code

    def close(self) -> None:
        if isinstance(self._connection, socket.socket):
            with contextlib.suppress(OSError):  # Closing alone wakes no thread that is reading or writing.
                self._connection.shutdown(socket.SHUT_RDWR)
        with contextlib.suppress(EOFError):  # Closing writes to the jump host, which may be gone.
            super().close()
            self._connection.close()  # Paramiko leaves it open if the session has not started yet.
        self._answered.set()

    def _send_and_wait(self, send: Callable[[threading.Event], object]) -> None:
        self._answered = threading.Event()
        send(self._answered)
        while self.is_active() and not self._answered.wait(1):
            pass


class Watchdog:
    """Gives Paramiko's calls a deadline. It closes their session when time is up, and then raises `problem`."""

    def __init__(self, seconds: float, problem: Problem) -> None:
        self.problem, self.end = problem, now() + seconds
        self.guarded: Session | None = None

    def guard(self, session: Session) -> None:
        self.guarded = session
        self.remaining()

    def remaining(self) -> float:
        """The seconds that are left. Raises `problem` if there are none."""
        if (seconds := self.end - now()) <= 0:
            raise self.problem
        return seconds

    def __enter__(self) -> Self:
        _start_watching()
        _watchdogs.add(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not self.disarm():  # The session is being closed, even if the last call has just succeeded.
            raise self.problem
        if error:
            self.remaining()

    def disarm(self) -> bool:
        """Stop watching. Of the threads that call this, only the first gets True."""
        try:
            _watchdogs.remove(self)
        except KeyError:
            return False
        return True


_watchdogs: set[Watchdog] = set()


@cache
def _start_watching() -> None:
    """Start the one thread that checks all deadlines."""

    def watch() -> None:
        while True:
            time.sleep(0.1)
            for watchdog in _watchdogs.copy():
                if watchdog.guarded and watchdog.end <= now() and watchdog.disarm():
                    try:
                        threading.Thread(target=watchdog.guarded.close, daemon=True).start()
                    except RuntimeError:  # No thread is to be had, and the deadline counts all the same.
                        watchdog.guarded.close()

    threading.Thread(target=watch, daemon=True).start()
