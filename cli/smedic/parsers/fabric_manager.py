"""Fabric Manager's systemd unit and its version."""

import re
from dataclasses import dataclass

from smedic.model.probes import Output, probe
from smedic.parsers.machine import BOOT_ID

_PROPERTIES = "LoadState,ActiveState,SubState,Job,InvocationID,NRestarts"
COMMAND = f"""
systemctl show --property={_PROPERTIES} nvidia-fabricmanager.service nvidia-dcgm.service
echo "boot $({BOOT_ID})"
! command -v nv-fabricmanager >/dev/null || nv-fabricmanager --version
"""


@dataclass(frozen=True)
class FabricManager:
    """Fabric Manager's systemd unit, from `systemctl show`."""

    state: str | None
    """systemd's ActiveState, `starting` or `not-found`. None where systemd does not answer."""
    version: str | None
    """The installed version, such as `535.104.05`."""
    run: str | None = None
    """systemd's InvocationID, which is new with each start."""
    restarts: int | None = None
    """How often systemd has restarted it since someone last started it."""
    dcgm_run: str | None = None
    """The InvocationID of DCGM's unit, if that is active. No GPU can be reset while DCGM runs."""
    boot: str | None = None
    """The kernel's boot id."""


@probe("Fabric Manager query", COMMAND, needs_gpu=True, open_ended=True)
def parse(output: Output) -> FabricManager:
    blocks = (dict(re.findall(r"^(\w+)=(.*)", block, re.MULTILINE)) for block in output.stdout.split("\n\n"))
    units = (block for block in blocks if block.keys() & {"LoadState", "ActiveState"})
    unit, dcgm = next(units, {}), next(units, {})
    state = unit.get("ActiveState")
    if unit.get("LoadState") == "not-found":
        state = "not-found"
    elif unit.get("SubState", "").startswith("auto-restart"):
        state = "failed"
    # During a boot the unit is inactive, with a job queued, until what it depends on is up.
    elif state == "activating" or (state == "inactive" and unit.get("Job", "") not in ("", "0")):
        state = "starting"
    version = re.search(r"version is\s*:\s*(\d+(?:\.\d+)+)", output.stdout)
    restarts = re.fullmatch(r"[0-9]{1,10}", unit.get("NRestarts", ""))
    boot = re.search(r"^boot (\S+)$", output.stdout, re.MULTILINE)
    return FabricManager(
        state,
        version[1] if version else None,
        run=unit.get("InvocationID") or None,
        restarts=int(restarts[0]) if restarts else None,
        dcgm_run=(dcgm.get("InvocationID") or None) if dcgm.get("ActiveState") == "active" else None,
        boot=boot[1] if boot else None,
    )
