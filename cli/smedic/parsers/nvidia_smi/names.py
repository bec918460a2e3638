"""Takes the names of processes out of nvidia-smi's output, so that no verdict depends on one.

Users choose these names, and nvidia-smi does not escape them: a name can close its element, or imitate a whole GPU.
But a name can only add text. So if the report has no more GPU headings than its head counts, every heading is real.
Within one GPU, everything from the start of the first name to the end of the last is then removed.

If there are more headings, the real ones are those that fit together: as many as counted, in the order of the bus, each
with the sections that every GPU has, and with all the other headings inside names.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from smedic.parsers.nvidia_smi.fields import ADDRESS, GPU, LOST, NEEDS_RESET, QUERY_FAILED

AMBIGUOUS = "<too_many_gpus/>"
"""Replaces the names where the real GPUs cannot be told from imitations."""
MAX_CANDIDATES = 128


@dataclass(frozen=True)
class _Layout:
    attached: str
    gpu: str
    start: str
    end: str
    close: str
    """It comes after a GPU's last name."""
    sections: tuple[str, ...]
    """Those of them that the first GPU has, every GPU has."""


_XML = _Layout(
    attached=r"<attached_gpus>(\d{1,4})<",
    gpu='<gpu id="',
    start="<process_name>",
    end="</process_name>",
    close="</gpu>",
    sections=("<product_name", "<pci>", "<fb_memory_usage>", "<ecc_errors>", "<temperature>"),
)
_TEXT = _Layout(
    attached=r"Attached GPUs +: (\d{1,4})\b",
    gpu=rf"^[^\S\n]*{GPU}[^\S\n]*$",
    start=r"Type +: \S{1,5}\s+Name +:",
    end="Used GPU Memory",
    close="",
    sections=("Product Name", "Bus Id", "FB Memory Usage", "ECC Errors", "Temperature"),
)
_ADDRESS = re.compile(rf'\s*(?:<gpu id="|GPU )({ADDRESS})')
_PID = re.compile(r"<pid>\d{1,10}</pid>")
# The table of plain nvidia-smi cuts a name to its column.
_TABLE_ROW = re.compile(r"\| +\d{1,3} +(?:(?:N/A|\d+) +){1,3}[CGM+]{1,5} (?s:.{0,80})(?:MiB|N/A) {1,2}\|")


def without_names(text: str) -> str:
    starts = {layout: start.start() for layout in (_XML, _TEXT) if (start := re.search(layout.start, text))}
    # A name in XML can imitate a name in plain text, and the reverse. The one that starts first is real.
    for layout in sorted(starts, key=starts.__getitem__):
        head, *gpus = re.split(f"(?={layout.gpu})", text, flags=re.MULTILINE)
        attached = re.search(layout.attached, head)
        if attached and (real := _real_gpus(gpus, int(attached[1]), layout)) is not None:
            text = "".join(_cut(part, layout) for part in (head, *real))
        else:
            text = _cut(text, layout, AMBIGUOUS)
    return _TABLE_ROW.sub("", text)


def _real_gpus(parts: list[str], count: int, layout: _Layout) -> list[str] | None:
    """Joins the parts that begin inside a name to their GPU. None unless that can be done in exactly one way."""
    if len(parts) <= count:
        return _with_addresses(parts, layout)
    bodies = [re.split(layout.start, part, maxsplit=1)[0] for part in parts]
    sections = [section for section in layout.sections if section in bodies[0]]
    addresses = {
        place: address[1].upper()
        for place, body in enumerate(bodies)
        if (address := _ADDRESS.match(body)) and _is_whole(body, sections)
    }
    has_second_report = any(re.search(layout.attached, parts[place - 1]) for place in addresses if place)
    if 0 not in addresses or len(addresses) > MAX_CANDIDATES or has_second_report:
        return None
    closes = [layout.end in part and layout.close in part.rpartition(layout.end)[2] for part in parts]

    def can_span(first: int, after: int) -> bool:
        has_name = bodies[first] != parts[first]
        return closes[after - 1] if has_name else after == first + 1

    @cache
    def readings(first: int, left: int) -> list[tuple[int, ...]]:
        """Up to two ways in which `left` GPUs begin from this part on. Ways that say the same count as one."""
        if left <= 1:
            return [(first,)] if can_span(first, len(parts)) else []
        found = {
            tuple(bodies[place] for place in rest): (first, *rest)
            for after in addresses
            if after > first and addresses[after] > addresses[first] and can_span(first, after)
            for rest in readings(after, left - 1)
        }
        return list(found.values())[:2]

    if len(ways := readings(0, count)) != 1:
        return None
    return ["".join(parts[first:after]) for first, after in pairwise([*ways[0], len(parts)])]


def _with_addresses(parts: list[str], layout: _Layout) -> list[str]:
    """Join each part that has no address to the name before it. This also works for a report of only some GPUs."""
    gpus: list[str] = []
    for part in parts:
        if gpus and not _ADDRESS.match(part) and re.search(layout.start, gpus[-1]):
            gpus[-1] += part
        else:
            gpus.append(part)
    return gpus


def _is_whole(body: str, sections: list[str]) -> bool:
    """Whether it has all the sections, or the error that a GPU which does not answer shows in their place."""
    return all(one in body for one in sections) or any(error in body for error in (LOST, NEEDS_RESET, QUERY_FAILED))


def _cut(text: str, layout: _Layout, mark: str = "") -> str:
    if not (start := re.search(layout.start, text)):
        return text
    names, found, rest = text[start.start() :].rpartition(layout.end)
    if not found:
        rest = "".join(rest.partition("\n")[1:])
    pids = (f"</process_info><process_info>{pid}" for pid in _PID.findall(names) if layout is _XML)
    return "".join([text[: start.start()], mark, *pids, rest])
