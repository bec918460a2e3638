"""Which limit of a QOS or an account a job has met."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from smedic.placement.scene import Scene
from smedic.placement.why.explanation import Advice, Cause, Explanation
from smedic.placement.why.jobs import some, update
from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.queue import QueuedJob

_REFUSALS = ("InvalidAccount", "InvalidQOS", "AccountNotAllowed", "QOSNotAllowed", "AccountingPolicy")
_QUOTA = re.compile(
    r"(QOS|Assoc)?(Grp|Max|Min)(\w+?)(?:(Run)?(Minutes|Mins))?(?:Per(Job|Node|User|Account))?(?:Limit|NotSatisfied)?"
)
_NOUNS = {"gres": "GPUs", "cpu": "CPUs", "node": "nodes", "mem": "memory", "wall": "time", "job": "running jobs"}
_KINDS = {"wall": "Wall", "job": "Jobs", "submit": "SubmitJobs"}


@dataclass(frozen=True)
class Quota:
    """The parts of a reason such as `QOSMaxGRESPerUser`."""

    owner: str
    bound: str
    subject: str
    running: str
    minutes: str
    per: str

    @property
    def column(self) -> str:
        """What sacctmgr calls it."""
        scope = f"Per{self.per}" if self.per in ("Node", "User", "Account") else ""
        return f"{self.bound}{self._one_of(_KINDS, 'TRES')}{self.running}{'Mins' * bool(self.minutes)}{scope}"

    @property
    def description(self) -> str:
        noun = "minutes of " * bool(self.minutes) + self._one_of(_NOUNS, self.subject)
        if self.bound == "Min":
            return f"a minimum of {noun} for each job"
        return f"a limit on {noun}" + (
            f" for each {self.per.lower()}" if self.per else " in all" * (self.bound == "Grp")
        )

    def _one_of(self, words: dict[str, str], otherwise: str) -> str:
        return next((word for start, word in words.items() if self.subject.lower().startswith(start)), otherwise)


def is_quota(reason: str) -> bool:
    return reason in _REFUSALS or bool(re.match(r"QOS|Assoc|Max\w+Per(Account|User)", reason))


def of_quota(job: QueuedJob, scene: Scene, slurm: Slurm) -> Explanation:
    if not (parts := _QUOTA.fullmatch(job.reason)):
        verb = "does not accept" if job.reason in _REFUSALS else "has a limit for"
        message = f"Slurm {verb} account {job.account} with QOS {job.qos} in partition {job.partition} ({job.reason})"
        return Explanation(job, Cause.LIMIT, message, [Advice("user", "Ask an admin which account or QOS to use")])
    quota, settings = Quota(*parts.groups("")), []
    with suppress(SlurmError):
        settings = list(_settings(quota, job, scene, slurm))
    # Slurm does not say whose limit it is, and those of a parent account are not looked up.
    usual = f"account {job.account} or one above it" if quota.owner == "Assoc" else f"QOS {job.qos}"
    holder, value = settings[0] if settings else (usual, "")
    numbers = "".join(
        f", {quota.column} {value}" if other == holder else f", and {value} for {other}" for other, value in settings
    )
    message = f"{holder} has {quota.description}{numbers} ({job.reason})"
    raise_it = Advice("admin", f"Change {quota.column} of {holder} with sacctmgr")
    return Explanation(job, Cause.LIMIT, message, [_way_out(quota, value, job, scene), raise_it])


def _settings(quota: Quota, job: QueuedJob, scene: Scene, slurm: Slurm) -> Iterator[tuple[str, str]]:
    """Who has that limit, and its value. The one that Slurm tries first comes first."""
    if quota.owner == "Assoc":
        filters = f"account={job.account}", f"cluster={scene.config.text('ClusterName')}"
        values = {user: value for user, value in slurm.rules("assoc", ("User", quota.column), *filters) if value}
        holders = {job.user: f"user {job.user} in account {job.account}", "": f"account {job.account}"}
    else:
        values = {name: value for name, value in slurm.rules("qos", ("Name", quota.column)) if value}
        own = (scene.partitions[name] for name in job.partition.split(",") if name in scene.partitions)
        holders = {one.qos: f"QOS {one.qos} of partition {one.name}" for one in own if one.qos}
        holders.setdefault(job.qos, f"QOS {job.qos}")
    return ((holder, values[key]) for key, holder in holders.items() if key in values)


def _way_out(quota: Quota, value: str, job: QueuedJob, scene: Scene) -> Advice:
    if quota.column == "MaxWall" and value:
        return Advice("user", f"To run at all, ask for a time limit of {value}", (update(job, TimeLimit=value),))
    if quota.per in ("Job", "Node") or quota.bound == "Min":
        return Advice("user", "Waiting will not help: change what it asks for, or give it another QOS")
    if quota.minutes and not quota.running:
        return Advice("user", "Wait until the usage decays or is reset")
    is_personal = quota.per == "User" or (quota.owner, quota.bound) == ("Assoc", "Max")
    peers = [
        other
        for other in scene.jobs
        if other.occupies and (other.user == job.user or not is_personal)
        if other.account == job.account or not (quota.owner == "Assoc" or quota.per == "Account")
        if quota.owner == "Assoc" or other.qos == job.qos or other.partition == job.partition
    ]
    if peers:
        return Advice("user", f"Wait for jobs that may count toward it to end: {some(peers)}")
    if scene.hides_jobs and not is_personal:
        return Advice("user", "Wait for other users' jobs to end")
    return Advice("user", "No running job seems to count toward it, so ask for less, or give it another QOS")
