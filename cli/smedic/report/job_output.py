"""The errors in a job's output, for the terminal and as JSON."""

from collections.abc import Iterator
from typing import Any

from smedic.forensics.output_clues import Clue, OutputFindings
from smedic.parsers.job_output import Symptom
from smedic.report.screen import Cell, HostList, Line, at_most, columns, section
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold
from smedic.util.words import listed, one_line

MOST_ROWS, MOST_ERRORS = 8, 1000
_WORDS = {
    Symptom.NODE_FAILED: "failed",
    Symptom.ADAPTER_EVENT: "adapter error",
    Symptom.PEER_LOST: "failed transfer",
    Symptom.PEER_CLOSED: "peer closed",
    Symptom.NEVER_JOINED: "did not join",
    Symptom.TIMED_OUT: "waited",
    Symptom.NCCL_ERROR: "noticed an error",
    Symptom.EXCEPTION: "raised an error",
    Symptom.TASK_ENDED: "ended",
}


def lines(found: OutputFindings) -> Iterator[Line]:
    """One row for each kind of error, with the first line that shows it."""
    if not found.paths:
        return
    title = f"The job's output, at the end of {' and '.join(one_line(path, 200) for path in found.paths)}"
    yield from section(title, [(found.summary or "It has no error of NCCL, PyTorch or srun.",)])
    alike = grouped(((clue.error.symptom, clue.peer), clue) for clue in found.clues if clue.error.symptom in _WORDS)
    yield from columns(at_most(MOST_ROWS, [*map(_row, alike.values())]))


def _row(clues: list[Clue]) -> tuple[Cell, ...]:
    first, ranks = clues[0], {clue.error.rank for clue in clues if clue.error.rank is not None}
    return (
        HostList(fold({clue.node for clue in clues if clue.node})),
        one_line(listed("rank", ranks), 28) if ranks else "",
        _WORDS[first.error.symptom] + (f": {first.peer}" if first.peer else ""),
        one_line(first.error.line, 200),
    )


def keys(found: OutputFindings) -> dict[str, Any] | None:
    if not found.paths:
        return None
    return {
        "paths": found.paths,
        "message": found.summary,
        "node": found.lead.node if found.lead else None,
        "gpu": found.lead.gpu if found.lead else None,
        "errors": [
            {
                "kind": clue.error.symptom,
                "node": clue.node,
                "rank": clue.error.rank,
                "peer": clue.peer,
                "adapter": clue.error.adapter,
                "text": one_line(clue.error.line, 500),
            }
            for clue in found.clues[:MOST_ERRORS]
        ],
    }
