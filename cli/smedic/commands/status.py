import sys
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
from smedic.remote.targets import Targets, split
from smedic.remote.targets.select import select_names, select_one
from smedic.report import events
from smedic.report import node as node_report
from smedic.report import status as status_report
from smedic.report.document import dump
from smedic.report.node import bundle_name, write_bundle
from smedic.slurm.client import NoSlurm
from smedic.slurm.cluster import Cluster
from smedic.status.details import node_details
from smedic.status.overview import Overview
from smedic.util.errors import SmedicError
from smedic.util.files import replace_file
from smedic.util.nodesets import fold
from smedic.util.words import one_line


def status(
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a web page to FILE, or - for stdout.")
    ] = None,
    config: options.Config = None,
    json: options.Json = False,
    nagios: options.Nagios = False,
) -> None:
    """Show what is broken, whom it affects and what to type. It needs neither SSH nor root."""
    if str(html).startswith("--"):
        raise SmedicError("--html needs the name of a file, or - for stdout")
    options.one_of(html=bool(html), json=json, nagios=nagios)
    with options.errors_for_nagios(nagios):
        transaction = _read_cluster(options.context_from(config))
        seen = Overview(transaction)
    if nagios:
        text, code = status_report.for_nagios(seen)
        print(text)
        raise typer.Exit(code)
    if html:
        page = status_report.as_html(seen, transaction).encode()
        if str(html) == "-":
            sys.stdout.buffer.write(page)
        else:
            replace_file(html, page)
    elif json:
        print(status_report.as_json(seen))
    else:
        status_report.show(seen)


@options.shared
def node(
    targets: Targets,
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


@options.shared
def history(
    targets: Targets,
    context: options.HeadContext,
    node: Annotated[list[str] | None, typer.Option(hidden=True, help="The same as -w.")] = None,
    check: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", autocompletion=completion.checks, help="Only these checks or codes: ecc, ecc/off."),
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Only since this: 2d, 2026-12-24.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Only before this.")] = None,
    json: options.Json = False,
) -> None:
    """Show what happened, who did it and why."""
    now = context.clock.now()
    checks = [word.lower() for word in split(check or ())]
    targets = targets.with_nodes(node or ())
    names = None if targets == Targets() else select_names(targets, context, all_by_default=True)
    found = database.events(
        state_folder(),
        since=0 if since is None else past(since, "--since", now),
        until=float("inf") if until is None else past(until, "--until", now),
        nodes=names,
        checks=checks or None,
    )
    are_named = targets.are_given and not targets.filter_by_slurm
    if names and are_named and not any(event.node for event in found):
        known = database.load(state_folder()).records
        if known and not any(name in known for name in names):
            raise SmedicError(f"the history knows no node {fold(names)}")
    if not found:
        for word in checks:  # A check that has events need not be installed any more.
            subject_of(word, context)
    if json:
        print(events.as_json(found))
    elif found:
        events.show(found)
    else:
        print(f"Nothing of the kind is on record in {state_folder()}.")


@options.shared
def bundle(
    targets: Targets,
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="PATH", help="The .tar.gz to write, or a folder for it.")
    ] = None,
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
    files, missing = write_bundle(found, path, transaction)
    print(dump(path=str(path), files=files, missing=missing) if json else path)
    for line in missing:
        options.warn(f"the bundle lacks {one_line(line)}")


def _read_cluster(context: Context) -> Transaction:
    try:
        return Transaction.read(context, context.slurm.cluster())
    except NoSlurm:
        # Without Slurm, show the history only if nothing in it is held. A held node would look as if in service.
        transaction = Transaction.read(context, Cluster(at=context.clock.now()))
        if not transaction.last_checked or any(record.held_since for record in transaction.state.records.values()):
            raise
        return transaction
