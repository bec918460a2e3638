"""The parsers of perftest and nvbandwidth, and which part their figures name."""

from itertools import permutations

import pytest

from smedic.nettest import parts
from smedic.parsers.infiniband import Port
from smedic.parsers.nvbandwidth import parse_matrices
from smedic.parsers.perftest import parse_bandwidth

HEADER = " #bytes     #iterations    BW peak[{0}/sec]    BW average[{0}/sec]   MsgRate[Mpps]\n"
ROWS = " 8388608    2000      0.00       24000.00\t\t   0.003000\n 65536      2000     9.00      8.00  \t\t   0.1\n"
MATRICES = """Running host_to_device_memcpy_ce.
memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)
           0         1
 0     55.10     27.20

SUM host_to_device_memcpy_ce 82.30

Waived:
Running device_to_device_memcpy_write_ce.
memcpy CE GPU(row) <- GPU(column) bandwidth (GB/s)
          0         1         2
0      0.00    276.07       N/A
1    276.19       N/A    140.00
2    276.33
"""


@pytest.mark.parametrize(
    ("text", "gigabits"),
    [
        (HEADER.format("Gb") + ROWS, 24000),
        (HEADER.format("MB") + ROWS, pytest.approx(201.3, abs=0.1)),
        (HEADER.format("MiB") + ROWS, pytest.approx(201.3, abs=0.1)),
        (HEADER.format("Gb") + " 8388608    2000      0.00       39", None),
        (" Completion with error at client\n Failed status 12: wr_id 0 syndrom 0x81\n", 0),
        (" Failed status-transport retry counter exceeded (12): wr_id 0 syndrom 0x81\n", 0),
        (" Did not detect devices \n Unable to find the Infiniband/RoCE device\n", None),
    ],
)
def test_perftest_gives_the_average_of_its_largest_size_or_its_failure(text, gigabits):
    assert parse_bandwidth(text) == gigabits


def test_nvbandwidth_gives_only_the_cells_that_were_measured():
    assert parse_matrices(MATRICES) == {
        "host_to_device_memcpy_ce": {(0, 0): 55.1, (0, 1): 27.2},
        "device_to_device_memcpy_write_ce": {(0, 1): 276.07, (1, 0): 276.19, (1, 2): 140},
    }


def port(number, rate=400, layer="InfiniBand", state="active"):
    return Port(f"mlx5_{number}", 1, state, rate, layer, None, None, {})


def said(part):
    return part and (part.text, part.gpu)


@pytest.mark.parametrize(
    ("chosen", "numbers"),
    [("", [0, 1]), ("mlx5_1", [1, 10, 11]), ("=mlx5_1:1,mlx5_0:2", [1]), ("^=mlx5_1,mlx5_2", [0, 10, 11])],
)
def test_only_the_ports_that_nccl_uses_are_tested(chosen, numbers):
    storage = [port(number, 100, "Ethernet") for number in (2, 10, 11)]
    ports = parts.compute_ports([port(0), port(1), port(3, state="down"), *storage], chosen)
    assert [one.device for one in ports] == [f"mlx5_{number}" for number in numbers]


def test_a_port_that_only_the_partner_has_up_is_named():
    expected = [port(0), port(1), port(2)]
    assert parts.dead_ports(expected, [port(0), port(1, state="down")]).text == "mlx5_1 is down, mlx5_2 is missing"
    assert [parts.dead_ports(expected, own) for own in (expected, [], [port(7)])] == [None] * 3


@pytest.mark.parametrize(
    ("figures", "text"),
    [
        ([391, 370, 388, 391], None),
        ([391, 310, 391, 391], "mlx5_1 carries 310 Gb/s, and the other adapters 391"),
        ([200, 0, 391, 391], "mlx5_0 carries 200 Gb/s, mlx5_1 carries 0 Gb/s, and the other adapters 391"),
        ([230, 235], "all 2 adapters carry at most 235 of 400 Gb/s"),
        ([230], "mlx5_0 carries 230 of 400 Gb/s"),
        ([0, 0], None),
        ([], None),
    ],
)
def test_an_adapter_is_slow_against_the_others_or_else_against_its_rate(figures, text):
    part = parts.slow_adapters([(port(number), figure) for number, figure in enumerate(figures)])
    assert said(part) == (text and (text, None))


def matrix(is_slow=lambda a, b: False):
    return {(a, b): 350 if is_slow(a, b) else 396 for a, b in permutations(range(8), 2)}


@pytest.mark.parametrize(
    ("is_slow", "start", "gpu"),
    [
        (lambda a, b: 5 in (a, b), "GPU 5 copies to the other GPUs at", 5),
        (lambda a, b: b == 5, "GPU 5 copies to the other GPUs at", 5),
        (lambda a, b: {a, b} & {2, 4}, "GPUs 2,4 copy to the other GPUs at", None),
        (lambda a, b: {a, b} == {2, 6}, "copies between GPUs 2,6 run at", None),
        (lambda a, b: True, "all GPUs copy to each other at", None),
    ],
)
def test_a_gpu_is_slow_only_if_all_its_copies_in_one_direction_are(is_slow, start, gpu):
    assert said(parts.slow_gpus(matrix(is_slow), matrix())) == (f"{start} 350 GB/s in place of 396", gpu)


def test_copies_that_are_as_slow_on_a_good_node_are_so_by_design():
    across_sockets = matrix(lambda a, b: a // 4 != b // 4)
    assert parts.slow_gpus(across_sockets, across_sockets) is None


def test_without_a_partner_a_gpu_is_compared_with_its_neighbours():
    assert parts.slow_gpus(matrix(lambda a, b: 0 in (a, b)), {}).gpu == 0
    part = parts.slow_host_links({(0, 0): 55, (0, 1): 27}, {})
    assert said(part) == ("GPU 1 copies over PCIe at 27 GB/s in place of 55", 1)
