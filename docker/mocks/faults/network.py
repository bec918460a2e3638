"""Faults that only a network test meets. Every sweep passes, and a reboot cures only broken multicast."""

from mocks.faults.registry import fault
from mocks.hardware import Host


@fault
def net_slow(host: Host, gpu: int) -> None:
    """Every adapter of the node carries 60% of its rate."""
    for port in host.ports:
        port.throughput = 0.6


@fault
def adapter_slow(host: Host, gpu: int) -> None:
    """The adapter of that GPU carries 40% of its rate."""
    host.ports[gpu].throughput = 0.4


@fault
def gpu_slow(host: Host, gpu: int) -> None:
    """A GPU copies to the others at half the speed."""
    host.gpus[gpu].throughput = 0.5


@fault
def multicast_broken(host: Host, gpu: int) -> None:
    """NVLink multicast is broken, so all-reduce fails as it starts."""
    host.multicast_works = False


@fault
def nccl_hang(host: Host, gpu: int) -> None:
    """Every test of nccl-tests with the node hangs, until its `-T` runs out."""
    host.network_faults.append("nccl-hang")


@fault
def net_hang(host: Host, gpu: int) -> None:
    """The node passes alone, and every test with another node hangs."""
    host.network_faults.append("net-hang")


@fault
def net_errors(host: Host, gpu: int) -> None:
    """The node passes alone. With another node the retries run out, and the other node reports it."""
    host.network_faults.append("net-errors")


@fault
def wrong_values(host: Host, gpu: int) -> None:
    """Every test of nccl-tests with the node gives wrong values."""
    host.network_faults.append("wrong-values")


@fault
def net_wrong_values(host: Host, gpu: int) -> None:
    """The node passes alone, and gives wrong values with another node."""
    host.network_faults.append("net-wrong-values")


@fault
def spine_slow(host: Host, gpu: int) -> None:
    """All traffic between the two leaves runs at 30%. Give it to any one node."""
    host.network_faults.append("spine-slow")


@fault
def all_slow(host: Host, gpu: int) -> None:
    """All traffic between any nodes runs at 40%. Give it to any one node."""
    host.network_faults.append("all-slow")


@fault
def tests_missing(host: Host, gpu: int) -> None:
    """/opt/nettests is empty."""
    host.network_faults.append("tests-missing")


@fault
def tests_without_mpi(host: Host, gpu: int) -> None:
    """nccl-tests are built without MPI, so each task runs a test of its own."""
    host.network_faults.append("tests-without-mpi")


@fault
def tests_last(host: Host, gpu: int) -> None:
    """Every network test with the node waits until it is repaired, and then goes on."""
    host.network_faults.append("tests-last")


@fault
def pairs_last(host: Host, gpu: int) -> None:
    """nccl-tests with another node wait until this one is repaired, and then go on."""
    host.network_faults.append("pairs-last")


@fault
def perftest_lasts(host: Host, gpu: int) -> None:
    """ib_write_bw waits until the node is repaired, and then goes on."""
    host.network_faults.append("perftest-lasts")
