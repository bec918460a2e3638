"""A sweep's report for people: its rows, the lines that follow them, and the part of it that `--quiet` prints.

The commands that check or change nodes share it.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from rich.text import Text

from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.model.findings import RESERVED, TOOL_MISSING, Finding, Status
from smedic.model.records import THIS_HOST
from smedic.model.results import Action, Kind, NodeResult, Report, Withheld
from smedic.policy.holds import SMEDIC
from smedic.report.screen import (
    STYLES,
    HostList,
    Line,
    aligned,
    column_width,
    emit,
    plain,
    terminal_width,
    unwrapped,
    with_next,
)
from smedic.slurm.cluster import Cluster
from smedic.status.groups import group_findings
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold, natural
from smedic.util.words import count

WIDEST_CELLS = (7, 32, 26, 56)
"""A longer cell sticks out, so that one long message does not push every line's outcome to the right."""
WIDEST_WHEN_NARROW = (7, 20, 20)


@dataclass(frozen=True)
class Row:
    status: Status | None
    """None for a node that was not checked."""
    nodes: str
    checks: str
    message: str
    outcome: str
    is_withheld: bool


def show(
    report: Report,
    *,
    verbose: bool = False,
    noun: str | None = None,
    step: str | None = None,
    only: Report | None = None,
    impact: str | None = None,
) -> None:
    """Print the report, or `only` a part. With a `noun` for what was checked, counts and the next `step` follow."""
    shown = only or report
    notes = [plain(line, "bold red") for line in alarms(shown)]
    notes += [plain(line) for line in (*missing_tools(shown), *losses(shown), impact) if line]
    if noun:
        notes.append(with_next(Text(tally(report, noun)), step))
    if notes and report.nodes:
        notes.insert(0, Text())
    emit([*_table(rows(shown, verbose=verbose)), *notes])


def _table(table: list[Row]) -> list[Line]:
    """A terminal that is too narrow gets each outcome under its message."""
    cells = [_cells(row) for row in table]
    widths = _widths(cells, WIDEST_CELLS)
    lines = [line for *first, last in cells for line in aligned(first, last, widths)]
    if not (width := terminal_width()) or all(unwrapped(line).cell_len <= width for line in lines):
        return lines
    widths, lines = _widths(cells, WIDEST_WHEN_NARROW), []
    for *first, message, outcome in cells:
        lines += aligned(first, message or outcome, widths)
        if message and outcome:
            lines += aligned([Text() for _ in first], Text("-> ") + outcome, widths)
    return lines


def _cells(row: Row) -> list[Text]:
    return [
        Text(row.status.upper(), STYLES[row.status]) if row.status else Text(),
        HostList(row.nodes),
        plain(row.checks),
        plain(row.message),
        plain(row.outcome, "bold red" if row.is_withheld else ""),
    ]


def _widths(cells: list[list[Text]], limits: tuple[int, ...]) -> list[int]:
    # A cell that ends its line, as the range of healthy nodes does, need not fit its column.
    return [column_width((row[n] for row in cells if any(row[n + 1 :])), limit) for n, limit in enumerate(limits)]


def rows(report: Report, *, verbose: bool) -> list[Row]:
    """The rows of a report: problems first, and nodes with the same row folded into a range."""
    names: dict[tuple[Status | None, str, str, str, bool], list[str]] = defaultdict(list)
    for node in sorted(report.nodes, key=lambda node: natural(node.name)):
        for n, (status, checks, message) in enumerate(_lines(node, verbose=verbose)):
            is_withheld = n == 0 and bool(node.action and node.action.withheld not in (None, Withheld.SILENCED))
            ending = "" if n else "; ".join(filter(None, [outcome(node), node.remark]))
            names[status, checks, message, ending, is_withheld].append(node.name)
    folded = [Row(line[0], fold(nodes), *line[1:]) for line, nodes in names.items()]
    folded += [Row(f.status, THIS_HOST, f.check, f.message, "", False) for f in report.this_host]
    return sorted(folded, key=lambda row: (-row.status.rank if row.status else 1, not row.is_withheld))


def _lines(node: NodeResult, *, verbose: bool) -> list[tuple[Status | None, str, str]]:
    if not node.findings:
        return [(None, "", "")]
    shown = [f for f in node.findings if verbose or f.status.rank > Status.PASS.rank or node.status is Status.SKIP]
    if node.status is Status.FAIL and not verbose:
        # A broken driver blinds the other checks too, which is no news.
        shown = [finding for finding in shown if finding.status is not Status.UNKNOWN or finding.is_unreachable]
    if all(finding.is_reserved for finding in node.findings):
        return [(Status.SKIP, "", node.findings[0].message)]
    merged, hidden = list(_with_gpu_ranges(shown)), {(finding.label, finding.status) for finding in node.silenced}
    silenced = [finding for finding in merged if (finding.label, finding.status) in hidden]
    return [
        (group.first.status, group.checks, f"{group.message} (silenced)" if group.first in silenced else group.message)
        for group in group_findings(merged, silenced, merge_hangs=not verbose)
    ] or [(node.status, "", "")]


def _with_gpu_ranges(findings: list[Finding]) -> Iterator[Finding]:
    """Merge the findings that differ only in their GPU."""
    for same in grouped(((one.label, one.status, one.said_of("GPU")), one) for one in findings).values():
        gpus = fold(f"n{finding.gpu}" for finding in same).removeprefix("n")
        yield replace(same[0], message=same[0].said_of(f"GPU {gpus}"))


def outcome(node: NodeResult) -> str:
    """What was done with the node, or would be, in words."""
    action = node.action
    if action is None:
        return ""
    if action.withheld not in (None, Withheld.SILENCED):
        return f"{_failure_word(action, held=bool(node.held_by))}: {action.why}"
    if action.kind is Kind.NONE and {finding.code for finding in node.findings} == {RESERVED}:
        return ""
    if action.kind is Kind.RESUME:
        return f"{'resumed' if action.applied else 'would resume'}; {action.why}"
    if action.kind is Kind.DRAIN:
        if not action.applied:
            return "would update the reason" if node.held_by and node.findings else "would drain"
        done = f"draining: {action.waits_for}" if action.waits_for else "drained"
        return f"{done}; {action.why}" if node.held_by else done
    if node.held_by == SMEDIC or not node.findings:
        return action.why
    if node.held_by or node.status is Status.FAIL:
        return f"left alone: {action.why}"
    return "left alone" if node.status is Status.UNKNOWN else ""


def _failure_word(action: Action, *, held: bool) -> str:
    if action.withheld is Withheld.REFUSED:
        return "REFUSED"
    if action.applied:
        return "NOT CONFIRMED"
    if action.kind is Kind.RESUME:
        return "NOT RESUMED"
    if held and action.withheld is Withheld.OVERTAKEN:
        return "OVERTAKEN"
    return "REASON NOT CHANGED" if held else "NOT DRAINED"


def alarms(report: Report) -> Iterator[str]:
    for incident in report.incidents:
        yield (
            f"INCIDENT: {incident.label} fails on {len(incident.nodes)} of {incident.out_of} nodes. "
            "That points to a common cause, so smedic drains none of them."
        )
    left = [
        node.name
        for node in report.nodes
        if node.action and node.action.withheld not in (None, Withheld.SILENCED) and not node.action.applied
        if node.status is Status.FAIL and not node.held_by
    ]
    if left:
        yield f"WITHHELD: {count(len(left), 'failing node')} left in service: {fold(left)}"


def losses(report: Report) -> Iterator[str]:
    if names := [node.name for node in report.nodes if any(f.is_a_loss and f.remedy for f in node.findings)]:
        yield f"If the hardware was changed on purpose: smedic accept {shlex.quote(fold(names))}"


def newly_drained(report: Report) -> list[str]:
    """The nodes in service that were drained, or that `--apply` would drain."""
    actions = ((node.name, node.action) for node in report.nodes if node.action and not node.held_by)
    return [name for name, action in actions if action.kind is Kind.DRAIN and not action.withheld]


def missing_tools(report: Report) -> Iterator[str]:
    nodes = defaultdict(list)
    for node in report.nodes:
        for finding in node.findings:
            if finding.status is Status.SKIP and finding.code == TOOL_MISSING:
                nodes[finding.check, finding.message].append(node.name)
    for (check, message), names in nodes.items():
        yield f"Skipped {check} on {fold(names)}: {message}."


def tally(report: Report, noun: str) -> str:
    counts = Counter(node.status for node in report.nodes)
    order = (Status.PASS, Status.WARN, Status.FAIL, Status.UNKNOWN, Status.SKIP)
    parts = ", ".join(f"{counts[status]} {status}" for status in order if counts[status])
    duration = "" if report.seconds is None else f" in {report.seconds:.1f} s"
    return f"{count(len(report.nodes), noun)}{duration}: {parts}." if parts else "No node matches."


def unrecorded_hosts(report: Report, cluster: Cluster, context: Context) -> set[str]:
    """The hosts that neither Slurm nor the history knows, so that `smedic node` cannot show them."""
    if outside := {node.name for node in report.nodes if node.name not in cluster.nodes}:
        outside -= Transaction.read(context, cluster).state.records.keys()
    return outside


def next_command(report: Report, command: str, unrecorded: Collection[str] = ()) -> str | None:
    """The most pressing command after a sweep. `command` is the sweep as it was typed."""
    actions = {node: node.action for node in report.nodes if node.action}
    if any(action.kind is not Kind.NONE and not (action.applied or action.withheld) for action in actions.values()):
        return f"{command} --apply"
    if any(action.withheld is Withheld.LIMIT for action in actions.values()):
        apply = "" if "--apply" in command.split() else " --apply"
        return f"{command}{apply} --ignore-limits  # to drain the rest"
    notable = [node for node in actions if node.status.rank > Status.PASS.rank or node.held_by == SMEDIC]
    notable = [node for node in notable if node.name not in unrecorded]
    most_severe = max(notable, key=lambda node: max((f.gravity for f in node.findings), default=(0, 0)), default=None)
    return f"smedic node {most_severe.name}" if most_severe else None
