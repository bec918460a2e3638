"""The faults that `docker/testbed break` knows. Each changes a host, or one GPU of it."""

from mocks.faults import gpus, kernel_log, links, repairs, system
from mocks.faults.registry import FAULTS

__all__ = ["FAULTS", "gpus", "kernel_log", "links", "repairs", "system"]
