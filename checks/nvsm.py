"""It is off by default, since it can take minutes. Turn it on for DGX nodes with `enabled: true`. What NVSM finds is
hardware as a rule, such as a DIMM, a drive or a power supply.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `unhealthy` | fail | replace | One of NVSM's checks is unhealthy, or its overall status is. |
"""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from smedic.api import (
    CheckSettings,
    Deadline,
    Finding,
    Nvsm,
    OneOrMore,
    Pattern,
    Remedy,
    check,
    count,
    fail,
    matches,
    passed,
    unknown,
)


class NvsmSettings(CheckSettings):
    timeout: Deadline | None = Field(default=600, description="Deadline of `nvsm`.")
    ignore: Annotated[tuple[Pattern, ...], OneOrMore] = Field(
        default=(), description="Patterns for the names of NVSM's checks that do not count: `*PSU*`."
    )


@check("nvsm")
def nvsm(health: Nvsm, settings: NvsmSettings) -> Iterator[Finding]:
    """The verdict of NVIDIA System Management."""
    counted = [name for name in health.unhealthy if not any(matches(pattern, name) for pattern in settings.ignore)]
    if counted:
        yield fail("unhealthy", f"NVSM finds unhealthy: {'; '.join(counted)}", Remedy.REPLACE)
    elif health.verdict == "unhealthy" and not health.unhealthy:
        yield fail("unhealthy", "NVSM finds the system unhealthy", Remedy.REPLACE)
    elif health.verdict in ("healthy", "unhealthy"):
        ignored = f", {len(health.unhealthy)} ignored" if health.unhealthy else ""
        yield passed(f"{count(health.healthy, 'check')} healthy{ignored}")
    else:
        yield unknown("unreadable", f"NVSM's overall status is {health.verdict or 'missing'}")
