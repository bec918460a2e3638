"""The transports that log in with the system's ssh or pdsh, and the reading of ssh's errors."""

import re
import shutil
from enum import Enum, auto

from smedic.model.findings import UNREACHABLE
from smedic.remote.transport import Problem
from smedic.util.errors import SmedicError

# No terminal, which would mix the streams, and a LogLevel at which ssh prints what `parse_ssh_error` reads.
OPTIONS = ("-oBatchMode=yes", "-oRequestTTY=no", "-oLogLevel=INFO")


def require(program: str) -> None:
    if not shutil.which(program):
        raise SmedicError(f"{program} is not on the PATH; install it, or use --transport fabric")


class Retry(Enum):
    """How to try again. A retry needs an error which proves that nothing has run."""

    NO = auto()
    SOON = auto()
    OTHER_ALIAS = auto()


_TIMEOUT = r"port \d+: Connection timed out|timed out during banner exchange|port \d+ timed out"
_CLOSED_EARLY = r"_exchange_identification|Connection closed by \S+ port \d+|banner exchange: .*: Broken pipe"
_KNOWN = (
    (r"Could not resolve hostname", UNREACHABLE, "its name does not resolve", Retry.OTHER_ALIAS),
    (r"port \d+: Connection refused", UNREACHABLE, "connection refused", Retry.SOON),
    (r"port \d+: (No route to host|Network is unreachable)", UNREACHABLE, r"\1", Retry.NO),
    (r"REVOKED HOST KEY|revoked by file", "host-key", "its host key is revoked", Retry.NO),
    (r"Offending \S+ key in (\S+)", "host-key", r"its host key differs from the one in \1", Retry.NO),
    (r"Host key verification failed", "host-key", "its host key is not in known_hosts", Retry.OTHER_ALIAS),
    (r"(\S+)@\S+: Permission denied \((.*)\)", "login", r"it does not let \1 in; it takes \2", Retry.OTHER_ALIAS),
    (r"Too many authentication failures", "login", "it hung up after too many of our keys", Retry.OTHER_ALIAS),
    (r"Unable to negotiate .*?: (no matching [^.]*)", "handshake", r"the SSH handshake failed: \1", Retry.NO),
    (r"stdio forwarding failed", UNREACHABLE, "the jump host cannot connect to it", Retry.SOON),
    # sshd turns connections away at random while too many are logging in (MaxStartups).
    (_CLOSED_EARLY, UNREACHABLE, "connection closed before the SSH handshake", Retry.SOON),
)


def parse_ssh_error(text: str, connect_timeout: float) -> tuple[Problem, Retry]:
    """The problem, worded as the Fabric transport words it, and how to try again."""
    if re.search(_TIMEOUT, text):
        return Problem.no_answer(connect_timeout), Retry.NO
    for pattern, code, template, retry in _KNOWN:
        if found := re.search(pattern, text):
            message = found.expand(template)
            return Problem(code, message[0].lower() + message[1:]), retry
    return Problem(UNREACHABLE, text.strip().rpartition("\n")[2] or "ssh failed and printed no error"), Retry.NO
