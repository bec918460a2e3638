"""For each of NHC's checks, a function from its arguments to smedic's settings."""

from functools import partial

from smedic.setup.nhc.patterns import Rule
from smedic.setup.nhc.rules import hardware, system

RULES: dict[str, Rule] = {
    "check_cmd_output": system.command_output,
    "check_cmd_status": system.command_status,
    "check_dmi_data_match": hardware.dmi,
    "check_file_contents": system.file_contents,
    "check_file_stat": system.file_stat,
    "check_file_test": system.file_test,
    "check_fs_free": partial(system.space, "free"),
    "check_fs_ifree": partial(system.space, "free_inodes"),
    "check_fs_iused": partial(system.space, "used_inodes"),
    "check_fs_mount": partial(system.mount, None),
    "check_fs_mount_ro": partial(system.mount, False),
    "check_fs_mount_rw": partial(system.mount, True),
    "check_fs_used": partial(system.space, "used"),
    "check_hw_cpuinfo": hardware.processors,
    "check_hw_eth": hardware.interface,
    "check_hw_ib": hardware.infiniband,
    "check_hw_mcelog": hardware.mcelog,
    "check_hw_mem": partial(hardware.total_memory, "memory and swap", "MemTotal|SwapTotal"),
    "check_hw_mem_free": partial(hardware.free_memory, "free memory and swap", "MemFree|Buffers|Cached|SwapFree"),
    "check_hw_physmem": partial(hardware.total_memory, "memory", "MemTotal"),
    "check_hw_physmem_free": partial(hardware.free_memory, "free memory", "MemFree|Buffers|Cached"),
    "check_hw_swap": partial(hardware.total_memory, "swap", "SwapTotal"),
    "check_hw_swap_free": partial(hardware.free_memory, "free swap", "SwapFree"),
    "check_nv_healthmon": partial(hardware.built_in, "dcgm", "DCGM's diagnostic takes the place of nvidia-healthmon"),
    "check_nvsmi_healthmon": partial(
        hardware.built_in, "gpu", "`gpu` also fails a GPU that is missing or needs a reset"
    ),
    "check_ps_daemon": system.daemon,
    "check_ps_loadavg": system.load,
    "check_ps_service": system.service,
    # Azure's
    "check_gpu_clock_throttling": partial(
        hardware.built_in, "thermal", "`thermal` fails a slowdown in hardware, warns of heat, and ignores other reasons"
    ),
    "check_gpu_count": hardware.gpu_count,
    "check_gpu_ecc": partial(
        hardware.built_in,
        "ecc",
        "`ecc` fails any new uncorrectable error, and has no limit on corrected or lifetime ones",
    ),
    "check_gpu_xid": partial(
        hardware.built_in, "xid", "`xid` has its own classes of Xids, and a failure stands until a repair or a reboot"
    ),
    "check_ib_link_flapping": hardware.flapping,
    "check_nvlink_status": partial(
        hardware.built_in, "nvlink", "`nvlink` allows for links that are down by design, and also fails slow ones"
    ),
    "check_nvme_count": hardware.nvme_count,
    # DeepOps'
    "check_nv_dcgmi_diag": partial(
        hardware.built_in, "dcgm", "`dcgm` fails for faults of the node, but not for a setting or for DCGM's own errors"
    ),
    "check_nv_drv_version": hardware.driver,
    "check_nv_gpu_count": hardware.gpu_count,
    "check_nv_pcie_link_width": hardware.link_width,
    "check_nv_retired_pages": partial(hardware.built_in, "ecc", "`ecc` also fails the other faults of a GPU's memory"),
    "check_xid_errors": partial(
        hardware.built_in,
        "xid",
        "`xid` fails only Xids of the hardware, and until a repair or a reboot, not for an hour",
    ),
}
