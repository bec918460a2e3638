"""The names of checks and codes by which the rest of smedic knows a finding. They are a stored format.

A Slurm reason and an event keep only a finding's check and code. So what must also be known of those is a table here,
and not a field of `Finding`.
"""

GPU_CHECK = "gpu"
XID_CHECK = "xid"
DCGM_CHECK = "dcgm"
FABRIC_CHECK = "fabric"
MIG_CHECK = "mig"
PROCESSES_CHECK = "processes"
DRIFT_CHECK = "drift"
BMC_CHECK = "bmc"

ABOUT_GPUS = (XID_CHECK, GPU_CHECK, "ecc", DCGM_CHECK, "nvlink", FABRIC_CHECK)
"""The checks whose faults can only hit a job that has GPUs."""
ABOUT_PRESENCE = (GPU_CHECK, "nvlink", "ib")
"""The checks that find a GPU, a link or a port that has gone, which the kernel's log may not show."""
ABOUT_THE_BOARD = ("nvlink", "pcie", "thermal")
"""The checks that name a GPU for what may be the fault of a cable, the board or the cooling."""

GPU_MISSING = "gpu/missing"
WRONG_CPUS = "host/cpus"
REFUSED_FOR_MIG = "dcgm/mig"
BMC_LEAK = "bmc/leak"
BMC_OFF = "bmc/powered-off"
BMC_UNREAD = "bmc/unread"
CONTAINED_XID = "xid/94"
"""It kills the process, and leaves the node healthy."""
FOLLOW_UP_XIDS = ("xid/45", "xid/154")
"""These only ever follow another Xid."""
FATAL_TO_JOBS = (
    *("gpu/lost", GPU_MISSING, "gpu/query-failed", "gpu/recovery-pending", "gpu/driver-*", "gpu/hung"),
    *("ecc/uncorrectable", "dcgm/needs-reboot", "dcgm/memory-error", "fabric/not-running", "fabric/unhealthy"),
    *("nvlink/inactive", "nvlink/untrained", "ib/missing", "ib/down", "ib/flapping", "ib/too-few"),
    *("host/not-mounted", "host/mount-broken", "host/disk-full", "xid/*"),
    *("system/memory-error", "system/machine-check", "system/pcie-error", "system/disk-error", "system/file-system"),
    *("bmc/memory-error", "bmc/cpu-error", "bmc/pcie-error"),
)
"""Patterns for the failures that end or hang a job. Other failures slow it down, or only threaten the next job."""

# These codes mean the same in every check and test.
HAS_A_JOB = "busy"
POWERED_DOWN = "off"
HAS_NO_GPUS = "no-gpus"
HAS_MIG = "mig"
IN_PROLOG = "in-prolog"
TESTS_SKIPPED = "tests-skipped"
SETTLING = "settling"
"""A failure that has yet to have its time after a boot or a reset."""
