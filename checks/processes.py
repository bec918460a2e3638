"""A process is a stray only if it was already running when Slurm showed the node idle, so the processes of a job that
has just started never are. After a job has ended, its processes have `grace` to exit. Graphics
processes, such as an X server, do not count.

A process can give itself any name, so a name alone spares none. NVIDIA's daemons and `Xorg` are spared when they belong
to a system account: root, `nobody`, or a uid below the node's `UID_MIN`. A name in `allow`, and the MPS server, is also
spared when a user runs a program or script of that name that belongs to root. A user can still load their own code into
such a program, so prefer `users`. Where smedic's login cannot become root, it cannot see the program, and `allow` goes
by the name.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `stray` | fail | fix | A process computes on a GPU, and belongs to no job. |
| `memory-leak` | fail | reset | A GPU with no process has had more than `memory` in use for two sweeps. |
| `memory-leak` | warn | | The same, in one sweep so far. |
"""

from collections.abc import Iterator

from pydantic import Field

from smedic.api import (
    CheckSettings,
    Duration,
    Finding,
    GpuProcesses,
    Idle,
    Names,
    NvidiaSmi,
    Process,
    Remedy,
    Sample,
    Size,
    amount,
    check,
    fail,
    passed,
    size,
    skip,
    span,
    warn,
)

DAEMONS = (
    *("nv-hostengine", "nvvs", "dcgmi", "dcgm-exporter", "nv-fabricmanager", "nvidia-persistenced", "nvidia-imex"),
    *("nvidia-powerd", "nvsm", "Xorg"),
)
MPS_SERVER = "nvidia-cuda-mps-server"
"""It runs as the user whom it serves."""
NAME_LENGTH = 15


class ProcessesSettings(CheckSettings):
    idle_only: bool = Field(default=True, description="Skip nodes that have a job, where it can find nothing.")
    allow: Names = Field(default=(), description="Programs to spare, if root owns them or a system account runs them.")
    users: Names = Field(default=(), description="Users whose processes to spare.")
    grace: Duration = Field(default=60, description="How long a node must be idle, and a process running.")
    memory: Size = Field(default="1G", description="How much memory a GPU with no process may have in use.")

    @property
    def daemons(self) -> tuple[str, ...]:
        """Cut to the length at which the kernel cuts the name of a process, as `allowed` is."""
        return tuple(name[:NAME_LENGTH] for name in DAEMONS)

    @property
    def allowed(self) -> tuple[str, ...]:
        return tuple(name[:NAME_LENGTH] for name in (MPS_SERVER, *self.allow))


class Leaks(Sample):
    gpus: tuple[int, ...] = ()


@check("processes", judges_gpus=True)
def processes(
    running: GpuProcesses, smi: NvidiaSmi, idle: Idle | None, last: Leaks | None, settings: ProcessesSettings
) -> Iterator[Finding | Leaks]:
    """Nothing uses the GPUs of a node on which Slurm runs no job."""
    if not idle or running.beside_a_job:
        yield skip("busy", "the node is not idle")
    elif idle.since < settings.grace:
        yield skip("busy", "the node has only just become idle")
    else:
        for process in running.processes:
            gpus = [gpu.index for gpu in smi.gpus if process.pid in gpu.pids]
            # ps counts whole seconds.
            if process.age > idle.asked + settings.grace + 1 and not _is_spared(process, settings):
                yield from (_stray(process, gpu) for gpu in gpus)
        yield from _leaks(smi, last if last and last.age < idle.since + idle.asked else None, settings)
        yield passed("no stray process")


def _is_spared(process: Process, settings: ProcessesSettings) -> bool:
    if process.user in settings.users:
        return True
    if process.name in settings.allowed:
        return process.origin is not None
    return process.name in settings.daemons and process.origin == "system"


def _stray(process: Process, gpu: int) -> Finding:
    message = f"is used outside a job by {process.user}'s {process.name} (pid {process.pid}, {span(process.age)} old)"
    return fail("stray", message, Remedy.FIX, gpu=gpu)


def _leaks(smi: NvidiaSmi, last: Leaks | None, settings: ProcessesSettings) -> Iterator[Finding | Leaks]:
    """Warn at first and fail in the next sweep, since a process that is just exiting looks like a leak."""
    used = {gpu.index: gpu.used_mib << 20 for gpu in smi.gpus if gpu.used_mib and not gpu.pids}
    leaks = {gpu: bytes for gpu, bytes in used.items() if bytes > amount(settings.memory)}
    for gpu, bytes in leaks.items():
        message = f"has {size(bytes)} in use, and no process"
        if last and gpu in last.gpus:
            yield fail("memory-leak", message, Remedy.RESET, gpu=gpu)
        else:
            yield warn("memory-leak", message, gpu=gpu)
    yield Leaks(gpus=tuple(leaks))
