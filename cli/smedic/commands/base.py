"""What every command has: shared options, the option --debug, and help in the form of a manual page."""

import functools
import inspect
import logging
import re
import sys
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, get_args

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption

from smedic.util.words import printable


class Command(TyperCommand):
    def __init__(self, name: str | None, **attributes: Any) -> None:
        super().__init__(name, **attributes)
        self.params.append(_debug_option())

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Write `NODES...` where Typer writes `{NODES}...`."""
        return [piece.replace("{", "").replace("}", "") for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Leave out Typer's types and ranges, such as `<list[str]>` and `[x>=1]`."""
        arguments, options = [], []
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument) and parameter.help:
                arguments.append((parameter.metavar, parameter.help))
            elif isinstance(parameter, TyperOption) and (row := parameter.get_help_record(ctx)):
                names, text = row
                options.append((names, re.sub(r"  \[x>=\d+\]|; \d+<=x<=\d+", "", text)))
        for title, rows in (("Arguments", arguments), ("Options", options)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


class Group(TyperGroup):
    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.params.append(_debug_option())


class OptionsOf(NamedTuple):
    """Annotates a command's parameter, which then stands for these options of `build`, and gets what that returns."""

    build: Callable[..., object]
    names: str


class App(typer.Typer):
    def command(self, name: str | None = None, **keys: Any) -> Callable[[Any], Any]:
        register = super().command(name, **{"cls": Command, **keys})
        return lambda function: register(_with_shared_options(function))


def _with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    parameters, shared = [], {}
    for one in inspect.signature(command).parameters.values():
        match get_args(one.annotation):
            case _, OptionsOf(build, names):
                shared[one.name] = build, names.split()
                parameters += [inspect.signature(build).parameters[name] for name in names.split()]
            case _:
                parameters.append(one)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        built = {name: build(**{key: given.pop(key) for key in keys}) for name, (build, keys) in shared.items()}
        command(**built, **given)

    signature = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in parameters])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


class DebugHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            # A progress bar replaces sys.stderr while it is shown, so look the stream up each time.
            sys.stderr.write(f"{printable(self.format(record))}\n")
        except OSError:
            self.handleError(record)


def _start_debug_log(asked: bool) -> None:
    """Switch on smedic's own loggers. Those of Paramiko and Apprise stay off, since they print secrets."""
    logger = logging.getLogger("smedic")
    if asked and not logger.handlers:
        handler = DebugHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s.%(msecs)03d  %(message)s", "%H:%M:%S"))
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)
        logger.propagate = False


def _debug_option() -> Any:
    """Typer makes an option only from a function's parameter."""
    option = typer.Option(
        "--debug", callback=_start_debug_log, expose_value=False, help="Log each Slurm, SSH and BMC call to stderr."
    )
    holder = typer.Typer(add_completion=False)

    @holder.command()
    def _(debug: Annotated[bool, option] = False) -> None: ...

    return typer.main.get_command(holder).params[0]
