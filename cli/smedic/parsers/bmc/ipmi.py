"""The output of ipmitool's `sdr`, `sensor` and `sel`, in their `list` and `elist` forms."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from smedic.parsers.bmc import BmcEvent, Part, Sensor, Severity
from smedic.parsers.bmc.wording import fatal_part, severity_of

_NAME = r"^[ \t]*+([^|\n]{1,40})\|"
_STATUS = r" *(ok|ns|[lu]?(?:nc|cr|nr)) *"
SDR_ELIST = rf"{_NAME} *[0-9A-Fa-f]{{2}}h *\|{_STATUS}\| *(\d{{1,3}})\.\d{{1,3}} *\|(.*)$"
SDR_LIST = rf"{_NAME}([^|\n]{{1,40}})\|{_STATUS}$"
SENSOR_LIST = rf"{_NAME}([^|\n]{{1,20}})\|([^|\n]{{1,30}})\|{_STATUS}(?:\|[^|\n]{{1,20}}){{6}}$"
_WHEN = r"(?:(\d{1,4}[/.-]\d\d[/.-]\d{2,4}|Pre-Init) *\|([^|\n]{1,30})\||(?=Linux kernel panic|OEM record))"
SEL = rf"^[ \t]*+([0-9a-f]{{1,4}}) \| +{_WHEN}(.*)$"
EMPTY_SEL = r"^[ \t]*+SEL has no entries"

_ENTITIES = {"10": Part.SUPPLY, "19": Part.SUPPLY, "21": Part.SUPPLY, "29": Part.FAN, "30": Part.FAN}
_PARTS = {
    Part.LEAK: r"leak",
    Part.HEAT: r"degrees [CF]",
    Part.FAN: r"\bRPM\b|fan",
    Part.SUPPLY: r"^(?:PSU?\d|PSU?\b|Pwr|Power (?:Supply|Unit|Redundancy))",
}


def read_sensors(text: str) -> tuple[Sensor, ...]:
    rows = re.findall(SDR_ELIST, text, re.MULTILINE)
    rows += [(name, status, "", reading) for name, reading, status in re.findall(SDR_LIST, text, re.MULTILINE)]
    for name, value, unit, status in re.findall(SENSOR_LIST, text, re.MULTILINE):
        rows.append((name, status, "", f"{value.strip()} {unit}"))
    return tuple(
        _sensor(name.strip(), status, entity, reading.strip())
        for name, status, entity, reading in rows
        if status != "ns"
    )


def _sensor(name: str, status: str, entity: str, reading: str) -> Sensor:
    named = (part for part, words in _PARTS.items() if re.search(words, f"{name} {reading}", re.IGNORECASE))
    part = next(named, _ENTITIES.get(entity, Part.OTHER))
    if status != "ok":
        severity = Severity.WARNING if status.endswith("nc") else Severity.CRITICAL
    elif part is Part.LEAK and "State Asserted" in reading:
        severity = Severity.CRITICAL
    else:  # A discrete sensor says `ok` even when it has failed.
        severity = severity_of(reading)
    if part is Part.HEAT and status.startswith("l"):
        part = Part.OTHER  # Too cold, or a broken sensor.
    return Sensor(name, part, severity, reading, is_insufficient=": insufficient resources" in reading.lower())


def read_events(text: str) -> tuple[BmcEvent, ...]:
    return tuple(_event(*row) for row in re.findall(SEL, text, re.MULTILINE))


def _event(id: str, date: str, time: str, rest: str) -> BmcEvent:
    # The event itself can have a | in it, and the direction can be missing.
    direction = re.search(r"\| (Asserted|Deasserted)\b", rest)
    sensor, _, what = (rest[: direction.start()] if direction else rest).partition("|")
    text = " ".join(f"{sensor.strip()}: {what.strip().removesuffix('()')}".split()).removesuffix(":")
    if direction and direction[1] == "Deasserted":
        return BmcEvent(id, _time(date, time), text, Part.OTHER, Severity.OK, ends=True)
    return BmcEvent(id, _time(date, time), text, fatal_part(text), severity_of(text))


def _time(date: str, time: str) -> float | None:
    """ipmitool prints the client's time zone. smedic runs it in UTC, and takes saved output to be so too."""
    if not (clock := re.match(r"\d\d:\d\d:\d\d(?: [AP]M)?", time.strip())):
        return None
    for form in ("%m/%d/%Y %H:%M:%S", "%m/%d/%y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"):
        with suppress(ValueError):
            return datetime.strptime(f"{date} {clock[0]}", form).replace(tzinfo=UTC).timestamp()
    return None
