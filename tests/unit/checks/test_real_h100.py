"""A healthy H100 SXM with driver 580.178.04, alone in a VM, as tests/recorded/h100 has it.

It was idle, then multiplied matrices at its power limit, and then spun in a kernel that does no work. The serial, the
ids and the driver's build host are replaced, and the kernel's log is cut down to the driver's lines.
"""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from judging import brief, facts_from, judged, read
from mocks import nvidia_smi
from mocks.hardware import Host
from smedic.api import GpuProcesses, Idle, Machine, NvidiaSmi, NvLinks
from smedic.collect.inspection.saved import inspect
from smedic.settings.schema import Settings
from smedic.triage.samples import GpuTrace

FOLDER = Path(__file__).parents[2] / "recorded/h100"
RECORDED = {path.name: path.read_text() for path in FOLDER.iterdir()}


def facts(report):
    """`nvidia-smi nvlink` printed nothing, and exited with 0."""
    outputs = {NvidiaSmi: RECORDED[report], Machine: RECORDED["pci.txt"], NvLinks: read(NvLinks, "", exit_code=0)}
    return facts_from(outputs)


@pytest.mark.parametrize("report", ["idle.xml", "idle.txt", "computing.xml", "polling.xml"])
def test_no_check_finds_fault_with_it(report):
    expected = {check: ["pass ok"] for check in ("gpu", "ecc", "thermal", "pcie")}
    expected |= {"fabric": ["skip no-fabric"], "nvlink": ["skip no-nvlink"]}
    assert {check: brief(judged(check, facts(report))) for check in expected} == expected


@pytest.mark.parametrize(("name", "check"), [("dmesg.txt", "xid"), ("topo.txt", "affinity")])
def test_its_other_output_passes(name, check):
    (result,) = inspect([str(FOLDER / name)], Settings()).nodes
    assert [(finding.check, finding.status) for finding in result.findings] == [(check, "pass")]


def test_its_process_is_a_stray_on_a_node_without_a_job():
    seen = facts("computing.xml") | facts_from({GpuProcesses: RECORDED["processes.txt"], Idle: Idle(9000, 0)})
    assert brief(judged("processes", seen, grace=1)) == ["fail stray fix gpu0"]


@pytest.mark.parametrize(
    ("report", "is_busy", "waits"),
    [("idle.xml", False, False), ("computing.xml", True, False), ("polling.xml", True, True)],
)
def test_triage_tells_work_from_waiting(report, is_busy, waits):
    trace = GpuTrace("gpu01", 0, read(NvidiaSmi, RECORDED[report]).gpus * 2)
    assert (trace.is_busy, trace.waits) == (is_busy, waits)


def test_the_mock_prints_no_element_that_the_real_tool_does_not():
    def paths(element):
        return {child.tag for child in element} | {f"{child.tag}/{rest}" for child in element for rest in paths(child)}

    mocked, *_ = nvidia_smi.run(Host.healthy("gpu01", "gpu"), ["-q", "-x"])
    real = RECORDED["computing.xml"]
    assert paths(ElementTree.fromstring(mocked)) - paths(ElementTree.fromstring(real)) == set()
