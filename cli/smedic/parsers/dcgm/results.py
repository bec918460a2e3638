"""The tests of `dcgmi diag`, from its JSON or its table, and the causes of their errors.

DCGM's own severity is no guide to the cause: a graphics process is RESET, a bad library ISOLATE, a narrow link CONFIG.
The width and generation that it wants of a PCIe link do not fit many cloud nodes, so the `pcie` check judges those.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from smedic.model.probes import Unreadable

LOAD_TESTS = {
    2: ("memory", "pcie"),
    3: ("diagnostic", "targeted_stress", "targeted_power", "memory_bandwidth"),
    4: ("memtest", "pulse_test"),
}
"""What each level adds in every version. The others, such as EUD, need packages that healthy nodes often lack."""


class Cause(StrEnum):
    """The values are the codes of [the dcgm check](checks.md#dcgm)."""

    FAULTY_MEMORY = "faulty-memory"
    HARDWARE = "hardware"
    NEEDS_REBOOT = "needs-reboot"
    MEMORY_ERROR = "memory-error"
    NEEDS_RESET = "needs-reset"
    LINK = "link"
    DEGRADED = "degraded"
    SLOWED_DOWN = "slowed-down"
    DRAIN_P2P = "drain-p2p"
    OTHER = "test-failed"
    DRIVER_MISMATCH = "driver-mismatch"
    FABRIC = "fabric-not-ready"
    SOFTWARE = "software"
    PERSISTENCE = "persistence-mode"
    ENVIRONMENT = "environment"
    BUSY = "gpu-busy"
    TOOL = "tool-error"


# The DCGM_FR_* numbers. Those of failed CUDA calls (51, 54, 59, 64-66) are absent, since only their text tells.
_IDS = {
    Cause.FAULTY_MEMORY: "7 8 52 58 79 80 111 118 132",
    Cause.HARDWARE: "9 95",
    Cause.NEEDS_REBOOT: "120 126",
    Cause.MEMORY_ERROR: "4 57 81 102 103 105 106",
    Cause.NEEDS_RESET: "6 83 84 85 125 128 129",
    Cause.DRAIN_P2P: "127",
    Cause.SLOWED_DOWN: "10 12 40 41 42 43",
    Cause.LINK: "3 13 14 15 16 17 70 71 86 87 88 98 99 100 104 107 109 113 114 115 116 119 121",
    Cause.DEGRADED: "5 11 30 31 33 34 35 36 38 39 50 62 63 101 110 131",
    Cause.FABRIC: "108 112 122 123",
    Cause.SOFTWARE: "18 20 22 23 24",
    Cause.PERSISTENCE: "29",
    Cause.ENVIRONMENT: "28 45 46 48 55 60 61 68 72 74 78 117",
    Cause.BUSY: "25 56",
    Cause.TOOL: "1 2 19 21 26 27 32 37 44 47 49 53 67 69 73 75 76 77 82 89 90 91 92 93 94 96 97 124 130",
}
_BY_ID = {int(error_id): cause for cause, ids in _IDS.items() for error_id in ids.split()}
_GENERIC_IDS = {33, 34, 35, 36, 38, 39, 101}
"""Their text names the counter or the Xid that they are about."""

# For tables and old JSON, which have no ids. One message can hold several errors, so the gravest comes first.
_TEXTS = {
    Cause.FAULTY_MEMORY: r"remapping failed|faulty memory|memory mismatch|miscompare|NaN-value|SRAM.*threshold"
    r"|retired pages|Detected XID 64\b",
    Cause.HARDWARE: r"corrupt.*inforom|inforom.*corrupt",
    Cause.NEEDS_REBOOT: r"off the bus|GPU is lost|Detected XID 79\b|Recovery action: \d \(\w*(REBOOT|BUS)"
    r"|operating system in an inconsistent state",
    Cause.MEMORY_ERROR: r"double-bit|uncontained error|uncorrectable ECC|ecc_[sd]be_",
    Cause.NEEDS_RESET: r"remappings are pending|rows were remapped|pending (page )?retire|requires (a )?reset"
    r"|Recovery action: \d \(\w*RESET|operating at reduced capacity",
    Cause.DRAIN_P2P: r"DRAIN_P2P|peer-to-peer traffic to be quiesced",
    Cause.DRIVER_MISMATCH: r"unsupported display driver|driver version is insufficient|library version mismatch",
    Cause.FABRIC: r"system not yet initialized|\bIMEX\b|_IMEX_",
    Cause.LINK: r"PCIe.replay|NvLink.*(down|errors|are up)|errors on NvSwitch|NvSwitch SXID|peer-to-peer test",
    Cause.SLOWED_DOWN: r"(thermal|power).violation|clocks event|throttl(ed|ing)|maximum allowed temperature",
    Cause.DEGRADED: r"did not (reach|exceed)|Detected XID|exceeded|failing to meet|(above|below) the threshold"
    r"|single-bit|read the power usage",
    Cause.SOFTWARE: r"denylist|blacklist|Cannot open library|libnvidia-ml|could not be accessed directly"
    r"|number of devices NVML returns",
    Cause.BUSY: r"busy or unavailable|Couldn't allocate at least|out of memory|utilization for the GPU"
    r"|graphics contexts",
    Cause.TOOL: r"internal error|host ?engine|Could not query field|Unable to (add field watches|generate|get field)"
    r"|aborted early|Error using DCGM API|Error calling NVML API|bytes on the host|permissions to create"
    r"|Bad parameter to|not supported by this API|can only return up to|clocks <= |Had to restore|No valid GPUs",
    Cause.PERSISTENCE: r"Persistence mode for",
    Cause.ENVIRONMENT: r"environment variable|Skipping|is skipped|in a pending state|Enforced power limit"
    r"|running at PCI link",
}

# For an error whose id and text are both unknown, by the name of the Deployment check.
_CHECKS = {
    "Denylist": Cause.SOFTWARE,
    "Blacklist": Cause.SOFTWARE,
    "NVML Library": Cause.SOFTWARE,
    "CUDA Main Library": Cause.SOFTWARE,
    "Permissions and OS Blocks": Cause.SOFTWARE,
    "Persistence Mode": Cause.PERSISTENCE,
    "Environment Variables": Cause.ENVIRONMENT,
    "Graphics Processes": Cause.BUSY,
    "Fabric Manager": Cause.FABRIC,
}


@dataclass(frozen=True)
class DiagnosticError:
    cause: Cause
    """The kind of fault, by the error's id or text."""
    gpu: int | None
    """The GPU's index, if the error names one."""
    text: str
    """dcgmi's message. Empty where it gives no reason."""


@dataclass(frozen=True)
class DiagnosticTest:
    name: str
    """As dcgmi prints it."""
    ran: bool
    """It passed, failed or warned, and was not just skipped."""
    failed: bool
    """It failed on at least one device."""
    warned: bool
    """Its status is `Warn`, which only a table shows. The JSON prints that as `Fail`."""
    errors: tuple[DiagnosticError, ...]
    """Its errors and warnings."""
    skipped_gpus: tuple[int, ...] = ()
    """The indices of the GPUs on which it was skipped."""

    @property
    def key(self) -> str:
        """Its name as DCGM 4 spells it, such as `targeted_power`."""
        return self.name.lower().removeprefix("gpu ").replace(" ", "_")

    @property
    def is_load_test(self) -> bool:
        """It puts load on the GPUs, as the tests from level 2 on do."""
        return self.key == "sm_stress" or any(self.key in keys for keys in LOAD_TESTS.values())

    @property
    def is_stress_test(self) -> bool:
        """It is a load test beyond level 2. Those of level 2 take seconds, and do not heat a GPU."""
        return self.is_load_test and self.key not in LOAD_TESTS[2]


class TestBuilder:
    """Gathers one test from the rows or entries that it is spread over."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.statuses: list[tuple[str, int | None]] = []
        self.errors: list[DiagnosticError] = []
        self.texts: set[str] = set()

    def add_status(self, status: str, gpu: int | None = None) -> None:
        # `CPU EUD Test` passes on its plugin's own spelling.
        if status.title() not in ("Pass", "Fail", "Warn", "Skip", "Not Run", ""):
            raise Unreadable(f"printed the status '{status}' for {self.name}")
        self.statuses.append((status.title(), gpu))

    def add_error(self, text: str, gpu: int | None, error_id: int | None = None) -> None:
        text = text.strip()
        # From 4.5 the summary repeats each GPU's errors.
        if gpu is None and text in self.texts:
            return
        self.texts.add(text)
        cause = classify(error_id, text, self.name)
        self.errors.append(DiagnosticError(cause, gpu_named_in(text) if gpu is None else gpu, text))

    def build(self) -> DiagnosticTest:
        statuses = {status for status, _ in self.statuses}
        unexplained = (DiagnosticError(classify(None, "", self.name), gpu, "") for gpu in self._unexplained())
        return DiagnosticTest(
            name=self.name,
            ran=not statuses.isdisjoint(("Pass", "Fail", "Warn")),
            failed="Fail" in statuses,
            warned="Warn" in statuses,
            errors=(*self.errors, *unexplained),
            skipped_gpus=tuple(gpu for status, gpu in self.statuses if status == "Skip" and gpu is not None),
        )

    def _unexplained(self) -> Sequence[int | None]:
        """The failures that no error accounts for."""
        failures = {gpu for status, gpu in self.statuses if status == "Fail"}
        named = {error.gpu for error in self.errors}
        # One GPU's error in `software` marks every GPU as failed, and so may an error that names none.
        if not failures or None in named or (named and self.name == "software"):
            return []
        gpus = sorted(gpu for gpu in failures - named if gpu is not None)
        return gpus if gpus or named else [None]


def gpu_named_in(text: str) -> int | None:
    named = re.search(r"\bGPU:? (\d{1,3})\b", text)
    return int(named[1]) if named else None


def classify(error_id: int | None, text: str, test: str) -> Cause:
    if error_id in _BY_ID and error_id not in _GENERIC_IDS:
        return _BY_ID[error_id]
    for cause, pattern in _TEXTS.items():
        if re.search(pattern, text[:2000], re.IGNORECASE):
            return cause
    if error_id in _GENERIC_IDS:
        return Cause.DEGRADED
    # 4.x starts a message with the name of its check. Before that, the check was a test of its own.
    return next((cause for name, cause in _CHECKS.items() if name == test or text.startswith(name)), Cause.OTHER)
