"""A sweep with all its checks finds each of the test bed's faults, finds nothing else, and drains only for a failure.

The faults share their sweeps: each node of a round has another one, on GPU 1.
"""

import json
import math
import re
from dataclasses import dataclass
from functools import cache

import pytest

from admin import Admin
from bed.layout import Layout
from mocks.faults import FAULTS
from slurm_admin import SlurmAdmin

LAYOUT = Layout(8, ("mig", "pcie"))
NODES = [f"gpu0{n}" for n in range(1, 9)]
NEED_THE_DRIVER = {"ecc", "nvlink", "thermal", "pcie", "mig", "container", "processes", "affinity", "drift"}


class Row:
    def __init__(self, fault, *problems, blind=False, node=None, also=(), **checks):
        """`checks` are the node's own settings. Where it is `blind`, the checks that need the driver are unknown."""
        self.fault, self.problems, self.blind, self.node, self.checks = fault, problems, blind, node, checks
        self.faults = (fault, *also)

    def __str__(self):
        return "+".join([self.fault, *self.checks])


LOST = ("gpu/lost fail reboot", "dcgm/needs-reboot fail reboot")
NO_FABRIC = "dcgm/fabric-not-ready fail fix"
FEWER_PORTS = "drift/active-ports warn"
PORTS = {"ports": [f"mlx5_{n}" for n in range(8)], "rate": 400}
NO_GRACE, LONG_GRACE = {"grace": "0s"}, {"grace": "1h"}
NETWORK = (
    *("adapter-slow", "gpu-slow", "multicast-broken", "nccl-hang", "net-hang", "net-errors", "wrong-values"),
    *("net-wrong-values", "spine-slow", "all-slow", "tests-missing", "tests-without-mpi", "tests-last", "pairs-last"),
    "perftest-lasts",
)

AT_ONCE = [
    Row("gpu-lost", *LOST, blind=True),
    Row("gpu-missing", "gpu/missing fail reboot"),
    Row("gpu-needs-reset", "gpu/recovery-pending fail reset gpu1"),
    Row("driver-mismatch", "gpu/driver-mismatch fail reboot", blind=True),
    Row("driver-unloaded", "gpu/driver-not-loaded fail reboot", blind=True),
    Row("inforom-corrupt", "gpu/inforom-corrupt fail replace gpu1"),
    Row("ecc-dbe", "ecc/uncorrectable fail reset gpu1"),
    Row("ecc-off", "ecc/off warn gpu1"),
    Row("remap-pending", "ecc/remap-pending fail reset gpu1", "dcgm/needs-reset fail reset gpu1"),
    Row("remap-failed", "ecc/remap-failed fail replace gpu1", "dcgm/faulty-memory fail replace gpu1"),
    Row("sram-threshold", "ecc/sram-threshold fail replace gpu1"),
    Row("nouveau", "dcgm/software fail fix"),
    Row("persistence-off", "gpu/persistence-mode warn", "dcgm/persistence-mode warn gpu1"),
    Row("hot", "thermal/hot warn gpu1"),
    Row("overheated", "thermal/overheated fail fix gpu1"),
    Row("power-brake", "thermal/power-brake fail fix gpu1"),
    Row("heat-passes", "thermal/passing warn gpu1"),
    Row("brake-passes", "thermal/passing warn gpu1"),
    Row("xid-79", *LOST, "xid/79 fail reboot gpu1", blind=True),
    Row("xid-94", "xid/94 warn gpu1"),
    Row("xid-119", "xid/119 fail reset gpu1"),
    Row("xid-flood", "xid/119 fail reset gpu1"),
    Row("sxid-fatal", "xid/sxid-20034 fail reset"),
    Row("lost-at-boot", "gpu/missing fail reboot", "xid/lost fail reboot"),
    Row("fabric-manager-down", "fabric/not-running fail reset"),
    Row("fm-never-started", "fabric/not-running fail fix", NO_FABRIC),
    Row("fabric-manager-mismatch", "fabric/version-mismatch fail fix", NO_FABRIC, "drift/fabric-manager warn"),
    Row("fabric-stuck", *(f"fabric/not-joined fail fix gpu{n}" for n in range(8)), NO_FABRIC),
    Row("nvlink-down", "nvlink/inactive fail reset gpu1"),
    Row("nvlink-isolated", "nvlink/inactive fail reset gpu1", "affinity/no-nvlink warn gpu1"),
    Row("nvlink-slow", "nvlink/slow fail reset gpu1"),
    Row("pcie-narrow", "pcie/narrow fail reboot gpu1"),
    Row("wrong-socket", "affinity/binding warn"),
    Row("ib-down", "ib/down warn", FEWER_PORTS),
    Row("ib-down", "ib/down fail fix", FEWER_PORTS, ib=PORTS),
    Row("ib-all-down", "ib/down warn", FEWER_PORTS),
    Row("ib-missing", FEWER_PORTS),
    Row("ib-missing", "ib/missing fail reboot", FEWER_PORTS, ib=PORTS),
    Row("ib-slow", "ib/slow warn"),
    Row("ib-slow", "ib/slow fail replace", ib=PORTS),
    Row("clock-skew", "clock/skew fail fix"),
    Row("clock-slewing", "clock/offset fail fix"),
    Row("clock-unsynchronised", "clock/unsynchronised warn"),
    Row("clock-local", "clock/unsynchronised warn"),
    Row("clock-stale", "clock/stale warn"),
    Row("chronyd-down", "clock/unsynchronised warn"),
    Row("clock-adrift", "clock/unsynchronised warn", "clock/skew fail fix"),
    Row("clock-source-down", "clock/unsynchronised warn", "clock/skew fail fix"),
    Row("sshd-down", "ssh/unreachable unknown"),
    Row("toolkit-broken", "container/toolkit-error fail fix"),
    Row("enroot-hook-missing", "container/no-hook warn"),
    Row("disk-full", "host/disk-full fail fix"),
    Row("dimm-lost", "host/memory fail reboot"),
    Row("cpus-offline", "host/cpus fail reboot"),
    Row("old-firmware", "drift/vbios warn", "drift/bios warn", "drift/ofed warn"),
    Row("psu-failed", "nvsm/unhealthy fail replace", nvsm={"enabled": True}),
    # The GPU is healthy.
    Row("ecc-history"),
    Row("power-cap"),
    Row("xid-13"),
    Row("just-booted"),
    # Only `smedic diag` meets these.
    Row("bad-cells"),
    Row("diag-skips"),
    Row("diag-slow"),
    Row("dcgm-busy"),
    # Only `smedic nettest` meets these. One node has them all.
    Row("net-slow", also=NETWORK),
    # Only `smedic triage` meets these.
    Row("training", processes=LONG_GRACE),
    Row("rank-stopped", processes=LONG_GRACE),
    Row("throttled"),
    # Only a repair meets these.
    Row("reset-fails"),
    Row("slow-boot"),
    Row("no-boot"),
    Row("nvlinks-settle"),
    Row("fabric-settles"),
    Row("driver-settles"),
    Row("slurmd-holds-gpus"),
    Row("drm-loaded"),
    Row("exporter-container"),
    Row("dependent-unit"),
    Row("gpu-held"),
    # Until a repair has failed, these look like the faults that it cures.
    Row("ecc-returns", "ecc/uncorrectable fail reset gpu1"),
    Row("lost-for-good", *LOST, blind=True),
    Row("fm-crashes", "fabric/not-running fail reset"),
    Row("missing-for-good", "gpu/missing fail reboot"),
    Row("clock-stuck", "clock/offset fail fix"),
]
OVER_TIME = [
    Row("nvlink-errors", "nvlink/errors warn gpu1"),
    Row("nvlink-errors", "nvlink/errors fail reset gpu1", nvlink={"fail_errors": 100}),
    Row("ib-flapping", "ib/flapping fail fix"),
    Row("ib-down", "ib/down fail fix", FEWER_PORTS),
    Row("ib-missing", "ib/missing fail reboot", FEWER_PORTS),
    Row("stray-process", "processes/stray fail fix gpu1", processes=NO_GRACE),
    Row("stray-returns", "processes/stray fail fix gpu1", processes=NO_GRACE),
    Row("memory-leak", "processes/memory-leak fail reset gpu1", processes=NO_GRACE),
]
NO_WAIT = {"stuck_after": "0s"}
SYSTEM = [
    Row("slurmd-down", "system/slurmd-down fail fix"),
    Row("munge-down", "system/munge-down fail fix"),
    Row("process-stuck", "system/stuck warn", system=NO_WAIT),
    Row("process-unkillable", "system/unkillable fail fix", system=NO_WAIT),
    Row("dimm-uncorrectable", "system/memory-error fail reboot"),
    Row("pcie-fatal", "system/pcie-error fail reboot"),
    Row("disk-bad-sector", "system/disk-error fail replace"),
    Row("mirror-bad-sector", "system/disk-error warn"),
    Row("harmless-errors", node="pcie01"),
]
RESTARTS = [Row("fm-restarted", "fabric/restarted fail reset"), Row("fm-respawned", "fabric/restarted fail reset")]
OTHER_HARDWARE = [
    Row("mig-lost", "gpu/mig-layout fail fix", "mig/layout fail fix", node="mig01"),
    Row("pcie-narrow", "pcie/narrow warn gpu1", node="pcie01"),
]
MIG_STUCK = Row("mig-stuck", "gpu/mig-layout fail fix", "mig/layout fail fix", node="mig01")
HANGS = [
    Row("driver-hang", "gpu/timeout unknown", blind=True),
    Row("mount-hang", "host/mount-broken fail fix", host={"mounts": ["/shared"]}),
]


@dataclass(frozen=True)
class Round:
    rows: tuple[Row, ...]
    over_time: bool = False
    """One sweep before the faults, and two after."""
    probe_timeout: str = "30s"

    @property
    def nodes(self):
        return {row: row.node or NODES[index] for index, row in enumerate(self.rows)}


def spread_over_rounds(rows):
    """Keeps similar faults apart, so that they never make up the majority by which `drift` and `clock` judge."""
    count = math.ceil(len(rows) / len(NODES))
    return [Round(tuple(rows[first::count])) for first in range(count)]


ROUNDS = [
    *spread_over_rounds(AT_ONCE),
    Round(tuple(OVER_TIME), over_time=True),
    Round(tuple(SYSTEM), over_time=True),
    Round(tuple(RESTARTS), over_time=True),
    Round(tuple(OTHER_HARDWARE)),
    Round((Row("mig-other-model", "mig/layout fail fix", node="mig01"),)),
    Round((*HANGS, MIG_STUCK), probe_timeout="6s"),
]
ROUND_OF = {row: round for round in ROUNDS for row in round.rows}


@pytest.fixture(scope="module")
def run_round(bed):
    """Gives the last sweep of a round, and the holds that Slurm had after it."""

    @cache
    def run_round(round):
        admin, slurm = Admin(bed), SlurmAdmin(bed)
        overrides = [{"nodes": node, "checks": row.checks} for row, node in round.nodes.items() if row.checks]
        sweep = f"sweep -w {','.join(round.nodes.values())} --apply --ignore-limits --json"
        try:
            admin.settings(
                json.dumps({"probe_timeout": round.probe_timeout, "reread_after": 3, "overrides": overrides})
            )
            if round.over_time:
                assert admin.smedic(sweep).code == 0
            for row, node in round.nodes.items():
                for fault in row.faults:
                    admin.break_hosts(fault, node, gpu=1)
                if row.fault.startswith("stray-"):
                    admin.wait_for_stray(node)
            if round.over_time:
                admin.smedic(sweep)
            return admin.smedic(sweep), slurm.holds()
        finally:
            admin.clean_up()
            slurm.return_to_idle()

    return run_round


def test_every_fault_has_a_row():
    faults = {fault for row in ROUND_OF for fault in row.faults}
    assert faults | {"driver-slow"} == set(FAULTS)  # test_no_settings.py has that one.


@pytest.mark.parametrize("row", ROUND_OF, ids=str)
def test_a_fault_gives_its_findings_and_no_others(run_round, row):
    run, holds = run_round(ROUND_OF[row])
    node = ROUND_OF[row].nodes[row]
    found = run.problems[node]
    assert run.stderr == ""
    if row.blind:
        unknown = [problem for problem in found if problem.endswith(" unknown") and problem not in row.problems]
        assert {problem.partition("/")[0] for problem in unknown} >= NEED_THE_DRIVER
        found = [problem for problem in found if problem not in unknown]
    assert found == list(row.problems)

    if causes := re.findall(r"^(\S+) fail (\w+)", "\n".join(row.problems), re.MULTILINE):
        assert holds[node].startswith(tuple(f"smedic: {code} ({remedy}): " for code, remedy in causes))
    else:
        assert node not in holds
