import shlex
import sys
from typing import Annotated

import typer

from smedic.commands import options


def sweep(
    nodes: options.Nodes = None,
    exclude: options.Exclude = None,
    group: options.Group = None,
    partition: options.Partition = None,
    state: options.State = None,
    job: options.Job = None,
    check: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Run these checks, not the default.")] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Drain the nodes that fail.")] = False,
    ignore_limits: Annotated[bool, typer.Option("--ignore-limits", help="Drain however many fail.")] = False,
    transport: options.Transport = None,
    fanout: options.Fanout = None,
    timeout: options.Timeout = None,
    config: options.Config = None,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Check nodes, and with --apply drain those that fail.

    With no targets it checks every Slurm node. Running jobs finish, and other people's holds stay as they are.
    """
    from smedic import sweep as sweeping
    from smedic.report import document, terminal
    from smedic.settings.selection import Selection
    from smedic.targets import Targets, split
    from smedic.targets.select import select_for_sweep

    settings = options.settings_from(config, transport, fanout, timeout)
    selection = Selection(settings, only=split(check or ()))
    hosts, cluster = select_for_sweep(Targets.of(nodes, exclude, group, partition, state, job), settings)
    with terminal.progress_bar(len(hosts)) as progress:
        report = sweeping.sweep(hosts, cluster, selection, apply=apply, ignore_limits=ignore_limits, progress=progress)
    if json:
        print(document.as_json(report, report.status))
    else:
        terminal.show(report, verbose=verbose, noun="node", command=shlex.join(["smedic", *sys.argv[1:]]))
    raise typer.Exit(report.status.exit_code)
