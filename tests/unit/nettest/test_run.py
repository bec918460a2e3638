"""Which nodes a network test takes, and what its verdict does to them."""

import shutil
from dataclasses import replace

import pytest

from driver.network import nettest, problems
from made_up import DOUBLE_BIT, HELD_FOR_ECC, node
from printed.links import NDR, sysfs
from smedic.collect.catalogue import catalogue
from smedic.control.due import due_nodes
from smedic.control.manual import pauses
from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.model.findings import Remedy, fail, passed
from smedic.nettest.run import GATHER, Stopped
from smedic.policy.due import Due, DueTest
from smedic.report import node as node_report
from smedic.settings.load import load
from smedic.slurm.client import SlurmError
from smedic.slurm.jobs import Job, QueuedJob
from smedic.slurm.topology import SwitchTopology
from smedic.status.details import node_details


def job_on(*nodes, ends=None):
    return Job("5", "5", "RUNNING", ends, nodes, "ann")


def slow_and_held(fake, slurm, name="gpu01"):
    slurm.network.paired[name] = 0.5
    assert problems(nettest(fake)) == {name: "slow"}
    slurm.allocations.clear()


def test_a_healthy_cluster_passes_and_no_node_is_changed(fake, slurm):
    run = nettest(fake)
    assert (problems(run), len(run.judgement.passed), slurm.writes) == ({}, 8, [])
    assert (fake.case(), fake.events("gpu01")) == (None, ["nettest nettest/ok alice"])


@pytest.mark.parametrize(
    ("where", "fault", "label"),
    [("alone", 0.5, "slow (fix)"), ("paired", "hang", "hang (fix)"), ("paired", "wrong", "wrong-values (replace)")],
)
def test_a_culprit_is_drained_while_the_job_still_has_it(fake, slurm, where, fault, label):
    getattr(slurm.network, where)["gpu03"], jobs = fault, []
    slurm.after_write = lambda name: jobs.extend(slurm.jobs)
    assert list(problems(nettest(fake))) == list(slurm.holds) == ["gpu03"]
    assert slurm.holds["gpu03"].startswith(f"smedic: nettest/{label}: network test: ")
    assert ([job.is_nettest for job in jobs], fake.case("gpu03").jobs) == ([True], ())


def test_bad_paths_drain_nothing_and_stay_in_the_history(fake, slurm):
    slurm.network.paired = {(f"gpu0{a}", f"gpu0{b}"): 0.3 for a in range(1, 5) for b in range(5, 9)}
    paths = nettest(fake).judgement.paths
    kept = {event.text for event in database.events(fake.folder) if event.label == "nettest/path"}
    assert (len(kept), slurm.writes, fake.transaction().state.open_cases) == (len(paths), [], [])
    assert paths


def test_a_culprit_beyond_the_limit_is_drained_by_a_later_sweep(fake, slurm):
    slurm.network.alone = dict.fromkeys(["gpu01", "gpu04", "gpu06"], 0.5)
    assert (nettest(fake).results["gpu06"].action.withheld, list(slurm.holds)) == ("limit", ["gpu01", "gpu04"])
    fake.resume(force=True)
    fake.sweep()
    assert "gpu06" in slurm.holds


@pytest.mark.parametrize("loses_history", [False, True])
def test_only_a_network_test_returns_a_culprit(fake, slurm, loses_history):
    slow_and_held(fake, slurm)
    if loses_history:
        shutil.rmtree(fake.folder)
    fake.sweep(5)
    details = node_details("gpu01", fake.transaction())
    assert (fake.resume(), details.steps[-1].command) == (False, "smedic nettest gpu01")
    assert "has not passed a network test" in details.explanation

    assert (problems(nettest(fake, "gpu01")), list(slurm.holds)) == ({"gpu01": "slow"}, ["gpu01"])
    slurm.network.paired.clear()
    assert (nettest(fake, "gpu01").results["gpu01"].action.kind, slurm.holds, fake.case()) == ("resume", {}, None)


def test_a_silenced_culprit_is_reported_and_stays_in_service(fake, slurm):
    pauses.silence("nettest/slow", ["gpu01"], fake.now + 3600, "old cable", fake.context)
    slurm.network.paired["gpu01"] = 0.5
    result = nettest(fake).results["gpu01"]
    assert (result.status, result.action.withheld, slurm.holds, fake.case()) == ("fail", "silenced", {}, None)


def test_a_persons_word_returns_a_culprit_for_good(fake, slurm):
    slow_and_held(fake, slurm)
    assert fake.resume(force=True)
    fake.sweep(2)
    assert (slurm.holds, fake.case()) == ({}, None)


def test_a_node_that_passes_but_fails_a_check_stays(fake, slurm):
    slow_and_held(fake, slurm)
    slurm.network.paired.clear()
    fake.set("gpu01", DOUBLE_BIT)
    assert (problems(nettest(fake, "gpu01")), list(slurm.holds)) == ({"gpu01": DOUBLE_BIT.code}, ["gpu01"])


def test_a_slow_node_does_not_pass_for_want_of_a_comparison(fake, slurm):
    slurm.network.paired["gpu01"] = 0.8
    nettest(fake)
    slurm.jobs = (job_on(*list(slurm.nodes)[2:]),)
    assert (problems(nettest(fake, "gpu01")), list(slurm.holds)) == ({"gpu01": "not-compared"}, ["gpu01"])


def test_a_slow_node_does_not_pass_because_one_of_its_two_partners_has_become_slow(fake, slurm):
    slurm.network.paired["gpu01"] = 0.8
    nettest(fake)
    slurm.network.paired["gpu02"] = 0.8
    slurm.jobs = (job_on(*list(slurm.nodes)[3:]),)
    assert (problems(nettest(fake, "gpu01")), list(slurm.holds)) == ({"gpu01": "not-compared"}, ["gpu01"])


def test_a_slow_node_does_not_pass_in_a_lone_pair_once_its_figures_are_lost(fake, slurm):
    slurm.network.paired["gpu01"] = 0.8
    nettest(fake)
    (fake.folder / "history.db").unlink()
    slurm.jobs = (job_on(*list(slurm.nodes)[2:]),)
    assert (problems(nettest(fake, "gpu01")), list(slurm.holds)) == ({"gpu01": "not-compared"}, ["gpu01"])


def test_nor_does_it_pass_then_with_two_partners_that_are_good_only_with_it(fake, slurm):
    slurm.network.paired["gpu01"] = 0.8
    nettest(fake)
    (fake.folder / "history.db").unlink()
    slurm.network.paired["gpu02", "gpu03"] = "hang"
    slurm.jobs = (job_on(*list(slurm.nodes)[3:]),)
    assert (problems(nettest(fake, "gpu01")), list(slurm.holds)) == ({"gpu01": "not-compared"}, ["gpu01"])


@pytest.mark.parametrize("earlier", ["gpu01 gpu03", "gpu02 gpu03", "gpu03 gpu04", None])
def test_a_lone_pair_is_held_against_the_earlier_tests_of_either_node_or_of_like_nodes(fake, slurm, earlier):
    nettest(fake, earlier)
    slurm.network.paired["gpu01"] = 0.8
    for _ in range(2):
        assert problems(nettest(fake, "gpu01 gpu02")) == {"gpu01": "not-compared", "gpu02": "not-compared"}
    slurm.network.paired["gpu01"] = 0.9
    assert (problems(nettest(fake, "gpu01 gpu02")), slurm.writes) == ({}, [])


def test_a_slow_node_does_not_pass_by_being_in_every_good_pair(fake, slurm):
    nettest(fake)
    slurm.network.paired = {"gpu01": 0.8, ("gpu02", "gpu03"): "hang"}
    for _ in range(2):
        assert problems(nettest(fake, "gpu01 gpu02 gpu03"))["gpu01"] == "not-compared"


def test_a_lone_pair_across_blocks_is_not_held_against_pairs_in_a_block(fake, slurm, monkeypatch):
    nettest(fake)
    blocks = replace(slurm.topology(), kind="block")
    monkeypatch.setattr(slurm, "topology", lambda: blocks)
    slurm.network.paired["gpu01"] = 0.8
    assert problems(nettest(fake, "gpu01 gpu05")) == {}


def test_a_lone_pair_is_not_held_against_a_test_with_another_size(fake, slurm):
    nettest(fake)
    with Transaction.open(fake.context) as transaction:
        for name in slurm.nodes:
            transaction.update(name, bandwidths=(replace(transaction.record(name).bandwidths[0], size=2**20),))
    slurm.network.paired["gpu01"] = 0.8
    assert "no other pair shows" in nettest(fake, "gpu01 gpu02").results["gpu01"].findings[0].message


@pytest.mark.parametrize(("share", "code"), [(1, None), (0.7, "not-compared")])
def test_the_first_lone_pair_of_a_cluster_passes_only_if_it_is_as_fast_as_published(fake, slurm, share, code):
    slurm.network.paired["gpu01"] = share
    assert (problems(nettest(fake, "gpu01 gpu02")).get("gpu01"), slurm.writes) == (code, [])


@pytest.mark.parametrize("partner", ["gpu02", "gpu03", "gpu04"])
def test_a_slow_partner_does_not_hide_a_slow_node(fake, slurm, partner):
    slurm.nodes = {name: slurm.nodes[name] for name in ("gpu01", "gpu02", "gpu03", "gpu04")}
    slurm.network.paired = {"gpu01": 0.7, partner: 0.7}
    assert "gpu01" not in nettest(fake, "gpu01").judgement.passed


def test_two_partners_meet_each_other_so_that_a_slow_node_stands_out(fake, slurm):
    slurm.nodes = {name: slurm.nodes[name] for name in ("gpu01", "gpu02", "gpu03")}
    slurm.network.paired["gpu01"] = 0.7
    assert problems(nettest(fake, "gpu01")) == {"gpu01": "slow"}


def test_a_sites_check_named_nettest_is_a_check_like_any_other(fake, slurm, tmp_path):
    (tmp_path / "site.yaml").write_text("checks: {nettest: {command: 'true'}}")
    assert "nettest" in catalogue(load(tmp_path / "site.yaml"))
    slow_and_held(fake, slurm)
    fake.set("gpu02", fail("slow", "too slow", Remedy.FIX).of("nettest"))
    fake.sweep()
    assert list(slurm.holds) == ["gpu01", "gpu02"]
    fake.set("gpu01 gpu02", passed("fast").of("nettest"))
    fake.sweep(5)
    assert list(slurm.holds) == ["gpu01"]


def test_node_shows_a_decline_from_the_first_test_on(fake, slurm):
    for step in range(14):
        slurm.network.paired["gpu01"] = 1 - 0.006 * step
        nettest(fake, "gpu01 gpu02 gpu03 gpu04")
    kept = fake.transaction().record("gpu01").bandwidths
    assert (len(kept), kept[0].paired, kept[-1].paired) == (12, 92, 84.8)
    assert "8% slower in a pair than at its best" in node_report.as_text(node_details("gpu01", fake.transaction()))


def test_busy_paused_and_other_peoples_nodes_are_left_alone(fake, slurm):
    slurm.jobs = (job_on("gpu01"),)
    slurm.hold("gpu02", "PSU swap", by="bob")
    pauses.pause(["gpu03"], fake.now + 3600, "", fake.context)
    fake.go_down("gpu04")
    assert problems(nettest(fake)) == {"gpu01": "busy", "gpu02": "held", "gpu03": "paused", "gpu04": "held"}
    assert [nodes for nodes, _ in slurm.allocations] == [["gpu05", "gpu06", "gpu07", "gpu08"]]


@pytest.mark.parametrize(
    ("reason", "options"), [("PSU swap", {"force": True}), ("PSU swap (alice via smedic)", {}), (HELD_FOR_ECC, {})]
)
def test_a_hold_for_something_else_outlasts_a_pass_and_its_case_sees_no_gap(fake, slurm, reason, options):
    slurm.hold("gpu01", reason, by="root")
    slurm.stay_out = {"gpu01"}
    assert (problems(nettest(fake, "gpu01", **options)), slurm.holds) == ({}, {"gpu01": reason})
    assert [event.split()[0] for event in fake.events("gpu01")] == ["held", "nettest"]
    assert (len(fake.case().outages), fake.case().work) == (1, None)


@pytest.mark.parametrize(("new", "stays"), [("cable swap", "cable swap"), ("Prolog error", HELD_FOR_ECC)])
def test_only_a_persons_new_hold_takes_the_place_of_the_lifted_one(fake, slurm, new, stays):
    slurm.hold("gpu01", HELD_FOR_ECC, by="root")
    running = slurm.running
    slurm.running = lambda: (running(), slurm.holds or slurm.hold("gpu01", new, by="root"))[0]
    nettest(fake, "gpu01")
    assert slurm.holds == {"gpu01": stays}


def test_no_hold_is_lifted_while_a_job_waits_in_the_nodes_maintenance(fake, slurm):
    slurm.hold("gpu01", HELD_FOR_ECC)
    slurm.maintenance = {"gpu01": "upgrade"}
    slurm.pending = [QueuedJob("9", "9", "PENDING", priority="1", reservation_name="upgrade")]
    assert (problems(nettest(fake, "gpu01")), slurm.writes) == ({"gpu01": "not-tested"}, [])


def test_a_job_that_lands_just_before_the_reservation_is_not_met(fake, slurm):
    reserve = slurm.reserve
    slurm.reserve = lambda *terms: (setattr(slurm, "jobs", slurm.jobs or (job_on("gpu02"),)), reserve(*terms))
    assert problems(nettest(fake)) == {"gpu02": "busy"}


def test_partners_are_free_healthy_nodes_that_no_job_waits_for(fake, slurm):
    slurm.jobs = (job_on("gpu02"),)
    slurm.pending = [QueuedJob("9", "9", "PENDING", priority="1", planned_list="gpu03")]
    run = nettest(fake, "gpu01", spared=frozenset(["gpu05"]))
    assert (list(run.results), slurm.allocations[0][0]) == (["gpu01"], ["gpu01", "gpu04", "gpu06", "gpu07"])


def test_two_targets_get_no_partner_and_neither_is_blamed(fake, slurm):
    slurm.network.paired["gpu01"] = "hang"
    assert (problems(nettest(fake, "gpu01 gpu02")), slurm.holds) == ({"gpu01": "undecided", "gpu02": "undecided"}, {})


def test_other_gpus_are_compared_only_with_their_like(fake, slurm):
    slurm.network.models = dict.fromkeys(["gpu07", "gpu08"], "L40S")
    slurm.network.alone = dict.fromkeys(slurm.network.models, 0.1)
    assert problems(nettest(fake)) == {}


@pytest.mark.parametrize(("adapters", "expected"), [(8, {"all-slow"}), (2, set())])
def test_all_are_slow_only_for_the_adapters_that_they_have(fake, slurm, adapters, expected):
    slurm.network.paired, slurm.network.ports = dict.fromkeys(slurm.nodes, 0.25), sysfs(*[NDR] * adapters)
    assert set(problems(nettest(fake)).values()) == expected


def test_a_job_keeps_to_its_partitions_limits_and_gets_the_sites_options(fake, slurm):
    fake.configure(nettest={"job_options": "--account=ops"})
    slurm.partition = replace(slurm.partition, max_nodes=4, max_time=900)
    assert problems(nettest(fake)) == {}
    options = ("--gres=gpu:8", "--time=15", "--partition=gpu", "--account=ops")
    assert [(len(nodes), given) for nodes, given in slurm.allocations] == [(4, options)] * 2


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda slurm: setattr(slurm, "refusal", "salloc: error: Invalid account"), "Invalid account"),
        (lambda slurm: setattr(slurm.controller, "schedule", lambda job: None), "has not started the job in 30 s"),
        (lambda slurm: setattr(slurm, "partition", replace(slurm.partition, state="DOWN")), "no partition that is up"),
        (lambda slurm: slurm.network.without_tests.update(slurm.nodes), "install NVIDIA's nccl-tests"),
        (
            lambda slurm: setattr(slurm, "before_step", lambda _: slurm.steps[8:] and slurm.cancel_the_test()),
            "ended",
        ),
    ],
    ids=["refused", "never starts", "partition down", "not installed", "cancelled"],
)
def test_a_launch_that_fails_says_nothing_of_the_nodes(fake, slurm, change, words):
    slurm.hold("gpu01", HELD_FOR_ECC)
    change(slurm)
    results = nettest(fake).results.values()
    assert all(result.status == "unknown" and words in result.findings[0].message for result in results)
    assert (slurm.holds, fake.case("gpu02"), fake.events("gpu02")) == ({"gpu01": HELD_FOR_ECC}, None, [])


def test_a_user_who_cannot_reserve_is_told_why(fake, slurm):
    def refuse(*_):
        raise SlurmError("scontrol failed: sudo: a password is required")

    slurm.reserve = refuse
    [finding] = nettest(fake, "gpu01").results["gpu01"].findings
    assert (finding.status, finding.message) == ("unknown", "scontrol failed: sudo: a password is required")


def test_a_verdict_that_slurm_cannot_take_is_left_to_a_sweep(fake, slurm):
    def away(*_):
        raise SlurmError("the Slurm controller did not answer")

    def watch(run):
        if "slow part" in run.progress:
            slurm.cluster = slurm.node = away

    slurm.network.alone["gpu01"] = 0.5
    assert nettest(fake, watch=watch).results["gpu01"].action.withheld == "error"
    del slurm.cluster, slurm.node
    fake.sweep()
    assert list(slurm.holds) == ["gpu01"]


def test_an_interrupted_test_blames_nobody(fake, slurm):
    def watch(run):
        if "round 2" in run.progress:
            raise Stopped("smedic was interrupted")

    slurm.network.paired["gpu01"] = "hang"
    assert (set(problems(nettest(fake, watch=watch)).values()), slurm.holds) == ({"stopped"}, {})


def test_wait_reserves_a_share_of_the_busy_nodes_and_says_so(fake, slurm):
    slurm.jobs, began, shown, most = (job_on(*slurm.nodes),), fake.now, set(), []

    def watch(run):
        shown.add(run.progress)
        if slurm.jobs and not slurm.jobs[0].is_nettest and fake.now > began + 20:
            most.append(len(slurm.cluster().nettests))
            slurm.jobs = slurm.jobs if fake.now < began + 600 else ()

    assert (problems(nettest(fake, watch=watch, wait=True)), set(most)) == ({}, {4})
    assert "gpu[01-04] reserved, and busy; gpu[05-08] queued (limits.holds_per_partition)" in shown


def test_wait_gives_idle_nodes_back_without_waiting_for_a_long_job(fake, slurm):
    slurm.jobs, began, reserved = (job_on("gpu08"),), fake.now, []

    def watch(run):
        if fake.now > began + 3 * GATHER and not reserved:
            reserved.extend(slurm.cluster().nettests)
            slurm.jobs = ()

    assert (problems(nettest(fake, watch=watch, wait=True)), reserved) == ({}, ["gpu08"])
    assert [len(nodes) for nodes, _ in slurm.allocations] == [7, 4]


def test_a_second_test_leaves_the_nodes_of_the_first(fake, slurm):
    inner = []

    def watch(run):
        if "round 2" in run.progress and not inner:
            inner.append(problems(nettest(fake, "gpu01", wait=True)))

    assert (problems(nettest(fake, watch=watch)), inner) == ({}, [{"gpu01": "reserved"}])


@pytest.mark.parametrize(("size", "code", "held"), [(8, "slow", ["gpu03"]), (40, "undecided", [])])
def test_without_a_topology_only_a_small_cluster_drains_for_bad_pairs(fake, slurm, size, code, held):
    slurm.topology, slurm.network.paired["gpu03"] = SwitchTopology, 0.5
    slurm.nodes.update({f"other{n}": node(f"other{n}") for n in range(size - 8)})
    run = nettest(fake, " ".join(f"gpu0{n}" for n in range(1, 9)))
    assert (problems(run), list(slurm.holds)) == ({"gpu03": code}, held)


@pytest.mark.parametrize("state", ["UP", "DOWN"], ids=["refused", "partition down"])
def test_a_node_whose_job_does_not_start_goes_to_the_end_of_the_line_for_due(fake, slurm, state):
    slurm.refusal, slurm.partition = "salloc: error: Invalid account", replace(slurm.partition, state=state)
    nettest(fake, "gpu01", adds_partners=True)
    test = DueTest("nettest", 600, lambda node: True, needs_room=False)
    [chosen] = due_nodes([*slurm.nodes.values()], test, Due(7 * 86400, 1), fake.transaction())
    assert chosen.name == "gpu02"


def test_no_job_spans_two_islands(fake, slurm):
    islands = {name: f"spine{n // 4}" for n, name in enumerate(slurm.nodes)}
    topology = replace(slurm.topology(), islands=islands)
    slurm.topology = lambda: topology
    assert problems(nettest(fake)) == {}
    assert [len({islands[name] for name in nodes}) for nodes, _ in slurm.allocations] == [1, 1]
