import os
from dataclasses import replace

import pytest

from made_up import HOUR, NOW
from smedic.placement.impact import FORECASTS, impact, in_drain_order
from smedic.placement.snapshot import Health
from smedic.report import impact as report
from smedic.report.screen import emit


def test_a_gang_is_shown_with_its_full_size(cluster):
    cluster.run("a1", gpus=2, ends=HOUR)
    cluster.run("a[1-4],b1", gpus=6, ends=3 * HOUR)
    assert report.summary(impact(["a1"], cluster.snapshot())) == (
        "Impact: 8 GPUs on a1; 2 jobs running, among them a gang of 5 nodes and 30 GPUs; idle in 3h00m."
    )


@pytest.mark.parametrize("is_drained", [False, True])
def test_pending_jobs_are_told_apart_by_what_they_lose(cluster, is_drained):
    cluster.run("a[1-2]", ends=HOUR)
    cluster.run("a[3-4],b[1-4]", ends=5 * HOUR)
    delayed, _, stuck, _ = (cluster.wait(nodes=nodes) for nodes in (2, 1, 8, 9))
    cluster.wait(nodes=8, reason="Dependency")
    found = impact(["a1"], (cluster.drain("a1") if is_drained else cluster).snapshot())
    assert [(one.job.id, one.still_fits, one.before, one.after) for one in found.pending] == [
        (delayed, True, NOW + HOUR, NOW + 5 * HOUR),
        (stuck, False, None, None),
    ]
    assert report.summary(found).endswith("1 pending job delayed; no room left for 1 pending job.")


def test_a_long_queue_is_not_passed_off_as_examined(cluster):
    cluster.run("a[2-4],b[1-4]")
    for _ in range(FORECASTS + 5):
        cluster.wait()
    cluster.wait(nodes=8)
    found = impact(["a1"], cluster.snapshot())
    assert found.unexamined == 5
    assert report.summary(found).endswith(f"at least {FORECASTS} pending jobs delayed; no room left for 1 pending job.")


def test_replacements_are_healthy_alike_and_under_the_same_switch(cluster):
    cluster.nodes("a[5-6]", leaf="a").nodes("a7", type="l40s", leaf="a").drain("a2").run("a5")
    cluster.health.failing["a3"], cluster.health.suspect["a4"] = "ecc/uncorrectable", "a lemon"
    assert impact(["a1"], cluster.snapshot()).replacements == {"a1": ["a6", "a5"]}


def test_a_job_name_reaches_the_terminal_as_text(cluster, capsys):
    cluster.run("a1", name="[red]\x1b[2J")
    emit(report.lines(impact(["a1"], cluster.snapshot())))
    assert r"[red]\x1b[2J" in capsys.readouterr().out


def test_a_rolling_playbook_takes_last_what_gangs_need_most(cluster):
    cluster.drain("b4").run("a1,b1", ends=2 * HOUR)
    cluster.run("b2", ends=HOUR)
    cluster.wait(plan="a2", starts=HOUR)
    snapshot = cluster.snapshot()
    order = in_drain_order([node.info for node in snapshot.nodes.values()], snapshot)
    assert [node.name for node in order] == ["b3", "a3", "a4", "b2", "b1", "a1", "a2", "b4"]


def shown(names, snapshot, capsys):
    emit(report.lines(impact(names, snapshot)))
    return capsys.readouterr().out


def test_a_heterogeneous_job_is_one_gang_with_all_its_parts(cluster):
    cluster.run("a1", gpus=1, id="1+0")
    cluster.run("b[1-4]", id="1+1")
    for names in (["a1"], ["a1", "b1"]):
        assert "1 job running, a gang of 5 nodes and 33 GPUs" in report.summary(impact(names, cluster.snapshot()))


def test_a_node_in_use_by_hidden_jobs_says_so(cluster, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    cluster.config["PrivateData"] = "jobs"
    cluster.run("a1")
    assert report.summary(impact(["a1"], replace(cluster.snapshot(), jobs=[]))) == (
        "Impact: 8 GPUs on a1; in use by jobs that PrivateData hides; idle at no known time."
    )


def test_a_suspended_job_without_gpus_is_shown_as_such(cluster, capsys):
    cluster.nodes("c1", gpus=0).run("c1", gpus=0, state="SUSPENDED")
    text = shown(["c1"], cluster.snapshot(), capsys)
    assert "Impact: no GPU on c1" in text
    assert "1 node; suspended" in text


def test_without_a_history_no_replacement_is_called_healthy(cluster, capsys):
    assert "in service and alike under a: a2 idle" in shown(
        ["a1"], replace(cluster.snapshot(), health=Health()), capsys
    )


def test_many_nodes_and_jobs_do_not_fill_the_screen(cluster, capsys):
    cluster.nodes("n[1-400]")
    for number in range(1, 400, 3):
        cluster.run(f"n{number}", ends=number * HOUR)
    lines = shown([f"n{number}" for number in range(1, 400, 3)], cluster.snapshot(), capsys).splitlines()
    assert lines[0].startswith("Impact: 1064 GPUs on 133 nodes; 133 jobs running")
    assert len(lines) < 50
