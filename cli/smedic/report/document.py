"""`--json`. Keys may be added to schema 1; none goes, and none changes its meaning."""

import json
from collections import Counter
from dataclasses import asdict
from typing import Any

from smedic.findings import Finding, Status
from smedic.results import NodeResult, Report

SCHEMA = 1


def as_json(report: Report, status: Status) -> str:
    counts = Counter(node.status for node in report.nodes)
    document = {
        "schema": SCHEMA,
        "status": status,
        "counts": {status: counts[status] for status in Status},
        "seconds": None if report.seconds is None else round(report.seconds, 3),
        "nodes": [_node(node) for node in report.nodes],
        "incidents": [_incident(**asdict(incident)) for incident in report.incidents],
        "this_host": [_finding(finding) for finding in report.this_host],
    }
    return json.dumps(document)


def _node(node: NodeResult) -> dict[str, Any]:
    document = {"name": node.name, "status": node.status, "findings": [_finding(f) for f in node.findings]}
    return document | ({"held_by": node.held_by, "action": asdict(node.action)} if node.action else {})


def _finding(finding: Finding) -> dict[str, Any]:
    return {key: getattr(finding, key) for key in ("check", "code", "status", "gpu", "remedy", "message")}


def _incident(label: str, nodes: tuple[str, ...], out_of: int) -> dict[str, Any]:
    check, _, code = label.partition("/")
    return {"check": check, "code": code, "nodes": nodes, "out_of": out_of}
