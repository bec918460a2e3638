"""Slurm's Prolog, Epilog and HealthCheckProgram.

Slurm drains a node whose prolog or epilog exits non-zero, with no limit and under a reason that is not ours. So nothing
but a drain of our own makes a hook do that: not bad settings, not a hang, and not a bug.
"""

import contextlib
import gc
import signal
import sys
import syslog
from pathlib import Path
from typing import NoReturn

from smedic.util.errors import SmedicError
from smedic.util.words import one_line

DEADLINE = 55
"""Slurm kills a health check after 60 s."""


class _OutOfTime(BaseException):
    """No handler on its way may take it for a check's bug."""


def run(kind: str, config: Path | None = None) -> int:
    def log(message: str) -> None:
        syslog.syslog(syslog.LOG_WARNING | syslog.LOG_DAEMON, f"{kind}: {one_line(message, 1000)}")
        with contextlib.suppress(OSError):
            print(f"smedic {kind}: {one_line(message, 1000)}", file=sys.stderr, flush=True)

    def out_of_time(*_: object) -> NoReturn:
        raise _OutOfTime(f"gave up after {DEADLINE} s")

    gc.disable()  # It makes next to no garbage.
    syslog.openlog("smedic")
    signal.signal(signal.SIGALRM, out_of_time)
    signal.alarm(DEADLINE)
    try:
        from smedic.control.self_check import check_this_node
        from smedic.settings.load import load

        return int(check_this_node(load(config), log) and kind == "prolog")
    except (Exception, _OutOfTime) as error:
        log(f"could not finish: {error if isinstance(error, SmedicError | _OutOfTime) else repr(error)}")
        return 0
    finally:
        signal.alarm(0)
        gc.freeze()  # Or Python would search all objects for garbage as it exits.


def prolog() -> NoReturn:
    sys.exit(run("prolog"))


def epilog() -> NoReturn:
    sys.exit(run("epilog"))


def healthcheck() -> NoReturn:
    sys.exit(run("healthcheck"))
