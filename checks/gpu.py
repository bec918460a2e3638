"""Slurm counts each MIG instance as a GPU, and so does this check. More GPUs than `Gres` promises are no fault, but
a node must keep [those that it had](cases.md#what-a-node-is-expected-to-have). Saved output has no `Gres` and no past,
so there only the `count` setting gives a number to expect.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `driver-mismatch` | fail | reboot | The loaded driver and its library differ in version, as after an upgrade. |
| `driver-not-loaded` | fail | reboot | The driver does not answer. |
| `library-missing` | fail | fix | The NVML library is missing or incomplete. |
| `lost` | fail | reboot | A GPU has fallen off the bus, or does not answer. |
| `missing` | fail | reboot | There are fewer GPUs than promised or than before, or none. |
| `mig-layout` | fail | fix | With MIG, there are fewer devices than promised. Instances do not survive a reboot. |
| `recovery-pending` | fail | fix, reset, reboot | The driver asks for a recovery action, which decides the remedy. |
| `query-failed` | fail | reset | A GPU gives `Unknown Error` for its temperature or another health value. |
| `interrupts` | fail | reboot | The kernel has a problem with a GPU's interrupts. |
| `power-cable` | fail | replace | A GPU's power cables are not attached. |
| `inforom-corrupt` | fail | replace | A GPU's infoROM is corrupt. |
| `wrong-driver` | fail | fix | The driver is not the one that `driver` asks for. |
| `persistence-mode` | warn | | It is off, so each tool waits for the driver to start, and ECC counters are lost. |
| `no-access` | unknown | | The login may not use the GPUs, or it landed in a job's cgroup. |
"""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import Field

from smedic.api import (
    Baseline,
    CheckSettings,
    DriverError,
    Finding,
    Machine,
    Node,
    NvidiaSmi,
    Pattern,
    Remedy,
    check,
    count,
    fail,
    matches,
    passed,
    remedy_for,
    unknown,
    warn,
)

DRIVER_FAULTS = {
    DriverError.MISMATCH: ("driver-mismatch", Remedy.REBOOT),
    DriverError.NOT_LOADED: ("driver-not-loaded", Remedy.REBOOT),
    DriverError.NO_LIBRARY: ("library-missing", Remedy.FIX),
    DriverError.NO_DEVICES: ("missing", Remedy.REBOOT),
    DriverError.OFF_THE_BUS: ("lost", Remedy.REBOOT),
    DriverError.INTERRUPTS: ("interrupts", Remedy.REBOOT),
    DriverError.POWER_CABLE: ("power-cable", Remedy.REPLACE),
    DriverError.INFOROM: ("inforom-corrupt", Remedy.REPLACE),
}
SETTLING = (DriverError.NOT_LOADED, DriverError.NO_LIBRARY)
"""Some images build or install the driver as they boot."""
GPUS = "GPUs"


class GpuSettings(CheckSettings):
    count: int | None = Field(
        default=None,
        ge=0,
        description="How many GPUs or MIG instances to expect, in place of `Gres`. "
        "With 0, GPUs that `Gres` does not list are left alone.",
    )
    driver: Pattern | None = Field(default=None, description="A pattern for the driver's version: `580.*`.")


@check("gpu")
def gpu(
    smi: NvidiaSmi, node: Node | None, machine: Machine | None, had: Baseline | None, settings: GpuSettings
) -> Iterator[Finding | Baseline]:
    """The driver answers, every GPU that Slurm promises is there, and none asks for a reset or a reboot."""
    shortfall = None
    if not (smi.error or smi.lost or smi.partial):
        shortfall = _shortfall(smi, node, settings) or _loss(smi, node, machine, had, settings)
        yield Baseline({GPUS: len(smi.gpus)})
    if machine and machine.inside_job and (shortfall or smi.error is DriverError.NO_DEVICES):
        yield unknown("no-access", "smedic's login is inside a job's cgroup, which hides the other GPUs")
    elif smi.error is DriverError.NO_ACCESS:
        yield unknown("no-access", smi.error.value)
    elif smi.corrupt_inforoms:
        for index in smi.corrupt_inforoms:
            yield fail("inforom-corrupt", "has a corrupt infoROM", Remedy.REPLACE, gpu=index)
    elif smi.error:
        code, remedy = DRIVER_FAULTS[smi.error]
        hangs_jobs = smi.error is DriverError.OFF_THE_BUS
        yield fail(code, smi.error.value, remedy, hangs_jobs=hangs_jobs, settles=smi.error in SETTLING)
    elif shortfall:
        yield shortfall
    if settings.driver and smi.driver and not matches(settings.driver, smi.driver):
        yield fail("wrong-driver", f"the driver is {smi.driver}, not {settings.driver}", Remedy.FIX)
    if smi.partial:
        yield unknown("unreadable", "the report is cut off, or has only some sections or GPUs")

    for lost in smi.lost:
        subject = "the GPU " if lost.index is None else ""
        message = f"{subject}at {lost.bus_id} does not answer ({lost.why})"
        yield replace(fail("lost", message, Remedy.REBOOT, gpu=lost.index, hangs_jobs=True), bus_id=lost.bus_id)
    for gpu in smi.gpus:
        if action := gpu.recovery_action:
            # With an action that starts with "Drain", the driver lets running work go on.
            message, hangs_jobs = f"asks for the recovery action '{action}'", not action.startswith("Drain")
            yield fail("recovery-pending", message, remedy_for(action), gpu=gpu.index, hangs_jobs=hangs_jobs)
        if gpu.failed_queries:
            message = f"cannot report {', '.join(gpu.failed_queries)}"
            yield fail("query-failed", message, Remedy.RESET, gpu=gpu.index, hangs_jobs=True)
        elif gpu.unreadable and not action:
            yield unknown("unreadable", f"reports {gpu.unreadable}", gpu=gpu.index)
    # It matters where tools run again and again, so not in saved output.
    if machine and any(gpu.persistence is False for gpu in smi.gpus):
        yield warn("persistence-mode", "persistence mode is off, so the driver starts anew for each tool and job")
    yield passed(f"{count(len(smi.gpus), 'GPU')}, driver {smi.driver or 'unknown'}")


def _loss(
    smi: NvidiaSmi, node: Node | None, machine: Machine | None, had: Baseline | None, settings: GpuSettings
) -> Finding | None:
    """Compare the number of GPUs with the baseline or, with no baseline and no `Gres`, with the PCI bus."""
    if settings.count is not None:
        return None
    if had is not None:
        expected, by = had.get(GPUS, 0), "it had"
    elif node and not node.gpus and machine:
        expected, by = machine.compute_gpus, "the PCI bus has"
    else:
        return None
    if len(smi.gpus) >= expected:
        return None
    return Baseline.loss(fail("missing", f"{count(len(smi.gpus), 'GPU')}, but {by} {expected}", Remedy.REBOOT))


def _shortfall(smi: NvidiaSmi, node: Node | None, settings: GpuSettings) -> Finding | None:
    """Compare the number of devices with the settings or `Gres`, where each MIG instance counts as a GPU."""
    whole = sum(gpu.mig_instances is None for gpu in smi.gpus)
    instances = sum(gpu.mig_instances or 0 for gpu in smi.gpus)
    mig_on = whole < len(smi.gpus)
    if settings.count is not None:
        promised, by = settings.count, "the settings expect"
    elif node:
        promised, by = node.gpus, "Slurm's Gres has"
        # Where Gres names MIG profiles, spare instances must not cover for a missing card, nor the reverse.
        if instances < node.mig_instances:
            message = f"{count(instances, 'MIG instance')}, but {by} {node.mig_instances}"
            return fail("mig-layout", message, Remedy.FIX, settles=True)
        if node.mig_instances:
            promised, instances, mig_on = promised - node.mig_instances, 0, False
    else:
        return None
    if whole + instances >= promised:
        return None
    if mig_on:
        found = f"{count(whole, 'whole GPU')} and {count(instances, 'MIG instance')}"
        return fail("mig-layout", f"{found}, but {by} {promised}", Remedy.FIX, settles=True)
    return fail("missing", f"{count(whole, 'GPU')}, but {by} {promised}", Remedy.REBOOT)
