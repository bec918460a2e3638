"""A training job's processes: one for each rank, and one that runs `__main__.py` for the host.

Each host that trains has a file in `GANG`, from which the others learn of its ranks.
"""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from mocks.hardware import Host

GANG = Path("/shared/training")


def apply(host: Host, before: Host) -> None:
    if host.power == "off":
        host.training = host.training_pid = None
        for gpu in host.gpus:
            gpu.rank_pid, gpu.rank_stopped = None, False
    if before.training_pid and not host.training:
        (GANG / host.name).unlink(missing_ok=True)
        with suppress(ProcessLookupError):
            os.killpg(before.training_pid, signal.SIGKILL)
    if not host.training:
        return
    if not host.training_pid:
        _start(host)
    for gpu in host.gpus:
        if gpu.rank_pid and gpu.rank_stopped:
            os.kill(gpu.rank_pid, signal.SIGSTOP)
    address = subprocess.check_output(["getent", "ahostsv4", host.name], text=True).split()[0]
    ranks = [{"host": address, "pid": gpu.rank_pid, "gpu": gpu.index, "stopped": gpu.rank_stopped} for gpu in host.gpus]
    GANG.mkdir(exist_ok=True)
    (GANG / f".{host.name}").write_text(json.dumps(ranks))
    (GANG / f".{host.name}").replace(GANG / host.name)


def _start(host: Host) -> None:
    """The ranks are children of the host's process. As orphans, a stopped one would earn them all a SIGHUP."""
    command = [sys.executable, "-S", "-m", __name__, str(len(host.gpus))]
    pipe, null = subprocess.PIPE, subprocess.DEVNULL
    process = subprocess.Popen(command, cwd="/", stdin=null, stdout=pipe, stderr=null, start_new_session=True)
    assert process.stdout
    host.training_pid = process.pid
    for gpu, pid in zip(host.gpus, process.stdout.readline().split(), strict=True):
        gpu.rank_pid = int(pid)
