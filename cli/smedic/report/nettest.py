"""How `smedic nettest` and `smedic inspect` end: the nodes, the bad paths, and the culprits with their figures."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from rich.text import Text

from smedic.model.findings import Status
from smedic.model.results import NodeResult, Report
from smedic.nettest.model import NETTEST, Grade, Judgement
from smedic.nettest.paths import figures, setting
from smedic.report import document, terminal
from smedic.report.screen import Line, at_most, emit, plain, section, with_next
from smedic.util.grouping import grouped
from smedic.util.words import size

MOST_PATHS = 20
_SAID_OF_PATHS = f"{NETTEST}/path"


def show(report: Report, judgement: Judgement, *, verbose: bool = False, step: str | None = None) -> None:
    """Print the report, whose nodes have the judgement's findings, and any actions. `step` is the next command."""
    terminal.show(report, verbose=verbose, only=report if verbose else brief(report))
    emit([*_details(judgement), Text(), with_next(Text(terminal.tally(report, "node")), step)])


def as_json(report: Report, judgement: Judgement, status: Status | None = None) -> str:
    """A sweep's JSON, with the paths and every test's figures."""
    return document.as_json(
        report,
        status or report.status,
        paths=[{"nodes": path.nodes, "message": path.message, "switches": path.switches} for path in judgement.paths],
        notes=judgement.notes,
        tests=[_test(one) for one in judgement.grades],
    )


def _test(one: Grade) -> dict[str, object]:
    keys = {key: getattr(one.result, key) for key in ("test", "ranks", "size", "busbw")}
    return {"nodes": one.nodes, "outcome": one.outcome, **keys, "median": one.median, "repeated": one.is_repeated}


def brief(report: Report) -> Report:
    """Each path is listed once further down, so its ends fold into one row."""
    return replace(report, nodes=tuple(map(_without_partners, report.nodes)))


def _without_partners(node: NodeResult) -> NodeResult:
    message = "an end of a bad path, and good with others"
    findings = (replace(one, message=message) if one.label == _SAID_OF_PATHS else one for one in node.findings)
    return replace(node, findings=tuple(findings))


def _details(judgement: Judgement) -> Iterator[Line]:
    yield from section("Medians of the good results", medians(judgement))
    # The many paths of one bad switch come last, so that they do not crowd out the others.
    alike = Counter(path.switches for path in judgement.paths)
    paths = [(" - ".join(p.nodes), p.message) for p in sorted(judgement.paths, key=lambda path: alike[path.switches])]
    yield from section("Bad paths, for which no node is blamed", at_most(MOST_PATHS, paths))
    if judgement.notes:
        yield from (Text(), *map(plain, judgement.notes))
    culprits = [
        (
            plain(name, "bold red"),
            _figure("alone", judgement.alone.get(name)),
            _figure("best pair", judgement.paired.get(name)),
        )
        for name, findings in judgement.findings.items()
        if any(finding.status is Status.FAIL for finding in findings)
    ]
    yield from section("Culprits", culprits, "bold red")


def medians(judgement: Judgement) -> list[tuple[str, str, str]]:
    """For each set of like tests: what was run, its median, and its range."""
    good = (one for one in judgement.grades if one.is_good)
    sets = grouped(((len(o.nodes), setting(o), o.result.ranks, o.result.gpu_model, o.result.size), o) for o in good)
    rows = []
    for (_, name, ranks, model, largest), like in sorted(sets.items()):
        found = [one.result.busbw or 0 for one in like]
        spread = f", {min(found):.1f} to {max(found):.1f} in {len(found)} tests" if len(found) > 1 else ""
        rows.append((name, f"{median(found):.1f} GB/s", f"{ranks} x {model or 'GPU'} at {size(largest)}{spread}"))
    return rows


def _figure(where: str, one: Grade | None) -> str:
    if one is None:
        return ""
    return f"{where}: {one.outcome if one.result.busbw is None else figures(one)}"
