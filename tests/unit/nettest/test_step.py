"""The playbook step `nettest`."""

import pytest

from fake_cluster import Killed
from fake_network import FOUND, nettest
from smedic.slurm.jobs import Job

CABLE = "cable swap (alice via smedic)"


@pytest.fixture(autouse=True)
def installed(runner, slurm):
    runner.network_tests = FOUND
    runner.write("accept", "summary: s\nvouches: true\nsteps: [drain, wait, {run: 'true'}, nettest, resume]")
    slurm.hold("gpu01", CABLE)


def test_a_node_returns_after_a_test_with_idle_partners(runner, slurm):
    runner.run("accept")
    assert (runner.ending(), slurm.holds) == (("done", "back in service"), {})
    assert [nodes for nodes, _ in slurm.allocations] == [["gpu01", "gpu02", "gpu03", "gpu05"]]


def test_a_slow_node_is_left_to_a_person_and_returns_once_it_passes(runner, slurm):
    slurm.paired["gpu01"], slurm.stay_out = 0.5, {"gpu01"}
    runner.run("accept")
    assert runner.ending()[0] == "needs-a-person"
    assert slurm.holds["gpu01"].startswith("smedic: nettest/slow (fix): network test: ")
    slurm.paired, slurm.stay_out = {}, set()
    runner.run("accept")
    assert slurm.holds == {}


def test_without_the_tests_it_is_left_out_and_slurm_gets_no_job(runner, slurm):
    runner.network_tests = ""
    runner.run("accept")
    assert (slurm.holds, slurm.allocations) == ({}, [])
    assert "accept: nettest: left out: nccl-tests is not installed" in runner.shown


def test_it_is_not_left_out_for_a_node_that_has_failed_it(fake, runner, slurm):
    slurm.alone["gpu02"] = 0.5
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


def test_remediate_goes_on_after_a_kill_while_the_hold_was_lifted(runner, slurm):
    def kill(name):
        slurm.kill_at = None if slurm.holds else -1

    slurm.after_write = kill
    with pytest.raises(Killed):
        runner.run("accept")
    slurm.kill_at, slurm.after_write = None, lambda name: None
    assert "gpu01" in slurm.holds
    runner.remediate()
    assert (runner.ending()[0], slurm.holds) == ("done", {})


def test_a_site_may_have_a_playbook_named_nettest(runner, slurm):
    runner.write("nettest", "summary: s\nanswers: nettest\nsteps: [drain, wait, nettest, resume]")
    runner.run("nettest", "gpu02")
    assert runner.ending("gpu02") == ("done", "back in service")
