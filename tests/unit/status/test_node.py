from dataclasses import replace

import pytest
from rich.text import Text

from made_up import DOUBLE_BIT, DRIVER_HANGS, FABRIC_DOWN, HELD_FOR_FABRIC, NO_ANSWER, REMAP_FAILED, node
from printed.smi import HOPPER, VOLATILE, report
from smedic.control.manual import pauses
from smedic.model.cases import Card
from smedic.model.findings import warn
from smedic.model.probes import Output
from smedic.model.records import Evidence
from smedic.report.node import as_text, show
from smedic.status.details import excerpt, node_details
from smedic.sweep import Mode
from smedic.util.processes import as_root

APPROVE, BUNDLE = "smedic approve gpu01", "smedic bundle gpu01"
RETURN = "smedic playbook run return-to-service gpu01 --set ticket=TICKET"
RESTART = "smedic exec -w gpu01 --sudo -- systemctl restart slurmd"


def advice(fake):
    found = node_details("gpu01", fake.transaction())
    return found.explanation, [step.command for step in found.steps]


@pytest.mark.parametrize(
    ("findings", "why", "commands"),
    [
        ([], "Nothing fails", []),
        ([NO_ANSWER], "does not drain a node for that", ["smedic doctor -w gpu01"]),
        ([replace(FABRIC_DOWN, check="host", code="full")], "it fails host/full", ["ssh gpu01"]),
        ([FABRIC_DOWN], "fabric-manager needs approval", ["smedic playbook run fabric-manager gpu01", APPROVE]),
        ([DOUBLE_BIT], "gpu-reset needs approval", ["smedic playbook run gpu-reset gpu01", APPROVE]),
        ([REMAP_FAILED], "replace needs approval", [BUNDLE, APPROVE, "smedic remediate gpu01 --apply", RETURN]),
    ],
)
def test_it_says_why_and_what_to_type(fake, findings, why, commands):
    fake.set("gpu01", *findings)
    fake.sweep()
    explanation, steps = advice(fake)
    assert (why in explanation, steps) == (True, commands)


def test_a_node_that_waits_for_a_part_is_to_come_back_through_return_to_service(fake):
    fake.set("gpu01", REMAP_FAILED)
    fake.sweep()
    fake.slurm.hold("gpu01", f"{fake.slurm.holds['gpu01']}; needs a person: replace the part.")
    assert advice(fake) == ("It needs a person: replace the part.", [BUNDLE, RETURN])


def test_it_says_why_a_failing_node_is_in_service(fake):
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep(mode=Mode())
    assert advice(fake) == (
        "It fails and is in service: no sweep with --apply has drained it yet.",
        ["smedic sweep -w gpu01 --apply"],
    )
    fake.configure(limits={"drains_per_hour": {"nodes": 0}})
    fake.sweep()
    explanation, [command, acknowledge] = advice(fake)
    assert acknowledge == "smedic note gpu01 TEXT --ack"
    assert ("0 drains in the last hour" in explanation, command.endswith("--ignore-limits")) == (
        True,
        True,
    )
    pauses.pause(None, fake.now + 60, "cables", fake.context)
    assert advice(fake)[1][0] == "smedic pause --end -w gpu01"


def test_a_pause_that_has_ended_is_no_longer_the_reason(fake):
    pauses.pause(None, fake.now + 400, "cables", fake.context)
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    fake.now += 400
    assert "paused" not in advice(fake)[0]


@pytest.mark.parametrize(
    ("reason", "command"),
    [
        ("NHC: check_fs_mount", "smedic adopt gpu01"),
        ("PSU swap", "smedic resume gpu01 --force"),
        ("PSU swap (alice via smedic)", "smedic resume gpu01"),
    ],
    ids=["NHC", "someone else", "the reader"],
)
def test_the_advice_for_a_healthy_node_depends_on_who_holds_it(fake, reason, command):
    fake.slurm.hold("gpu01", reason)
    fake.sweep()
    assert advice(fake)[1] == [command]


@pytest.mark.parametrize("reason", ["PSU swap", "PSU swap (alice via smedic)", HELD_FOR_FABRIC])
@pytest.mark.parametrize(
    ("state", "commands"),
    [
        ("IDLE+DRAIN+INVALID_REG", [RESTART]),
        ("DOWN+DRAIN+NOT_RESPONDING", [RESTART]),
        ("DOWN+DRAIN+REBOOT_ISSUED", []),
    ],
)
def test_no_resume_is_advised_for_a_node_that_slurm_cannot_use(fake, state, commands, reason):
    fake.slurm.nodes["gpu01"] = node("gpu01", state, reason)
    fake.sweep(2)
    assert advice(fake)[1] == commands


@pytest.mark.parametrize(
    ("reason", "commands"),
    [(HELD_FOR_FABRIC, [as_root("scontrol update nodename=gpu01 state=power_up")]), ("PSU swap", [])],
)
def test_a_held_node_is_to_be_powered_up_unless_someone_else_holds_it(fake, reason, commands):
    fake.slurm.nodes["gpu01"] = node("gpu01", "IDLE+DRAIN+POWERED_DOWN", reason)
    assert advice(fake)[1] == commands


@pytest.mark.parametrize("state", ["FUTURE", "IDLE+POWERED_DOWN"])
def test_no_sweep_is_advised_for_a_node_that_is_off(fake, state):
    fake.slurm.nodes["gpu01"] = node("gpu01", state)
    assert advice(fake) == (f"Slurm shows it as {state}, so sweeps do not check it.", [])


def test_a_pause_has_to_end_before_a_playbook_can_run(fake):
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    pauses.pause(None, fake.now + 60, "cables", fake.context)
    assert advice(fake)[1] == ["smedic pause --end -w gpu01", "ssh gpu01", RETURN]


def test_no_sweep_is_advised_to_drain_a_node_in_maintenance(fake):
    fake.slurm.maintenance = {"gpu01": "firmware"}
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep(mode=Mode())
    assert advice(fake)[1] == ["smedic drain gpu01 --reason TEXT"]


def test_a_driver_that_hangs_is_one_finding_and_one_event_and_a_bundle_has_each(fake, capsys):
    fake.set("gpu01", *DRIVER_HANGS)
    fake.sweep()
    show(details := node_details("gpu01", fake.transaction()))
    rows = [line.split()[:3] for line in capsys.readouterr().out.splitlines() if "did not finish" in line]
    assert (rows[0], [row[2] for row in rows[1:]]) == (["UNKNOWN", "dcgm/timeout", "and"], ["unknown"])
    assert all(finding.message in as_text(details) for finding in DRIVER_HANGS)


def test_at_80_columns_a_long_command_stays_whole_and_its_comment_follows(fake, capsys, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "80"}.items():
        monkeypatch.setenv(name, value)
    fake.set("gpu01", REMAP_FAILED)
    fake.sweep()
    show(node_details("gpu01", fake.transaction()))
    lines = Text.from_ansi(capsys.readouterr().out).plain.splitlines()
    assert lines[-2:] == [f"  {RETURN}", "    # once the part is replaced"]


def test_an_earlier_faults_output_is_no_evidence_for_todays(fake):
    fake.set("gpu01", DOUBLE_BIT, evidence=(Evidence.of("gpu01", "nvidia-smi", ("ecc",), Output("old")),))
    fake.sweep(mode=Mode())
    assert [item.text for item in node_details("gpu01", fake.transaction()).current_evidence] == ["old"]
    fake.set("gpu01", replace(REMAP_FAILED, code="hung"))
    fake.sweep()
    assert node_details("gpu01", fake.transaction()).current_evidence == []


def test_it_names_the_gpu_that_has_gone(fake, capsys):
    cards = tuple(Card(n, f"0000:1{n}:00.0", "H100", f"16{n}", None) for n in range(3))
    for present in (cards, (cards[0], replace(cards[2], index=1))):
        fake.set("gpu01", cards=present)
        fake.sweep(2)
    show(node_details("gpu01", fake.transaction()))
    assert [line.split()[:4] for line in capsys.readouterr().out.splitlines() if "no longer" in line] == [
        ["GPU", "1", "0000:11:00.0", "161"]
    ]


def test_the_excerpt_of_a_report_has_only_what_is_wrong():
    text = report(HOPPER, HOPPER | {f"{VOLATILE}/dram_uncorrectable": 3, "gpu_recovery_action": "Reset"})
    evidence = Evidence.of("gpu01", "nvidia-smi", ("ecc",), Output(text))
    assert excerpt(evidence) == [
        "<dram_uncorrectable>3</dram_uncorrectable>",
        "<gpu_recovery_action>Reset</gpu_recovery_action>",
    ]
    assert excerpt(replace(evidence, probe="one that is gone")) == []


def test_a_holder_that_a_reason_names_stays_text_in_the_advice(fake, capsys):
    fake.slurm.hold("gpu01", "PSU swap ($(reboot)\x1b[2J via smedic)")
    fake.sweep()
    show(node_details("gpu01", fake.transaction()))
    advice = r"  smedic resume gpu01 --force  # to return it to service, if '$(reboot)\x1b[2J' agrees"
    assert capsys.readouterr().out.splitlines()[-1] == advice


@pytest.mark.parametrize(
    ("reason", "playbook", "purpose"),
    [("Prolog error", "slurm-hold", "to run it now"), ("Kill task failed", "kill-failed", "to repair it now")],
)
def test_a_playbook_that_leaves_the_node_to_a_person_is_not_offered_as_a_repair(fake, reason, playbook, purpose):
    fake.slurm.hold("gpu01", reason, by="slurm")
    fake.sweep()
    step = node_details("gpu01", fake.transaction()).steps[0]
    assert (step.command, step.purpose) == (f"smedic playbook run {playbook} gpu01", purpose)


def test_a_warning_is_explained_and_its_silence_spells_the_check_as_it_is_typed(fake, capsys):
    fake.set("gpu01", warn("off", "GPU 0 has ECC off").of("ecc"))
    fake.sweep()
    assert advice(fake) == ("Nothing fails. smedic does not drain a node for a warning.", ["smedic sweep -w gpu01 -v"])
    pauses.silence("ecc/off", ["gpu01"], fake.now + 60, "", fake.context)
    show(node_details("gpu01", fake.transaction()))
    assert capsys.readouterr().out.splitlines()[1].startswith("ecc/off silenced by alice")
