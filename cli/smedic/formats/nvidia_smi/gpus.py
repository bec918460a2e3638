"""One `<gpu>` element. Its children vary with the driver and the GPU, so nothing here goes by a version."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from smedic.probes import Unreadable

LOST, NEEDS_RESET, QUERY_FAILED = "GPU is lost", "GPU requires reset", "Unknown Error"
_NOT_DATA = {"", "N/A", "Not Supported", "Insufficient Permissions", "Requested functionality has been deprecated"}


@dataclass(frozen=True)
class Memory:
    """None means that the GPU does not report it."""

    ecc_enabled: bool | None
    ecc_enabled_after_reboot: bool | None
    double_bit_errors: int | None
    """In device memory, since the driver loaded."""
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


@dataclass(frozen=True)
class Fabric:
    state: str
    status: str | None
    summary: str | None
    bandwidth: str | None
    route_unhealthy: bool | None
    recovering: bool | None
    misconfiguration: str | None


@dataclass(frozen=True)
class Gpu:
    index: int
    bus_id: str
    model: str | None
    mig_instances: int | None
    """None unless MIG is on."""
    recovery_action: str | None
    """None when there is nothing to do, too."""
    lost: bool
    failed_queries: tuple[str, ...]
    memory: Memory
    fabric: Fabric | None


class _Fields:
    """Reads values, and notes the errors that nvidia-smi prints in their place."""

    def __init__(self, gpu: Element) -> None:
        self.gpu = gpu
        self.errors: dict[str, str] = {}

    def text(self, path: str) -> str | None:
        element: Element | None = self.gpu
        value = ""
        for tag in path.split("/"):
            element = None if element is None else element.find(tag)
            value = "" if element is None else (element.text or "").strip().strip("[]")
            # An error can stand for a whole block.
            if value in (LOST, NEEDS_RESET, QUERY_FAILED):
                self.errors[path.partition("/")[0]] = value
                return None
        return None if value in _NOT_DATA else value

    def total(self, block: str, *tags: str) -> int | None:
        values = [value for tag in tags if (value := self.text(f"{block}/{tag}"))]
        if not all(value.isdecimal() for value in values):
            raise Unreadable(f"printed {', '.join(values)} for a count under {block}")
        return sum(map(int, values)) if values else None

    def flag(self, *paths: str) -> bool | None:
        """Whether any of these is set."""
        values = {value for path in paths if (value := self.text(path))}
        if strange := values - {"Yes", "No", "True", "False", "Enabled", "Disabled"}:
            raise Unreadable(f"printed {strange.pop()} for {paths[0]}")
        return bool(values & {"Yes", "True", "Enabled"}) if values else None


def read_gpu(element: Element, index: int) -> Gpu:
    if element.find("product_name") is None and (element.text or "").strip() != LOST:
        raise Unreadable(f"printed no details of GPU {index}")
    fields = _Fields(element)
    model = fields.text("product_name")
    instances = element.findall("mig_devices/mig_device")
    mig_on = fields.flag("mig_mode/current_mig")
    memory, fabric = _memory(fields, instances), _fabric(fields)
    fields.text("temperature/gpu_temp")

    action = fields.text("gpu_recovery_action")
    if action in (None, "None"):
        if fields.flag("gpu_reset_status/reset_required") or NEEDS_RESET in fields.errors.values():
            action = "Reset"
        else:
            action = "Drain and Reset" if fields.flag("gpu_reset_status/drain_and_reset_recommended") else None
    return Gpu(
        index=index,
        bus_id=element.get("id", "").upper()[-12:],
        model=model,
        mig_instances=len(instances) if mig_on else None,
        recovery_action=action,
        lost=LOST in (*fields.errors.values(), (element.text or "").strip()),
        failed_queries=tuple(block for block, error in fields.errors.items() if error == QUERY_FAILED),
        memory=memory,
        fabric=fabric,
    )


def _memory(fields: _Fields, instances: list[Element]) -> Memory:
    def uncorrectable(period: str) -> tuple[int | None, int | None]:
        block = f"ecc_errors/{period}"
        sram = ("sram_uncorrectable", "sram_uncorrectable_parity", "sram_uncorrectable_secded")
        return fields.total(block, "dram_uncorrectable", "double_bit/total"), fields.total(block, *sram)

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
    )


def _sum(*counts: int | None) -> int | None:
    reported = [count for count in counts if count is not None]
    return sum(reported) if reported else None


def _fabric(fields: _Fields) -> Fabric | None:
    if not (state := fields.text("fabric/state")):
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
    )
