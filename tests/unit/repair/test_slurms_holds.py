"""Playbooks for the holds that Slurm places. tests/e2e/repair/test_slurms_holds.py runs their commands."""

import os
import subprocess
from dataclasses import replace
from itertools import count

import pytest

from made_up import DOUBLE_BIT, NO_ANSWER, SKEW
from smedic.control.manual import holds
from smedic.control.transaction import Transaction
from smedic.history.repairs import Stage
from smedic.model.cases import Card
from smedic.model.findings import SLURM_HOLD, Remedy, fail
from smedic.model.probes import Output
from smedic.model.records import Evidence
from smedic.policy.slurms_holds import meaning_of
from smedic.repair.language.library import Library
from smedic.settings.schema import Settings
from smedic.status.details import node_details
from smedic.util.errors import SmedicError

TOO_FEW = "gres/gpu count reported lower than configured (7 < 8)"
MISSING = fail("missing", "7 GPUs, but Slurm's Gres has 8", Remedy.REBOOT).of("gpu")
PLAYBOOKS = ["kill-failed", "rebooted", "registration", "slurmd", "slurm-hold"]


def cards(number):
    return tuple(Card(n, f"0000:{n:02}:00.0", "H100", f"serial-{n}", None) for n in range(number))


@pytest.fixture
def slurm_drains(fake, runner):
    def drain(reason, *flags):
        fake.now += 5
        fake.slurm.hold("gpu01", reason, "root")
        node = fake.slurm.nodes["gpu01"]
        fake.slurm.nodes["gpu01"] = replace(node, flags=node.flags | set(flags))
        fake.sweep()

    runner.configure(unattended=[*PLAYBOOKS, "gpu-reset"])
    return drain


@pytest.mark.parametrize(
    ("reason", "code"),
    [
        ("Kill task failed (JobId=812 StepId=812.batch) : Not responding", "kill-failed"),
        ("Job step not running", "kill-failed"),
        ("Node unexpectedly rebooted", "rebooted"),
        (f"Low CPUs, Low RealMemory (reported:900 < 100.00% of configured:1000), {TOO_FEW}", "too-little"),
        ("Low CPUs, Low TmpDisk", "other"),
        ("gres/gpu type (h100) reported but not configured", "other"),
        ("Not responding", "not-responding"),
        ("Prolog/Epilog failure", "prolog"),
        ("Epilog error : Not responding", "epilog"),
        ("Bad core count", "other"),
    ],
)
def test_each_reason_has_its_code(reason, code):
    assert meaning_of(reason).code == code


def test_node_shows_every_log_that_was_read_for_the_hold(fake, slurm_drains, monkeypatch):
    slurm_drains("Epilog error")
    logs = ["slurmd.log", "leftover-processes"]
    ticking = count(fake.now, 0.001)
    monkeypatch.setattr(fake.clock, "now", lambda: next(ticking))
    with Transaction.open(fake.context) as transaction:
        transaction.keep_hold_evidence("gpu01", [Evidence.of("gpu01", log, (SLURM_HOLD,), Output("a")) for log in logs])
    assert {item.probe for item in node_details("gpu01", fake.transaction()).current_evidence} == set(logs)


def test_by_default_the_playbook_waits_for_approval_and_slurms_reason_stays(fake, runner, slurm_drains):
    runner.configure()
    slurm_drains("Kill task failed")
    runner.remediate()
    plan = runner.outlook()["gpu01"]
    assert (plan.playbook, plan.stage, fake.slurm.holds) == (
        "kill-failed",
        Stage.APPROVAL,
        {"gpu01": "Kill task failed"},
    )
    details = node_details("gpu01", fake.transaction())
    assert details.explanation.startswith("The hold is Slurm's: a job's process has outlived SIGKILL")
    assert [step.command for step in details.steps] == ["smedic playbook run kill-failed gpu01", "smedic approve gpu01"]


def test_a_failed_prolog_is_never_resumed_although_another_fault_has_a_playbook(fake, runner, slurm_drains):
    fake.set("gpu01", DOUBLE_BIT)
    slurm_drains("Prolog error")
    for _ in range(4):
        runner.remediate()
        fake.sweep(3)
    assert ("needs a person" in fake.slurm.holds["gpu01"], runner.disturbed) == (True, [])
    assert fake.slurm.holds["gpu01"].endswith('; was "Prolog error"')


def test_adopting_a_failed_prolog_leaves_its_return_to_a_person(fake, slurm_drains):
    slurm_drains("Prolog error")
    cluster = fake.slurm.cluster()
    holds.adopt([cluster.nodes["gpu01"]], cluster, fake.context, Remedy.FIX, lambda: None)
    fake.sweep(10)
    assert ("needs a person" in fake.slurm.holds["gpu01"], fake.resume()) == (True, True)


def test_no_playbook_takes_a_persons_hold_that_slurm_has_overwritten(fake, runner, slurm_drains):
    fake.slurm.hold("gpu01", "PSU swap", "bob")
    fake.sweep()
    slurm_drains("Kill task failed")
    runner.remediate()
    assert fake.slurm.holds == {"gpu01": "Kill task failed"}
    assert runner.outlook()["gpu01"].note == "Slurm has replaced a person's reason, and their hold stands"


@pytest.mark.parametrize("playbook", ["gpu-reset", "for-any-fix", "maintenance"])
def test_a_playbook_that_does_not_answer_the_reason_leaves_it_alone(fake, runner, slurm_drains, playbook):
    runner.write("for-any-fix", "summary: s\nanswers: fix\nsteps: [drain, resume]")
    slurm_drains("Epilog error")
    assert runner.plan(playbook)[1][0].stage is Stage.SKIPPED


def test_a_sites_playbook_can_answer_it(fake, runner, slurm_drains):
    runner.write("scratch", "summary: s\nanswers: slurm-hold/epilog\nsteps: [drain, wait, run: clean, resume]")
    runner.configure(unattended="scratch")
    slurm_drains("Epilog error")
    runner.remediate()
    assert (runner.ending()[0], fake.slurm.holds, fake.sweep() and fake.case()) == (Stage.DONE, {}, None)
    runner.write("scratch", "summary: s\nanswers: slurm-hold/epilogue\nsteps: [drain, resume]")
    with pytest.raises(SmedicError, match="did you mean epilog"):
        runner.remediate()


def test_a_node_that_is_silent_or_unchecked_keeps_slurms_reason(fake, runner, slurm_drains):
    fake.sweep()
    fake.now += 5
    fake.go_down("gpu01")
    runner.remediate()
    assert runner.outlook()["gpu01"].stage is Stage.SKIPPED
    fake.sweep()
    runner.remediate()
    plan = runner.outlook()["gpu01"]
    assert (plan.stage, NO_ANSWER.message in plan.note, fake.slurm.writes) == (Stage.PERSON, True, [])


def test_holds_that_were_slurms_use_no_room_in_the_limits(fake, runner):
    runner.configure(unattended="slurm-hold")
    for name in list(fake.slurm.nodes)[:5]:
        fake.slurm.hold(name, "Epilog error", "root")
    fake.sweep()
    runner.remediate()
    fake.set("gpu08", DOUBLE_BIT)
    assert (
        sum("needs a person" in why for why in fake.slurm.holds.values()),
        len(fake.sweep() and fake.slurm.holds),
    ) == (5, 6)


def test_a_second_unexpected_reboot_in_a_week_goes_to_a_person(fake, runner, slurm_drains):
    source = (
        Library.load(Settings())
        .get("rebooted")
        .source.replace("- diagnose: $level\n", "")
        .replace("must_pass: system, ", "")
    )
    runner.write("rebooted", source)
    for _ in range(2):
        slurm_drains("Node unexpectedly rebooted")
        runner.remediate()
    assert runner.ending() == (Stage.PERSON, "rebooted has been tried already in seven days")


def test_a_wrong_clock_is_next_after_slurmd_was_restarted(fake, runner, slurm_drains):
    fake.set("gpu01", SKEW)
    runner.cures = False
    slurm_drains("Not responding")
    runner.remediate()
    plan = runner.outlook()["gpu01"]
    assert (plan.playbook, plan.stage) == ("clock", Stage.APPROVAL)


@pytest.mark.parametrize(
    ("before", "playbook", "stage"), [(8, "reboot", "needs-approval"), (7, None, "needs-a-person")]
)
def test_only_a_node_that_has_lost_a_gpu_is_rebooted_for_its_registration(
    fake, runner, slurm_drains, before, playbook, stage
):
    runner.cures = False
    fake.set("gpu01", cards=cards(before))
    fake.sweep()
    fake.set("gpu01", MISSING, cards=cards(7))
    slurm_drains(TOO_FEW, "INVALID_REG")
    runner.remediate()
    plan = runner.outlook()["gpu01"]
    assert (plan.playbook, plan.stage) == (playbook, stage)
    assert ("NodeName=gpu01 CPUs=32 Sockets=2 RealMemory=1000 Gres=gpu:8" in plan.note) == (before == 7)


@pytest.mark.parametrize(
    ("last_boot", "this_boot", "code"),
    [
        ("systemd-shutdown[1]: Syncing filesystems and block devices.", "Linux version 6.8.0", 0),
        ("mce: [Hardware Error]: Machine check events logged", "", 0),
        ("Kernel panic - not syncing: Fatal machine check", "", 1),
        ("", "BERT: Error records from previous boot:", 1),
    ],
)
def test_a_fatal_event_before_the_reboot_is_found(tmp_path, last_boot, this_boot, code):
    for tool, line in (("journalctl", last_boot), ("dmesg", this_boot)):
        (tmp_path / tool).write_text(f"#!/bin/sh\necho '{line}'\n")
        (tmp_path / tool).chmod(0o755)
    step = Library.load(Settings()).get("rebooted").steps[3]
    run = subprocess.run(["sh", "-euc", step.command], env={"PATH": f"{tmp_path}:{os.defpath}"}, capture_output=True)
    assert (run.returncode, bool(run.stdout)) == (code, bool(code))
