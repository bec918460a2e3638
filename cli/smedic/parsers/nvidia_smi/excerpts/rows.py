"""Pasted rows: `--query-gpu` and `--query-remapped-rows` as CSV, and the table of plain `nvidia-smi`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from smedic.model.probes import MAX_DIGITS
from smedic.parsers.nvidia_smi.excerpts import ANY_VALUE, REASON, VOLATILE, Excerpt
from smedic.parsers.nvidia_smi.fields import ADDRESS, LOST, NEEDS_RESET, QUERY_FAILED, bus_id

_UNCORRECTED = "ecc.errors.uncorrected.volatile"
_SLOWDOWNS = {
    "hw_slowdown": 0x8,
    "sw_thermal_slowdown": 0x20,
    "hw_thermal_slowdown": 0x40,
    "hw_power_brake_slowdown": 0x80,
}
"""With their bits in `clocks_event_reasons.active`."""
_ACTIVE = "clocks_event_reasons.active"
_HEALTH = ("summary", "bandwidth", "route_unhealthy", "route_recovery_in_progress", "incorrect_configuration")
_PATHS = {
    "gpu_recovery_action": "gpu_recovery_action",
    "reset_status.reset_required": "gpu_reset_status/reset_required",
    "reset_status.drain_and_reset_recommended": "gpu_reset_status/drain_and_reset_recommended",
    "ecc.mode.current": "ecc_mode/current_ecc",
    "ecc.errors.uncorrected.aggregate.sram.thresholdExceeded": "ecc_errors/aggregate/sram_threshold_exceeded",
    "retired_pages.pending": "retired_pages/pending_retirement",
    **dict.fromkeys(
        ("retired_pages.single_bit_ecc.count", "retired_pages.sbe"),
        "retired_pages/multiple_single_bit_retirement/retired_count",
    ),
    **dict.fromkeys(
        ("retired_pages.double_bit.count", "retired_pages.dbe"), "retired_pages/double_bit_retirement/retired_count"
    ),
    "remapped_rows.pending": "remapped_rows/remapped_row_pending",
    "remapped_rows.failure": "remapped_rows/remapped_row_failure",
    "temperature.gpu": "temperature/gpu_temp",
    "fabric.state": "fabric/state",
    "fabric.status": "fabric/status",
    **{f"fabric.health.{name}": f"fabric/health/{name}" for name in _HEALTH},
    **{f"clocks_event_reasons.{name}": f"{REASON}{name}" for name in _SLOWDOWNS},
}
_BUS_IDS, _OTHER_IDS = ("pci.bus_id", "gpu_bus_id"), ("uuid", "gpu_uuid", "serial", "gpu_serial")

_FIELD = r"[a-z][\w.]{0,80}(?: \[[^\],]{1,9}\])?"
_HEADER = re.compile(rf"{_FIELD}(?:, ?{_FIELD}){{0,400}}")
_COMMAND = re.compile(r"--query-(?:gpu|remapped-rows)[= ][\"']?([\w.,]+)")
_ACTION = re.compile(r"None|Reset|Reboot|Drain P2P|Drain and Reset|Recover IMEX Domain")
_LONE_VALUE = re.compile(rf"[\d.]+|0x\w+|\[.*\]|N/A|Yes|No|(Not )?Active|(En|Dis)abled|{_ACTION.pattern}")
"""A row of a table with one column, where no comma tells it from other text that was pasted after it."""
_ERRORS = (f"[{LOST}]", f"[{NEEDS_RESET}]")
_OF_A_GPU = re.compile(rf"\d{{1,3}}|{ADDRESS}|GPU-[\w-]+|(?:NVIDIA|Tesla|Quadro) .*")
_LIKELY_INDEX = re.compile(r"\d|1[0-5]")
_INTERRUPTION = re.compile(r"\[?(?:\.{3,}|…)\]?|WARNING: .*|Unable to determine the device handle .*")
_UNNUMBERED = "unknown"
"""The index of a row whose place says nothing, because other rows may be missing."""

Row = dict[str, str]
ERROR = "ERR!"

# A mail may wrap a row anywhere. `grep -n` puts a number between two.
_NEXT_ROW = r"\s{1,80}(?:\d{1,5}[:-])?\|"
_FIRST = (
    r"\|\s{0,9}(?P<index>\d{1,3})\s[^|]{1,60}\|"
    rf"\s{{0,9}}(?P<address>{ADDRESS})[^|]{{0,20}}\|(?P<ecc>[^|]{{1,30}})\|"
)
_SECOND = (
    r"\s{0,9}(?P<fan>N/A|ERR!|\d{1,3}%)\s{0,9}(?P<temperature>N/A|ERR!|-?[\d.]{1,6}C)\s{1,9}(?P<state>N/A|ERR!|P\d\d?)"
    r"(?P<power>[^|]{1,40})\|(?P<memory>[^|]{1,40})\|(?P<use>[^|]{1,30})\|"
)
_THIRD = r"\s{0,60}\|\s{0,40}\|(?P<mig>[^|]{1,30})\|"
_GPU = re.compile(rf"{_FIRST}(?:{_NEXT_ROW}{_SECOND}(?:{_NEXT_ROW}{_THIRD})?)?")
_SECOND_ALONE = re.compile(rf"\|{_SECOND}")
_MIG_DEVICE = re.compile(
    r"\| {1,4}(\d{1,3})(?: {1,5}\d{1,3}){3} {1,5}\|[^|\n]{1,40}MiB {0,9}\| {0,3}\d{1,3} {1,9}(\d{1,9}) {0,2}\|"
)

_VITAL = {
    "ecc": "ECC errors",
    "temperature": "temperature",
    "state": "performance state",
    "memory": "memory use",
    "use": "utilisation",
    "mig": "MIG mode",
}
"""The cells in which `ERR!` is a fault. A working GPU can show it for its fan, its power or its name."""


def read_csv(text: str) -> Iterator[Excerpt]:
    for rows in (list(table) for names, table in groupby(_rows(text), key=tuple) if names):
        for row, index in zip(rows, _indices(rows), strict=True):
            yield Excerpt.of(_values(row), index, _address(row))


def _rows(text: str) -> Iterator[Row]:
    """Yield each row by the column names of the header or of the pasted command. An empty row separates tables."""
    names: Sequence[str] = ()
    defaults: Row = {}
    lines = [line.strip() for line in text.split("\n")]
    has_actions = "None" in lines
    for line in lines:
        cells = [cell.strip() for cell in line.split(",")]
        if header := _header(line):
            names, defaults = header, {}
            yield {}
        elif names and _INTERRUPTION.fullmatch(line):
            defaults = {"index": _UNNUMBERED}
        elif len(cells) == len(names) and (len(names) > 1 or _LONE_VALUE.fullmatch(line)):
            yield defaults | dict(zip(names, cells, strict=True))
        else:
            names = ()
            may_stand_alone = line in _ERRORS or (has_actions and bool(_ACTION.fullmatch(line)))
            if row := _without_a_header(cells, may_stand_alone=may_stand_alone):
                yield row


def _header(line: str) -> list[str]:
    command = _COMMAND.search(line)
    if not command and not _HEADER.fullmatch(line):
        return []
    fields = (command[1] if command else line).replace("throttle_reasons", "event_reasons").split(",")
    names = [field.strip().partition(" ")[0] for field in fields]
    is_known = any(name in (*_PATHS, _ACTIVE, *_BUS_IDS, "index") or name.startswith(_UNCORRECTED) for name in names)
    return names if is_known else []


def _without_a_header(cells: Sequence[str], *, may_stand_alone: bool) -> Row:
    """Read a row that has no header. Only a recovery action or an error can be recognised there."""
    actions = sorted(filter(_ACTION.fullmatch, cells), key=lambda action: action == "None")
    error = next((cell for cell in cells if cell in _ERRORS), None)
    is_a_row = may_stand_alone or (len(cells) > 1 and (error or any(map(_OF_A_GPU.fullmatch, cells))))
    if not is_a_row or not (actions or error):
        return {}
    address = next((cell for cell in cells if re.fullmatch(ADDRESS, cell)), "")
    row = {"index": "", "pci.bus_id": address, "gpu_recovery_action": error or actions[0]}
    if _LIKELY_INDEX.fullmatch(cells[0]):
        row["index"] = cells[0]
    elif error:  # The healthy rows around it may have no action, and then were not recognised.
        row["index"] = _UNNUMBERED
    return row


def _address(row: Row) -> str | None:
    return next((bus_id(row[name]) for name in _BUS_IDS if re.fullmatch(ADDRESS, row.get(name, ""))), None)


def _indices(rows: Sequence[Row]) -> list[int | None]:
    """The index of each row's GPU: from its column, or else by the row's place. `--loop` repeats the GPUs."""
    keys = [_address(row) or next(filter(None, map(row.get, _OTHER_IDS)), place) for place, row in enumerate(rows)]
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    is_a_series = isinstance(keys[0], int) and "timestamp" in rows[0]
    has_gaps = any(row.get("index") == _UNNUMBERED for row in rows)
    indices: list[int | None] = []
    for row, key in zip(rows, keys, strict=True):
        if index := row.get("index"):
            indices.append(int(index) if index.isdecimal() and len(index) <= 3 else None)
        else:
            indices.append(places[key] if len(places) > 1 and not (is_a_series or has_gaps) else None)
    return indices


def _values(row: Row) -> dict[str, str]:
    values = {_PATHS[name]: cell for name, cell in row.items() if name in _PATHS}
    # The flags of remapped rows are numbers in some drivers.
    for name in ("remapped_rows.pending", "remapped_rows.failure"):
        if row.get(name) in ("0", "1"):
            values[_PATHS[name]] = "Yes" if row[name] == "1" else "No"
    if re.fullmatch(r"0x[0-9a-fA-F]{1,16}", mask := row.get(_ACTIVE, "")):
        values |= {f"{REASON}{name}": "Active" for name, bit in _SLOWDOWNS.items() if int(mask, 16) & bit}
    if error := next((cell for cell in row.values() if cell in _ERRORS), None):
        values[ANY_VALUE] = error
    return values | _uncorrected(row)


def _uncorrected(row: Row) -> dict[str, str]:
    """Count SRAM and DRAM errors from columns that overlap: `total` includes all others, and `sram` two kinds."""
    cells = {name.removeprefix(f"{_UNCORRECTED}."): cell for name, cell in row.items() if name.startswith(_UNCORRECTED)}
    counts = {name: int(cell) for name, cell in cells.items() if cell.isdecimal() and len(cell) <= MAX_DIGITS}
    sram = max(counts.get("sram", 0), counts.get("sram.parity", 0) + counts.get("sram.secded", 0))
    others = (count - sram if name == "total" else count for name, count in counts.items() if "sram" not in name)
    values = {f"{VOLATILE}/sram_uncorrectable": str(sram), f"{VOLATILE}/dram_uncorrectable": str(max([0, *others]))}
    if f"[{QUERY_FAILED}]" in cells.values():
        values[f"{VOLATILE}/double_bit"] = QUERY_FAILED
    return values


def read_table(text: str) -> Iterator[Excerpt]:
    """A GPU has two rows of three cells, and from driver 450 on a third."""
    for rows in (*_GPU.finditer(text), *_SECOND_ALONE.finditer(_GPU.sub("", text))):
        yield _excerpt({name: cell.strip() for name, cell in rows.groupdict("").items()})
    for index, errors in _MIG_DEVICE.findall(text):
        yield Excerpt.of({f"{VOLATILE}/sram_uncorrectable": errors}, int(index), None)


def _excerpt(cells: dict[str, str]) -> Excerpt:
    # A star marks a change of the ECC mode that waits for a reboot.
    ecc, index = cells.get("ecc", "").rstrip("*"), cells.get("index")
    values = {f"{VOLATILE}/double_bit/total": ecc} if ecc.isdecimal() else {}
    excerpt = Excerpt.of(values, int(index) if index else None, cells.get("address"))
    failed = tuple(words for name, words in _VITAL.items() if ERROR in cells.get(name, ""))
    sensors = " and ".join(name for name in ("fan", "power") if ERROR in cells.get(name, ""))
    gpu = replace(excerpt.gpu, failed_queries=failed, unreadable=f"'{ERROR}' for its {sensors}" if sensors else None)
    return replace(excerpt, gpu=gpu)
