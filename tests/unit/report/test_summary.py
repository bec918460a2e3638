import pytest

from here import smedic
from made_up import DOUBLE_BIT, HEALTHY, NO_ANSWER
from smedic.model.findings import Finding, Status
from smedic.model.results import Action, Incident, Kind, NodeResult, Report, Withheld
from smedic.report import terminal

NOTHING = Action(Kind.NONE, "")
WOULD_DRAIN = NodeResult("gpu01", (DOUBLE_BIT,), Action(Kind.DRAIN, ""))
DRAINED = NodeResult("gpu02", (DOUBLE_BIT,), Action(Kind.DRAIN, "", applied=True))
AT_THE_LIMIT = NodeResult("gpu03", (DOUBLE_BIT,), Action(Kind.NONE, "", withheld=Withheld.LIMIT))
WRITE_FAILED = NodeResult("gpu04", (DOUBLE_BIT,), Action(Kind.DRAIN, "", withheld=Withheld.ERROR))
UNCONFIRMED = NodeResult("gpu05", (DOUBLE_BIT,), Action(Kind.DRAIN, "", applied=True, withheld=Withheld.ERROR))
HEALED = NodeResult("gpu06", (HEALTHY,), NOTHING, "smedic")
ALICES = NodeResult("gpu07", (HEALTHY,), NOTHING, "alice")
SILENT = NodeResult("gpu08", (NO_ANSWER,), NOTHING)


@pytest.mark.parametrize(
    ("nodes", "typed", "step"),
    [
        ((WOULD_DRAIN, AT_THE_LIMIT), "smedic sweep -p gpu", "smedic sweep -p gpu --apply"),
        ((DRAINED, AT_THE_LIMIT), "smedic sweep --apply", "smedic sweep --apply --ignore-limits  # to drain the rest"),
        ((AT_THE_LIMIT,), "smedic sweep", "smedic sweep --apply --ignore-limits  # to drain the rest"),
        ((HEALED, SILENT, DRAINED), "smedic sweep --apply", "smedic node gpu02"),
        ((HEALED, SILENT), "smedic sweep", "smedic node gpu08"),
        ((ALICES, HEALED), "smedic sweep", "smedic node gpu06"),
        ((ALICES,), "smedic sweep --apply", None),
    ],
)
def test_the_next_command_is_the_most_pressing_one(nodes, typed, step):
    assert terminal.next_command(Report(nodes), typed) == step


def test_incidents_and_failing_nodes_left_in_service_raise_an_alarm():
    incident = Incident("gpu", "lost", tuple(f"gpu0{n}" for n in range(5)), 8)
    assert list(terminal.alarms(Report((DRAINED, AT_THE_LIMIT, WRITE_FAILED, UNCONFIRMED), (incident,)))) == [
        "INCIDENT: gpu/lost fails on 5 of 8 nodes. That points to a common cause, so smedic drains none of them.",
        "WITHHELD: 2 failing nodes left in service: gpu[03-04]",
    ]


def test_only_checks_skipped_for_want_of_a_tool_are_named():
    no_tool = Finding(Status.SKIP, "tool-missing", "dcgmi is not installed", check="dcgm")
    no_switch = Finding(Status.SKIP, "no-fabric", "no NVSwitch", check="fabric")
    report = Report(tuple(NodeResult(name, (no_tool, no_switch)) for name in ("gpu01", "gpu02")))
    assert list(terminal.missing_tools(report)) == ["Skipped dcgm on gpu[01-02]: dcgmi is not installed."]


@pytest.mark.parametrize(
    ("nodes", "line"),
    [((), "No node matches."), ((SILENT,), "1 node: 1 unknown."), ((DRAINED, HEALED), "2 nodes: 1 pass, 1 fail.")],
)
def test_the_tally_leaves_out_what_did_not_occur(nodes, line):
    assert terminal.tally(Report(nodes), "node") == line


def test_a_sweep_suggests_smedic_node_only_for_a_host_that_it_has_recorded(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("ssh: {sudo: false}\ndefault_checks: [mine]\nchecks: {mine: {command: 'false'}}")
    sweep = ("sweep", "--transport", "local", "--config", config)
    assert smedic(*sweep).stdout.endswith("1 warn.\n")
    _, command = smedic(*sweep, "--quiet").stdout.split("Next: smedic ")
    assert smedic(*command.split()).returncode == 0
