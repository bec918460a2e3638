"""Fabric Manager's systemd unit and its version."""

import re
from dataclasses import dataclass

from smedic.core.probes import Output, probe

COMMAND = """
systemctl show --property=LoadState,ActiveState,SubState,Job nvidia-fabricmanager.service
! command -v nv-fabricmanager >/dev/null || nv-fabricmanager --version
"""


@dataclass(frozen=True)
class FabricManager:
    state: str | None
    """systemd's ActiveState, `starting` or `not-found`. None where systemd does not answer."""
    version: str | None


@probe("Fabric Manager query", COMMAND, needs_gpu=True, open_ended=True)
def parse(output: Output) -> FabricManager:
    unit = dict(re.findall(r"^(\w+)=(.*)", output.stdout, re.MULTILINE))
    state = unit.get("ActiveState")
    if unit.get("LoadState") == "not-found":
        state = "not-found"
    elif unit.get("SubState", "").startswith("auto-restart"):
        state = "failed"
    # During a boot the unit is inactive, with a job queued, until what it depends on is up.
    elif state == "activating" or (state == "inactive" and unit.get("Job", "") not in ("", "0")):
        state = "starting"
    version = re.search(r"version is\s*:\s*(\d+(?:\.\d+)+)", output.stdout)
    return FabricManager(state, version[1] if version else None)
