from dataclasses import replace

import pytest

from made_up import DOUBLE_BIT, FABRIC_DOWN, NO_ANSWER, REMAP_FAILED
from printed.smi import HOPPER, VOLATILE, report
from smedic import overrule
from smedic.history.records import Evidence
from smedic.oncall.dossier import dossier, excerpt
from smedic.probes import Output
from smedic.slurm.jobs import Job
from smedic.sweep import Mode


def advice(night):
    found = dossier("gpu01", night.journal(), night.slurm)
    return found.explanation, [step.command for step in found.steps]


@pytest.mark.parametrize(
    ("findings", "why", "commands"),
    [
        ([], "Nothing fails", []),
        ([NO_ANSWER], "no reason to drain", ["ssh gpu01"]),
        ([FABRIC_DOWN], "it fails fabric/not-running", ["ssh gpu01"]),
        ([REMAP_FAILED], "only through a person", ["smedic bundle gpu01", "smedic resume gpu01"]),
        (
            [DOUBLE_BIT],
            "only through a person",
            ["smedic exec -w gpu01 --sudo -- nvidia-smi --gpu-reset", "smedic resume gpu01"],
        ),
    ],
)
def test_it_says_why_and_what_to_type(night, findings, why, commands):
    night.set("gpu01", *findings)
    night.sweep()
    explanation, steps = advice(night)
    assert (why in explanation, steps) == (True, commands)


def test_no_reset_is_offered_while_a_job_is_on_the_node(night):
    night.slurm.jobs = (Job("812", "812", "SUSPENDED", None, ("gpu01",), "ann"),)
    night.set("gpu01", DOUBLE_BIT)
    night.sweep()
    assert advice(night)[1] == ["smedic node gpu01"]


def test_it_says_why_a_failing_node_is_in_service(night):
    night.set("gpu01", DOUBLE_BIT)
    night.sweep(mode=Mode())
    assert advice(night) == (
        "It fails and is in service: no sweep with --apply has seen it yet.",
        ["smedic sweep -w gpu01 --apply"],
    )
    night.configure(limits={"drains_per_hour": {"nodes": 0}})
    night.sweep()
    explanation, [command] = advice(night)
    assert ("at the limit of 0 drains" in explanation, command.endswith("--ignore-limits")) == (True, True)
    overrule.pause(None, night.now + 60, "cables", night.settings)
    assert advice(night)[1][0] == "smedic pause --end -w gpu01"


def test_the_excerpt_of_a_report_has_only_what_is_wrong():
    text = report(HOPPER, HOPPER | {f"{VOLATILE}/dram_uncorrectable": 3, "gpu_recovery_action": "Reset"})
    evidence = Evidence.of("gpu01", "nvidia-smi", ("ecc",), Output(text))
    assert excerpt(evidence) == [
        "<dram_uncorrectable>3</dram_uncorrectable>",
        "<gpu_recovery_action>Reset</gpu_recovery_action>",
    ]
    assert excerpt(replace(evidence, probe="one that is gone")) == []
