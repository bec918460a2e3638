"""When a case opens, what it holds, and what alone closes it."""

from dataclasses import replace

import pytest

from made_up import DAY, DOUBLE_BIT, HELD_FOR_ECC, HOUR, NO_ANSWER, REMAP_FAILED, SKEW, blind
from smedic.control.manual import cases as manual_cases
from smedic.control.manual import pauses
from smedic.history import database
from smedic.model.cases import Card, Case, Fault, Period
from smedic.model.findings import Remedy, fail, skip
from smedic.placement.snapshot import read_health
from smedic.policy.holds import read_from_message
from smedic.slurm.jobs import Job
from smedic.status.overview import Overview
from smedic.sweep import Mode
from smedic.util.errors import SmedicError

CARDS = tuple(Card(n, f"bus{n}", "H100", f"S{n}", None) for n in range(8))
SWAPPED = (replace(CARDS[0], serial="new"), *CARDS[1:])
BAD_CELLS = read_from_message(fail("crashed", "level 2: it broke", Remedy.FIX).of("diag"))


def hidden(fake, fault):
    """gpu01 is drained for the fault, which then no longer shows."""
    fake.set("gpu01", fault, cards=CARDS)
    fake.sweep()
    fake.set("gpu01", cards=CARDS)


@pytest.mark.parametrize("fault", [DOUBLE_BIT, REMAP_FAILED, BAD_CELLS])
@pytest.mark.parametrize("meanwhile", [(), (NO_ANSWER,), (blind("ecc"),)])
def test_a_node_whose_hold_is_gone_is_drained_again_whatever_its_checks_say(fake, fault, meanwhile):
    hidden(fake, fault)
    opened = fake.case()
    fake.slurm.hold("gpu01", None)
    fake.set("gpu01", *meanwhile)
    assert "gpu01" in read_health(fake.now).failing
    result = fake.sweep()["gpu01"]
    assert (result.status, result.action.applied, fault.label in fake.slurm.holds["gpu01"]) == ("fail", True, True)
    assert result.remark.startswith("its hold is gone")
    assert result.remark.endswith("smedic resume gpu01 --force")
    assert (fake.case().id, len(fake.case().outages)) == (opened.id, 2)


def test_a_node_that_leaves_slurm_and_comes_back_is_drained_again(fake):
    hidden(fake, DOUBLE_BIT)
    node = fake.slurm.nodes.pop("gpu01")
    fake.sweep()
    removed = Overview(fake.transaction()).section("removed")
    fake.slurm.nodes["gpu01"] = replace(node, flags=frozenset(), reason=None)
    fake.sweep()
    assert ([nodes for nodes, _ in removed], fake.slurm.holds) == (["gpu01"], {"gpu01": HELD_FOR_ECC})


def test_the_case_of_a_node_that_never_comes_back_ends_with_the_retention(fake):
    hidden(fake, DOUBLE_BIT)
    del fake.slurm.nodes["gpu01"]
    fake.sweep()
    fake.now += 91 * DAY
    fake.sweep()
    assert fake.case() is None


@pytest.mark.parametrize(
    ("fault", "boots", "cards", "closes"),
    [
        (DOUBLE_BIT, True, CARDS, True),
        (REMAP_FAILED, True, CARDS, False),
        (REMAP_FAILED, True, CARDS[1:], False),
        (REMAP_FAILED, True, (*CARDS[:7], replace(CARDS[7], serial="new")), False),
        (REMAP_FAILED, True, SWAPPED, True),
        (BAD_CELLS, True, SWAPPED, False),
    ],
)
def test_a_grave_fault_ends_with_its_own_remedy_and_clean_checks(fake, fault, boots, cards, closes):
    hidden(fake, fault)
    fake.now += 60
    fake.slurm.boot("gpu01")
    fake.slurm.hold("gpu01", None)
    fake.set("gpu01", cards=cards)
    fake.sweep()
    assert (fake.case() is None, not fake.slurm.holds) == (closes, closes)


def test_a_reboot_after_which_it_fails_again_is_no_remedy(fake):
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    fake.now += 60
    fake.slurm.boot("gpu01")
    fake.sweep()
    fake.set("gpu01")
    assert fake.sweep()["gpu01"].status == "fail"


def test_a_reboot_ends_the_fault_and_leaves_its_hold_to_a_playbook_or_a_persons_word(fake):
    hidden(fake, DOUBLE_BIT)
    fake.now += 60
    fake.slurm.boot("gpu01")
    assert (fake.resume(), fake.case().open_faults) == (False, [])


@pytest.mark.parametrize(("boot", "slurm_says_so"), [("b2", False), ("b1", True)])
def test_the_nodes_own_boot_id_counts_for_more_than_slurms_boot_time(fake, boot, slurm_says_so):
    fake.set("gpu01", DOUBLE_BIT, boot="b1")
    fake.sweep()
    fake.now += 60
    if slurm_says_so:
        fake.slurm.boot("gpu01")
    fake.set("gpu01", boot=boot)
    assert fake.sweep()["gpu01"].status == ("fail" if slurm_says_so else "pass")


@pytest.mark.parametrize("fault", [REMAP_FAILED, BAD_CELLS])
@pytest.mark.parametrize("is_held", [True, False])
def test_a_persons_word_to_smedic_closes_it(fake, fault, is_held):
    hidden(fake, fault)
    if not is_held:
        fake.slurm.hold("gpu01", None)
    assert fake.resume(force=True)
    assert (fake.case(), fake.sweep()["gpu01"].status, fake.slurm.holds) == (None, "pass", {})
    assert f"cleared {fault.label} alice" in fake.events()


@pytest.mark.parametrize("is_held", [True, False])
def test_checks_that_began_before_a_persons_word_open_no_fault(fake, is_held):
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep(mode=Mode(apply=is_held, quiet=True))
    finish = fake.start()
    fake.set("gpu01")
    fake.resume(force=True)
    finish()
    assert (fake.sweep()["gpu01"].status, fake.slurm.holds) == ("pass", {})


def test_failed_diagnostics_make_no_incident(fake):
    fake.set("gpu01 gpu02 gpu03 gpu04 gpu05", BAD_CELLS)
    fake.sweep()
    assert (fake.report.incidents, len(fake.slurm.holds)) == ((), 2)


def test_a_remedy_that_a_person_asked_for_fails_a_sweep_only_once_its_hold_is_gone(fake):
    fake.slurm.hold("gpu01", reason := "smedic: adopted/hold (reboot): by alice")
    assert fake.sweep()["gpu01"].status == "pass"
    fake.slurm.hold("gpu01", None)
    assert (fake.sweep()["gpu01"].status, fake.slurm.holds) == ("fail", {"gpu01": reason})


def test_a_node_that_was_rebooted_is_not_drained_for_a_check_that_cannot_look_yet(fake):
    hidden(fake, DOUBLE_BIT)
    fake.now += 60
    fake.slurm.boot("gpu01")
    fake.slurm.hold("gpu01", None)
    fake.set("gpu01", blind("ecc"))
    assert (fake.sweep()["gpu01"].status, fake.slurm.holds, len(fake.case().open_faults)) == ("unknown", {}, 1)


@pytest.mark.parametrize("why", ["busy", "in-prolog"])
def test_a_check_that_is_put_off_ends_no_fault(fake, why):
    hidden(fake, fail("memory-error", "it broke", Remedy.RESET).of("dcgm"))
    fake.slurm.boot("gpu01")
    fake.slurm.hold("gpu01", None)
    fake.set("gpu01", skip(why, "not now").of("dcgm"))
    fake.sweep()
    assert len(fake.case().open_faults) == 1


def test_a_hooks_drain_opens_a_case_that_outlasts_the_hold(fake):
    fake.slurm.hold("gpu01", HELD_FOR_ECC)
    fake.sweep()
    fake.slurm.hold("gpu01", None)
    fake.sweep()
    assert fake.slurm.holds == {"gpu01": HELD_FOR_ECC}


def test_a_fault_that_a_pause_kept_in_service_is_drained_afterwards_although_it_no_longer_shows(fake):
    pauses.pause(None, fake.now + 400, "cables", fake.context)
    hidden(fake, DOUBLE_BIT)
    fake.sweep()
    assert fake.slurm.holds == {"gpu01": HELD_FOR_ECC}


def test_a_silenced_failure_opens_no_case(fake):
    pauses.silence("ecc", None, fake.now + 400, "it is wrong", fake.context)
    hidden(fake, DOUBLE_BIT)
    assert (fake.sweep()["gpu01"].status, fake.case()) == ("pass", None)


def test_a_case_holds_its_cause_times_jobs_and_attempts(fake, runner):
    fake.slurm.jobs = (Job("812", "812", "RUNNING", None, ("gpu01",), "ann"),)
    fake.set("gpu01", DOUBLE_BIT, cards=CARDS)
    fake.sweep()
    fake.now += HOUR
    fake.slurm.jobs = ()
    runner.remediate()
    [case] = database.closed_cases(fake.folder, 0)
    assert (case.owner, case.cause, case.serial, case.jobs, case.gpus) == ("smedic", DOUBLE_BIT, "S2", ("812",), 8)
    assert [(attempt.work, attempt.who) for attempt in case.attempts] == [("gpu-reset", "smedic")]
    assert case.opened <= case.drained <= case.idle <= case.back <= case.closed


def test_a_node_that_is_silent_in_two_sweeps_has_a_case_until_it_answers(fake):
    fake.set("gpu01", NO_ANSWER)
    assert [fake.sweep() and bool(fake.case()) for _ in range(2)] == [False, True]
    fake.set("gpu01")
    fake.sweep()
    assert [case.cause for case in database.closed_cases(fake.folder, 0)] == [NO_ANSWER]


def test_status_shows_a_failure_and_the_silence_that_followed(fake):
    fake.set("gpu01", SKEW)
    fake.sweep(mode=Mode(quiet=True))
    fake.set("gpu01", NO_ANSWER)
    fake.sweep(mode=Mode(quiet=True))
    lines = [remark.text for remark in Overview(fake.transaction()).remarks["gpu01"]]
    assert [line.partition(":")[0] for line in lines] == [
        "clock/skew",
        "case open; not acknowledged",
        "unknown ssh/timeout",
    ]


@pytest.mark.parametrize(
    ("reason", "by", "owner"),
    [
        ("Kill task failed", "root", "slurm"),
        ("Kill task failed (JobId=812 StepId=812.batch) : Not responding", "slurm", "slurm"),
        ("Low CPUs, Low RealMemory (reported:900 < 100.00% of configured:1000)", "slurm", "slurm"),
        ("Kill task failed, ask bob", "root", "person"),
        ("Not responding", "alice", "person"),
        ("smedic: dcgm/diagnostic (fix): level 3", "root", "planned"),
    ],
)
def test_every_hold_has_a_case_and_an_owner(fake, reason, by, owner):
    fake.slurm.hold("gpu01", reason, by)
    fake.sweep()
    assert fake.case().owner == owner
    fake.slurm.hold("gpu01", None)
    assert fake.case() is None


class TestANote:
    def test_leaves_the_hold_and_makes_room_only_with_ack(self, fake):
        fake.set("gpu01 gpu02 gpu03 gpu04", REMAP_FAILED)
        fake.sweep()
        holds = fake.slurm.holds
        fake.set("gpu05", DOUBLE_BIT)
        manual_cases.note(["gpu01"], "RMA sent", "RMA-4711", fake.context, ack=False)
        assert (fake.sweep()["gpu05"].action.withheld, fake.slurm.holds) == ("limit", holds)
        manual_cases.note(["gpu01"], "it is on its way", None, fake.context, ack=True)
        assert fake.sweep()["gpu05"].action.applied
        assert (fake.case().ticket, fake.case().acknowledged_by, len(fake.case().notes)) == ("RMA-4711", "alice", 2)

    def test_keeps_old_holds_for_the_same_fault_from_making_an_incident(self, fake):
        fake.set("gpu01 gpu02 gpu03 gpu04", REMAP_FAILED)
        fake.sweep()
        manual_cases.note(list(fake.slurm.holds), "RMA sent", None, fake.context, ack=True)
        fake.set("gpu05", REMAP_FAILED)
        assert fake.sweep()["gpu05"].action.applied

    def test_does_not_acknowledge_a_graver_fault_that_comes_later(self, fake):
        fake.set("gpu01", SKEW)
        fake.sweep()
        manual_cases.note(["gpu01"], "mine", None, fake.context, ack=True)
        fake.set("gpu01", SKEW, DOUBLE_BIT)
        fake.sweep()
        assert fake.case().acknowledged_by is None

    def test_needs_a_case(self, fake):
        with pytest.raises(SmedicError, match="no case is open on gpu01"):
            manual_cases.note(["gpu01"], "RMA sent", None, fake.context, ack=False)


@pytest.mark.parametrize("ended", [None, 300])
def test_a_hold_is_not_for_an_older_fault_that_ended_in_the_second_in_which_it_began(ended):
    repaired, cause = (fail(code, "it broke", Remedy.FIX).of("clock") for code in ("earlier", "later"))
    faults = Fault(repaired, 10, 10, ended=100.4), Fault(cause, 100.4, 100.4, ended=ended)
    assert Case("gpu01", 10, faults=faults, outages=(Period(100),)).held_for == cause
