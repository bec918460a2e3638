from typing import Annotated

import typer

from smedic.commands import options
from smedic.control.transaction import Transaction
from smedic.forensics.archive import Archive
from smedic.forensics.lemons import lemons as find_lemons
from smedic.forensics.postmortem import postmortem as investigate
from smedic.forensics.postmortem import with_output
from smedic.report import lemons as lemons_report
from smedic.report import postmortem as postmortem_report
from smedic.report.screen import print_report


def postmortem(
    job: options.JobId,
    output: options.OutputFile = None,
    transport: options.Transport = None,
    timeout: options.Timeout = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Show which node and GPU probably killed a job, if any did."""
    archive = Archive(Transaction.read(options.context_for_anyone(config, transport, timeout=timeout)))
    found = with_output(investigate(job, archive), archive.transaction, output)
    print_report(json, postmortem_report.as_json, postmortem_report.lines, found)


def lemons(
    since: Annotated[str, typer.Option(metavar="TIME", help="Look back to this: 7d, 2026-12-24.")] = "30d",
    everyone: Annotated[bool, typer.Option("--all", help="Also list nodes that failed too seldom to rank.")] = False,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Rank the nodes that keep failing, each with its reasons."""
    context = options.context_from(config)
    found = find_lemons(options.start_of(since, context.clock.now()), Archive(Transaction.read(context)))
    print_report(json, lemons_report.as_json, lemons_report.lines, found, everyone=everyone)
