"""A GPU tool that hangs is unknown, until that has lasted."""

import pytest

from driver.cluster import seen
from made_up import NO_ANSWER, blind
from smedic.api import Diagnostic, NvidiaSmi
from smedic.model.probes import PROBES
from smedic.policy.tracking import hang_failure
from smedic.sweep import Mode

SWEEPS = {
    "H": seen(blind("gpu"), gpu_tools={"nvidia-smi": hang_failure(PROBES[NvidiaSmi], "gpu"), "dcgmi": None}),
    "D": seen(blind("dcgm"), gpu_tools={"nvidia-smi": None, "dcgmi": hang_failure(PROBES[Diagnostic], "dcgm")}),
    ".": seen(gpu_tools={"nvidia-smi": None, "dcgmi": None}),
    "U": seen(NO_ANSWER),
    "C": seen(blind("clock"), complete=False),
}
"""nvidia-smi hangs, dcgmi hangs, both answer, the node is unreachable, only the clock is checked and its tool hangs."""


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("HHH", "smedic: gpu/hung (reboot): nvidia-smi has hung for 3 sweeps in a row"),
        ("HHCH", "smedic: gpu/hung (reboot): nvidia-smi has hung for 3 sweeps in a row"),
        ("DDD", "smedic: dcgm/hung (fix): dcgmi has hung for 3 sweeps in a row"),
        *((row, None) for row in ("HH", "HH.HH", "HHUHH", "HDHDH", "UUUUU", "CCCCC")),
    ],
)
def test_only_a_gpu_tool_that_hangs_three_times_in_a_row_drains(fake, row, reason):
    for letter in row:
        fake.faults["gpu01"] = SWEEPS[letter]
        fake.sweep()
    assert fake.slurm.holds.get("gpu01") == reason


def test_sweeps_that_overlap_see_one_hang(fake):
    fake.faults["gpu01"] = SWEEPS["H"]
    for finish in [fake.start() for _ in range(4)]:
        finish()
    assert fake.slurm.holds == {}


def test_a_hang_on_every_node_is_an_incident(fake):
    fake.faults = dict.fromkeys(fake.slurm.nodes, SWEEPS["H"])
    fake.sweep(3)
    assert ([incident.label for incident in fake.report.incidents], fake.slurm.holds) == (["gpu/hung"], {})


def test_sweeps_that_each_overlap_the_next_still_add_up(fake):
    fake.faults["gpu01"] = SWEEPS["H"]
    finish = fake.start()
    for _ in range(5):
        following = fake.start()
        finish()
        finish = following
    assert list(fake.slurm.holds) == ["gpu01"]


def test_an_admins_looks_do_not_count(fake):
    fake.faults["gpu01"] = SWEEPS["H"]
    fake.sweep(3, Mode())
    fake.sweep(2)
    assert fake.slurm.holds == {}
