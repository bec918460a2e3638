"""The playbook step `nettest`."""

from dataclasses import replace

import pytest

from driver.network import FOUND, nettest
from sim.timeline import Killed
from smedic.policy.holds import hold_on
from smedic.remote.detached import CommandState, Reply
from smedic.repair import runs
from smedic.slurm.jobs import Job

CABLE = "cable swap (alice via smedic)"


@pytest.fixture(autouse=True)
def installed(fake, runner, slurm):
    fake.configure(playbooks={"dir": runner.folder, "pause": 0, "lease": "3m"}, nettest={"mpi": "pmix"})
    runner.network_tests = FOUND
    runner.write("accept", "summary: s\nvouches: true\nsteps: [drain, wait, {run: 'true'}, nettest, resume]")
    slurm.hold("gpu01", CABLE)


def test_a_node_returns_after_a_test_with_idle_partners(runner, slurm):
    runner.run("accept")
    assert (runner.ending(), slurm.holds) == (("done", "back in service"), {})
    assert [nodes for nodes, _ in slurm.allocations] == [["gpu01", "gpu02", "gpu03", "gpu05"]]


def test_a_slow_node_is_left_to_a_person_and_returns_once_it_passes(runner, slurm):
    slurm.network.paired["gpu01"], slurm.stay_out = 0.5, {"gpu01"}
    runner.run("accept")
    assert runner.ending()[0] == "needs-a-person"
    assert slurm.holds["gpu01"].startswith("smedic: nettest/slow (fix): network test: ")
    slurm.network.paired, slurm.stay_out = {}, set()
    runner.run("accept")
    assert slurm.holds == {}


def test_without_the_tests_it_is_left_out_and_slurm_gets_no_job(runner, slurm):
    runner.network_tests = ""
    runner.run("accept")
    assert (slurm.holds, slurm.allocations) == ({}, [])
    assert "accept: nettest: left out: nccl-tests is not installed" in runner.shown


def test_it_is_not_left_out_for_a_node_that_has_failed_it(fake, runner, slurm):
    slurm.network.alone["gpu02"] = 0.5
    nettest(fake)
    runner.network_tests = ""
    runner.run("accept", "gpu02")
    assert ("install NVIDIA's nccl-tests" in runner.ending("gpu02")[1], "gpu02" in slurm.holds) == (True, True)


@pytest.mark.parametrize(("seconds", "stage"), [(600, "done"), (4000, "needs-a-person")])
def test_it_waits_for_a_partner_until_its_deadline(fake, runner, slurm, seconds, stage):
    slurm.jobs = (Job("5", "5", "RUNNING", None, tuple(slurm.nodes)[1:]),)
    runner.run("accept")
    assert runner.ending() == ("waiting", "no like node is free to be its partner")
    fake.now += seconds
    runner.remediate()
    slurm.jobs = ()
    runner.remediate()
    assert runner.ending()[0] == stage


def test_the_nodes_of_one_run_are_tested_together(runner, slurm):
    runner.run("accept", " ".join(slurm.nodes), batch=8, ignore_limits=True)
    assert ([nodes for nodes, _ in slurm.allocations], slurm.holds) == ([list(slurm.nodes)], {})


def test_a_repeat_tests_the_network_in_each_round(runner, slurm):
    runner.write("soak", "summary: s\nvouches: true\nsteps: [drain, wait, nettest, {repeat: 10s}, resume]")
    runner.run("soak")
    assert (len(slurm.allocations) > 1, slurm.holds) == (True, {})


def test_the_only_node_of_its_kind_is_tested_alone(runner, slurm):
    slurm.nodes = {"gpu01": slurm.nodes["gpu01"]}
    runner.run("accept")
    assert (slurm.holds, set(slurm.steps)) == ({}, {("gpu01",)})


def test_a_launch_that_fails_returns_no_node_and_blames_none(fake, runner, slurm):
    slurm.refusal = "salloc: error: Invalid account"
    runner.run("accept")
    assert "Invalid account" in slurm.holds["gpu01"]
    assert not any(fault.finding.from_nettest for fault in fake.case().faults)


def test_remediate_goes_on_after_a_kill_while_the_hold_was_lifted(fake, runner, slurm):
    def kill(name):
        fake.timeline.current.is_killed = not slurm.holds

    slurm.after_write = kill
    with pytest.raises(Killed):
        runner.run("accept")
    slurm.after_write = lambda name: None
    fake.timeline.restart()
    assert "gpu01" in slurm.holds
    runner.remediate()
    assert (runner.ending()[0], slurm.holds) == ("done", {})


def test_a_site_may_have_a_playbook_named_nettest(runner, slurm):
    runner.write("nettest", "summary: s\nanswers: nettest\nsteps: [drain, wait, nettest, resume]")
    runner.run("nettest", "gpu02")
    assert runner.ending("gpu02") == ("done", "back in service")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda slurm: setattr(slurm, "refusal", "salloc: error: Invalid account"), "Invalid account"),
        (lambda slurm: slurm.network.without_tests.update(slurm.nodes), "there is no all_reduce_perf"),
        (lambda slurm: slurm.network.paired.update(dict.fromkeys(slurm.nodes, "hang")), "common cause"),
        (lambda slurm: setattr(slurm, "jobs", (Job("5", "5", "RUNNING", None, tuple(slurm.nodes)[1:]),)), "partner"),
    ],
    ids=["refused", "not on srun's PATH", "no pair works", "full"],
)
def test_without_settings_a_test_that_gives_no_verdict_keeps_no_node_out(runner, slurm, change, words):
    runner.configure()
    change(slurm)
    runner.run("accept")
    assert (runner.ending(), slurm.holds) == (("done", "back in service"), {})
    assert any("no verdict" in line and words in line for line in runner.shown)


@pytest.mark.parametrize("share", [0.25, 0.8])
def test_without_settings_a_slow_lone_pair_keeps_the_node_out_if_the_test_has_worked_before(fake, runner, slurm, share):
    runner.configure()
    nettest(fake)
    slurm.network.paired["gpu01"] = share
    slurm.jobs = (Job("5", "5", "RUNNING", None, tuple(slurm.nodes)[2:]),)
    runner.run("accept")
    assert (runner.ending()[0], list(slurm.holds)) == ("needs-a-person", ["gpu01"])


def test_without_settings_a_culprit_still_needs_a_pass(runner, slurm):
    runner.configure()
    slurm.network.paired["gpu01"] = 0.5
    runner.run("accept")
    slurm.network.paired, slurm.refusal = {}, "salloc: error: Invalid account"
    runner.run("accept")
    assert (runner.ending()[0], "Invalid account" in runner.ending()[1]) == ("needs-a-person", True)


def test_in_a_maintenance_of_the_whole_cluster_the_partners_come_from_it(fake, runner, slurm):
    slurm.maintenance = dict.fromkeys(slurm.nodes, "upgrade")
    runner.run("accept")
    assert runner.ending() == ("done", "back in service")


def test_a_job_that_takes_the_only_partner_makes_it_wait(runner, slurm):
    slurm.jobs, reserve = (Job("5", "5", "RUNNING", None, tuple(slurm.nodes)[2:]),), slurm.reserve

    def lose_the_partner(*terms):
        slurm.jobs = (Job("5", "5", "RUNNING", None, tuple(slurm.nodes)[1:]),)
        reserve(*terms)

    slurm.reserve = lose_the_partner
    runner.run("accept")
    assert runner.ending() == ("waiting", "no like node is free to be its partner")


def test_the_only_node_with_a_single_gpu_has_nothing_to_test(runner, slurm):
    slurm.nodes["gpu01"] = replace(slurm.nodes["gpu01"], gpus=1)
    runner.run("accept")
    assert runner.ending() == ("done", "back in service")


def begin_an_update_beside_it(fake, runner, seconds):
    """gpu08 runs a command for that long, while gpu01 is tested."""
    answer, end = runner._answer, fake.now + seconds

    def slowly(name, request):
        reply = answer(name, request)
        is_early = isinstance(reply, Reply) and reply.state is CommandState.DONE and fake.now < end
        return Reply(CommandState.RUNNING) if is_early else reply

    runner._answer = slowly
    step = f"{{run: {{command: update, deadline: {seconds + 10}}}}}"
    runner.write("update", f"summary: s\nsteps: [drain, wait, {step}, resume]")
    runner.write("accept", "summary: s\nvouches: true\nsteps: [drain, wait, nettest, resume]")
    runs.begin(*runner.plan("update", "gpu08"), "alice", fake.context)
    runs.begin(*runner.plan("accept"), "alice", fake.context)


def test_another_repair_is_not_judged_by_an_answer_from_before_the_test(fake, runner, slurm):
    begin_an_update_beside_it(fake, runner, 30)
    slurm.before_step = lambda nodes: fake.clock.sleep(10)
    runner.remediate()
    assert (runner.ending("gpu08"), slurm.holds) == (("done", "back in service"), {})


def test_no_lease_or_reservation_runs_out_during_a_long_test(fake, runner, slurm):
    begin_an_update_beside_it(fake, runner, 600)
    began, kept = fake.now, set()

    def before_step(nodes):
        fake.clock.sleep(25)
        leases = (hold_on(slurm.nodes[name]).lease_at(fake.now) for name in ("gpu01", "gpu08"))
        kept.add(all(leases) and slurm.guards["gpu08"].end > fake.now)

    slurm.before_step = before_step
    runner.remediate()
    assert (kept, fake.now > began + 300, slurm.holds) == ({True}, True, {})


def test_a_slow_check_of_another_node_does_not_end_the_tests_reservation(fake, runner, slurm):
    fake.configure(playbooks={"dir": runner.folder, "pause": 0}, nettest={"mpi": "pmix"})
    begin_an_update_beside_it(fake, runner, 30)
    slurm.before_step, examine = lambda nodes: fake.clock.sleep(10), fake.examine
    fake.examine = lambda *asked, **how: (fake.clock.sleep(600 if slurm.jobs else 0), examine(*asked, **how))[1]
    runner.remediate()
    assert (slurm.holds, len(slurm.allocations)) == ({}, 1)
