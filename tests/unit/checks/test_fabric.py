import pytest

from judging import brief, judged, read
from printed.smi import AMPERE, BLACKWELL, DRIVER, HOPPER, replaced, report
from printed.smi import fabric as state
from smedic.api import FabricManager, Machine, NvidiaSmi

WAITING = HOPPER | state("In Progress", "N/A")


def fabric(gpu, unit="active", *, switches=True, version=DRIVER, **settings):
    facts = {
        NvidiaSmi: read(NvidiaSmi, report(gpu)),
        Machine: Machine(gpus=1, has_nvswitch=switches, inside_job=False),
        FabricManager: FabricManager(unit, version),
    }
    return brief(judged("fabric", facts, **settings))


@pytest.mark.parametrize(
    ("gpu", "unit", "expected"),
    [
        (AMPERE, "active", ["pass ok"]),
        (HOPPER, "active", ["pass ok"]),
        (AMPERE, "inactive", ["fail not-running fix"]),
        (AMPERE, "not-found", ["fail not-running fix"]),
        pytest.param(HOPPER, "failed", ["fail not-running fix"], id="GPUs stay joined after it dies"),
        pytest.param(WAITING, "failed", ["fail not-running fix"], id="the cause is said once"),
        pytest.param(WAITING, "active", ["fail not-joined fix gpu0"], id="an active unit proves little"),
        (WAITING, "starting", ["unknown starting"]),
        (HOPPER, "not-found", ["warn no-unit"]),
        (HOPPER, None, ["unknown service-unknown"]),
        (WAITING, None, ["unknown service-unknown", "fail not-joined fix gpu0"]),
    ],
)
def test_a_board_with_switches_needs_the_service(gpu, unit, expected):
    assert fabric(gpu, unit) == expected


@pytest.mark.parametrize(("version", "expected"), [("580.105.07", "fail version-mismatch fix"), (None, "pass ok")])
def test_the_service_has_the_drivers_full_version_where_it_tells_one(version, expected):
    assert fabric(HOPPER, version=version) == [expected]


@pytest.mark.parametrize("unit", ["not-found", "failed", None])
@pytest.mark.parametrize(
    ("gpu", "expected"), [(AMPERE, "skip no-fabric"), (BLACKWELL, "pass ok")], ids=["PCIe box", "GB200 tray"]
)
def test_a_node_without_switches_does_not_need_the_service(gpu, expected, unit):
    assert fabric(gpu, unit, switches=False, version="1.0") == [expected]


def test_the_service_setting_overrules_the_bus():
    assert fabric(BLACKWELL, "failed", switches=False, service=True) == ["fail not-running fix"]
    assert fabric(BLACKWELL, "failed", switches=True, service=False) == ["pass ok"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (state("Not Started", "N/A"), "fail not-joined fix"),
        (state(status="Insufficient Resources"), "fail join-failed reset"),
        (state(summary="Unhealthy"), "fail unhealthy reset"),
        (state(route_unhealthy="True"), "fail unhealthy reset"),
        (state(summary="Unhealthy", incorrect_configuration="No Partition"), "fail misconfigured fix"),
        (state(summary="Limited Capacity", incorrect_configuration="None"), "warn degraded"),
        (state(bandwidth="Degraded"), "warn degraded"),
        (state(route_recovery_in_progress="True"), "warn recovering"),
        (state(access_timeout_recovery="True"), "warn recovering"),
        (state("Unknown Error", "Unknown Error"), "unknown unreadable"),
        (state(status="Unknown Error"), "unknown unreadable"),
    ],
)
def test_a_bad_fabric_state_is_reported_with_or_without_switches(values, expected):
    assert fabric(BLACKWELL | values) == fabric(BLACKWELL | values, None, switches=False) == [f"{expected} gpu0"]


def test_an_error_in_place_of_the_block_is_not_taken_for_no_fabric():
    assert fabric(replaced(HOPPER, "fabric", "Unknown Error"), switches=False) == ["unknown unreadable gpu0"]


def test_with_no_driver_nothing_is_known():
    assert brief(judged("fabric", {NvidiaSmi: read(NvidiaSmi, "No devices were found")})) == ["unknown no-gpu"]
