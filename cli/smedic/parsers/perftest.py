"""Parses the output of perftest's bandwidth tests, such as `ib_write_bw`. They exit 0 however slow they were."""

import re
from dataclasses import dataclass

_UNIT = re.compile(r"BW average\[(Gb|MB|MiB)/sec\]")
_ROW = re.compile(r"^[ \t]*(\d{1,18})[ \t]+\d+[ \t]+[\d.]+[ \t]+(\d{1,9}\.\d+)[ \t]+\d+\.\d", re.MULTILINE)
_FAILED = re.compile(r"Failed status(?: (\d{1,3}):|-.{0,80}\((\d{1,3})\):)")
_MIB_IN_GIGABITS = 2**20 * 8 / 1e9


@dataclass(frozen=True)
class RdmaRun:
    gigabits: float | None
    """The average at the largest size, in Gb/s. None if there is no row."""
    failed_status: int | None
    """That of a transfer that failed, such as 12 where the retries ran out. A test that never began has none."""


def parse_bandwidth(text: str) -> RdmaRun:
    """Older versions label MiB/s as MB/sec."""
    unit, failed = _UNIT.search(text), _FAILED.search(text)
    rows = [(int(size), float(average)) for size, average in _ROW.findall(text)]
    gigabits = None
    if unit and rows:
        gigabits = max(rows)[1] * (1 if unit[1] == "Gb" else _MIB_IN_GIGABITS)
    return RdmaRun(gigabits, int(failed[1] or failed[2]) if failed else None)
