"""Planned work that has stopped half way keeps its node out of service, since no check would show it."""

import shutil

import pytest

from made_up import DOUBLE_BIT, SKEW
from smedic.history.repairs import Stage

UPDATE = "summary: s\nsteps: [drain, wait, run: flash, resume]"
HELD_AGAIN = "smedic: playbook/update (fix): planned work is unfinished; needs a person: "


@pytest.fixture
def failed(fake, runner):
    runner.write("update", UPDATE)
    runner.exit_code = 1
    runner.run("update")
    runner.exit_code = 0
    assert runner.ending()[0] is Stage.PERSON


def lift(fake):
    fake.now += 5
    fake.slurm.hold("gpu01", None)


def test_a_failed_update_is_drained_again_when_its_hold_goes(fake, failed):
    lift(fake)
    result = fake.sweep()["gpu01"]
    assert (result.status, "resume gpu01 --force" in result.remark) == ("fail", True)
    assert fake.slurm.holds["gpu01"] == HELD_AGAIN + "update: run flash failed: exit code 1"
    fake.sweep(20)
    assert fake.slurm.holds["gpu01"].startswith(HELD_AGAIN)


def test_an_update_that_loses_its_hold_under_its_command_is_drained_again(fake, runner):
    runner.write("update", UPDATE)
    send = fake.send

    def lifting(commands, *, sudo):
        if any(command.verb == "start" for command in commands.values()):
            lift(fake)
        return send(commands, sudo=sudo)

    fake.send = lifting
    runner.run("update")
    runner.remediate()
    assert list(fake.slurm.guards) == ["gpu01"]
    fake.sweep()
    assert fake.slurm.holds["gpu01"] == HELD_AGAIN + "update lost its hold before its last step"
    runner.remediate()
    assert fake.slurm.guards == {}


def test_a_failed_update_outlasts_the_mild_fault_that_the_node_was_held_for(fake, runner):
    fake.set("gpu01", SKEW)
    fake.sweep()
    fake.faults.clear()
    runner.write("update", UPDATE)
    runner.exit_code = 1
    runner.run("update")
    lift(fake)
    fake.sweep(20)
    assert fake.slurm.holds["gpu01"].startswith(HELD_AGAIN)


def test_a_failed_update_is_known_again_from_its_hold_when_the_history_is_lost(fake, failed):
    shutil.rmtree(fake.folder)
    fake.sweep()
    lift(fake)
    fake.sweep()
    assert fake.slurm.holds["gpu01"].startswith(HELD_AGAIN)


def test_an_unattended_repair_of_another_fault_does_not_return_a_half_updated_node(fake, runner, failed):
    lift(fake)
    fake.slurm.hold("gpu01", "smedic: ecc/uncorrectable (reset): GPU 2 has errors", "root")  # As a hook does.
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    runner.remediate()
    assert runner.ending() == (Stage.PERSON, "resume failed: update is unfinished there")


@pytest.mark.parametrize("drained_again", [False, True])
@pytest.mark.parametrize("way", ["resume", "force", "retry"])
def test_a_person_ends_it_through_smedic(fake, runner, failed, way, drained_again):
    if drained_again:
        lift(fake)
        fake.sweep()
    if way == "retry":
        runner.run("update")
    else:
        fake.resume(force=way == "force")
    assert (fake.sweep()["gpu01"].status, fake.slurm.holds, fake.case()) == ("pass", {}, None)


def test_force_ends_it_on_a_node_in_service(fake, failed):
    lift(fake)
    fake.resume(force=True)
    assert (fake.sweep()["gpu01"].status, fake.case()) == ("pass", None)


def test_other_planned_work_does_not_end_it(fake, runner, failed):
    lift(fake)
    runner.write("tidy", "summary: s\nsteps: [drain, wait, run: tidy, resume]")
    runner.run("tidy")
    assert runner.ending() == (Stage.PERSON, "resume failed: update is unfinished there")


@pytest.mark.parametrize("steps", ["run: flash, hold: swap the PSU", "approve, run: flash, resume"])
def test_work_that_has_reached_its_end_or_has_not_begun_may_be_resumed_with_scontrol(fake, runner, steps):
    runner.write("update", f"summary: s\nsteps: [drain, wait, {steps}]")
    runner.run("update")
    assert "gpu01" in fake.slurm.holds
    lift(fake)
    assert (fake.sweep()["gpu01"].status, fake.slurm.holds) == ("pass", {})


@pytest.mark.parametrize(
    ("values", "days", "stays"),
    [
        ({}, 0, True),
        ({"update": "tidy"}, 2, True),
        ({"update": "flash"}, 0, False),
        ({"update": "flash-bios"}, 2, False),
    ],
)
def test_only_the_same_values_or_a_prompt_correction_are_a_retry(fake, runner, values, days, stays):
    steps = "steps: [drain, wait, run: {if: $update, command: eval $update}, resume]"
    runner.write("maintenance", "summary: s\nparameters: {update: {default: ''}}\n" + steps)
    runner.exit_code = 1
    runner.run("maintenance", values={"update": "flash-bios"})
    assert "needs a person" in fake.slurm.holds["gpu01"]
    runner.exit_code = 0
    fake.now += days * 86400
    fake.sweep()
    runner.run("maintenance", "gpu01 gpu02", values=values)
    fake.sweep()
    assert ("gpu01" in fake.slurm.holds) == stays


def test_a_retry_ends_work_that_was_stopped_and_drained_again(fake, runner):
    runner.write("update", "summary: s\nsteps: [drain, wait, run: flash, approve, resume]")
    runner.run("update")
    lift(fake)
    runner.remediate()
    fake.sweep()
    [entry] = runner.plan("update")[1]
    assert entry.stage.is_open, entry.note
