"""`nvidia-smi -q` as XML or text, with the errors in or around it, and `nvidia-smi -L` for the profiles of MIG."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from itertools import count
from xml.etree import ElementTree

from smedic.model.probes import CUT_OFF, SEVERAL_REPORTS, Output, Unreadable, not_understood
from smedic.parsers.nvidia_smi.fields import (
    ADDRESS,
    LOST,
    MAX_GPUS,
    PLAIN_REPORT,
    Fields,
    bus_id,
    is_whole_report,
    plain_as_xml,
    smi_probe,
)
from smedic.parsers.nvidia_smi.gpus import Gpu, read_gpu
from smedic.parsers.nvidia_smi.names import AMBIGUOUS, without_names


class DriverError(Enum):
    """Each value is a sentence for a message."""

    MISMATCH = "the loaded driver and its library differ in version"
    NOT_LOADED = "the driver does not answer"
    NO_LIBRARY = "the driver's library is missing or incomplete"
    NO_DEVICES = "the driver finds no GPU"
    NO_ACCESS = "nvidia-smi has no access to the GPUs"
    OFF_THE_BUS = "a GPU has fallen off the bus"
    INTERRUPTS = "the kernel has a problem with a GPU's interrupts"
    POWER_CABLE = "a GPU's power cables are not attached"
    INFOROM = "a GPU's infoROM is corrupt"


@dataclass(frozen=True)
class LostGpu:
    index: int | None
    """Its number in nvidia-smi, where that can be told."""
    bus_id: str
    """Its PCI address."""
    why: str
    """nvidia-smi's words, such as `Unknown Error`."""


_EXIT_CODES: dict[int | None, DriverError] = {
    4: DriverError.NO_ACCESS,
    8: DriverError.POWER_CABLE,
    9: DriverError.NOT_LOADED,
    10: DriverError.INTERRUPTS,
    12: DriverError.NO_LIBRARY,
    13: DriverError.NO_LIBRARY,
    14: DriverError.INFOROM,
    15: DriverError.OFF_THE_BUS,
    18: DriverError.MISMATCH,
}

_NVML = "Failed to initialize NVML:"
_INFOROM = "WARNING: infoROM is corrupted"
_TEXTS = {
    f"{_NVML} Driver/library version mismatch": DriverError.MISMATCH,
    f"{_NVML} Driver Not Loaded": DriverError.NOT_LOADED,
    f"{_NVML} No supported GPUs were found": DriverError.NO_DEVICES,
    "NVIDIA-SMI has failed because it couldn't communicate": DriverError.NOT_LOADED,
    "NVIDIA-SMI couldn't find libnvidia-ml": DriverError.NO_LIBRARY,
    "No devices were found": DriverError.NO_DEVICES,
    _INFOROM: DriverError.INFOROM,
    # The other endings, `Unknown Error` above all, mostly mean a container or cgroup without the devices.
    _NVML: DriverError.NO_ACCESS,
}
_HANDLE = "Unable to determine the device handle for"
_LOST = re.compile(rf"{_HANDLE} (?i:GPU) ?(?:(\d{{1,3}}): )?({ADDRESS}): ([^.<\n]+)")
_GPU_ROW = re.compile(rf"\| +(\d{{1,3}})  [^|\n]*\| +({ADDRESS}) ")
_DENIED = ("Insufficient Permissions", "GPU access blocked by the operating system")

_LOOKS_LIKE_ERROR = "|".join(map(re.escape, [*_TEXTS, _HANDLE]))

OPEN, CLOSE = "<nvidia_smi_log>", "</nvidia_smi_log>"

# If the names of processes imitate a GPU or swell the report, the command rebuilds it from one report for each GPU.
# In such a report everything before the first name is real, and after that name only the pids are kept.
COMMAND = r"""most=16000000 code=0
report=$({ nvidia-smi -q -x; echo " $?"; } | head -c $most)
[ ${#report} -gt $((most - 10)) ] || code=${report##* } report=${report% *}
show() { printf %s "$report" 2>/dev/null; }
each_gpu() {
    for index in $(seq 0 $((count - 1))); do
        nvidia-smi -q -x -i "$index" 2>/dev/null | head -c $most | awk '
            /<process_name>/ && !named { named = 1; next }
            named && /^[ \t]*<pid>[0-9]+<\/pid>$/ && length($0) < 40 { print "</process_info><process_info>" $0 }
            /<gpu id="/ { begun = 1 }
            begun && !named && !ended { print }
            /<\/gpu>/ { ended = 1 }
            END { if (named) print "</process_info></processes></gpu>"; exit !begun }' || return
    done
}
count=$(show | sed -n '/<attached_gpus>/{s/[^0-9]//gp;q;}')
begun=$(show | grep -ao '<gpu id="' | wc -l)
if [ -n "$count" ] && { [ "$begun" -gt "$count" ] || [ ${#report} -gt 2000000 ]; } && gpus=$(each_gpu); then
    show | sed '/<gpu id="/,$d'
    printf '%s\n' "$gpus" '</nvidia_smi_log>'
    show | tac | sed '/<\/nvidia_smi_log>/,$d' | tac
else
    show
fi
exit $code
"""

# Nine tenths of the report say nothing about health, and parsing them would be the head node's largest cost.
_UNREAD_BLOCKS = (
    *("supported_clocks", "[a-z_]*(applications|deferred|boost)_clocks", "clock_policy", "power_profiles"),
    *("(gpu_memory|module)_power_readings", "[a-z]*_stats", "(bar1|cc_protected)_memory_usage", "[a-z_]*_counters"),
    *("row_remapper_histogram", "inforom_[a-z_]*", "platformInfo", "driver_model", "gpu_[a-z]*_mode", "capabilities"),
    *("dram_encryption_mode", "supported_gpu_target_temp", "pci_bridge_chip", "device_attributes"),
)
_UNREAD_VALUES = (
    *("product_[ab][a-z]*", "display_[a-z]*", "a[a-z]*ing_mode[a-z_]*", "[a-z_]*board[a-z_]*", "pci_[a-z_]*"),
    *("[rt]x_util", "clocks_[a-z]*_reason_(gpu_idle|sync_boost|[a-z]*_clocks_setting)", "reserved", "free"),
    *("atomic_[a-z_]*", "(graphics|video)_clock", "(requested|min|max)_power_limit", "power_(state|management)"),
    *("(encoder|decoder|jpeg|ofa)_util", "(max|device)_[a-z_]*link_gen", "replay_rollover_counter"),
)
# It drops whole elements only. A process's name can imitate the start of a block, so the end of a name ends one too.
TRIM = rf"""
s/^[[:space:]]*//
/^<({"|".join(_UNREAD_BLOCKS)})>$/,/^<\/({"|".join(_UNREAD_BLOCKS)})>$|process_name>/{{/process_name>/!d;}}
/process_name>/b
/^<({"|".join(_UNREAD_VALUES)})>.*>$/d
/>N\/A<\/[a-z_]*>$/d
"""

_WATCHED = r"\w*(?:uncorrectable|double_bit|_unc\b|_pending|_failure|exceeded|recovery_action|reset_req|unrepair)\w*"
_ALARMS = "Unknown Error|GPU (is lost|requires)|In Progress|slowdown>Active"
TELLING = rf"<{_WATCHED}>(?!0<|No<|None<|N/A<|False<|Requested |$)|{_ALARMS}"


@dataclass(frozen=True)
class NvidiaSmi:
    """The driver and the GPUs, from `nvidia-smi -q -x`."""

    driver: str | None
    """The driver's version, such as `580.105.08`."""
    gpus: tuple[Gpu, ...]
    """The GPUs that answer."""
    lost: tuple[LostGpu, ...]
    """The GPUs that do not."""
    error: DriverError | None
    """What nvidia-smi says is wrong, in a message or by its exit code."""
    corrupt_inforoms: tuple[int, ...] = ()
    """The indices of the GPUs whose infoROM is corrupt, where nvidia-smi names them."""
    partial: bool = False
    """This is saved text that ends early, or has only some sections or GPUs."""
    attached: int = 0
    """How many GPUs the report counts. With `-i` it lists fewer."""


@smi_probe(
    "nvidia-smi",
    COMMAND,
    looks_like=rf"</?nvidia_smi_log|{PLAIN_REPORT}|{_LOOKS_LIKE_ERROR}",
    trim=TRIM,
    telling=TELLING,
)
def parse(output: Output) -> NvidiaSmi:
    text = without_names(output.stdout)
    messages = f"{text}\n{output.stderr}"
    error, lost = _errors_in(messages)
    if not error and not lost:
        error = _EXIT_CODES.get(output.exit_code)
    is_text = OPEN not in text and PLAIN_REPORT in text
    try:
        root = plain_as_xml(text) if is_text else _document(text, output)
        if AMBIGUOUS in text:
            raise Unreadable("lists more GPUs than it counts: several reports, or a process's name that imitates a GPU")
    except Unreadable:
        if error or lost:
            return NvidiaSmi(None, (), lost, error, _corrupt_inforoms(messages, {}))
        raise
    elements = root.findall("gpu")
    if len(elements) + len(lost) > MAX_GPUS:
        raise Unreadable(f"lists more than {MAX_GPUS} GPUs")
    if not error and not lost:
        if output.exit_code:
            raise Unreadable("failed after printing its report")
        if not elements:
            raise Unreadable("printed a report that has no GPU")

    listed = [bus_id(element.get("id", "")) for element in elements]
    silent = {gpu.bus_id: gpu for gpu in lost}
    indices, absent = _indices(listed, [gpu for gpu in lost if gpu.bus_id not in listed])
    gpus, named = [], list(absent)
    for element, address, index in zip(elements, listed, indices, strict=True):
        if address in silent:
            named.append(replace(silent[address], index=index))
        elif not is_text and element.find("product_name") is None and (element.text or "").strip() != LOST:
            raise Unreadable(f"printed no details of GPU {index}")
        elif (gpu := read_gpu(element, index)).lost:
            named.append(LostGpu(index, address, LOST))
        else:
            gpus.append(gpu)
    culprits = _corrupt_inforoms(messages, {gpu.bus_id: gpu.index for gpu in gpus}) if error else ()
    partial = is_text and not is_whole_report(root)
    attached = Fields(root).number("attached_gpus") or 0
    return NvidiaSmi(_driver(root), tuple(gpus), tuple(named), error, culprits, partial, attached)


def _errors_in(text: str) -> tuple[DriverError | None, tuple[LostGpu, ...]]:
    error = next((error for words, error in _TEXTS.items() if words in text), None)
    silent = [LostGpu(int(n) if n else None, bus_id(address), why.strip()) for n, address, why in _LOST.findall(text)]
    if _HANDLE in text and not silent and not error:
        raise Unreadable("cannot reach a GPU, and does not say which")
    lost = {gpu.bus_id: gpu for gpu in silent if gpu.why not in _DENIED}
    if silent and not lost:
        error = error or DriverError.NO_ACCESS
    return error, tuple(lost.values())


def _corrupt_inforoms(text: str, indices: Mapping[str, int]) -> tuple[int, ...]:
    """The indices of the GPUs that an infoROM warning names, from the report or the table of plain nvidia-smi."""
    table = {bus_id(address): int(index) for index, address in _GPU_ROW.findall(text)}
    known = table | dict(indices)
    named = dict.fromkeys(map(bus_id, re.findall(f"{_INFOROM} at gpu ({ADDRESS})", text)))
    return tuple(known[address] for address in named if address in known)


def _driver(root: ElementTree.Element) -> str | None:
    """The driver's version. Driver 610 deprecates `driver_version` for `kmd_version`."""
    for tag in ("driver_version", "kmd_version"):
        if version := re.match(r"[\d.]+", root.findtext(tag, "").strip()):
            return version[0]
    return None


def _document(text: str, output: Output) -> ElementTree.Element:
    start, end = text.find(OPEN), text.find(CLOSE)
    if start < 0 and end < 0:
        raise not_understood(output)
    if start < 0 or end < start:
        raise Unreadable(CUT_OFF)
    if OPEN in text[end:]:
        raise Unreadable(SEVERAL_REPORTS)
    try:
        # Starting at the root leaves out stray text and the DOCTYPE, and with it any entity.
        return ElementTree.fromstring(text[start : end + len(CLOSE)])
    except ElementTree.ParseError as error:
        raise Unreadable(f"printed broken XML: {error}") from None


def _indices(listed: list[str], absent: list[LostGpu]) -> tuple[list[int], list[LostGpu]]:
    """Number the listed and the absent GPUs. The report has no indices, but they follow the order of the bus."""
    order = sorted(listed + [gpu.bus_id for gpu in absent])
    taken = [order.index(gpu.bus_id) if gpu.index is None else gpu.index for gpu in absent]
    free = (index for index in count() if index not in taken)
    # A report that lists no GPU may have stopped at the first lost one, so its place is not known.
    numbered = [replace(gpu, index=index) for gpu, index in zip(absent, taken, strict=True)] if listed else absent
    return [next(free) for _ in listed], numbered


@dataclass(frozen=True)
class MigProfiles:
    """The MIG instances, from `nvidia-smi -L`."""

    by_gpu: dict[int, tuple[str, ...]]
    """The profiles of each GPU's instances, such as `3g.40gb`, by the GPU's index."""


@smi_probe("nvidia-smi -L", "nvidia-smi -L", looks_like=r"^[ \t]*MIG \S+ +Device +\d+:", open_ended=True)
def parse_listing(output: Output) -> MigProfiles:
    _, *parts = re.split(r"^[ \t]*GPU (\d{1,3}): .*", output.stdout, flags=re.MULTILINE)
    if not parts:
        raise not_understood(output)
    gpus = zip(parts[::2], parts[1::2], strict=True)
    return MigProfiles({int(index): tuple(re.findall(r"MIG (\S+) +Device", body)) for index, body in gpus})
