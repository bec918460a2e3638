"""One `<gpu>` element. Its children vary with the driver and the GPU, so nothing here goes by a version."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from smedic.probes import Unreadable

LOST, NEEDS_RESET, QUERY_FAILED = "GPU is lost", "GPU requires reset", "Unknown Error"
_ERRORS = {LOST, NEEDS_RESET, QUERY_FAILED}
_PADDING = " \t\r\n[]"
_NOT_DATA = {"", "N/A", "Not Supported", "Insufficient Permissions", "Requested functionality has been deprecated"}
_FLAGS = {"Yes": True, "True": True, "Enabled": True, "No": False, "False": False, "Disabled": False}
_DOUBLE_BIT_PLACES = ("device_memory", "register_file", "l1_cache", "l2_cache", "texture_memory", "texture_shm", "cbu")


@dataclass(frozen=True)
class Memory:
    """None means that the GPU does not report it."""

    ecc_enabled: bool | None
    ecc_enabled_after_reboot: bool | None
    double_bit_errors: int | None
    """Since the driver loaded. In device memory, and up to Volta also in the caches."""
    sram_errors: int | None
    """Uncorrectable ones, since the driver loaded."""
    lifetime_errors: int | None
    sram_threshold_exceeded: bool | None
    rows_remapped_correctable: int | None
    rows_remapped_uncorrectable: int | None
    remap_pending: bool | None
    remap_failed: bool | None
    retired_pages: int | None
    retirement_pending: bool | None
    repair_pending: bool | None
    unrepairable: bool | None
    unreadable: str | None
    """What stood in place of a value that the GPU should report."""


@dataclass(frozen=True)
class Fabric:
    state: str | None
    status: str | None
    summary: str | None
    bandwidth: str | None
    route_unhealthy: bool | None
    recovering: bool | None
    misconfiguration: str | None
    unreadable: str | None


@dataclass(frozen=True)
class Gpu:
    index: int
    bus_id: str
    model: str | None
    serial: str | None
    uuid: str | None
    mig_instances: int | None
    """None unless MIG is on."""
    recovery_action: str | None
    """None when there is nothing to do, too."""
    lost: bool
    failed_queries: tuple[str, ...]
    unreadable: str | None
    memory: Memory
    fabric: Fabric | None


class _Fields:
    """Reads values, and notes what nvidia-smi prints in their place. One bad value must not hide a fault next to it."""

    def __init__(self, gpu: Element) -> None:
        self.gpu = gpu
        self.errors: dict[str, str] = {}

    @property
    def unreadable(self) -> str | None:
        return next((f"'{value}' for {path}" for path, value in self.errors.items()), None)

    def text(self, path: str) -> str | None:
        element, value = self.gpu, ""
        for tag in path.split("/"):
            if (child := element.find(tag)) is None:
                return None
            element, value = child, (child.text or "").strip(_PADDING)
            # An error can stand for a whole block.
            if value in _ERRORS:
                self.errors[path] = value
                return None
        return None if value in _NOT_DATA else value

    def total(self, block: str, *tags: str) -> int | None:
        values = self._values([f"{block}/{tag}" for tag in tags], str.isdecimal)
        return sum(map(int, values)) if values else None

    def flag(self, *paths: str) -> bool | None:
        """Whether any of these is set."""
        values = self._values(paths, _FLAGS.__contains__)
        return any(map(_FLAGS.get, values)) if values else None

    def _values(self, paths: Iterable[str], is_valid: Callable[[str], bool]) -> list[str]:
        values = []
        for path in paths:
            if (value := self.text(path)) and is_valid(value):
                values.append(value)
            elif value:
                self.errors[path] = value
        return values


def bus_id(address: str) -> str:
    """The report gives the domain eight digits, and error lines four."""
    return address.upper()[-12:]


def read_gpu(element: Element, index: int) -> Gpu:
    if element.find("product_name") is None and (element.text or "").strip() != LOST:
        raise Unreadable(f"printed no details of GPU {index}")
    fields, memory_fields, fabric_fields = _Fields(element), _Fields(element), _Fields(element)
    model = fields.text("product_name")
    instances = element.findall("mig_devices/mig_device")
    mig_on = fields.flag("mig_mode/current_mig")
    memory, fabric = _memory(memory_fields, instances), _fabric(fabric_fields)
    fields.text("temperature/gpu_temp")
    action = _recovery_action(fields)
    errors = fields.errors | memory_fields.errors | fabric_fields.errors
    failed = (path.partition("/")[0] for path, error in errors.items() if error == QUERY_FAILED)
    return Gpu(
        index=index,
        bus_id=bus_id(element.get("id", "")),
        model=model,
        serial=_Fields(element).text("serial"),
        uuid=_Fields(element).text("uuid"),
        mig_instances=len(instances) if mig_on else None,
        recovery_action=action or ("Reset" if NEEDS_RESET in errors.values() else None),
        lost=LOST in (*errors.values(), (element.text or "").strip()),
        failed_queries=tuple(dict.fromkeys(failed)),
        unreadable=fields.unreadable,
        memory=memory,
        fabric=fabric,
    )


def _recovery_action(fields: _Fields) -> str | None:
    if (action := fields.text("gpu_recovery_action")) not in (None, "None"):
        return action
    # Drivers before 570 have two flags instead.
    if fields.flag("gpu_reset_status/reset_required"):
        return "Reset"
    return "Drain and Reset" if fields.flag("gpu_reset_status/drain_and_reset_recommended") else None


def _memory(fields: _Fields, instances: list[Element]) -> Memory:
    def uncorrectable(period: str) -> tuple[int | None, int | None]:
        block = f"ecc_errors/{period}"
        sram = ("sram_uncorrectable", "sram_uncorrectable_parity", "sram_uncorrectable_secded")
        double_bit = fields.total(block, "dram_uncorrectable", "double_bit/total")
        if double_bit is None:
            double_bit = fields.total(f"{block}/double_bit", *_DOUBLE_BIT_PLACES)
        return double_bit, fields.total(block, *sram)

    double_bit, sram = uncorrectable("volatile")
    if sram is None:  # Some drivers count only for each MIG instance.
        sram = _sum(*(_Fields(i).total("ecc_error_count/volatile_count", "sram_uncorrectable") for i in instances))
    return Memory(
        ecc_enabled=fields.flag("ecc_mode/current_ecc"),
        ecc_enabled_after_reboot=fields.flag("ecc_mode/pending_ecc"),
        double_bit_errors=double_bit,
        sram_errors=sram,
        lifetime_errors=_sum(*uncorrectable("aggregate")),
        sram_threshold_exceeded=fields.flag("ecc_errors/aggregate/sram_threshold_exceeded"),
        rows_remapped_correctable=fields.total("remapped_rows", "remapped_row_corr"),
        rows_remapped_uncorrectable=fields.total("remapped_rows", "remapped_row_unc"),
        remap_pending=fields.flag("remapped_rows/remapped_row_pending"),
        remap_failed=fields.flag("remapped_rows/remapped_row_failure"),
        retired_pages=fields.total(
            "retired_pages", "multiple_single_bit_retirement/retired_count", "double_bit_retirement/retired_count"
        ),
        retirement_pending=fields.flag("retired_pages/pending_retirement", "retired_pages/pending_blacklist"),
        repair_pending=fields.flag("ecc_errors/channel_repair_pending", "ecc_errors/tpc_repair_pending"),
        unrepairable=fields.flag("ecc_errors/unrepairable_memory"),
        unreadable=fields.unreadable,
    )


def _sum(*counts: int | None) -> int | None:
    reported = [count for count in counts if count is not None]
    return sum(reported) if reported else None


def _fabric(fields: _Fields) -> Fabric | None:
    state = fields.text("fabric/state")
    if not state and not fields.unreadable:
        return None
    misconfiguration = fields.text("fabric/health/incorrect_configuration")
    return Fabric(
        state=state,
        status=fields.text("fabric/status"),
        summary=fields.text("fabric/health/summary"),
        bandwidth=fields.text("fabric/health/bandwidth"),
        route_unhealthy=fields.flag("fabric/health/route_unhealthy"),
        recovering=fields.flag("fabric/health/route_recovery_in_progress", "fabric/health/access_timeout_recovery"),
        misconfiguration=None if misconfiguration == "None" else misconfiguration,
        unreadable=fields.unreadable,
    )
