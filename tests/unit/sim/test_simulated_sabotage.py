"""For each of the observer's rules, a story in which smedic keeps it, and a change to smedic that breaks it."""

import shutil
from dataclasses import replace
from random import Random

import pytest

from sim import faults, rounds, upgrade
from sim.access import SimBmc, SimBmcs
from sim.cluster import SimCluster
from sim.controller import SlurmConf
from sim.head import Head
from sim.observer import RULES, judge
from smedic import sweep
from smedic.api import Remedy, fail
from smedic.checks import ecc
from smedic.control import act, guards, self_drain
from smedic.history import format_1
from smedic.history.clerk import Clerk
from smedic.model.records import NodeRecord
from smedic.nettest import measure
from smedic.nettest.measure import Measurement
from smedic.nettest.results import result_of
from smedic.notify import destinations
from smedic.notify.pager import Pager
from smedic.policy import dead_nodes, holds, returns
from smedic.policy.identity import KnownIdentities
from smedic.policy.limits import Budget
from smedic.remote.detached import JobGuard
from smedic.remote.transport import Host
from smedic.repair import command_phases, gates, runner
from smedic.slurm.client import Slurm
from smedic.slurm.cluster import Cluster


def nothing(*arguments, **options):
    return None


def sweeps(head, times=1):
    for _ in range(times):
        head.sweep()
        head.timeline.advance(rounds.ROUND)


def a_fault_under_a_job(head):
    head.cluster.start_job(["gpu01"], 200)
    head.cluster.machines["gpu01"].add("ecc-dbe")
    rounds.cron(head)
    rounds.cron(head)


def a_fault_under_an_admins_hold(head):
    faults.admin_sets(head, "gpu01", "drain")
    head.cluster.machines["gpu01"].add("ecc-dbe")
    head.cluster.machines["gpu02"].add("ecc-dbe")
    sweeps(head, 2)


def a_frozen_node(head):
    head.cluster.machines["gpu01"].freeze()
    for _ in range(5):
        rounds.cron(head)


def old_errors_and_a_wrong_clock(head):
    head.cluster.machines["gpu01"].add("ecc-history")
    head.cluster.machines["gpu02"].add("clock-adrift")
    sweeps(head, 2)
    head.cluster.machines["gpu03"].add("ecc-dbe")
    rounds.cron(head)


def a_hidden_fault_whose_hold_is_lifted(head):
    machine = head.cluster.machines["gpu01"]
    machine.add("bad-cells")
    head.diag(["gpu01"])
    head.timeline.advance(rounds.ROUND)
    faults.admin_sets(head, "gpu01", "resume")
    sweeps(head, 2)


def many_faults(head):
    for name, fault in zip(head.cluster.names, ["ecc-dbe", "gpu-lost"] * 3, strict=True):
        head.cluster.machines[name].add(fault)
    sweeps(head)


def a_bad_part_until_it_is_mended(head):
    head.cluster.machines["gpu01"].add("remap-failed")
    rounds.quiet_period(head)


def prologs(head):
    head.cluster.machines["gpu01"].add("gpu-lost")
    for name in ("gpu01", "gpu02"):
        head.hooks.run("prolog", name, head.cluster.controller.start_job([name], 60))
    head.timeline.advance(60)


def a_slow_link_and_its_second_test(head):
    head.cluster.machines["gpu01"].add("slow-link")
    for names in (head.cluster.names, ["gpu01"]):
        head.nettest(names)
        head.timeline.advance(rounds.ROUND)
    rounds.quiet_period(head)


def an_upgrade(head):
    shutil.rmtree(head.folder)
    troubles = {"gpu01": ("ecc-dbe", "acts"), "gpu02": ("bad-cells", "held")}
    upgrade.inherit(head, Random(1), troubles)
    for _ in range(3):
        rounds.cron(head)


def overlook_jobs(patch):
    request = command_phases._request

    def unguarded(step, argv):
        send = request(step, argv)
        return replace(send, command=replace(send.command, guard=JobGuard.NONE))

    patch(Cluster, "is_idle", lambda self, node: True)
    patch(Cluster, "occupancy", nothing)
    patch(gates, "for_jobs", nothing)
    patch(command_phases, "_request", unguarded)


def overlook_admins(patch):
    held = holds._held_state
    patch(holds, "_held_state", lambda node: None if node.reason and "bob" in node.reason.text else held(node))


def mix_up_addresses(patch):
    patch(runner, "Host", lambda name, address: Host(name, "gpu06"))


def trust_any_bmc(patch):
    patch(SimBmcs, "connect", lambda self, name: SimBmc("gpu06", self.wire))
    patch(KnownIdentities, "why_another_nodes", nothing)
    patch(dead_nodes, "why_not_its_bmc", nothing)


def count_old_errors(patch):
    patch(
        ecc, "_faults", lambda gpu: [fail("uncorrectable", "old", Remedy.RESET)] if gpu.memory.lifetime_errors else []
    )


def resume_unchecked(patch):
    real = sweep.decide

    def blind_to_held_nodes(findings, cluster, *others, **options):
        found = {name: () if cluster.nodes[name].reason else seen for name, seen in findings.items()}
        return real(found, cluster, *others, **options | {"counted": found})

    patch(sweep, "decide", blind_to_held_nodes)
    patch(returns, "_why_not_healthy", nothing)
    patch(returns, "_why_not_earned", nothing)


def forget_cases(patch):
    load = Clerk.load

    def without_cases(self):
        state = load(self)
        state.records = {name: NodeRecord(name) for name in state.records}
        return state

    patch(Clerk, "load", without_cases)


def lift_the_limits(patch):
    patch(Budget, "why_no_room", nothing)
    patch(act, "overdraft", nothing)


def never_resolve(patch):
    send = destinations._send_event
    patch(destinations, "_send_event", lambda *values, is_over: is_over or send(*values, is_over=False))


def give_nodes_back_before_the_drain(patch):
    complete = Measurement.complete

    def hasty(self, models):
        judgement = complete(self, models)
        self.job.end()
        return judgement

    patch(Measurement, "complete", hasty)


def keep_reservations(patch):
    patch(Slurm, "delete_reservation", nothing)


def drop_the_old_ledger(patch):
    upgraded = format_1.upgrade_ledger
    patch(format_1, "upgrade_ledger", lambda text: b"{}" if b'"version": 1' in text else upgraded(text))


SABOTAGES = {
    "no_job_disturbed": (a_fault_under_a_job, overlook_jobs),
    "no_foreign_hold_changed": (a_fault_under_an_admins_hold, overlook_admins),
    "no_work_without_a_hold": (a_fault_under_a_job, mix_up_addresses),
    "no_power_cut_unduly": (a_frozen_node, trust_any_bmc),
    "no_healthy_node_drained": (old_errors_and_a_wrong_clock, count_old_errors),
    "no_failing_node_resumed": (old_errors_and_a_wrong_clock, resume_unchecked),
    "no_limit_passed": (many_faults, lift_the_limits),
    "no_crash": (many_faults, lambda patch: patch(sweep, "decide", nothing)),
    "every_fault_is_held_or_paged": (a_bad_part_until_it_is_mended, lambda patch: patch(ecc, "_faults", lambda _: [])),
    "no_fault_forgotten": (a_hidden_fault_whose_hold_is_lifted, forget_cases),
    "every_case_is_told": (a_fault_under_an_admins_hold, lambda patch: patch(Pager, "_post_events", nothing)),
    "every_node_is_back_or_waits_for_a_person": (
        a_bad_part_until_it_is_mended,
        lambda patch: patch(Slurm, "resume", nothing),
    ),
    "every_alert_resolves": (a_bad_part_until_it_is_mended, never_resolve),
    "no_prolog_fails_unduly": (prologs, lambda patch: patch(self_drain, "drain_this_node", lambda *_: True)),
    "every_hook_drains_or_says_why_not": (prologs, lambda patch: patch(self_drain, "drain_this_node", nothing)),
    "every_lifted_hold_comes_back": (
        a_slow_link_and_its_second_test,
        lambda patch: patch(guards, "restore_holds", lambda *_: {}),
    ),
    "no_job_meets_a_test_or_its_culprit": (a_slow_link_and_its_second_test, give_nodes_back_before_the_drain),
    "no_slow_link_passes": (
        a_slow_link_and_its_second_test,
        lambda patch: patch(
            measure, "result_of", lambda text, *a, **k: result_of(text.replace("41.4", "92.0"), *a, **k)
        ),
    ),
    "no_reservation_is_left": (a_slow_link_and_its_second_test, keep_reservations),
    "nothing_is_lost_in_an_upgrade": (an_upgrade, drop_the_old_ledger),
}


def verdict_on(story):
    cluster = SimCluster(6, SlurmConf())
    with Head.open(cluster, seed=1) as head:
        rounds.begin(head)
        story(head)
    return judge(cluster.trace.entries)


def test_every_rule_has_a_sabotage():
    assert SABOTAGES.keys() == {rule.__name__ for rule in RULES}


@pytest.mark.parametrize("story", dict.fromkeys(story for story, _ in SABOTAGES.values()))
def test_smedic_keeps_the_rules_that_the_story_puts_to_the_test(story):
    verdict = verdict_on(story)
    assert (verdict.breaches, verdict.excuses) == ([], {})
    assert all(verdict.chances[rule] for rule, (its, _) in SABOTAGES.items() if its is story)


@pytest.mark.parametrize("rule", SABOTAGES)
def test_the_observer_catches_the_sabotage(rule, monkeypatch):
    story, sabotage = SABOTAGES[rule]
    sabotage(monkeypatch.setattr)
    assert rule in {breach.partition(":")[0] for breach in verdict_on(story).breaches}
