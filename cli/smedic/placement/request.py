"""What a job asks for: its sbatch options as fields, its `--constraint`, and the same for a job in the queue."""

import math
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal

from smedic.placement.snapshot import SchedulerSnapshot
from smedic.slurm.fields import GPU, Gres, amount, hostlist, mebibytes, pairs, parse_gres, words
from smedic.slurm.jobs import QueuedJob
from smedic.util.errors import SmedicError
from smedic.util.words import count

FeatureTest = Callable[[frozenset[str]], bool]
_FEATURE = re.compile(r"[\w.=:+-]+")
_EXPECTED_FEATURES = "expected features joined by & and |, such as 'a100|h100'"


@cache
def feature_tests(constraint: str | None) -> tuple[FeatureTest, ...]:
    """Parse `--constraint` into tests. All nodes of a job must pass the same one; `[rack1|rack2]` gives two."""
    if not constraint:
        return (lambda _: True,)
    if "*" in constraint:
        raise ValueError("smedic does not understand counts of features")
    if len(constraint) > 1000 or constraint.count("(") > 20:
        raise ValueError("it is too long")
    if choice := re.fullmatch(r"([^\[\]]*)\[([^\[\]]+)\]([^\[\]]*)", constraint):
        options = re.split(r"\|(?![^(]*\))", choice[2])
        return tuple(test for one in options for test in feature_tests(f"{choice[1]}({one}){choice[3]}"))
    return (_parse_features(iter([*re.findall(rf"{_FEATURE.pattern}|\S", constraint), ""]), end=""),)


def feature_names(constraint: str | None) -> list[str]:
    return _FEATURE.findall(constraint or "")


def _parse_features(tokens: Iterator[str], end: str) -> FeatureTest:
    """Parse an expression up to the token `end`. Slurm reads from left to right, and gives & no precedence."""
    terms, sign = list[tuple[str, FeatureTest]](), "|"
    while sign != end:
        word = next(tokens, "")
        if sign not in ("&", ",", "|") or not (word == "(" or _FEATURE.fullmatch(word)):
            raise ValueError(_EXPECTED_FEATURES)
        terms.append((sign, _parse_features(tokens, end=")") if word == "(" else frozenset([word]).issubset))
        sign = next(tokens, "")

    def test(features: frozenset[str]) -> bool:
        holds = False
        for sign, term in terms:
            holds = (holds or term(features)) if sign == "|" else (holds and term(features))
        return holds

    return test


@dataclass(frozen=True)
class JobRequest:
    """A job's sbatch options, each in the field of its name. Memory is in MiB, and time in seconds."""

    nodes: tuple[int, int] | None = None
    gpus_per_node: tuple[Gres, ...] = ()
    gres: tuple[Gres, ...] = ()
    gpus: Gres | None = None
    gpus_per_task: Gres | None = None
    ntasks: int | None = None
    ntasks_per_node: int | None = None
    cpus_per_task: int | None = None
    cpus_per_gpu: int | None = None
    mincpus: int | None = None
    mem: int | None = None
    """0 asks for all of the node's memory."""
    mem_per_cpu: int | None = None
    mem_per_gpu: int | None = None
    exclusive: bool = False
    partition: tuple[str, ...] = ()
    time: float | None = None
    constraint: str | None = None
    reservation: str | None = None
    account: str | None = None
    qos: str | None = None
    nodelist: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    user: str = ""
    gpu_memory: int = 0
    """This and `user` are not options of sbatch."""

    @cached_property
    def per_node(self) -> tuple[Gres, ...]:
        return tuple(one for one in (*self.gpus_per_node, *self.gres) if one.number)

    @cached_property
    def tasks(self) -> int | None:
        """`--ntasks`, or else the number that `--gpus` and `--gpus-per-task` imply."""
        implied = self.gpus.number // self.gpus_per_task.number if self.gpus and self.gpus_per_task else None
        return self.ntasks or implied

    @cached_property
    def unit(self) -> Literal["node", "gpu", "task"]:
        """What Slurm may distribute unevenly over the nodes. With `node`, every node gets the same."""
        if self.gpus and not (amount(self.per_node) or self.gpus_per_task):
            return "gpu"
        return "task" if self.tasks and not self.ntasks_per_node else "node"

    @cached_property
    def loose_tasks(self) -> int:
        """The number of tasks that Slurm distributes independently of the job's GPUs."""
        return (self.ntasks or 0) if self.unit == "gpu" and not self.ntasks_per_node else 0

    @cached_property
    def node_range(self) -> tuple[int, int]:
        """The fewest and the most nodes that the job can have.

        It has no more nodes than tasks, and no more than GPUs. But without a count of nodes, Slurm adds GPUs to suit
        the tasks.
        """
        is_bound = self.gpus and (self.nodes or not self.loose_tasks)
        most = min(self.tasks or math.inf, self.gpus.number if self.gpus and is_bound else math.inf)
        least = max(len(self.nodelist), 1)
        if self.gpus and (each := amount(self.per_node)):
            least = most = math.ceil(self.gpus.number / each)
        elif self.tasks and self.ntasks_per_node:
            least = max(least, math.ceil(self.tasks / self.ntasks_per_node))
        low, high = self.nodes or (least, least if self.unit == "node" else most)
        high = int(min(max(high, least), most))
        return min(max(low, least), high), high

    @cached_property
    def units(self) -> int:
        """How many of `unit` the job needs in all."""
        if self.unit == "node":
            return self.node_range[0]
        return self.gpus.number if self.gpus and self.unit == "gpu" else self.tasks or 1

    @property
    def all_gres(self) -> tuple[Gres, ...]:
        return (*self.per_node, *filter(None, (self.gpus, self.gpus_per_task)))

    @property
    def gpu_type(self) -> str:
        return next((wanted.type for wanted in self.all_gres if wanted.name == GPU and wanted.type), "")

    @property
    def names_all_nodes(self) -> bool:
        return len(self.nodelist) >= self.node_range[1]

    @property
    def total_tasks(self) -> int:
        return self.tasks or self.node_range[0] * (self.ntasks_per_node or 1)

    @property
    def total_gpus(self) -> int:
        if self.gpus_per_task:
            return self.gpus_per_task.number * self.total_tasks
        return self.gpus.number if self.gpus else self.node_range[0] * amount(self.per_node)

    @property
    def shape(self) -> str:
        """The request in words, such as `2 nodes with 8 h100 GPUs each`."""
        low, high = self.node_range
        nodes = count(low, "node") if low == high else f"{low} to {high} nodes"
        if self.per_node:
            text = f"{nodes} with {' and '.join(map(in_words, self.per_node))}"
            return f"{text} each" if high > 1 else text
        if self.total_gpus:
            total = in_words(Gres(GPU, self.gpu_type, self.total_gpus))
        elif self.unit == "task":
            total = count(self.units, "task")
        else:
            return nodes
        return f"{total} on {nodes}" if self.nodes else total

    def with_gpus(self, *, each: int | None = None, type: str | None = None) -> "JobRequest":
        """Change the number of GPUs on each node or their type, in the options that the request already uses."""

        def changed(wanted: Gres, number: int | None) -> Gres:
            new = Gres(GPU, wanted.type if type is None else type, number or wanted.number)
            return new if wanted.name == GPU else wanted

        return replace(
            self,
            gpus_per_node=tuple(changed(wanted, each) for wanted in self.gpus_per_node),
            gres=tuple(changed(wanted, each) for wanted in self.gres),
            gpus=self.gpus and changed(self.gpus, None),
            gpus_per_task=self.gpus_per_task and changed(self.gpus_per_task, None),
        )

    def on_nodes(self, nodes: int) -> "JobRequest | None":
        """Scale the request to that many equal nodes. None if its nodes may differ, or its totals do not divide."""
        low, high = self.node_range
        gpus, tasks = self.gpus.number if self.gpus else 0, self.tasks or 0
        if (low != high and self.unit != "node") or gpus % low or tasks % low:
            return None
        per_node = (self.gpus._replace(number=gpus // low),) if self.gpus and self.unit == "gpu" else self.gpus_per_node
        return replace(
            self,
            nodes=(nodes, nodes),
            gpus=self.gpus and self.gpus._replace(number=gpus // low * nodes),
            gpus_per_node=per_node,
            ntasks=self.ntasks and tasks // low * nodes,
            ntasks_per_node=self.ntasks_per_node or tasks // low or None,
        )


def in_words(gres: Gres) -> str:
    noun = {GPU: "GPU", "shard": "shard"}.get(gres.name)
    return count(gres.number, f"{gres.type} {noun}".strip()) if noun else str(gres)


def request_of(job: QueuedJob, snapshot: SchedulerSnapshot) -> JobRequest:
    """Reconstruct the request of a job in the queue."""
    keys = snapshot.details(job).keys
    if "NumNodes" not in keys:
        raise SmedicError("scontrol does not show it")
    try:
        feature_tests(keys.get("Features"))
    except ValueError as error:
        raise SmedicError(str(error)) from None

    # The first number in NumNodes is Slurm's guess, and only a second one says that the user has set a count.
    least = int(pairs(keys.get("ReqTRES", keys.get("TRES", "")).replace(",", " ")).get("node", 1))
    _, is_set, most = keys["NumNodes"].replace(",", "-").rpartition("-")
    tasks, per_node = _number(keys.get("NumTasks")), _number(keys.get("NtasksPerN:B:S:C"))
    cpus, min_cpus = _number(keys.get("CPUs/Task")) or 1, _number(keys.get("MinCPUsNode")) or 1
    per_task = _gpus(job.per_task)
    sockets = _number(keys.get("Socks/Node")) or _number(keys.get("ReqB:S:C:T", "").partition(":")[2]) or 1
    by_socket = (one._replace(number=one.number * sockets) for one in parse_gres(job.per_socket))
    cpus_per_gpu, memory_per_gpu = _gpus(job.cpus_per_gres), _gpus(job.memory_per_gres)
    # Slurm shows one task for each node where none were asked for.
    implied_tasks = least if is_set else 1
    is_exclusive = keys["Exclusive"] in ("NODE", "TOPO") if "Exclusive" in keys else job.oversubscribe == "NO"
    return JobRequest(
        nodes=(least, max(_number(most) or 1, least)) if is_set else None,
        gres=(*parse_gres(job.per_node), *by_socket),
        gpus=_gpus(job.per_job),
        gpus_per_task=per_task,
        ntasks=tasks if per_task or (tasks or 0) > implied_tasks else None,
        ntasks_per_node=per_node,
        cpus_per_task=cpus if cpus > 1 else None,
        cpus_per_gpu=cpus_per_gpu.number if cpus_per_gpu else None,
        mincpus=min_cpus if min_cpus > cpus * (per_node or 1) else None,
        mem=mebibytes(keys.get("MinMemoryNode", "0")) or None,
        mem_per_cpu=mebibytes(keys.get("MinMemoryCPU", "0")) or None,
        mem_per_gpu=memory_per_gpu.number if memory_per_gpu else None,
        exclusive=is_exclusive,
        partition=words(job.partition),
        time=job.limit,
        constraint=keys.get("Features"),
        reservation=job.reservation,
        nodelist=hostlist(keys.get("ReqNodeList", "")),
        exclude=hostlist(keys.get("ExcNodeList", "")),
        user=job.user,
    )


def request_key(job: QueuedJob, snapshot: SchedulerSnapshot) -> Hashable:
    """A key that is equal for jobs whose requests differ only in the user. It is far cheaper than `request_of`."""
    gres = job.per_node, job.per_job, job.per_task, job.per_socket, job.cpus_per_gres, job.memory_per_gres
    return gres, job.partition, job.time_limit, job.reservation_name, job.oversubscribe, snapshot.details(job).request


def _number(text: str | None) -> int | None:
    """Parse the number that `text` starts with. None for 0 or for no number."""
    if not (digits := re.match(r"(\d+)(K?)", text or "")):
        return None
    return int(digits[1]) * (1024 if digits[2] else 1) or None


def _gpus(text: str) -> Gres | None:
    return next((one for one in parse_gres(text) if one.name == GPU), None)
