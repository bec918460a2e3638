"""The rounds and the verdict together, on clusters in which each test says what is bad."""

from dataclasses import replace

import pytest

from bench.fabric import Site, all_rounds
from bench.nettest import simulate
from printed.nccl import GIB, H100
from smedic.nettest.model import Member, Outcome, Result
from smedic.nettest.rounds import ENOUGH_EXAMPLES, MOST_REPEATED_PATHS, choose_partners, next_round
from smedic.nettest.verdict import judge

FAULTS = [0.8, Outcome.HANG, Outcome.ERROR, Outcome.WRONG]


def cluster(size, leaf=None):
    return [Member(f"n{n}", switch=f"leaf{n // leaf}" if leaf else None) for n in range(size)]


def run(members, fault=lambda nodes, round: 1):
    """`fault` gives the part of the healthy bandwidth that a test has, or how it fails."""

    def result(nodes, round):
        test, busbw = ("alltoall", 92) if len(nodes) > 1 else ("all_reduce", 482)
        found = fault(set(nodes), round)
        ending = (found, None) if isinstance(found, Outcome) else (Outcome.DONE, busbw * found)
        return Result(nodes, *ending, test, 8 * len(nodes), 4 * GIB, H100, "", round.number, round.is_repeat)

    rounds, results = all_rounds(members, lambda round: [result(nodes, round) for nodes in round.groups])
    return judge(members, results), rounds


def problems(judgement):
    found = {name: [f"{f.status} {f.code}" for f in fs if f.is_problem] for name, fs in judgement.findings.items()}
    return {name: " ".join(words) for name, words in found.items() if words}


def in_pairs(name, fault):
    return lambda nodes, round: fault if name in nodes and len(nodes) > 1 else 1


def across(members, *switches, fault=0.5):
    """Every pair is bad that is between two switches and has an end under each of these."""
    leaves = {member.name: member.switch for member in members}
    return lambda nodes, round: fault if len(ends := set(map(leaves.get, nodes))) > 1 and ends >= {*switches} else 1


@pytest.mark.parametrize("leaf", [None, 1, 3])
@pytest.mark.parametrize("size", [2, 3, 5, 12])
def test_a_healthy_cluster_passes_in_rounds_that_share_no_node_and_repeat_no_pair(size, leaf):
    judgement, rounds = run(cluster(size, leaf))
    assert (problems(judgement), len(judgement.passed), judgement.paths) == ({}, size, ())
    assert all(len(names := sum(round.groups, ())) == len(set(names)) for round in rounds)
    assert len(groups := sum((round.groups for round in rounds), ())) == len(set(groups))


@pytest.mark.parametrize(("size", "leaf"), [(3, None), (4, None), (4, 2), (9, 4)])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_node_that_is_bad_with_all_partners_is_blamed_and_they_pass(fault, size, leaf):
    judgement, _ = run(cluster(size, leaf), in_pairs("n1", fault))
    assert problems(judgement) == {"n1": f"fail {'slow' if fault == 0.8 else fault}"}
    assert (len(judgement.passed), judgement.paths) == (size - 1, ())


def test_a_node_that_is_slow_alone_is_blamed_with_its_figures_and_meets_nobody():
    judgement, rounds = run(cluster(4), lambda nodes, round: 0.76 if "n2" in nodes else 1)
    assert problems(judgement) == {"n2": "fail slow"}
    assert "366.3 GB/s, 76% of the median of 482.0" in judgement.findings["n2"][0].message
    assert [group for round in rounds for group in round.groups if "n2" in group] == [("n2",), ("n2",)]


@pytest.mark.parametrize("fault", [0.5, Outcome.HANG])
def test_two_nodes_make_a_path_and_neither_is_blamed_or_passes(fault):
    judgement, _ = run(cluster(2), in_pairs("n0", fault))
    assert problems(judgement) == {"n0": "warn undecided", "n1": "warn undecided"}
    assert "cannot tell which" in judgement.findings["n0"][0].message
    assert ([path.nodes for path in judgement.paths], judgement.passed) == ([("n0", "n1")], set())


@pytest.mark.parametrize(("size", "leaf"), [(4, 2), (16, 4)])
def test_a_bad_spine_link_is_reported_as_paths_between_its_switches(size, leaf):
    members = cluster(size, leaf)
    judgement, _ = run(members, across(members, "leaf0", "leaf1"))
    assert {path.switches for path in judgement.paths} == {("leaf0", "leaf1")}
    assert "between leaf0 and leaf1 are bad" in judgement.notes[0]
    assert (set(problems(judgement).values()), len(judgement.passed)) == ({"warn path"}, size)


def test_a_bad_uplink_is_named_as_the_switch_that_the_paths_share():
    members = cluster(16, 4)
    judgement, _ = run(members, across(members, "leaf2", fault=Outcome.HANG))
    assert {path.switches for path in judgement.paths} == {("leaf2",)}
    assert judgement.notes == ("12 of 12 tested paths that leave leaf2 are bad. Look at its uplinks.",)


@pytest.mark.parametrize("cut_off", [{"n0", "n11"}, {"n3", "n9"}, {"n1", "n5", "n10"}])
def test_without_a_topology_the_nodes_behind_a_bad_uplink_meet_and_are_not_blamed(cut_off):
    judgement, _ = run(cluster(12), lambda nodes, round: 0.5 if nodes & cut_off and nodes - cut_off else 1)
    assert (set(problems(judgement).values()), len(judgement.passed)) == ({"warn path"}, 12)


@pytest.mark.parametrize("friend", [f"n{n}" for n in range(1, 10)])
def test_without_a_topology_a_node_that_is_good_with_any_other_is_not_blamed(friend):
    judgement, _ = run(cluster(10), lambda nodes, round: 0.5 if nodes > {"n0"} and friend not in nodes else 1)
    assert problems(judgement)["n0"] == "warn path"


def test_without_a_topology_two_bad_nodes_meet_and_are_both_blamed():
    judgement, rounds = run(cluster(12), lambda nodes, round: 0.5 if nodes & {"n0", "n11"} and len(nodes) > 1 else 1)
    assert problems(judgement) == {"n0": "fail slow", "n11": "fail slow"}
    assert any(("n0", "n11") in round.groups for round in rounds)


def test_a_node_without_a_good_partner_under_its_switch_is_not_blamed():
    judgement, _ = run(cluster(9, 4), in_pairs("n8", 0.5))
    assert problems(judgement)["n8"] == "warn undecided"
    assert "n8" not in judgement.passed


def test_a_node_is_not_blamed_where_so_many_paths_are_bad_that_it_may_be_chance():
    def is_bad(a, b):
        return (a + b) % 3 == 0 or a == 0

    pairs = [(a, b) for a in range(12) for b in range(a + 1, 12) if a or b < 3]
    results = [Result((f"n{a}", f"n{b}"), Outcome.DONE, 9 if is_bad(a, b) else 90) for a, b in pairs]
    assert problems(judge(cluster(12), results, is_saved=True))["n0"] == "warn undecided"


def test_what_is_slow_only_beside_other_tests_is_not_believed():
    judgement, rounds = run(cluster(8, 4), lambda nodes, round: 0.5 if "n1" in nodes and not round.is_repeat else 1)
    assert (problems(judgement), judgement.paths) == ({}, ())
    assert rounds[-1].one_by_one


def test_a_node_is_not_blamed_if_its_repeats_do_not_start():
    slow = in_pairs("n1", 0.5)
    judgement, _ = run(cluster(4), lambda nodes, round: Outcome.NOT_RUN if round.is_repeat else slow(nodes, round))
    assert problems(judgement) == {"n1": "unknown not-repeated"}


def test_wrong_values_are_not_forgotten_when_the_repeat_is_good():
    judgement, _ = run(cluster(4), lambda nodes, round: Outcome.WRONG if nodes == {"n1"} and not round.is_repeat else 1)
    assert (problems(judgement), "n1" in judgement.passed) == ({"n1": "warn wrong-values"}, False)


def test_repeats_of_paths_are_limited_and_the_rest_is_not_counted():
    judgement, rounds = run(members := cluster(64, 32), across(members, "leaf0"))
    assert len(rounds[-1].groups) == len(judgement.paths) == MOST_REPEATED_PATHS
    assert judgement.notes[-1] == "Not repeated alone, and so not counted: 32 bad pairs."


def test_launches_that_fail_say_nothing_of_the_nodes():
    assert problems(run(cluster(4), in_pairs("n1", Outcome.NOT_RUN))[0]) == {"n1": "unknown not-tested"}
    judgement, rounds = run(cluster(8), lambda nodes, round: Outcome.NOT_RUN if len(nodes) > 1 else 1)
    assert (set(problems(judgement).values()), len(rounds)) == ({"unknown not-tested"}, 3)


def test_a_cluster_that_is_all_slow_gets_the_usual_causes_and_no_blame():
    judgement, _ = run(cluster(4), lambda nodes, round: 0.76 if len(nodes) == 1 else 0.1)
    assert set(problems(judgement).values()) == {"warn all-slow warn all-slow"}
    alone, paired, _ = judgement.findings["n0"]
    assert ("NVLS" in alone.message, paired.message.endswith("go unused")) == (True, True)


def test_the_table_allows_for_slower_adapters():
    members = [replace(member, gigabits=800) for member in cluster(4)]
    assert problems(run(members, lambda nodes, round: 1 if len(nodes) == 1 else 0.25)[0]) == {}


def test_a_failure_of_most_nodes_is_a_common_cause():
    judgement, _ = run(cluster(4), lambda nodes, round: Outcome.ERROR)
    assert set(problems(judgement).values()) == {"warn common-cause"}
    judgement, rounds = run(cluster(12), lambda nodes, round: Outcome.HANG if len(nodes) > 1 else 1)
    assert (set(problems(judgement).values()), len(rounds[-1].groups)) == ({"warn undecided"}, ENOUGH_EXAMPLES)


def test_nodes_meet_and_are_compared_only_with_their_kind():
    members = [Member(f"n{n}", kind=f"kind{n % 2}") for n in range(12)]
    judgement, rounds = run(members, lambda nodes, round: 1.5 if int(min(nodes)[1:]) % 2 else 1)
    assert problems(judgement) == {}
    pools = {member.name: member.kind for member in members}
    assert all(len(set(map(pools.get, group))) == 1 for round in rounds for group in round.groups)


def test_pairs_across_blocks_are_not_compared_with_those_inside():
    members = [replace(member, in_block=True) for member in cluster(8, 4)]
    assert problems(run(members, across(members, fault=0.7))[0]) == {}


def test_a_node_with_no_like_node_does_not_pass():
    assert problems(run([*cluster(3), Member("odd", kind="A100")])[0]) == {"odd": "unknown no-partner"}


def test_a_lost_node_is_in_no_round():
    assert next_round(cluster(3), [], lost={"n1"}).groups == (("n0",), ("n2",))


def test_one_node_gets_two_partners_under_its_switch_and_one_beyond():
    members = cluster(16, 4)
    others = [*members[:5], *members[6:], Member("n5a", kind="A100", switch="leaf1")]
    assert [partner.name for partner in choose_partners([members[5]], others)] == ["n4", "n6", "n3"]
    assert choose_partners(members[:4], members[4:]) == []


@pytest.mark.parametrize(("slow", "expected"), [("n0", {"n0": "fail slow"}), ("n1", {})])
def test_only_the_node_under_test_gets_findings(slow, expected):
    members = [replace(member, is_partner=member.name != "n0") for member in cluster(4, 3)]
    judgement, _ = run(members, in_pairs(slow, 0.5))
    assert (problems(judgement), set(judgement.findings)) == (expected, {"n0"})
    assert judgement.passed == {"n0"} - {slow}
    assert [note.endswith("smedic nettest n1") for note in judgement.notes] == ([] if expected else [True])


def test_the_simulation_blames_no_healthy_node_and_every_slow_one_that_pairs_can_show():
    ours, two_passes = simulate(Site(), range(50), largest=96)
    assert (ours.healthy_blamed, ours.most_rounds) == (0, 5)
    assert ours.slow == ours.found + ours.hidden > 20
    assert two_passes.healthy_blamed > 0
