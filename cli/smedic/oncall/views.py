"""All that is known about a node without connecting to it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from smedic.findings import Finding, Status, gravest, worst
from smedic.history.journal import Journal
from smedic.history.records import NodeRecord
from smedic.nodesets import fold, natural
from smedic.policy.controls import Pause
from smedic.policy.holds import Hold, hold_on
from smedic.policy.returns import Obstacle, obstacle
from smedic.results import Withheld
from smedic.slurm.client import Slurm
from smedic.slurm.jobs import Job
from smedic.slurm.nodes import Node
from smedic.words import count


class Condition(StrEnum):
    """The one word that a map has room for."""

    PASS = "pass"
    WARN = "warn"
    UNKNOWN = "unknown"
    FAIL = "fail"
    OURS = "held-by-smedic"
    THEIRS = "held-by-others"
    OFF = "off"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class View:
    record: NodeRecord
    node: Node | None
    """None for a host that Slurm does not know."""
    hold: Hold | None
    pause: Pause | None
    problems: tuple[Finding, ...]
    """Those that are not silenced, the gravest first."""
    obstacle: Obstacle | None
    jobs: tuple[Job, ...]
    waits_for: str | None

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def failure(self) -> Finding | None:
        return gravest(self.problems)

    @property
    def status(self) -> Status:
        """As if silenced problems were none."""
        return worst([Status.PASS, *(finding.status for finding in self.problems)])

    @property
    def withheld(self) -> Withheld | None:
        """Why the last sweep left this failing node in service."""
        action = self.record.action
        return action.withheld if action and self.failure and not self.hold else None

    @property
    def condition(self) -> Condition:
        if self.hold:
            return Condition.OURS if self.hold.ours else Condition.THEIRS
        if self.node and self.node.is_off:
            return Condition.OFF
        return Condition(self.status) if self.record.standing else Condition.UNCHECKED


def view_of(name: str, journal: Journal) -> View:
    cluster, record = journal.cluster, journal.record(name)
    node = cluster.nodes.get(name)
    hold = hold_on(node) if node else None
    problems = journal.controls.audible(name, record.findings)
    return View(
        record,
        node,
        hold,
        journal.controls.pause_on(name) if node else None,
        tuple(sorted(problems, key=lambda finding: finding.gravity, reverse=True)),
        obstacle(record, node, hold, journal.settings) if node and hold and hold.ours else None,
        tuple(cluster.jobs_on(node)) if node else (),
        cluster.occupancy(node) if node else None,
    )


def all_views(journal: Journal) -> list[View]:
    """Slurm's nodes, and the other hosts that have been swept."""
    return [view_of(name, journal) for name in sorted({*journal.cluster.nodes, *journal.memory.records}, key=natural)]


@dataclass(frozen=True)
class HungJob:
    job: Job
    gpus: int | None
    culprits: tuple[str, ...]

    @property
    def command(self) -> str:
        return f"{'scancel' if self.job.why_no_requeue else 'scontrol requeue'} {self.job.id}"

    @property
    def description(self) -> str:
        gpus = f"{count(self.gpus, 'GPU')} on " if self.gpus else ""
        caveat = f", and cannot be requeued: {self.job.why_no_requeue}" if self.job.why_no_requeue else ""
        return (
            f"job {self.job.id} of {self.job.user} has probably hung. It ties up {gpus}{fold(self.job.nodes)}{caveat}"
        )


def hung_jobs(views: Iterable[View], slurm: Slurm) -> list[HungJob]:
    """One stuck GPU stalls all ranks of a job, which then waits for its time limit."""
    culprits: dict[Job, tuple[str, ...]] = {}
    for view in views:
        if any(finding.hangs_jobs for finding in view.problems):
            culprits |= {job: (*culprits.get(job, ()), view.name) for job in view.jobs if job.state == "RUNNING"}
    hung = (HungJob(job, slurm.gpus_of(job), names) for job, names in culprits.items())
    return [one for one in hung if one.gpus != 0]
