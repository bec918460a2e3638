"""Starts a host's ranks. Then it moves the adapters' counters, answers as NCCL's RAS, and follows the gang."""

import json
import select
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from mocks import guard, state
from mocks.training import GANG, ras

TICK = 0.1
BYTES_A_SECOND = 12e9
"""On each port, in each direction."""
OPERATIONS_A_SECOND = 40


def gang() -> list[ras.Rank]:
    ranks = []
    for path in sorted(GANG.glob("[!.]*")):
        with suppress(FileNotFoundError):
            ranks += json.loads(path.read_text())
    return ranks


def count_traffic(seconds: float) -> None:
    """The counters are in units of four bytes."""
    for folder in Path("/sys/class/infiniband").glob("*/ports/1/counters"):
        with suppress(OSError):  # A fault may be listing the adapters anew.
            for name in ("port_xmit_data", "port_rcv_data"):
                (folder / ".new").write_text(f"{round(seconds * BYTES_A_SECOND / 4)}\n")
                (folder / ".new").replace(folder / name)


def answer(server: socket.socket, ranks: list[ras.Rank], seconds: float) -> None:
    with suppress(OSError), server.accept()[0] as client:
        client.settimeout(2)
        for reply in ras.replies(client.makefile(errors="replace"), ranks, round(seconds * OPERATIONS_A_SECOND)):
            client.sendall(reply.encode())


def follow(server: socket.socket) -> None:
    worked, last, waits = 0.0, time.monotonic(), False
    while True:
        is_asked = bool(select.select([server], [], [], TICK)[0])
        ranks, now = gang(), time.monotonic()
        if waits != any(rank["stopped"] for rank in ranks):
            waits = not waits
            with state.changing() as host:
                host.training = "waiting" if waits else "computing"
        if not waits:
            worked += now - last
            count_traffic(worked)
        last = now
        if is_asked:
            answer(server, ranks, worked)


guard.require_bed()
with socket.create_server(("127.0.0.1", ras.PORT)) as listener:
    count_traffic(0)
    start = ["sleep", "infinity"]
    print(*(subprocess.Popen(start, user="researcher").pid for _ in range(int(sys.argv[1]))), flush=True)
    follow(listener)
