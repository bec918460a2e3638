"""What the parsers of nvidia-smi share: the values in a `<gpu>` element, and what it prints in their place.

The plain text of `nvidia-smi -q` is turned into the elements of `-q -x`, so that one reader serves both.
"""

import re
from functools import partial
from xml.etree.ElementTree import Element, SubElement

from smedic.model.probes import MAX_DIGITS, SEVERAL_REPORTS, Unreadable, probe

LOST, NEEDS_RESET, QUERY_FAILED = "GPU is lost", "GPU requires reset", "Unknown Error"
MAX_GPUS = 256
ADDRESS = r"[0-9A-Fa-f]{4,8}:\w\w:\w\w\.\d"
_ERRORS = {LOST, NEEDS_RESET, QUERY_FAILED}
_DEGREES = re.compile(r"(-?\d{1,4}(?:\.\d{1,9})?)(?: C)?")
"""From driver 620 on they have decimals."""
_WATTS = re.compile(r"(\d{1,6}(?:\.\d{1,9})?) W")
_PADDING = " \t\r\n[]"
_NOT_DATA = {"", "N/A", "Not Supported", "Insufficient Permissions", "Requested functionality has been deprecated"}
_FLAGS = dict.fromkeys(["Yes", "True", "Enabled", "Active"], True)
_FLAGS |= dict.fromkeys(["No", "False", "Disabled", "Not Active"], False)

smi_probe = partial(probe, tools=("nvidia-smi",), needs_gpu=True, required=True)
PLAIN_REPORT = r"=NVSMI LOG="
GPU = f"GPU {ADDRESS}"

_GPU = re.compile(GPU)
_REASON = "clocks_event_reason_"
_TAGS = {
    "Attached GPUs": "attached_gpus",
    "Serial Number": "serial",
    "GPU UUID": "uuid",
    "GPU C2C Mode": "c2c_mode",
    "MIG Mode/Current": "current_mig",
    "MIG Mode/Pending": "pending_mig",
    "MIG Device": "mig_devices/mig_device",
    "MIG Device/ECC Errors": "ecc_error_count",
    "ECC Mode/Current": "current_ecc",
    "ECC Mode/Pending": "pending_ecc",
    "SRAM Uncorrectable SEC-DED": "sram_uncorrectable_secded",
    "Single Bit ECC": "multiple_single_bit_retirement/retired_count",
    "Double Bit ECC": "double_bit_retirement/retired_count",
    "Pending Page Blacklist": "pending_blacklist",
    "Retired Pages/Pending": "pending_retirement",
    "Remapped Rows/Correctable Error": "remapped_row_corr",
    "Remapped Rows/Uncorrectable Error": "remapped_row_unc",
    "Remapped Rows/Pending": "remapped_row_pending",
    "Remapping Failure Occurred": "remapped_row_failure",
    "GPU Link Info": "pci_gpu_link_info",
    "Link Width": "link_widths",
    "Link Width/Current": "current_link_width",
    "PCIe Generation": "pcie_gen",
    "PCIe Generation/Current": "current_link_gen",
    "Replays Since Reset": "replay_counter",
    "Utilization/GPU": "gpu_util",
    "Utilization/Memory": "memory_util",
    "Clocks/SM": "sm_clock",
    "Clocks/Memory": "mem_clock",
    "Max Clocks/SM": "sm_clock",
    "Instantaneous Power Draw": "instant_power_draw",
    "Clocks Throttle Reasons": "clocks_event_reasons",
    "HW Slowdown": f"{_REASON}hw_slowdown",
    "HW Thermal Slowdown": f"{_REASON}hw_thermal_slowdown",
    "HW Power Brake Slowdown": f"{_REASON}hw_power_brake_slowdown",
    "SW Thermal Slowdown": f"{_REASON}sw_thermal_slowdown",
    "GPU Current Temp": "gpu_temp",
    "GPU T.Limit Temp": "gpu_temp_tlimit",
    "GPU Current T.Limit Temp": "gpu_temp_tlimit",
    "GPU Slowdown Temp": "gpu_temp_slow_threshold",
    "GPU Slowdown T.Limit Temp": "gpu_temp_slow_tlimit_threshold",
    "GPU Max Operating Temp": "gpu_temp_max_gpu_threshold",
    "GPU Max Operating T.Limit Temp": "gpu_temp_max_gpu_tlimit_threshold",
    "Memory Current Temp": "memory_temp",
    "Memory Max Operating Temp": "gpu_temp_max_mem_threshold",
}
"""By label, or by heading and label. The other tags are their labels in small letters."""
_FOLDED = {label.lower(): path for label, path in _TAGS.items()}
"""Older drivers write `Ecc Mode`."""


class Fields:
    """Reads values by their path. It records an unreadable one and goes on, so that none hides a fault beside it."""

    def __init__(self, gpu: Element) -> None:
        self.gpu = gpu
        self.errors: dict[str, str] = {}

    @property
    def unreadable(self) -> str | None:
        return next((f"'{value}' for {path}" for path, value in self.errors.items()), None)

    def text(self, path: str) -> str | None:
        element = self.gpu
        for tag in path.split("/"):
            if (child := element.find(tag)) is None:
                break
            element = child
        value = (element.text or "").strip(_PADDING)
        # An error can stand for a whole block.
        if value in _ERRORS:
            self.errors[path] = value
            return None
        return None if child is None or value in _NOT_DATA else value

    def number(self, path: str, unit: str = "") -> int | None:
        if (value := self.text(path)) is None:
            return None
        digits = value.removesuffix(unit)
        if digits.isdecimal() and len(digits) <= MAX_DIGITS:
            return int(digits)
        self.errors[path] = value
        return None

    def degrees(self, path: str) -> float | None:
        if (value := self.text(path)) is None:
            return None
        if found := _DEGREES.fullmatch(value):
            return float(found[1]) if "." in found[1] else int(found[1])
        self.errors[path] = value
        return None

    def watts(self, block: str, *tags: str) -> float | None:
        """The first of these that is reported."""
        found = (_WATTS.fullmatch(self.text(f"{block}/{tag}") or "") for tag in tags)
        return next((float(value[1]) for value in found if value), None)

    def total(self, block: str, *tags: str) -> int | None:
        return total(*(self.number(f"{block}/{tag}") for tag in tags))

    def flag(self, *paths: str) -> bool | None:
        """Whether any of these is set."""
        found = None
        for path in paths:
            if (value := self.text(path)) in _FLAGS:
                found = found or _FLAGS[value]
            elif value:
                self.errors[path] = value
        return found


def total(*counts: int | None) -> int | None:
    reported = [count for count in counts if count is not None]
    return sum(reported) if reported else None


def bus_id(address: str) -> str:
    """Normalise a PCI address. The report gives the domain eight digits, and error lines four."""
    return address.upper()[-12:]


def plain_as_xml(text: str) -> Element:
    # nvidia-bug-report.sh also asks for the units, which are external enclosures.
    reports = [
        report for report in text.split(PLAIN_REPORT)[1:] if _GPU.search(report) or "Attached Units" not in report
    ]
    if len(reports) > 1:
        raise Unreadable(SEVERAL_REPORTS)
    report = "".join(reports)
    root = Element("nvidia_smi_log")
    open_blocks = [(-1, "", root)]
    for line in filter(str.strip, report.split("\n")[1:]):
        depth = len(line) - len(line.lstrip())
        label, colon, value = (part.strip() for part in f"{line} ".partition(": "))
        while open_blocks[-1][0] >= depth:
            open_blocks.pop()
        _, heading, element = open_blocks[-1]
        if not colon and _GPU.fullmatch(label):
            del open_blocks[1:]
            element = SubElement(root, "gpu", id=label.removeprefix("GPU "))
        else:
            path = path_of(label, heading)
            if element.tag == "ecc_error_count":
                path += "_count"
            for tag in path.split("/"):
                element = SubElement(element, tag)
            element.text = value
        # What is indented under a value, as the kinds of HW Slowdown are, stands beside it in the XML.
        if not colon:
            open_blocks.append((depth, label, element))
    return root


def path_of(label: str, heading: str = "") -> str:
    name = label.lower()
    return _FOLDED.get(f"{heading.lower()}/{name}") or _FOLDED.get(name) or re.sub(r"\W+", "_", name)


def is_whole_report(root: Element) -> bool:
    """Whether every GPU is there as far as its processes, which come after all that the checks read."""
    gpus = root.findall("gpu")
    return str(len(gpus)) == root.findtext("attached_gpus") and all(gpu.find("processes") is not None for gpu in gpus)
