import os
import shlex
import sys
from dataclasses import replace
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from smedic.commands import completion, options
from smedic.commands.base import App
from smedic.commands.repairs import drive, finish
from smedic.control.transaction import Transaction
from smedic.history.repairs import APPROVE, AfterCanary
from smedic.model.findings import Status
from smedic.notify.repairs import OnCallReporter
from smedic.placement.impact import in_drain_order
from smedic.placement.snapshot import SchedulerSnapshot
from smedic.remote.targets.select import select_names, select_to_work_on
from smedic.repair import planning, runs
from smedic.repair.language.json_schema import json_schema
from smedic.repair.language.library import Library
from smedic.report import document, playbooks
from smedic.util.errors import SmedicError
from smedic.util.words import count

app = App(help="List, check, run and stop playbooks, which are repairs and maintenance written as YAML.")
Name = Annotated[
    str, typer.Argument(metavar="NAME", autocompletion=completion.playbooks, help="A name from `playbook list`.")
]


@app.command("list")
def list_all(context: options.HeadContext, json: options.Json = False) -> None:
    """List the shipped playbooks and the site's."""
    library = Library.load(context.settings)
    if json:
        print(document.dump(playbooks=[playbooks.playbook_keys(one, library) for one in library.playbooks.values()]))
    else:
        playbooks.show_library(library)


@app.command()
def show(name: Name, context: options.HeadContext, json: options.Json = False) -> None:
    """Print a playbook. To change it, save a copy in the site's playbook folder."""
    playbook = (library := Library.load(context.settings)).get(name)
    if json:
        print(document.dump(**playbooks.playbook_keys(playbook, library)))
    else:
        playbooks.show_playbook(playbook, library)


@app.command()
def check(
    files: Annotated[list[str] | None, typer.Argument(metavar="FILE|NAME", help="Drafts to check too.")] = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Look for mistakes in the playbooks, without running them."""
    drafts = tuple(Path(word) for word in files or () if "." in word or "/" in word)
    library = Library.load(options.context_from(config).settings, drafts)
    names = [library.get(Path(word).stem).name for word in files or ()] or [*library.playbooks]
    print(document.dump(status="pass", playbooks=names) if json else f"No fault in {count(len(names), 'playbook')}.")


@app.command()
def schema() -> None:
    """Print the JSON Schema of a playbook, for editors."""
    print(dumps(json_schema(), indent=1))


@app.command()
def run(
    name: Name,
    targets: options.Nodes,
    context: options.NodesContext,
    values: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A parameter. NAME alone reads $NAME."),
    ] = None,
    yes: Annotated[bool, typer.Option("-y", "--yes", help="Do not ask.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the plan.")] = False,
    batch: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many nodes at a time.")] = None,
    max_failures: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop after N nodes have failed. The default is 1.")
    ] = None,
    after_canary: Annotated[
        str | None,
        typer.Option(metavar="DURATION|approve", help="Do one node first, and then wait for so long or for approval."),
    ] = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Leave what waits to a later remediate --apply.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Try a third time, or take over someone's hold.")] = False,
    ignore_limits: Annotated[bool, typer.Option("--ignore-limits", help="Drain a whole batch at once.")] = False,
    json: options.Json = False,
) -> None:
    """Run a playbook on nodes. It first prints the plan and asks.

    Ctrl-C interrupts it, and the same command continues it. Exit codes: 0 done, 1 waiting, 2 needs a person, 3 stopped
    or skipped, 130 interrupted.
    """
    library = Library.load(context.settings)
    requested = planning.RunOptions(
        _pairs(values or []), batch, max_failures, force, ignore_limits, _wait(after_canary)
    )
    library.get(name).values(requested.values, "--set")
    chosen, cluster = select_to_work_on(targets, context)
    if library.get(name).drains and len(chosen) > 1:
        chosen = in_drain_order(chosen, SchedulerSnapshot.read(context.slurm))
    transaction = Transaction.read(context, cluster)
    plan, entries = planning.plan_run(library, name, chosen, context.user, requested, transaction)
    batch, limit = planning.real_batch(plan, entries, transaction)
    shown = replace(plan, batch=batch)
    has_work = any(entry.stage.is_open for entry in entries)
    if not (json and (yes or dry_run)):
        playbooks.show_plan(shown, entries, limit, stderr=json)
    if dry_run or not has_work:
        status = playbooks.status_of([] if has_work else entries, skips_count=True)
        if json:
            print(playbooks.as_json(entries, status, applied=False, run=shown))
        raise typer.Exit(status.exit_code)
    if not yes:
        options.confirm()
    elif not json:
        print()
    sys.stdout.flush()
    entries = runs.begin(plan, entries, context.user, context)
    entries, interrupted = drive(entries, context, unattended=False, stay=not no_wait)
    again = shlex.join(["smedic", *sys.argv[1:]])
    step = again if interrupted else playbooks.next_command(entries, "smedic remediate --apply")
    finish(entries, playbooks.status_of(entries, skips_count=True), step, json=json, interrupted=interrupted, run=shown)


@app.command()
def stop(targets: options.Nodes, context: options.StopContext, json: options.Json = False) -> None:
    """Stop the playbooks on these nodes.

    A command that has already started runs to its end, and no job starts there until then. A node returns to service
    only if it was in service before and the playbook has not changed it. The others stay held.
    """
    names = select_names(targets, context)
    entries, troubles, is_done = runs.stop(names, context.user, context, OnCallReporter())
    for trouble in troubles:
        options.warn(trouble)
    finish(entries, Status.PASS if is_done else Status.UNKNOWN, json=json)


def _wait(text: str | None) -> AfterCanary | None:
    if text is None:
        return None
    if text.strip().lower() == APPROVE:
        return APPROVE
    try:
        return options.duration(text, "--after-canary")
    except SmedicError:
        raise SmedicError(f"--after-canary: expected {APPROVE}, or a duration such as 4h, not '{text}'") from None


def _pairs(words: list[str]) -> dict[str, str]:
    """Read the words of `--set`. A name alone takes its value from the environment, which other users cannot see."""
    if wrong := [word for word in words if "=" not in word and word not in os.environ]:
        raise SmedicError(f"--set: expected NAME=VALUE, not '{wrong[0]}'")
    pairs = (word.partition("=") for word in words)
    return {name: value if equals else os.environ[name] for name, equals, value in pairs}
