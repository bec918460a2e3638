"""Reads nodes a few times, with one login for each reading. All probes only read, and nothing is recorded."""

from collections.abc import Callable, Collection, Mapping, Sequence

from smedic.context import Context
from smedic.model.findings import TIMED_OUT, TOOL_MISSING, UNREACHABLE
from smedic.model.probes import PROBES, Probe, Unavailable
from smedic.parsers.activity import ACTIVITY, Activity
from smedic.parsers.infiniband import TRAFFIC, Ports
from smedic.parsers.nvidia_smi import NvidiaSmi
from smedic.parsers.nvidia_smi.links import NvLinks
from smedic.parsers.ras import Ras
from smedic.remote.script import ScriptOutput
from smedic.remote.targets.select import this_machine
from smedic.remote.transport import Host, Problem
from smedic.slurm.cluster import Cluster
from smedic.slurm.jobs import Job, Share
from smedic.triage.samples import JobNode, NodeSamples

QUICK_SECONDS = 8
"""For the probes that need no driver. A stopped process can be the one that has the port of RAS, and never answer."""
_SILENT = (TIMED_OUT, UNREACHABLE)


def sample(
    names: Collection[str],
    cluster: Cluster,
    context: Context,
    *,
    seconds: float,
    readings: int,
    at_both_ends: Mapping[str, Sequence[Probe]] | None = None,
    progress: Callable[[], None] = lambda: None,
) -> dict[str, NodeSamples]:
    """`at_both_ends` are further probes for the first and the last reading. What has timed out is not tried again."""
    settings, samples = context.settings, {name: NodeSamples() for name in names}
    quick = min(settings.probe_timeout, QUICK_SECONDS)
    given_up: dict[str, set[Probe]] = {name: set() for name in names}
    hosts = {name: Host(name, cluster.nodes[name].address) for name in names}
    if settings.transport == "local":
        here = this_machine(cluster).name
        for name in hosts.keys() - {here}:
            samples[name].gaps.append(f"the local transport reaches only {here}")
            del hosts[name]

    def take(name: str, answer: ScriptOutput | Problem) -> None:
        if isinstance(answer, Problem):
            del hosts[name]
            samples[name].gaps.append(str(answer))
            samples[name].silence = str(answer) if answer.code in _SILENT else None
            return
        for probe in answer.deadlines:
            output = answer.output(probe)
            _keep(samples[name], probe, probe.read(output))
            if isinstance(output, Unavailable):
                given_up[name].add(probe)

    def deadlines(name: str, *, is_at_an_end: bool) -> dict[Probe, float]:
        further = (at_both_ends or {}).get(name, ()) if is_at_an_end else ()
        probes = (probe for probe in (PROBES[NvidiaSmi], TRAFFIC, ACTIVITY, *further) if probe not in given_up[name])
        return {probe: settings.probe_timeout if probe.tools else quick for probe in probes}

    for number in range(readings):
        if not hosts:
            break
        began = context.clock.uptime()
        wanted = {host: deadlines(name, is_at_an_end=number in (0, readings - 1)) for name, host in hosts.items()}
        context.remote.collect(wanted, take, sudo=settings.ssh.sudo)
        progress()
        if hosts and number < readings - 1:
            context.clock.sleep(max(began + seconds / (readings - 1) - context.clock.uptime(), 0))
    return samples


def _keep(samples: NodeSamples, probe: Probe, fact: object) -> None:
    match fact:
        case NvidiaSmi():
            samples.smi.append(fact)
            if fact.error and not fact.gpus:
                samples.gaps.append(fact.error.value)
        case NvLinks():
            samples.links.append(fact)
        case Ports():
            samples.ports.append(fact)
        case Activity():
            samples.activity.append(fact)
        case Ras():
            samples.ras.append(fact)
        case Unavailable() if fact.code != TOOL_MISSING or probe is PROBES[NvidiaSmi]:
            samples.driver_hangs |= probe is PROBES[NvidiaSmi] and fact.code == TIMED_OUT
            samples.gaps.append(fact.message)


def job_node(name: str, parts: Mapping[Job, Mapping[str, Share]], cluster: Cluster, samples: NodeSamples) -> JobNode:
    """`parts` are the job, or the components of a heterogeneous one, each with its GPUs."""
    node, shares = cluster.nodes[name], [its[name] for its in parts.values() if name in its]
    share = Share(sum(one.count for one in shares), frozenset(index for one in shares for index in one.indices))
    # PrivateData can hide the other jobs, but not the GPUs that they use.
    is_alone = all(job in parts for job in cluster.jobs_on(node)) and (node.gpus_in_use or 0) <= share.count
    return JobNode(node, share, is_alone, samples)
