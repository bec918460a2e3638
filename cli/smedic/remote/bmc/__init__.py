"""Talking to BMCs: one interface, with Redfish, IPMI and a site's own commands behind it."""

import logging
import os
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from enum import StrEnum

from smedic.model.probes import Output
from smedic.parsers.bmc import BmcEvent, Sensor
from smedic.parsers.identity import Identity
from smedic.util.errors import SmedicError

log = logging.getLogger(__name__)

MOST_EVENTS = 2000
LONG_READ = 10
"""Times `bmc.timeout`, for all sensors or the whole log."""


class PowerState(StrEnum):
    ON = "on"
    OFF = "off"
    CHANGING = "changing"


class BmcError(SmedicError):
    """Its message never has a password, nor anything that a site's command has printed."""


class LoginError(BmcError):
    """The password cannot be had, or may not be tried."""


class LoginRefused(LoginError):
    """This BMC has just refused it."""


class Untrusted(BmcError):
    """The certificate is not trusted, so no password was sent."""


class Bmc(ABC):
    """One node's BMC, for one thread. Every method may raise `BmcError`."""

    @abstractmethod
    def power(self) -> PowerState: ...

    @abstractmethod
    def turn(self, state: PowerState) -> None:
        """Ask once for the power to go on or off. Only `power` tells whether it has, also after an error."""

    def identity(self) -> Identity:
        return Identity()

    def sensors(self) -> tuple[Sensor, ...]:
        return ()

    def events(self) -> tuple[BmcEvent, ...]:
        """The hardware log, the oldest first."""
        return ()

    def close(self) -> None:  # noqa: B027
        pass


@contextmanager
def timed(call: str) -> Iterator[None]:
    """Log the call for --debug."""
    began = time.monotonic()
    try:
        yield
    finally:
        log.debug("%.3f s  %s", time.monotonic() - began, call)


def run(title: str, words: Sequence[str], seconds: float, variables: Mapping[str, str] | None = None) -> Output:
    """Run a program with no terminal, so that it cannot prompt and Ctrl-C does not end it half way."""
    pipe, env = subprocess.PIPE, {**os.environ, **(variables or {})}
    try:
        child = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=env, start_new_session=True
        )
    except OSError as error:
        raise BmcError(f"cannot run {words[0]}: {error.strerror}") from None
    with child:
        try:
            stdout, stderr = child.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(child.pid, signal.SIGKILL)
            raise BmcError(f"{title} did not finish in {seconds:g} s") from None
    return Output(stdout.decode(errors="replace"), stderr.decode(errors="replace"), child.returncode)
