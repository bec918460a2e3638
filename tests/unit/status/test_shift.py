"""Open cases and the shift in `status`, and the window, jobs and cases of `history`."""

import json

import pytest

from driver.cluster import ClusterDriver
from made_up import DOUBLE_BIT, ECC_OFF, NO_ANSWER, SKEW, node
from smedic.commands import status as commands
from smedic.control.manual import pauses
from smedic.control.manual.cases import note
from smedic.history import database
from smedic.remote.targets import Targets
from smedic.report import events, status
from smedic.slurm.accounting import JobRun
from smedic.slurm.config import Config
from smedic.status.overview import Overview
from smedic.status.shift import shift_since
from smedic.util.errors import SmedicError
from smedic.util.words import moment


@pytest.fixture
def since(fake, runner):
    """A shift in which cases have ended in each way. That of gpu08 was over before it."""
    fake.slurm.hold("gpu08", "fans")
    fake.sweep()
    fake.slurm.hold("gpu08", None)
    fake.slurm.hold("gpu02", "PSU swap")
    fake.slurm.hold("gpu05", "sold")
    fake.sweep()
    since = fake.now = fake.now + 60
    fake.set("gpu01", DOUBLE_BIT)
    fake.set("gpu03 gpu04", NO_ANSWER)
    fake.sweep(2)
    note(["gpu04"], "at the rack", "T-1", fake.context, ack=True)
    runner.remediate()
    fake.set("gpu03")
    fake.slurm.hold("gpu02", None)
    del fake.slurm.nodes["gpu05"]
    fake.sweep()
    pauses.pause(None, fake.now + 3600, "cables", fake.context)
    return since


def test_a_shift_has_its_cases_their_ends_and_what_was_done(fake, since):
    transaction = fake.transaction()
    document = json.loads("".join(status.json_parts(Overview(transaction), shift_since(since, transaction))))
    shift = document["shift"]
    assert sorted(case["node"] for case in shift["opened"]) == ["gpu01", "gpu03", "gpu04"]
    assert {case["node"]: (case["ending"], case["ended_by"]) for case in shift["closed"]} == {
        "gpu01": ("resumed", "smedic"),
        "gpu02": ("released", None),
        "gpu03": ("cleared", None),
        "gpu05": ("removed", None),
    }
    assert list(dict.fromkeys(event["kind"] for event in shift["events"])) == ["note", "playbook", "pause"]
    assert [(case["node"], case["ticket"], case["acknowledged_by"]) for case in document["cases"]] == [
        ("gpu04", "T-1", "alice")
    ]


def test_a_shift_says_how_a_case_ended_and_where_the_history_begins(fake, since, capsys):
    transaction = fake.transaction()
    status.show(Overview(transaction), shift_since(since - 86400, transaction))
    text = capsys.readouterr().out
    assert "6 cases opened, 5 closed\n  The history goes back only to " in text
    assert "ecc/uncorrectable; resumed by smedic after gpu-reset; it lasted 5m" in text
    assert text.count(" playbook ") == 1


def test_a_case_that_nothing_else_shows_names_its_cause(fake, capsys):
    fake.set("gpu01", NO_ANSWER)
    fake.sweep(2)
    fake.slurm.nodes["gpu01"] = node("gpu01", "IDLE+NOT_RESPONDING")
    fake.set("gpu01")
    fake.sweep()
    status.show(Overview(fake.transaction()))
    assert "Other open cases\n  gpu01  10m  case open: ssh/timeout; not acknowledged\n" in capsys.readouterr().out


@pytest.fixture
def history(fake, capsys):
    fake.slurm.config = lambda: Config({})

    def history(*jobs, nodes=(), **given):
        commands.history(Targets(nodes=nodes, jobs=jobs), fake.context, **given)
        text = capsys.readouterr().out
        return [f"{e['node']} {e['kind']}" for e in json.loads(text)["events"]] if given.get("json") else text

    return history


def test_people_get_a_week_and_programs_get_all(fake, history):
    for name in ("gpu01", "gpu02"):
        fake.now += 8 * 86400
        fake.set(name, ECC_OFF)
        fake.sweep()
    first, last = history().splitlines()
    assert ("gpu02" in first, last) == (True, "This covers the last 7 days. For more, add --since, as in --since 90d.")
    assert history(json=True) == ["gpu01 warn", "gpu02 warn"]
    assert [line.split()[2] for line in history(since="90d").splitlines()] == ["gpu01", "gpu02"]
    assert ["gpu01" in line for line in history(until="7d").splitlines()] == [True, False]


@pytest.mark.parametrize(("state", "late"), [("COMPLETED", []), ("FAILED", ["gpu01 fail", "gpu01 drain"])])
def test_a_jobs_history_is_that_of_its_nodes_while_it_ran(fake, history, state, late):
    fake.set("gpu01", ECC_OFF)
    fake.sweep()
    fake.set("gpu02 gpu03", ECC_OFF)
    fake.sweep()
    fake.slurm.runs = [JobRun("7", "7", state, fake.now - 100, fake.now + 100, ("gpu01", "gpu02"))]
    for name in ("gpu01", "gpu02"):
        fake.set(name, ECC_OFF, SKEW)
        fake.sweep()
        fake.now += 3600
    assert history("7", json=True) == ["gpu02 warn", *late]
    assert history("7", nodes=["gpu01"], json=True) == late
    assert history("7", since="1d", kind=["warn"], json=True) == ["gpu01 warn", "gpu02 warn"]
    assert f"Job 7 ran on gpu[01-02] from {moment(fake.slurm.runs[0].start)} to " in history("7").splitlines()[-1]


@pytest.mark.parametrize(("job", "cause"), [("8", "knows no job 8"), ("9", "has not run"), ("-x", "expected a job")])
def test_a_job_without_a_run_is_an_error(fake, history, job, cause):
    fake.slurm.runs = [JobRun("9", "9", "PENDING", None, None, ())]
    with pytest.raises(SmedicError, match=cause):
        history(job)


@pytest.mark.parametrize("size", [2, 9])
def test_each_event_shows_its_case_until_too_many_are_alike(size, capsys):
    fake = ClusterDriver(size)
    fake.set(" ".join(fake.slurm.nodes), SKEW)
    fake.sweep()
    events.show(database.events(fake.folder, kinds=["fail"]), [])
    shown = [" ".join(line.split()[2:5]) for line in capsys.readouterr().out.splitlines()]
    each = [f"{name} case {fake.case(name).id[:6]}" for name in fake.slurm.nodes]
    assert shown == (each if size == 2 else ["gpu[01-09] 9 cases"])
