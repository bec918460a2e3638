"""`remediate` and `approve`, and what they share with `playbook`: running the repairs, and ending with their report."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, NoReturn

import typer

from smedic.commands import options
from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.history.repairs import Run, Stage
from smedic.history.store import Store
from smedic.model.findings import Status
from smedic.notify.repairs import OnCallReporter
from smedic.remote.targets import Targets
from smedic.remote.targets.select import select_nodes, select_to_work_on
from smedic.repair import planning, runs
from smedic.repair.advance import Playbooks
from smedic.repair.language.library import Library
from smedic.repair.planning import RepairStatus
from smedic.repair.runner import Runner, raising_interrupt
from smedic.report import playbooks
from smedic.report.playbooks import progress
from smedic.util.errors import INTERRUPTED
from smedic.util.nodesets import fold


def remediate(
    targets: options.Nodes,
    context: options.NodesContext,
    apply: Annotated[bool, typer.Option("--apply", help="Run the playbooks that are unattended or approved.")] = False,
    quiet: Annotated[bool, typer.Option("-q", "--quiet", help="Print only repairs that have ended, for cron.")] = False,
    json: options.Json = False,
) -> None:
    """Repair the nodes that smedic or Slurm holds. Without --apply, only show the playbook that each would get.

    It exits when every unfinished repair waits for a job or a person. The next call continues them, even after a crash.

    Exit codes: 0 done, 1 waiting, 2 needs a person, 3 stopped.
    """
    library = Library.load(context.settings)
    chosen, cluster = select_to_work_on(targets, context, all_by_default=True)
    again, interrupted = shlex.join(["smedic", *sys.argv[1:]]), False
    if apply:
        before = runs.admit(context, OnCallReporter(), library, [node.name for node in chosen])
        entries, interrupted = drive(before, context, unattended=True, stay=False, quiet=quiet)
        pairs = zip(before, entries, strict=True)
        news = [now for was, now in pairs if (was.stage.is_open or was.is_new) and not now.stage.is_open]
    else:
        transaction = Transaction.read(context, cluster)
        entries = news = list(planning.plan_remedies(library, chosen, transaction, transaction.store.ledger()))
    step = playbooks.next_command(entries, again if apply else f"{again} --apply")
    if not (entries or json or quiet):
        print("smedic holds no node there." if targets != Targets() else "smedic holds no node.")
    status = playbooks.status_of(entries, skips_count=False)
    finish(news if quiet else entries, status, step, json=json, interrupted=interrupted, applied=apply)


def approve(targets: options.Nodes, context: options.HeadContext, json: options.Json = False) -> None:
    """Approve the playbooks that wait on these nodes. The next remediate --apply runs them."""
    library = Library.load(context.settings)
    nodes, _ = select_nodes(targets, context)
    entries = runs.approve(context, library, [node.name for node in nodes], context.user)
    if any(entry.stage.is_open for entry in entries):
        finish(entries, Status.PASS, "smedic remediate --apply", json=json)
    finish(entries, Status.UNKNOWN, json=json)


def drive(
    entries: Sequence[RepairStatus], context: Context, *, unattended: bool, stay: bool, quiet: bool = False
) -> tuple[list[RepairStatus], bool]:
    """Run the open repairs. Returns where each node stands afterwards, and whether the run was interrupted."""
    names = [e.node for e in entries if e.stage.is_open and not (e.is_new and e.stage is Stage.APPROVAL)]
    interrupted = False
    try:
        if names:
            watch = partial(progress, width=min(len(fold(names)), max(map(len, names)) + len("[-99]")))
            with raising_interrupt() as ctrl_c:
                runner = Runner(context, Playbooks(context, OnCallReporter()), names, ctrl_c, stay=stay)
                runner.complete((lambda _: None) if quiet else watch)
    except KeyboardInterrupt:
        interrupted = True
        if not unattended:
            runs.withdraw(names, context)
    if names and not quiet and sys.stderr.isatty():  # It sets the progress, and a ^C, apart from the report.
        print(file=sys.stderr)
    ledger = Store().clerk.ledger()

    def afterwards(entry: RepairStatus) -> RepairStatus:
        if entry.node not in names or not (repair := ledger.repairs.get(entry.node)):
            return entry
        run = ledger.runs[repair.run]
        return replace(RepairStatus.of(repair), page=run.page, page_error=run.page_error)

    return [afterwards(entry) for entry in entries], interrupted


def finish(
    entries: Sequence[RepairStatus],
    status: Status,
    step: str | None = None,
    *,
    json: bool,
    interrupted: bool = False,
    applied: bool = True,
    run: Run | None = None,
) -> NoReturn:
    for error in dict.fromkeys(entry.page_error for entry in entries if entry.page_error):
        options.warn(f"the page of results is missing or out of date: {error}")
    if json:
        print(playbooks.as_json(entries, status, applied=applied, run=run))
    elif entries:
        playbooks.show(entries, step)
    raise typer.Exit(INTERRUPTED if interrupted else status.exit_code)
