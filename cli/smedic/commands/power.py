import shlex
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from smedic.commands import options
from smedic.commands.base import App
from smedic.context import Context
from smedic.control.manual.power import PowerResult, Switching, power_states
from smedic.model.findings import Status, worst
from smedic.policy.switching import Switch
from smedic.remote.targets import Targets
from smedic.remote.targets.select import select_names, select_nodes
from smedic.report import power
from smedic.report.screen import emit, plain
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold

app = App(help="Show and switch the power of nodes, through their BMCs.")
Force = Annotated[bool, typer.Option("--force", help="Even with a job, someone else's hold, or a leak.")]
Yes = Annotated[bool, typer.Option("-y", "--yes", help="Do not ask for confirmation.")]


@app.command()
def status(
    targets: options.Nodes,
    context: options.NodesContext,
    retry_login: Annotated[bool, typer.Option("--retry-login", help="Try a password that was refused again.")] = False,
    json: options.Json = False,
) -> None:
    """Show whether the power is on. With no targets, for every Slurm node that has a BMC."""
    _require_bmcs(context)
    names = select_names(targets, context, all_by_default=True)
    if not targets.are_given:
        names = list(filter(context.bmcs.has, names))
    if not names:
        raise SmedicError("the settings give none of these nodes a BMC")
    if retry_login:
        context.bmcs.refusals.clear()
    _finish(power_states(names, context), json=json)


@app.command()
def on(targets: options.Nodes, context: options.NodesContext, force: Force = False, json: options.Json = False) -> None:
    """Turn the power on. Holds stay as they are."""
    _switch(Switch.ON, targets, context, force=force, yes=True, json=json)


@app.command()
def off(
    targets: options.Nodes,
    context: options.NodesContext,
    force: Force = False,
    yes: Yes = False,
    json: options.Json = False,
) -> None:
    """Drain nodes, and cut their power with no shutdown."""
    _switch(Switch.OFF, targets, context, force=force, yes=yes, json=json)


@app.command()
def cycle(
    targets: options.Nodes,
    context: options.NodesContext,
    force: Force = False,
    yes: Yes = False,
    json: options.Json = False,
) -> None:
    """Drain nodes, cut their power, and turn it on again.

    They stay drained. Once slurmd is back, use resume.
    """
    _switch(Switch.CYCLE, targets, context, force=force, yes=yes, json=json)


def _switch(switch: Switch, targets: Targets, context: Context, *, force: bool, yes: bool, json: bool) -> NoReturn:
    _require_bmcs(context)
    switching = Switching(switch, *select_nodes(targets, context), context, force)
    if not yes:
        foreseen = switching.foresee()
        if not (names := _passing(foreseen)):
            _finish(foreseen, json=json)
        again = ", and turns it on again" if switch.ends_on else ""
        emit([*power.lines(foreseen), plain(f"This drains {names} and cuts the power{again}.")], stderr=True)
        options.confirm()
    results = switching.carry_out()
    for trouble in switching.troubles:
        options.warn(trouble)
    names, advice = _passing(results), None
    if names and switch is Switch.CYCLE:
        advice = f"The drain stays. Wait until slurmd is back. Next: smedic resume {shlex.quote(names)}"
    _finish(results, json=json, advice=advice)


def _require_bmcs(context: Context) -> None:
    if not context.settings.bmc.is_set:
        raise SmedicError("the settings have no `bmc` section; docs/bmc.md shows one")


def _passing(results: Sequence[PowerResult]) -> str:
    return fold(one.name for one in results if one.status is Status.PASS)


def _finish(results: Sequence[PowerResult], *, json: bool, advice: str | None = None) -> NoReturn:
    overall = worst(one.status for one in results)
    if json:
        print(power.as_json(results, overall))
    else:
        emit([*power.lines(results), *([plain(advice)] if advice else [])])
    raise typer.Exit(overall.exit_code)
