import sys
from typing import Annotated, Literal

import typer

from smedic.commands import options
from smedic.control.due import due_nodes
from smedic.control.transaction import Transaction
from smedic.model.results import Report
from smedic.policy.diag import DiagOptions, due_test
from smedic.remote.targets.select import select_to_work_on
from smedic.repair.diag import Diag
from smedic.repair.runner import deferred_interrupt
from smedic.report import diag as reporting
from smedic.report import document
from smedic.util.errors import INTERRUPTED


def diag(
    targets: options.Nodes,
    context: options.NodesContext,
    level: Annotated[Literal[2, 3, 4], typer.Option(metavar="2|3|4", help="2: minutes, 3: up to an hour, 4: hours.")],
    due: options.DueOptions,
    wait: Annotated[bool, typer.Option("--wait", help="Hold busy nodes, and test them once they are idle.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Also test nodes under someone else's hold.")] = False,
    ignore_limits: Annotated[bool, typer.Option("--ignore-limits", help="Hold all the nodes at once.")] = False,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Run DCGM's load tests on idle nodes.

    It holds as many at a time as the limits allow, and releases those that pass. Ctrl-C stops the tests and gives the
    nodes back. With --due the targets are all nodes by default, and cron hears only of problems.
    """
    options.one_of(due=bool(due), wait=wait)
    options.one_of(due=bool(due), force=force)
    nodes, cluster = select_to_work_on(targets, context, all_by_default=bool(due))
    asked = DiagOptions(level, context.user, wait, force, ignore_limits)
    if due:
        transaction = Transaction.read(context, cluster)
        nodes = due_nodes(nodes, due_test(cluster, transaction.background, asked), due, transaction)
    is_quiet = bool(due) and not verbose and not sys.stdout.isatty()
    report, interrupt = Report(()), deferred_interrupt()
    if nodes:
        run = Diag(context, [node.name for node in nodes], asked, interrupt)
        with reporting.progress(run) as watch:
            report = run.complete((lambda: None) if is_quiet else watch)
    status = reporting.status_of(report, for_cron=bool(due))
    if json:
        print(document.as_json(report, status, level=level))
    elif not nodes and not is_quiet:
        print(reporting.NONE_DUE)
    elif nodes and (not is_quiet or reporting.has_news(report)):
        reporting.show(report, level, verbose=verbose)
    raise typer.Exit(INTERRUPTED if interrupt.happened else status.exit_code)
