"""A BMC's log and sensors as text, for a bundle and for `postmortem`."""

from smedic.parsers.bmc import BmcEvent, BmcReading
from smedic.report.document import stamp


def event_cells(event: BmcEvent) -> tuple[str, str, str]:
    return stamp(event.at) or "no date", "recovered" if event.ends else event.severity, event.text


def bundle_files(reading: BmcReading) -> dict[str, str]:
    files = {}
    if reading.events is not None:
        files["now/bmc-log.txt"] = "".join(f"{' | '.join((one.id, *event_cells(one)))}\n" for one in reading.events)
    if reading.sensors:
        rows = (f"{one.name} | {one.severity} | {one.reading}\n" for one in reading.sensors)
        files["now/bmc-sensors.txt"] = f"Power | {'off' if reading.is_off else 'on'}\n{''.join(rows)}"
    return files
