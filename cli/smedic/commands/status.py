import math
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from smedic.commands import completion, options
from smedic.commands.options import past
from smedic.context import Context
from smedic.control.manual.pauses import subject_of
from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.history.store import state_folder
from smedic.model.records import Event, EventKind
from smedic.remote.targets import Targets, split
from smedic.remote.targets.select import NO_MATCH, select_names, select_one
from smedic.report import events, status_page
from smedic.report import node as node_report
from smedic.report import status as status_report
from smedic.report.document import dump
from smedic.report.node import bundle_name, write_bundle
from smedic.report.pages import write_page
from smedic.report.screen import print_parts
from smedic.slurm.client import NoSlurm
from smedic.slurm.cluster import Cluster
from smedic.status import bug_report as nvidia
from smedic.status import job_events
from smedic.status.details import node_details
from smedic.status.overview import Overview
from smedic.status.shift import shift_since
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold
from smedic.util.words import moment, nearest, one_line, span

RECENT_DAYS = 7


def status(
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Add what happened since this: 12h, 08:00, yesterday.")
    ] = None,
    html: options.Html = None,
    config: options.Config = None,
    json: options.Json = False,
    nagios: options.Nagios = False,
) -> None:
    """Show what is broken, whom it affects and what to type. It needs neither SSH nor root."""
    options.one_of(html=bool(html), json=json, nagios=nagios)
    options.one_of(since=since is not None, html=bool(html), nagios=nagios)
    with options.errors_for_nagios(nagios):
        context = options.context_from(config)
        start = None if since is None else options.start_of(since, context.clock.now())
        transaction = _read_cluster(context)
        shift = None if start is None else shift_since(start, transaction)
        seen = Overview(transaction)
    if nagios:
        text, code = status_report.for_nagios(seen)
        print(text)
        raise typer.Exit(code)
    if html:
        write_page(html, status_page.as_html(seen, transaction))
    elif json:
        print_parts(status_report.json_parts(seen, shift))
    else:
        status_report.show(seen, shift)


def node(
    targets: options.Nodes,
    context: options.HeadContext,
    evidence: Annotated[bool, typer.Option("--evidence", help="Print the raw output behind its failures.")] = False,
    json: options.Json = False,
) -> None:
    """Show one node, and why smedic did or did not act on it."""
    options.one_of(evidence=evidence, json=json)
    name = select_one(targets, context)
    found = node_details(name, _read_cluster(context))
    if evidence and not found.current_evidence:
        raise SmedicError(next(iter(found.troubles), f"{name} has no failure for which output is kept"))
    if json:
        print(node_report.as_json(found))
    elif evidence:
        node_report.show_evidence(found)
    else:
        node_report.show(found)


def history(
    targets: options.Nodes,
    context: options.HeadContext,
    node: Annotated[list[str] | None, typer.Option(hidden=True, help="The same as -w.")] = None,
    check: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", autocompletion=completion.checks, help="Only these checks or codes: ecc, ecc/off."),
    ] = None,
    kind: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only these kinds of event, such as fail, drain or note.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Only since this: 2d, 2026-12-24.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Only before this.")] = None,
    json: options.Json = False,
) -> None:
    """Show what happened, who did it and why.

    Without --since it shows the last 7 days, and with --json all that is kept. With --job it shows what happened on
    the job's nodes while it ran, also if it has ended.
    """
    now = context.clock.now()
    checks, kinds, jobs = [word.lower() for word in split(check or ())], _kinds(kind or []), split(targets.jobs)
    start = 0 if since is None else past(since, "--since", now)
    end = math.inf if until is None else past(until, "--until", now)
    last_lines = []
    if since is None and not json and not jobs:
        start = min(end, now) - RECENT_DAYS * 86400
        window = f"the {RECENT_DAYS} days before {moment(end)}" if end < now else f"the last {RECENT_DAYS} days"
        last_lines.append(f"This covers {window}. For more, add --since, as in --since 90d.")
    targets = replace(targets.with_nodes(node or ()), jobs=())
    names = None if targets == Targets() else select_names(targets, context, all_by_default=True)
    runs = job_events.runs_of(jobs, context) if jobs else []
    if runs:
        ran_on = {name for run in runs for name in run.nodes}
        names = sorted(ran_on.intersection(names or ran_on))
        if not names:
            raise SmedicError(NO_MATCH)
    found = database.each_event(
        state_folder(), since=start, until=end, nodes=names, checks=checks or None, kinds=kinds or None
    )
    if runs:
        found = job_events.during(runs, found, from_start=since is None, to_end=until is None)
        last_lines.append(job_events.extent_of(jobs, runs))
    are_named = targets.are_given and not targets.filter_by_slurm
    first = _up_to_a_nodes(found)
    if names and are_named and not any(event.node for event in first):
        known = database.load(state_folder()).records
        if known and not any(name in known for name in names):
            raise SmedicError(f"the history knows no node {fold(names)}")
    if not first:
        for word in checks:  # A check that has events need not be installed any more.
            subject_of(word, context)
    if json:
        print_parts(events.json_parts(chain(first, found)))
        return
    if not first:
        print(f"Nothing of the kind is on record in {state_folder()}.")
    events.show(chain(first, found), last_lines)


def _up_to_a_nodes(found: Iterator[Event]) -> list[Event]:
    """Take the first events, up to one that is about a single node."""
    taken = []
    for event in found:
        taken.append(event)
        if event.node:
            break
    return taken


def _kinds(values: list[str]) -> list[EventKind]:
    known = {kind.value: kind for kind in EventKind}
    for word in (words := [word.lower() for word in split(values)]):
        if word not in known:
            raise SmedicError(f"--kind: there is no kind of event '{one_line(word, 40)}'; {nearest(word, known)}")
    return [known[word] for word in words]


def bundle(
    targets: options.Nodes,
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="PATH", help="The .tar.gz to write, or a folder for it.")
    ] = None,
    bug_report: Annotated[
        bool, typer.Option("--bug-report", help="Add the log of nvidia-bug-report.sh. It takes root, and minutes.")
    ] = False,
    keep_names: Annotated[bool, typer.Option("--keep-names", help="Keep admins' logins in the files.")] = False,
    transport: options.Transport = None,
    timeout: options.Timeout = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Pack one node's serial numbers, findings, raw output and logs for a vendor's ticket."""
    context = options.context_from(config, transport, timeout=timeout)
    name = select_one(targets, context)
    transaction = _read_cluster(context)
    found, path = node_details(name, transaction), Path(output or ".")
    if path.is_dir() or str(output).endswith("/"):
        path /= bundle_name(name)
    if path.exists():
        raise SmedicError(f"{path} exists already")
    seconds = None
    if bug_report:
        if not os.access(path.parent, os.W_OK):
            raise SmedicError(f"cannot write {path}: its folder is missing or not writable")
        seconds = nvidia.TIMEOUT if timeout is None else context.settings.probe_timeout
        if sys.stderr.isatty():
            options.warn(f"{nvidia.TOOL} may take up to {span(seconds)}")
    files, missing = write_bundle(found, path, transaction, keep_names=keep_names, bug_report_timeout=seconds)
    print(dump(path=str(path), files=files, missing=missing) if json else path)
    for line in missing:
        options.warn(f"the bundle lacks {one_line(line)}")


def _read_cluster(context: Context) -> Transaction:
    try:
        return Transaction.read(context)
    except NoSlurm:
        # Without Slurm, show the history only if nothing in it is held. A held node would look as if in service.
        transaction = Transaction.read(context, Cluster(at=context.clock.now()))
        if not transaction.last_checked or any(record.held_since for record in transaction.state.records.values()):
            raise
        return transaction
