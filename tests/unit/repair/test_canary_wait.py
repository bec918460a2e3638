"""A run that waits after its canary."""

from pathlib import Path

import pytest

from made_up import DOUBLE_BIT, NO_ANSWER
from smedic.history.store import Store
from smedic.model.findings import Remedy, fail
from smedic.repair import runs
from smedic.repair.language.playbook import Playbook
from smedic.report import playbooks
from smedic.status.overview import Overview
from smedic.util.errors import SmedicError
from smedic.util.words import DAY, HOUR

UPDATE = "summary: s\nsteps: [drain, wait, run: flash, resume]"
NODES = ["gpu01", "gpu02", "gpu03"]
DRIFT = fail("offset", "the clock is 40 s behind", Remedy.FIX).of("clock")


def start(runner, key="", **options):
    runner.write("update", f"{key}\n{UPDATE}")
    runner.run("update", " ".join(NODES), **options)


def stages(runner, after=0):
    """After cron's next call."""
    runner.fake.now += after
    runner.remediate()
    return [runner.ending(name)[0] for name in NODES]


def approve(runner):
    runs.approve(runner.fake.context, runner.library, NODES, "bob")


def test_the_others_stay_untouched_until_the_time_is_over(fake, runner):
    start(runner, "after_canary: 2h")
    approve(runner)
    assert stages(runner, HOUR) == ["waiting", "queued", "queued"]
    assert (runner.disturbed, fake.slurm.holds) == (["gpu01"], {})
    [(nodes, remark), _] = Overview(fake.transaction()).section("playbooks")
    assert (nodes, "must stay healthy until" in remark.text) == ("gpu01", True)
    assert stages(runner, HOUR) == ["done"] * 3


def test_the_others_stay_untouched_until_someone_approves(runner):
    start(runner, "after_canary: 2h", after_canary="approve")
    assert stages(runner, DAY) == ["needs-approval", "queued", "queued"]
    assert runner.told == ["gpu01: update needs approval: the canary is done; go on with the other nodes"]
    start(runner)
    assert runner.ending()[0] == "needs-approval", "the same command continues the run, and approves nothing"
    approve(runner)
    assert stages(runner) == ["done"] * 3


def test_an_approval_before_the_canary_is_done_does_not_count(fake, runner):
    runner.write("update", UPDATE)
    runs.begin(*runner.plan("update", " ".join(NODES), after_canary="approve"), "alice", fake.context)
    runs.withdraw(NODES, fake.context)
    approve(runner)
    assert stages(runner) == ["needs-approval", "queued", "queued"]


def test_an_approval_after_ctrl_c_in_a_timed_wait_does_not_count_for_a_later_wait_for_approval(fake, runner):
    start(runner, after_canary=86400.0)
    runs.withdraw(NODES, fake.context)
    approve(runner)
    start(runner, after_canary="approve")
    assert stages(runner) == ["needs-approval", "queued", "queued"]


def test_stopping_the_canary_in_its_wait_calls_the_run_off(fake, runner):
    start(runner, after_canary="approve", max_failures=9)
    runs.stop(["gpu01"], "bob", fake.context, runner)
    assert (stages(runner), runner.disturbed) == (["stopped", "skipped", "skipped"], ["gpu01"])
    assert runner.ending()[1] == "stopped by bob; it is the canary, so the run is called off"


def test_the_same_command_can_shorten_the_wait(runner):
    start(runner, after_canary=86400.0)
    start(runner, after_canary=0.0)
    assert runner.disturbed == NODES


def test_a_run_of_one_node_does_not_wait(runner):
    runner.write("update", f"after_canary: approve\n{UPDATE}")
    runner.run("update")
    assert runner.ending() == ("done", "back in service")


def fails_and_recovers(fake):
    fake.set("gpu01", DRIFT)
    fake.sweep()
    fake.set("gpu01")
    fake.sweep(4)
    assert fake.slurm.holds == {}


def is_drained_and_resumed(fake):
    fake.now += 10
    fake.slurm.hold("gpu01", "users complain")
    fake.sweep()
    fake.slurm.hold("gpu01", None)


@pytest.mark.parametrize(
    ("mishap", "why"),
    [
        (fails_and_recovers, "it failed clock/offset: the clock is 40 s behind"),
        (lambda fake: fake.set("gpu01", DOUBLE_BIT), "it failed ecc/uncorrectable"),
        (lambda fake: fake.slurm.hold("gpu01", "users complain"), "users complain"),
        (is_drained_and_resumed, "it left service"),
        (lambda fake: fake.go_down("gpu01"), "Not responding"),
    ],
)
def test_trouble_with_the_canary_calls_the_run_off_even_after_an_approval(fake, runner, mishap, why):
    start(runner, after_canary="approve", max_failures=9)
    approve(runner)
    mishap(fake)
    assert stages(runner) == ["failed", "skipped", "skipped"]
    assert (why in runner.ending()[1], "is called off" in runner.told[-1]) == (True, True)
    assert runner.disturbed == ["gpu01"]


def test_a_canary_that_has_failed_gets_its_repair(fake, runner):
    start(runner, after_canary=86400.0)
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    runner.remediate()
    runner.remediate()
    assert (Store().ledger().repairs["gpu01"].playbook, fake.slurm.holds) == ("gpu-reset", {})


def stages_during_a_load_test(runner, name):
    answer, found = runner._answer, []

    def call_cron_once(name, request):
        runner._answer = answer
        found.extend(stages(runner))
        return answer(name, request)

    runner._answer = call_cron_once
    runner.diag(name)
    return found


@pytest.mark.parametrize(("after", "expected"), [(0, "waiting queued queued"), (HOUR, "done queued done")])
def test_a_node_that_gets_a_load_test_before_its_turn_stays_in_the_run(fake, runner, after, expected):
    start(runner, after_canary=3600.0)
    fake.now += after
    assert stages_during_a_load_test(runner, "gpu02") == expected.split()
    assert stages(runner, HOUR) == ["done"] * 3


def test_the_run_waits_on_while_the_canary_does_not_answer_or_is_in_a_load_test(fake, runner):
    start(runner, after_canary=3600.0)
    fake.set("gpu01", NO_ANSWER)
    assert stages(runner, HOUR) == ["waiting", "queued", "queued"]
    fake.set("gpu01")
    assert stages_during_a_load_test(runner, "gpu01") == ["waiting", "queued", "queued"]
    assert stages(runner) == ["done"] * 3


@pytest.mark.parametrize(("key", "words"), [("90m", "a wait of 90m"), ("Approve", "a wait for `smedic approve`")])
def test_the_plan_shows_the_wait(runner, capsys, key, words):
    runner.write("update", f"after_canary: {key}\n{UPDATE}")
    playbooks.show_plan(*runner.plan("update", " ".join(NODES)))
    assert f"one first and alone, then {words}, then 4 at a time" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("keys", "error"),
    [("after_canary: soon", "expected `approve`, or a duration"), ("after_canary: 1h\ncanary: no", "needs a canary")],
)
def test_a_wrong_wait_is_refused(keys, error):
    with pytest.raises(SmedicError, match=rf"p\.yaml:1: .*{error}"):
        Playbook.read("p", Path("p.yaml"), f"{keys}\n{UPDATE}".encode())
