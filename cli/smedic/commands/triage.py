from typing import Annotated

import typer

from smedic.commands import options
from smedic.control.transaction import Transaction
from smedic.report import triage as triage_report
from smedic.report.screen import print_report, progress_bar
from smedic.triage.job import READINGS
from smedic.triage.job import triage as investigate
from smedic.util.errors import COULD_NOT_LOOK, SmedicError

SHORTEST, LONGEST = 1, 3600


def triage(
    job: options.JobId,
    period: Annotated[str, typer.Option("--for", metavar="DURATION", help="Spread the readings over this.")] = "6s",
    output: options.OutputFile = None,
    transport: options.Transport = None,
    fanout: options.Fanout = None,
    timeout: options.Timeout = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Show whether a running job hangs, and which node or GPU holds it back. It changes nothing."""
    if not SHORTEST <= (seconds := options.duration(period, "--for")) <= LONGEST:
        raise SmedicError(f"--for: expected a duration from 1s to 1h, not '{period}'")
    context = options.context_for_anyone(config, transport, fanout, timeout)
    with progress_bar(READINGS, "Sampling") as progress:
        found = investigate(job, Transaction.read(context), seconds, output, progress)
    print_report(json, triage_report.as_json, triage_report.lines, found)
    if found.is_blind:
        raise typer.Exit(COULD_NOT_LOOK)
