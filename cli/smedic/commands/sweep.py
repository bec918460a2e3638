import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from smedic import sweep as sweeping
from smedic.collect.catalogue.selection import Selection
from smedic.commands import completion, options
from smedic.model.findings import Status, worst
from smedic.model.records import THIS_HOST
from smedic.model.results import Kind, Report
from smedic.remote.targets import Targets, split
from smedic.remote.targets.select import select_for_sweep
from smedic.report import document, terminal
from smedic.report.screen import progress_bar
from smedic.settings.load import find


def sweep(
    targets: options.Nodes,
    check: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", autocompletion=completion.checks, help="Run only these checks."),
    ] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Drain nodes that fail, and resume those that have recovered.")
    ] = False,
    ignore_limits: Annotated[bool, typer.Option("--ignore-limits", help="Drain even beyond the limits.")] = False,
    quiet: Annotated[bool, typer.Option("-q", "--quiet", help="Print only what has changed, for cron.")] = False,
    transport: options.Transport = None,
    fanout: options.Fanout = None,
    timeout: options.Timeout = None,
    config: options.Config = None,
    json: options.Json = False,
    nagios: options.Nagios = False,
    metrics: Annotated[Path | None, typer.Option(metavar="FILE", help="Write Prometheus metrics here.")] = None,
    verbose: options.Verbose = False,
) -> None:
    """Check nodes, and with --apply drain those that fail.

    With no targets it checks every Slurm node. Running jobs finish, and other people's holds stay as they are.
    """
    options.one_of(json=json, nagios=nagios)
    options.one_of(quiet=quiet, nagios=nagios)
    whole, files = targets == Targets() and not check, (_real(config or find()), _real(find()))
    mode = sweeping.Mode(apply, ignore_limits, quiet, whole, *files, bool(transport or timeout), metrics)
    with options.errors_for_nagios(nagios), _paging_on_failure(config, mode):
        context = options.context_from(config, transport, fanout, timeout)
        selection = Selection(context.settings, only=split(check or ()))
        hosts, cluster = select_for_sweep(targets, context)
        with progress_bar(len(hosts)) as progress:
            report, news = sweeping.sweep(context, hosts, cluster, selection, mode, progress)
    if nagios:
        _for_nagios(report)
    impact = None
    if drained := terminal.newly_drained(news):
        from smedic.report.impact import impact_line  # It loads all of placement.

        impact = impact_line(drained, context)
    if json:
        print(document.as_json(report, report.status, only=news, impact=impact))
    elif news.nodes or news.this_host or not quiet:
        unrecorded = terminal.unrecorded_hosts(news, cluster, context)
        step = terminal.next_command(news, shlex.join(["smedic", *sys.argv[1:]]), unrecorded)
        terminal.show(report, verbose=verbose, noun="node", step=step, only=news, impact=impact)
    raise typer.Exit(report.status.exit_code)


@contextmanager
def _paging_on_failure(config: Path | None, mode: sweeping.Mode) -> Iterator[None]:
    """Nobody may read cron's mail, so a routine sweep that cannot run is a page."""
    try:
        yield
    except Exception as error:
        if mode.is_routine and not sys.stderr.isatty():
            from smedic.notify import occasions

            occasions.after_failed_sweep(error, config, mode.settings_file)
        raise


def _real(path: Path | None) -> str:
    return str(path.resolve()) if path else ""


def _for_nagios(report: Report) -> None:
    statuses, held = [], 0
    for node in report.nodes:
        unsilenced = [finding.status for finding in node.findings if finding not in node.silenced]
        statuses.append((node.name, worst([Status.PASS, *unsilenced])))
        if node.action and node.action.applied:
            held += node.action.kind is Kind.DRAIN
        elif node.held_by:
            held += 1
    statuses += [(THIS_HOST, finding.status) for finding in report.this_host]
    line, code = document.nagios_line(statuses, held)
    print(line)
    raise typer.Exit(code)
