import json
import os
import pwd
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from made_up import cluster, node
from smedic.commands import app
from smedic.context import Context
from smedic.history.repairs import Ledger, Repair, Run, Stage
from smedic.history.store import Store
from smedic.repair.language.library import Library
from smedic.settings.load import load
from smedic.settings.schema import Settings
from smedic.setup import init
from smedic.setup.doctor import ADD_SUDOERS, _history, diagnose_playbooks, diagnose_slurm
from smedic.slurm.config import parse_config
from smedic.slurm.topology import parse_topology
from smedic.util.processes import living_name

SOUND = {
    "SLURM_VERSION": "24.11.5",
    "ReturnToService": "1",
    "ResumeTimeout": "60 sec",
    "RebootProgram": "(null)",
    "Prolog[0]": "/site/prolog",
    "Prolog[1]": "/opt/bin/smedic-prolog",
    "PrologFlags": "Alloc,Contain",
    "PrologEpilogTimeout": "65534",
    "SchedulerParameters": "nohold_on_prolog_fail",
    "JobRequeue": "1",
}


def mends(changes):
    config = parse_config("".join(f"{key:<24}= {value}\n" for key, value in (SOUND | changes).items()))
    return [one.mend for one in diagnose_slurm(config, cluster(node()), Settings()) if one.mend]


@pytest.mark.parametrize(
    ("changes", "mend"),
    [
        ({}, None),
        ({"PrologFlags": "X11"}, "set PrologFlags=X11,Alloc"),
        ({"PrologFlags": "(null)", "Prolog[1]": "(null)"}, None),
        ({"SchedulerParameters": "(null)"}, "set SchedulerParameters=nohold_on_prolog_fail"),
        ({"JobRequeue": "0"}, "set JobRequeue=1"),
        ({"PrologEpilogTimeout": "30"}, "set PrologEpilogTimeout=120"),
        ({"ReturnToService": "2"}, "set ReturnToService=1"),
        ({"RebootProgram": "/sbin/reboot"}, "set ResumeTimeout=1800"),
        ({"HealthCheckProgram": "/usr/sbin/nhc"}, "remove the checks"),
    ],
)
def test_each_risky_setting_has_its_mend(changes, mend):
    assert [found[: len(mend or "")] for found in mends(changes)] == ([mend] if mend else [])


def test_a_prolog_is_recognised_inside_a_sites_own_scripts(tmp_path):
    (tmp_path / "50-health").write_text("#!/bin/sh\nexec smedic hook prolog\n")
    assert mends({"Prolog[1]": f"{tmp_path}/*", "PrologFlags": "(null)"}) == ["set PrologFlags=Alloc"]


def test_nodes_belong_to_leaf_switches_and_base_blocks():
    text = (
        "SwitchName=top Level=1 LinkSpeed=1 Nodes=a[1-2] Switches=s1\nSwitchName=s1 Level=0 LinkSpeed=1 Nodes=a[1-2]\n"
        "AggregatedBlock=b[1-2] BlockIndex=2 Nodes=b1 BlockSize=36\nBlockName=b1 BlockIndex=0 Nodes=b1 BlockSize=18\n"
        "BlockName=b2 BlockIndex=1 BlockSize=18\n"
    )
    assert parse_topology(text).leaves == {"a1": "s1", "a2": "s1", "b1": "b1"}


def about_playbooks(**settings):
    found = diagnose_playbooks(Context.of(Settings.model_validate({"playbooks": settings})))
    return [f"{one.status} {one.topic}: {one.message}" for one in found]


def test_doctor_says_which_playbooks_run_unattended():
    assert about_playbooks() == ["pass playbooks: 17 playbooks; unattended: none"]
    assert about_playbooks(unattended=["clock", "reboot"]) == [
        "pass playbooks: 17 playbooks; unattended: clock, reboot"
    ]


def test_doctor_names_a_wrong_playbook_and_a_damaged_ledger_both(tmp_path):
    (tmp_path / "mine.yaml").write_text("summary: x\nsteps:\n- drian\n")
    (Store().folder / "repairs.json").write_text("{")
    playbooks, repairs = about_playbooks(dir=tmp_path)
    assert playbooks.startswith(f"fail playbooks: {tmp_path}/mine.yaml")
    assert "did you mean drain?" in playbooks
    assert repairs.startswith(f"fail repairs: {Store().folder}/repairs.json is damaged")


def test_doctor_names_an_unattended_playbook_that_does_not_exist():
    [line] = about_playbooks(unattended=["gpu-rest"])
    assert line.startswith("fail playbooks: playbooks.unattended: there is no playbook 'gpu-rest'")


def test_doctor_warns_of_repairs_that_nothing_continues():
    driver, long_ago = ExitStack(), time.time() - 7200
    repairs = [
        Repair("gpu01", "run", "reboot", None, Stage.WAITING, changed=long_ago),
        Repair("gpu02", "run", "reboot", None, Stage.RUNNING, changed=long_ago, driver="dead"),
        Repair(
            "gpu03", "run", "reboot", None, Stage.RUNNING, changed=long_ago, driver=driver.enter_context(living_name())
        ),
        Repair("gpu04", "run", "reboot", None, Stage.WAITING, changed=time.time()),
        Repair("gpu05", "run", "reboot", None, Stage.APPROVAL, changed=long_ago),
        Repair("gpu06", "run", "reboot", None, Stage.PERSON, changed=long_ago),
    ]
    runs = {"run": Run("reboot", "alice", {"reboot": ""}, {"reboot": {}})}
    Store().clerk.save_ledger(Ledger(runs, {repair.node: repair for repair in repairs}))
    assert about_playbooks()[1:] == ["warn repairs: gpu[01-02]: nothing has continued the playbook for 2h00m"]
    driver.close()


def test_init_schedules_a_look_first_and_repairs_apart_from_sweeps(tmp_path):
    slurm, path = SimpleNamespace(path_of=str), tmp_path / "100%.yaml"
    texts = {one.key: one.text for one in init.snippets(path, slurm, parse_config("SLURM_VERSION = 24.11.5\n"), "root")}
    assert texts["cron"].splitlines()[1].startswith("*/5 * * * * root ")
    assert next(iter(texts.values())) == texts["cron"].replace(" --apply", "") != texts["cron"]
    assert texts["remediate_cron"].startswith("2-59/5 * * * * root ")
    assert texts["remediate_cron"].endswith(rf" remediate --apply --quiet --config {tmp_path}/100\%.yaml")
    assert f" remediate --apply --quiet --config {tmp_path}/100%%.yaml\n" in texts["remediate_systemd"]
    assert "# smedic-remediate.timer\n[Timer]\nOnCalendar=*:2/5\n" in texts["remediate_systemd"]
    assert texts["remediate_systemd"].endswith("systemctl enable --now smedic-remediate.timer")


def test_the_settings_of_init_let_no_playbook_run_unattended_and_show_how_to(tmp_path):
    text, path = init.SETTINGS.format(cluster="c", size="", bin_dir="/bin", conf="", checks=""), tmp_path / "c.yaml"
    path.write_text(text)
    assert load(path).playbooks.unattended == ()
    path.write_text(text.replace("# playbooks:\n# ", "playbooks:\n"))
    assert "clock" in Library.load(load(path)).settings.playbooks.unattended


@pytest.fixture
def one_node(monkeypatch):
    config = parse_config("SLURM_VERSION = 24.11.5\n")
    slurm = SimpleNamespace(config=lambda: config, cluster=lambda: cluster(node()), path_of=lambda name: f"/bin/{name}")
    monkeypatch.setattr(Context, "of", lambda settings: SimpleNamespace(slurm=slurm))


def test_init_sends_doctor_to_the_file_that_it_has_written(one_node, tmp_path, monkeypatch, capsys):
    app(["init", "--config", f"{tmp_path}/a b.yaml"], standalone_mode=False)
    assert capsys.readouterr().out.endswith(f"Next: smedic doctor --config '{tmp_path}/a b.yaml'\n")
    monkeypatch.setenv("SMEDIC_CONFIG", f"{tmp_path}/usual.yaml")
    app(["init"], standalone_mode=False)
    assert capsys.readouterr().out.endswith("Next: smedic doctor\n")


def test_cron_sweeps_as_whoever_ran_init_although_su_has_left_another_name(one_node, monkeypatch, capsys):
    monkeypatch.setenv("LOGNAME", "someone-else")
    app(["init", "--print", "--json"], standalone_mode=False)
    assert f"* * * * {pwd.getpwuid(os.geteuid()).pw_name} " in json.loads(capsys.readouterr().out)["cron"]


def test_the_sudoers_lines_are_the_mend_for_a_history_that_takes_root(tmp_path, monkeypatch):
    monkeypatch.setenv("SMEDIC_STATE_DIR", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(Store, "is_ours", False)
    assert [one.mend for one in _history(Context.of(Settings())) if one.status == "fail"] == [ADD_SUDOERS]


def test_a_damaged_history_is_not_blamed_on_sudo_whatever_its_folder_is_called(tmp_path, monkeypatch):
    (folder := tmp_path / "takes root").mkdir()
    (folder / "history.db").write_text("no database" * 100)
    monkeypatch.setenv("SMEDIC_STATE_DIR", str(folder))
    [damaged] = [one for one in _history(Context.of(Settings())) if one.status == "fail"]
    assert "move a damaged file" in damaged.mend
