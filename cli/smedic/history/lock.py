"""The lock that lets one run act at a time. It takes no room on a disk, so a full one is no obstacle."""

import errno
import fcntl
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from smedic.basics.errors import SmedicError
from smedic.basics.files import make_folder
from smedic.history.scratch import name_for

PATIENCE = 60
"""Seconds to wait for the lock. A run that hangs while it holds it must not keep sick nodes in service."""


@contextmanager
def locked(folder: Path) -> Iterator[str | None]:
    """Yields why it goes on without the lock, or None."""
    with ExitStack() as stack:
        try:
            _acquire(folder, stack)
            trouble = None
        except OSError as error:
            waited = f"another run has locked {folder} for {PATIENCE} s"
            trouble = waited if _is_taken(error) else f"cannot lock {folder}: {error.strerror}"
        yield trouble


def _acquire(folder: Path, stack: ExitStack) -> None:
    """A socket's name outlasts the deletion of the folder, and a lock on the folder reaches into containers."""
    end = time.monotonic() + PATIENCE
    name = stack.enter_context(socket.socket(socket.AF_UNIX))
    _patiently(lambda: name.bind(f"\0{name_for(folder)}"), end)
    with suppress(SmedicError):
        make_folder(folder)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    stack.callback(os.close, descriptor)
    _patiently(lambda: fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB), end)
    # Slurm's commands inherit the lock, so the next run waits for the write of one that was killed.
    name.set_inheritable(True)
    os.set_inheritable(descriptor, True)


def _patiently(take: Callable[[], None], end: float) -> None:
    stop = stop_after_delay(end - time.monotonic())
    Retrying(retry=retry_if_exception(_is_taken), stop=stop, wait=wait_fixed(0.05), reraise=True)(take)


def _is_taken(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.EADDRINUSE, errno.EWOULDBLOCK)
