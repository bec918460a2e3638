"""`nvidia-smi -q -x` (schema v13, at full size)."""

import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from mocks.hardware import Gpu, Host
from mocks.nvidia_smi.load import DEFAULT_WATTS, MAX_MHZ, load_of

Element = tuple[str, "str | int | list[Element]"]
NA = "N/A"


def document(host: Host, only: list[Gpu] | None = None) -> Iterator[str]:
    """With `-i` it still counts all GPUs."""
    yield '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v13.dtd">\n<nvidia_smi_log>'
    versions = _leaves(driver_version=host.driver, cuda_version="13.0")
    yield from _lines([("timestamp", time.ctime(host.now())), *versions, ("attached_gpus", len(host.gpus))])
    for gpu in only or host.gpus:
        yield f'\t<gpu id="{gpu.address}">'
        blocks = _identity(host, gpu) + _bus(host, gpu) + _load(host, gpu) + _memory_health(gpu) + _clocks(host, gpu)
        yield from _lines([*blocks, _fabric(host), _processes(host, gpu), ("accounted_processes", [])], depth=2)
        yield "\t</gpu>\n"
    yield "</nvidia_smi_log>"


def _lines(elements: list[Element], depth: int = 1) -> Iterator[str]:
    indent = "\t" * depth
    for tag, content in elements:
        if isinstance(content, list):
            yield f"{indent}<{tag}>"
            yield from _lines(content, depth + 1)
            yield f"{indent}</{tag}>"
        else:
            yield f"{indent}<{tag}>{content}</{tag}>"


def _leaves(**values: str | int) -> list[Element]:
    return list(values.items())


def _all(value: str | int, tags: str, prefix: str = "") -> list[Element]:
    return [(prefix + tag, value) for tag in tags.split()]


def _yes(flag: bool) -> str:
    return "Yes" if flag else "No"


def _enabled(flag: bool) -> str:
    return "Enabled" if flag else "Disabled"


def _identity(host: Host, gpu: Gpu) -> list[Element]:
    kind = host.kind
    modes = _leaves(current_mig=_enabled(gpu.mig_mode), pending_mig=_enabled(gpu.mig_pending))
    instances: list[Element] = [
        ("mig_device", [*_leaves(index=n, gpu_instance_id=device.id, compute_instance_id=0), _mig_errors()])
        for n, device in enumerate(gpu.mig_devices)
    ]
    return [
        *_leaves(product_name=kind.model, product_brand="NVIDIA", product_architecture=kind.architecture),
        *_leaves(display_mode="Requested functionality has been deprecated", display_active="Disabled"),
        *_leaves(persistence_mode=_enabled(gpu.persistence), addressing_mode="None"),
        ("mig_mode", modes if kind.has_mig else _all(NA, "current_mig pending_mig")),
        ("mig_devices", instances or "\n\t\t\tNone\n\t\t"),
        *_leaves(accounting_mode="Disabled", accounting_mode_buffer_size=4000),
        ("driver_model", _all(NA, "current_dm pending_dm")),
        *_leaves(serial=host.serial(gpu), uuid=f"GPU-{host.uuid(gpu.index)}", minor_number=gpu.index),
        *_leaves(vbios_version=host.vbios, multigpu_board="No", board_id=f"0x{gpu.bus:x}00"),
        *_all(NA, "board_part_number gpu_part_number gpu_fru_part_number"),
        ("platformInfo", _all(NA, "chassis_serial_number slot_number tray_index host_id peer_type module_id")),
        ("inforom_version", _all(NA, "img_version oem_object ecc_object pwr_object")),
        ("inforom_bbx_flush", _all(NA, "latest_timestamp latest_duration")),
        ("gpu_operation_mode", _all(NA, "current_gom pending_gom")),
        ("gpu_virtualization_mode", _leaves(virtualization_mode="None", host_vgpu_mode=NA)),
        *_leaves(gpu_recovery_action=gpu.recovery_action, gsp_firmware_version=host.driver),
    ]


def _mig_errors() -> Element:
    return "ecc_error_count", [("volatile_count", _leaves(sram_uncorrectable=0))]


def _bus(host: Host, gpu: Gpu) -> list[Element]:
    generation = 5 if host.kind.architecture == "Hopper" else 4
    generations = "max_link_gen current_link_gen device_current_link_gen max_device_link_gen max_host_link_gen"
    link: list[Element] = [
        ("pcie_gen", _all(generation, generations)),
        ("link_widths", _leaves(max_link_width="16x", current_link_width=f"{gpu.pcie_width}x")),
    ]
    pci: list[Element] = [
        *_leaves(pci_bus=f"{gpu.bus:02X}", pci_device="00", pci_domain="0000", pci_base_class=3, pci_sub_class=2),
        *_leaves(pci_device_id=f"{host.kind.device_id.upper()}10DE", pci_bus_id=gpu.address),
        ("pci_gpu_link_info", link),
        ("pci_bridge_chip", _all(NA, "bridge_chip_type bridge_chip_fw")),
        *_all(0, "replay_counter replay_rollover_counter"),
        *_all("0 KB/s", "tx_util rx_util"),
        *_all(NA, "atomic_caps_outbound atomic_caps_inbound"),
    ]
    return [("pci", pci)]


def _load(host: Host, gpu: Gpu) -> list[Element]:
    reasons = (
        "gpu_idle applications_clocks_setting sw_power_cap hw_slowdown hw_thermal_slowdown hw_power_brake_slowdown"
    )
    reasons += " sync_boost sw_thermal_slowdown display_clocks_setting"
    load = load_of(host, gpu)
    slowdowns = load.reasons(host.read_slowdowns(gpu))
    states = {f"clocks_event_reason_{r}": "Active" if r in slowdowns else "Not Active" for r in reasons.split()}
    counters = "sw_power_cap sync_boost sw_therm_slowdown hw_therm_slowdown hw_power_brake"
    total, used, free = (f"{n} MiB" for n in (host.kind.memory_mib, gpu.used_mib, host.kind.memory_mib - gpu.used_mib))
    power = "average_power_draw instant_power_draw"
    limits = "current_power_limit requested_power_limit default_power_limit min_power_limit max_power_limit"
    used_for = _leaves(gpu_util=f"{load.utilisation} %", memory_util=f"{load.memory_utilisation} %")
    readings = [
        *_all(f"{load.watts:.2f} W", power),
        *_all(f"{load.limit:.2f} W", "current_power_limit requested_power_limit"),
        *_all(f"{DEFAULT_WATTS:.2f} W", "default_power_limit max_power_limit"),
        ("min_power_limit", "200.00 W"),
    ]
    return [
        *_leaves(fan_speed=NA, performance_state="P0"),
        ("clocks_event_reasons", _leaves(**states)),
        ("clocks_event_reasons_counters", _all("0 us", counters, "clocks_event_reasons_counters_")),
        ("fb_memory_usage", _leaves(total=total, reserved="0 MiB", used=used, free=free)),
        ("bar1_memory_usage", _leaves(total="65536 MiB", used="1 MiB", free="65535 MiB")),
        ("cc_protected_memory_usage", _all("0 MiB", "total used free")),
        ("compute_mode", "Default"),
        ("utilization", used_for + _all("0 %", "encoder_util decoder_util jpeg_util ofa_util")),
        ("encoder_stats", _all(0, "session_count average_fps average_latency")),
        ("fbc_stats", _all(0, "session_count average_fps average_latency")),
        ("temperature", _temperature(host, gpu)),
        ("supported_gpu_target_temp", _all(NA, "gpu_target_temp_min gpu_target_temp_max")),
        ("gpu_power_readings", [("power_state", "P0"), *readings]),
        ("gpu_memory_power_readings", _all(NA, power)),
        ("module_power_readings", _all(NA, f"power_state {power} {limits}")),
        ("power_profiles", _all(NA, "requested_profiles enforced_profiles", "power_profile_")),
    ]


def _temperature(host: Host, gpu: Gpu) -> list[Element]:
    limits = {"max_threshold": 92, "slow_threshold": 89, "max_gpu_threshold": 87}
    if host.kind.architecture != "Ampere":
        limits = {"tlimit": 87 - gpu.temperature, "max_tlimit_threshold": -8, "slow_tlimit_threshold": -2}
        limits["max_gpu_tlimit_threshold"] = 0
    decimals = ".25" if host.kind.in_cloud else ""
    return [
        ("gpu_temp", f"{gpu.temperature}{decimals} C"),
        *((f"gpu_temp_{name}", f"{n}{decimals if name == 'tlimit' else ''} C") for name, n in limits.items()),
        *_leaves(gpu_target_temperature=NA, memory_temp="41 C"),
    ]


def _name(host: Host) -> str:
    """The stray process's first argument, unescaped."""
    try:
        return Path(f"/proc/{host.stray_pid}/cmdline").read_text(errors="replace").partition("\0")[0] or "python3"
    except OSError:
        return "python3"


def _processes(host: Host, gpu: Gpu) -> Element:
    about = _leaves(pid=host.stray_pid or 0, type="C", process_name=_name(host), used_memory=f"{gpu.used_mib} MiB")
    if gpu.rank_pid:
        about = _leaves(pid=gpu.rank_pid, type="C", process_name="python3", used_memory=f"{gpu.used_mib} MiB")
    elif not gpu.has_stray:
        return "processes", []
    return "processes", [("process_info", _all(NA, "gpu_instance_id compute_instance_id") + about)]


def _memory_health(gpu: Gpu) -> list[Element]:
    def counters(uncorrectable: int) -> list[Element]:
        others = "sram_correctable sram_uncorrectable_parity sram_uncorrectable_secded dram_correctable"
        return [*_all(0 if gpu.ecc else NA, others), ("dram_uncorrectable", uncorrectable if gpu.ecc else NA)]

    errors: list[Element] = [
        ("volatile", counters(gpu.double_bit_errors)),
        ("aggregate", [*counters(gpu.lifetime_errors), ("sram_threshold_exceeded", _yes(gpu.sram_threshold))]),
        ("aggregate_uncorrectable_sram_sources", _all(0, "l2 sm microcontroller pcie other", "sram_")),
        *_all("No", "channel_repair_pending tpc_repair_pending"),
    ]
    retired = _all(NA, "retired_count retired_pagelist")
    pages: list[Element] = [
        ("multiple_single_bit_retirement", retired),
        ("double_bit_retirement", retired),
        *_all(NA, "pending_blacklist pending_retirement"),
    ]
    banks = _all("640 bank(s)", "max", "row_remapper_histogram_")
    rows: list[Element] = [
        *_leaves(remapped_row_corr=0, remapped_row_unc=gpu.remapped_rows + gpu.remap_pending),
        *_leaves(remapped_row_pending=_yes(gpu.remap_pending), remapped_row_failure=_yes(gpu.remap_failed)),
        ("row_remapper_histogram", banks + _all("0 bank(s)", "high partial low none", "row_remapper_histogram_")),
    ]
    return [
        ("dram_encryption_mode", _all(NA, "current_dram_encryption pending_dram_encryption")),
        ("ecc_mode", _all(_enabled(gpu.ecc), "current_ecc pending_ecc")),
        ("ecc_errors", errors),
        ("retired_pages", pages),
        ("remapped_rows", NA if gpu.instances else rows),
    ]


def _clocks(host: Host, gpu: Gpu) -> list[Element]:
    steps: list[Element] = [("supported_graphics_clock", f"{mhz} MHz") for mhz in range(1980, 330, -15)]
    others = _leaves(mem_clock="2619 MHz", video_clock="1545 MHz")
    clocks, most = (_all(f"{mhz} MHz", "graphics_clock sm_clock") + others for mhz in (load_of(host, gpu).mhz, MAX_MHZ))
    applications = _leaves(graphics_clock="1980 MHz", mem_clock="2619 MHz")
    return [
        ("clocks", clocks),
        ("applications_clocks", applications),
        ("default_applications_clocks", applications),
        ("deferred_clocks", _all(NA, "mem_clock")),
        ("max_clocks", most),
        ("max_customer_boost_clocks", applications[:1]),
        ("clock_policy", _all(NA, "auto_boost auto_boost_default")),
        ("supported_clocks", [("supported_mem_clock", [("value", f"{mhz} MHz"), *steps]) for mhz in (2619, 1593)]),
    ]


def _fabric(host: Host) -> Element:
    if not host.kind.nvswitches:
        registration = _all(NA, "state status cliqueId clusterUuid")
    elif host.has_joined:
        registration = _leaves(state="Completed", status="Success", cliqueId=0, clusterUuid=str(uuid.UUID(int=0)))
    else:
        registration = [("state", "In Progress"), *_all(NA, "status cliqueId clusterUuid")]
    health = "summary bandwidth route_recovery_in_progress route_unhealthy access_timeout_recovery"
    return "fabric", [*registration, ("health", _all(NA, f"{health} incorrect_configuration"))]
