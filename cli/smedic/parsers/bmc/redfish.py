"""Redfish's JSON. Any key may be missing, null or of another type than the schema says."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from smedic.parsers.bmc import BmcEvent, Part, Sensor, Severity
from smedic.parsers.bmc.wording import fatal_part, is_harmless, severity_of

Resource = dict[str, Any]

_SEVERITIES = {"OK": Severity.OK, "Warning": Severity.WARNING, "Critical": Severity.CRITICAL}
_LISTS = {"PowerSupplies": Part.SUPPLY, "Fans": Part.FAN, "Temperatures": Part.HEAT, "Voltages": Part.OTHER}
_TYPES = {"PowerSupply": Part.SUPPLY, "Fan": Part.FAN, "LeakDetector": Part.LEAK, "ComputerSystem": Part.OTHER}
_READING_TYPES = {"Temperature": Part.HEAT, "Rotational": Part.FAN}
_REDUNDANCY = {"Power": Part.SUPPLY, "Thermal": Part.FAN}


def value_at(resource: object, *keys: str) -> object:
    for key in keys:
        resource = resource.get(key) if isinstance(resource, dict) else None
    return resource


def text_at(resource: object, *keys: str) -> str:
    value = value_at(resource, *keys)
    return value.strip() if isinstance(value, str) else ""


def list_at(resource: object, *keys: str) -> list[Resource]:
    value = value_at(resource, *keys)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def type_of(resource: object) -> str:
    """`Power` for `#Power.v1_7_1.Power`."""
    return text_at(resource, "@odata.type").rpartition(".")[2]


def read_sensors(resource: Resource) -> Iterator[Sensor]:
    """Those of the older `Power` and `Thermal`, or the one that a resource of the newer model is."""
    kind = type_of(resource)
    items = [(item, part) for key, part in _LISTS.items() for item in list_at(resource, key)]
    items += [(item, _REDUNDANCY.get(kind, Part.OTHER)) for item in list_at(resource, "Redundancy")]
    items += [(item, Part.SUPPLY) for item in list_at(resource, "PowerSupplyRedundancy")]
    items += [(item, Part.FAN) for item in list_at(resource, "FanRedundancy")]
    if kind in _TYPES:
        items.append((resource, _TYPES[kind]))
    elif kind == "Sensor":
        items.append((resource, _READING_TYPES.get(text_at(resource, "ReadingType"), Part.OTHER)))
    for item, part in items:
        severity = _SEVERITIES.get(text_at(item, "DetectorState") or text_at(item, "Status", "Health"))
        # Healthy machines have sensors that are absent or disabled. A supply with no input can be offline.
        if severity and text_at(item, "Status", "State") not in ("Absent", "Disabled"):
            yield _sensor(item, part, severity)


def _sensor(item: Resource, part: Part, severity: Severity) -> Sensor:
    name = text_at(item, "Name") or text_at(item, "FanName") or text_at(item, "Id") or f"{part} redundancy"
    units = {"ReadingCelsius": "degrees C", "ReadingVolts": "Volts", "Reading": text_at(item, "ReadingUnits")}
    for key, unit in units.items():
        if isinstance(value := item.get(key), int | float):
            if part is Part.HEAT and not 0 < value < 1000:
                part = Part.OTHER  # A sensor that has lost its part reads such as -524288.
            return Sensor(name, part, severity, f"{value} {unit}".strip())
    return Sensor(name, part, severity, "")


def read_events(entries: Iterable[Resource]) -> tuple[BmcEvent, ...]:
    """The entries of one log, in the order of their ids. BMCs list them in any order, and their clocks jump."""
    return tuple(sorted(map(_event, entries), key=lambda event: (len(event.id), event.id)))


def _event(entry: Resource) -> BmcEvent:
    id, at, text = str(entry.get("Id", "")), _time(text_at(entry, "Created")), text_at(entry, "Message")
    codes = [text_at(entry, "EntryCode"), *(text_at(one, "Member") for one in list_at(entry, "EntryCode"))]
    if "Deassert" in codes or re.search(r"\bdeassert", text, re.IGNORECASE):
        return BmcEvent(id, at, text, Part.OTHER, Severity.OK, ends=True)
    severity = Severity.OK if is_harmless(text) else _SEVERITIES.get(text_at(entry, "Severity")) or severity_of(text)
    return BmcEvent(id, at, text, fatal_part(text) if severity is Severity.CRITICAL else Part.OTHER, severity)


def _time(text: str) -> float | None:
    try:
        at = datetime.fromisoformat(text)
    except ValueError:
        return None
    return at.replace(tzinfo=at.tzinfo or UTC).timestamp() if 1970 < at.year < 9000 else None
