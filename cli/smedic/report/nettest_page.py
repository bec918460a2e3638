"""A network test as a web page, which draws the pairs by switch."""

from collections.abc import Mapping
from dataclasses import dataclass

from smedic.model.findings import Status
from smedic.model.results import Report
from smedic.nettest.model import Grade, Judgement, Outcome
from smedic.nettest.paths import figures, setting, symptom
from smedic.report import terminal
from smedic.report.nettest import brief, medians
from smedic.report.pages import render
from smedic.util.grouping import grouped
from smedic.util.nodesets import natural

MOST_DRAWN_NODES = 48
"""With more nodes, the rows and columns of the matrix are switches."""
NO_SWITCH = "no switch"


@dataclass(frozen=True)
class MatrixCell:
    """The tests between a row and a column."""

    kind: str
    text: str
    title: str


@dataclass(frozen=True)
class Matrix:
    bands: Mapping[str, list[str]]
    """The rows, under the headings that group them. The columns are the same."""
    cells: Mapping[tuple[str, str], MatrixCell]
    is_of_nodes: bool


def as_html(report: Report, judgement: Judgement) -> str:
    culprits = [node.name for node in report.nodes if node.status is Status.FAIL]
    return render(
        "nettest.html",
        {},
        tally=terminal.tally(report, "node"),
        culprits=culprits,
        rows=[row for row in terminal.rows(brief(report), verbose=False) if row.message or row.outcome],
        judgement=judgement,
        medians=medians(judgement),
        matrix=_matrix(judgement, set(culprits)),
    )


def _matrix(judgement: Judgement, culprits: set[str]) -> Matrix:
    members = sorted(judgement.members, key=lambda member: natural(member.switch or ""))
    grades = [one for one in judgement.grades if len(one.nodes) <= 2]
    if len(members) <= MOST_DRAWN_NODES:
        bands = grouped((member.switch or "", member.name) for member in members)
        cells = {(one.nodes[0], one.nodes[-1]): _of_nodes(one) for one in grades}
    else:
        if any(member.switch for member in members):
            row_of = {member.name: member.switch or NO_SWITCH for member in members}
        else:
            row_of = _runs_of_names([member.name for member in members])
        bands = {"": list(dict.fromkeys(row_of.values()))}
        # A culprit would colour every switch that it was tested with.
        pairs = (one for one in grades if len(one.nodes) == 2 and culprits.isdisjoint(one.nodes))
        between = grouped((tuple(sorted(row_of[name] for name in one.nodes)), one) for one in pairs)
        cells = {(a, b): _of_switches(a, b, found) for (a, b), found in between.items()}
    mirrored = {(b, a): cell for (a, b), cell in cells.items()}
    return Matrix(bands, cells | mirrored, len(members) <= MOST_DRAWN_NODES)


def _runs_of_names(names: list[str]) -> dict[str, str]:
    """Without a topology, a row is a run of neighbours, named by its first node."""
    length = -(-len(names) // MOST_DRAWN_NODES)
    return {name: f"from {names[place - place % length]}" for place, name in enumerate(names)}


def _of_nodes(one: Grade) -> MatrixCell:
    names = " - ".join(one.nodes)
    if one.outcome is Outcome.NOT_RUN:
        return MatrixCell("not-run", "?", f"{names}: {one.result.detail}")
    if one.result.busbw is None:
        return MatrixCell("failed", "x", f"{names}: {symptom(one)}")
    text = "ok" if one.share is None else f"{100 * one.share:.0f}"
    return MatrixCell("good" if one.is_good else "slow", text, f"{names}: {setting(one)}: {figures(one)}")


def _of_switches(a: str, b: str, pairs: list[Grade]) -> MatrixCell:
    bad, ran = sum(one.is_bad for one in pairs), sum(one.outcome is not Outcome.NOT_RUN for one in pairs)
    title = f"{a} - {b}: {bad} of {ran} pairs are bad"
    if not bad:
        return MatrixCell("good" if ran else "not-run", "", title)
    return MatrixCell("failed" if 2 * bad > ran else "slow", str(bad), title)
