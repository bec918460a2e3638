"""Judges the trace of a simulation. It imports nothing of smedic, and of the simulator only the trace.

It goes through the trace once. Each rule sees an entry together with the state of the cluster just before it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from sim.observer import hooks, network, progress, safety, upgrade
from sim.observer.state import Outcome, Rule, World
from sim.trace import Entry

RULES: dict[Rule, str] = {
    safety.no_job_disturbed: "jobs and disruptive commands",
    safety.no_foreign_hold_changed: "writes",
    safety.no_work_without_a_hold: "disruptive commands",
    safety.no_power_cut_unduly: "cuts of power",
    safety.no_healthy_node_drained: "new holds",
    safety.no_failing_node_resumed: "resumes",
    safety.no_limit_passed: "new holds",
    safety.no_crash: "runs",
    progress.every_fault_is_held_or_paged: "faulty nodes after a quiet period",
    progress.no_fault_forgotten: "known hidden faults at the end of a sweep",
    progress.every_case_is_told: "holds at the end of a sweep",
    progress.every_node_is_back_or_waits_for_a_person: "nodes after a quiet period",
    progress.every_alert_resolves: "alerts",
    hooks.no_prolog_fails_unduly: "prologs",
    hooks.every_hook_drains_or_says_why_not: "hooks on faulty nodes",
    network.every_lifted_hold_comes_back: "lifted holds",
    network.no_job_meets_a_test_or_its_culprit: "jobs, steps and culprits",
    network.no_slow_link_passes: "verdicts on slow links",
    network.no_reservation_is_left: "reservations of tests, by node",
    upgrade.nothing_is_lost_in_an_upgrade: "inherited faults",
}
"""What each rule counts."""


@dataclass
class Verdict:
    chances: Counter[str] = field(default_factory=Counter)
    """By rule, how often it could have been broken."""
    excuses: Counter[str] = field(default_factory=Counter)
    """By rule and reason, how often it was broken in a way that no program can prevent."""
    breaches: list[str] = field(default_factory=list)
    """Each begins with its rule."""

    def add(self, rule: str, entry: Entry, outcome: Outcome) -> None:
        self.chances[rule] += 1
        if outcome.breach and outcome.excuse:
            self.excuses[f"{rule}: {outcome.excuse}"] += 1
        elif outcome.breach:
            self.breaches.append(f"{rule}: {outcome.breach}, at {str(entry).split()[0]} s")


def judge(entries: Sequence[Entry]) -> Verdict:
    verdict, world = Verdict(), World(entries)
    for entry in entries:
        for rule in RULES:
            for outcome in rule(world, entry):
                verdict.add(rule.__name__, entry, outcome)
        world.take(entry)
    return verdict
