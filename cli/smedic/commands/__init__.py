"""The table of commands. A command's module is imported only when that command is typed, so start-up stays short."""

from importlib import import_module
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from smedic import __version__
from smedic.commands.base import App, Group


class CommandEntry(NamedTuple):
    name: str
    code: str
    """`module:name` in this package, of a function or of a Typer."""
    summary: str


JOBS = {
    "Check nodes": (
        CommandEntry("sweep", "sweep:sweep", "Check nodes, and with --apply drain those that fail."),
        CommandEntry("diag", "diag:diag", "Run DCGM's load tests on idle nodes."),
        CommandEntry("nettest", "nettest:nettest", "Find the node or the network path that makes jobs slow."),
        CommandEntry("inspect", "inspect:inspect", "Check saved output, such as that of nvidia-smi or dmesg."),
        CommandEntry("exec", "execute:app", "Run a command on many nodes."),
    ),
    "See what is wrong": (
        CommandEntry("status", "status:status", "Show what is broken, whom it affects and what to type."),
        CommandEntry("node", "status:node", "Show one node, and why smedic did or did not act on it."),
        CommandEntry("history", "status:history", "Show what happened, who did it and why."),
        CommandEntry("triage", "triage:triage", "Show which node or GPU slows or hangs a running job."),
        CommandEntry("postmortem", "forensics:postmortem", "Show which node and GPU probably killed a job."),
        CommandEntry("lemons", "forensics:lemons", "Rank the nodes that keep failing."),
        CommandEntry("report", "report:report", "Show a period's availability, and what its faults cost."),
        CommandEntry("bundle", "status:bundle", "Pack a node's serials and logs for a vendor's ticket."),
    ),
    "Drain and resume": (
        CommandEntry("drain", "holds:drain", "Take nodes out of service."),
        CommandEntry("resume", "holds:resume", "Check nodes, and return the healthy ones to service."),
        CommandEntry("adopt", "holds:adopt", "Hand nodes that someone else drained over to smedic."),
        CommandEntry("accept", "holds:accept", "Accept the hardware that nodes have now as correct."),
        CommandEntry("note", "note:note", "Add a note or a ticket to the open cases of nodes."),
        CommandEntry("pause", "pauses:pause", "Stop automatic drains and resumes for a while."),
        CommandEntry("silence", "pauses:silence", "Keep one check from notifying and draining for a while."),
    ),
    "Repair": (
        CommandEntry("remediate", "repairs:remediate", "Repair the nodes that smedic or Slurm holds."),
        CommandEntry("approve", "repairs:approve", "Approve the repairs that wait for a person."),
        CommandEntry("playbook", "playbook:app", "List, check, run and stop playbooks."),
        CommandEntry("power", "power:app", "Show and switch the power of nodes, through their BMCs."),
    ),
    "Fit jobs": (
        CommandEntry("place", "placement:app", "Find the best free nodes for a job, and its sbatch options."),
        CommandEntry("why", "placement:why", "Say why a job is pending, and what would start it."),
        CommandEntry("capacity", "placement:capacity", "Show the free GPUs, and the largest job that fits."),
        CommandEntry("impact", "placement:impact", "Show what a drain would cost running and pending jobs."),
    ),
    "Set up": (
        CommandEntry("init", "setup:init", "Write a settings file for this cluster."),
        CommandEntry("doctor", "setup:doctor", "Test the set-up that unattended runs depend on."),
        CommandEntry("checks", "checks:checks", "List the checks and their settings."),
        CommandEntry("import-nhc", "checks:import_nhc", "Translate an nhc.conf into settings."),
        CommandEntry("hook", "hook:hook", "Check this node from Slurm's prolog, epilog or health check."),
    ),
}
COMMANDS = {row.name: row for rows in JOBS.values() for row in rows}


def load(name: str) -> Any:
    """Import a command's module, and return the command with its options."""
    module, _, attribute = COMMANDS[name].code.partition(":")
    found = getattr(import_module(f"smedic.commands.{module}"), attribute)
    parent = App(rich_markup_mode=None)
    if not isinstance(found, typer.Typer):
        parent.command(name)(found)
    elif len(found.registered_commands) == 1:  # A command that parses its arguments in its own way.
        parent.add_typer(found)
    else:
        parent.add_typer(found, name=name, cls=Group)
    return typer.main.get_group(parent).commands[name]


class LazyGroup(Group):
    """Holds only the name and summary of each command, which is enough for --help and for completing a name."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.commands = {name: TyperCommand(name, short_help=row.summary) for name, row in COMMANDS.items()}

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, load(name) if name else None, rest

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for job, rows in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(row.name.ljust(width), row.summary) for row in rows])


app = typer.Typer(
    cls=LazyGroup,
    help="Finds sick GPU nodes in a Slurm cluster, drains them without hurting a job, and repairs them.",
    epilog="Exit codes: 0 pass, 1 warn, 2 fail, 3 unknown or could not run.",
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(context: typer.Context, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        print(f"smedic {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass
