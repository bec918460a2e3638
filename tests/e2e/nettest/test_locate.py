"""Each way to find the slow part of a node, under the real srun. The verdict that the node is slow is given."""

import re
import shlex
from dataclasses import replace

import pytest

from smedic.nettest import tools
from smedic.nettest.locate import Locator
from smedic.nettest.model import Member, Outcome, Result
from smedic.nettest.verdict import judge
from smedic.settings.nettest import NettestSettings

SETTINGS = NettestSettings(dir="/opt/nettests", mpi="pmi2")
NODES = {"gpu01": "leaf1", "gpu02": "leaf1", "gpu03": "leaf2", "gpu04": "leaf2"}


def verdict_on_gpu04(*, is_slow_alone):
    groups = [(name,) for name in NODES] + [(a, b) for a in NODES for b in NODES if a < b]
    slow = [group for group in groups if "gpu04" in group and (len(group) == 1) == is_slow_alone]
    results = [
        Result(group, Outcome.DONE, 50 if group in slow else 100, "all_reduce", 8 * len(group), 2**32)
        for group in groups
    ]
    return judge([Member(name, "h100", leaf, gpus=8) for name, leaf in NODES.items()], results, is_saved=True)


@pytest.fixture
def locate(admin):
    def run(nodes, step):
        used.update(nodes)
        words = ["srun", "--exclusive", "--gres=gpu:8", "-w", ",".join(nodes), *step]
        return admin.run(f"{shlex.join(words)} 2>&1").stdout

    def locate(*, is_slow_alone, only_nccl):
        found = {name: tools.tools_in(run([name], tools.search_launch(SETTINGS))) for name in NODES}
        if only_nccl:
            found = {name: replace(one, programs=(one.for_one_node, one.for_pairs)) for name, one in found.items()}
        used.clear()
        [finding] = (
            Locator(SETTINGS, run, found, {}).locate(verdict_on_gpu04(is_slow_alone=is_slow_alone)).findings["gpu04"]
        )
        assert used == {"gpu03", "gpu04"}
        return finding

    used = set()
    return locate


@pytest.mark.parametrize("only_nccl", [False, True], ids=["nvbandwidth", "nccl-tests"])
def test_the_slow_gpu_is_named(admin, locate, only_nccl):
    admin.break_hosts("gpu-slow", "gpu04", gpu=5)
    finding = locate(is_slow_alone=True, only_nccl=only_nccl)
    assert re.match(r"GPU 5 copies to the other GPUs at 1\d\d GB/s in place of 3\d\d; ", finding.message)
    assert finding.gpu == 5


@pytest.mark.parametrize(
    ("fault", "only_nccl", "start"),
    [
        ("adapter-slow", False, r"mlx5_5 carries 15\d Gb/s, and the other adapters 39\d; "),
        ("adapter-slow", True, r"the adapter or PCIe link of GPU 5 carries 15\.\d GB/s, and that of the others 38"),
        ("ib-down", True, "mlx5_5 is down; "),
    ],
    ids=["perftest", "nccl-tests", "down"],
)
def test_the_slow_adapter_is_named(admin, locate, fault, only_nccl, start):
    admin.break_hosts(fault, "gpu04", gpu=5)
    finding = locate(is_slow_alone=False, only_nccl=only_nccl)
    assert re.match(start, finding.message), finding.message
    assert finding.gpu is None


def test_tests_that_do_not_run_leave_the_verdict_as_it_is(admin):
    verdict = verdict_on_gpu04(is_slow_alone=False)
    found = tools.tools_in(admin.sh(tools.search_probe(SETTINGS).command, "gpu01"))
    locator = Locator(SETTINGS, lambda nodes, launch: "srun: error: Job has expired", dict.fromkeys(NODES, found), {})
    assert locator.locate(verdict) == verdict
