"""It runs once [BMCs are configured](bmc.md#the-bmc-check). Sensors say what is wrong now, and the log says what has
happened since the last reading. Between readings, a sweep repeats what the last one found.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `leak` | fail | replace | A leak detector is critical, or the log has a new leak. |
| `leak` | warn | | A leak detector warns. |
| `insufficient` | fail | fix | Too few power supplies or fans are left to run on. |
| `too-hot` | fail | fix | A temperature is critical in two readings in a row. |
| `temperature` | warn | | A temperature is high, or critical for the first time. |
| `power-supply` | warn | | A power supply has failed or lost its input, or the supplies are not redundant. |
| `fan` | warn | | A fan is slow or has failed, or the fans are not redundant. |
| `sensor` | warn | | Another sensor is not healthy, such as a voltage or a drive. |
| `memory-error` | fail | replace | The log has a new uncorrectable error of the host's memory. |
| `cpu-error` | fail | reboot | The log has a new IERR, thermal trip or uncorrectable machine check. |
| `pcie-error` | fail | reboot | The log has a new fatal or uncorrectable bus error. |
| `event` | warn | | The log has another new warning or error, from which it shows no recovery. |
| `old-event` | warn | | The log had a fatal error when smedic first read it. It may be years old. |
| `log-full` | warn | | The log's last entry says that it is full, so it may record no new fault. |
| `powered-off` | warn | | The node's power is off. |
| `unread` | warn | | The BMC cannot be read, or is not the node's. That alone keeps no repaired node out of service. |
| `unread` | unknown | | The same, where the last reading has failed, or where saved output shows too little. |
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from smedic.api import (
    BmcEvent,
    BmcReading,
    CheckSettings,
    Finding,
    OneOrMore,
    Part,
    Pattern,
    Remedy,
    Sample,
    Sensor,
    Severity,
    check,
    count,
    fail,
    matches,
    passed,
    unknown,
    warn,
)

MOST_MARKS = 2000
DAY = 86400
STARTING = 3600
"""Seconds for which a BMC that has just started may show an empty log."""
UNSET = 1_300_000_000
"""A clock that shows 2011 or earlier was never set."""
SENSOR_CODES = {Part.SUPPLY: "power-supply", Part.FAN: "fan", Part.HEAT: "temperature", Part.LEAK: "leak"}
FATAL_EVENTS = {
    Part.MEMORY: ("memory-error", Remedy.REPLACE),
    Part.CPU: ("cpu-error", Remedy.REBOOT),
    Part.PCIE: ("pcie-error", Remedy.REBOOT),
    Part.LEAK: ("leak", Remedy.REPLACE),
}


class BmcCheckSettings(CheckSettings):
    ignore: Annotated[tuple[Pattern, ...], OneOrMore] = Field(
        default=(), description="Patterns for the names of sensors and the texts of events that do not count: `FAN7*`."
    )


class LastReading(Sample):
    findings: tuple[Finding, ...] = ()
    """What to repeat until the next reading."""
    marks: tuple[int, ...] | None = None
    """A checksum of each warning and error that the log has shown. None until the log has been read."""
    was_empty: bool = False
    """No reading has shown any entry. The log may be empty, or the BMC may have only just started."""
    empty_for: float = 0
    """For how many seconds that has been so. Two readings are too few to make it `STARTING`."""
    hot: tuple[str, ...] = ()
    """The sensors whose temperature was critical."""
    has_failed: bool = False
    """The last reading that was whole had a failure."""


@check("bmc")
def bmc(reading: BmcReading, last: LastReading | None, settings: BmcCheckSettings) -> Iterator[Finding | Sample]:
    """Power supplies, fans, temperatures, leaks and new hardware events, as the node's BMC sees them."""
    last = last or LastReading()
    if not reading.was_asked:
        yield from last.findings
        return

    def counts(text: str) -> bool:
        return not any(matches(pattern, text) for pattern in settings.ignore)

    sensors = [one for one in reading.sensors or () if one.severity is not Severity.OK and counts(one.name)]
    hot = tuple(one.name for one in sensors if one.part is Part.HEAT and one.severity is Severity.CRITICAL)
    lasting = list(_judge_sensors(sensors, hot if reading.is_saved else last.hot))

    events, known = reading.events or (), set(last.marks or ())
    new = [event for event in _unrecovered(events) if _mark(event) not in known and counts(event.text)]
    fatal = [event for event in new if event.part in FATAL_EVENTS]
    if others := [event for event in new if event.part not in FATAL_EVENTS]:
        lasting.append(warn("event", f"the BMC has logged {_latest(others)}"))
    if fatal and _is_first_sight(fatal, reading, last) and not reading.is_saved:
        lasting.append(warn("old-event", f"at some time the BMC has logged {_latest(fatal)}"))
        fatal = []
    if events and "log full" in events[-1].text.lower() and not events[-1].ends and counts(events[-1].text):
        lasting.append(warn("log-full", "the BMC's log is full, and may record no new fault until you clear it"))
    if reading.is_off:
        lasting.append(warn("powered-off", "the BMC says that the power is off"))
    if reading.trouble:
        is_needed = last.has_failed or reading.is_saved
        lasting.append(unknown("unread", reading.trouble) if is_needed else warn("unread", reading.trouble))
    lasting = lasting or [passed(_summary(reading))]

    # A fatal event fails once. From then on the node's case has it, until its remedy has been applied.
    for part, (code, remedy) in FATAL_EVENTS.items():
        found = [event for event in fatal if event.part is part]
        if found and not any(one.code == code and one.remedy for one in lasting):
            yield fail(code, f"the BMC has logged {_latest(found)}", remedy)
    yield from lasting
    yield LastReading(
        findings=tuple(lasting),
        marks=last.marks if reading.events is None else _with_marks(last.marks or (), events),
        was_empty=last.was_empty if reading.events is None else not events and (last.marks is None or last.was_empty),
        empty_for=min(last.empty_for + min(last.age, STARTING / 2), STARTING) if last.was_empty and not events else 0,
        hot=last.hot if reading.sensors is None else hot,
        has_failed=bool(fatal or any(one.remedy for one in lasting) or (reading.trouble and last.has_failed)),
    )


def _is_first_sight(fatal: Sequence[BmcEvent], reading: BmcReading, last: LastReading) -> bool:
    """Whether the fatal events may be older than the last reading, because that did not show the log."""
    if not last.was_empty:
        return last.marks is None
    if last.empty_for >= STARTING:
        return False
    longest = last.age + DAY
    times = [event.at for event in reading.events or () if event.at]
    if times and max(times) - min(times) > longest:  # That holds however wrong the BMC's clock is.
        return True
    return all(UNSET < (event.at or 0) < reading.at - longest for event in fatal)


def _judge_sensors(sensors: Sequence[Sensor], hot_before: Sequence[str]) -> Iterator[Finding]:
    """One finding for each code and remedy, with all of its sensors."""
    by_verdict: dict[tuple[str, Remedy | None], list[str]] = {}
    for sensor in sensors:
        words = f"{sensor.name} is {'critical' if sensor.severity is Severity.CRITICAL else 'degraded'}"
        said = by_verdict.setdefault(_verdict(sensor, hot_before), [])
        said.append(f"{words} ({sensor.reading})" if sensor.reading else words)
    for (code, remedy), said in by_verdict.items():
        yield fail(code, "; ".join(said), remedy) if remedy else warn(code, "; ".join(said))


def _verdict(sensor: Sensor, hot_before: Sequence[str]) -> tuple[str, Remedy | None]:
    if sensor.is_insufficient:
        return "insufficient", Remedy.FIX
    if sensor.severity is Severity.CRITICAL and sensor.part is Part.LEAK:
        return "leak", Remedy.REPLACE
    if sensor.severity is Severity.CRITICAL and sensor.name in hot_before:
        return "too-hot", Remedy.FIX
    return SENSOR_CODES.get(sensor.part, "sensor"), None


def _unrecovered(events: Sequence[BmcEvent]) -> list[BmcEvent]:
    """The warnings and errors that no recovery follows. A reset can end a fatal error, and it counts all the same."""
    ended = {event.text: n for n, event in enumerate(events) if event.ends}
    return [
        event
        for n, event in enumerate(events)
        if event.severity is not Severity.OK and (event.part in FATAL_EVENTS or ended.get(event.text, -1) < n)
    ]


def _mark(event: BmcEvent) -> int:
    """Ids start again and clocks are wrong, so an event is new if this has not been seen before."""
    return zlib.crc32(f"{event.id} {event.at} {event.text}".encode(errors="replace"))


def _with_marks(old: Sequence[int], events: Sequence[BmcEvent]) -> tuple[int, ...]:
    """Old marks stay, since a BMC that has just started can show an empty log for a while."""
    shown = dict.fromkeys(_mark(event) for event in events if event.severity is not Severity.OK)
    gone = [mark for mark in old if mark not in shown]
    return (*gone[-MOST_MARKS:], *shown)


def _latest(events: Sequence[BmcEvent]) -> str:
    """The last of the gravest."""
    event = next((one for one in reversed(events) if one.severity is Severity.CRITICAL), events[-1])
    return f'"{event.text}" and {len(events) - 1} more' if events[1:] else f'"{event.text}"'


def _summary(reading: BmcReading) -> str:
    parts = []
    if reading.sensors is not None:
        parts.append(f"{count(len(reading.sensors), 'sensor')} read")
    if reading.events is not None:
        parts.append(f"no {'open' if reading.is_saved else 'new'} fault among {count(len(reading.events), 'event')}")
    return ", ".join(parts)
