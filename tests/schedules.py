"""Made-up clusters with jobs, for placement. They are printed as Slurm would, and read back by the real parsers."""

import itertools
import shlex
import time
from collections import defaultdict

from made_up import HOUR, MINUTE, NOW
from smedic.placement.sbatch import read_script, request_from
from smedic.placement.snapshot import Health, SchedulerSnapshot
from smedic.slurm.config import Config
from smedic.slurm.job_details import parse_details
from smedic.slurm.jobs import QueuedJob
from smedic.slurm.nodes import parse_resources
from smedic.slurm.partitions import parse_partitions
from smedic.slurm.reservations import parse_reservations
from smedic.slurm.topology import parse_topology
from smedic.util.nodesets import expand, fold


def parse_request(options):
    """The request of sbatch options."""
    return request_from(read_script(f"#SBATCH {shlex.join(shlex.split(options))}", "job.sh").options)


def stamp(seconds):
    """That long from now."""
    return "Unknown" if seconds is None else time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(NOW + seconds))


def clock(seconds):
    return "UNLIMITED" if seconds is None else f"{seconds // HOUR:02}:{seconds % HOUR // MINUTE:02}:00"


class Schedule:
    """Every method returns the schedule, but `run` and `wait`, which return the job's id."""

    def __init__(self, **config):
        self.config = {"SLURM_VERSION": "24.11.5", "SelectTypeParameters": "CR_CORE_MEMORY", "DefMemPerCPU": "1000"}
        self.config |= config
        self.machines, self.partitions, self.leaves = {}, {}, defaultdict(list)
        self.jobs, self.details, self.reservations = [], [], []
        self.numbers, self.health, self.unit = itertools.count(1), Health(is_known=True), "SwitchName={} Level=0"

    def nodes(self, names, gpus=8, type="h100", leaf=None, partition="gpu", cpus=64, memory=512000, features="(null)"):
        for name in expand(names):
            self.machines[name] = {
                "gpus": gpus,
                "type": type,
                "cpus": cpus,
                "memory": memory,
                "features": features,
                "partitions": partition,
                "flags": "",
                "reason": "",
                "used": (0, 0, 0),
            }
            self.leaves[leaf].append(name)
        for name in partition.split(","):
            self.partitions.setdefault(name, {"Default": "NO" if self.partitions else "YES"})
        return self

    def partition(self, name, **keys):
        self.partitions[name] |= keys
        return self

    def blocks(self):
        self.unit = "BlockName={} BlockIndex=0"
        return self

    def flag(self, names, flags, reason=""):
        for name in expand(names):
            self.machines[name] |= {"flags": f"+{flags}", "reason": reason}
        return self

    def drain(self, names, reason="PSU swap"):
        return self.flag(names, "DRAIN", reason)

    def reserve(self, names, start, end, name="works"):
        state = "ACTIVE" if start <= 0 else "INACTIVE"
        times = f"StartTime={stamp(start)} EndTime={stamp(end)}"
        self.reservations.append(f"ReservationName={name} {times}\n   Nodes={names}\n   State={state}\n")
        return self

    def run(self, names, gpus=8, ends=HOUR, cpus=1, memory=1000, submitted=-HOUR, **columns):
        """With that much on each node."""
        for machine in map(self.machines.get, expand(names)):
            machine["used"] = tuple(map(sum, zip(machine["used"], (gpus, cpus, memory), strict=True)))
        gres = f"gpu:{machine['type']}:{gpus}(IDX:0-{gpus - 1})" if gpus else ""
        share = f"     Nodes={names} CPU_IDs=0-{cpus - 1} Mem={memory} GRES={gres}"
        columns = {"state": "RUNNING", "partition": machine["partitions"].split(",")[0]} | columns
        times = {"start_time": stamp(submitted), "end_time": stamp(ends)}
        return self._job(share, submitted, node_list=names, **times, **columns)

    def wait(self, nodes=1, gpus=8, limit=HOUR, plan="(null)", starts=None, submitted=-HOUR, keys="", **columns):
        """`gpus` can have a type. `keys` are further ones of scontrol, and `columns` those of squeue."""
        keys = f"   {keys} NumNodes={nodes}-{nodes} NumTasks={nodes} CPUs/Task=1\n   ReqTRES=cpu={nodes},node={nodes}"
        columns = {"state": "PENDING", "reason": "Resources", "partition": next(iter(self.partitions))} | columns
        columns = {"per_node": f"gres/gpu:{gpus}" if gpus else "N/A"} | columns
        return self._job(
            keys, submitted, time_limit=clock(limit), planned_list=plan, start_time=stamp(starts), **columns
        )

    def _job(self, lines, submitted, **columns):
        number = str(next(self.numbers))
        columns = {"id": number, "name": "train", "user": "alice", "priority": "100"} | columns
        self.jobs.append(QueuedJob(number=number, submit_time=stamp(submitted), **columns))
        self.details.append(f"JobId={number} JobName=train\n   SubmitTime=0\n{lines}\n   Network=(null)\n")
        return columns["id"]

    def snapshot(self):
        leaves = {leaf: names for leaf, names in self.leaves.items() if leaf}
        topology = [f"{self.unit.format(leaf)} Nodes={fold(names)}" for leaf, names in leaves.items()]
        if leaves and self.unit.startswith("Switch"):
            topology.append(f"SwitchName=spine Level=1 Nodes={fold(itertools.chain(*leaves.values()))}")
        partitions = (
            f"PartitionName={name}\n   {' '.join(f'{key}={value}' for key, value in keys.items())}\n"
            for name, keys in self.partitions.items()
        )
        return SchedulerSnapshot(
            NOW,
            Config({key: [value] for key, value in self.config.items()}),
            parse_resources("".join(_node(name, **machine) for name, machine in self.machines.items())),
            parse_partitions("".join(partitions)),
            self.jobs,
            parse_reservations("".join(self.reservations)),
            parse_topology("\n".join(topology)),
            self.health,
            lambda: parse_details("\n".join(self.details), self.jobs, ""),
        )


def _node(name, gpus, type, cpus, memory, features, partitions, flags, reason, used):
    gres = f"Gres=gpu:{type}:{gpus}(S:0-1)\n   GresUsed=gpu:{type}:{used[0]}(IDX:N/A)" if gpus else "Gres=(null)"
    state = "ALLOCATED" if used[1] == cpus else "MIXED" if used[1] else "IDLE"
    reason_line = f"   Reason={reason} [root@{stamp(0)}]\n" if reason else ""
    return (
        f"NodeName={name}\n   CPUAlloc={used[1]} CPUEfctv={cpus} CPUTot={cpus}\n   AvailableFeatures={features}\n"
        f"   {gres}\n   RealMemory={memory} AllocMem={used[2]}\n   State={state}{flags} ThreadsPerCore=1\n"
        f"   Partitions={partitions}\n{reason_line}"
    )
