import sys
from typing import Annotated, Literal, NoReturn

import typer

from smedic.commands import options
from smedic.control.manual import cases as manual_cases
from smedic.control.manual import holds
from smedic.model.findings import Remedy, Status, worst
from smedic.model.results import Report
from smedic.policy.holds import hold_on
from smedic.remote.targets.select import select_names, select_nodes
from smedic.report import document, terminal
from smedic.report.impact import impact_line
from smedic.report.manual import hit_keys, job_forecast, requeue_outcome
from smedic.report.screen import emit, plain, progress_bar
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold
from smedic.util.words import sentence


def drain(
    targets: options.Nodes,
    context: options.StopContext,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, as sinfo -R will show it.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Also replace someone else's reason.")] = False,
    requeue: Annotated[bool, typer.Option("--requeue", help="Send running jobs back to the queue.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until the nodes are idle.")] = False,
    timeout: Annotated[str | None, typer.Option(metavar="DURATION", help="Give up waiting after this long.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show which jobs it would affect.")] = False,
    json: options.Json = False,
) -> None:
    """Take nodes out of service. Running jobs finish, unless you requeue them.

    No sweep undoes this drain; use resume. For nodes that are drained already, give --requeue or --wait without
    --reason to keep the reason that they have.
    """
    if timeout and not wait:
        raise SmedicError("--timeout works only with --wait")
    if reason is None and not (requeue or wait or dry_run):
        raise SmedicError("say why, with --reason TEXT")
    limit = options.deadline(timeout) if timeout else None
    if reason is not None:
        reason = holds.hold_reason(reason, context.user)
    cluster = context.slurm.cluster()
    chosen, removed = holds.nodes_to_drain(select_names(targets, context, cluster), cluster, context)
    if removed:
        options.warn(f"Slurm no longer has {fold(removed)}")

    def say(*lines: str) -> None:
        emit(map(plain, lines), stderr=json)
        sys.stdout.flush()

    report = holds.foresee_drain(chosen, reason, context, force=force)
    hits = holds.jobs_hit(cluster, _not_refused(report))
    if _not_refused(report) and (requeue or wait or dry_run):
        say(*job_forecast(hits, cluster.at, requeue=requeue))
    if reason and not dry_run:
        report = holds.drain(chosen, reason, context, force=force)
    impact = impact_line([name for name in _not_refused(report) if not hold_on(cluster.nodes[name])], context)
    if not json:
        terminal.show(report, impact=impact)
    statuses = [holds.status_of(report), Status.UNKNOWN if removed else Status.PASS]
    drained = [] if dry_run else _not_refused(report)
    if requeue and drained and (hits := holds.requeue_jobs(drained, context)):
        say(*requeue_outcome(hits))
        if not wait and not all(hit.requeued for hit in hits):
            statuses.append(Status.FAIL)
    if wait and drained:
        for status, line in holds.wait_until_idle(drained, context, limit):
            say(sentence(line))
            if status:
                statuses.append(status)
    if json:
        print(document.as_json(report, worst(statuses), jobs=[hit_keys(hit) for hit in hits], impact=impact))
    raise typer.Exit(worst(statuses).exit_code)


def _not_refused(report: Report) -> list[str]:
    return [node.name for node in report.nodes if node.action and not node.action.withheld]


def resume(
    targets: options.Nodes,
    context: options.ChecksContext,
    force: Annotated[bool, typer.Option("--force", help="Even if it fails, or someone else drained it.")] = False,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Check nodes, and return the healthy ones to service.

    --force also records the nodes as repaired, which closes their faults. That works on nodes in service too.
    """
    chosen, cluster = select_nodes(targets, context)
    with progress_bar(len(chosen)) as progress:
        report = holds.resume(chosen, cluster, context, force=force, progress=progress)
    _finish(report, json=json, verbose=verbose)


def adopt(
    targets: options.Nodes,
    context: options.ChecksContext,
    remedy: Annotated[
        Literal["fix", "reset", "reboot", "replace"],
        typer.Option(
            "--remedy",
            metavar="REMEDY",
            help="The least that they need: fix, reset, reboot or replace. A sweep resumes them only if it is fix.",
        ),
    ] = "fix",
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Hand nodes that someone else drained over to smedic. The new reason includes the old one."""
    chosen, cluster = select_nodes(targets, context)
    with progress_bar(len(chosen)) as progress:
        report = holds.adopt(chosen, cluster, context, Remedy(remedy), progress)
    _finish(report, json=json, verbose=verbose)


def accept(
    targets: options.Nodes,
    context: options.ChecksContext,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Accept the hardware that the nodes have now as correct.

    From now on, sweeps expect these ports, GPUs, NVLinks and memory. Nodes that were held only because their hardware
    changed return to service.
    """
    chosen, cluster = select_nodes(targets, context)
    with progress_bar(len(chosen)) as progress:
        report = manual_cases.accept(chosen, cluster, context, progress)
    _finish(report, json=json, verbose=verbose)


def _finish(report: Report, *, json: bool, verbose: bool) -> NoReturn:
    status = holds.status_of(report)
    if json:
        print(document.as_json(report, status))
    else:
        terminal.show(report, verbose=verbose)
    raise typer.Exit(status.exit_code)
