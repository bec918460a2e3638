"""The nodes' clocks against each other and the sweeping host's. All offsets here are from the true time."""

from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judging import brief, verdict_of
from printed.clocks import NOW
from smedic.api import ClockReading, Source, TimeSync
from smedic.collect.catalogue import built_in
from smedic.model.checks import Verdict, compare

PASS, WARN, FAIL, ADRIFT = "pass ok", "warn skew", "fail skew fix", "warn unsynchronised"


class Host(NamedTuple):
    ahead: float = 0
    admits: float | None = 0
    """The offset that its daemon reports. None if it has no source."""
    there: float = 0.005
    back: float = 0.005


RIGHT = Host()


def sweep(head, *nodes):
    """The findings about the head and about each node. The head is None where it was not examined."""

    def examine(host):
        head_time = NOW + (head.ahead if head else 0)
        sync = TimeSync("chrony", Source.NONE if host.admits is None else Source.EXTERNAL, host.admits)
        reading = ClockReading(NOW + host.ahead, head_time - host.there, head_time + host.back)
        return verdict_of("clock", {TimeSync: sync, ClockReading: reading})

    verdicts = {f"node{n}": examine(node) for n, node in enumerate(nodes)}
    about_head = compare(built_in()["clock"], verdicts, examine(head) if head else Verdict())
    return about_head, [verdict.findings for verdict in verdicts.values()]


def outcome(head, *nodes):
    about_head, findings = sweep(head, *nodes)
    return ", ".join(brief(about_head)), [", ".join(brief(own)) for own in findings]


@pytest.mark.parametrize("head", [RIGHT, Host(admits=None), None])
@pytest.mark.parametrize(("ahead", "expected"), [(0.09, PASS), (0.2, WARN), (-4.9, WARN), (5.1, FAIL), (-412, FAIL)])
def test_other_nodes_show_which_clock_is_wrong(head, ahead, expected):
    assert outcome(head, RIGHT, Host(ahead)) == ("", [PASS, expected])


def test_the_finding_says_how_far_and_which_way():
    _, [[ahead], [behind], *_] = sweep(RIGHT, Host(412), Host(-30), RIGHT, RIGHT)
    assert (ahead.message, behind.message) == ("412 s ahead of this host", "30 s behind this host")


def test_against_one_node_the_heads_own_source_decides():
    assert outcome(RIGHT, Host(412)) == ("", [FAIL])
    assert outcome(Host(412, admits=412), RIGHT) == (WARN, [PASS])


@pytest.mark.parametrize("head", [Host(412, admits=None), None])
def test_two_clocks_with_nothing_to_decide_between_them_only_warn(head):
    assert outcome(head, Host(-30)) == ("", [WARN])


@pytest.mark.parametrize("admits", [0, 412, None])
def test_nodes_that_agree_put_the_blame_on_the_head(admits):
    about_head, _ = sweep(Host(412, admits), RIGHT, RIGHT)
    assert [finding.message for finding in about_head] == ["its clock is 412 s ahead of 2 nodes that agree"]
    assert outcome(Host(412, admits), RIGHT, RIGHT) == (WARN, [PASS, PASS])


def test_a_wrong_head_does_not_hide_a_wrong_node():
    assert outcome(Host(412), RIGHT, RIGHT, Host(-60)) == (WARN, [PASS, PASS, FAIL])


def test_nodes_a_little_apart_still_outvote_a_head_that_is_far_off():
    assert outcome(Host(412), Host(-0.3), Host(0.3)) == (WARN, [WARN, WARN])


def test_slow_answers_do_not_side_with_a_wrong_head():
    slow = Host(there=10, back=10)
    assert outcome(Host(8), slow, slow, slow, RIGHT, RIGHT) == (WARN, [PASS] * 5)


def test_a_node_that_sides_with_an_outvoted_head_only_warns():
    assert outcome(Host(412), Host(412), RIGHT, RIGHT, RIGHT) == (WARN, [WARN, PASS, PASS, PASS])


def test_a_node_that_is_right_by_the_heads_source_does_not_fail_for_being_in_the_minority():
    assert outcome(Host(30, admits=30), Host(30), Host(30), RIGHT)[1] == [PASS, PASS, WARN]


def test_nodes_that_admit_their_offset_do_not_outvote_those_that_are_right():
    slewing = Host(40, admits=40)
    assert outcome(Host(412), slewing, slewing, slewing, RIGHT, RIGHT)[1] == ["fail offset fix"] * 3 + [PASS] * 2


def test_nodes_that_drift_together_without_a_source_do_not_outvote_a_head_that_has_one():
    assert outcome(RIGHT, *[Host(60, admits=None)] * 3) == ("", [f"{ADRIFT}, {FAIL}"] * 3)


def test_an_offset_that_the_daemon_admits_is_not_reported_twice():
    assert outcome(RIGHT, RIGHT, Host(-30, admits=-30)) == ("", [PASS, "fail offset fix"])


@pytest.mark.parametrize(("there", "back"), [(20, 0), (0, 20)])
def test_only_what_the_round_trip_cannot_explain_counts(there, back):
    assert outcome(RIGHT, RIGHT, Host(0, 0, there, back), Host(30, 0, there, back)) == ("", [PASS, PASS, FAIL])


@given(
    ahead=st.floats(-1e6, 1e6),
    daemon=st.sampled_from(["content", "aware", "no source"]),
    nodes=st.lists(st.builds(Host, st.floats(-0.04, 0.04), st.just(0), st.floats(0, 2), st.floats(0, 2)), min_size=2),
)
def test_no_right_node_fails_whatever_the_heads_clock_shows(ahead, daemon, nodes):
    head = Host(ahead, {"content": 0, "aware": ahead, "no source": None}[daemon])
    _, verdicts = outcome(head, *nodes)
    assert set(verdicts) <= ({PASS} if abs(ahead) > 2.2 else {PASS, WARN})
