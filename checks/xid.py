"""It reads the current boot, and ties each line to a GPU by its PCI address. The code of an Xid is its number, so that
`smedic silence xid/94` works. An application's own errors, such as 13, 31 and 43, pass. They go into the history for
`smedic postmortem`, as all the others do.

A failure stands until the next boot, even if a flood pushes it out of the log. A GPU reset leaves no trace in the log,
so three things mark all earlier faults as repaired: a playbook's `reset`, `smedic resume --force`, and the start of
`return-to-service`. This needs the history, which hooks do not have.
A recovery action (Xid 154) has the same remedy as in the `gpu` check. A `fix` ends when the driver withdraws it.
Reading the log needs root on most systems.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `N` | fail | fix, reset, reboot, replace | An Xid after which NVIDIA asks for that, such as 48, 79 or 119. |
| `sxid-N` | fail | fix, reset, reboot, replace | An NVSwitch error that is fatal to a port, or to the fabric. |
| `lost` | fail | reboot | A GPU fell off the bus with no Xid. |
| `init-failed` | fail | reboot | The driver could not initialise a GPU. |
| `probe-failed` | fail | reboot | The driver refused a GPU as it loaded. |
| `switch-probe-failed` | fail | reboot | The driver refused an NVSwitch as it loaded. |
| `no-devices` | fail | reboot | The driver found or initialised no GPU, and has not loaded since. |
| `reset-required` | fail | reset | The driver says that a GPU needs a reset. |
| `N` | warn | | A contained memory error (94), a 92, a new number, or a 45 that names its cause or fills the log. |
| `sxid-N` | warn | | An NVSwitch error that is neither fatal nor known to be corrected. |
| `not-probed` | warn | | Another driver, such as nouveau or vfio-pci, has some GPUs. |
| `link-discovery` | warn | | A GPU could not find out which of its NVLinks have a peer. |
| `gsp-timeout` | warn | | The driver's banner for a timeout of a GPU's firmware. The Xid that follows decides. |
| `api-mismatch` | warn | | A program's library did not fit the loaded driver. A container can bring its own. |
| `old` | warn | | A fault that was older than `recent` when smedic first read the log. It may well be repaired. |
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from smedic.api import (
    AnyCase,
    Boot,
    CheckSettings,
    Duration,
    Finding,
    KernelEvent,
    KernelLog,
    Logged,
    Machine,
    NvidiaSmi,
    Remedy,
    Sample,
    Sign,
    Status,
    check,
    fail,
    last_of_each_kind,
    listed,
    passed,
    span,
    unknown,
    warn,
)
from smedic.checks._xid_classes import ABOUT_THE_DRIVER, XidClass, classify

WHILE_LOADING = (Sign.PROBE_FAILED, Sign.SWITCH_PROBE_FAILED, Sign.NO_DEVICES, Sign.NOT_PROBED)


class XidSettings(CheckSettings):
    classes: dict[int, Annotated[XidClass, AnyCase]] = Field(
        default={}, description="By Xid or SXid: `ignore`, `application`, `warn`, or the remedy of a failure."
    )
    recent: Duration = Field(default=86400, description="How long a warning lasts.")


class Reading(Sample):
    """How far this boot's log has been read. Times are the log's own, in seconds after the boot."""

    boot: Boot
    first: float
    """When it was first read."""
    seen: float = -1
    dealt_with: float = -1
    faults: tuple[KernelEvent, ...] = ()


@check("xid")
def xid(
    log: KernelLog, smi: NvidiaSmi | None, machine: Machine | None, last: Reading | None, settings: XidSettings
) -> Iterator[Finding | Logged | Reading]:
    """Xids, SXids, and the driver's faults that have no number, in the kernel's log."""
    indices = _indices(smi, machine)
    judged = {event: _judge(event, indices, settings) for event in _distinct(log.events)}
    if log.broken:
        yield unknown("unreadable", f"the log has a line that is cut off: {log.broken}")
    if not log.boot:
        yield from _report({event: finding for event, finding in judged.items() if finding})
        return

    now = log.boot.uptime
    if not last or not log.boot.continues(last.boot):
        last = Reading(boot=log.boot, first=now, age=now)
    dealt_with = last.seen if last.repaired else last.dealt_with
    for event, finding in judged.items():
        if finding and (event.at or 0) > last.seen:
            # The log's clock drifts from the uptime, but the line was not there at the last reading.
            yield Logged(finding, min(max(now - (event.at or now), 0), last.age))

    standing = {}
    for event in _distinct(event for event in (*last.faults, *log.events) if (event.at or 0) > dealt_with):
        if not (finding := _judge(event, indices, settings)):
            continue
        at = event.at or 0
        if finding.status is Status.FAIL and at < last.first - settings.recent:
            finding, at = warn("old", f"{finding.message}, {span(now - at)} ago"), last.first
        if finding.status is Status.FAIL or now - at < settings.recent:
            standing[event] = finding
    yield from _report(standing)
    yield Reading(
        boot=log.boot,
        first=last.first,
        seen=max([last.seen, *(event.at or 0 for event in log.events)]),
        dealt_with=dealt_with,
        faults=tuple(event for event, finding in standing.items() if finding.status is Status.FAIL),
    )


def _indices(smi: NvidiaSmi | None, machine: Machine | None) -> dict[str | None, int | None]:
    """Map PCI addresses to GPU indices. The bus stands in where nvidia-smi lists no GPU, or only a job's."""
    if smi and smi.gpus and not (machine and machine.inside_job):
        return {gpu.bus_id: gpu.index for gpus in (smi.lost, smi.gpus) for gpu in gpus}
    return {bus_id: index for index, bus_id in enumerate(machine.bus_ids if machine else ())}


def _distinct(events: Iterable[KernelEvent]) -> list[KernelEvent]:
    """The last of each kind, without the lines that only accompany another."""
    latest = _without_failed_loads(last_of_each_kind(events))
    detailed = {(event.bus_id, event.number) for event in latest if event.detail or event.number == 79}
    placed = {Sign.LOST if event.number == 79 else event.sign for event in latest if event.bus_id}

    def accompanies(event: KernelEvent) -> bool:
        if not event.bus_id:
            return event.sign in placed
        if event.sign is Sign.LOST:
            return (event.bus_id, 79) in detailed
        return event.sign is Sign.SXID and not event.detail and (event.bus_id, event.number) in detailed

    return [event for event in latest if not accompanies(event)]


def _without_failed_loads(events: list[KernelEvent]) -> list[KernelEvent]:
    """Drop the faults of a driver that gave up before another loaded, as when an image tries the open one first."""
    signs = [event.sign for event in events]
    if Sign.NO_DEVICES not in signs or Sign.LOADED not in signs[signs.index(Sign.NO_DEVICES) :]:
        return events
    gave_up = signs.index(Sign.NO_DEVICES)
    return [event for place, event in enumerate(events) if place > gave_up or event.sign not in WHILE_LOADING]


def _judge(event: KernelEvent, indices: dict[str | None, int | None], settings: XidSettings) -> Finding | None:
    kind, message = classify(event)
    if event.detail != "None":  # The end of a recovery action is never a fault.
        kind = settings.classes.get(event.number, kind)
    code = {Sign.XID: str(event.number), Sign.SXID: f"sxid-{event.number}"}.get(event.sign, event.sign.value)
    gpu = indices.get(event.bus_id)
    if gpu is None and event.sign not in ABOUT_THE_DRIVER:
        device = "NVSwitch" if event.sign in (Sign.SXID, Sign.SWITCH_PROBE_FAILED) else "GPU"
        message = f"the {device} at {event.bus_id} {message}" if event.bus_id else f"a GPU {message}"
    match kind:
        case XidClass.IGNORE:
            return None
        case XidClass.APPLICATION:
            finding = replace(warn(code, message, gpu=gpu), status=Status.PASS)
        case XidClass.WARN:
            finding = warn(code, message, gpu=gpu)
        case _:
            settles = event.sign in WHILE_LOADING
            # With a recovery action that starts with "Drain", the driver lets running work go on.
            hangs_jobs = not settles and not event.detail.startswith("Drain")
            finding = fail(code, message, Remedy(kind), gpu=gpu, hangs_jobs=hangs_jobs, settles=settles)
    return replace(finding, bus_id=event.bus_id) if gpu is None else finding


def _report(findings: dict[KernelEvent, Finding]) -> Iterator[Finding]:
    yield from (finding for finding in findings.values() if finding.is_problem)
    numbers = [event.number for event, finding in findings.items() if not finding.is_problem]
    yield passed(f"only errors of applications: {listed('Xid', numbers)}" if numbers else "no Xid that matters")
