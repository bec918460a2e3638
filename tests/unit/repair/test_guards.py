"""A reservation keeps jobs off from a command's order to its end."""

import pytest

from sim.timeline import Killed
from smedic.control import guards
from smedic.control.transaction import Transaction
from smedic.remote.detached import CommandState, Reply
from smedic.repair import runs
from smedic.repair.step_context import Send
from smedic.slurm.client import SlurmError
from smedic.status.overview import Overview

UPDATE = "summary: s\nsteps: [drain, wait, run: update, resume]"


def tend(fake):
    guards.tend(fake.transaction())
    return list(fake.slurm.guards)


def test_it_is_there_when_the_order_arrives_and_gone_when_the_node_returns(fake, runner, monkeypatch):
    answer, guarded = runner._answer, []

    def watch(name, request):
        if isinstance(request, Send) and request.command.verb == "start":
            guarded.append(list(fake.slurm.guards))
        return answer(name, request)

    monkeypatch.setattr(runner, "_answer", watch)
    runner.write("update", UPDATE)
    runner.run("update")
    assert (guarded, fake.slurm.guards, runner.ending()[0], fake.case()) == ([["gpu01"]], {}, "done", None)


def test_a_node_whose_last_command_has_scheduled_a_reboot_does_not_return(fake, runner):
    runner.write("update", UPDATE)
    runner.busy = {"gpu01"}
    runner.run("update")
    assert (runner.ending()[0], list(fake.slurm.guards)) == ("needs-a-person", ["gpu01"])


def test_no_command_is_ordered_where_slurm_refuses_the_reservation(fake, runner, monkeypatch):
    def refuse(name, seconds):
        raise SlurmError("Access denied")

    monkeypatch.setattr(fake.slurm, "create_guard", refuse)
    runner.write("update", UPDATE)
    runner.run("update")
    assert (runner.disturbed, runner.ending()[0], "Access denied" in runner.ending()[1]) == ([], "waiting", True)


@pytest.fixture
def running(fake, runner, monkeypatch):
    """The runner was killed while the update runs on gpu01."""
    answer, replies = runner._answer, [Reply(CommandState.RUNNING)]

    def die_in_mid_step(name, request):
        if not (isinstance(request, Send) and request.command.verb == "start"):
            return answer(name, request)
        if not replies:
            raise Killed
        return replies.pop()

    monkeypatch.setattr(runner, "_answer", die_in_mid_step)
    runner.write("update", UPDATE)
    runner.busy = {"gpu01"}
    with pytest.raises(Killed):
        runner.run("update")


@pytest.mark.usefixtures("running")
class TestWhileTheCommandRuns:
    def test_stop_and_status_say_so_and_resume_refuses(self, fake, runner):
        [entry], troubles, _ = runs.stop(["gpu01"], "alice", fake.context)
        lines = [remark.text for remark in Overview(fake.transaction()).remarks["gpu01"]]
        assert ('"run update" of update still runs' in entry.note, troubles) == (True, [])
        assert sum("still runs" in line for line in lines) == 1
        assert not fake.resume()
        runner.busy = set()
        assert (fake.resume(), fake.slurm.guards) == (True, {})

    @pytest.mark.parametrize("force", [False, True])
    def test_it_outlasts_anyones_resume(self, fake, runner, force):
        fake.resume(force=True) if force else fake.slurm.hold("gpu01", None)
        runner.remediate()
        assert (fake.slurm.holds, tend(fake)) == ({}, ["gpu01"])
        runner.busy = set()
        fake.resume(force=True)
        assert (tend(fake), fake.case()) == ([], None)

    def test_it_comes_back_if_the_controller_loses_it(self, fake):
        fake.slurm.delete_guard("gpu01")
        assert tend(fake) == ["gpu01"]

    def test_it_begins_anew_if_the_clock_is_set_back(self, fake):
        fake.leap = -3600
        assert (tend(fake), [one.is_active for one in fake.slurm.reservations()]) == (["gpu01"], [True])

    def test_it_is_renewed_past_the_deadline(self, fake):
        fake.now += 86400
        assert (tend(fake), fake.slurm.guards["gpu01"].end > fake.now) == (["gpu01"], True)

    def test_it_is_lifted_in_time_also_without_the_history(self, fake, runner):
        (fake.folder / "history.db").unlink()
        fake.now += 60
        assert tend(fake) == ["gpu01"]
        runner.busy = set()
        assert tend(fake) == []

    def test_after_a_reboot_it_waits_for_slurmd(self, fake):
        fake.resume(force=True)
        fake.send = lambda commands, sudo: {host.name: Reply(CommandState.BOOT, "b2") for host in commands}
        assert tend(fake) == ["gpu01"]
        fake.slurm.boot("gpu01")
        assert tend(fake) == []

    def test_it_runs_out_although_a_clock_that_was_ahead_has_dated_it(self, fake, runner):
        fake.resume(force=True)
        fake.send = lambda commands, sudo: {host.name: Reply(CommandState.SILENT) for host in commands}
        with Transaction.open(fake.context) as transaction:
            work = transaction.record("gpu01").work
            guards.change(transaction, "gpu01", began=work.began + 40 * 86400, until=work.until + 40 * 86400)
        assert tend(fake) == ["gpu01"]
        fake.now += work.until - work.began + 1
        assert tend(fake) == []

    def test_stop_needs_no_ledger(self, fake):
        (fake.folder / "repairs.json").write_text("{")
        [entry], [trouble], _ = runs.stop(["gpu01"], "alice", fake.context)
        assert (entry.stage, "repairs.json is damaged" in trouble) == ("stopped", True)
        assert fake.slurm.holds["gpu01"].endswith("needs a person: update was stopped by alice")
