"""Simulated time for a test, whose own thread is the only run."""

from threading import RLock

from sim.access import SimClock
from sim.timeline import Process, Timeline
from smedic.control.act import SETTLE


class OwnTimeline(Timeline):
    def __init__(self):
        super().__init__()
        self.current, self._lock = Process("smedic#1", lambda: None), RLock()  # BMCs are asked in threads.

    def wait(self, seconds):
        self.stop_if_killed()
        with self._lock:
            self.advance(seconds)

    def run_child(self, name, body):
        """At once, and to its end."""
        parent, self.current = self.current, Process(name, body)
        try:
            body()
        finally:
            self.current = parent

    def restart(self):
        """The run has ended, and the next one begins."""
        for action in self.current.at_exit:
            action()
        self.current = Process("smedic#1", lambda: None)


class RoundClock(SimClock):
    def sleep(self, seconds):
        """A second's wait for Slurm's stamps takes no time, so that tests can count in round numbers."""
        if seconds != SETTLE:
            super().sleep(seconds)
