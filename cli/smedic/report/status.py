"""`smedic status` for the terminal, for Nagios and as JSON."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from rich.text import Text

from smedic.model.cases import Case
from smedic.model.findings import Status, worst
from smedic.report import events
from smedic.report.document import dump_in_parts, nagios_line, stamp
from smedic.report.events import HistoryLine
from smedic.report.manual import control_keys
from smedic.report.node import case_keys, hung_job_keys, view_keys
from smedic.report.screen import Cell, HostList, Line, columns, emit, plain, section, terminal_width, with_next
from smedic.status.overview import SECTIONS, Overview, Remark
from smedic.status.presence import is_attended
from smedic.status.shift import Shift, subject_of_case
from smedic.status.views import Condition, View
from smedic.util.nodesets import expand, fold
from smedic.util.words import age, count, moment

MARKS = {
    Condition.PASS: (".", "green", "pass"),
    Condition.WARN: ("w", "bold yellow", "warn"),
    Condition.UNKNOWN: ("?", "bold magenta", "unknown"),
    Condition.FAIL: ("F", "bold reverse red", "failing in service"),
    Condition.OURS: ("D", "bold red", "held by smedic"),
    Condition.THEIRS: ("h", "bold blue", "held by others"),
    Condition.OFF: ("_", "dim", "off"),
    Condition.UNCHECKED: ("-", "dim", "not checked"),
}
MOST_SWITCHES = 12
"""With more switches, those whose nodes all pass share a line."""


def show(overview: Overview, shift: Shift | None = None) -> None:
    emit(_lines(overview, shift))


def _lines(overview: Overview, shift: Shift | None) -> Iterator[Line]:
    yield from _map(overview)
    for title, entries in overview.by_node().items():
        yield from section(title, [row for nodes, remarks in entries for row in _rows(nodes, remarks, overview.now)])
    if shift:
        yield from _shift(shift)
    yield Text()
    yield from (plain(warning, "bold yellow") for warning in overview.warnings)
    if overview.nodes:
        yield Text(overview.headline)
    yield with_next(Text(f"{overview.freshness}.", "bold red" if overview.overdue else ""), overview.next_command)


def _rows(nodes: str, remarks: list[Remark], now: float) -> Iterator[tuple[Cell, ...]]:
    for n, remark in enumerate(remarks):
        since = age(now - remark.since) if remark.since else ""
        who = remark.who if remark.since else None  # Otherwise it is the holder, whom the first line names.
        text = plain(remark.text, "bold red" if remark.is_urgent else "")
        yield "" if n else HostList(nodes), since, who or "", text


def _shift(shift: Shift) -> Iterator[Line]:
    lines = [HistoryLine(case.opened, case.node, "opened", None, subject_of_case(case)) for case in shift.opened]
    lines += events.lines_of(shift.main_events)
    for one in shift.closed:
        case, at = one.case, one.case.closed or 0
        text = f"{subject_of_case(case)}; {one.description}; it lasted {age(at - case.opened)}"
        if case.ticket:
            text += f"; ticket {case.ticket}"
        lines.append(HistoryLine(at, case.node, "closed", None, text))
    title = f"Since {moment(shift.since)}: {count(len(shift.opened), 'case')} opened, {len(shift.closed)} closed"
    yield from (Text(), Text(title, "bold"))
    if shift.recorded_from:
        yield Text(f"  The history goes back only to {moment(shift.recorded_from)}.")
    yield from columns(events.rows(sorted(lines, key=lambda line: line.at)))


def _map(overview: Overview) -> Iterator[Line]:
    switches = overview.by_switch()
    well = [name for name, views in switches.items() if all(view.condition is Condition.PASS for view in views)]
    rows: list[tuple[Cell, Cell, Cell]] = []
    if well and len(switches) > MOST_SWITCHES:
        rows.append((HostList(fold(well), ""), "", f"all {sum(len(switches.pop(name)) for name in well)} nodes pass"))
    rows += [(name, HostList(fold(view.name for view in views), ""), _marks(views)) for name, views in switches.items()]
    yield from columns(rows, indent=0)
    legend = [
        Text(mark, style) + Text(f" {number} {words}")
        for condition, (mark, style, words) in MARKS.items()
        if (number := overview.counts[condition])
    ]
    width, whole = terminal_width(), Text("   ").join(legend)
    if width and whole.cell_len > width:
        yield from columns(list(zip_longest(legend[::2], legend[1::2], fillvalue=Text())), indent=0)
    else:
        yield whole


def _marks(views: list[View]) -> Text:
    """One mark for each node, in the order of their host list and in groups of eight."""
    by_name, line = {view.name: view for view in views}, Text()
    for n, name in enumerate(expand(fold(by_name))):
        if n and n % 8 == 0:
            line.append(" ")
        line.append(*MARKS[by_name[name].condition][:2])
    return line


def for_nagios(overview: Overview) -> tuple[str, int]:
    """The line and the exit code."""
    statuses = {view.name: view.status for view in overview.views if view.record.current}
    waiting = (view for view in overview.views if view.needs_a_person or (view.hold and view.hold.is_slurms))
    at_least = [
        *((view, Status.WARN) for view in waiting),
        *((view, Status.WARN if is_attended(view) else Status.FAIL) for view in overview.down),
        *((view, Status.UNKNOWN) for view in overview.unchecked),
    ]
    for view, status in at_least:
        statuses[view.name] = worst([statuses.get(view.name, Status.PASS), status])
    doubt = next(iter(overview.troubles), overview.freshness if overview.overdue else None)
    more = [("down", [view.name for view in overview.down]), ("unchecked", [view.name for view in overview.unchecked])]
    return nagios_line(statuses.items(), sum(bool(view.hold) for view in overview.nodes), doubt, more)


def json_parts(overview: Overview, shift: Shift | None = None) -> Iterator[str]:
    views = [view for view in overview.views if view.node or view.problems]
    return dump_in_parts(
        last_sweep=stamp(overview.swept),
        overdue=overview.overdue,
        gpus=overview.gpus,
        gpus_out_of_service=overview.gpus_lost,
        nodes=(view_keys(view, overview.switch_of.get(view.name)) for view in views),
        cases=[_case_keys(case) for case in overview.cases],
        hung_jobs=[hung_job_keys(one) for one in overview.hung],
        pauses=[control_keys(pause) for pause in overview.controls.pauses],
        silences=[control_keys(silence) for silence in overview.controls.silences],
        sections={
            key: [
                {"nodes": nodes, "since": stamp(remark.since), "who": remark.who, "text": remark.text}
                for nodes, remark in overview.section(key)
            ]
            for key in SECTIONS
        },
        troubles=overview.troubles,
        shift=shift and _shift_keys(shift),
    )


def _shift_keys(shift: Shift) -> dict[str, Any]:
    return {
        "since": stamp(shift.since),
        "recorded_from": stamp(shift.recorded_from),
        "opened": [_case_keys(case) for case in shift.opened],
        "closed": [_case_keys(one.case) | {"ending": one.ending, "ended_by": one.who} for one in shift.closed],
        "events": [events.event_keys(event) for event in shift.events],
    }


def _case_keys(case: Case) -> dict[str, Any]:
    return {"node": case.node, **case_keys(case)}
