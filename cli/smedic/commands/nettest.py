import shlex
import sys
from typing import Annotated

import typer

from smedic.commands import options
from smedic.context import Context
from smedic.control.due import due_nodes
from smedic.control.transaction import Transaction
from smedic.model.findings import Status
from smedic.model.results import Report
from smedic.nettest.model import NETTEST
from smedic.nettest.run import ROUNDS, Nettest, Stopped
from smedic.policy.due import Due, DueTest
from smedic.policy.nettest import BUSY, NettestOptions, why_not_take
from smedic.remote.targets import Targets
from smedic.remote.targets.select import select_to_work_on
from smedic.repair.runner import deferred_interrupt
from smedic.report import nettest as reporting
from smedic.report.diag import NONE_DUE, has_news, progress_line, status_of
from smedic.report.nettest_page import as_html
from smedic.report.pages import write_page
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.util.errors import INTERRUPTED
from smedic.util.nodesets import fold
from smedic.util.words import age


def nettest(
    targets: options.Nodes,
    context: options.NodesContext,
    due: options.DueOptions,
    wait: Annotated[bool, typer.Option("--wait", help="Reserve busy nodes, and test them once they are idle.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Also test nodes under someone else's hold.")] = False,
    ignore_limits: Annotated[
        bool, typer.Option("--ignore-limits", help="Drain every culprit, and await all busy nodes at once.")
    ] = False,
    json: options.Json = False,
    html: options.Html = None,
    verbose: options.Verbose = False,
) -> None:
    """Find the node or the path that makes jobs slow, with nccl-tests.

    It tests idle nodes alone and then in pairs, and drains those that are to blame. A single node gets idle partners,
    and one that is held for a network test returns if it passes. With --due the targets are all nodes by default, and
    cron hears only of problems.
    """
    options.one_of(due=bool(due), wait=wait)
    options.one_of(due=bool(due), force=force)
    options.one_of(json=json, html=str(html) == "-")
    nodes, cluster = select_to_work_on(targets, context, all_by_default=bool(due))
    asked = NettestOptions(context.user, wait, force, ignore_limits, bool(due), _excluded(targets, context, cluster))
    if due:
        nodes = _due(nodes, due, Transaction.read(context, cluster), asked)
    is_quiet = bool(due) and not verbose and not sys.stdout.isatty()
    run, interrupt = Nettest(context, [node.name for node in nodes], asked), deferred_interrupt()
    with progress_line() as show_progress:

        def watch() -> None:
            if interrupt.happened:
                raise Stopped("smedic was interrupted")
            if run.progress and not is_quiet:
                show_progress(f"Network test, {age(context.clock.now() - run.began)}", run.progress)

        report = run.complete(watch) if nodes else Report(())
    status = status_of(report, for_cron=bool(due))
    if json:
        print(reporting.as_json(report, run.judgement, status))
    elif not nodes and not is_quiet:
        print(NONE_DUE)
    elif nodes and str(html) != "-" and (not is_quiet or has_news(report)):
        reporting.show(report, run.judgement, verbose=verbose, step=_next(report))
    if html and nodes:
        write_page(html, as_html(report, run.judgement))
    raise typer.Exit(INTERRUPTED if interrupt.happened else status.exit_code)


def _excluded(targets: Targets, context: Context, cluster: Cluster) -> frozenset[str]:
    if not targets.exclude:
        return frozenset()
    others, _ = select_to_work_on(Targets(exclude=targets.exclude), context, all_by_default=True)
    return frozenset(cluster.nodes).difference(node.name for node in others)


def _due(nodes: list[Node], due: Due, transaction: Transaction, asked: NettestOptions) -> list[Node]:
    def can_test(node: Node) -> bool:
        return why_not_take(node, transaction.cluster, transaction.background, asked) is None

    test = DueTest(NETTEST, ROUNDS * transaction.settings.nettest.timeout, can_test, needs_room=False)
    return due_nodes(nodes, test, due, transaction)


def _next(report: Report) -> str | None:
    if failing := [node.name for node in report.nodes if node.status is Status.FAIL]:
        return f"smedic node {failing[0]}"
    busy = [node.name for node in report.nodes if any(finding.code == BUSY.code for finding in node.findings)]
    return f"smedic nettest {shlex.quote(fold(busy))} --wait" if busy else None
