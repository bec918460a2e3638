"""From sweeps and holds to the ranking, through the real history."""

import json
from dataclasses import replace

import pytest

from driver.cluster import ClusterDriver
from made_up import DAY, DOUBLE_BIT, FABRIC_DOWN, HELD_FOR_ECC, HOUR, blind
from smedic.forensics.archive import Archive
from smedic.forensics.lemons import lemons
from smedic.history import database
from smedic.model.cases import Card
from smedic.model.checks import Kept
from smedic.model.findings import Finding, Logged, Remedy, Status
from smedic.report import events
from smedic.report.lemons import as_json, lines
from smedic.report.screen import emit
from smedic.slurm.accounting import Absence
from smedic.slurm.client import SlurmError
from smedic.slurm.config import Config
from smedic.util.words import moment

DIAGNOSTIC = "smedic: dcgm/diagnostic (fix) [diag 3 by alice until 2027-01-15T09:00:00Z, 5f3a9c01]: level 3"


@pytest.fixture
def fake():
    fake = ClusterDriver()
    fake.slurm.config = lambda: Config({"AccountingStorageType": ["accounting_storage/slurmdbd"]})
    fake.slurm.recent_runs = list
    fake.slurm.runs_between = fake.slurm.absences = lambda *arguments: []
    fake.sweep()
    return fake


def found(fake, days=30):
    return lemons(fake.now - days * DAY, Archive(fake.transaction()))


def listed(fake, *, everyone=False, key="nodes", **more):
    entries = json.loads(as_json(found(fake, **more), everyone=everyone))[key]
    return {entry.get("name") or entry["serial"]: entry for entry in entries}


def card(serial):
    return (Card(2, "0000:3A:00.0", "H100", serial, None),)


def logged(number, status=Status.FAIL):
    finding = Finding(status, str(number), f"GPU 2 logged Xid {number}", 2, Remedy.RESET, "xid")
    return Logged(finding, 60)


def break_and_repair(fake, name, *xids, cards=()):
    fake.set(name, DOUBLE_BIT, cards=cards, logged=xids, samples={"xid": Kept(fake.now, {})})
    fake.sweep()
    fake.set(name, cards=cards)
    fake.now += HOUR
    fake.slurm.boot(name)
    hold(fake, name, None)


def hold(fake, names, *reasons):
    """Each reason in turn, and then a day in service."""
    for reason in (*reasons, None):
        for name in names.split():
            fake.slurm.hold(name, reason)
        fake.sweep()
    fake.now += DAY


def test_a_healthy_cluster_lists_nobody(fake, capsys):
    emit(lines(found(fake), everyone=True))
    assert "No lemon among 8 nodes" in capsys.readouterr().out


def test_the_next_command_shows_the_history_of_the_whole_period(fake, capsys):
    for _ in range(3):
        break_and_repair(fake, "gpu03")
    fake.now += 10 * DAY
    emit(lines(result := found(fake), everyone=False))
    assert capsys.readouterr().out.endswith(f"Next: smedic history gpu03 --since '{moment(result.since)}'\n")


def test_one_fault_with_all_its_traces_is_no_repeat(fake):
    break_and_repair(fake, "gpu03", logged(48), logged(95), logged(154), logged(13, Status.PASS))
    entry = listed(fake, everyone=True)["gpu03"]
    assert (listed(fake), entry["drains"], entry["xids"], entry["repairs"]) == ({}, 1, ["48", "95"], 1)


def test_the_worst_comes_first_and_each_has_its_reasons(fake):
    for name in ("gpu01", "gpu05", "gpu05", "gpu01", "gpu05"):
        break_and_repair(fake, name, logged(48))
    ranking = listed(fake)
    assert list(ranking) == ["gpu05", "gpu01"]
    drains, *others = ranking["gpu05"]["reasons"]
    assert (drains.partition(",")[0], drains.rpartition(": ")[2]) == ("3 drains", "3 for ecc/uncorrectable")
    assert others == ["1 distinct Xid: 48", "3 repairs"]


def test_a_fault_that_is_drained_again_is_one_drain(fake):
    fake.set("gpu03", DOUBLE_BIT)
    fake.sweep()
    fake.slurm.hold("gpu03", None)
    fake.sweep()
    assert (list(fake.slurm.holds), listed(fake, everyone=True)["gpu03"]["drains"]) == (["gpu03"], 1)


def test_only_the_period_counts(fake):
    break_and_repair(fake, "gpu03")
    break_and_repair(fake, "gpu03")
    assert (list(listed(fake)), list(listed(fake, days=1.5))) == (["gpu03"], [])


def test_a_hold_that_a_sweep_lifts_is_no_repair(fake):
    fake.set("gpu03", FABRIC_DOWN)
    fake.sweep()
    fake.set("gpu03")
    fake.sweep(4)
    entry = listed(fake, everyone=True)["gpu03"]
    assert (fake.slurm.holds, entry["drains"], entry["repairs"]) == ({}, 1, 0)


@pytest.mark.parametrize(("fault", "repairs"), [(DOUBLE_BIT, 1), (FABRIC_DOWN, 0)])
def test_a_hold_that_a_playbook_ends_is_a_repair_if_it_was_grave(fake, runner, fault, repairs):
    runner.configure(unattended="gpu-reset fabric-manager")
    fake.set("gpu03", fault)
    fake.sweep()
    runner.remediate()
    entry = listed(fake, everyone=True)["gpu03"]
    assert (fake.slurm.holds, entry["drains"], entry["repairs"]) == ({}, 1, repairs)


@pytest.mark.parametrize("exit_code", [0, 1])
def test_a_playbooks_planned_hold_is_no_drain(fake, runner, exit_code):
    runner.write("swap-fans", "summary: s\nsteps: [drain, wait, run: swap, resume]")
    runner.exit_code = exit_code
    runner.run("swap-fans", "gpu03")
    fake.sweep()
    assert (runner.disturbed, listed(fake, everyone=True)) == (["gpu03"], {})


@pytest.mark.parametrize("name", ["maintenance", "return-to-service", "prewarm"])
def test_a_planned_hold_that_only_a_sweep_or_accounting_saw_is_no_drain(fake, name):
    reason = f"smedic: playbook/{name} (fix): planned work; needs a person: it failed"
    hold(fake, "gpu03", reason)
    fake.slurm.absences = lambda start, end: [Absence("gpu04", fake.now - DAY, fake.now - HOUR, "DRAIN", reason)]
    assert listed(fake, everyone=True) == {}


def test_a_persons_hold_that_a_playbook_ends_does_not_swallow_the_next(fake, runner):
    runner.write("return-to-service", "summary: s\nvouches: true\nsteps: [drain, resume]")
    for _ in range(2):
        fake.slurm.hold("gpu03", "fan (alice via smedic)")
        fake.sweep()
        runner.run("return-to-service", "gpu03")
        fake.now += DAY
    assert (fake.slurm.holds, listed(fake)["gpu03"]["drains"]) == ({}, 2)


def test_new_reasons_on_a_held_node_are_one_drain(fake):
    hold(fake, "gpu03", "fan", "fan, ticket 7", "fan, ticket 7 : Not responding")
    assert listed(fake, everyone=True)["gpu03"]["drains"] == 1


@pytest.mark.parametrize("reason", [DIAGNOSTIC, "BIOS upgrade", "Maintenance (alice via smedic)", "Reboot ASAP"])
def test_planned_work_is_no_drain(fake, reason):
    hold(fake, "gpu03", reason, "Not responding")
    assert listed(fake, everyone=True) == {}


@pytest.mark.parametrize("reason", ["replace patch cable", "failed burn-in", "Xid 79 since the upgrade"])
def test_a_fault_is_a_drain_even_if_its_reason_mentions_planned_work(fake, reason):
    hold(fake, "gpu03", reason)
    assert listed(fake, everyone=True)["gpu03"]["drains"] == 1


def test_a_diagnostic_that_fails_is_a_drain(fake):
    hold(fake, "gpu03", DIAGNOSTIC, HELD_FOR_ECC)
    assert listed(fake, everyone=True)["gpu03"]["drains"] == 1


def test_many_nodes_that_leave_together_are_not_to_blame(fake):
    hold(fake, "gpu01 gpu02 gpu03 gpu04 gpu05", "Not responding")
    assert listed(fake, everyone=True) == {}


def test_where_every_node_has_had_two_drains_none_is_a_lemon(fake):
    for name in [*fake.slurm.nodes] * 2:
        hold(fake, name, "cable")
    assert (listed(fake), len(listed(fake, everyone=True))) == ({}, 8)


def test_a_gpus_record_follows_its_serial(fake):
    break_and_repair(fake, "gpu03", logged(48), cards=card("BAD"))
    fake.set("gpu03", cards=card("NEW"))
    break_and_repair(fake, "gpu07", logged(95), cards=card("BAD"))
    [(name, entry)] = listed(fake).items()
    assert (name, entry["drains"]) == ("gpu07", 2)
    assert entry["gpus"] == [{"serial": "BAD", "index": 2, "drains": 2, "xids": ["48", "95"], "was_in": ["gpu03"]}]
    assert listed(fake, everyone=True)["gpu03"]["reasons"] == ["1 repair, 1 GPU replaced"]


def test_a_gpu_that_was_taken_out_takes_its_record_along(fake):
    break_and_repair(fake, "gpu03", cards=card("BAD"))
    break_and_repair(fake, "gpu03", cards=card("BAD"))
    fake.set("gpu03", cards=card("NEW"))
    fake.sweep()
    assert (listed(fake), list(listed(fake, key="removed_gpus"))) == ({}, ["BAD"])


def test_a_node_that_wears_out_gpus_is_a_lemon(fake):
    for serial in "ABC":
        break_and_repair(fake, "gpu03", cards=card(serial))
    assert list(listed(fake)) == ["gpu03"]


def test_accounting_adds_the_drains_that_no_sweep_saw_and_doubles_none(fake):
    began = fake.now
    hold(fake, "gpu03", "fan")
    early = Absence("gpu03", began - DAY, began - DAY + HOUR, "DOWN*", "Not responding")
    absences = [
        early,
        replace(early, start=early.end, end=early.end + HOUR, state="DRAIN", reason="PSU"),
        replace(early, start=began - 3 * DAY, end=began - 2 * DAY, state="DOWN$"),
        Absence("gpu03", began, began + 300, "DRAIN", "fan"),
    ]
    fake.slurm.absences = lambda start, end: absences
    assert listed(fake)["gpu03"]["drains"] == 2


def test_a_dead_slurmdbd_is_asked_once_and_reported(fake):
    asked = []

    def refuse(*arguments):
        asked.append(arguments)
        raise SlurmError("sacctmgr failed")

    fake.slurm.runs_between = fake.slurm.absences = refuse
    assert ("sacctmgr failed" in found(fake).missing, len(asked)) == (True, 1)


def test_in_the_history_the_checks_that_a_fault_blinds_share_a_row(fake):
    fake.set(
        "gpu03", DOUBLE_BIT, *map(blind, ("gpu", "dcgm", "fabric")), logged=(logged(48),), samples={"xid": Kept(0, {})}
    )
    fake.sweep()
    fake.set("gpu03")
    fake.sweep()
    rows = [f"{kind} {text}" for _, _, kind, _, text in events.rows(events.lines_of(database.events(fake.folder)))]
    assert [row for row in rows if "ecc/" not in row] == [
        "log-fault GPU 2 logged Xid 48",
        "unknown gpu, dcgm, fabric: it did not finish",
        "cleared gpu, dcgm, fabric: these checks work again",
    ]
