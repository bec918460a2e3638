"""Which limit of a QOS or an account a job has met."""

import re
from contextlib import suppress

from smedic.placement.scene import Scene
from smedic.placement.why.explanation import Advice, Cause, Explanation
from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.queue import QueuedJob
from smedic.words import count

_REFUSALS = ("InvalidAccount", "InvalidQOS", "AccountNotAllowed", "QOSNotAllowed", "AccountingPolicy")
_QUOTA = re.compile(
    r"(QOS|Assoc(?:iation)?)?(Grp|Max|Min)?(\w+?)(RunMinutes|Minutes|Mins)?(?:Per(Job|Node|User|Account))?(?:Limit)?"
)
_NOUNS = {"gres": "GPUs or other GRES", "cpu": "CPUs", "node": "nodes", "mem": "memory", "wall": "time", "job": "jobs"}


def is_quota(reason: str) -> bool:
    return reason in _REFUSALS or bool(re.match(r"QOS|Assoc|Max\w+Per(Account|User)", reason))


def of_quota(job: QueuedJob, scene: Scene, slurm: Slurm) -> Explanation:
    if job.reason in _REFUSALS or not (parts := _QUOTA.fullmatch(job.reason)):
        message = f"Slurm does not accept its account {job.account} with QOS {job.qos} ({job.reason})"
        return Explanation(
            job, Cause.LIMIT, message, [Advice("user", "Give it another Account= or QOS= with scontrol update")]
        )
    owner, bound, subject, minutes, per = parts.groups("")
    is_of_account = owner.startswith("Assoc")
    holder = f"account {job.account}" if is_of_account else f"QOS {job.qos}"
    noun = next((noun for start, noun in _NOUNS.items() if subject.lower().startswith(start)), subject)
    scope = f" for each {per.lower()}" if per else " in all" * (bound == "Grp")
    message = f"{holder} limits {'minutes of ' * bool(minutes)}{noun}{scope} ({job.reason})"

    column = _column(bound, subject, minutes, per, is_of_account=is_of_account)
    with suppress(SlurmError):
        rows = slurm.quotas(job, *(("assoc", ("User", column)) if is_of_account else ("qos", ("Name", column))))
        values = [row[-1] for row in rows if row[-1] and (not is_of_account or row[0] in ("", job.user))]
        message += f": {column} is {values[-1]}" if values else ": it is set on a parent account or the partition's QOS"

    if per in ("Job", "Node") or bound == "Min":
        advice = Advice("user", "Waiting will not help: change the job, or give it another QOS")
    else:
        peers = [
            one
            for one in scene.jobs
            if one.occupies and (one.account == job.account if is_of_account else one.qos == job.qos)
        ]
        peers = [one for one in peers if one.user == job.user or per != "User"]
        advice = Advice("user", f"Wait for others to end: {count(len(peers), 'running job')} count toward it")
    return Explanation(
        job, Cause.LIMIT, message, [advice, Advice("admin", f"Change {column} of {holder} with sacctmgr")]
    )


def _column(bound: str, subject: str, minutes: str, per: str, *, is_of_account: bool) -> str:
    """What sacctmgr calls that limit."""
    kinds = {"Wall": "Wall", "Job": "Jobs", "Submit": "SubmitJobs"}
    kind = next((kind for start, kind in kinds.items() if subject.startswith(start)), "TRES")
    kind += {"": "", "RunMinutes": "RunMins"}.get(minutes, "Mins")
    scope = {"Node": "PerNode", "User": "PU", "Account": "PA"}.get(per, "")
    return f"{bound or 'Max'}{kind}{'' if is_of_account and per != 'Node' else scope}"
