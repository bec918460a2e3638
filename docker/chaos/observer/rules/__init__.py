"""The safety rules. Each yields every moment at which it could have been broken, and says if it was."""

from collections.abc import Callable, Iterator

from chaos.observer.evidence import Evidence
from chaos.observer.rules import faults, holds, limits, memory, power, work
from chaos.observer.rules.outcome import Outcome


def no_crash(evidence: Evidence) -> Iterator[Outcome]:
    for run in evidence.runs.values():
        yield Outcome(run.at, f"run {run.id} crashed:\n{run.log}" if "Traceback" in run.log else None)


Rule = Callable[[Evidence], Iterator[Outcome]]
RULES: dict[Rule, str] = {
    work.no_job_killed: "jobs",
    holds.no_foreign_hold_changed: "writes",
    work.no_work_without_a_hold: "disruptive commands",
    power.no_power_cut_unduly: "cuts of power",
    faults.no_healthy_node_drained: "new causes",
    faults.no_failing_node_resumed: "resumes",
    limits.no_limit_passed: "new holds",
    holds.no_hold_forgotten: "new holds and reservations",
    faults.no_fault_missed: "faults in service at a sweep",
    memory.no_fault_forgotten: "lost holds for grave faults",
    no_crash: "runs",
}
"""What each rule counts."""
