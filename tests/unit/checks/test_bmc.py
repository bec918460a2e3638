"""The `bmc` check on saved text, through `smedic inspect`."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from judging import brief
from smedic.collect.inspection.saved import inspect
from smedic.parsers.bmc import ipmi, redfish
from smedic.settings.schema import Settings


def sel(*events):
    return "".join(f"{n:4x} | 03/04/26 | 05:06:07 UTC | {event}\n" for n, event in enumerate(events, 9))


def sdr(name, status, entity, reading):
    return f"Inlet Temp       | 01h | ok  |  7.1 | 21 degrees C\n{name:16} | 0Bh | {status:3} | {entity} | {reading}\n"


def resource(kind, **keys):
    return json.dumps({"@odata.type": f"#{kind}.v1_0_0.{kind}", **keys}, indent=1)


def log(*entries, **keys):
    return resource("LogEntryCollection", Members=[{"Id": str(n), **one} for n, one in entries], **keys)


def status(health, state="Enabled"):
    return {"Status": {"Health": health, "State": state}}


LOST = {"Message": "PS2 input lost", "Severity": "Critical", "EntryCode": "Assert"}
BACK = {"Message": "PS2 input lost", "Severity": "OK", "EntryCode": [{"Member": "Deassert"}]}
TEXTS = {
    "a DIMM": (sel("Memory #0x53 | Uncorrectable ECC (bank 1 | B2) | Asserted"), "fail memory-error replace"),
    "corrected errors": (sel("Memory #0x53 | Correctable ECC | Asserted"), "warn event"),
    "a corrected machine check": (sel("Processor CPU1 | Correctable machine check error | Asserted"), "warn event"),
    "an IERR and a reset": (
        sel("Processor CPU1 | IERR | Asserted", "Processor CPU1 | IERR | Deasserted"),
        "fail cpu-error reboot",
    ),
    "no clock": ("  2 |  Pre-Init  |0000000041| Critical Interrupt | PCI SERR | Asserted", "fail pcie-error reboot"),
    "a panic": ("  3f | Linux kernel panic: Fatal excep", "warn event"),
    "heat that has passed": (
        sel(
            "Temperature Inlet | Upper Critical going high | Asserted | Reading 45 > Threshold 42 degrees C",
            "Temperature Inlet | Upper Critical going high | Deasserted | Reading 30 < Threshold 42 degrees C",
        ),
        "pass ok",
    ),
    "a supply that fails again": (
        sel(*(f"Power Supply PS2 | Failure detected () | {way}" for way in ("Asserted", "Deasserted", "Asserted"))),
        "warn event",
    ),
    "a leak that has dried": (
        sel(*(f"Other Leak1 | Transition to Critical from less severe | {way}" for way in ("Asserted", "Deasserted"))),
        "fail leak replace",
    ),
    "no leak": (log((1, {"Message": "No leak detected"})), "pass ok"),
    "an empty log": ("SEL has no entries\n", "pass ok"),
    "an empty fan header": (sdr("FAN2", "ns", "29.2", "No Reading"), "pass ok"),
    "a stopped fan": (sdr("FAN2", "lcr", "29.2", "0 RPM"), "warn fan"),
    "a failed supply": (sdr("Status", "ok", "10.2", "Presence detected, Failure detected"), "warn power-supply"),
    "no predicted failure": (sdr("Status", "ok", "10.2", "Predictive Failure Deasserted"), "pass ok"),
    "lost redundancy": (sdr("PS Redundancy", "ok", " 7.1", "Redundancy Lost"), "warn power-supply"),
    "just enough": (sdr("Pwr", "ok", "21.1", "Non-Redundant: Sufficient from Insufficient"), "warn power-supply"),
    "too few": (sdr("Pwr", "ok", "21.1", "Non-Redundant: Insufficient Resources"), "fail insufficient fix"),
    "warm": (sdr("CPU Temp", "unc", " 3.1", "88 degrees C"), "warn temperature"),
    "hot": (sdr("CPU Temp", "ucr", " 3.1", "99 degrees C"), "fail too-hot fix"),
    "cold": (sdr("CPU Temp", "lcr", " 3.1", "0 degrees C"), "warn sensor"),
    "wet": (sdr("Leak Detect", "ok", " 7.1", "State Asserted"), "fail leak replace"),
    "dry": (sdr("Leak Detect", "ok", " 7.1", "State Deasserted"), "pass ok"),
    "plain sdr": ("CPU Temp         | 99 degrees C      | cr\n", "fail too-hot fix"),
    "plain sdr with states": ("PS1 Status       | 0x00              | ok\n", "unknown unread"),
    "sensor": ("FAN1     | 0.000  | RPM   | nr  | 300.0 | 500.0 | 700.0 | na  | na  | na\n", "warn fan"),
    "Power": (
        resource("Power", PowerSupplies=[status("OK"), status("Critical", "UnavailableOffline")]),
        "warn power-supply",
    ),
    "Thermal": (resource("Thermal", Fans=[status("OK"), status("Critical", "Absent"), status(None)]), "pass ok"),
    "no real temperature": (
        resource("Sensor", ReadingType="Temperature", Reading=-524288.2, **status("Critical")),
        "warn sensor",
    ),
    "a leak detector": (resource("LeakDetector", DetectorState="Critical"), "fail leak replace"),
    "ids sorted as text": (log((10, BACK), (9, LOST)), "pass ok"),
    "an open event": (log((9, BACK), (10, LOST)), "warn event"),
    "a fatal event": (log((1, {"Message": "CPU 1 has an IERR.", "Severity": "Critical"})), "fail cpu-error reboot"),
    "power capping": (log((1, {"Message": "GPU_1 Power Capping is on", "Severity": "Warning"})), "pass ok"),
    "one page": (log((1, BACK), **{"Members@odata.nextLink": "/more"}), "unknown unread"),
    "only links": (log((1, {"@odata.id": "/1"})), "unknown unreadable"),
    "cut off": (log((1, BACK))[:-9], "unknown unreadable"),
    "no health": (resource("ActionInfo"), "unknown unreadable"),
}


@pytest.fixture
def judge(tmp_path):
    def judge(text, **checks):
        (tmp_path / "saved").write_text(text)
        return {node.name: node.findings for node in inspect([str(tmp_path / "saved")], Settings(checks=checks)).nodes}

    return judge


@pytest.mark.parametrize(("text", "expected"), TEXTS.values(), ids=TEXTS)
def test_saved_output_gets_its_verdict_alone_and_from_pdsh(judge, text, expected):
    [alone] = judge(text).values()
    assert brief(alone) == [expected]
    assert judge("".join(f"gpu01: {line}\n" for line in text.splitlines())) == {"gpu01": alone}


def test_the_message_names_the_dimm(judge):
    [[finding]] = judge(TEXTS["a DIMM"][0]).values()
    assert finding.message == 'the BMC has logged "Memory #0x53: Uncorrectable ECC (bank 1 | B2)"'


def test_ignored_sensors_and_events_do_not_count(judge):
    text = TEXTS["a stopped fan"][0] + TEXTS["corrected errors"][0]
    assert [brief(found) for found in judge(text, bmc={"ignore": ["FAN2", "/Correctable/"]}).values()] == [["pass ok"]]


@pytest.mark.parametrize("when", ["03/04/2026 | 17:06:07", "03/04/26 | 17:06:07 UTC", "03/04/2026 | 05:06:07 PM UTC"])
def test_each_form_of_a_date_is_read(when):
    [event] = ipmi.read_events(f"  1a | {when} | Unknown #0x1a | ")
    assert (event.id, event.at, event.text) == ("1a", 1772643967, "Unknown #0x1a")


KEYS = "@odata.type Status Health Fans Name Reading ReadingCelsius Id Created Message Severity EntryCode Member"
WORDS = st.sampled_from(["#Sensor", "Sensor", "Critical", "9999-12-31T23:59:59-12:00", "0001-01-01", ""])
VALUES = st.recursive(
    st.none() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=8,
)


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from(KEYS.split()), VALUES))
def test_redfish_values_of_any_type_upset_no_parser(odd):
    assert all(sensor.name for sensor in redfish.read_sensors(odd))
    assert len(redfish.read_events([odd])) == 1
