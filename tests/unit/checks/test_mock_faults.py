"""The mocks tell the same in every form that they print. A sweep asks for only one, in tests/e2e/checks."""

import pytest

from judging import brief, judged, read
from mocks import clock, dcgmi
from mocks.faults import FAULTS
from mocks.hardware import Host
from smedic.api import Diagnostic, TimeSync

DCGM_4, DCGM_3 = "gpu", "pcie"


def verdict(check, fact, tool, arguments, kind, fault):
    host = Host.healthy("node", kind)
    if fault:
        FAULTS[fault](host, 1)
    text, exit_code = tool.run(host, arguments.split())
    return brief(judged(check, {fact: read(fact, text, exit_code=exit_code)}))


@pytest.fixture(params=["diag -r 1 -j", "diag -r 1"], ids=["json", "table"])
def diagnosed(request):
    return lambda kind, fault: verdict("dcgm", Diagnostic, dcgmi, request.param, kind, fault)


@pytest.mark.parametrize("kind", [DCGM_4, DCGM_3])
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (None, "pass ok"),
        ("remap-pending", "fail needs-reset reset gpu1"),
        ("remap-failed", "fail faulty-memory replace gpu1"),
        ("nouveau", "fail software fix"),
        ("gpu-lost", "fail needs-reboot reboot"),
        ("driver-unloaded", "unknown cannot-run"),
    ],
)
def test_dcgm_3_and_4_tell_the_same(diagnosed, kind, fault, expected):
    assert diagnosed(kind, fault) == [expected]


@pytest.mark.parametrize(
    ("kind", "fault", "expected"),
    [
        (DCGM_4, "persistence-off", "warn persistence-mode gpu1"),
        (DCGM_4, "fabric-stuck", "fail fabric-not-ready fix"),
        ("mig", None, "skip mig"),
    ],
)
def test_what_only_dcgm_4_is_mocked_to_say_is_in_both_of_its_forms(diagnosed, kind, fault, expected):
    assert diagnosed(kind, fault) == [expected]


@pytest.mark.parametrize("arguments", ["-c tracking", "tracking"])
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (None, "pass ok"),
        ("clock-slewing", "fail offset fix"),
        ("clock-unsynchronised", "warn unsynchronised"),
        ("clock-local", "warn unsynchronised"),
        ("chronyd-down", "warn unsynchronised"),
    ],
)
def test_chronys_csv_and_text_tell_the_same(arguments, fault, expected):
    assert verdict("clock", TimeSync, clock, arguments, "cpu", fault) == [expected]
