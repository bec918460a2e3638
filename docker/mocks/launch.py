"""Runs the `mocks` command in about half the time of `python -m mocks`.

A test run starts thousands of mocks, and Python takes longer to start and end each than the mock takes to answer.
"""

import gc
import os
import sys
from types import ModuleType

SELDOM_USED = ("bmcs.wiring", "gzip", "inspect", "shutil", "subprocess", "uuid")
"""`dataclasses` uses `inspect` only for a class that has no docstring."""


def postpone(name: str) -> None:
    """`import NAME` gives a stand-in, which imports the module once something in it is used."""

    def attribute(wanted: str) -> object:
        if wanted.startswith("__"):
            raise AttributeError(wanted)
        if sys.modules[name] is stand_in:
            del sys.modules[name]
            __import__(name)
        return getattr(sys.modules[name], wanted)

    stand_in = sys.modules[name] = ModuleType(name)
    vars(stand_in)["__getattr__"] = attribute


def run() -> None:
    gc.disable()
    for name in SELDOM_USED:
        postpone(name)
    # The word `mocks` is there for those who look for a mock among the processes.
    del sys.argv[0]
    code = 0
    try:
        __import__("mocks.__main__")
    except SystemExit as end:
        if not isinstance(end.code, int):
            raise
        code = end.code
    sys.stdout.flush()
    os._exit(code)
