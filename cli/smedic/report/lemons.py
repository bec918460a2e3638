"""`smedic lemons` for the terminal and as JSON."""

import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from smedic.forensics.episodes import Episode
from smedic.forensics.lemons import FaultRecord, Lemons, LoggedFault
from smedic.report.document import dump, stamp
from smedic.report.screen import Cell, Line, columns, plain, with_next
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold, natural
from smedic.util.words import count, moment, one_line


def lines(found: Lemons, *, everyone: bool) -> Iterator[Line]:
    rows: list[tuple[Cell, ...]] = []
    for record in (record for record in found.records if everyone or record.is_lemon):
        first, *rest = reasons(record)
        name = plain(record.node or f"GPU {record.serial}", "bold red" if record.is_lemon else "bold")
        rows += [(name, f"score {record.score}", first), *(("", "", reason) for reason in rest)]
    if rows:
        yield from columns(rows, indent=0)
        yield Text()
    yield from (plain(f"Missing: {line}.", "yellow") for line in found.missing)

    worst = [record.node for record in found.records if record.is_lemon and record.node]
    summary = f"{count(len(worst), 'lemon') if worst else 'No lemon'} among {count(found.nodes, 'node')}"
    summary += f", from {count(found.jobs, 'job')} since {moment(found.since)}."
    if not everyone and (others := sum(not record.is_lemon for record in found.records)):
        summary += f" --all shows {others} more with a record."
    step = shlex.join(["smedic", "history", worst[0], "--since", moment(found.since)]) if worst else None
    yield with_next(plain(summary), step)


def reasons(record: FaultRecord) -> Iterator[str]:
    if record.drains:
        causes = Counter(one_line(drain.cause or "", 60) for drain in record.drains).most_common()
        named = [cause if n == 1 else f"{n} for {cause}" for cause, n in causes[:4]]
        if len(causes) > 4:
            named.append("others")
        yield f"{count(len(record.drains), 'drain')}, the last on {moment(record.drains[-1].start)}: {', '.join(named)}"
    if record.xids:
        yield f"{count(len(record.xids), 'distinct Xid')}: {', '.join(record.xids)}"
    if record.repairs:
        replaced = f", {count(len(record.replacements), 'GPU')} replaced" if record.replacements else ""
        yield f"{count(record.repairs, 'repair')}{replaced}"
    if (jobs := record.jobs) and jobs.failed > jobs.expected:
        remark = "more than chance explains" if jobs.surprise else "which may be chance"
        yield f"{jobs.failed} of {count(jobs.ran, 'job')} failed where {jobs.expected:.1f} were expected, {remark}"
    for gpu in _gpus(record):
        where = f"serial {gpu['serial']}" if gpu["index"] is None else f"GPU {gpu['index']}, serial {gpu['serial']}"
        faults = [f"Xid {xid}" for xid in gpu["xids"]]
        if gpu["drains"]:
            faults.insert(0, count(gpu["drains"], "drain"))
        line = f"{where}: {', '.join(faults)}"
        if gpu["was_in"]:
            line += f"; it was in {fold(gpu['was_in'])}"
        yield line if record.node else f"{line}, and no node has it now"


def _gpus(record: FaultRecord) -> list[dict[str, Any]]:
    """List the drains and Xids of each GPU in the record, starting with the GPU that has most."""
    both: list[Episode | LoggedFault] = [*record.drains, *record.logged]
    faults_by_serial = grouped((fault.serial, fault) for fault in both if fault.serial)
    return [
        {
            "serial": serial,
            "index": next((card.index for card in record.cards if card.serial == serial), None),
            "drains": sum(isinstance(fault, Episode) for fault in own),
            "xids": sorted({one.code for one in own if isinstance(one, LoggedFault)}, key=natural),
            "was_in": sorted({fault.node for fault in own} - {record.node}),
        }
        for serial, own in sorted(faults_by_serial.items(), key=lambda item: -len(item[1]))
    ]


def as_json(found: Lemons, *, everyone: bool) -> str:
    shown = [record for record in found.records if everyone or record.is_lemon]
    return dump(
        since=stamp(found.since),
        nodes=[{"name": record.node, **_keys(record)} for record in shown if record.node],
        removed_gpus=[{"serial": record.serial, **_keys(record)} for record in shown if not record.node],
        missing=found.missing,
    )


def _keys(record: FaultRecord) -> dict[str, Any]:
    jobs = None
    if one := record.jobs:
        jobs = {"ran": one.ran, "failed": one.failed, "expected": round(one.expected, 1), "excess": bool(one.surprise)}
    return {
        "lemon": record.is_lemon,
        "score": record.score,
        "drains": len(record.drains),
        "xids": record.xids,
        "repairs": record.repairs,
        "jobs": jobs,
        "gpus": _gpus(record),
        "reasons": list(reasons(record)),
    }
