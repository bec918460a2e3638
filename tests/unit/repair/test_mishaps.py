"""Kills, people and limits that get in a repair's way."""

import re
from dataclasses import replace

import pytest

from made_up import DAY, DOUBLE_BIT, FABRIC_DOWN, HELD_FOR_ECC, HELD_FOR_FABRIC, NO_ANSWER
from sim.timeline import Killed
from smedic.control.act import SETTLE
from smedic.control.manual import holds, pauses
from smedic.model.findings import Remedy, fail
from smedic.remote.detached import CommandState, Reply
from smedic.repair import runs, scripts
from smedic.repair.step_context import Send
from smedic.slurm.jobs import Job
from smedic.slurm.nodes import Reason

UPDATE = "summary: s\nsteps: [drain, wait, run: update, resume]"
NO_ROOM = {"holds_per_partition": {"nodes": 0, "percent": 0}}
LOST = "smedic: ecc/uncorrectable (reset) [gpu-reset by bob until 2020-01-01T00:00:00Z, 5f3a9c01]: it broke"


@pytest.fixture
def on_call(runner):
    runner.configure(unattended="gpu-reset", notify={"urls": "json://localhost"})
    return runner.told


def kill_after(fake, is_the_write):
    def after_write(name):
        if is_the_write(fake.slurm.holds.get(name, "")):
            fake.slurm.after_write = lambda name: None
            raise Killed

    fake.slurm.after_write = after_write


class TestThoseOnCallHearOfANodeThatNeedsThem:
    @pytest.mark.parametrize(
        "steps",
        ["notify: here goes, reset, resume", "notify: {text: never, if: false}, hold: call us"],
    )
    def test_after_a_message_that_does_not_say_so(self, fake, runner, on_call, steps):
        runner.write("gpu-reset", f"summary: s\nanswers: reset\nsteps: [drain, wait, {steps}]")
        runner.exit_code = 1
        fake.slurm.hold("gpu01", HELD_FOR_ECC)
        runner.remediate()
        assert sum("it needs a person" in title for title in on_call) == 1

    def test_once_where_the_playbook_says_so(self, fake, runner, on_call):
        runner.run("replace")
        assert ["It needs a new part" in title for title in on_call] == [True]

    def test_after_a_kill_that_follows_the_last_write(self, fake, runner, on_call):
        runner.exit_code = 1
        fake.slurm.hold("gpu01", HELD_FOR_ECC)
        kill_after(fake, lambda reason: "needs a person" in reason)
        with pytest.raises(Killed):
            runner.remediate()
        runner.remediate()
        assert ["it needs a person: gpu-reset: reset failed" in title for title in on_call] == [True]

    def test_after_the_ledger_was_lost(self, fake, runner, on_call):
        fake.slurm.hold("gpu01", LOST)
        runner.remediate()
        runner.remediate()
        assert ["its progress is not on record" in title for title in on_call] == [True]


@pytest.mark.parametrize(
    ("reason", "flags"),
    [("gres/gpu count reported lower than configured (7 < 8)", {"INVALID_REG"}), ("Kill task failed", set())],
)
class TestWhereSlurmReplacesTheReason:
    @staticmethod
    def overwrite(fake, reason, flags):
        node = fake.slurm.nodes["gpu01"]
        fake.slurm.nodes["gpu01"] = replace(node, flags=node.flags | flags, reason=Reason(reason, "root"))

    def test_a_gpu_that_is_still_missing_after_the_reboot_reaches_replace(
        self, fake, runner, monkeypatch, reason, flags
    ):
        answer = runner._answer

        def boot(name, request):
            if not (isinstance(request, Send) and "systemctl reboot" in str(request.command.argv)):
                return answer(name, request)
            self.overwrite(fake, reason, flags)
            return Reply(CommandState.REBOOTED)

        monkeypatch.setattr(runner, "_answer", boot)
        runner.configure(unattended=["reboot", "replace"])
        fake.set("gpu01", replace(DOUBLE_BIT, remedy=Remedy.REBOOT))
        fake.sweep()
        runner.remediate()
        assert re.search(r"\(replace\).*needs a person: replace the part", fake.slurm.holds["gpu01"])
        assert fake.slurm.holds["gpu01"].endswith(f'; was "{reason}"')

    def test_sweeps_leave_it_and_an_approved_playbook_takes_the_node_back(self, fake, runner, reason, flags):
        runner.configure()
        fake.set("gpu01", DOUBLE_BIT)
        fake.sweep()
        self.overwrite(fake, reason, set())
        fake.sweep()
        runner.remediate()
        assert (fake.slurm.holds, runner.outlook()["gpu01"].stage) == ({"gpu01": reason}, "needs-approval")
        runs.approve(fake.context, runner.library, ["gpu01"], "alice")
        runner.remediate()
        assert (runner.ending()[0], fake.slurm.holds) == ("done", {})

    @pytest.mark.parametrize("before", [None, "PSU swap"])
    def test_no_playbook_takes_a_hold_that_was_not_smedics(self, fake, runner, reason, flags, before):
        fake.slurm.hold("gpu01", before or reason, by="root")
        fake.set("gpu01", DOUBLE_BIT)
        fake.sweep()
        self.overwrite(fake, reason, flags)
        runner.remediate()
        assert (fake.slurm.holds, runner.disturbed) == ({"gpu01": reason}, [])


def test_nodes_that_only_wait_are_given_back_when_their_run_fails(fake, runner):
    runner.write("update", UPDATE)
    runner.exit_code = 1
    fake.slurm.jobs = (Job("812", "812", "RUNNING", None, ("gpu02",), "ann"),)
    runner.run("update", "gpu01 gpu02")
    fake.slurm.jobs = ()
    runner.remediate()
    assert (runner.disturbed, runner.ending("gpu02")[0], [*fake.slurm.holds]) == (["gpu01"], "skipped", ["gpu01"])


@pytest.mark.parametrize("reason", ["PSU swap (alice via smedic)", f"{HELD_FOR_FABRIC}; needs a person: it is odd"])
def test_a_hold_that_a_failed_run_had_taken_over_is_put_back_word_for_word(fake, runner, reason):
    runner.write("mend", f"vouches: true\n{UPDATE}")
    runner.exit_code = 1
    fake.slurm.hold("gpu02", reason)
    fake.slurm.jobs = (Job("812", "812", "RUNNING", None, ("gpu02",), "ann"),)
    runner.run("mend", "gpu01 gpu02")
    assert (runner.ending("gpu02")[0], fake.slurm.holds["gpu02"]) == ("skipped", reason)


def test_a_node_that_went_down_while_it_waited_goes_to_a_person_when_its_run_fails(fake, runner):
    runner.write("update", UPDATE)
    fake.slurm.jobs = (Job("812", "812", "RUNNING", None, ("gpu01", "gpu02"), "ann"),)
    runner.run("update", "gpu01 gpu02")
    fake.slurm.jobs, runner.exit_code = (replace(fake.slurm.jobs[0], nodes=("gpu02",)),), 1
    fake.slurm.nodes["gpu02"] = replace(fake.slurm.nodes["gpu02"], state="DOWN")
    runner.remediate()
    assert (runner.ending("gpu02")[0], "needs a person" in fake.slurm.holds["gpu02"]) == ("skipped", True)


def test_a_run_goes_on_when_its_canary_has_left_slurm(fake, runner):
    runner.write("update", f"canary: true\n{UPDATE}")
    fake.slurm.jobs = (Job("812", "812", "RUNNING", None, ("gpu01",), "ann"),)
    runner.run("update", "gpu01 gpu02")
    del fake.slurm.nodes["gpu01"]
    runner.remediate()
    assert [runner.ending(name)[0] for name in ("gpu01", "gpu02")] == ["stopped", "done"]


def test_a_lost_repair_is_not_handed_over_in_a_maintenance_reservation(fake, runner):
    fake.slurm.hold("gpu01", LOST)
    fake.slurm.maintenance = {"gpu01": "firmware"}
    runner.remediate()
    assert fake.slurm.writes == []


def test_planned_work_waits_for_room_however_long_it_takes(fake, runner):
    runner.write("update", UPDATE)
    runner.configure(limits=NO_ROOM)
    runner.run("update")
    fake.now += DAY
    runner.remediate()
    assert runner.ending()[0] == "waiting"
    runner.configure()
    runner.remediate()
    assert runner.ending()[0] == "done"


def test_a_node_that_waits_for_room_is_not_drained_once_its_run_has_failed(fake, runner):
    runner.write("update", UPDATE)
    runner.configure(limits={"holds_per_partition": {"nodes": 2, "percent": 0}})
    runner.exit_code = 1
    runner.run("update", "gpu01 gpu02")
    runner.configure()
    runner.remediate()
    assert (runner.disturbed, runner.ending("gpu02")[0], [*fake.slurm.holds]) == (["gpu01"], "skipped", ["gpu01"])


def test_a_silence_does_not_let_a_node_return_that_never_answered(fake, runner):
    runner.write("update", UPDATE)
    runner.cures = False
    pauses.silence("ssh", ["gpu01"], fake.now + DAY, "it reboots", fake.context)
    fake.set("gpu01", NO_ANSWER)
    runner.run("update")
    assert fake.slurm.holds["gpu01"].endswith("resume failed: the ssh check gave no result: no answer in 10 s")


def test_a_repair_for_something_else_does_not_release_a_node_whose_update_failed(fake, runner):
    runner.write("update", UPDATE)
    runner.exit_code = 1
    runner.run("update")
    assert [runner.plan("clock", force=force)[1][0].stage for force in (False, True)] == ["skipped", "queued"]


def test_a_canary_that_a_person_resumes_has_not_succeeded(fake, runner):
    runner.write("update", UPDATE)
    fake.slurm.nodes["gpu01"] = replace(fake.slurm.nodes["gpu01"], flags=frozenset({"NOT_RESPONDING"}))

    def resume_by_hand(seconds):
        fake.now += seconds
        if seconds != SETTLE and fake.slurm.holds:
            fake.now += 3600  # The lease is over.
            cluster = fake.slurm.cluster()
            holds.resume([cluster.nodes["gpu01"]], cluster, fake.context, force=True, progress=lambda: None)

    fake.clock.sleep = resume_by_hand
    runner.run("update")
    assert runner.ending() == ("stopped", "its hold has been lifted")


def test_a_run_that_is_killed_after_its_own_resume_has_succeeded(fake, runner):
    fake.slurm.hold("gpu01", HELD_FOR_ECC)
    kill_after(fake, lambda reason: not reason)
    with pytest.raises(Killed):
        runner.run("gpu-reset")
    runner.remediate()
    assert (runner.ending(), runner.disturbed) == (("done", "back in service"), ["gpu01"])


@pytest.mark.parametrize(("fails_anew", "is_back"), [(False, True), (True, False)])
def test_a_reset_that_a_later_run_learns_of_cures_no_fault_that_came_after_it(fake, runner, fails_anew, is_back):
    def die_once_it_has_run(commands, *, sudo):
        replies = send(commands, sudo=sudo)
        if runner.commands:
            raise Killed
        return replies

    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    send, fake.send = fake.send, die_once_it_has_run
    with pytest.raises(Killed):
        runner.remediate()
    fake.send, fake.now = send, fake.now + 3600
    if fails_anew:
        fake.set("gpu01", fail("restarted", "it was restarted", Remedy.RESET).of("fabric"))
    fake.sweep(2)
    fake.faults.clear()
    runner.remediate()
    assert (runner.disturbed, not fake.slurm.holds) == (["gpu01"], is_back)


def test_a_repair_that_runs_beside_jobs_is_tried_twice_like_any_other(fake, runner):
    steps = "[drain, run: {command: mend, beside_jobs: true}, resume]"
    runner.write("fabric-manager", f"summary: s\nanswers: fabric\nsteps: {steps}")
    runner.configure(unattended="fabric-manager")
    fake.slurm.jobs = (Job("812", "812", "RUNNING", None, ("gpu01",), "ann"),)
    for _ in range(3):
        fake.set("gpu01", FABRIC_DOWN)
        fake.sweep()
        runner.remediate()
    assert (len(runner.disturbed), runner.ending()[1]) == (2, "fabric-manager has been tried twice in seven days")


def test_a_reset_stays_counted_when_a_later_command_says_not_now(fake, runner, monkeypatch):
    runner.write("gpu-reset", "summary: s\nanswers: reset\nsteps: [drain, wait, reset, run: ask, resume]")
    answer = runner._answer

    def not_now(name, request):
        runner.exit_code = 75 * (isinstance(request, Send) and "ask" in request.command.argv)
        return answer(name, request)

    monkeypatch.setattr(runner, "_answer", not_now)
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    runner.remediate()
    assert fake.transaction().store.ledger().tries_of("gpu01", "gpu-reset", fake.now) == 1


@pytest.mark.parametrize(
    ("left", "for_a_part"), [(fail("disk-full", "/ is full", Remedy.FIX).of("host"), False), (DOUBLE_BIT, True)]
)
def test_only_a_fault_of_the_hardware_escalates_to_a_new_part(fake, runner, left, for_a_part):
    runner.write("gpu-reset", "summary: s\nanswers: reset\nsteps: [drain, wait, reset, resume: {escalate: replace}]")
    runner.configure(unattended=["gpu-reset", "replace"])
    runner.cures = False
    fake.slurm.hold("gpu01", HELD_FOR_ECC)
    fake.set("gpu01", left)
    runner.remediate()
    reason = fake.slurm.holds["gpu01"]
    assert (left.label in reason, "needs a person" in reason, "replace the part" in reason) == (True, True, for_a_part)


def test_a_node_whose_failed_reset_has_restarted_fabric_manager_does_not_return(fake, runner):
    runner.write("try-reset", "summary: s\nsteps: [drain, wait, reset: {optional: true}, resume]")
    runner.exit_code = scripts.NEEDS_RESET
    runner.run("try-reset")
    assert fake.slurm.holds["gpu01"].startswith("smedic: fabric/restarted (reset)")


@pytest.mark.parametrize(("remedy", "resets"), [(Remedy.FIX, False), (Remedy.RESET, True)])
def test_a_restart_of_fabric_manager_is_a_reset_where_the_case_calls_for_one(fake, runner, remedy, resets):
    runner.configure(unattended="fabric-manager")
    fake.set("gpu01", replace(FABRIC_DOWN, remedy=remedy))
    fake.sweep()
    runner.remediate()
    [(_, command)] = runner.commands.values()
    assert (runner.ending()[0], "fabric" in command) == ("done", resets)
