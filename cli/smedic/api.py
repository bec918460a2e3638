"""All that a check may use. With the command line, this is smedic's public surface."""

from smedic.checking import check
from smedic.findings import TOOL_MISSING, Finding, Remedy, Status, fail, passed, skip, unknown, warn
from smedic.formats.dcgm import Diagnostic
from smedic.formats.dcgm.causes import Cause
from smedic.formats.dcgm.results import DiagnosticError, DiagnosticTest
from smedic.formats.fabric_manager import FabricManager
from smedic.formats.machine import Machine
from smedic.formats.nvidia_smi import NvidiaSmi
from smedic.formats.nvidia_smi.errors import DriverError
from smedic.formats.nvidia_smi.gpus import Fabric, Gpu, Memory
from smedic.formats.time_sync import TimeSync
from smedic.formats.time_sync.state import Source
from smedic.probes import ClockReading, Output, Unreadable, probe
from smedic.settings.values import CheckSettings, Duration
from smedic.slurm.nodes import Node
from smedic.words import count, span

__all__ = [
    "TOOL_MISSING",
    "Cause",
    "CheckSettings",
    "ClockReading",
    "Diagnostic",
    "DiagnosticError",
    "DiagnosticTest",
    "DriverError",
    "Duration",
    "Fabric",
    "FabricManager",
    "Finding",
    "Gpu",
    "Machine",
    "Memory",
    "Node",
    "NvidiaSmi",
    "Output",
    "Remedy",
    "Source",
    "Status",
    "TimeSync",
    "Unreadable",
    "check",
    "count",
    "fail",
    "passed",
    "probe",
    "skip",
    "span",
    "unknown",
    "warn",
]
