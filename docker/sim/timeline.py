"""Simulated time, and the runs that take turns in it.

Each run has a thread, only so that it can wait in the middle of a call. Exactly one thread goes on at a time, and the
order depends on simulated time alone.
"""

import heapq
import threading
from collections.abc import Callable
from itertools import count

START = 1_800_000_000.0


class Killed(BaseException):
    """A killed run gets this at every further contact with the world, so none of its clean-up has an effect."""


class Process:
    def __init__(self, name: str, body: Callable[[], None]) -> None:
        self.name, self.is_killed = name, False
        self.turn = threading.Semaphore(0)
        self.body = body
        self.takes_its_children = False
        """Whether the shells that it has started die with it, as in a crash of its host."""
        self.at_exit: list[Callable[[], object]] = []

    def kill(self) -> None:
        self.is_killed = True


class Timeline:
    def __init__(self) -> None:
        self.now = START
        self.leap = 0.0
        """How far the head node's wall clock is ahead."""
        self.current: Process | None = None
        self.processes: list[Process] = []
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._numbers, self._horizon, self._turn = count(), START, threading.Semaphore(0)
        self._error: BaseException | None = None

    @property
    def wall(self) -> float:
        """The clock of the head node, on which smedic and the controller run."""
        return self.now + self.leap

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._numbers), action))

    def advance(self, seconds: float) -> None:
        self._horizon = self.now + seconds
        while self._events and self._events[0][0] <= self._horizon:
            self.now, _, action = heapq.heappop(self._events)
            action()
        self.now = self._horizon

    def start(self, name: str, body: Callable[[], None]) -> Process:
        process = Process(name, body)
        self.processes.append(process)
        threading.Thread(target=self._live, args=(process,), daemon=True).start()
        self.after(0, lambda: self._resume(process))
        return process

    def wait(self, seconds: float) -> None:
        """Let all else go on while the current run waits."""
        process, until = self.current, self.now + seconds
        assert process, "only a run can wait"
        self.stop_if_killed()
        if until <= self._horizon and not (self._events and self._events[0][0] <= until):
            self.now = until
            return
        self.after(seconds, lambda: self._resume(process))
        self._turn.release()
        process.turn.acquire()
        self.stop_if_killed()

    def stop_if_killed(self) -> None:
        if self.current and self.current.is_killed:
            raise Killed

    def end(self) -> None:
        """Kill every run, so that no thread stays behind."""
        for process in self.processes[:]:
            process.is_killed = process.takes_its_children = True
            self._resume(process)
        self._events.clear()

    def _resume(self, process: Process) -> None:
        self.current = process
        process.turn.release()
        self._turn.acquire()
        self.current = None
        if error := self._error:
            self._error = None
            raise error

    def _live(self, process: Process) -> None:
        process.turn.acquire()
        try:
            process.body()
            for action in process.at_exit:
                action()
        except BaseException as error:
            self._error = error
        finally:
            self.processes.remove(process)
            self._turn.release()
