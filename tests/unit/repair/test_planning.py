"""Which playbook a node gets, and why it gets none."""

import pytest

from made_up import DOUBLE_BIT, HELD_FOR_ECC, SKEW
from smedic.basics.errors import SmedicError
from smedic.by_hand import overrule
from smedic.slurm.jobs import Job

LEASED = "smedic: ecc/uncorrectable (reset) [{} by bob until {}-01-01T00:00:00Z, 5f3a9c01]: it broke"


@pytest.mark.parametrize(
    ("reason", "playbook", "stage", "note"),
    [
        (HELD_FOR_ECC, "gpu-reset", "queued", "for ecc/uncorrectable"),
        ("smedic: gpu/lost (reboot): it broke", "reboot", "needs-approval", "for gpu/lost"),
        ("smedic: host/full (fix): it broke", None, "skipped", "no playbook answers host/full"),
        (f"{HELD_FOR_ECC}; needs a person: no luck", None, "needs-a-person", "no luck"),
        (LEASED.format("diag 3", 2099), None, "skipped", "it is reserved for diag 3 by bob"),
        (LEASED.format("diag 3", 2020), "gpu-reset", "queued", "for ecc/uncorrectable"),
        (LEASED.format("gpu-reset", 2020), None, "needs-a-person", "its progress is not on record"),
    ],
)
def test_remediate_plans_by_the_reason_and_only_for_its_own_holds(night, shop, reason, playbook, stage, note):
    night.slurm.hold("gpu01", reason)
    night.slurm.hold("gpu02", "PSU swap")
    [entry] = shop.outlook().values()
    assert (entry.node, entry.playbook, entry.stage, note in entry.note) == ("gpu01", playbook, stage, True)


def test_the_gravest_fault_since_the_drain_picks_the_playbook(night, shop):
    night.set("gpu01", SKEW)
    night.sweep()
    overrule.pause(None, night.now + 400, "cables", night.settings)
    night.set("gpu01", DOUBLE_BIT)
    night.sweep()
    assert (shop.outlook()["gpu01"].stage, "clock/skew" in night.slurm.holds["gpu01"]) == ("skipped", True)
    night.set("gpu01")
    night.sweep()
    assert shop.outlook()["gpu01"].playbook == "gpu-reset"


def test_a_fault_that_has_healed_is_left_to_sweeps(night, shop):
    night.set("gpu01", SKEW)
    night.sweep()
    night.set("gpu01")
    night.sweep()
    assert shop.outlook()["gpu01"].note == "clock has recovered, so it is left to sweeps"


def test_after_too_many_failures_new_repairs_need_approval_for_an_hour(night, shop):
    shop.configure(unattended="gpu-reset", max_failures=1)
    shop.exit_code = 1
    night.slurm.hold("gpu01", HELD_FOR_ECC)
    shop.remediate()
    night.slurm.hold("gpu02", HELD_FOR_ECC)
    assert shop.outlook()["gpu02"].stage == "needs-approval"
    night.now += 3601
    assert shop.outlook()["gpu02"].stage == "queued"


@pytest.mark.parametrize(
    ("playbook", "reason", "force", "stage"),
    [
        ("maintenance", "PSU swap (alice via smedic)", True, "skipped"),
        ("return-to-service", "PSU swap (alice via smedic)", False, "queued"),
        ("return-to-service", "PSU swap (bob via smedic)", False, "skipped"),
        ("return-to-service", "PSU swap (bob via smedic)", True, "queued"),
        ("return-to-service", LEASED.format("diag 3", 2099), True, "skipped"),
    ],
)
def test_only_a_playbook_that_vouches_takes_over_a_persons_hold(night, shop, playbook, reason, force, stage):
    shop.configure(parameters={"return-to-service": {"ticket": "7"}})
    night.slurm.hold("gpu01", reason)
    assert [entry.stage for entry in shop.plan(playbook, force=force)[1]] == [stage]


@pytest.mark.parametrize(
    ("playbook", "force", "stage"),
    [("maintenance", False, "skipped"), ("maintenance", True, "queued"), ("gpu-reset", False, "queued")],
)
def test_planned_work_skips_a_node_that_waits_for_a_person(night, shop, playbook, force, stage):
    night.slurm.hold("gpu01", "smedic: gpu/lost (replace): GPU 3 is lost; needs a person: replace the part")
    _, [entry] = shop.plan(playbook, force=force)
    assert entry.stage == stage


def test_an_unfinished_run_is_continued_and_not_with_other_values(night, shop):
    night.slurm.jobs = (Job("812", "812", "RUNNING", None, ("gpu01",), "ann"),)
    shop.run("maintenance", values={"driver": "570"})
    run, [entry] = shop.plan("maintenance")
    assert (run.values["maintenance"]["driver"], entry.is_new) == ("570", False)
    assert shop.plan("reboot")[1][0].note == "maintenance is unfinished there"
    with pytest.raises(SmedicError, match="with other values is unfinished"):
        shop.plan("maintenance", values={"driver": "580"})
