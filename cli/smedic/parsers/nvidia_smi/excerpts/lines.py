"""Lines of `nvidia-smi -q` or `-q -x`, as grep or a person has cut them out. Their indent may be gone."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from smedic.parsers.nvidia_smi.excerpts import ANY_VALUE, REASON, VOLATILE, Excerpt
from smedic.parsers.nvidia_smi.fields import ADDRESS, LOST, NEEDS_RESET, bus_id, path_of

_BLOCKS = {
    "remapped_rows": "remapped_row_corr remapped_row_unc remapped_row_pending remapped_row_failure",
    "retired_pages": "pending_blacklist pending_retirement",
    "ecc_errors": "channel_repair_pending tpc_repair_pending unrepairable_memory",
    "ecc_errors/aggregate": "sram_threshold_exceeded",
    "gpu_reset_status": "reset_required drain_and_reset_recommended",
    "temperature": "gpu_temp gpu_temp_slow_threshold gpu_temp_tlimit gpu_temp_slow_tlimit_threshold",
    "fabric/health": "route_unhealthy incorrect_configuration",
}
_PATHS = {tag: f"{block}/{tag}" for block, tags in _BLOCKS.items() for tag in tags.split()}
_PATHS |= {"gpu_recovery_action": "gpu_recovery_action"}
_PATHS |= {tag: f"retired_pages/{tag}" for tag in map(path_of, ("Single Bit ECC", "Double Bit ECC"))}
"""Of the tags that need no heading to be understood."""
_COUNTERS = ("sram_uncorrectable", "sram_uncorrectable_parity", "sram_uncorrectable_secded", "dram_uncorrectable")
_SLOWDOWN = re.compile(r"clocks_(?:event|throttle)_reason_(hw_\w*slowdown|sw_thermal_slowdown)")
_FABRIC_STATES = ("Completed", "In Progress", "Not Started")
_PERIODS = ("volatile", "aggregate")
_GAP = "--"
FEWEST_ON_A_BOARD = 4

_LINE_NUMBER = re.compile(r"^(?:[\w./-]{1,80}\.(?:txt|log|out|xml)[:-])?(?:\d{1,7}[:-])?(?=\s|GPU )")
_GPU = re.compile(rf'GPU ({ADDRESS})|<gpu id="({ADDRESS})">')
_ECHOED_INDEX = re.compile(r"[-=#* ]{0,40}GPU ?(\d{1,3})[-=#*: ]{0,40}")
_UNIQ_COUNT = re.compile(r"^ {0,7}\d{1,7} {1,20}(?=[A-Z][\w .-]{1,60} : )", re.MULTILINE)
_VALUE = re.compile(r"([A-Z][\w .-]{1,50}?)( {0,60}): (.*)")
_ELEMENT = re.compile(r"<(\w{1,80})>([^<]*)</\w+>")
_HEADING = re.compile(r"([A-Z][\w ]{1,50})|<(\w{1,80})>")


@dataclass(frozen=True)
class _Line:
    tag: str
    value: str | None = None
    """None for a heading."""
    address: str | None = None
    index: int | None = None
    """What a loop over the GPUs has echoed before each."""
    padding: int | None = None
    """The blanks before its colon. None in XML."""


@dataclass
class _Block:
    address: str | None = None
    index: int | None = None
    values: dict[str, str] = field(default_factory=dict)


def read(text: str, *, has_gaps: bool) -> Iterator[Excerpt]:
    text, folded = _UNIQ_COUNT.subn("", text)
    lines = [line for line in map(_parse, text.split("\n")) if line]
    blocks = _blocks(lines)
    indices = [block.index for block in blocks]
    if all(index is None for index in indices) and not has_gaps and not folded:
        indices = _places(blocks, attached=next((line.value for line in lines if line.tag == "attached_gpus"), None))
    for block, index in zip(blocks, indices, strict=True):
        if block.values:
            yield Excerpt.of(block.values, index, block.address)


def _places(blocks: Sequence[_Block], attached: str | None) -> list[int | None]:
    """Take each GPU's place among the others as its index, if the paste seems to have them all."""
    addresses = [block.address for block in blocks if block.address]
    if len(addresses) == len(blocks):
        by_address = {address: place for place, address in enumerate(sorted(set(addresses)))}
        places = [by_address[address] for address in addresses]
    else:
        places = list(range(len(blocks)))
    listed = len(set(places))
    # The lines of a few GPUs that all say the same were probably picked for that, and the others left out.
    is_complete = listed >= FEWEST_ON_A_BOARD or (listed > 1 and any(one.values != blocks[0].values for one in blocks))
    has_all = attached == str(listed) if attached else is_complete
    return [place if has_all else None for place in places]


def _parse(line: str) -> _Line | None:
    line = _LINE_NUMBER.sub("", line).expandtabs().strip()
    if line == _GAP:
        return _Line(_GAP)
    if gpu := _GPU.fullmatch(line):
        return _Line("gpu", address=bus_id(gpu[1] or gpu[2]))
    if echoed := _ECHOED_INDEX.fullmatch(line):
        return _Line("gpu", index=int(echoed[1]))
    if value := _VALUE.fullmatch(line):
        return _Line(path_of(value[1]), value[3], padding=len(value[2]))
    if element := _ELEMENT.fullmatch(line):
        return _Line(element[1], element[2])
    heading = _HEADING.fullmatch(line)
    return _Line(heading[2] or path_of(heading[1])) if heading else None


def _blocks(lines: Sequence[_Line]) -> list[_Block]:
    """Group the lines by GPU. Where no heading begins the next GPU, a value that is repeated does."""
    blocks: list[_Block] = []
    for line, path in _with_paths(lines):
        if line.address and blocks and not blocks[-1].address and not blocks[-1].values:
            blocks[-1].address = line.address
        elif line.address or line.index is not None:
            blocks.append(_Block(line.address, line.index))
        elif path and line.value:
            if not blocks or (path in blocks[-1].values and path != ANY_VALUE and not blocks[-1].address):
                blocks.append(_Block())
            blocks[-1].values.setdefault(path, line.value)
    return blocks


def _with_paths(lines: Sequence[_Line]) -> Iterator[tuple[_Line, str | None]]:
    periods = _periods(lines)
    heading = previous = ""
    for place, line in enumerate(lines):
        path = None
        if line.value is None:
            heading = line.tag
        elif place in periods:
            path = f"{periods[place]}/{line.tag}"
        elif line.tag in ("device_memory", "total") and heading == "double_bit" and _is_volatile(lines, place):
            path = f"{VOLATILE}/double_bit/{line.tag}"
        elif not _is_foreign(line, heading):
            path = _path(line.tag, line.value, heading, previous)
        previous = path or ""
        yield line, path


def _is_foreign(line: _Line, heading: str) -> bool:
    """Whether a `State` or `Pending` line is a ticket's or a job's. Without a heading, only the padding tells."""
    if line.tag == "state" and heading != "fabric":
        return line.padding in (0, 1)
    return line.tag == "pending" and heading not in ("remapped_rows", "retired_pages") and line.padding == 0


def _path(tag: str, value: str, heading: str, previous: str) -> str | None:
    if tag in _PATHS:
        return _PATHS[tag]
    if tag in ("correctable_error", "uncorrectable_error"):
        return f"remapped_rows/{tag}"
    # MIG and ECC have a pending mode too, which is Enabled or Disabled.
    if tag == "pending" and value in ("Yes", "No"):
        return _PATHS["pending_retirement" if heading == "retired_pages" else "remapped_row_pending"]
    # The same labels come again with the time for which each has applied.
    if (slowdown := _SLOWDOWN.fullmatch(tag)) and value.endswith("Active"):
        return f"{REASON}{slowdown[1]}"
    if (tag == "state" and value in _FABRIC_STATES) or (tag == "status" and previous == "fabric/state"):
        return f"fabric/{tag}"
    if tag in ("summary", "bandwidth") and heading == "health":
        return f"fabric/health/{tag}"
    return ANY_VALUE if value in (LOST, NEEDS_RESET) else None


def _is_volatile(lines: Sequence[_Line], place: int) -> bool:
    """Whether it is the first of its name under `Volatile` and `Double Bit`, where GPUs up to Volta count."""
    landmarks = (*_PERIODS, _GAP, "gpu", "double_bit", lines[place].tag)
    above = [line.tag for line in reversed(lines[max(place - 25, 0) : place]) if line.tag in landmarks]
    return above[:2] == ["double_bit", "volatile"] or above[:3] == ["double_bit", lines[place].tag, "volatile"]


def _periods(lines: Sequence[_Line]) -> dict[int, str]:
    """Map each counter's line to its block. nvidia-smi prints the volatile count first, and then the lifetime one.

    A counter whose block is in doubt is taken as a lifetime count, which fails no GPU.
    """
    has_headings = any(line.tag in _PERIODS for line in lines)
    starts_volatile = not has_headings and _come_in_pairs(lines)
    periods: dict[int, str] = {}
    heading, alternates, unplaced = None, starts_volatile, list[int]()
    seen = defaultdict[str, int](int)
    for place, line in enumerate(lines):
        if line.tag in _PERIODS or (has_headings and line.tag in (_GAP, "gpu")):
            if line.tag == "aggregate":
                periods |= dict.fromkeys(unplaced, VOLATILE)
            heading, alternates, unplaced = line.tag, line.tag in _PERIODS, []
            seen.clear()
        elif line.tag in _COUNTERS and line.value:
            is_volatile = alternates and (heading != "aggregate") == (seen[line.tag] % 2 == 0)
            periods[place] = VOLATILE if is_volatile else "ecc_errors/aggregate"
            if not alternates:
                unplaced.append(place)
            seen[line.tag] += 1
    return periods


def _come_in_pairs(lines: Sequence[_Line]) -> bool:
    """Whether all lines of each counter are there. `grep -v ': 0'` would have left no zero."""
    series = [[line.value or "" for line in lines if line.tag == tag] for tag in _COUNTERS]
    if all(line.value != "0" for line in lines) or any(len(values) % 2 for values in series):
        return False
    pairs = (pair for values in series for pair in zip(values[::2], values[1::2], strict=True))
    return all((len(volatile), volatile) <= (len(lifetime), lifetime) for volatile, lifetime in pairs)
