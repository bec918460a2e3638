"""Slurm's state at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from smedic.slurm.jobs import Job
from smedic.slurm.nodes import Node
from smedic.slurm.power_saving import PowerSaving
from smedic.slurm.reservations import Reservation
from smedic.util.grouping import grouped


@dataclass(frozen=True)
class Cluster:
    nodes: Mapping[str, Node] = field(default_factory=dict)
    jobs: tuple[Job, ...] = ()
    maintenance: Mapping[str, str] = field(default_factory=dict)
    """The name of the active maintenance reservation, by node."""
    at: float = field(default=0, compare=False)
    """The time just before Slurm was asked."""
    guarded: Mapping[str, Reservation] = field(default_factory=dict)
    """smedic's own reservations, by node."""
    power: PowerSaving = field(default_factory=PowerSaving)
    hides_reservations: bool = False
    """`PrivateData` may keep this user from seeing some."""
    nettests: Mapping[str, str] = field(default_factory=dict)
    """The name of the reservation by which a network test has or awaits the node, by node."""
    site_scripts: tuple[str, ...] = ()
    """The prologs and epilogs that are not smedic's own. They may have wildcards."""
    nettest_starts: Mapping[str, float] = field(default_factory=dict)
    """The start of each network test's reservation, active or not, by its name."""

    @cached_property
    def partitions(self) -> Mapping[str, list[Node]]:
        return grouped((partition, node) for node in self.nodes.values() for partition in node.partitions)

    @cached_property
    def _jobs_by_node(self) -> Mapping[str, list[Job]]:
        return grouped((name, job) for job in self.jobs for name in job.nodes)

    def jobs_on(self, node: Node) -> list[Job]:
        return self._jobs_by_node.get(node.name, [])

    def is_idle(self, node: Node) -> bool:
        # PrivateData can hide the jobs, and a suspended job does not show in the node's state.
        return not node.is_allocated and not self.jobs_on(node)

    def is_in_maintenance(self, node: Node) -> bool:
        """`node` may have been read after the cluster, so its flag can show a reservation that has begun since."""
        if node.name in self.maintenance:
            return True
        if "MAINTENANCE" not in node.flags or node.name in self.guarded or node.name in self.nettests:
            return False
        # A crash of the controller can leave the flag on a node that has no reservation, and jobs start there.
        is_left_over = not self.hides_reservations and "MAINTENANCE" in self.nodes.get(node.name, node).flags
        return not is_left_over

    def occupancy(self, node: Node) -> str | None:
        """Describe the jobs that a drain of this node waits for."""
        jobs = self.jobs_on(node)
        if not jobs:
            return "a job is on it" if node.is_allocated else None
        last = max(jobs, key=lambda job: (job.state == "SUSPENDED", job.ends is None, job.ends or 0))
        which = "job" if len(jobs) == 1 else f"{len(jobs)} jobs, of which"
        return f"{which} {last.id} {last.outlook(self.at)}"
