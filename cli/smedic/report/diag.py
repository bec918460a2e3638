"""What `smedic diag` shows while it runs, and at its end."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from rich.console import Console
from rich.live import Live
from rich.text import Text

from smedic.model.findings import DIAG, Status
from smedic.model.results import Kind, NodeResult, Report, Withheld
from smedic.repair.diag import Diag
from smedic.report import terminal
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold
from smedic.util.words import age, one_line

NONE_DUE = "No node is both due and free to be tested."


@contextmanager
def progress(run: Diag) -> Iterator[Callable[[], None]]:
    def watch() -> None:
        names = grouped((run.progress_of(name), name) for name in run.tests)
        stages = "; ".join(f"{fold(nodes)} {stage}" for stage, nodes in names.items())
        show_progress(f"Level {run.options.level}, {age(run.context.clock.now() - run.began)}", stages)

    with progress_line() as show_progress:
        yield watch


@contextmanager
def progress_line() -> Iterator[Callable[[str, str], None]]:
    """A title and stages on stderr: redrawn on a terminal, and else printed whenever the stages change."""
    live = Live(console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
    shown = ""

    def show_progress(title: str, stages: str) -> None:
        nonlocal shown
        line = one_line(f"{title}: {stages}", 10_000)
        # The terminal may have gone, and the nodes must still be given back.
        with suppress(OSError, SystemExit):
            if live.console.is_interactive:
                live.start()
                live.update(Text(line), refresh=True)
            elif stages != shown:
                print(line, file=sys.stderr, flush=True)
        shown = stages

    try:
        yield show_progress
    finally:
        with suppress(OSError):
            live.stop()


def status_of(report: Report, *, for_cron: bool) -> Status:
    if report.status is Status.SKIP:  # A runbook must not take a run that tested nothing for a success, but cron may.
        return Status.PASS if for_cron else Status.UNKNOWN
    return report.status


def has_news(report: Report) -> bool:
    """Whether cron should hear of it: something is wrong, or a node stays held."""
    actions = (node.action for node in report.nodes if node.action)
    stays_held = any(action.kind is Kind.DRAIN or action.withheld is Withheld.ERROR for action in actions)
    return stays_held or report.status not in (Status.PASS, Status.SKIP)


def show(report: Report, level: int, *, verbose: bool) -> None:
    def brief(node: NodeResult) -> NodeResult:
        return replace(node, findings=tuple(f for f in node.findings if verbose or f.check == DIAG or f.is_problem))

    shown = replace(report, nodes=tuple(map(brief, report.nodes)))
    terminal.show(report, verbose=True, noun="node", step=_next(report, level), only=shown)


def _next(report: Report, level: int) -> str | None:
    if failing := [node.name for node in report.nodes if node.status is Status.FAIL]:
        return f"smedic node {failing[0]}"
    limited = [node.name for node in report.nodes if node.action and node.action.withheld is Withheld.LIMIT]
    return f"smedic diag {shlex.quote(fold(limited))} --level {level} --ignore-limits" if limited else None
