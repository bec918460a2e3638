"""Everything that a check may import. docs/api.md is generated from the docstrings of these names."""

from smedic.model.checks import Baseline, Counters, Sample, check
from smedic.model.findings import (
    NO_GPU,
    TOOL_MISSING,
    Finding,
    Logged,
    Remedy,
    Status,
    fail,
    passed,
    skip,
    unknown,
    warn,
)
from smedic.model.probes import ClockReading, Output, Replies, Unavailable, Unreadable, probe
from smedic.parsers.bmc import BmcEvent, BmcReading, Part, Sensor, Severity
from smedic.parsers.containers import Toolkit
from smedic.parsers.dcgm import Diagnostic
from smedic.parsers.dcgm.results import Cause, DiagnosticError, DiagnosticTest
from smedic.parsers.disks import Disk
from smedic.parsers.fabric_manager import FabricManager
from smedic.parsers.filesystems import FileSystem, Usage
from smedic.parsers.infiniband import Port, Ports
from smedic.parsers.kernel_log import KernelEvent, KernelLog, last_of_each_kind
from smedic.parsers.kernel_log.hardware import ErrorKind, HardwareError
from smedic.parsers.kernel_log.messages import Sign
from smedic.parsers.machine import Boot, Machine, Resources, Software
from smedic.parsers.nvidia_smi import DriverError, MigProfiles, NvidiaSmi
from smedic.parsers.nvidia_smi.gpus import Cooling, Fabric, Gpu, Load, Memory, remedy_for
from smedic.parsers.nvidia_smi.links import GpuLinks, NvLinks, Topology
from smedic.parsers.nvidia_smi.processes import GpuProcesses, Process
from smedic.parsers.nvsm import Nvsm
from smedic.parsers.system import BlockedThread, Daemons, System
from smedic.parsers.time_sync import Source, TimeSync
from smedic.settings.values import (
    Amount,
    AnyCase,
    CheckSettings,
    Deadline,
    Duration,
    Names,
    OneOrMore,
    Pattern,
    Section,
    Size,
    amount,
    matches,
    shorthand,
)
from smedic.slurm.job_details import Allocations, Idle
from smedic.slurm.nodes import Node
from smedic.util.words import count, listed, size, span

__all__ = [  # noqa: RUF022
    # Checks and probes
    "check", "probe", "Output", "Replies", "Unavailable", "Unreadable",
    # Findings
    "passed", "skip", "warn", "unknown", "fail", "Finding", "Logged", "Remedy", "Status", "NO_GPU", "TOOL_MISSING",
    # Facts about the GPUs
    "NvidiaSmi", "Gpu", "Memory", "Fabric", "Cooling", "Load", "DriverError", "remedy_for", "MigProfiles", "Topology",
    "NvLinks", "GpuLinks", "GpuProcesses", "Process", "Diagnostic", "DiagnosticTest", "DiagnosticError", "Cause",
    # Facts about the rest of the node
    "KernelLog", "KernelEvent", "Sign", "last_of_each_kind", "Boot", "Machine", "Resources", "Software", "Nvsm",
    "FabricManager", "Toolkit", "Ports", "Port", "FileSystem", "Usage", "TimeSync", "Source", "ClockReading",
    "System", "Daemons", "BlockedThread", "HardwareError", "ErrorKind", "Disk",
    # Facts from its BMC
    "BmcReading", "Sensor", "BmcEvent", "Part", "Severity",
    # Facts from Slurm
    "Node", "Idle", "Allocations",
    # Between sweeps
    "Baseline", "Sample", "Counters",
    # Settings
    "CheckSettings", "Section", "Duration", "Deadline", "Names", "Pattern", "matches", "Amount", "Size", "amount",
    "AnyCase", "OneOrMore", "shorthand",
    # Text for messages
    "count", "listed", "size", "span",
]  # fmt: skip
