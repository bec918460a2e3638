import json
import re
from dataclasses import replace

import pytest

from made_up import DOUBLE_BIT
from smedic.history.repairs import Ledger, Repair, Stage
from smedic.history.store import Store
from smedic.policy.holds import Lease, reason_for
from smedic.repair.language.library import Library
from smedic.repair.planning import RepairStatus, new_run
from smedic.report import playbooks, status
from smedic.report.status_page import as_html
from smedic.settings.schema import Settings
from smedic.status.overview import Overview

ENTRIES = [
    RepairStatus("gpu01", "gpu-reset", Stage.DONE, "back in service"),
    RepairStatus("gpu02", "gpu-reset", Stage.DONE, "back in service"),
    RepairStatus("gpu03", "reboot", Stage.APPROVAL, "gpu-reset: reset failed: GPU 00000000:18:00.0: Unknown Error"),
    RepairStatus("gpu04", "replace", Stage.PERSON, "replace the part."),
]
HOSTILE = [
    ("[red]x[/blue]:smile:", "[red]x[/blue]:smile:"),
    ("\x1b]0;title\x07\x1b[2J", r"\x1b]0;title\x07\x1b[2J"),
    ("a\x9b2J\u202e", r"a\x9b2J\u202e"),
]


@pytest.fixture
def screen(capsys, monkeypatch):
    """What a call prints to a pipe or, with `columns`, to a terminal less its colours."""

    def screen(call, columns=None):
        monkeypatch.setenv("TTY_COMPATIBLE", "1" if columns else "0")
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("COLUMNS", str(columns or 80))
        call()
        text = "".join(capsys.readouterr())
        return (re.sub(r"\x1b\[[\d;]*m", "", text) if columns else text).splitlines()

    return screen


def library(**settings):
    return Library.load(Settings.model_validate({"playbooks": settings}))


def plan(name, entries, source=None, **values):
    run = new_run(source or library(), name, "alice", values)
    return lambda: playbooks.show_plan(run, entries)


def queued(*names):
    return [RepairStatus(name, "x", Stage.QUEUED, "in service", is_new=True) for name in names]


def test_the_worst_comes_first_and_like_nodes_share_a_line(screen):
    assert screen(lambda: playbooks.show(ENTRIES, "smedic approve gpu03")) == [
        "needs-a-person  gpu04       replace    replace the part.",
        "needs-approval  gpu03       reboot     gpu-reset: reset failed: GPU 00000000:18:00.0: Unknown Error",
        "done            gpu[01-02]  gpu-reset  back in service",
        "",
        "4 nodes: 1 needs approval, 2 done, 1 needs a person. Next: smedic approve gpu03",
    ]


def test_80_columns_wrap_the_note_and_keep_the_next_command_whole(screen):
    command = "smedic playbook run maintenance gpu03 --set 'update=a  b'"
    lines = screen(lambda: playbooks.show(ENTRIES, command), 80)
    assert max(map(len, lines)) <= 80
    assert lines[-1] == f"Next: {command}"


def test_a_plan_numbers_the_steps_as_the_progress_will_and_shows_the_escalations(screen, tmp_path):
    (tmp_path / "first.yaml").write_text(
        "summary: x\nparameters: {now: {type: boolean, default: false}}\n"
        "steps: [drain, {requeue: {if: $now}}, wait, {reset: {escalate: second}}, resume]"
    )
    (tmp_path / "second.yaml").write_text("summary: x\nsteps: [drain, wait, reboot, resume]")
    assert screen(plan("first", queued("gpu01", "gpu02"), library(dir=tmp_path))) == [
        "first (now=false)",
        "  1.  drain",
        "  2.  requeue: left out",
        "  3.  wait",
        "  4.  reset; if that fails, second",
        "  5.  resume",
        "second, if it comes to that",
        "  drain, wait, reboot, resume",
        "",
        "queued  gpu[01-02]  x  in service",
        "",
        "2 nodes: 4 at a time. It stops after 1 failure.",
    ]


def test_a_plan_hides_nothing_of_a_command(screen):
    [heading, *_] = screen(plan("maintenance", queued("gpu01"), update=f"true\nrm  {'x' * 2000}"))
    assert (
        heading == rf"maintenance (update='true\nrm  {'x' * 2000}' update_time=2h level=3 nettest=true boot_time=30m)"
    )


def test_a_plan_names_the_canary(screen):
    assert "one first and alone, then 4 at a time" in screen(plan("maintenance", queued("gpu01", "gpu02")))[-1]


def test_the_list_marks_the_sites_playbooks_and_the_unattended_ones(screen, tmp_path):
    (tmp_path / "clock.yaml").write_text("summary: Ours.\nsteps: [check]")
    known = library(dir=tmp_path, unattended=["clock"])
    lines = screen(lambda: playbooks.show_library(known), 80)
    assert ["clock", "site,", "unattended", "Ours."] in [line.split() for line in lines]
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("name", library().playbooks)
def test_what_show_prints_can_be_saved_as_the_sites_own(screen, tmp_path, name):
    shipped = library()
    (tmp_path / f"{name}.yaml").write_text(
        "\n".join(screen(lambda: playbooks.show_playbook(shipped.get(name), shipped))) + "\n"
    )
    assert library(dir=tmp_path).get(name).steps == shipped.get(name).steps


@pytest.mark.parametrize(
    ("stages", "code", "code_of_remediate", "step"),
    [
        ([], 0, 0, None),
        ([Stage.DONE], 0, 0, None),
        ([Stage.DONE, Stage.WAITING], 1, 1, "again"),
        ([Stage.QUEUED, Stage.APPROVAL], 1, 1, "smedic approve gpu1"),
        ([Stage.APPROVAL, Stage.APPROVAL], 1, 1, "smedic approve 'gpu[0-1]'"),
        ([Stage.STOPPED, Stage.PERSON], 2, 2, "smedic node gpu1"),
        ([Stage.FAILED], 2, 2, "smedic node gpu0"),
        ([Stage.STOPPED, Stage.WAITING], 3, 3, "again"),
        ([Stage.DONE, Stage.SKIPPED], 3, 0, None),
    ],
)
def test_the_exit_code_and_the_next_command(stages, code, code_of_remediate, step):
    entries = [RepairStatus(f"gpu{n}", "x", stage, "") for n, stage in enumerate(stages)]
    codes = [playbooks.status_of(entries, skips_count=counts).exit_code for counts in (True, False)]
    assert (codes, playbooks.next_command(entries, "again")) == ([code, code_of_remediate], step)


def test_the_progress_gives_nodes_with_the_same_news_one_line(screen):
    lines = [
        ("gpu03", "gpu-reset: reset failed: Unknown Error; reboot takes over"),
        *((name, "gpu-reset: step 7 of 9: check") for name in ("gpu01", "gpu02")),
        ("gpu03", "reboot: needs-approval"),
        ("gpu04", "mine: needs-approval: flash the BIOS"),
    ]
    assert [line[len("07:00:00  ") :] for line in screen(lambda: playbooks.progress(lines, width=10))] == [
        "gpu03       gpu-reset: reset failed: Unknown Error; reboot takes over",
        "gpu[01-02]  gpu-reset: step 7 of 9: check",
        "gpu03       reboot: needs-approval",
        "gpu04       mine: needs-approval: flash the BIOS",
    ]


def test_the_json_of_a_run():
    run, entries = new_run(library(), "stray-processes", "alice", {}), ENTRIES[3:]
    assert json.loads(
        playbooks.as_json(entries, playbooks.status_of(entries, skips_count=True), applied=True, run=run)
    ) == {
        "schema": 1,
        "status": "fail",
        "applied": True,
        "nodes": [{"name": "gpu04", "playbook": "replace", "state": "needs-a-person", "message": "replace the part."}],
        "playbook": "stray-processes",
        "batch": run.batch,
        "after_canary": None,
        "parameters": {},
        "steps": ["drain", "wait", "end-strays", "resume"],
    }


@pytest.mark.parametrize("columns", [None, 80, 300])
@pytest.mark.parametrize(("text", "shown"), HOSTILE)
def test_text_stays_text(screen, tmp_path, columns, text, shown):
    quoted, entry = json.dumps(text), replace(ENTRIES[0], note=text)
    (tmp_path / "odd.yaml").write_text(
        f"summary: {quoted}\nparameters: {{p: {{}}}}\n"
        f"steps: [{{run: {{command: date, title: {quoted}, beside_jobs: true}}}}]"
    )
    known = library(dir=tmp_path, parameters={"odd": {"p": text}})
    for call, times in [
        (lambda: playbooks.show([entry], text), 2),
        (plan("odd", [entry], known, p=text), 3),
        (lambda: playbooks.show_library(known), 1),
        (lambda: playbooks.progress([("gpu01", text)]), 1),
    ]:
        lines = screen(call, columns)
        assert all(line.isprintable() for line in lines)
        assert "".join(lines).count(shown) == times
    assert all(line.isprintable() for line in screen(lambda: playbooks.show_playbook(known.get("odd"), known), columns))


@pytest.fixture
def held(fake):
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    return fake


def status_of(fake):
    return lambda: status.show(Overview(fake.transaction()))


def test_status_and_its_page_say_what_waits_for_approval(held, screen):
    lines = screen(status_of(held))
    assert lines[lines.index("Out of service") + 2].strip().startswith("gpu-reset needs approval")
    assert "Playbook gpu-reset needs approval" in as_html(Overview(held.transaction()), held.transaction())


def test_status_shows_a_playbooks_step_in_place_of_its_lease(held, screen):
    run = new_run(library(), "gpu-reset", "alice", {})
    repair = Repair("gpu01", run.id, "gpu-reset", None, Stage.WAITING, "job 812 ends in 2h10m")
    Store().clerk.save_ledger(Ledger({run.id: run}, {"gpu01": repair}))
    held.slurm.drain("gpu01", reason_for(DOUBLE_BIT, lease=Lease("gpu-reset", "alice", held.now, repair.id)))
    lines = screen(status_of(held))
    assert lines[lines.index("Out of service") + 2].strip() == "gpu-reset waits: job 812 ends in 2h10m"
    assert lines[lines.index("Out of service") + 1].endswith(f"ecc/uncorrectable (reset): {DOUBLE_BIT.message}")


def test_status_does_not_blame_the_history_for_a_wrong_playbook(held, screen, tmp_path):
    (tmp_path / "mine.yaml").write_text("summary: x\nsteps: [drian]")
    held.configure(playbooks={"dir": tmp_path})
    text = "\n".join(screen(status_of(held)))
    assert f"Playbooks cannot run: {tmp_path}/mine.yaml" in text
    assert "history" not in text.replace(str(tmp_path), "")
