import json
from dataclasses import replace

import pytest

from made_up import DOUBLE_BIT, HEALTHY, HELD_FOR_ECC
from smedic.model.findings import Status
from smedic.model.results import Action, Incident, Kind, NodeResult, Report
from smedic.report.document import as_json


def test_schema_1_has_these_keys_and_values():
    action = Action(Kind.DRAIN, "ecc/uncorrectable fails", HELD_FOR_ECC, True, waits_for="job 812 ends in 2h10m")
    report = Report(
        (NodeResult("gpu03", (DOUBLE_BIT,), action),), (Incident("gpu", "lost", ("a", "b"), 3),), (HEALTHY,), 1.23456
    )
    finding = {
        "check": "ecc",
        "code": "uncorrectable",
        "status": "fail",
        "gpu": 2,
        "remedy": "reset",
        "silenced": False,
    }
    assert json.loads(as_json(report, report.status)) == {
        "schema": 1,
        "status": "fail",
        "counts": {"skip": 0, "pass": 0, "warn": 0, "unknown": 0, "fail": 1},
        "seconds": 1.235,
        "nodes": [
            {
                "name": "gpu03",
                "status": "fail",
                "findings": [finding | {"message": "GPU 2 has 3 double-bit errors"}],
                "held_by": None,
                "remark": None,
                "action": {
                    "kind": "drain",
                    "why": "ecc/uncorrectable fails",
                    "reason": HELD_FOR_ECC,
                    "applied": True,
                    "withheld": None,
                    "waits_for": "job 812 ends in 2h10m",
                },
            }
        ],
        "incidents": [{"check": "gpu", "code": "lost", "nodes": ["a", "b"], "out_of": 3}],
        "this_host": [
            {"check": "ecc", "code": "ok", "status": "pass", "gpu": None, "remedy": None, "message": "nothing wrong"}
            | {"silenced": False}
        ],
    }


def test_a_file_has_no_action_and_its_name_stays_text():
    name = 'a"\n\x1b[2J\x9b.xml'
    text = as_json(Report((NodeResult(name, ()),)), Status.SKIP)
    assert text.isprintable()
    assert json.loads(text)["nodes"] == [{"name": name, "status": "skip", "findings": []}]


@pytest.mark.parametrize(
    ("statuses", "worst", "exit_code"),
    [
        ([], "skip", 0),
        (["skip", "pass"], "pass", 0),
        (["pass", "warn"], "warn", 1),
        (["unknown", "warn", "pass"], "unknown", 3),
        (["unknown", "fail"], "fail", 2),
    ],
)
def test_a_run_takes_its_worst_status(statuses, worst, exit_code):
    report = Report(tuple(NodeResult(status, (replace(HEALTHY, status=Status(status)),)) for status in statuses))
    assert (report.status, report.status.exit_code) == (worst, exit_code)
