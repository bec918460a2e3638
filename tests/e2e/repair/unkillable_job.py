#!/usr/bin/python3
"""A batch script whose end slurmstepd never sees, so that it drains the node with `Kill task failed`.

A process outside the job's tree traces the script. A parent cannot collect a child while its tracer has not, so the job
lasts until the process in /run/tracer.pid has ended.
"""

import ctypes
import os
import signal
from pathlib import Path

PR_SET_PTRACER, ANYONE, PTRACE_SEIZE = 0x59616D61, ctypes.c_long(-1), 0x4206

libc, script = ctypes.CDLL(None), os.getpid()
libc.prctl(PR_SET_PTRACER, ANYONE, 0, 0, 0)
if not os.fork():
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    os.setsid()
    while os.getppid() == parent:
        os.sched_yield()
    if libc.ptrace(PTRACE_SEIZE, script, 0, 0) == 0:
        Path("/run/tracer.pid").write_text(f"{os.getpid()}\n")
signal.pause()
