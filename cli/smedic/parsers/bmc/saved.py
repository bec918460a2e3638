"""A BMC's output as someone has saved it: ipmitool's tables, or one Redfish resource."""

import json
import re

from smedic.model.probes import CUT_OFF, Output, Probe, Unreadable
from smedic.parsers.bmc import BmcReading, ipmi, redfish

_REDFISH = r'"@odata\.(?:id|type)" ?:'


def parse(output: Output) -> BmcReading:
    text = output.stdout
    if re.search(_REDFISH, text):
        return _from_redfish(text)
    sensors, events = ipmi.read_sensors(text), ipmi.read_events(text)
    has_log = bool(events or re.search(ipmi.EMPTY_SEL, text, re.MULTILINE))
    if not sensors and not has_log:
        raise Unreadable("has no sensor with a reading")
    trouble = None
    if any(re.fullmatch(r"0x[0-9a-f]+", sensor.reading) for sensor in sensors) or "| discrete" in text:
        trouble = "this form hides the states of power supplies; `ipmitool sdr elist` shows them"
    return BmcReading(sensors or None, events if has_log else None, trouble=trouble, is_saved=True)


def _from_redfish(text: str) -> BmcReading:
    start = re.search(r'\{\s*"[^"\n]+"\s*:', text)  # A pasted command may come first, with `${BMC}` in it.
    try:
        resource, _ = json.JSONDecoder().raw_decode(text, start.start() if start else 0)
    except ValueError:
        raise Unreadable(CUT_OFF) from None
    members = redfish.list_at(resource, "Members")
    if redfish.type_of(resource) == "LogEntryCollection":
        if not all("Message" in entry or "Severity" in entry for entry in members):
            raise Unreadable("has only links to the log's entries")
        trouble = "this is one page of a longer log" if "Members@odata.nextLink" in resource else None
        return BmcReading(events=redfish.read_events(members), trouble=trouble, is_saved=True)
    if sensors := tuple(sensor for one in (resource, *members) for sensor in redfish.read_sensors(one)):
        return BmcReading(sensors, is_saved=True)
    raise Unreadable("is a Redfish resource with no health and no log")


_FORMS = (ipmi.SDR_ELIST, ipmi.SDR_LIST, ipmi.SENSOR_LIST, ipmi.SEL, ipmi.EMPTY_SEL, _REDFISH)
SAVED = Probe("the BMC's output", "", parse, looks_like=re.compile("|".join(_FORMS), re.MULTILINE))
"""It has no command, since no node runs it."""
