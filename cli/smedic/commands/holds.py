from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from smedic.commands import options

if TYPE_CHECKING:
    from smedic.results import Report

NodeList = Annotated[
    list[str], typer.Argument(metavar="NODES", help="gpu[01-04,07], @group, ^file, or - for standard input.")
]


def drain(
    nodes: NodeList,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why, as sinfo -R will show it.")],
    force: Annotated[bool, typer.Option("--force", help="Also replace someone else's reason.")] = False,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Take nodes out of service. Running jobs finish.

    The hold is yours: no sweep changes it, and you can lift it with resume.
    """
    from smedic import manual

    _finish(manual.drain(nodes, reason, options.settings_from(config), force=force), json=json)


def resume(
    nodes: NodeList,
    force: Annotated[bool, typer.Option("--force", help="Also a failing node, or someone else's hold.")] = False,
    transport: options.Transport = None,
    fanout: options.Fanout = None,
    timeout: options.Timeout = None,
    config: options.Config = None,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Check nodes, and return the healthy ones to service."""
    from smedic import manual
    from smedic.report.terminal import progress_bar
    from smedic.slurm.client import Slurm
    from smedic.targets.select import slurm_nodes

    settings = options.settings_from(config, transport, fanout, timeout)
    cluster = Slurm(settings.slurm).cluster()
    chosen = [cluster.nodes[name] for name in slurm_nodes(nodes, cluster, settings)]
    with progress_bar(len(chosen)) as progress:
        report = manual.resume(chosen, cluster, settings, force=force, progress=progress)
    _finish(report, json=json, verbose=verbose)


def _finish(report: "Report", *, json: bool, verbose: bool = False) -> NoReturn:
    from smedic.manual import status_of
    from smedic.report import document, terminal

    status = status_of(report)
    if json:
        print(document.as_json(report, status))
    else:
        terminal.show(report, verbose=verbose)
    raise typer.Exit(status.exit_code)
