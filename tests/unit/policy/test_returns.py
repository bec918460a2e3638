"""What a node has to show before it returns to service."""

from dataclasses import replace

import pytest

from made_up import DOUBLE_BIT, ECC_OFF, FABRIC_DOWN, HELD_FOR_ECC, HELD_FOR_FABRIC, NO_ANSWER, SKEW, blind
from smedic.control.manual import pauses
from smedic.model.findings import Status
from smedic.sweep import Mode


@pytest.fixture
def held(fake):
    """gpu01 is held for its clock, and has just been repaired."""
    fake.configure(resume_after="0s")
    fake.set("gpu01", SKEW)
    fake.sweep()
    fake.set("gpu01")
    return fake


def test_it_takes_two_clean_sweeps(held):
    assert held.sweep()["gpu01"].action.why == "held by smedic for clock/skew; 1 of 2 clean sweeps"
    assert (held.sweep()["gpu01"].action.kind, held.slurm.holds) == ("resume", {})
    assert held.events() == [
        "fail clock/skew",
        "drain clock/skew smedic",
        "cleared clock/skew",
        "resume clock/skew smedic",
    ]


def test_it_takes_ten_minutes_from_the_first_clean_sweep(held):
    held.configure()
    held.now += 86400
    assert held.sweep(2)["gpu01"].action.why.endswith("clean for 5m of 10m")
    assert held.sweep()["gpu01"].action.applied


def test_without_apply_it_only_says_so(held):
    action = held.sweep(3, Mode(quiet=True))["gpu01"].action
    assert (action.kind, action.applied, list(held.slurm.holds)) == ("resume", False, ["gpu01"])


@pytest.mark.parametrize(
    ("findings", "returns"),
    [
        ([ECC_OFF], True),
        ([replace(SKEW, status=Status.WARN, remedy=None)], True),
        ([replace(SKEW, status=Status.SKIP, code="tool-missing", remedy=None)], False),
        ([FABRIC_DOWN], False),
        ([blind("clock")], False),
        ([blind("dcgm")], False),
        ([NO_ANSWER], False),
    ],
)
def test_what_counts_as_clean(held, findings, returns):
    held.set("gpu01", *findings)
    held.sweep(5)
    assert (not held.slurm.holds) == returns


def test_a_check_that_was_unknown_before_the_hold_does_not_keep_it(fake):
    fake.set("gpu01", SKEW, blind("dcgm"))
    fake.sweep()
    fake.set("gpu01", blind("dcgm"))
    assert fake.sweep(3)["gpu01"].action.kind == "resume"


@pytest.mark.parametrize("blot", [SKEW, NO_ANSWER, blind("gpu")])
def test_the_clean_sweeps_must_be_in_a_row(held, blot):
    for _ in range(3):
        held.set("gpu01")
        held.sweep()
        held.set("gpu01", blot)
        held.sweep()
    assert held.slurm.writes == [("drain", "gpu01")]


def test_a_sweep_of_some_checks_neither_counts_nor_resumes(held):
    held.sweep(2, Mode(quiet=True))
    held.set("gpu01", complete=False)
    assert held.sweep(3)["gpu01"].action.why.endswith("this sweep does not count")


def test_two_sweeps_at_once_count_as_one(held):
    first, second = held.start(), held.start()
    first()
    assert second()["gpu01"].action.why.endswith("1 of 2 clean sweeps")


def test_a_graver_hold_stays_although_its_counters_were_cleared(fake):
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    fake.set("gpu01")
    assert (fake.sweep(20)["gpu01"].status, list(fake.slurm.holds)) == ("fail", ["gpu01"])
    fake.slurm.boot("gpu01")
    assert fake.sweep(20)["gpu01"].action.why.endswith("only a playbook or a person ends this hold")


def test_a_grave_fault_during_a_pause_makes_the_fix_hold_grave_afterwards(held):
    pauses.pause(["gpu01"], held.now + 400, "cables", held.context)
    held.set("gpu01", DOUBLE_BIT)
    held.sweep()
    held.set("gpu01")
    held.sweep(5)
    assert held.slurm.holds == {"gpu01": HELD_FOR_ECC}


@pytest.mark.parametrize("obstacle", ["pause", "maintenance", "NOT_RESPONDING", "INVALID_REG", "POWERED_DOWN"])
def test_an_earned_return_waits_for(held, obstacle):
    node = held.slurm.nodes["gpu01"]
    if obstacle == "pause":
        pauses.pause(None, held.now + 3600, "cables", held.context)
    elif obstacle == "maintenance":
        held.slurm.maintenance = {"gpu01": "firmware"}
    else:
        held.slurm.nodes["gpu01"] = replace(node, flags=node.flags | {obstacle})
    held.sweep(5)
    assert list(held.slurm.holds) == ["gpu01"]
    held.now += 3600
    held.slurm.nodes["gpu01"], held.slurm.maintenance = node, {}
    assert held.sweep()["gpu01"].action.applied


def test_a_new_hold_starts_the_count_anew(held):
    held.sweep()
    held.now += 5
    reason = held.slurm.holds["gpu01"]
    held.slurm.hold("gpu01", None)  # Slurm stamps no reason anew that the node has already.
    held.slurm.hold("gpu01", reason, by="root")
    assert held.sweep()["gpu01"].action.why.endswith("1 of 2 clean sweeps")


@pytest.mark.parametrize("reason", ["PSU swap", HELD_FOR_FABRIC])
def test_a_hold_placed_just_before_the_write_is_not_lifted(held, monkeypatch, reason):
    held.sweep()
    monkeypatch.setattr(held.slurm, "node", lambda name: held.slurm.hold(name, reason) or held.slurm.nodes[name])
    held.sweep()
    assert held.slurm.holds == {"gpu01": reason}


def flap(fake):
    fake.set("gpu01", SKEW)
    fake.sweep()
    fake.set("gpu01")
    return fake.sweep(3)["gpu01"].action


def test_a_node_that_keeps_failing_stays_held_until_a_person_resumes_it(fake):
    assert [flap(fake).kind for _ in range(3)] == ["resume", "resume", "none"]
    fake.now += 30 * 86400
    assert fake.sweep()["gpu01"].action.why.endswith("it failed again after 2 automatic resumes")
    fake.slurm.hold("gpu01", None)
    fake.sweep()
    assert flap(fake).kind == "resume"


def test_faults_weeks_apart_are_no_flapping(fake):
    for _ in range(4):
        fake.now += 4 * 86400
        assert flap(fake).kind == "resume"


def test_losing_the_history_releases_nothing(held):
    held.sweep()
    (held.folder / "history.db").unlink()
    assert held.sweep()["gpu01"].action.why.endswith("1 of 2 clean sweeps")


def test_the_report_says_that_the_hold_of_a_failing_node_is_gone(fake):
    fake.set("gpu01 gpu02", SKEW)
    fake.sweep()
    fake.set("gpu02")
    fake.slurm.hold("gpu01", None)
    fake.slurm.hold("gpu02", None)
    results = fake.sweep()
    assert results["gpu01"].remark.startswith("its hold is gone")
    assert (results["gpu01"].action.applied, results["gpu02"].remark) == (True, None)
    assert fake.sweep()["gpu01"].remark is None


def test_findings_from_before_a_persons_resume_do_not_undo_it(fake):
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    finish = fake.start()
    fake.slurm.hold("gpu01", None)
    assert (finish()["gpu01"].action.withheld, fake.slurm.holds) == ("overtaken", {})
