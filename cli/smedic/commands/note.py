from typing import Annotated

import typer

from smedic.commands import options
from smedic.control.manual import cases as manual_cases
from smedic.control.manual import holds
from smedic.notify import occasions
from smedic.remote.targets.select import select_names
from smedic.report import document
from smedic.report.node import case_keys
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold


def note(
    targets: options.Nodes,
    context: options.HeadContext,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The note, in quotes. Every user can read it.")],
    ticket: Annotated[str | None, typer.Option(metavar="ID", help="The ticket for this case.")] = None,
    ack: Annotated[bool, typer.Option("--ack", help="Acknowledge: no more pages, and no room in the limits.")] = False,
    json: options.Json = False,
) -> None:
    """Add a note to the open cases of nodes. Their holds stay as they are."""
    if not targets.are_given:
        raise SmedicError("give both the nodes and the note, as in smedic note gpu01 'fan replaced'")
    text = holds.plain_reason(text, "a note")
    if ticket is not None:
        ticket = holds.plain_reason(ticket, "--ticket")
    names = select_names(targets, context)
    if len(targets.nodes) > 1 and (words := set(names).difference(context.slurm.cluster().nodes)):
        raise SmedicError(f"Slurm has no node {fold(words)}; if that is part of the note, put the note in quotes")
    cases = manual_cases.note(names, text, ticket, context, ack=ack)
    if ack and context.settings.notify.is_set:
        try:
            occasions.after_acknowledging(context, [case.node for case in cases])
        except SmedicError as error:
            options.warn(str(error))
    others = sorted(set(names).difference(case.node for case in cases))
    if json:
        print(document.dump(nodes=[{"name": case.node, "case": case_keys(case)} for case in cases], no_case=others))
    else:
        print(f"{fold(case.node for case in cases)}: {'acknowledged' if ack else 'noted'}")
        if others:
            options.warn(f"no case is open on {fold(others)}")
    raise typer.Exit(bool(others))
