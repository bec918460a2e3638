"""A node is expected to have what it had when it was last healthy, with no settings."""

import shutil
from dataclasses import replace

import pytest

from printed.links import ALL_DOWN, DOWN, NDR, nvlink, sysfs, up
from printed.smi import AMPERE, HOPPER, report
from printed.system import resources
from smedic.api import NvidiaSmi, NvLinks, Ports, Resources
from smedic.sweep import Mode

OK, LOOK = ["pass ok"], Mode()
BRIDGED = "NVIDIA A100 80GB PCIe"


def ports(*adapters):
    return {Ports: sysfs(*adapters)}


def cards(*links):
    return {NvidiaSmi: report(AMPERE, AMPERE), NvLinks: nvlink(*links, model=BRIDGED)}


@pytest.fixture
def probed(probed):
    """Slurm lists one GPU, one CPU and little memory, so that only the past can miss any."""
    probed.slurm.nodes = {name: replace(node, gpus=1, cpus=1) for name, node in probed.slurm.nodes.items()}
    for outputs in probed.outputs.values():
        outputs[Resources] = resources()
    return probed


def watch(probed, check):
    probed.watch(check, **({"space": []} if check == "host" else {}))


def message(probed):
    return probed.report.nodes[0].findings[0].message


LOSSES = [
    ("ib", {}, ports(NDR, DOWN), ["fail down fix"], "mlx5_1:1 is no longer active", "no port mlx5_1:1"),
    (
        *("ib", {}, ports(DOWN, DOWN), ["fail down fix"]),
        *("mlx5_0:1, mlx5_1:1 are no longer active", "no port mlx5_0:1, no port mlx5_1:1"),
    ),
    ("ib", {}, ports(NDR), ["fail missing reboot"], "mlx5_1:1 is gone", "no port mlx5_1:1"),
    ("ib", ports(NDR), ports(), ["fail missing reboot"], "mlx5_0:1 is gone", "no port mlx5_0:1"),
    ("gpu", {}, {NvidiaSmi: report(HOPPER)}, ["fail missing reboot"], "1 GPU, but it had 2", "GPUs from 2 to 1"),
    (
        *("nvlink", cards(up(12), up(12)), cards(up(8, 4), up(8, 4))),
        *(["fail inactive reset gpu0", "fail inactive reset gpu1"], "GPU 0 has 8 NVLinks up, but had 12"),
        "NVLinks on GPU 0 from 12 to 8, NVLinks on GPU 1 from 12 to 8",
    ),
    (
        *("nvlink", cards(up(12), up(12)), cards(ALL_DOWN, ALL_DOWN)),
        *(["fail inactive reset gpu0", "fail inactive reset gpu1"], "GPU 0 has 0 NVLinks up, but had 12"),
        "no NVLinks on GPU 0, no NVLinks on GPU 1",
    ),
    (
        *("host", {}, {Resources: resources(gib=979)}, ["fail memory reboot"]),
        *("979 GiB of memory, but it had 1000 GiB", "MiB of memory from 1024000 to 1002496"),
    ),
]


@pytest.mark.parametrize(("check", "before", "after", "expected", "words", "change"), LOSSES)
def test_a_loss_fails_until_it_is_accepted(probed, check, before, after, expected, words, change):
    watch(probed, check)
    assert probed.look(before) == OK
    assert [probed.look(after), probed.look()] == [expected] * 2
    assert (message(probed), list(probed.slurm.holds)) == (words, ["gpu01"])

    assert probed.accept() == f"accepted: {change}"
    assert (probed.slurm.holds, probed.case()) == ({}, None)
    assert probed.look()[0].startswith(("pass", "skip"))


def test_a_port_that_was_never_up_is_quiet_and_counts_once_it_has_been(probed):
    probed.watch("ib")
    readings = [ports(NDR, DOWN), {}, ports(NDR, NDR), ports(NDR, DOWN)]
    assert [probed.look(outputs) for outputs in readings] == [["warn down"], OK, OK, ["fail down fix"]]


def test_a_look_learns_nothing_and_judges_by_what_is_known(probed):
    probed.watch("ib")
    assert [probed.look(mode=LOOK), probed.look(ports(NDR, DOWN))] == [OK, ["warn down"]]
    assert probed.look(ports(DOWN, DOWN), mode=LOOK) == ["fail down fix"]


def test_a_port_that_returns_ends_the_hold_by_itself(probed):
    probed.watch("ib")
    for outputs in ({}, ports(NDR, DOWN), ports(NDR, NDR), {}, {}):
        probed.look(outputs)
    assert probed.slurm.writes == [("drain", "gpu01"), ("resume", "gpu01")]


def test_a_forced_resume_accepts_nothing(probed):
    probed.watch("ib")
    probed.look()
    probed.look(ports(NDR, DOWN))
    assert probed.resume(force=True)
    assert (probed.look(), list(probed.slurm.holds)) == (["fail down fix"], ["gpu01"])


def test_adapters_with_new_names_are_no_loss(probed):
    probed.watch("ib")
    assert [probed.look(), probed.look({Ports: sysfs(NDR, NDR).replace("mlx5_", "ibp")})] == [OK, OK]


@pytest.mark.parametrize("settings", [{"count": 1}, {"ports": "mlx5_0"}])
def test_settings_take_the_place_of_the_past(probed, settings):
    probed.watch("ib", **settings)
    assert [probed.look(), probed.look(ports(NDR, DOWN))] == [OK, OK]


@pytest.mark.parametrize(("before", "after"), [(1000, 992), (16, 15)])
def test_memory_that_a_new_kernel_takes_is_no_loss(probed, before, after):
    watch(probed, "host")
    assert [probed.look({Resources: resources(gib=gib)}) for gib in (before, after)] == [OK, OK]


@pytest.mark.parametrize(("flags", "expected"), [({"CLOUD"}, OK), (set(), ["fail memory reboot"])])
def test_a_cloud_node_may_have_as_little_as_slurm_allows_and_any_other_can_be_accepted(probed, flags, expected):
    watch(probed, "host")
    probed.slurm.nodes["gpu01"] = replace(probed.slurm.nodes["gpu01"], flags=frozenset(flags), memory_mib=1100 << 10)
    assert probed.look() == expected
    probed.accept()
    assert (probed.look(), probed.slurm.holds) == (OK, {})


def test_accepting_ends_no_other_fault_and_lifts_nobodys_hold(probed):
    probed.configure(default_checks=["ib", "ecc"])
    probed.look(only=["gpu01"])
    probed.outputs["gpu01"] |= ports(NDR, DOWN)
    probed.look({NvidiaSmi: report(HOPPER | {"remapped_rows/remapped_row_pending": "Yes"}, HOPPER)})
    probed.outputs["gpu01"][NvidiaSmi] = report(HOPPER, HOPPER)
    probed.accept()
    assert [fault.finding.label for fault in probed.case().open_faults] == ["ecc/remap-pending"]
    assert "gpu01" in probed.slurm.holds


def test_accepting_leaves_a_colleagues_hold(probed):
    probed.watch("ib")
    probed.look()
    probed.slurm.hold("gpu01", "recabling", by="bob")
    probed.look(ports(NDR, DOWN))
    assert (probed.accept(), probed.slurm.holds) == ("accepted: no port mlx5_1:1", {"gpu01": "recabling"})


def test_a_check_that_cannot_look_keeps_what_it_expects(probed):
    probed.watch("ib")
    probed.look()
    probed.outputs["gpu01"][Ports] = "rubbish"
    assert probed.accept() is None
    assert probed.look(ports(NDR, DOWN)) == ["fail down fix"]


def test_a_node_with_no_infiniband_port_up_warns_until_that_is_accepted(probed):
    probed.watch("ib")
    assert [probed.look(ports(DOWN, DOWN)), probed.look()] == [["warn down"]] * 2
    probed.accept()
    assert probed.look() == OK


def test_a_lost_history_resumes_no_node_whose_port_is_still_down(probed):
    probed.watch("ib")
    probed.look()
    probed.look(ports(NDR, DOWN))
    shutil.rmtree(probed.folder)
    assert [probed.look() for _ in range(4)] == [["fail down fix"]] * 4
    probed.accept()
    assert (probed.look(), probed.slurm.writes) == (OK, [("drain", "gpu01"), ("resume", "gpu01")])


def test_a_node_that_has_just_booted_teaches_nothing_and_cannot_be_accepted(probed):
    probed.watch("ib")
    probed.look()
    probed.booted = probed.now
    assert probed.look(ports(NDR, NDR, NDR), after=30) == OK
    probed.outputs["gpu01"] |= ports(DOWN, DOWN)
    assert probed.accept() is None
    assert [probed.look(ports(NDR, NDR), after=600), probed.look(ports(NDR, DOWN))] == [OK, ["fail down fix"]]


def test_a_cloud_node_may_come_back_smaller_if_it_has_what_slurm_promises(probed):
    watch(probed, "host")
    probed.slurm.nodes["gpu01"] = replace(probed.slurm.nodes["gpu01"], flags=frozenset({"CLOUD"}), memory_mib=950 << 10)
    found = [probed.look({Resources: resources(gib=gib)}) for gib in (2000, 1000, 930)]
    assert found == [OK, OK, ["fail memory reboot"]]
