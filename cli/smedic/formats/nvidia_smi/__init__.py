"""`nvidia-smi -q -x`."""

import re
from dataclasses import dataclass
from itertools import count
from xml.etree import ElementTree

from smedic.formats.nvidia_smi.errors import EXIT_CODES, LOOKS_LIKE_ERROR, DriverError, LostGpu, read_errors
from smedic.formats.nvidia_smi.gpus import Gpu, read_gpu
from smedic.probes import Output, Unreadable, not_understood, probe

OPEN, CLOSE = "<nvidia_smi_log>", "</nvidia_smi_log>"

# Users choose the names of their processes, so no verdict may depend on one.
_PROCESS_NAME = re.compile(r"<process_name>.*?(?:</process_name>|\Z)", re.DOTALL)


@dataclass(frozen=True)
class NvidiaSmi:
    driver: str | None
    gpus: tuple[Gpu, ...]
    """Those that answer."""
    lost: tuple[LostGpu, ...]
    error: DriverError | None


@probe(
    "nvidia-smi",
    "nvidia-smi -q -x",
    tools=("nvidia-smi",),
    needs_gpu=True,
    required=True,
    looks_like=rf"</?nvidia_smi_log|{LOOKS_LIKE_ERROR}",
    trim="/^[[:space:]]*<supported_graphics_clock>/d",
)
def parse(output: Output) -> NvidiaSmi:
    text = _PROCESS_NAME.sub("", output.stdout)
    error, lost = read_errors(f"{text}\n{output.stderr}")
    if not error and not lost:
        error = EXIT_CODES.get(output.exit_code)
    try:
        root = _document(text, output)
    except Unreadable:
        if error or lost:
            return NvidiaSmi(None, (), lost, error)
        raise
    elements = root.findall("gpu")
    if not error and not lost:
        if output.exit_code:
            raise Unreadable("failed after printing its report")
        if not elements:
            raise Unreadable("printed a report that has no GPU")

    gpus = [read_gpu(element, index) for element, index in zip(elements, _indices(elements, lost), strict=False)]
    lost += tuple(LostGpu(gpu.index, gpu.bus_id, "GPU is lost") for gpu in gpus if gpu.lost)
    driver = re.match(r"[\d.]+", root.findtext("driver_version", "").strip())
    return NvidiaSmi(driver[0] if driver else None, tuple(gpu for gpu in gpus if not gpu.lost), lost, error)


def _document(text: str, output: Output) -> ElementTree.Element:
    start, end = text.find(OPEN), text.find(CLOSE)
    if start < 0 and end < 0:
        raise not_understood(output)
    if start < 0 or end < start:
        raise Unreadable("output is cut off")
    if OPEN in text[end:]:
        raise Unreadable("output holds several reports; give one for each node")
    try:
        # Starting at the root leaves out stray text and the DOCTYPE, and with it any entity.
        return ElementTree.fromstring(text[start : end + len(CLOSE)])
    except ElementTree.ParseError as error:
        raise Unreadable(f"printed broken XML: {error}") from None


def _indices(elements: list[ElementTree.Element], lost: tuple[LostGpu, ...]) -> list[int]:
    """The report has no indices. They follow the order of the bus, and a lost GPU keeps its own."""
    listed = [element.get("id", "").upper()[-12:] for element in elements]
    absent = [gpu for gpu in lost if gpu.bus_id not in listed]
    order = sorted(listed + [gpu.bus_id for gpu in absent])
    taken = {order.index(gpu.bus_id) if gpu.index is None else gpu.index for gpu in absent}
    free = (index for index in count() if index not in taken)
    return [next(free) for _ in elements]
