"""It only warns. Slurm shows the set of sockets that a node's GPUs are bound to, but not each GPU's socket, so a
swapped binding shows only as `remote-job`. Slurm's GPU indices are assumed to be nvidia-smi's. Only `no-nvlink` is
checked where Slurm counts sockets (`numa_node_as_socket`) or GPUs (MIG) differently from the node.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `no-nvlink` | warn | | GPUs talk across CPU sockets, where every pair should have NVLink. |
| `binding` | warn | | `Gres` binds the GPUs to other sockets than they are on. |
| `remote-job` | warn | | A job has no CPU on any socket that its GPUs are on. |
"""

from collections import Counter
from collections.abc import Iterator

from pydantic import Field

from smedic.api import (
    Allocations,
    CheckSettings,
    Finding,
    Machine,
    Node,
    NvidiaSmi,
    Resources,
    Topology,
    check,
    listed,
    passed,
    warn,
)

MOSTLY = 0.75
"""The share of pairs that still have NVLink when one of eight GPUs has none. A DGX-1's mesh has less by design."""


class AffinitySettings(CheckSettings):
    nvlink: bool | None = Field(default=None, description="Expect NVLink on all pairs. By default, with NVSwitches.")


@check("affinity")
def affinity(
    topology: Topology,
    smi: NvidiaSmi | None,
    machine: Machine | None,
    resources: Resources | None,
    node: Node | None,
    jobs: Allocations | None,
    settings: AffinitySettings,
) -> Iterator[Finding]:
    """GPUs are close to each other, and to the CPUs that Slurm gives out with them."""
    mig_gpus = {gpu.index for gpu in smi.gpus if gpu.mig_instances is not None} if smi else set()
    links = {pair: link for pair, link in topology.links.items() if mig_gpus.isdisjoint(pair)}
    needs_nvlink = settings.nvlink
    if needs_nvlink is None:
        nvlinks = sum(link.startswith("NV") for link in links.values())
        needs_nvlink = nvlinks >= MOSTLY * len(links) or bool(machine and machine.has_nvswitch)
    if needs_nvlink:
        yield from _far_apart([pair for pair, link in links.items() if link == "SYS"])

    if node and resources and node.sockets == resources.sockets > 1 and not mig_gpus:
        sockets = dict(_sockets(topology, resources))
        # Otherwise the indices are not Slurm's, as in a job's cgroup, or some GPUs are on no socket.
        if len(sockets) == node.gpus:
            if node.gpu_sockets and sockets and node.gpu_sockets != set(sockets.values()):
                bound, found = listed("socket", node.gpu_sockets), listed("socket", sockets.values())
                yield warn("binding", f"Slurm binds the GPUs to {bound}, but they are on {found}")
            yield from _remote_jobs(jobs or Allocations(), node, sockets)
    yield passed("GPU links and socket bindings are as expected")


def _sockets(topology: Topology, resources: Resources) -> Iterator[tuple[int, int]]:
    """Each GPU with its socket. A GPU that seems close to every CPU or to none, as in a VM, is left out."""
    for gpu, (first, last) in topology.near.items():
        if (socket := resources.socket_of.get(first)) is not None and socket == resources.socket_of.get(last):
            yield gpu, socket


def _far_apart(pairs: list[tuple[int, int]]) -> Iterator[Finding]:
    """Group the pairs by the GPU that most of them share, and warn once for each such GPU."""
    while pairs:
        [(gpu, _)] = Counter(gpu for pair in pairs for gpu in pair).most_common(1)
        others = [a + b - gpu for a, b in pairs if gpu in (a, b)]
        yield warn("no-nvlink", f"reaches {listed('GPU', others)} across CPU sockets, not over NVLink", gpu=gpu)
        pairs = [pair for pair in pairs if gpu not in pair]


def _remote_jobs(jobs: Allocations, node: Node, sockets: dict[int, int]) -> Iterator[Finding]:
    for job in jobs:
        near = {sockets[gpu] for gpu in job.gpus if gpu in sockets}
        used = {cpu // node.cpus_per_socket for cpu in job.cpus}
        if near and used and near.isdisjoint(used):
            where = f"{listed('GPU', job.gpus)} on {listed('socket', near)}"
            yield warn("remote-job", f"job {job.job} has its CPUs on {listed('socket', used)}, but {where}")
