"""The service is required where the PCI bus has NVSwitches. B200 and B300 boards show none, and are recognised by the
VPD of their ConnectX functions, which only root can read. Without root or sudo, give those nodes `service: true`.
PCIe boxes, GB200 trays and saved output are judged by the GPUs' fabric state alone.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `not-running` | fail | fix | Fabric Manager is stopped, has failed or is not installed. |
| `version-mismatch` | fail | fix | Its version is not the driver's. |
| `not-joined` | fail | fix | A GPU has not finished joining the fabric. |
| `misconfigured` | fail | fix | A GPU reports an incorrect configuration. |
| `join-failed` | fail | reset | A GPU finished joining with an error. |
| `unhealthy` | fail | reset | A GPU reports an unhealthy fabric or route. |
| `starting` | unknown | | The service is still starting. |
| `service-unknown` | unknown | | systemd does not give the state of the service. |
| `degraded` | warn | | A GPU reports limited capacity or degraded bandwidth. |
| `recovering` | warn | | A GPU is recovering its routes. |
| `no-unit` | warn | | All GPUs have joined, but the service has no systemd unit. |
| `no-fabric` | skip | | There is no NVSwitch, and the GPUs report no fabric. |
"""

from collections.abc import Iterator

from pydantic import Field

from smedic.api import (
    NO_GPU,
    CheckSettings,
    Fabric,
    FabricManager,
    Finding,
    Machine,
    NvidiaSmi,
    Remedy,
    check,
    count,
    fail,
    passed,
    skip,
    unknown,
    warn,
)


class FabricSettings(CheckSettings):
    service: bool | None = Field(
        default=None, description="Whether the node must run Fabric Manager. By default, where its bus has NVSwitches."
    )


@check("fabric")
def fabric(
    smi: NvidiaSmi, machine: Machine | None, manager: FabricManager | None, settings: FabricSettings
) -> Iterator[Finding]:
    """Fabric Manager runs where the hardware needs it, and every GPU that has a fabric has joined it."""
    states = {gpu.index: gpu.fabric for gpu in smi.gpus if gpu.fabric}
    # The product name cannot tell: the same GPU is sold with and without switches, and a VM may see none.
    needed = bool(machine and machine.has_nvswitch) if settings.service is None else settings.service
    trouble = None
    if needed and manager:
        joined = bool(states) and all(state.state == "Completed" for state in states.values())
        trouble = _service(manager, smi.driver, joined=joined)
    if trouble:
        yield trouble
    for gpu, state in states.items():
        if state.unreadable:
            yield unknown("unreadable", f"reports {state.unreadable}", gpu=gpu)
        # While the service is down or starting, that is why they have not joined.
        if state.state == "Completed" or not trouble or trouble.code == "service-unknown":
            yield from _membership(state, gpu)

    if states:
        yield passed(f"{count(len(states), 'GPU')} in the fabric")
    elif needed and manager:
        yield passed("Fabric Manager is running")
    elif smi.gpus:
        yield skip("no-fabric", "no NVSwitch, and the GPUs report no fabric")
    else:
        yield NO_GPU


def _service(manager: FabricManager, driver: str | None, *, joined: bool) -> Finding | None:
    if manager.version and driver and manager.version != driver:
        return fail("version-mismatch", f"Fabric Manager is {manager.version}, but the driver is {driver}", Remedy.FIX)
    match manager.state:
        case "active" | "reloading":
            return None
        case None:
            return unknown("service-unknown", "systemctl does not say whether Fabric Manager is running")
        case "starting":
            return unknown("starting", "Fabric Manager is still starting")
        case "not-found" if joined:
            return warn("no-unit", "the GPUs are in the fabric, but Fabric Manager has no systemd unit")
        case "not-found":
            return fail("not-running", "Fabric Manager is not installed", Remedy.FIX)
    # Jobs may still start, until the next GPU reset.
    return fail("not-running", "Fabric Manager is not running", Remedy.FIX)


def _membership(fabric: Fabric, gpu: int) -> Iterator[Finding]:
    if fabric.state not in ("Completed", None):
        yield fail("not-joined", f"has not joined the fabric ({fabric.state})", Remedy.FIX, gpu=gpu)
    elif fabric.status not in ("Success", None):
        yield fail("join-failed", f"could not join the fabric ({fabric.status})", Remedy.RESET, gpu=gpu)
    elif fabric.misconfiguration:
        yield fail("misconfigured", f"has a wrong fabric setup ({fabric.misconfiguration})", Remedy.FIX, gpu=gpu)
    elif fabric.route_unhealthy or fabric.summary == "Unhealthy":
        yield fail("unhealthy", "reports an unhealthy fabric", Remedy.RESET, gpu=gpu)
    elif fabric.summary not in ("Healthy", None):
        yield warn("degraded", f"reports a degraded fabric ({fabric.summary})", gpu=gpu)
    elif fabric.bandwidth == "Degraded":
        yield warn("degraded", "reports degraded fabric bandwidth", gpu=gpu)
    elif fabric.recovering:
        yield warn("recovering", "is recovering its fabric routes", gpu=gpu)
