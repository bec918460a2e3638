"""Finding a job in the queue, and the command that changes it there."""

import re

from smedic.errors import SmedicError
from smedic.placement import sbatch
from smedic.placement.demand import Demand
from smedic.placement.scene import Scene
from smedic.slurm.queue import QueuedJob
from smedic.words import one_line

LISTED = 10


def find(job_id: str, scene: Scene) -> list[QueuedJob]:
    """All of an array, one of its tasks, or every component of a heterogeneous job."""
    if not (typed := re.fullmatch(r"0*(\d{1,10})(?:_(\d{1,10}|\[[\d,%:.-]+\])|\+\d{1,4})?", job_id.strip(), re.ASCII)):
        raise SmedicError(f"'{one_line(job_id, 40)}' is no job id; expected one such as 812, 812_3 or 812+1")
    number, task = typed.groups("")
    own = next((job for job in scene.jobs if job.number == number), None)
    leader = own.id.partition("+")[0] if own and "+" in own.id else number
    family = [job for job in scene.jobs if job.id.startswith((f"{leader}_", f"{leader}+"))] or list(filter(None, [own]))
    found = [job for job in family if _has_task(job, int(task))] if task.isdigit() else family
    if found:
        return sorted(found, key=lambda job: int(job.number))
    if family:
        raise SmedicError(f"job {number} has no task {task}; it has {_some([job.id for job in family])}")
    hidden = ", or PrivateData hides it" * scene.hides_jobs
    waiting = _some([job.id for job in scene.jobs if job.is_pending]) or "none"
    raise SmedicError(f"Slurm has no job {number}{hidden}; pending: {waiting}. For one that has ended, try postmortem")


def _has_task(job: QueuedJob, task: int) -> bool:
    tasks = job.id.partition("_")[2].partition("%")[0]
    spans = re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", tasks)
    # Slurm cuts a long list short.
    return "..." in tasks or any(task in range(int(a), int(b or a) + 1, int(step or 1)) for a, b, step in spans)


def _some(ids: list[str]) -> str:
    return ", ".join(ids[:LISTED]) + f" and {len(ids) - LISTED} more" * (len(ids) > LISTED)


def address(job: QueuedJob) -> str:
    """For scontrol, which takes the waiting tasks of an array without their throttle."""
    return sbatch.quoted(job.id.partition("_")[0] if "..." in job.id else re.sub(r"%\d+|:\d+", "", job.id))


def update_to(job: QueuedJob, before: Demand, after: Demand) -> str | None:
    """The command that changes the waiting job, so that it keeps its place. None if only a new job can be that."""
    changed = {sbatch.OPTIONS[name].key: text or "" for name, text in sbatch.changes(before, after).items()}
    if None in changed:
        return None
    if after.nodes and "NumNodes" in changed:
        changed["NumNodes"] = "-".join(map(str, after.nodes))
    return f"scontrol update JobId={address(job)} " + " ".join(f"{k}={sbatch.quoted(v)}" for k, v in changed.items())
