"""Takes the names of processes out of nvidia-smi's output, so that no verdict depends on one.

Users choose these names, and nvidia-smi does not escape them: a name can close its element, or imitate a whole GPU.
But it can only add text. So where no more GPUs begin than the head of the report counts, each beginning is real, and
so are the first start of a name after it and the last end of one before the next. All between these two goes.
"""

import re
from dataclasses import dataclass

from smedic.formats.nvidia_smi.text import GPU

DOUBT = "<too_many_gpus/>"
"""Stands in place of the names where one of them may imitate a GPU."""


@dataclass(frozen=True)
class _Layout:
    attached: str
    gpu: str
    start: str
    end: str


_XML = _Layout(r"<attached_gpus>(\d{1,4})<", '<gpu id="', "<process_name>", "</process_name>")
_TEXT = _Layout(
    r"Attached GPUs +: (\d{1,4})\b", rf"^[^\S\n]*{GPU}[^\S\n]*$", r"Type +: \S{1,5}\s+Name +:", "Used GPU Memory"
)
_PID = re.compile(r"<pid>\d{1,10}</pid>")
# The table of plain nvidia-smi cuts a name to its column.
_TABLE_ROW = re.compile(r"\| +\d{1,3} +(?:(?:N/A|\d+) +){1,3}[CGM+]{1,5} (?s:.{0,80})(?:MiB|N/A) {1,2}\|")


def without_names(text: str) -> str:
    starts = {layout: start.start() for layout in (_XML, _TEXT) if (start := re.search(layout.start, text))}
    # A name in one layout can imitate a name in the other, but not come before itself.
    for layout in sorted(starts, key=starts.__getitem__):
        head, *gpus = re.split(f"(?={layout.gpu})", text, flags=re.MULTILINE)
        attached = re.search(layout.attached, head)
        if attached and len(gpus) <= int(attached[1]):
            text = "".join(_cut(part, layout) for part in (head, *gpus))
        else:
            text = _cut(text, layout, DOUBT)
    return _TABLE_ROW.sub("", text)


def _cut(text: str, layout: _Layout, mark: str = "") -> str:
    if not (start := re.search(layout.start, text)):
        return text
    names, found, rest = text[start.start() :].rpartition(layout.end)
    if not found:
        rest = "".join(rest.partition("\n")[1:])
    pids = (f"</process_info><process_info>{pid}" for pid in _PID.findall(names) if layout is _XML)
    return "".join([text[: start.start()], mark, *pids, rest])
