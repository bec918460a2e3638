"""`scontrol` and `squeue` for the simulated controller. They print text, so smedic's own client and parsers run."""

import re
import time
from collections.abc import Sequence

from ClusterShell.NodeSet import NodeSet

from sim.controller import Controller, Refused, SlurmJob

LEAF_SIZE = 16


class NotSimulated(BaseException):
    """The simulator has to learn this. It is no `Exception`, so smedic cannot take it for a node's fault."""


class SlurmCommands:
    def __init__(self, controller: Controller, who: str, time_format: str = "standard") -> None:
        self.controller, self.who = controller, who
        self.time_format = "%Y-%m-%dT%H:%M:%S" if time_format == "standard" else time_format

    def run(self, argv: Sequence[str]) -> str:
        """What the command prints. It raises `Refused` where the real one exits with 1."""
        controller, words = self.controller, [word for word in argv if not word.startswith("--")]
        values = {key.lower(): value for word in argv for key, _, value in [word.partition("=")]}
        match words:
            case ["squeue"] if "--reservation" in values:
                return "".join(
                    self._row(job, values["--format"]) for job in controller.jobs_in(values["--reservation"])
                )
            case ["scancel"]:
                for job in controller.jobs_in(values["--reservation"]):
                    controller.end_job(job, "CANCELLED")
            case ["squeue"]:
                jobs = () if "--name" in values else controller.jobs.values()
                return "".join(self._row(job, values["--format"]) for job in jobs)
            case ["scontrol", "show", "node", *names] if "--oneliner" not in values:
                return "".join(map(self._node, names or controller.nodes))
            case ["scontrol", "show", "job", *numbers]:
                return "".join(map(self._job, map(int, numbers) if numbers else controller.jobs))
            case ["scontrol", "show", "reservation"]:
                titles = (*controller.reservations, *controller.bookings)
                return "".join(map(self._reservation, titles)) or "No reservations in the system\n"
            case ["scontrol", "show", "reservation", title]:
                if title not in controller.reservations:
                    raise Refused(f"Reservation {title} not found")
                return self._reservation(title)
            case ["scontrol", "show", "partition"]:
                return "PartitionName=gpu\n   Default=YES MaxNodes=UNLIMITED MaxTime=UNLIMITED\n   State=UP\n\n"
            case ["scontrol", "update", *_] if "admincomment" in values:
                if int(values["jobid"]) not in controller.jobs:
                    raise Refused("Invalid job id specified")
            case ["scontrol", "show", "config"]:
                return self._config()
            case ["scontrol", "show", "topology"]:
                return self._topology()
            case ["scontrol", "update", *_] if "nodename" in values:
                reason = values.get("reason", "").removeprefix('"').removesuffix('"')
                controller.update(values["nodename"], values["state"], reason, self.who)
            case ["scontrol", "update", word] if parts := re.fullmatch(r"SuspendExcNodes([+-]?=)(.*)", word):
                controller.exclude(parts[1], re.findall(r"(?:[^,\[]|\[.*?\])+", parts[2]))
            case ["scontrol", "create", "reservation", *_]:
                controller.reserve(values["reservationname"], [*NodeSet(values["nodes"])], _seconds(values["endtime"]))
            case ["scontrol", "update", *_] if "reservationname" in values:
                controller.extend(values["reservationname"], _seconds(values["endtime"]))
            case ["scontrol", "delete", _]:
                controller.delete(values["reservationname"])
            case _:
                raise NotSimulated(" ".join(argv))
        return ""

    def _time(self, at: float | None) -> str:
        return time.strftime(self.time_format.replace("%s", f"{at:.0f}"), time.gmtime(at)) if at else "None"

    def _node(self, name: str) -> str:
        if not (node := self.controller.nodes.get(name)):
            raise Refused(f"Node {name} not found")
        gpus, standing = self.controller.conf.gpus if node.gpus is None else node.gpus, node.standing
        taken = gpus * bool(node.job) if node.gpus_in_use is None else node.gpus_in_use
        used = f"{taken}(IDX:0-{taken - 1})" if taken else "0(IDX:N/A)"
        gres = f"   Gres=gpu:h100:{gpus}\n   GresUsed=gpu:h100:{used}\n" if gpus else "   Gres=(null)\n"
        partitions = f"   Partitions={','.join(node.partitions)}\n" if node.partitions else ""
        first, *rest = standing.reason.split("\n")
        lines = [f"   Reason={first} [{standing.by}@{self._time(standing.stamp)}]", *rest] if standing.reason else []
        reason = "\n          ".join(lines) + "\n" * bool(lines)
        return (
            f"NodeName={name} CoresPerSocket=16\n   CPUAlloc={node.cpus if node.job else 0} CPUTot={node.cpus}\n"
            f"{gres}   NodeAddr={name} NodeHostName={name}\n"
            f"   RealMemory={node.memory} Sockets=2\n   State={self.controller.state_of(name)} ThreadsPerCore=1\n"
            f"{partitions}   BootTime={self._time(node.booted)}\n   LastBusyTime={self._time(node.last_busy)}\n"
            f"{reason}\n"
        )

    def _row(self, job: SlurmJob, columns: str) -> str:
        values = {
            "JobArrayID": job.title or str(job.id),
            "JobID": str(job.id),
            "Requeue": f"{job.may_requeue:d}",
            "BatchFlag": f"{job.is_batch:d}",
            "exit_code": "0",
            **dict.fromkeys(["SubmitTime", "EligibleTime", "StartTime"], self._time(job.start)),
            "PriorityLong": "1",
            "State": job.state,
            "EndTime": self._time(job.end),
            "NodeList": "" if job.state == "PENDING" else ",".join(job.nodes),
            "Reason": "None",
            "UserName": job.user,
            "Partition": "gpu",
            "Name": "train",
            "Reservation": job.reservation or "(null)",
        }
        pairs = (column.partition(":") for column in columns.split(","))
        return "".join(values.get(key, "") + suffix for key, _, suffix in pairs) + "\n"

    def _job(self, number: int) -> str:
        if not (job := self.controller.jobs.get(number)):
            raise Refused("slurm_load_jobs error: Invalid job id specified")
        gpus, nodes = self.controller.conf.gpus, ",".join(job.nodes)
        return (
            f"JobId={job.id} JobName=train\n   UserId=researcher(1001) GroupId=researcher(1001)\n"
            f"   JobState={job.state} Reason=None\n   SubmitTime={self._time(job.start)}\n   NodeList={nodes}\n"
            f"     Nodes={nodes} CPU_IDs=0-31 Mem=1000 GRES=gpu:h100:{gpus}(IDX:0-{gpus - 1})\n\n"
        )

    def _reservation(self, title: str) -> str:
        booking, now = self.controller.bookings.get(title), self.controller.timeline.wall
        nodes, start, end = booking or self.controller.reservations[title]
        state = "ACTIVE" if start <= now < end else "INACTIVE"
        flags = "SPEC_NODES" if booking else "MAINT,IGNORE_JOBS,SPEC_NODES"
        return (
            f"ReservationName={title} StartTime={self._time(start)} EndTime={self._time(end)}\n"
            f"   Nodes={','.join(nodes)} Flags={flags}\n   Users=root State={state}\n\n"
        )

    def _config(self) -> str:
        conf = self.controller.conf
        return (
            f"AccountingStorageType = accounting_storage/none\nReturnToService = {conf.return_to_service}\n"
            f"SlurmdTimeout = {conf.slurmd_timeout:.0f} sec\nSLURM_VERSION = {conf.version}.0\n"
        )

    def _topology(self) -> str:
        names, size = [*self.controller.nodes], self.controller.conf.leaf_size or LEAF_SIZE
        leaves = [",".join(names[first : first + size]) for first in range(0, len(names), size)]
        lines = [f"SwitchName=leaf{n} Level=0 LinkSpeed=1 Nodes={leaf}\n" for n, leaf in enumerate(leaves, 1)]
        spine = f"SwitchName=spine Level=1 LinkSpeed=1 Nodes={','.join(names)} Switches=leaf[1-{len(leaves)}]\n"
        return "".join(lines) + spine * self.controller.conf.has_spine


def _seconds(end: str) -> int:
    return int(end.removeprefix("now+"))
