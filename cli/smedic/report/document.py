"""Output for programs: `--json` and `--nagios`. Keys may be added to schema 1; none goes or changes its meaning."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from smedic.model.findings import Finding, Status, worst
from smedic.model.records import THIS_HOST
from smedic.model.results import NodeResult, Report
from smedic.util.nodesets import fold
from smedic.util.packed import batches
from smedic.util.words import one_line

SCHEMA = 1
_NAGIOS_WORDS = {0: "OK", 1: "WARNING", 2: "CRITICAL", 3: "UNKNOWN"}
_NAGIOS_ORDER = (Status.FAIL, Status.UNKNOWN, Status.WARN, Status.PASS)


def dump(**keys: object) -> str:
    return "".join(dump_in_parts(**keys))


def dump_in_parts(**keys: object) -> Iterator[str]:
    """A value that is an iterator becomes a list, of which only a few items are in memory at a time."""
    yield f'{{"schema": {SCHEMA}'
    for key, value in keys.items():
        yield f", {json.dumps(key)}: "
        if isinstance(value, Iterator):
            yield "["
            for n, batch in enumerate(batches(value)):
                yield (", " if n else "") + json.dumps(batch)[1:-1]
            yield "]"
        else:
            yield json.dumps(value)
    yield "}"


def as_json(report: Report, status: Status, only: Report | None = None, **more: object) -> str:
    """A sweep's JSON. With `only`, it lists that part of the report, and still counts the whole."""
    shown = only or report
    counts = Counter(node.status for node in report.nodes)
    return dump(
        status=status,
        counts={status: counts[status] for status in Status},
        seconds=None if report.seconds is None else round(report.seconds, 3),
        nodes=[_node(node) for node in shown.nodes],
        incidents=[asdict(incident) for incident in shown.incidents],
        this_host=[finding_keys(finding) for finding in shown.this_host],
        **more,
    )


def _node(node: NodeResult) -> dict[str, Any]:
    findings = [finding_keys(finding, silenced=finding in node.silenced) for finding in node.findings]
    document: dict[str, Any] = {"name": node.name, "status": node.status, "findings": findings}
    if node.action:
        document |= {"held_by": node.held_by, "action": asdict(node.action), "remark": node.remark}
    return document


def finding_keys(finding: Finding, *, silenced: bool = False) -> dict[str, Any]:
    keys = {key: getattr(finding, key) for key in ("check", "code", "status", "gpu", "remedy", "message")}
    return keys | {"silenced": silenced}


def stamp(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(at).astimezone().isoformat(timespec="seconds")


def nagios_line(
    statuses: Iterable[tuple[str, Status]],
    held: int,
    doubt: str | None = None,
    more: Sequence[tuple[str, list[str]]] = (),
) -> tuple[str, int]:
    """A Nagios plug-in's line and exit code. A `doubt` makes the result no better than unknown.

    `more` has further groups of nodes to name and count, each with its word.
    """
    names = defaultdict(list)
    for name, status in statuses:
        names[status].append(name)
    code = worst([*names, Status.UNKNOWN if doubt else Status.PASS]).exit_code
    parts = [f"{THIS_HOST} {status}" for status in _NAGIOS_ORDER[:3] if THIS_HOST in names[status]]
    nodes = {status: [name for name in names[status] if name != THIS_HOST] for status in _NAGIOS_ORDER}
    parts += [
        f"{len(found)} {status}" + ("" if status is Status.PASS else f" ({one_line(fold(found), 80)})")
        for status, found in nodes.items()
        if found
    ]
    figures = " ".join([*(f"{status}={len(found)}" for status, found in nodes.items()), f"held={held}"])
    text = nagios_text("; ".join(filter(None, [doubt, ", ".join(parts)])) or "no node", code)
    for word, found in more:
        figures += f" {word}={len(found)}"
        if found:
            text += f"; {word}: {one_line(fold(found), 80)}"
    return f"{text} | {figures}", code


def nagios_text(message: str, code: int = Status.UNKNOWN.exit_code) -> str:
    return f"SMEDIC {_NAGIOS_WORDS[code]} - {one_line(message, 500).replace('|', '/')}"
