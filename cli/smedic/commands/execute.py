import signal
import sys
from functools import partial
from typing import Annotated, Any

import typer

from smedic.commands import options
from smedic.commands.base import App, Command
from smedic.remote import execute as executing
from smedic.remote.targets.select import select_for_exec
from smedic.report import outputs
from smedic.report.screen import progress_bar
from smedic.util.errors import INTERRUPTED, SmedicError

app = App()


class ExecCommand(Command):
    """Takes the shell command off the end of the line, and puts its words in `meta["command"]`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The shell command starts at the first word that is no option, so its own options need no `--`.
        ctx.allow_interspersed_args = False
        given, _, _ = self.make_parser(ctx).parse_args(list(args))
        start = len(args) - len(given.get("targets") or ())
        has_targets = given.keys() & {"nodes", "group", "partition", "state", "job"}
        if not has_targets and "--" in args[start:] and "--" not in args[:start]:  # As in `exec gpu01 -- uptime`.
            start = args.index("--") + 1
        ctx.allow_interspersed_args = True
        ctx.meta["command"] = args[start:]
        return super().parse_args(ctx, args[:start])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


@app.command("exec", cls=ExecCommand)
def execute(
    command_line: typer.Context,
    targets: options.Nodes,
    context: options.NodesContext,
    diff: Annotated[bool, typer.Option("--diff", help="Show how each output differs from the most common.")] = False,
    stream: Annotated[bool, typer.Option("--stream", help="Print 'host: line' as lines arrive.")] = False,
    sudo: Annotated[bool, typer.Option("--sudo", help="Run it as root, through sudo -n.")] = False,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="Stop the command after this long.")] = "10m",
    json: options.Json = False,
) -> None:
    """Run a shell command on many nodes, as pdsh does, and show equal output once.

    Exit codes: 0 it succeeded everywhere, 2 it failed on some node, 3 it failed on none but some gave no result.
    """
    options.one_of(diff=diff, stream=stream, json=json)
    line = " ".join(command_line.meta["command"])
    if not line.strip():
        raise SmedicError("the command is empty; give one as in smedic exec gpu01 -- uptime")
    seconds = options.deadline(timeout)
    hosts, remark = select_for_exec(targets, context)
    if remark:
        options.warn(remark)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    started = context.clock.uptime()
    run = partial(executing.execute, hosts, line, context.remote, seconds, sudo=sudo)
    if stream:
        execution = run(stream=outputs.stream_line, done=outputs.stream_outcome)
    else:
        with progress_bar(len(hosts), "Running") as progress:
            execution = run(stream=None, done=lambda *_: progress())
    took = context.clock.uptime() - started
    if json:
        print(outputs.as_json(execution, line, took))
    else:
        if not stream:
            outputs.gathered(execution, diff=diff)
        sys.stdout.flush()
        print(outputs.tally(execution, took), file=sys.stderr)
    raise typer.Exit(INTERRUPTED if execution.interrupted else outputs.status_of(execution).exit_code)
