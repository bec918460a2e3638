"""Short scenes in which alerts, holds and a person's word outlast kills, deletions and races."""

from functools import partial

import pytest

from sim import rounds
from sim.cluster import SimCluster
from sim.controller import SlurmConf
from sim.head import Head
from smedic.history.clerk import Clerk


@pytest.fixture
def head():
    with Head.open(SimCluster(4, SlurmConf()), seed=1) as head:
        rounds.begin(head)
        head.cluster.machines["gpu01"].add("fm-never-started")
        yield head


def sweep(head):
    """The sources of the alerts that are open afterwards."""
    head.sweep()
    head.timeline.advance(rounds.ROUND)
    last = {one.facts["key"]: one for one in head.trace.entries if one.kind in ("trigger", "resolve")}
    return sorted(one.node for one in last.values() if one.kind == "trigger")


def test_an_alert_that_a_killed_sweep_left_in_the_outbox_does_not_outlast_its_case(head):
    with pytest.MonkeyPatch.context() as patch:

        def kill(*arguments):
            head.timeline.current.is_killed = True
            head.timeline.stop_if_killed()

        patch.setattr(Clerk, "save_alerts_somehow", kill)
        assert sweep(head) == []
    head.remediate()
    head.timeline.advance(rounds.ROUND)
    assert head.cluster.controller.state_of("gpu01") == "IDLE"
    assert sweep(head) == []


@pytest.mark.parametrize(("stays_full", "sources"), [(True, ["gpu01", "head"]), (False, ["gpu01"])])
def test_an_alert_that_is_refused_while_the_disk_is_full_arrives_with_the_next_sweep(head, stays_full, sources):
    head.is_disk_full = head.cluster.pager_refuses = True
    assert sweep(head) == []
    head.is_disk_full, head.cluster.pager_refuses = stays_full, False
    assert sweep(head) == sources


def test_an_alert_resolves_although_the_whole_state_folder_is_deleted(head):
    assert sweep(head) == ["gpu01"]
    head.cluster.machines["gpu01"].start_fabric_manager()
    head.cluster.controller.update("gpu01", "resume", "", "admin")
    head.delete("*")
    assert sweep(head) == []


@pytest.mark.parametrize("how", ["killed", "done"])
def test_a_persons_word_counts_although_their_resume_is_killed_or_lands_late(head, how):
    head.cluster.machines["gpu01"].add("ecc-dbe")
    assert sweep(head) == ["gpu01"]
    head.cluster.machines["gpu01"].apply("reset")

    def strike(kind, node, is_done):
        if kind != "slurm" or is_done is not (how == "killed"):
            return False
        head.timeline.current.kill() if is_done else head.cluster.controller.go_away("stall", 29)
        return True

    head.wire.traps.append(strike)
    head.force_resume(["gpu01"])
    head.timeline.advance(60)
    assert [one.facts["how"] for one in head.trace.entries if one.kind == "exit"][-1] == how
    assert (sweep(head), head.cluster.controller.state_of("gpu01")) == ([], "IDLE")


@pytest.mark.parametrize("in_mid_sweep", [False, True])
def test_an_end_that_was_refused_arrives_although_the_outbox_is_deleted(head, in_mid_sweep):
    assert sweep(head) == ["gpu01"]
    head.cluster.pager_refuses = True
    head.remediate()
    head.timeline.advance(rounds.ROUND)
    assert (sweep(head), sweep(head), head.cluster.controller.state_of("gpu01")) == (["gpu01"], ["gpu01"], "IDLE")
    if in_mid_sweep:
        when(head, "history", partial(head.delete, "history.db*"), is_done=False)
        when(head, "history", lambda: head.timeline.current.kill())
        sweep(head)
    else:
        head.delete("history.db*")
    head.cluster.pager_refuses = False
    assert sweep(head) == []


@pytest.mark.parametrize("leap", [-40 * 86400, 40 * 86400])
def test_an_alert_that_is_refused_during_a_leap_of_the_clock_arrives_afterwards(head, leap):
    head.cluster.machines["gpu01"].add("remap-failed")
    head.timeline.leap, head.cluster.pager_refuses = leap, True
    assert sweep(head) == []
    head.timeline.leap, head.cluster.pager_refuses = 0, False
    assert sweep(head) == ["gpu01"]


def test_a_hand_over_that_the_controller_loses_is_made_again_at_once(head):
    head.cluster.machines["gpu01"].add("remap-failed")
    rounds.cron(head)
    *_, leased, last = (one.facts["reason"] for one in head.trace.entries if one.kind == "hold")
    assert ("until" in leased, "needs a person" in last) == (True, True)
    head.cluster.controller.update("gpu01", "drain", leased, "crash")
    rounds.cron(head)
    assert "needs a person" in head.cluster.controller.nodes["gpu01"].standing.reason


@pytest.mark.parametrize(("remediates", "is_paged"), [(True, False), (False, True)])
def test_a_dead_node_pages_only_if_its_unattended_playbook_does_not_take_it(head, remediates, is_paged):
    head.cluster.machines["gpu02"].freeze()
    for _ in range(9):
        rounds.cron(head) if remediates else sweep(head)
    told = {one.facts["severity"] for one in head.trace.entries if (one.kind, one.node) == ("trigger", "gpu02")}
    assert ("info" in told, "critical" in told) == (True, is_paged)


def test_a_hold_that_lands_while_another_is_put_back_is_put_back_too(head):
    reasons = ["bob: second", "bob: first"]

    def race(kind, node, is_done):
        if kind == "slurm" and not is_done:
            head.cluster.controller.update(node, "drain", reasons.pop(), "admin")
        return not reasons

    head.wire.traps.append(race)
    sweep(head)
    assert head.cluster.controller.nodes["gpu01"].standing.reason == "bob: second"


def test_clean_sweeps_count_although_the_first_was_made_under_a_clock_that_was_ahead(head):
    sweep(head)
    head.cluster.machines["gpu01"].start_fabric_manager()
    head.timeline.leap = 40 * 86400
    sweep(head)
    head.timeline.leap = 0
    assert [sweep(head) for _ in range(5)][-1] == []


@pytest.mark.parametrize("is_dated_anew", [False, True])
def test_a_lease_that_a_clock_has_dated_far_ahead_is_a_ticket(head, is_dated_anew):
    head.timeline.leap = 40 * 86400
    head.diag(["gpu02"])
    head.timeline.advance(10)
    head.timeline.processes[0].kill()
    head.timeline.leap = 0
    if is_dated_anew:
        controller = head.cluster.controller
        controller.update("gpu02", "drain", f"{controller.nodes['gpu02'].standing.reason} : Not responding", "slurm")
    sweep(head)
    (alert,) = (one for one in head.trace.entries if (one.kind, one.node) == ("trigger", "gpu02"))
    assert alert.facts["severity"] == "warning"


def test_a_clock_that_leaps_during_a_sweep_ends_no_alert(head):
    def leap(kind, node, is_done):
        head.timeline.leap = 40 * 86400 if kind == "slurm" else 0
        return kind == "slurm"

    head.cluster.controller.update("gpu03", "drain", "Kill task failed", "slurm")
    assert sweep(head) == ["gpu01", "gpu03"]
    head.cluster.machines["gpu02"].add("ecc-dbe")
    head.wire.traps.append(leap)
    assert sweep(head) == ["gpu01", "gpu02", "gpu03"]


def test_a_node_that_took_a_job_along_and_stays_dead_is_a_ticket_for_a_part(head):
    head.cluster.start_job(["gpu02"], 3000)
    head.cluster.machines["gpu02"].add("dead-board")
    head.cluster.machines["gpu02"].freeze()
    for _ in range(14):
        rounds.cron(head)
    told = {one.facts["severity"] for one in head.trace.entries if (one.kind, one.node) == ("trigger", "gpu02")}
    assert "(replace)" in head.cluster.controller.nodes["gpu02"].standing.reason
    assert "critical" not in told


def test_a_node_that_has_booted_since_the_cut_is_not_cut_again(head):
    """The runner is killed after the cut, and the sweep after it has turned the power on."""
    machine, kills = head.cluster.machines["gpu02"], []

    def kill(kind, node, is_done):
        if kind == "power" and is_done:
            kills.append(head.timeline.current.kill())
        return len(kills) == 2

    head.wire.traps.append(kill)
    machine.freeze()
    while len(kills) < 2:
        rounds.cron(head) if not kills else sweep(head)
    machine.add("slurmd-down")
    for _ in range(6):
        rounds.cron(head)
    assert [one.facts["on"] for one in head.trace.entries if one.kind == "power"] == [False, True]


@pytest.mark.parametrize(("state", "severity"), [("resume", "warning"), ("down", "info")])
def test_a_reboot_under_a_persons_old_reason_is_a_ticket_but_not_under_their_hold(state, severity):
    with Head.open(SimCluster(4, SlurmConf("24.11", 1)), seed=1) as head:
        rounds.begin(head)
        for step in ("drain", state):
            head.cluster.controller.update("gpu01", step, "bob: fan", "admin")
        head.timeline.advance(10)
        sweep(head)
        head.cluster.machines["gpu01"].reboot()
        head.timeline.advance(200)
        sweep(head)
    assert head.cluster.controller.state_of("gpu01").startswith("DOWN")
    assert [one.facts["severity"] for one in head.trace.entries if one.kind == "trigger"][-1] == severity


def test_a_person_who_resumes_a_node_while_it_boots_gets_a_ticket_when_slurm_sets_it_down():
    with Head.open(SimCluster(4, SlurmConf("24.11", 1)), seed=1) as head:
        rounds.begin(head)
        head.cluster.controller.update("gpu01", "drain", "bob: fan", "admin")
        sweep(head)
        head.cluster.machines["gpu01"].reboot()
        head.timeline.advance(30)
        head.cluster.controller.update("gpu01", "resume", "", "admin")
        head.timeline.advance(200)
        sweep(head)
    assert (head.cluster.controller.state_of("gpu01"), last_severity(head, "gpu01")) == ("DOWN", "warning")


def test_the_ticket_for_a_part_stays_when_a_node_that_a_person_holds_goes_silent(head):
    head.cluster.controller.update("gpu02", "drain", "bob: fan", "admin")
    head.cluster.machines["gpu02"].add("remap-failed")
    sweep(head)
    head.cluster.machines["gpu02"].freeze()
    for _ in range(3):
        sweep(head)
    assert last_severity(head, "gpu02") == "warning"


def test_a_node_that_has_come_back_from_a_stuck_reboot_is_not_cut_for_a_slurmd_that_ends(head):
    machine = head.cluster.machines["gpu02"]
    for fault in ("gpu-lost", "shutdown-hangs"):
        machine.add(fault)

    def kill(kind, node, is_done):
        repair = Clerk(head.folder).ledger().repairs.get("gpu02")
        return repair and repair.earlier and (head.timeline.current.kill() or True)

    head.wire.traps.append(kill)
    while head.wire.traps:
        rounds.cron(head)
    machine.replace_parts()
    head.timeline.advance(300)
    machine.add("slurmd-down")
    head.timeline.advance(600)
    for _ in range(8):
        head.remediate()
        head.timeline.advance(rounds.ROUND)
    assert [one for one in head.trace.entries if one.kind == "power"] == []


def test_a_clock_that_goes_back_in_one_sweep_and_forth_in_the_next_ends_no_alert(head):
    head.cluster.controller.update("gpu02", "drain", "Epilog error", "root")
    head.cluster.machines["gpu03"].add("driver-hang")
    for leap in (-40 * 86400, 0):
        head.timeline.after(5, partial(setattr, head.timeline, "leap", leap))
        assert "gpu02" in sweep(head)


def test_an_alert_that_was_refused_arrives_although_the_outbox_is_deleted(head):
    for machine in head.cluster.machines.values():
        machine.freeze()
    head.cluster.pager_refuses = True
    assert (sweep(head), sweep(head)) == ([], [])
    open_alerts = {alert.key for alert in Clerk(head.folder).alerts().alerts.values()}
    head.cluster.pager_refuses = False
    head.delete("history.db*")
    sweep(head)
    heard = {
        one.facts["key"].removeprefix("smedic/") for one in head.trace.entries if one.kind in ("trigger", "resolve")
    }
    assert set() < open_alerts <= heard


def test_a_dead_node_that_sweeps_skip_for_its_reservation_is_told_although_the_history_is_new(head):
    head.cluster.machines["gpu02"].freeze()
    head.cluster.controller.reserve("smedic-gpu02", ["gpu02"], 3000)
    head.timeline.advance(600)
    head.delete("*")
    assert "gpu02" in sweep(head)


def last_severity(head, name):
    return [one.facts["severity"] for one in head.trace.entries if (one.kind, one.node) == ("trigger", name)][-1]


def when(head, kind, deed, *, is_done=True):
    """At the next write of that kind."""
    head.wire.traps.append(lambda *write: (write[0], write[2]) == (kind, is_done) and (deed() or True))


def test_a_full_disk_keeps_no_failing_node_in_service_for_a_command_that_has_ended(head):
    machine, controller = head.cluster.machines["gpu02"], head.cluster.controller
    machine.add("ecc-dbe")
    sweep(head)
    head.remediate()
    while "smedic-gpu02" not in controller.reservations:
        head.timeline.advance(0.5)
    head.timeline.advance(1)
    head.timeline.processes[0].kill()
    head.is_disk_full = True
    controller.update("gpu02", "resume", "", "admin")
    head.timeline.advance(60)
    machine.add("gpu-lost")
    sweep(head)
    assert ("DRAIN" in controller.state_of("gpu02"), [*controller.reservations]) == (True, [])


def test_a_hand_over_is_told_although_the_disk_fills_during_the_repair(head):
    head.cluster.controller.drain_for("gpu02", "Prolog error")
    sweep(head)
    head.remediate()
    head.wire.traps.append(lambda kind, *rest: hands_over(head) and (setattr(head, "is_disk_full", True) or True))
    head.timeline.advance(rounds.ROUND)
    assert (hands_over(head), last_severity(head, "gpu02")) == (True, "warning")


def hands_over(head):
    return "needs a person" in head.cluster.controller.nodes["gpu02"].standing.reason


def kill_a_test_that_has_lifted_a_hold(head, name):
    run = head.nettest([name])

    def kill(kind, node, is_done):
        if head.cluster.controller.nodes[name].standing.is_held:
            return False
        run.is_killed = run.takes_its_children = True
        return True

    head.wire.traps.append(kill)
    head.timeline.advance(10)
    assert not head.cluster.controller.nodes[name].standing.is_held


def test_a_hold_that_a_killed_network_test_has_lifted_goes_to_a_person_if_the_history_is_deleted(head):
    head.cluster.machines["gpu02"].add("remap-failed")
    sweep(head)
    head.cluster.machines["gpu02"].faults.clear()
    kill_a_test_that_has_lifted_a_hold(head, "gpu02")
    head.delete("*")
    sweep(head)
    assert (hands_over(head), last_severity(head, "gpu02")) == (True, "warning")


def test_a_lease_that_a_wrong_clock_has_dated_is_a_ticket_although_the_history_began_under_that_clock(head):
    head.timeline.leap = 40 * 86400
    sweep(head)
    head.delete("*")
    head.remediate()
    when(head, "slurm", lambda: head.timeline.current.kill())
    head.timeline.advance(rounds.ROUND)
    head.timeline.leap = 0
    sweep(head)
    assert last_severity(head, "gpu01") == "warning"


def test_an_old_reason_of_smedics_brings_back_no_fault_after_the_clock_has_gone_back():
    with Head.open(SimCluster(4, SlurmConf("24.11", 1)), seed=1) as head:
        rounds.begin(head)
        head.cluster.machines["gpu02"].add("gpu-lost")
        for _ in range(3):
            rounds.cron(head)
        head.timeline.leap = -40 * 86400
        head.cluster.machines["gpu02"].reboot()
        head.timeline.advance(200)
        assert head.cluster.controller.state_of("gpu02").startswith("DOWN")
        sweep(head)
        head.cluster.controller.update("gpu02", "resume", "", "admin")
        head.timeline.advance(60)
        assert (sweep(head), head.cluster.controller.state_of("gpu02")) == ([], "IDLE")


def test_an_old_reason_of_smedics_brings_back_no_fault_when_the_boot_seems_older_than_it():
    with Head.open(SimCluster(4, SlurmConf("24.11", 1)), seed=1) as head:
        rounds.begin(head)
        controller = head.cluster.controller
        head.cluster.machines["gpu02"].add("gpu-lost")
        for _ in range(3):
            rounds.cron(head)
        head.cluster.machines["gpu02"].reboot()
        head.timeline.advance(200)
        sweep(head)
        controller.nodes["gpu02"].booted -= 86400
        sweep(head)
        case = Clerk(head.folder).load().records["gpu02"].case
        assert (controller.state_of("gpu02"), case.faults) == ("DOWN", ())


def test_work_that_begins_after_a_leap_runs_out_by_the_new_time(head):
    sweep(head)
    head.timeline.leap = 40 * 86400
    head.cluster.machines["gpu02"].freeze()
    when(head, "power", lambda: head.timeline.current.kill(), is_done=False)
    while head.wire.traps:
        rounds.cron(head)
    for _ in range(4):
        sweep(head)
    assert (Clerk(head.folder).load().records["gpu02"].work, [*head.cluster.controller.reservations]) == (None, [])
