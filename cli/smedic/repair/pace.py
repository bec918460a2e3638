"""Keeps a runner's share of the history's lock small, since sweeps and people wait for that lock."""

from smedic.util.clock import Clock

SHARE = 0.08
LARGE_CLUSTER = 100
"""With fewer nodes a round is short, and a quick repair counts for more."""


class LockShare:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._even_at = 0.0
        """The uptime by which the rounds so far will have taken no more than `SHARE` of the time."""

    def count_round(self, began: float, nodes: int) -> None:
        """The runner has just released the lock, for which it had asked at that uptime."""
        if nodes >= LARGE_CLUSTER:
            self._even_at = max(self._even_at, began) + (self._clock.uptime() - began) / SHARE

    @property
    def owed(self) -> float:
        """For how many seconds the runner should leave the lock to others."""
        return max(self._even_at - self._clock.uptime(), 0)
