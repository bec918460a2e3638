"""Reads one `<gpu>` element. Its children vary with the driver and the GPU, so nothing here depends on a version."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from smedic.model.findings import Remedy
from smedic.parsers.nvidia_smi.fields import LOST, NEEDS_RESET, QUERY_FAILED, Fields, bus_id, total

_DOUBLE_BIT_PLACES = ("device_memory", "register_file", "l1_cache", "l2_cache", "texture_memory", "texture_shm", "cbu")
_SLOWDOWNS = ("hw_slowdown", "hw_thermal_slowdown", "hw_power_brake_slowdown", "sw_thermal_slowdown")
_CEILING = "gpu_ceiling_power_limit"
# The driver withdraws "Drain P2P" once peer traffic stops, and the IMEX action once that service runs.
# A bus reset gets a reboot, since `nvidia-smi --gpu-reset` may not reset the bus.
_REMEDIES = {"reboot": Remedy.REBOOT, "bus": Remedy.REBOOT, "drainp2p": Remedy.FIX, "imex": Remedy.FIX}


@dataclass(frozen=True)
class Memory:
    ecc_enabled: bool | None
    """ECC is on now."""
    ecc_enabled_after_reboot: bool | None
    """ECC will be on after the next reboot."""
    double_bit_errors: int | None
    """Double-bit errors since the driver loaded, in device memory and, up to Volta, in the caches."""
    sram_errors: int | None
    """Uncorrectable SRAM errors since the driver loaded."""
    lifetime_errors: int | None
    """Double-bit and uncorrectable SRAM errors in the GPU's whole life."""
    sram_threshold_exceeded: bool | None
    """SRAM errors have passed NVIDIA's limit."""
    rows_remapped_correctable: int | None
    """Memory rows remapped for correctable errors."""
    rows_remapped_uncorrectable: int | None
    """Memory rows remapped for uncorrectable errors."""
    remap_pending: bool | None
    """A bad row waits for a reset to be remapped."""
    remap_failed: bool | None
    """A bad row could not be remapped."""
    retired_pages: int | None
    """Memory pages retired for any cause, on GPUs that do not remap rows."""
    retirement_pending: bool | None
    """A bad page waits for a reset to be retired."""
    repair_pending: bool | None
    """The repair of a memory channel or TPC waits for a reset."""
    unrepairable: bool | None
    """The GPU has memory that cannot be repaired."""
    unreadable: str | None
    """The first of these values that could not be read, for a message."""


@dataclass(frozen=True)
class Fabric:
    state: str | None
    """`Completed`, `In Progress` or `Not Started`: how far the GPU is in joining the fabric."""
    status: str | None
    """`Success`, or the error with which joining ended."""
    summary: str | None
    """The fabric's health, such as `Healthy` or `Unhealthy`."""
    bandwidth: str | None
    """Such as `Full` or `Degraded`."""
    route_unhealthy: bool | None
    """The GPU reports an unhealthy route."""
    recovering: bool | None
    """It is recovering a route, or from an access timeout."""
    misconfiguration: str | None
    """What is configured incorrectly, if anything is."""
    unreadable: str | None
    """The first of these values that could not be read, for a message."""


@dataclass(frozen=True)
class Cooling:
    slowdowns: frozenset[str] | None
    """Those of `hw_slowdown`, `hw_thermal_slowdown`, `hw_power_brake_slowdown` and `sw_thermal_slowdown` that apply."""
    temperature: float | None
    """The GPU's, in degrees Celsius."""
    below_limit: float | None
    """Degrees left until the highest operating temperature."""
    below_slowdown: float | None
    """Degrees left until the slowdown temperature."""
    memory_temperature: float | None
    """The memory's, in degrees Celsius."""
    memory_below_limit: float | None
    """Degrees left until the memory's highest operating temperature."""
    unreadable: str | None
    """The first of these values that could not be read, for a message."""


@dataclass(frozen=True)
class Load:
    """What the GPU did at the moment of the reading. An idle GPU lowers its clocks."""

    utilisation: int | None = None
    """For how many percent of the time a kernel ran, also one that only waited. None under MIG."""
    memory_utilisation: int | None = None
    """For how many percent of the time its memory was read or written."""
    sm_mhz: int | None = None
    """The clock of its multiprocessors."""
    max_sm_mhz: int | None = None
    """The highest that this clock can be."""
    memory_mhz: int | None = None
    """The clock of its memory."""
    watts: float | None = None
    """Its power draw, averaged over a second where the driver does that."""
    limit_watts: float | None = None
    """The power limit in force."""
    default_limit_watts: float | None = None
    """The power limit that it has unless someone sets another."""


@dataclass(frozen=True)
class Gpu:
    index: int
    """Its number in nvidia-smi. Give it to a finding as `gpu`."""
    bus_id: str
    """Its PCI address, such as `0000:1A:00.0`."""
    model: str | None
    """The product name, such as `NVIDIA H100 80GB HBM3`."""
    serial: str | None
    """The board's serial number."""
    uuid: str | None
    """It starts with `GPU-`."""
    mig_instances: int | None
    """How many MIG instances it has. None unless MIG is on."""
    recovery_action: str | None
    """What the driver asks for, such as `Reset`. None also when it asks for nothing."""
    lost: bool
    """It reports `GPU is lost`. `NvidiaSmi.gpus` holds no such GPU."""
    failed_queries: tuple[str, ...]
    """The health values for which it reports `Unknown Error`."""
    unreadable: str | None
    """The first of its model, MIG mode, temperature and recovery action that could not be read, for a message."""
    memory: Memory
    """ECC counters and memory repairs."""
    fabric: Fabric | None
    """Its state in the NVLink fabric. None where it has no fabric."""
    cooling: Cooling
    """Temperatures and slowdowns."""
    vbios: str | None
    """The version of its firmware."""
    mig_after_reset: bool | None
    """MIG will be on after the next reset."""
    pcie_width: int | None
    """The current width of its PCIe link, in lanes."""
    memory_mib: int | None
    """Its memory, in MiB."""
    used_mib: int | None
    """Memory in use, in MiB. None also where the GPU shares the CPU's memory, since the page cache then counts."""
    pids: tuple[int, ...]
    """The processes that use it."""
    persistence: bool | None = None
    """Persistence mode is on."""
    minor: int | None = None
    """The N of /dev/nvidiaN."""
    load: Load = Load()
    """Utilisation, clocks and power."""
    pcie_generation: int | None = None
    """The current generation of its PCIe link, which drops while the GPU is idle."""
    pcie_replays: int | None = None
    """How often its PCIe link has had to send again, in total. Healthy GPUs have hundreds."""


def read_gpu(element: Element, index: int) -> Gpu:
    fields, memory_fields, fabric_fields, others = (Fields(element) for _ in range(4))
    model = fields.text("product_name")
    instances = element.findall("mig_devices/*")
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
        serial=others.text("serial"),
        uuid=others.text("uuid"),
        mig_instances=len(instances) if mig_on else None,
        recovery_action=action or ("Reset" if NEEDS_RESET in errors.values() else None),
        lost=LOST in (*errors.values(), (element.text or "").strip()),
        failed_queries=tuple(dict.fromkeys(failed)),
        unreadable=fields.unreadable,
        memory=memory,
        fabric=fabric,
        cooling=_cooling(Fields(element)),
        vbios=others.text("vbios_version"),
        mig_after_reset=others.flag("mig_mode/pending_mig"),
        pcie_width=others.number("pci/pci_gpu_link_info/link_widths/current_link_width", "x"),
        memory_mib=others.number("fb_memory_usage/total", " MiB"),
        used_mib=None if others.flag("c2c_mode") else others.number("fb_memory_usage/used", " MiB"),
        pids=tuple(filter(None, (Fields(process).number("pid") for process in element.findall("processes/*")))),
        persistence=others.flag("persistence_mode"),
        minor=others.number("minor_number"),
        load=_load(others),
        pcie_generation=others.number("pci/pci_gpu_link_info/pcie_gen/current_link_gen"),
        pcie_replays=others.number("pci/replay_counter"),
    )


def _load(fields: Fields) -> Load:
    block = "power_readings" if fields.gpu.find("gpu_power_readings") is None else "gpu_power_readings"
    # From driver 610 on, the limits have a heading of their own.
    limits = block if fields.gpu.find(f"{block}/{_CEILING}") is None else f"{block}/{_CEILING}"
    return Load(
        utilisation=fields.number("utilization/gpu_util", " %"),
        memory_utilisation=fields.number("utilization/memory_util", " %"),
        sm_mhz=fields.number("clocks/sm_clock", " MHz"),
        max_sm_mhz=fields.number("max_clocks/sm_clock", " MHz"),
        memory_mhz=fields.number("clocks/mem_clock", " MHz"),
        watts=fields.watts(block, "average_power_draw", "power_draw", "instant_power_draw"),
        limit_watts=fields.watts(limits, "current_power_limit", "enforced_power_limit", "power_limit"),
        default_limit_watts=fields.watts(limits, "default_power_limit"),
    )


def _recovery_action(fields: Fields) -> str | None:
    if (action := fields.text("gpu_recovery_action")) not in (None, "None"):
        return action
    # Drivers before 570 have two flags instead.
    if fields.flag("gpu_reset_status/reset_required"):
        return "Reset"
    return "Drain and Reset" if fields.flag("gpu_reset_status/drain_and_reset_recommended") else None


def remedy_for(action: str) -> Remedy:
    """The remedy for a recovery action, as nvidia-smi or Xid 154 spells it. An unknown action gets a reset."""
    letters = "".join(filter(str.isalnum, action.lower()))
    return next((remedy for word, remedy in _REMEDIES.items() if word in letters), Remedy.RESET)


def _memory(fields: Fields, instances: list[Element]) -> Memory:
    def uncorrectable(period: str) -> tuple[int | None, int | None]:
        block = f"ecc_errors/{period}"
        sram = ("sram_uncorrectable", "sram_uncorrectable_parity", "sram_uncorrectable_secded")
        double_bit = fields.total(block, "dram_uncorrectable", "double_bit/total")
        if double_bit is None:
            double_bit = fields.total(f"{block}/double_bit", *_DOUBLE_BIT_PLACES)
        return double_bit, fields.total(block, *sram)

    double_bit, sram = uncorrectable("volatile")
    if sram is None:  # Some drivers count only for each MIG instance.
        sram = total(*(Fields(i).number("ecc_error_count/volatile_count/sram_uncorrectable") for i in instances))
    return Memory(
        ecc_enabled=fields.flag("ecc_mode/current_ecc"),
        ecc_enabled_after_reboot=fields.flag("ecc_mode/pending_ecc"),
        double_bit_errors=double_bit,
        sram_errors=sram,
        lifetime_errors=total(*uncorrectable("aggregate")),
        sram_threshold_exceeded=fields.flag("ecc_errors/aggregate/sram_threshold_exceeded"),
        rows_remapped_correctable=fields.number("remapped_rows/remapped_row_corr"),
        rows_remapped_uncorrectable=fields.number("remapped_rows/remapped_row_unc"),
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


def _fabric(fields: Fields) -> Fabric | None:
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


def _cooling(fields: Fields) -> Cooling:
    # Drivers before 535 call them throttle reasons.
    word = "throttle" if fields.gpu.find("clocks_throttle_reasons") is not None else "event"
    reasons = {reason: fields.flag(f"clocks_{word}_reasons/clocks_{word}_reason_{reason}") for reason in _SLOWDOWNS}

    def degrees(tag: str) -> float | None:
        return fields.degrees(f"temperature/{tag}")

    temperature, margin, memory = degrees("gpu_temp"), degrees("gpu_temp_tlimit"), degrees("memory_temp")

    def below(limit: str) -> float | None:
        """Degrees left until this limit. From Ada on, limits are given as values of T.Limit, which counts down."""
        relative = _minus(margin, degrees(f"gpu_temp_{limit}_tlimit_threshold"))
        return _minus(degrees(f"gpu_temp_{limit}_threshold"), temperature) if relative is None else relative

    return Cooling(
        slowdowns=None if set(reasons.values()) == {None} else frozenset(filter(reasons.get, reasons)),
        temperature=temperature,
        below_limit=below("max_gpu"),
        below_slowdown=below("slow"),
        memory_temperature=memory,
        memory_below_limit=_minus(degrees("gpu_temp_max_mem_threshold"), memory),
        unreadable=fields.unreadable,
    )


def _minus(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else round(a - b, 2)
