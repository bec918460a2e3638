"""What the shell offers for a value. Nothing here asks Slurm or a node, since either can hang."""

from collections.abc import Iterable

import typer

from smedic.collect.catalogue import catalogue
from smedic.remote.targets import STATES
from smedic.settings.load import load
from smedic.util.errors import SmedicError


def checks(context: typer.Context, incomplete: str) -> list[str]:
    try:
        return _next_in_list(incomplete, catalogue(load(context.params["config"])))
    except SmedicError:  # The command itself will say what is wrong.
        return []


def playbooks(context: typer.Context) -> list[str]:
    from smedic.repair.language.library import Library  # Slow, and every command imports this module.

    try:
        return list(Library.load(load(context.params["config"])).playbooks)
    except SmedicError:
        return []


def states(incomplete: str) -> list[str]:
    return _next_in_list(incomplete, STATES)


def _next_in_list(incomplete: str, names: Iterable[str]) -> list[str]:
    before, comma, _ = incomplete.rpartition(",")
    return [f"{before}{comma}{name}" for name in names]
