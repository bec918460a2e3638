from made_up import DOUBLE_BIT
from smedic.commands import app
from smedic.context import Context


def test_a_failed_canary_is_the_canary_of_its_retry(fake, runner, monkeypatch):
    runner.write("update", "summary: s\ncanary: true\nsteps: [drain, wait, {run: update}, resume]")
    monkeypatch.setattr(Context, "of", lambda settings: fake.context)
    command = ["playbook", "run", "update", "gpu[01-03]", "--yes"]
    runner.exit_code = 1
    assert app(command, standalone_mode=False) == 2
    runner.exit_code = 0
    assert app(command, standalone_mode=False) == 0
    assert runner.disturbed == ["gpu01", "gpu01", "gpu02", "gpu03"]


def test_a_canary_that_failed_during_its_wait_is_the_canary_of_its_retry(fake, runner, monkeypatch):
    runner.write("update", "summary: s\nsteps: [drain, wait, {run: update}, resume]")
    monkeypatch.setattr(Context, "of", lambda settings: fake.context)
    command = ["playbook", "run", "update", "gpu[01-03]", "--yes", "--after-canary", "1h", "--no-wait"]
    app(command, standalone_mode=False)
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    runner.remediate()
    app(command, standalone_mode=False)
    assert runner.disturbed == ["gpu01", "gpu01"]
