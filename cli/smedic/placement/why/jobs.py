"""Finding a job in the queue, reading its demand, and changing that."""

import re
from typing import Any

from smedic.errors import SmedicError
from smedic.placement import sbatch
from smedic.placement.demand import Demand
from smedic.placement.features import alternatives
from smedic.placement.scene import Scene
from smedic.slurm.fields import hostlist, mebibytes, pairs, words
from smedic.slurm.gres import GPU, Gres, parse_gres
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


def demand_of(job: QueuedJob) -> Demand:
    low, high = _number(job.min_nodes) or 1, _number(job.max_nodes)
    tasks, per_node = _number(job.tasks), _number(job.tasks_per_node)
    by_socket = (one._replace(number=one.number * (_number(job.sockets) or 1)) for one in parse_gres(job.per_socket))
    per_task, cpus_per_gpu = _gpus(job.per_task), _gpus(job.cpus_per_gres)
    memory_per_gpu = _gpus(job.memory_per_gres)
    try:
        alternatives(constraint := job.features if words(job.features) else None)
    except ValueError as error:
        raise SmedicError(str(error)) from None
    return Demand(
        nodes=(low, high) if high else None if low == 1 else (low, max(tasks or 0, low)),
        gres=(*parse_gres(job.per_node), *by_socket),
        gpus=_gpus(job.per_job),
        gpus_per_task=per_task,
        # Slurm shows one task for each node where none were asked for.
        ntasks=tasks if per_task or (tasks or 0) > low else None,
        ntasks_per_node=per_node,
        cpus_per_task=cpus if (cpus := _number(job.cpus_per_task)) != 1 else None,
        cpus_per_gpu=cpus_per_gpu and cpus_per_gpu.number,
        mincpus=least if (least := _number(job.min_cpus) or 0) > (cpus or 1) * (per_node or 1) else None,
        **({"mem_per_gpu": memory_per_gpu.number} if memory_per_gpu else _memory(job, low)),
        exclusive=job.oversubscribe == "NO",
        partition=words(job.partition),
        time=job.limit,
        constraint=constraint,
        reservation=next(iter(words(job.reservation)), None),
        nodelist=hostlist(job.required_list),
        exclude=hostlist(job.excluded_list),
        user=job.user,
    )


def _number(text: str) -> int | None:
    return int(digits[0]) or None if (digits := re.match(r"\d+", text)) else None


def _gpus(text: str) -> Gres | None:
    return next((one for one in parse_gres(text) if one.name == GPU), None)


def _memory(job: QueuedJob, nodes: int) -> dict[str, Any]:
    """squeue does not say whether it is for each node or each CPU, but the total does."""
    each, asked = mebibytes(job.min_memory), pairs(job.tres.replace(",", " "))
    if not each:
        return {}
    by_node = abs(mebibytes(asked.get("mem", "0")) - each * int(asked.get("node", nodes)))
    by_cpu = abs(mebibytes(asked.get("mem", "0")) - each * int(asked.get("cpu", nodes)))
    return {"mem_per_cpu" if by_cpu < by_node else "mem": each}


def update_to(job: QueuedJob, before: Demand, after: Demand) -> str | None:
    """The command that changes the waiting job, so that it keeps its place. None if only a new job can be that."""
    changed = {sbatch.OPTIONS[name].key: text or "" for name, text in sbatch.changes(before, after).items()}
    if None in changed:
        return None
    if after.nodes and "NumNodes" in changed:
        changed["NumNodes"] = "-".join(map(str, after.nodes))
    return f"scontrol update JobId={address(job)} " + " ".join(f"{k}={sbatch.quoted(v)}" for k, v in changed.items())
