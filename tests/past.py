"""Runs and events for the tests of `postmortem` and `lemons`."""

from made_up import HOUR, NOW
from smedic.model.records import Event, EventKind
from smedic.slurm.accounting import JobRun

END = NOW - HOUR
START = END - 10 * HOUR


def run(state="FAILED", nodes="gpu01 gpu02", *, id="812", start=START, end=END, **more):
    end = None if state == "RUNNING" else end
    return JobRun(id, id, state, start, end, tuple(nodes.split()), **{"user": "ann", "exit_code": 1} | more)


def event(kind, label, at, node="gpu02", gpu=None, serial=None, who=None, text=None, **more):
    check, code = label.split("/") if label else (None, None)
    return Event(at, node, EventKind(kind), text or f"{label} happened", who, check, code, gpu, serial, **more)


def xid(number, at, node="gpu02", gpu=3, serial="S3"):
    kind = {13: "log-app", 31: "log-app", 45: "log-warning", 92: "log-warning", 94: "log-warning"}
    return event(kind.get(number, "log-fault"), f"xid/{number}", at, node, gpu, serial)
