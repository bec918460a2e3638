"""The `burn-in` playbook, and the `repeat` step and the page that any playbook can use."""

import re
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest

from made_up import DOUBLE_BIT, HEALTHY
from printed import dcgmi
from sim.timeline import Killed
from smedic.history.store import Store
from smedic.model.findings import TOOL_MISSING, Remedy, fail, skip, unknown, warn
from smedic.model.probes import Output
from smedic.parsers.dcgm.results import LOAD_TESTS
from smedic.remote.detached import CommandState, Reply
from smedic.repair import runs
from smedic.repair.language.playbook import Playbook
from smedic.repair.step_context import Send
from smedic.slurm.jobs import Job
from smedic.util.errors import SmedicError
from smedic.util.words import DAY, HOUR

TESTS = [dcgmi.entry_v4(name) for level in (2, 3) for name in LOAD_TESTS[level]]
PASSED = Reply(CommandState.DONE, output=Output(dcgmi.dump(dcgmi.document(*TESTS)), exit_code=0))
NO_DRIFT = replace(HEALTHY, check="drift")
STRESS = "summary: s\npage: true\nsteps: [drain, wait, run: once, wait, run: stress, repeat: 150m, resume]"


@pytest.fixture
def hours(fake, runner):
    """Each command but `once` takes an hour. Returns what happens at the end of each hour, by its number."""
    answer, mishaps, ran = runner._answer, {}, []

    def reply(name, request):
        answered = answer(name, request)
        if not isinstance(request, Send) or request.command.verb != "start" or "once" in request.command.argv[-2]:
            return answered
        fake.now += HOUR
        ran.append(name)
        mishaps.pop(len(ran), lambda: None)()
        return PASSED if "dcgmi" in request.command.argv else answered

    runner._answer, runner.cures = reply, False
    runner.write("stress", STRESS)
    fake.set("gpu01 gpu02 gpu03", NO_DRIFT)
    return mishaps


def html():
    [run] = Store().ledger().runs.values()
    return Path(run.page).read_text()


def summary():
    """The cells of the page's first table, by node and column."""

    def cells(row):
        return [" ".join(unescape(re.sub("<.*?>", "", cell)).split()) for cell in re.split("<t[dh]>", row)[1:]]

    heads, *rows = map(cells, re.findall("<tr>(.*?)</tr>", html().partition("</table>")[0], re.DOTALL))
    return {row[0]: dict(zip(heads, row, strict=True)) for row in rows}


def times(number):
    return f"passed {number}\N{MULTIPLICATION SIGN}"


def test_the_steps_since_the_last_wait_run_until_the_time_is_over(runner, hours):
    runner.run("stress")
    assert runner.ending() == ("done", "back in service")
    row = summary()["gpu01"]
    assert [row[key] for key in ("Result", "run once", "run stress")] == ["passed", "passed", times(3)]
    assert row["Tested for"] == "3h00m"


def test_time_in_which_smedic_was_dead_does_not_count(fake, runner, hours):
    def kill():
        raise Killed

    hours[2] = kill
    with pytest.raises(Killed):
        runner.run("stress")
    assert summary()["gpu01"]["Result"] == "not finished"
    fake.now += DAY
    runner.remediate()
    assert summary()["gpu01"]["run stress"] == times(3)


def test_steps_that_take_no_time_do_not_repeat_under_the_lock(runner):
    runner.write("idle", "summary: s\nsteps: [drain, wait, run: {command: x, if: no}, repeat: 3s, resume]")
    runner.run("idle")
    assert runner.ending()[0] == "done"


def test_a_burn_in_takes_over_ones_hold_and_its_page_tells_failed_from_passed_and_untested(fake, runner, hours):
    fake.slurm.hold("gpu01", "new")
    fake.slurm.hold("gpu03", "<b>mine</b>", "bob")
    hours[3] = lambda: fake.set("gpu02", DOUBLE_BIT, NO_DRIFT)
    runner.run("burn-in", "gpu01 gpu02", values={"time": "3h", "ticket": "<i>7"}, force=True)
    rows = summary()
    assert [*rows] == ["gpu02", "gpu01"]
    assert (rows["gpu02"]["Result"], rows["gpu02"]["resume"]) == ("failed", "failed")
    assert (rows["gpu01"]["diagnose at level 3"], sorted(fake.slurm.holds)) == (times(2), ["gpu02", "gpu03"])
    assert ("double-bit" in html(), "<i>" in html()) == (True, False)


def test_a_node_that_the_run_skips_is_on_the_page(fake, runner, hours):
    fake.slurm.hold("gpu02", "<b>mine</b>", "bob")
    runner.run("stress", "gpu01 gpu02")
    assert summary()["gpu02"]["Result"] == "not tested"
    assert "&lt;b&gt;mine" in html()


@pytest.mark.parametrize(
    ("findings", "column", "cell"),
    [
        ([NO_DRIFT, skip(TOOL_MISSING, "dcgmi is not installed").of("dcgm")], "diagnose at level 3", "left out"),
        ([skip("no-peers", "fewer than 3 nodes").of("drift")], "compare", "left out"),
        ([], "compare", "left out"),
        ([NO_DRIFT, warn("old", "an old thing").of("gpu")], "check", "warned"),
        ([NO_DRIFT], "nettest", "left out"),
    ],
)
def test_what_was_left_out_or_warned_is_not_shown_as_passed(fake, runner, hours, findings, column, cell):
    fake.set("gpu01", *findings)
    runner.run("burn-in", values={"time": "0"})
    row = summary()["gpu01"]
    assert (row["Result"], row[column]) == ("passed in part", cell)


def test_a_check_that_is_skipped_without_a_word_is_not_listed_as_passed(fake, runner):
    fake.set("gpu01", skip("absent", "").of("scratch"))
    runner.write("look", "summary: s\npage: true\nsteps: [check]")
    runner.run("look")
    assert re.findall(r">([a-z ]+)</span> [^<]*scratch", html()) == ["left out"]


def test_a_node_that_gives_no_result_in_a_later_round_has_not_failed(fake, runner, hours):
    runner.write("loop", "summary: s\npage: true\nsteps: [drain, wait, check, run: stress, repeat: 9h, resume]")
    hours[1] = lambda: fake.set("gpu01", unknown("timeout", "it took too long").of("ecc"))
    runner.run("loop")
    assert summary()["gpu01"]["Result"] == "no result"


def test_a_node_whose_jobs_outlast_the_wait_is_not_tested(fake, runner):
    fake.slurm.jobs = (Job("812", "812", "RUNNING", None, ("gpu01",), "ann"),)
    runner.write("brief", "summary: s\npage: true\nsteps: [drain, wait: {deadline: 1h}, check, resume]")
    runner.run("brief")
    fake.now += DAY
    runner.remediate()
    assert (runner.ending()[0], summary()["gpu01"]["Result"]) == ("needs-a-person", "not tested")


def test_a_failure_that_a_retry_has_overcome_stays_on_the_page(fake, runner, hours):
    answer, faults = runner._answer, [[NO_DRIFT], [fail("flap", "a port is down", Remedy.FIX).of("clock")]]

    def flap_once(name, request):
        if faults:
            fake.set(name, *faults.pop())
        return answer(name, request)

    runner._answer = flap_once
    runner.write("look", "summary: s\npage: true\nsteps: [check]")
    runner.run("look")
    assert summary()["gpu01"]["Result"] == "passed in part"
    assert re.findall(r">(passed|failed)</span> (.*)</p>", html()) == [
        ("failed", "clock: a port is down"),
        ("passed", "gpu, ecc, fabric, dcgm, drift"),
    ]


def test_the_page_has_no_secret_and_tells_of_a_stop(fake, runner):
    steps = "[drain, wait, run: {title: log in, command: echo $token}, approve, resume]"
    runner.write("login", f"summary: s\npage: true\nparameters: {{token: {{}}}}\nsteps: {steps}")
    runner.run("login", values={"token": "hunter2"})
    runs.stop(["gpu01"], "bob", fake.context, runner)
    assert [word in html() for word in ("stopped by bob", "hunter2", "it said")] == [True, False, False]


def test_a_page_that_cannot_be_written_stops_no_run(runner, hours):
    runner.configure(bundle_dir="/dev/null/pages")
    runner.run("stress")
    [run] = Store().ledger().runs.values()
    assert (runner.ending()[0], run.page, run.page_error.startswith("cannot create")) == ("done", None, True)


def test_a_site_keeps_its_own_burn_in_with_its_settings_and_escalations(runner):
    runner.write("burn-in", "summary: s\nparameters: {page: {}}\nsteps: [drain, wait, run: gpu_burn $page, resume]")
    runner.write("update", "summary: s\nsteps: [drain, wait, check: {escalate: burn-in}, resume]")
    runner.configure(parameters={"burn-in": {"page": "7"}})
    runner.run("burn-in")
    [(_, argv)] = runner.commands.values()
    assert (runner.ending()[0], "page=7" in argv) == ("done", True)


@pytest.mark.parametrize(
    ("steps", "error"),
    [
        ("check, repeat: 1h", "needs a `wait` before it"),
        ("drain, wait, repeat: 1h, resume", "and the steps to repeat"),
        ("drain, wait, resume, repeat: 1h", "cannot do that with `resume`"),
        ("drain, wait, check, repeat: 1h, repeat: 2h, resume", "cannot do that with `repeat`"),
        ("drain, wait, check, repeat, resume", "for"),
        ("drain, wait, check, repeat: often, resume", "expected a duration"),
    ],
)
def test_a_repeat_that_cannot_work_is_refused(steps, error):
    with pytest.raises(SmedicError, match=error):
        Playbook.read("p", Path("p.yaml"), f"summary: s\nsteps: [{steps}]".encode())
