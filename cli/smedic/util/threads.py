"""Fits a pool of threads to this process's limits: `ulimit -v`, `-d` and `-u`, and a cgroup's `pids.max`."""

import logging
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

from smedic.util.errors import SmedicError

STACK = 2 * 2**20
BUFFERS = 2**20
"""Bytes for each thread, under a limit on memory."""
_M_ARENA_MAX = -8
_PLACES_IN_STATM = {resource.RLIMIT_AS: 0, resource.RLIMIT_DATA: 5}

log = logging.getLogger(__name__)


def pool_of(wanted: int, *, threads_each: int = 2) -> ThreadPoolExecutor:
    """A pool of as many workers as there is room for. By default each can also start a program."""
    return ThreadPoolExecutor(room_for(wanted, threads_each=threads_each))


def room_for(wanted: int, *, threads_each: int = 1) -> int:
    """How many of the wanted workers can run at once, and at least one. A child process counts as a thread."""
    needed = max(wanted, 1) * threads_each
    if (free := _free_memory()) is not None:
        _make_threads_small()
        # The other half is for the answers.
        needed = min(needed, max(free // 2 // (STACK + BUFFERS), threads_each))
    if not (workers := _try_threads(needed) // threads_each):
        raise SmedicError("this host lets smedic start too few threads; raise ulimit -u, ulimit -v or TasksMax")
    if workers < wanted:
        log.debug("this host's limits leave room for %d workers of %d", workers, wanted)
    return workers


def _free_memory() -> int | None:
    """The bytes that the limits leave, or None if there are no limits."""
    limits = {place: resource.getrlimit(kind)[0] for kind, place in _PLACES_IN_STATM.items()}
    if not (limits := {place: limit for place, limit in limits.items() if limit != resource.RLIM_INFINITY}):
        return None
    pages = Path("/proc/self/statm").read_text().split()
    return min(limit - int(pages[place]) * resource.getpagesize() for place, limit in limits.items())


@cache
def _make_threads_small() -> None:
    """Otherwise each thread reserves 8 MB for its stack, and glibc up to 64 MB more for a heap of the thread's own."""
    threading.stack_size(STACK)
    with suppress(ImportError, AttributeError):  # Other C libraries have neither the call nor the heaps.
        import ctypes

        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _try_threads(number: int) -> int:
    """How many of them start. Limits on tasks are shared with other processes, so only trying tells."""
    started, done = [], threading.Event()
    try:
        with suppress(RuntimeError):
            for _ in range(number):
                thread = threading.Thread(target=done.wait, daemon=True)
                thread.start()
                started.append(thread)
    finally:
        done.set()
    for thread in started:
        thread.join()
    return len(started)
