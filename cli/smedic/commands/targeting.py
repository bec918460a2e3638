"""The argument and the options that choose nodes, declared once for all commands."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from smedic.commands import completion, options
from smedic.remote.targets import Targets

Words = list[str] | None
LISTS = "gpu[01-04,07], @group, ^file, or - for standard input."
Nodes = Annotated[Words, typer.Argument(metavar="NODES", help="The same as -w.")]


def _options(
    nodes: Annotated[Words, typer.Option("-w", "--nodes", metavar="LIST", help=f"These nodes: {LISTS}")] = None,
    exclude: Annotated[Words, typer.Option("-x", "--exclude", metavar="LIST", help="Not these nodes.")] = None,
    group: Annotated[
        Words, typer.Option("-g", "--group", metavar="NAME", help="Only this group, such as category=dgx.")
    ] = None,
    partition: options.Partition = None,
    state: Annotated[
        Words,
        typer.Option(
            "--state", metavar="STATE", autocompletion=completion.states, help="Only nodes in this state, such as idle."
        ),
    ] = None,
    job: Annotated[Words, typer.Option(metavar="ID", help="Only the nodes of this job.")] = None,
) -> Targets:
    return Targets(*(tuple(words or ()) for words in (nodes, exclude, group, partition, state, job)))


def targeted(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the argument NODES and the options above in place of the command's parameter `targets`."""
    shared = inspect.signature(_options).parameters
    parameters = []
    for parameter in inspect.signature(command).parameters.values():
        if parameter.name == "targets":
            parameters += [parameter.replace(annotation=Nodes, default=None), *shared.values()]
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(targets: Words, **given: Any) -> None:
        chosen = _options(*map(given.pop, shared))
        command(targets=chosen.with_nodes(targets or ()), **given)

    signature = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in parameters])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run
