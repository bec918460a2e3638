"""Parses the output of perftest's bandwidth tests, such as `ib_write_bw`. They exit 0 however slow they were."""

import re

_UNIT = re.compile(r"BW average\[(Gb|MB|MiB)/sec\]")
_ROW = re.compile(r"^[ \t]*(\d{1,18})[ \t]+\d+[ \t]+[\d.]+[ \t]+(\d{1,9}\.\d+)[ \t]+\d+\.\d", re.MULTILINE)
_FAILED = re.compile(r"Failed status(?: \d{1,3}|-.{0,80}\(\d{1,3}\)):")
_MIB_IN_GIGABITS = 2**20 * 8 / 1e9


def parse_bandwidth(text: str) -> float | None:
    """The average at the largest size, in Gb/s. It is 0 if a transfer failed, and None if the test never began."""
    if _FAILED.search(text):
        return 0
    rows = [(int(size), float(average)) for size, average in _ROW.findall(text)]
    if not rows or not (unit := _UNIT.search(text)):
        return None
    return max(rows)[1] * (1 if unit[1] == "Gb" else _MIB_IN_GIGABITS)  # Older versions label MiB/s as MB/sec.
