"""A sweep's look at the jobs that run on a fault which can hang them. `status` and pages go by what it shows."""

from collections.abc import Mapping
from dataclasses import replace

from smedic.collect.examine import Examination
from smedic.context import Context
from smedic.model.records import Observation, ProgressSample
from smedic.slurm.cluster import Cluster
from smedic.slurm.jobs import Job
from smedic.triage.progress import judge_progress
from smedic.triage.sampling import job_node, sample

SECONDS, READINGS = 2, 2
MOST_NODES = 8
"""Of each job. A hang stalls all of its nodes, so a few show it."""
MOST_JOBS, LONGEST_PROBE = 32, 10
"""The sweep's drains wait for the samples, so these are bounded."""


def with_progress(
    examination: Examination, jobs: Mapping[str, list[Job]], cluster: Cluster, context: Context
) -> Examination:
    """Add to each faulty node in `jobs` what its jobs are doing. RAS is not asked, since a user controls it."""
    seen, at = examination.nodes, context.clock.now()
    unfit = {name for name, one in seen.items() if _does_not_answer(one)}
    largest = sorted({job: None for found in jobs.values() for job in found}, key=lambda job: -len(job.nodes))
    fit = cluster.nodes.keys() - unfit
    chosen = {job: [name for name in job.nodes if name in fit][:MOST_NODES] for job in largest[:MOST_JOBS]}
    slurm, shares = context.slurm.within(LONGEST_PROBE), {}
    for job in chosen:
        if context.clock.now() < at + LONGEST_PROBE:
            shares[job] = slurm.gpus_of(job)
    chosen = {job: found for job, found in chosen.items() if shares.get(job)}
    timeout = min(context.settings.probe_timeout, LONGEST_PROBE)
    hasty = replace(context, settings=context.settings.model_copy(update={"probe_timeout": timeout}))
    names = {name for found in chosen.values() for name in found}
    samples = sample(names, cluster, hasty, seconds=SECONDS, readings=READINGS)
    states = {
        job: judge_progress([job_node(name, {job: shares[job]}, cluster, samples[name]) for name in found])[0]
        for job, found in chosen.items()
    }

    def sampled(name: str) -> Observation:
        known = (job for job in jobs[name] if job in states and name in shares[job])
        found = (ProgressSample(at, tuple(sorted(shares[job][name].indices)), states[job]) for job in known)
        return replace(seen[name], progress=tuple(found))

    return replace(examination, nodes=seen | {name: sampled(name) for name in jobs})


def _does_not_answer(seen: Observation) -> bool:
    return bool(seen.gpu_tools.get("nvidia-smi")) or any(finding.is_unreachable for finding in seen.findings)
