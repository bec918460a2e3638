"""What scontrol and squeue of Slurm 22.05 print on a large and busy cluster, and two programs that print it.

No controller can have thousands of running jobs without as many slurmd.
"""

import random
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from smedic.slurm.jobs import QueuedJob
from smedic.util.nodesets import fold

LEAF, JOBS_A_NODE, HOUR = 20, 5, 3600
MARK = "~mark~"
"""Where the random mark goes that smedic asks for."""

_STAND_IN = """#!{python} -S
import os, sys
folder, is_squeue = os.path.dirname(sys.argv[0]), sys.argv[0].endswith("squeue")
print(*sys.argv, file=open(f"{{folder}}/calls", "a"))
mark = sys.argv[-1].rpartition(":")[2] if is_squeue else os.environ["SLURM_TIME_FORMAT"].removesuffix("%s")
name = sys.argv[-1] if not is_squeue else "queue" if mark else "running"
text = open(f"{{folder}}/{{name}}", "rb").read()
sys.stdout.buffer.write(text.replace(b"{mark}", mark.encode()))
"""
_NODE = """NodeName={name} Arch=x86_64 CoresPerSocket=56
   CPUAlloc={cpus} CPUEfctv=224 CPUTot=224 CPULoad=0.97
   AvailableFeatures=(null)
   ActiveFeatures=(null)
   Gres=gpu:h100:8(S:0-1)
   GresDrain=N/A
   GresUsed=gpu:h100:{gpus}(IDX:{indices})
   NodeAddr={name} NodeHostName={name} Version=22.05.8
   OS=Linux 5.15.0-1063-nvidia #64-Ubuntu SMP
   RealMemory=2048000 AllocMem={memory} FreeMem=1421003 Sockets=2 Boards=1
   State={state} ThreadsPerCore=2 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A
   Partitions=gpu
   BootTime={long_ago} SlurmdStartTime={long_ago}
   LastBusyTime={long_ago}
   CfgTRES=cpu=224,mem=2000G,billing=224
   AllocTRES=cpu={cpus},mem={memory}M
   CapWatts=n/a
   CurrentWatts=0 AveWatts=0
   ExtSensorsJoules=n/s ExtSensorsWatts=0 ExtSensorsTemp=n/s

"""
_JOB = """JobId={j.number} JobName={j.name}
   UserId={j.user}(1001) GroupId={j.user}(1001) MCS_label=N/A
   Priority={j.priority} Nice=0 Account=lab QOS=normal
   JobState={j.state} Reason={j.reason} Dependency=(null)
   Requeue=1 Restarts=0 BatchFlag=1 Reboot=0 ExitCode=0:0
   DerivedExitCode=0:0
   RunTime=00:00:00 TimeLimit={j.time_limit} TimeMin=N/A
   SubmitTime={time} EligibleTime={time}
   AccrueTime={time}
   StartTime={time} EndTime={time} Deadline=N/A
   SuspendTime=None SecsPreSuspend=0 LastSchedEval={time} Scheduler=Main
   Partition=gpu AllocNode:Sid=login1:2931806
   ReqNodeList=(null) ExcNodeList=(null)
   NodeList={j.node_list}
   NumNodes={nodes}-{nodes} NumCPUs={nodes} NumTasks={nodes} CPUs/Task=1 ReqB:S:C:T=0:0:*:*
   TRES=cpu={nodes},mem={nodes}G,node={nodes},billing={nodes}
   Socks/Node=* NtasksPerN:B:S:C=0:0:*:* CoreSpec=*{shares}
   MinCPUsNode=1 MinMemoryNode={memory}M MinTmpDiskNode=0
   Features=(null) DelayBoot=00:00:00
   OverSubscribe=OK Contiguous=0 Licenses=(null) Network=(null)
   Command=/home/{j.user}/train.sh
   WorkDir=/home/{j.user}
   StdErr=/home/{j.user}/slurm-{j.number}.out
   StdIn=/dev/null
   StdOut=/home/{j.user}/slurm-{j.number}.out
   Power=
   TresPerNode={j.per_node}

"""


@dataclass(frozen=True)
class Made:
    job: QueuedJob
    nodes: list[str]
    gpus: int

    @property
    def short_line(self) -> str:
        job = self.job
        return f"{job.id}|{job.number}|{job.state}|{job.end_time or 'N/A'}|{job.user}|1|1|{job.node_list}|(null)\n"

    @property
    def record(self) -> str:
        share = f"Nodes={self.job.node_list} CPU_IDs=0-{self.gpus * 28 - 1} Mem={self.gpus * 200000}"
        gres = f"gpu:h100:{self.gpus}"
        shares = ""
        if self.job.occupies:
            shares = f"\n   JOB_GRES={gres}\n     {share} GRES={gres}(IDX:0-{self.gpus - 1})"
        sizes = {"nodes": len(self.nodes), "memory": self.gpus * 200000}
        return _JOB.format(j=self.job, time=f"{MARK}1800000000", shares=shares, **sizes)


def names(size: int) -> list[str]:
    return [f"n{n:05}" for n in range(size)]


def install(folder: Path, size: int) -> str:
    """A twentieth of the nodes is idle, and jobs fill the others or part of them. It returns a pending job's id."""
    dice, nodes, made = random.Random(size), names(size), list[Made]()

    def add(on: list[str], gpus: int, **columns: str) -> None:
        number, common = str(len(made) + 1), {"name": "train", "partition": "gpu", "submit_time": _stamp(-HOUR)}
        columns |= common | {"user": f"user{len(made) % 200}", "priority": str(10**6 - len(made))}
        made.append(Made(QueuedJob(number, number, per_node=f"gres:gpu:{gpus}", **columns), on, gpus))

    at = 0
    while at < size:
        gang = nodes[at : at + dice.choice((1, 1, 1, 1, 1, 1, 2, 4, 8))]
        gpus_of_jobs: tuple[int, ...]
        if dice.random() < 0.05:
            gpus_of_jobs = ()
        elif len(gang) > 1:
            gpus_of_jobs = (8,)
        else:
            gpus_of_jobs = dice.choice(((8,), (4, 2), (2, 1, 1), (4, 4)))
        for gpus in gpus_of_jobs:
            times = {"start_time": _stamp(-HOUR), "end_time": _stamp(dice.randrange(600, 48 * HOUR))}
            add(gang, gpus, state="RUNNING", time_limit="2-00:00:00", node_list=fold(gang), **times)
        at += len(gang)
    running = len(made)
    while len(made) < JOBS_A_NODE * size:
        first, gpus = dice.randrange(size - 16), dice.choice((1, 2, 4, 8, 8, 8))
        gang = nodes[first : first + (dice.choice((1, 2, 4, 16)) if gpus == 8 else 1)]
        plan = {"planned_list": fold(gang), "start_time": _stamp(48 * HOUR)} if len(made) - running < size // 20 else {}
        add(gang, gpus, state="PENDING", reason="Priority", time_limit=f"{dice.randint(1, 23)}:00:00", **plan)
    add(nodes[: size // 10], 8, state="PENDING", reason="Priority", time_limit="8:00:00")

    used = dict.fromkeys(nodes, 0)
    for one in made[:running]:
        used |= {name: used[name] + one.gpus for name in one.nodes}
    leaves = [f"SwitchName=leaf{n} Level=0 LinkSpeed=1 Nodes={fold(nodes[n : n + LEAF])}" for n in range(0, size, LEAF)]
    outputs = {
        "config": "SLURM_VERSION = 22.05.8\nSelectType = select/cons_tres\nSelectTypeParameters = CR_CORE_MEMORY\n",
        "node": "".join(_node(name, gpus) for name, gpus in used.items()),
        "partition": f"PartitionName=gpu\n   Default=YES MaxTime=2-00:00:00\n   Nodes={fold(nodes)}\n",
        "reservation": "No reservations in the system\n",
        "topology": "\n".join([*leaves, f"SwitchName=spine Level=1 LinkSpeed=1 Nodes={fold(nodes)}"]),
        "job": "".join(one.record for one in made),
        "queue": "".join(MARK.join([*one.job, "\n"]) for one in made),
        "running": "".join(one.short_line for one in made),
        **dict.fromkeys(("scontrol", "squeue"), _STAND_IN.format(python=sys.executable, mark=MARK)),
    }
    for name, text in outputs.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return made[-1].job.id


def _node(name: str, gpus: int) -> str:
    state, indices = {0: "IDLE", 8: "ALLOCATED"}.get(gpus, "MIXED"), f"0-{gpus - 1}" if gpus else "N/A"
    sizes = {"gpus": gpus, "cpus": gpus * 28, "memory": gpus * 200000}
    return _NODE.format(name=name, state=state, indices=indices, long_ago=_stamp(-99 * HOUR), **sizes)


def _stamp(seconds: float) -> str:
    return date(time.time() + seconds)


def drained(record: str, reason: str, at: float) -> str:
    """A node's record with a drain."""
    record = record.rstrip("\n").replace(" ThreadsPerCore=", "+DRAIN ThreadsPerCore=")
    return f"{record}\n   Reason={reason} [root@{date(at)}]"


def date(at: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(at))
