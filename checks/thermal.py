"""Each GPU is held against its own limits, absolute or by T.Limit. A power cap is normal under load, and is ignored.
An idle GPU cools down whatever its cooling is like, so heat and the power brake wait for a person. A hardware slowdown
that names neither can also be a moment's change of clocks, and that hold ends by itself.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `power-brake` | fail | replace | The system has braked a GPU, mostly for a failed power supply. |
| `overheated` | fail | replace | A GPU is at its slowdown temperature, or slows down for heat in hardware. |
| `slowdown` | fail | fix | A GPU slows down in hardware, and does not say why. |
| `hot` | warn | | A GPU or its memory is at its highest operating temperature, or within `margin` of it. |
| `no-sensors` | skip | | The GPUs report neither temperatures nor reasons to slow down. |
"""

from collections.abc import Iterator

from pydantic import Field

from smedic.api import (
    NO_GPU,
    CheckSettings,
    Cooling,
    Finding,
    NvidiaSmi,
    Remedy,
    check,
    fail,
    passed,
    skip,
    unknown,
    warn,
)


class ThermalSettings(CheckSettings):
    margin: int = Field(default=0, ge=0, description="Warn this many degrees below the highest operating temperature.")


@check("thermal")
def thermal(smi: NvidiaSmi, settings: ThermalSettings) -> Iterator[Finding]:
    """No GPU is too hot, or has its clocks cut by the hardware."""
    for gpu in smi.gpus:
        yield from _trouble(gpu.cooling, gpu.index, settings.margin)
    temperatures = [gpu.cooling.temperature for gpu in smi.gpus if gpu.cooling.temperature is not None]
    if not smi.gpus:
        yield NO_GPU
    elif temperatures:
        yield passed(f"the hottest GPU is at {max(temperatures)} C")
    elif all(gpu.cooling.slowdowns is None and not gpu.cooling.unreadable for gpu in smi.gpus):
        yield skip("no-sensors", "the GPUs report no temperature")


def _trouble(cooling: Cooling, gpu: int, margin: int) -> Iterator[Finding]:
    def within(degrees: int | None, limit: int) -> bool:
        return degrees is not None and degrees <= limit

    reasons = cooling.slowdowns or frozenset()
    at = "" if cooling.temperature is None else f" at {cooling.temperature} C"
    if "hw_power_brake_slowdown" in reasons:
        yield fail("power-brake", "is slowed down by the power brake", Remedy.REPLACE, gpu=gpu)
    if "hw_thermal_slowdown" in reasons or within(cooling.below_slowdown, 0):
        yield fail("overheated", f"is slowed down by heat{at}", Remedy.REPLACE, gpu=gpu)
    elif "hw_slowdown" in reasons and "hw_power_brake_slowdown" not in reasons:
        yield fail("slowdown", "is slowed down by its hardware", Remedy.FIX, gpu=gpu)
    elif within(cooling.memory_below_limit, margin):
        yield warn("hot", f"has its memory at {cooling.memory_temperature} C", gpu=gpu)
    elif "sw_thermal_slowdown" in reasons or within(cooling.below_limit, margin):
        yield warn("hot", f"runs hot{at}", gpu=gpu)
    if cooling.unreadable:
        yield unknown("unreadable", f"reports {cooling.unreadable}", gpu=gpu)
