from typing import Annotated

import typer

from smedic.commands import completion, options
from smedic.commands.options import after, future
from smedic.control.manual import holds, pauses
from smedic.remote.targets.select import select_scope
from smedic.report.manual import show_change
from smedic.util.errors import SmedicError

For = Annotated[str | None, typer.Option("--for", metavar="DURATION", help="For how long, such as 4h.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Until when, such as 17:30 or 2026-12-24.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, as status will show it.")]
End = Annotated[bool, typer.Option("--end", help="End it now.")]


def pause(
    targets: options.Nodes,
    context: options.StopContext,
    duration: For = None,
    until: Until = None,
    reason: Reason = None,
    end: End = False,
    json: options.Json = False,
) -> None:
    """Stop all automatic drains and resumes for a while.

    With no targets it pauses the whole cluster. Sweeps go on checking and reporting.
    """
    ends = _ends(duration, until, context.clock.now(), end=end)
    names = select_scope(targets, context)
    if end:
        change = pauses.end_pauses(names, context)
    elif ends and reason is not None:
        change = pauses.pause(names, ends, holds.plain_reason(reason), context)
    else:
        raise SmedicError("say for how long and why: smedic pause --for 4h --reason TEXT")
    show_change(change, "Nothing was paused there.", json=json)
    raise typer.Exit(bool(change.warnings))


def silence(
    *,
    check: Annotated[
        str | None,
        typer.Argument(metavar="CHECK", autocompletion=completion.checks, help="A check or one code: ecc, ecc/off."),
    ] = None,
    targets: options.Nodes,
    context: options.HeadContext,
    named: Annotated[
        str | None,
        typer.Option("--check", metavar="CHECK", autocompletion=completion.checks, help="The same as CHECK."),
    ] = None,
    duration: For = None,
    until: Until = None,
    reason: Reason = None,
    baseline: Annotated[bool, typer.Option("--baseline", help="Silence the present warnings, with no end.")] = False,
    end: End = False,
    json: options.Json = False,
) -> None:
    """Keep a check from notifying and draining for a while.

    With no targets it applies to all nodes. The check still runs, and reports show what it finds.
    """
    if named:
        if check is not None:  # With --check, the first argument is a node too.
            targets = targets.with_nodes([check])
        check = named
    options.one_of(baseline=baseline, end=end)
    ends = _ends(duration, until, context.clock.now(), end=end)
    text = "" if reason is None else holds.plain_reason(reason)
    names = select_scope(targets, context)
    if end:
        change = pauses.end_silences(check, names, context)
    elif baseline:
        change = pauses.baseline(check, names, ends, text, context)
    elif check and ends:
        change = pauses.silence(check, names, ends, text, context)
    else:
        raise SmedicError("say which check and for how long: smedic silence ecc -w gpu03 --for 2d")
    show_change(change, "Nothing was silenced there." if end else "There is no warning to silence.", json=json)
    raise typer.Exit(bool(change.warnings))


def _ends(duration: str | None, until: str | None, now: float, *, end: bool) -> float | None:
    options.one_of(**{"for": duration is not None}, until=until is not None, end=end)
    if duration is not None:
        return after(duration, "--for", now)
    return None if until is None else future(until, "--until", now)
