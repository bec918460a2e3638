from typing import Annotated, Literal

import typer

from smedic.commands import options
from smedic.model.findings import Status
from smedic.policy.diag import DiagOptions
from smedic.remote.targets import Targets
from smedic.remote.targets.select import select_to_work_on
from smedic.repair.diag import Diag
from smedic.repair.runner import deferred_interrupt
from smedic.report import diag as reporting
from smedic.report import document
from smedic.util.errors import INTERRUPTED


@options.shared
def diag(
    targets: Targets,
    context: options.NodesContext,
    level: Annotated[Literal[2, 3, 4], typer.Option(metavar="2|3|4", help="2: minutes, 3: up to an hour, 4: hours.")],
    wait: Annotated[bool, typer.Option("--wait", help="Hold busy nodes, and test them once they are idle.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Also test nodes under someone else's hold.")] = False,
    ignore_limits: Annotated[bool, typer.Option("--ignore-limits", help="Hold all the nodes at once.")] = False,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Run DCGM's load tests on idle nodes.

    It holds as many at a time as the limits allow, and releases those that pass. Ctrl-C stops the tests and gives the
    nodes back.
    """
    names = [node.name for node in select_to_work_on(targets, context)[0]]
    run = Diag(context, names, DiagOptions(level, context.user, wait, force, ignore_limits), deferred_interrupt())
    with reporting.progress(run) as watch:
        report = run.complete(watch)
    # A runbook must not take a run that tested nothing for a success.
    status = Status.UNKNOWN if report.status is Status.SKIP else report.status
    if json:
        print(document.as_json(report, status, level=level))
    else:
        reporting.show(report, level, verbose=verbose)
    raise typer.Exit(INTERRUPTED if run.interrupt.happened else status.exit_code)
