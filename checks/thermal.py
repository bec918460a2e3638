"""Each GPU is compared with its own limits, absolute or by T.Limit. A power cap is normal under load, and is ignored.
Heat and the power brake come and go, so a sweep reads them twice. An idle GPU cools down whatever its cooling is like,
so the hold ends by itself, until the node has failed again as often as `flapping` allows.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `power-brake` | fail | fix | The system has braked a GPU, mostly for a failed power supply. |
| `overheated` | fail | fix | A GPU is at its slowdown temperature, or slows down for heat in hardware. |
| `slowdown` | fail | fix | A GPU slows down in hardware, and does not say why. |
| `hot` | warn | | A GPU or its memory is at its highest operating temperature, or within `margin` of it. |
| `no-sensors` | skip | | The GPUs report neither temperatures nor reasons to slow down. |
"""

from collections.abc import Iterator

from pydantic import Field

from smedic.api import CheckSettings, Cooling, Finding, NvidiaSmi, Remedy, check, fail, passed, skip, unknown, warn

WARM = 75
"""No GPU has a limit below this. Some cool ones report a T.Limit of 0 or less, which then means nothing."""


class ThermalSettings(CheckSettings):
    margin: int = Field(default=0, ge=0, description="Warn this many degrees below the highest operating temperature.")


@check("thermal", judges_gpus=True)
def thermal(smi: NvidiaSmi, settings: ThermalSettings) -> Iterator[Finding]:
    """No GPU is too hot, or has its clocks cut by the hardware."""
    for gpu in smi.gpus:
        yield from _problems(gpu.cooling, gpu.index, settings.margin)
    temperatures = [gpu.cooling.temperature for gpu in smi.gpus if gpu.cooling.temperature is not None]
    if temperatures:
        yield passed(f"the hottest GPU is at {max(temperatures):g} C")
    elif all(gpu.cooling.slowdowns is None and not gpu.cooling.unreadable for gpu in smi.gpus):
        yield skip("no-sensors", "the GPUs report no temperature")


def _problems(cooling: Cooling, gpu: int, margin: int) -> Iterator[Finding]:
    def within(degrees: float | None, limit: int) -> bool:
        return degrees is not None and degrees <= limit

    reasons, temperature = cooling.slowdowns or frozenset(), cooling.temperature
    at = "" if temperature is None else f" at {temperature:g} C"
    # T.Limit follows whichever sensor is nearest to its limit.
    is_warm = max(temperature or 0, cooling.memory_temperature or 0) >= WARM
    if "hw_power_brake_slowdown" in reasons:
        yield fail("power-brake", "is slowed down by the power brake", Remedy.FIX, gpu=gpu, read_twice=True)
    if "hw_thermal_slowdown" in reasons or (is_warm and within(cooling.below_slowdown, 0)):
        yield fail("overheated", f"is slowed down by heat{at}", Remedy.FIX, gpu=gpu, read_twice=True)
    elif "hw_slowdown" in reasons and "hw_power_brake_slowdown" not in reasons:
        yield fail("slowdown", "is slowed down by its hardware", Remedy.FIX, gpu=gpu, read_twice=True)
    elif within(cooling.memory_below_limit, margin):
        yield warn("hot", f"has its memory at {cooling.memory_temperature:g} C", gpu=gpu)
    elif "sw_thermal_slowdown" in reasons or (within(cooling.below_limit, margin) and (is_warm or margin)):
        yield warn("hot", f"runs hot{at}", gpu=gpu)
    if cooling.unreadable:
        yield unknown("unreadable", f"reports {cooling.unreadable}", gpu=gpu)
