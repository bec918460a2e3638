from dataclasses import replace

import pytest

from made_up import DOUBLE_BIT, DRIVER_HANGS, FABRIC_DOWN, HEALTHY, NO_ANSWER
from smedic.model.findings import Finding, Remedy, Status, warn
from smedic.model.results import Action, Kind, NodeResult, Report, Withheld
from smedic.repair.diagnostic import about
from smedic.report.terminal import outcome, rows


def lines(*findings, verbose=False):
    report = Report((NodeResult("gpu01", findings, Action(Kind.DRAIN, "", applied=True)),))
    return [(row.checks, row.message, row.outcome) for row in rows(report, verbose=verbose)]


def test_the_gravest_finding_leads_and_carries_the_outcome():
    assert lines(FABRIC_DOWN, DOUBLE_BIT) == [
        ("ecc", DOUBLE_BIT.message, "drained"),
        ("fabric", FABRIC_DOWN.message, ""),
    ]


def test_gpus_share_a_range_behind_a_diagnostics_level():
    findings = [about(3, warn("slow", "is slow", gpu=n)) for n in (0, 1)]
    assert lines(*findings) == [("diag", "level 3: GPU [0-1] is slow", "drained")]


def test_a_message_that_a_check_has_reworded_is_shown_as_it_is():
    findings = [replace(warn("slow", "is slow", gpu=n).of("mine"), message=f"card {n} is slow") for n in (0, 1)]
    assert [message for _, message, _ in lines(*findings)] == ["card 0 is slow", "card 1 is slow"]


def test_gpus_with_the_same_message_share_a_range():
    findings = [warn("off", "has ECC off", gpu=n).of("ecc") for n in (0, 1, 2, 7)]
    assert lines(*findings) == [("ecc", "GPU [0-2,7] has ECC off", "drained")]


@pytest.mark.parametrize(("verbose", "checks"), [(False, ["fabric", "ssh"]), (True, ["fabric", "ssh", "ecc"])])
def test_a_failure_hides_what_passed_unless_verbose_and_never_a_lost_login(verbose, checks):
    assert [line[0] for line in lines(HEALTHY, NO_ANSWER, FABRIC_DOWN, verbose=verbose)] == checks


def test_a_driver_that_hangs_is_one_row_unless_verbose():
    assert lines(*DRIVER_HANGS) == [
        ("dcgm and 3 more", "nvidia-smi did not finish in 30 s; 2 other tools hung too", "drained")
    ]
    assert [line[0] for line in lines(*DRIVER_HANGS, verbose=True)] == ["dcgm", "gpu,ecc", "nvlink"]


def test_a_hang_that_has_lasted_is_one_row_with_the_message_of_its_worst_failure():
    dcgm, gpu, *_, nvlink = (replace(one, status=Status.FAIL, code="hung", remedy=Remedy.FIX) for one in DRIVER_HANGS)
    assert lines(dcgm, replace(gpu, remedy=Remedy.REBOOT), nvlink) == [
        ("gpu,dcgm,nvlink", "nvidia-smi did not finish in 30 s; 2 other tools hung too", "drained")
    ]


def test_two_timeouts_and_other_unknowns_keep_their_own_rows():
    garbled = [replace(one, code="unparsable") for one in DRIVER_HANGS]
    assert (len(lines(*DRIVER_HANGS[:2])), len(lines(*garbled))) == (2, 3)


def test_a_silenced_timeout_does_not_hide_the_others():
    report = Report((NodeResult("gpu01", DRIVER_HANGS, silenced=DRIVER_HANGS[:1]),))
    assert [(row.checks, row.message.endswith("(silenced)")) for row in rows(report, verbose=False)] == [
        ("dcgm", True),
        ("gpu,ecc,nvlink", False),
    ]


def test_trouble_on_the_sweeping_host_has_its_own_line():
    skew = Finding(Status.WARN, "skew", "its clock is off", check="clock")
    report = Report((NodeResult("gpu01", (HEALTHY,)),), this_host=(skew,))
    assert [(row.status, row.nodes) for row in rows(report, verbose=False)] == [
        ("warn", "this host"),
        ("pass", "gpu01"),
    ]


@pytest.mark.parametrize(
    ("action", "held_by", "words"),
    [
        (None, None, ""),
        (Action(Kind.DRAIN, "why"), None, "would drain"),
        (Action(Kind.DRAIN, "why"), "smedic", "would update the reason"),
        (Action(Kind.DRAIN, "why", applied=True), "smedic", "drained; why"),
        (Action(Kind.DRAIN, "why", withheld=Withheld.ERROR), None, "NOT DRAINED: why"),
        (Action(Kind.DRAIN, "why", withheld=Withheld.ERROR), "smedic", "REASON NOT CHANGED: why"),
        (Action(Kind.NONE, "why", withheld=Withheld.OVERTAKEN), "smedic", "OVERTAKEN: why"),
        (Action(Kind.DRAIN, "why", applied=True, withheld=Withheld.ERROR), None, "NOT CONFIRMED: why"),
        (Action(Kind.RESUME, "why", withheld=Withheld.ERROR), "smedic", "NOT RESUMED: why"),
        (Action(Kind.NONE, "why", withheld=Withheld.LIMIT), None, "NOT DRAINED: why"),
        (Action(Kind.NONE, "why", withheld=Withheld.REFUSED), "alice", "REFUSED: why"),
        (Action(Kind.NONE, "why"), "alice", "left alone: why"),
        (Action(Kind.NONE, "why"), "smedic", "why"),
    ],
)
def test_the_outcome_says_what_became_of_the_node(action, held_by, words):
    assert outcome(NodeResult("gpu01", (DOUBLE_BIT,), action, held_by)) == words
