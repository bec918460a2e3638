import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from smedic.collect.catalogue.selection import list_checks, partitions_of
from smedic.commands import completion, options
from smedic.remote.targets import split
from smedic.report import checks as checks_report
from smedic.settings.load import save
from smedic.setup.nhc import import_conf
from smedic.util.errors import SmedicError


def checks(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", autocompletion=completion.checks, help="Show these in full.")
    ] = None,
    node: Annotated[
        str | None, typer.Option("-w", "--node", metavar="NAME", help="Show the settings that apply to this node.")
    ] = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """List smedic's checks and the site's, with their settings."""
    context = options.context_from(config)
    partitions, remark = partitions_of(node, context.settings, context.slurm) if node else ((), None)
    entries = list_checks(context.settings, split(names or ()), node, partitions)
    if remark:
        options.warn(remark)
    if json:
        print(checks_report.as_json(entries, node))
    else:
        checks_report.show(entries, in_full=bool(names))
    raise typer.Exit(3 if any(entry.trouble for entry in entries) else 0)


def import_nhc(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The nhc.conf.")],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the settings here, not to stdout.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE, and keep the old one as FILE.old.")] = False,
    json: options.Json = False,
) -> None:
    """Translate an nhc.conf into settings.

    Nothing in the file is run. If some lines cannot be translated, smedic lists them and exits 1.
    """
    result = import_conf(file)
    if output and os.path.lexists(output) and not force:
        raise SmedicError(f"{output} exists already; --force replaces it")
    if output:
        save(output, result.settings)
    if json:
        print(checks_report.import_as_json(result, output))
    elif not output:
        print(result.settings, end="", flush=True)
    print(checks_report.import_summary(result, output), file=sys.stderr)
    raise typer.Exit(1 if result.untranslated else 0)
