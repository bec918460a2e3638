"""What a GPU draws and how fast it runs. The figures are those of an H100."""

from typing import NamedTuple

from mocks.hardware import Gpu, Host

DEFAULT_WATTS, MAX_MHZ = 700, 1980


class Load(NamedTuple):
    utilisation: int
    memory_utilisation: int
    mhz: int
    watts: float
    limit: float

    def reasons(self, slowdowns: list[str]) -> list[str]:
        """The reasons for its clock, given those that its faults have set."""
        if not self.utilisation:
            return slowdowns
        capped = ["sw_power_cap"] if self.watts >= self.limit else []
        return [reason for reason in slowdowns if reason != "gpu_idle"] + capped


def load_of(host: Host, gpu: Gpu) -> Load:
    limit = DEFAULT_WATTS * gpu.power_limit
    if not host.training or gpu.rank_stopped:
        return Load(0, 0, MAX_MHZ, 71.3, limit)
    if host.training == "waiting":  # NCCL's kernel polls, which counts as use and takes little power.
        return Load(100, 0, MAX_MHZ, 128.4 + gpu.index, limit)
    speed = gpu.power_limit
    if "hw_slowdown" in gpu.slowdowns:
        speed *= 0.5
    elif "sw_thermal_slowdown" in gpu.slowdowns:
        speed *= 0.7
    mhz = round((MAX_MHZ - 15 * (gpu.index % 4)) * speed)
    watts = min((610.5 + 9 * gpu.index) * speed / gpu.power_limit, limit)
    return Load(97 + gpu.index % 4, 44, mhz, watts, limit)
