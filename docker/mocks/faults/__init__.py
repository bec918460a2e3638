"""The faults that `docker/testbed break` knows. Each changes a host, or one GPU of it."""

from mocks.faults import gpus, jobs, kernel_log, links, network, power, repairs, system
from mocks.faults.registry import FAULTS, POWER_FAULTS

ALL_FAULTS = FAULTS | POWER_FAULTS

__all__ = ["ALL_FAULTS", "FAULTS", "gpus", "jobs", "kernel_log", "links", "network", "power", "repairs", "system"]
