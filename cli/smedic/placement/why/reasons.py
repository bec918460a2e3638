"""Jobs for which Slurm's own state or reason is the answer."""

import re

from smedic.nodesets import fold
from smedic.placement.scene import Scene
from smedic.placement.why.explanation import Advice, Cause, Explanation
from smedic.placement.why.jobs import address
from smedic.placement.why.quotas import is_quota, of_quota
from smedic.slurm.client import Slurm
from smedic.slurm.queue import QueuedJob
from smedic.words import moment

_HOLDS = {
    "JobHeldUser": "its user has held it",
    "JobHeldAdmin": "an admin has held it",
    "JobHoldMaxRequeue": "Slurm has held it, after requeuing it too often",
    "launch failed requeued held": "Slurm has held it, because it failed to start",
    "job requeued in held state": "it was requeued and held",
}


def of_started(job: QueuedJob, scene: Scene) -> Explanation:
    nodes, state = fold(job.nodes), job.state.lower()
    if job.state == "CONFIGURING" or (job.state == "RUNNING" and job.reason == "Prolog"):
        work = "they are ready" if job.state == "CONFIGURING" else "the prolog has run"
        return Explanation(job, Cause.STARTING, f"it has {nodes}, and starts once {work}")
    if job.state == "RUNNING":
        return Explanation(
            job, Cause.RUNNING, f"it is not waiting: it has run on {nodes} since {moment(job.starts or scene.at)}"
        )
    if job.state in ("REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD"):
        return _held(job, f"Slurm holds it in state {job.state}")
    failed = job.state in ("FAILED", "NODE_FAIL")
    advice = [Advice("user", "See whether a node killed it", (f"smedic postmortem {job.id}",))] * failed
    return Explanation(job, Cause.OTHER, f"it is not waiting: it is {state}", advice)


def of_reason(job: QueuedJob, scene: Scene, slurm: Slurm) -> Explanation:
    reason, update = job.reason, f"scontrol update JobId={address(job)}"
    if reason in _HOLDS or (job.priority == "0" and not reason.startswith(("BadConstraints", "Reservation"))):
        return _held(job, _HOLDS.get(reason, f'it is held, as "{reason}"'))
    if reason.startswith("Dependency"):
        return _dependent(job, scene, update)
    if reason == "JobArrayTaskLimit":
        throttle = "".join(re.findall(r"%(\d+)", job.id)) or "so many"
        advice = Advice(
            "user", "Lift the throttle", (f"scontrol update JobId={job.id.partition('_')[0]} ArrayTaskThrottle=0",)
        )
        return Explanation(job, Cause.LIMIT, f"its array lets only {throttle} of its tasks run at a time", [advice])
    if is_quota(reason):
        return of_quota(job, scene, slurm)
    if reason.startswith("Reservation"):
        name = scene.details(job).keys.get("Reservation")
        own = next((one for one in scene.reservations if one.name == name), None)
        state = (
            "is gone" if not own else f"begins {moment(own.start)}" if own.start > scene.at else "has no room for it"
        )
        advice = Advice("user", "Run it outside the reservation", (f"{update} ReservationName=",))
        return Explanation(
            job,
            Cause.RESERVATION,
            f"its reservation {own.name if own else 'was one that'} {state}",
            [advice],
            starts=own.start if own and own.start > scene.at else None,
        )
    if reason == "BeginTime":
        advice = Advice("user", "Let it start sooner", (f"{update} StartTime=now",))
        return Explanation(
            job, Cause.OTHER, "it may not begin yet (BeginTime)", [advice], starts=job.starts, is_planned=True
        )
    if reason in ("PartitionDown", "PartitionInactive"):
        advice = Advice("admin", "Open the partition", (f"scontrol update PartitionName={job.partition} State=UP",))
        return Explanation(job, Cause.LIMIT, f"partition {job.partition} starts no jobs ({reason})", [advice])
    cause = {"BadConstraints": Cause.IMPOSSIBLE, "PartitionConfig": Cause.LIMIT}.get(reason, Cause.OTHER)
    return Explanation(job, cause, f'Slurm says "{reason}"', starts=job.starts, is_planned=True)


def _held(job: QueuedJob, message: str) -> Explanation:
    advice = Advice(
        "user" if job.reason == "JobHeldUser" else "admin", "Release it", (f"scontrol release {address(job)}",)
    )
    return Explanation(job, Cause.HELD, message, [advice])


def _dependent(job: QueuedJob, scene: Scene, update: str) -> Explanation:
    awaited = set(re.findall(r":(\d+)", job.dependency))
    others = [other for other in scene.jobs if other.number in awaited]
    states = "".join(f"; job {other.id} is {other.state.lower()}" for other in others[:3])
    advice = [Advice("user", "Let it start without", (f"{update} Dependency=",))]
    advice += [
        Advice("user", "See why that one waits", (f"smedic why {one.number}",)) for one in others if one.is_pending
    ][:1]
    never = ", which can never be met" * (job.reason == "DependencyNeverSatisfied")
    return Explanation(job, Cause.DEPENDENCY, f"it depends on {job.dependency}{never}{states}", advice)
