"""`smedic why`."""

from collections.abc import Sequence
from dataclasses import replace

from smedic.errors import SmedicError
from smedic.placement.queued import demand_of
from smedic.placement.scene import Scene, waits_for_nodes
from smedic.placement.search import Obstacle, Search
from smedic.placement.why import pressure, reasons, room
from smedic.placement.why.explanation import Cause, Explanation
from smedic.placement.why.jobs import find
from smedic.slurm.client import Slurm
from smedic.slurm.queue import QueuedJob


def why(job_id: str, scene: Scene, slurm: Slurm) -> Explanation:
    records = find(job_id, scene)
    if "+" in records[0].id:
        return _of_components(records, scene, slurm)
    waiting = [job for job in records if job.is_pending]
    explanation = _explain((waiting or [job for job in records if job.occupies] or records)[0], scene, slurm)
    if len(records) > 1:
        running = sum(job.occupies for job in records)
        explanation.remarks.append(f"It is an array: {running} of its tasks run, and each starts on its own.")
    return explanation


def _of_components(components: Sequence[QueuedJob], scene: Scene, slurm: Slurm) -> Explanation:
    """They start together and on different nodes, so the first that finds no room holds up all."""
    taken: list[str] = []
    explanations = []
    for job in components:
        explanations.append(one := _explain(job, scene, slurm, taken))
        taken += one.room
    worst = next((one for one in explanations if not one.room), explanations[0])
    worst.remarks.append(f"It is one of {len(components)} components, which start only together.")
    return worst


def _explain(job: QueuedJob, scene: Scene, slurm: Slurm, taken: Sequence[str] = ()) -> Explanation:
    if not job.is_pending:
        return reasons.of_started(job, scene)
    try:
        demand = demand_of(job, scene)
    except SmedicError as error:
        return replace(reasons.of_reason(job, scene, slurm), remarks=[f"Its shape is not understood: {error}."])
    search = Search(scene, demand, ~Obstacle.FAULTS, scene.rank(job), taken=taken)
    may_be_too_large = waits_for_nodes(job) or job.reason.startswith(("BadConstraints", "Partition"))
    if may_be_too_large and (found := room.of_excess(job, replace(search, taken=()))):
        return found
    if not (waits_for_nodes(job) or job.reason == "PartitionNodeLimit"):
        return reasons.of_reason(job, scene, slurm)

    explanation = room.of_room(job, search)
    explanation.shape, explanation.queue = demand.shape, _place_in_queue(job, scene)
    explanation.starts, explanation.is_planned = (job.starts, True) if job.starts else (search.earliest(), False)
    if explanation.cause not in (Cause.OTHER, Cause.STARTING):
        pressure.add_starvation(explanation, search)
        pressure.add_preemption(explanation, search)
    return explanation


def _place_in_queue(job: QueuedJob, scene: Scene) -> tuple[int, int]:
    own, rank = set(job.partition.split(",")), scene.rank(job)
    rivals = [other for other in scene.queue if other is not job and not own.isdisjoint(other.partition.split(","))]
    return 1 + sum(scene.rank(other) > rank for other in rivals), 1 + len(rivals)
