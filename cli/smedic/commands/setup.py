import shlex
from pathlib import Path
from typing import Annotated

import typer

from smedic.commands import options
from smedic.context import Context
from smedic.model.findings import worst
from smedic.report import doctor as report
from smedic.report.document import dump
from smedic.report.screen import print_report
from smedic.settings.load import find
from smedic.settings.schema import Settings
from smedic.setup import init as setup
from smedic.setup.doctor import diagnose
from smedic.util.errors import SmedicError
from smedic.util.processes import login


def init(
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write the settings.")] = None,
    only_print: Annotated[bool, typer.Option("--print", help="Print the settings instead of writing them.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the file; keep the old one as FILE.old.")] = False,
    json: options.Json = False,
) -> None:
    """Write a settings file for this cluster.

    It also prints the lines for cron, systemd, sudo and Slurm, but does not install them.
    """
    path, slurm = config or setup.default_path(), Context.of(Settings()).slurm
    if path.exists() and not force and not only_print:
        raise SmedicError(f"{path} exists already; --print shows what init would write, and --force replaces it")
    slurm_config = slurm.config()
    text = setup.settings_text(slurm, slurm_config)
    snippets = setup.snippets(path, slurm, slurm_config, login())
    if only_print:
        snippets.insert(0, setup.Snippet("settings", f"The settings, in {path}", text.rstrip()))
    else:
        setup.write(path, text)
    if json:
        print(dump(path=str(path), written=not only_print, **{snippet.key: snippet.text for snippet in snippets}))
        return
    if not only_print:
        print(f"Wrote {path}.\n")
    for snippet in snippets:
        print(f"### {snippet.title}\n{snippet.text}\n")
    if only_print or ((usual := find()) and usual.resolve() == path.resolve()):
        print("Next: smedic doctor")
    else:
        print(f"Next: smedic doctor --config {shlex.quote(str(path))}")


def doctor(
    targets: options.Nodes,
    notify: Annotated[bool, typer.Option("--notify", help="Also send a test message.")] = False,
    transport: options.Transport = None,
    fanout: options.Fanout = None,
    config: options.Config = None,
    json: options.Json = False,
) -> None:
    """Test the set-up that unattended runs depend on, and say how to fix what fails."""
    context = options.context_from(config, transport, fanout)
    diagnoses = list(diagnose(targets, context, config or find(), send=notify))
    print_report(json, report.as_json, report.lines, diagnoses)
    raise typer.Exit(worst(one.status for one in diagnoses).exit_code)
