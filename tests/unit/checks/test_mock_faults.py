"""The test bed's mocks and the checks agree on every fault, with no cluster in between."""

import time

import pytest

from judging import brief, read
from mocks import clock, dcgmi, nvidia_smi, services
from mocks.faults import FAULTS
from mocks.hardware import Host
from smedic.api import ClockReading, Diagnostic, FabricManager, Machine, Node, NvidiaSmi, Status, TimeSync
from smedic.catalogue import built_in
from smedic.judge import Verdict, compare, judge

UNIT = ["show", "--property=LoadState,ActiveState,SubState,Job", "nvidia-fabricmanager.service"]
BLIND = ["ecc unknown no-gpu", "dcgm unknown cannot-run"]
EVERY_GPU = range(8)

EXPECTED = {
    "gpu-lost": ["gpu fail lost reboot", "ecc unknown no-gpu", "dcgm fail needs-reboot reboot"],
    "gpu-missing": ["gpu fail missing reboot"],
    "gpu-needs-reset": ["gpu fail recovery-pending reset gpu1"],
    "mig-lost": ["gpu fail mig-layout fix"],
    "driver-mismatch": ["gpu fail driver-mismatch reboot", *BLIND],
    "driver-unloaded": ["gpu fail driver-not-loaded reboot", *BLIND],
    "ecc-dbe": ["ecc fail uncorrectable reset gpu1"],
    "ecc-history": [],
    "ecc-off": ["ecc warn off gpu1"],
    "remap-pending": ["ecc fail remap-pending reset gpu1", "dcgm fail needs-reset reset gpu1"],
    "remap-failed": ["ecc fail remap-failed replace gpu1", "dcgm fail faulty-memory replace gpu1"],
    "sram-threshold": ["ecc fail sram-threshold replace gpu1"],
    "nouveau": ["dcgm fail software fix"],
    "persistence-off": ["dcgm warn persistence-mode gpu1"],
    "fabric-manager-down": ["fabric fail not-running fix"],
    "fabric-manager-mismatch": ["fabric fail version-mismatch fix", "dcgm fail fabric-not-ready fix"],
    "fabric-stuck": [*(f"fabric fail not-joined fix gpu{n}" for n in EVERY_GPU), "dcgm fail fabric-not-ready fix"],
    "clock-skew": ["clock fail skew fix"],
    "clock-slewing": ["clock fail offset fix"],
    "clock-unsynchronised": ["clock warn unsynchronised"],
    "clock-local": ["clock warn unsynchronised"],
    "clock-stale": ["clock warn stale"],
    "chronyd-down": ["clock warn unsynchronised"],
}
NO_OUTPUT = {"driver-hang", "sshd-down"}


def examine(host, *, machine_readable=True):
    def ask(kind, tool, *arguments):
        text, exit_code = tool(host, [word for word in arguments if machine_readable or word not in ("-j", "-c")])
        return read(kind, text, exit_code=exit_code)

    kind, now = host.kind, time.time()
    unit = services.systemctl(host, UNIT)[0] + services.fabric_manager(host, ["--version"])[0]
    facts = {
        NvidiaSmi: ask(NvidiaSmi, nvidia_smi.run, "-q", "-x"),
        Diagnostic: ask(Diagnostic, dcgmi.run, "diag", "-r", "1", "-j"),
        TimeSync: ask(TimeSync, clock.run, "-c", "tracking"),
        FabricManager: read(FabricManager, unit),
        Machine: Machine(len(host.gpus), bool(kind.nvswitches), inside_job=False),
        Node: Node(host.name, gpus=kind.devices, mig_instances=kind.gpus * kind.mig_instances),
        ClockReading: ClockReading(now + host.clock_ahead, now, now),
    }
    verdict = Verdict()
    for check in map(built_in().get, ("gpu", "ecc", "fabric", "clock", "dcgm")):
        judge(check, facts, check.settings_class(), verdict)
    return verdict


def problems(kind, fault=None, **options):
    host = Host.healthy("node", kind)
    if fault:
        FAULTS[fault](host, 1)
    verdict = examine(host, **options)
    compare(built_in().values(), {"node": verdict}, examine(Host.healthy("head", "cpu")))
    found = [finding for finding in verdict.findings if finding.status not in (Status.PASS, Status.SKIP)]
    return [f"{finding.check} {words}" for finding, words in zip(found, brief(found), strict=True)]


def test_every_fault_has_an_expectation():
    assert set(FAULTS) == set(EXPECTED) | NO_OUTPUT


@pytest.mark.parametrize("machine_readable", [True, False])
@pytest.mark.parametrize("kind", ["gpu", "mig", "pcie"])
def test_a_healthy_host_has_no_problem(kind, machine_readable):
    assert problems(kind, machine_readable=machine_readable) == []


@pytest.mark.parametrize("fault", EXPECTED)
def test_a_fault_gives_its_findings_and_no_others(fault):
    assert problems("mig" if fault == "mig-lost" else "gpu", fault) == EXPECTED[fault]


@pytest.mark.parametrize(("kind", "machine_readable"), [("gpu", False), ("pcie", True), ("pcie", False)])
@pytest.mark.parametrize("fault", ["remap-pending", "remap-failed", "nouveau", "clock-slewing"])
def test_dcgm_3_and_the_text_forms_tell_the_same(fault, kind, machine_readable):
    assert problems(kind, fault, machine_readable=machine_readable) == EXPECTED[fault]
