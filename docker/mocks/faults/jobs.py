"""A training job, and what slows or stops it. Only `smedic triage` finds these faults."""

from mocks.faults.registry import fault
from mocks.hardware import Host


@fault
def training(host: Host, gpu: int) -> None:
    """A rank computes on each GPU, in one gang with all other hosts that train. It is healthy. Start a job too."""
    host.training = host.training or "computing"


@fault
def rank_stopped(host: Host, gpu: int) -> None:
    """The host trains, and one rank's process gets SIGSTOP. The rest of the gang waits for it."""
    training(host, gpu)
    host.gpus[gpu].rank_stopped = True


@fault
def throttled(host: Host, gpu: int) -> None:
    """A GPU's power limit is half the default, so its clock drops while the host trains."""
    host.gpus[gpu].power_limit = 0.5
