"""Reports of what sweeps have really recorded."""

import csv
import io
import json
import math
import os
import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from here import smedic
from made_up import DAY, DOUBLE_BIT, FABRIC_DOWN, HOUR, NOW
from past import run
from smedic.control.manual.cases import note
from smedic.history import database
from smedic.model.cases import Card
from smedic.model.records import Changes
from smedic.reliability.period import period_report
from smedic.reliability.summary import Span
from smedic.report import period, period_data, period_page
from smedic.slurm.client import SlurmError
from smedic.slurm.config import Config
from smedic.util.errors import SmedicError

ACCOUNTING = {"AccountingStorageType": "accounting_storage/slurmdbd", "AccountingStorageTRES": "cpu,gres/gpu"}
HOSTILE = '=cmd|"[bold]<script>alert(1)</script>\x1b[2J'
PLANNED = "smedic: playbook/maintenance (fix): planned work"


@pytest.fixture
def site(fake):
    """Swept once, an hour ago."""
    with_config(fake)
    fake.sweep()
    fake.now += HOUR
    return fake


def with_config(fake, **values):
    fake.slurm.config = lambda: Config({key: [value] for key, value in values.items()})


def change(fake, name, **fields):
    fake.slurm.nodes[name] = replace(fake.slurm.nodes[name], **fields)


def after_an_hour(fake):
    fake.now += HOUR - 300
    fake.sweep()


def report(fake, since=NOW, until=math.inf, names=None):
    return period_report(fake.transaction(), Span(since, until), names)


def document(fake, *arguments, **options):
    return json.loads(period_data.as_json(report(fake, *arguments, **options)))


def outputs(found, capsys):
    period.show(found)
    period_data.write_csv(found, file := io.StringIO())
    return capsys.readouterr().out, list(csv.DictReader(io.StringIO(file.getvalue()))), period_page.as_html(found)


def test_a_draining_node_loses_only_the_gpus_that_no_job_has(site):
    change(site, "gpu01", state="MIXED", gpus_in_use=6)
    site.set("gpu01", DOUBLE_BIT)
    site.sweep()
    note(["gpu01"], "sent", "RMA-4711", site.context, ack=False)
    change(site, "gpu01", gpus_in_use=2)
    after_an_hour(site)
    change(site, "gpu01", state="IDLE", gpus_in_use=0, last_busy=site.now + HOUR / 2)
    after_an_hour(site)
    found = document(site)
    [case] = found["cases"]
    assert (case["cause"], case["planned"], case["ticket"], case["closed"]) == (
        DOUBLE_BIT.label,
        False,
        "RMA-4711",
        None,
    )
    assert (case["gpu_hours_lost"], found["gpu_hours_lost"], found["failures"]) == (2 + 3 + 4, 9, 1)
    assert found["availability"] == pytest.approx(1 - 9 / (64 * (3 + 300 / HOUR)), abs=1e-6)
    assert (found["times"]["drain"]["worst_seconds"], found["times"]["idle"]["median_seconds"]) == (1, 5401)


def test_planned_work_that_finds_a_fault_is_unplanned_from_then_on(site):
    site.slurm.hold("gpu01", PLANNED, "root")
    site.slurm.hold("gpu02", PLANNED, "root")
    site.now += HOUR - 299
    site.set("gpu01", DOUBLE_BIT)
    site.sweep()
    site.now += 2 * HOUR - 1
    found = document(site)
    losses = [(one["planned"], one["planned_gpu_hours_lost"], one["gpu_hours_lost"]) for one in found["cases"]]
    assert losses == [(False, 8, 24), (True, 24, 24)]
    assert (found["unplanned_gpu_hours_lost"], found["failures"]) == (16, 1)


def test_an_adopted_hold_keeps_its_cause(site):
    site.slurm.hold("gpu01", "Kill task failed (JobId=812)", "root")
    site.slurm.hold("gpu02", "Kill task failed (JobId=97)", "root")
    site.sweep()
    site.slurm.hold("gpu01", 'smedic: adopted/hold (fix): by alice; was "Kill task failed (JobId=812)"', "root")
    site.sweep()
    assert [(one["cause"], one["source"], one["cases"]) for one in document(site)["causes"]] == [
        ("Kill task failed", "slurm", 2)
    ]


def test_a_failing_node_in_service_is_a_failure_that_loses_no_hours(site):
    site.slurm.maintenance = {"gpu01": "firmware"}
    site.set("gpu01", DOUBLE_BIT)
    site.sweep(3)
    found = document(site)
    assert (found["availability"], found["failures"], found["worst_nodes"][0]["node"]) == (1, 1, "gpu01")


def test_a_case_needed_a_person_if_one_resumed_the_node(site):
    site.set("gpu01 gpu02", FABRIC_DOWN)
    site.sweep()
    site.faults.clear()
    site.sweep()
    assert site.resume()
    site.sweep(12)
    assert {case.node: case.manual for case in database.closed_cases(site.folder, 0)} == {"gpu01": True, "gpu02": False}


def test_a_hold_that_someone_lifts_with_scontrol_needed_a_person(site):
    site.set("gpu01", FABRIC_DOWN)
    site.sweep()
    site.faults.clear()
    site.slurm.hold("gpu01", None)
    site.sweep()
    found = document(site)
    assert (found["cases_ended"], found["share_with_no_person"]) == (1, 0)


def test_a_reason_stays_text_in_every_output(site, capsys):
    site.slurm.hold("gpu01", HOSTILE)
    site.sweep()
    note(["gpu01"], "sent", "-2+3", site.context, ack=False)
    text, [row], page = outputs(report(site), capsys)
    shown = HOSTILE.replace("\x1b", r"\x1b")
    assert (shown in text, row["cause"], row["ticket"]) == (True, f"'{shown}", "'-2+3")
    assert ("<script" in page, "\x1b" in page + text, "&lt;script&gt;" in page) == (False, False, True)
    assert re.findall(r'(?:src|href)="([^"]*)"', page) == ["data:,"]


@pytest.mark.parametrize(("since", "until"), [(NOW - DAY, math.inf), (NOW + 300, NOW + DAY)])
def test_time_that_the_history_does_not_cover_is_not_available(site, capsys, since, until):
    site.slurm.hold("gpu01", "PSU swap")
    after_an_hour(site)
    text, [row], page = outputs(report(site, since, until), capsys)
    found = document(site, since, until)
    assert (found["availability"], found["partial"], found["previous"]) == (1 - 8 / 128, True, None)
    assert ("only part of the period" in text, "only part of the period" in page, row["partial"]) == (
        True,
        True,
        "true",
    )


def test_without_a_history_nothing_is_claimed(fake, capsys):
    with_config(fake)
    fake.slurm.hold("gpu01", "PSU swap")
    fake.now += 60
    text, _, page = outputs(report(fake, NOW - DAY), capsys)
    assert (document(fake, NOW - DAY)["availability"], "none of the period" in text, "%" in text) == (None, True, False)
    assert "none of the period" in page


def test_a_damaged_history_is_an_error(site):
    (site.folder / database.HISTORY).write_text("no database" * 100)
    with pytest.raises(SmedicError, match="damaged"):
        report(site)


def test_the_period_before_is_compared_and_cases_are_cut_at_the_border(site, capsys):
    site.slurm.hold("gpu01", "PSU swap")
    for _ in range(3):
        after_an_hour(site)
    found = document(site, site.now - 2 * HOUR, names=["gpu01", "gpu02"])
    assert (found["availability"], found["previous"]["availability"], found["partial"]) == (0.5, 0.75, False)
    assert (found["cases"][0]["gpu_hours_lost"], found["previous"]["gpu_hours_lost"]) == (16, 8)
    assert "up from 8.0" in outputs(report(site, site.now - 2 * HOUR), capsys)[0]


def test_a_history_of_format_1_is_reported_as_it_is(fake):
    with closing(sqlite3.connect(fake.folder / database.HISTORY)) as db:
        db.executescript((Path(__file__).parents[1] / "history/format-1/history.sql").read_text())
    with_config(fake)
    fake.now += HOUR
    found = document(fake, NOW, names=["gpu01", "gpu02"])
    closed = [(case["cause"], case["gpu_hours_lost"], case["waited_seconds"]) for case in found["cases"][:2]]
    assert closed == [("clock/skew", 1.3333, None), ("ecc/uncorrectable", 3.3333, None)]


def test_a_node_that_nobody_knows_is_refused(site):
    with pytest.raises(SmedicError, match="knows gpu99"):
        report(site, names=["gpu01", "gpu99"])


def test_closed_cases_outlast_events_without_their_cards(site):
    site.set("gpu01", cards=(Card(0, "0000:10:00.0", "H100", "S0", None),))
    site.sweep()
    site.slurm.hold("gpu01", "PSU swap")
    site.sweep()
    site.slurm.hold("gpu01", None)
    site.sweep()
    assert database.closed_cases(site.folder, 0)[0].cards
    site.now += 400 * DAY
    site.sweep()
    [case] = database.closed_cases(site.folder, 0)
    assert (site.events(), case.cards, document(site, NOW + HOUR)["partial"]) == ([], (), False)

    site.configure(history={"keep_cases": "100d"})
    site.sweep()
    site.configure()
    site.sweep()
    assert (database.closed_cases(site.folder, 0), report(site).covered.seconds // DAY) == ([], 100)


def test_a_history_that_an_older_version_pruned_covers_only_what_it_kept(site):
    marks = replace(site.transaction().state.timestamps, began=NOW - 300 * DAY, cases_pruned=None)
    database.commit(site.folder, Changes(timestamps=marks))
    assert report(site, NOW - 200 * DAY).covered.seconds // DAY == 90
    site.sweep()
    assert report(site, NOW - 200 * DAY).covered.seconds // DAY == 90


@pytest.fixture
def hit(site):
    """gpu01 and gpu02 fail, and `asked` gets what accounting is asked."""
    site.set("gpu01 gpu02", DOUBLE_BIT)
    site.sweep()
    at, site.asked = site.now, []
    runs = [
        run("FAILED", "gpu01 gpu02", id="1", start=at - HOUR - 90, end=at - 90, gpus=16),
        run("COMPLETED", "gpu01", id="2", start=at - HOUR, end=at - 90, gpus=4),
        run("COMPLETED", "gpu02 gpu03", id="3", start=at - 60, end=at + HOUR - 60, gpus=2),
        run("FAILED", "gpu02", id="4", start=at - 2 * HOUR, end=at - HOUR, gpus=8),
    ]
    site.slurm.runs = runs
    site.slurm.runs_between = lambda start, end, config, *filters: site.asked.append((end - start, *filters)) or runs
    after_an_hour(site)
    with_config(site, **ACCOUNTING)
    return site


def test_a_job_is_hit_once_if_it_ran_at_the_fault_or_failed_just_before(hit):
    found = document(hit)
    assert found["jobs_hit"] == {"jobs": 2, "failed": 1, "gpu_hours": 18, "failed_gpu_hours": 16, "missing": None}
    assert ([case["jobs_hit"] for case in found["cases"]], hit.asked) == ([1, 2], [(602, "--nodelist=gpu[01-02]")])


def test_what_accounting_withholds_is_null_with_a_reason(hit, monkeypatch):
    def known_and_why(**config):
        with_config(hit, **config)
        jobs = document(hit)["jobs_hit"]
        return jobs["jobs"], jobs["gpu_hours"], jobs["missing"]

    def refuse(*arguments):
        raise SlurmError("sacct failed: too wide")

    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert known_and_why() == (None, None, "Slurm has no accounting")
    assert known_and_why(**ACCOUNTING, PrivateData="jobs") == (
        None,
        None,
        "PrivateData hides other users' jobs; ask as root",
    )
    hit.slurm.runs[:] = [replace(one, gpus=None) for one in hit.slurm.runs]
    untracked = ACCOUNTING | {"AccountingStorageTRES": "cpu"}
    assert known_and_why(**untracked) == (2, None, "AccountingStorageTRES in slurm.conf lacks gres/gpu")
    hit.slurm.runs_between = refuse
    assert known_and_why(**ACCOUNTING) == (None, None, "sacct failed: too wide")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--json --csv", "choose one of --json and --csv"),
        ("--since 1d --until 2d", "is not before the period's end"),
        ("--since 7", "--since: expected a duration"),
        ("--html --json", "--html needs the name of a file"),
    ],
)
def test_bad_options_are_refused(arguments, complaint):
    done = smedic("report", *arguments.split())
    assert (done.returncode, complaint in done.stderr) == (3, True)


def test_a_new_node_counts_from_the_last_sweep_without_it(site):
    site.sweep(only=["gpu01"])
    start = site.now
    site.now += 2 * HOUR - 300
    site.sweep(only=["gpu01"])
    site.slurm.nodes["gpu09"] = replace(site.slurm.nodes["gpu01"], name="gpu09")
    site.now += HOUR
    assert document(site, start)["gpu_hours"] == 3 * 64 + 8
    after_an_hour(site)
    away = site.slurm.nodes.pop("gpu02")
    after_an_hour(site)
    site.slurm.nodes["gpu02"] = away
    after_an_hour(site)
    found = report(site, start).figures
    assert (found.balance.total, found.node_days * 24) == pytest.approx((6 * 64 + 4 * 8, 6 * 8 + 4))


def test_nodes_count_for_the_whole_period_where_the_history_has_no_list_of_them(site):
    marks = site.transaction().state.timestamps
    database.commit(site.folder, Changes(timestamps=replace(marks, added={})))
    site.slurm.nodes["gpu09"] = replace(site.slurm.nodes["gpu01"], name="gpu09")
    site.sweep()
    start = site.now - HOUR
    assert (document(site, start)["gpu_hours"], set(site.transaction().state.timestamps.added.values())) == (72, {0})
