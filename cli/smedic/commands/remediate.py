import shlex
import sys
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from smedic.commands import options
from smedic.commands.execute import INTERRUPTED
from smedic.commands.targeting import targeted, with_named
from smedic.targets import Targets

if TYPE_CHECKING:
    from smedic.history.repairs import Run
    from smedic.repair.planning import Entry
    from smedic.settings.schema import Settings


@targeted
def remediate(
    targets: Targets,
    named: options.Named = None,
    apply: Annotated[bool, typer.Option("--apply", help="Run those that are unattended or approved.")] = False,
    quiet: Annotated[bool, typer.Option("-q", "--quiet", help="Print only repairs that have ended, for cron.")] = False,
    transport: options.Transport = None,
    fanout: options.Fanout = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Repair the nodes that smedic holds. Without --apply, only show the playbook that each would get.

    It exits once all that is left waits for jobs or for people. The next call continues, also after a crash. Exit
    codes: 0 done, 1 waiting, 2 needs a person, 3 stopped.
    """
    from smedic.history.journal import Journal
    from smedic.repair import planning
    from smedic.repair.language.library import Library
    from smedic.report import playbooks
    from smedic.runner import requests
    from smedic.targets.select import select_to_work_on

    library = Library.load(settings := options.settings_from(config, transport, fanout))
    targets = with_named(targets, named)
    chosen, cluster = select_to_work_on(targets, settings, all_by_default=True)
    again, interrupted = shlex.join(["smedic", *sys.argv[1:]]), False
    if apply:
        before = requests.admit(library, [node.name for node in chosen])
        entries, interrupted = drive(before, settings, unattended=True, stay=False, quiet=quiet)
        pairs = zip(before, entries, strict=True)
        news = [now for was, now in pairs if (was.stage.is_open or was.is_new) and not now.stage.is_open]
    else:
        journal = Journal.read(settings, cluster)
        entries = news = list(planning.plan_remedies(library, chosen, journal, journal.store.ledger()))
    step = playbooks.next_command(entries, again if apply else f"{again} --apply")
    if not (entries or json or quiet):
        print("smedic holds no node there." if targets != Targets() else "smedic holds no node.")
    finish(entries, step, json=json, interrupted=interrupted, applied=apply, only=news if quiet else None)


def approve(nodes: options.NodeList, config: options.Config = None, json: options.Json = False) -> None:
    """Approve the playbooks that wait on these nodes. The next remediate --apply runs them."""
    from smedic.people import person
    from smedic.repair.language.library import Library
    from smedic.runner import requests
    from smedic.slurm.client import Slurm
    from smedic.targets.select import slurm_nodes

    library = Library.load(settings := options.settings_from(config))
    names = [node.name for node in slurm_nodes(nodes, Slurm(settings.slurm).cluster(), settings)]
    entries = requests.approve(library, names, person())
    ok = any(entry.stage.is_open for entry in entries)
    answer(entries, "smedic remediate --apply" if ok else None, json=json, ok=ok)


def drive(
    entries: Sequence["Entry"], settings: "Settings", *, unattended: bool, stay: bool, quiet: bool = False
) -> tuple[list["Entry"], bool]:
    """The entries as they stand afterwards, and whether it was interrupted."""
    from smedic.history.repairs import Stage
    from smedic.history.store import Store
    from smedic.nodesets import fold
    from smedic.repair.planning import Entry
    from smedic.report.playbooks import progress
    from smedic.runner import requests
    from smedic.runner.loop import Runner

    names = [e.node for e in entries if e.stage.is_open and not (e.is_new and e.stage is Stage.APPROVAL)]
    interrupted = False
    try:
        if names:
            watch = partial(progress, width=min(len(fold(names)), max(map(len, names)) + len("[-99]")))
            Runner(settings, names, unattended=unattended, stay=stay).complete((lambda _: None) if quiet else watch)
    except KeyboardInterrupt:
        interrupted = True
        if not unattended:
            requests.withdraw(names, settings)
    if names and not quiet and sys.stderr.isatty():  # It sets the progress, and a ^C, apart from the report.
        print(file=sys.stderr)
    repairs = Store().ledger().repairs
    return [Entry.of(repairs[e.node]) if e.node in names and e.node in repairs else e for e in entries], interrupted


def finish(
    entries: Sequence["Entry"],
    step: str | None,
    *,
    json: bool,
    interrupted: bool,
    applied: bool = True,
    run: "Run | None" = None,
    only: Sequence["Entry"] | None = None,
) -> NoReturn:
    from smedic.report import playbooks

    status, shown = playbooks.status_of(entries, skips_count=run is not None), entries if only is None else only
    if json:
        print(playbooks.as_json(shown, status, applied=applied, run=run))
    elif shown:
        playbooks.show(shown, step)
    raise typer.Exit(INTERRUPTED if interrupted else status.exit_code)


def answer(entries: Sequence["Entry"], step: str | None, *, json: bool, ok: bool) -> NoReturn:
    from smedic.findings import Status
    from smedic.report import playbooks

    status = Status.PASS if ok else Status.UNKNOWN
    if json:
        print(playbooks.as_json(entries, status, applied=True))
    else:
        playbooks.show(entries, step)
    raise typer.Exit(status.exit_code)
