"""The arguments and options that several commands share, and the context that they describe."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Annotated

import typer
from pydantic import TypeAdapter, ValidationError

from smedic.commands import completion
from smedic.commands.base import OptionsOf
from smedic.context import Context
from smedic.policy.due import BATCH, Due
from smedic.remote.targets import Targets
from smedic.report.document import nagios_text
from smedic.settings.load import SYSTEM_FILE, find, load, salvage
from smedic.settings.schema import Settings, TransportName
from smedic.settings.values import Deadline, seconds
from smedic.util.errors import COULD_NOT_LOOK, SmedicError
from smedic.util.words import moment, one_line


def _page(path: Path | None) -> Path | None:
    if str(path).startswith("--"):
        raise SmedicError("--html needs the name of a file, or - for stdout")
    return path


Partition = Annotated[list[str] | None, typer.Option("-p", "--partition", metavar="NAME", help="Only this partition.")]
JobId = Annotated[str, typer.Argument(metavar="JOB", help="812, an array task 812_3, or a component 812+1.")]
OutputFile = Annotated[
    Path | None,
    typer.Option("--output", metavar="FILE", readable=False, help="Read this in place of the job's output file."),
]

Transport = Annotated[
    TransportName | None, typer.Option(metavar="NAME", help="How to reach the nodes: fabric, ssh, pdsh or local.")
]
Fanout = Annotated[
    int | None, typer.Option("-f", "--fanout", min=1, metavar="N", help="How many nodes to connect to at a time.")
]
Timeout = Annotated[
    str | None, typer.Option(metavar="DURATION", help="How long each command on a node may take, such as 30s.")
]

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="The settings file.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Nagios = Annotated[bool, typer.Option("--nagios", help="Print one line, as a Nagios plug-in.")]
Html = Annotated[
    Path | None, typer.Option(metavar="FILE", callback=_page, help="Write a web page to FILE, or - for stdout.")
]
Verbose = Annotated[bool, typer.Option("-v", "--verbose", help="Also show the checks that pass.")]
Period = Annotated[
    str | None,
    typer.Option(
        "--due", metavar="DURATION", help="For cron: test a few idle nodes whose last test is older, such as 7d."
    ),
]
DueBatch = Annotated[
    int | None,
    typer.Option("--batch", min=1, metavar="N", help=f"With --due, at most N nodes; by default {BATCH}."),
]
Words = list[str] | None
LISTS = "gpu[01-04,07], @group, ^file, or - for standard input."
LONGEST = 10 * 365 * 86400
DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}


def context_from(
    config: Config = None, transport: Transport = None, fanout: Fanout = None, timeout: Timeout = None
) -> Context:
    """The context for the settings file, with the options on top."""
    return _context(load(config), transport, fanout, timeout)


def _context(settings: Settings, transport: Transport, fanout: Fanout, timeout: Timeout) -> Context:
    options = {
        "transport": transport,
        "fanout": fanout,
        "probe_timeout": None if timeout is None else deadline(timeout),
    }
    given = {key: value for key, value in options.items() if value is not None}
    return Context.of(settings.model_copy(update=given))


def context_to_stop(config: Config = None) -> Context:
    """The context for an emergency command, which must work even with a mistake in the settings."""
    try:
        return context_from(config)
    except SmedicError as error:
        warn(f"{error}; going on without the settings that do not load")
        return Context.of(salvage(config))


def context_for_anyone(
    config: Config = None, transport: Transport = None, fanout: Fanout = None, timeout: Timeout = None
) -> Context:
    """The context for a researcher's command. The site's settings can hold secrets, so they may be unreadable."""
    is_secret = not config and find() == SYSTEM_FILE and not os.access(SYSTEM_FILE, os.R_OK)
    return _context(Settings() if is_secret else load(config), transport, fanout, timeout)


def warn(message: str) -> None:
    print(f"smedic: {one_line(message, 1100)}", file=sys.stderr)


def confirm() -> None:
    print("\nGo ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    reply = sys.stdin.readline()
    if not (reply and sys.stdin.isatty()):  # Then no Enter has ended the line.
        print(file=sys.stderr)
    if reply.strip().lower() not in ("y", "yes"):
        raise SmedicError("nothing was changed" if reply else "nothing was changed; where nobody can answer, use --yes")


def one_of(**given: bool) -> None:
    """Refuse options that exclude each other."""
    if len(names := [f"--{name}" for name, is_given in given.items() if is_given]) > 1:
        raise SmedicError(f"choose one of {' and '.join(names)}")


@contextmanager
def errors_for_nagios(nagios: bool) -> Iterator[None]:
    """With `nagios`, print an error on stdout, since Nagios does not read stderr."""
    try:
        yield
    except SmedicError as error:
        if not nagios:
            raise
        print(nagios_text(str(error)))
        raise typer.Exit(COULD_NOT_LOOK) from None


def deadline(text: str) -> float:
    try:
        return TypeAdapter(Deadline).validate_python(text)
    except ValidationError:
        raise SmedicError(f"--timeout: expected a duration such as 30s or 2m, up to 7d, not '{text}'") from None


def due_from(period: Period = None, batch: DueBatch = None) -> Due | None:
    if period is not None:
        return Due(duration(period, "--due"), batch or BATCH)
    if batch:
        raise SmedicError("--batch needs --due")
    return None


def _targets(
    targets: Annotated[Words, typer.Argument(metavar="NODES", help="The same as -w.")] = None,
    nodes: Annotated[Words, typer.Option("-w", "--nodes", metavar="LIST", help=f"These nodes: {LISTS}")] = None,
    exclude: Annotated[Words, typer.Option("-x", "--exclude", metavar="LIST", help="Not these nodes.")] = None,
    group: Annotated[
        Words, typer.Option("-g", "--group", metavar="NAME", help="Only this group, such as category=dgx.")
    ] = None,
    partition: Partition = None,
    state: Annotated[
        Words,
        typer.Option(
            "--state", metavar="STATE", autocompletion=completion.states, help="Only nodes in this state, such as idle."
        ),
    ] = None,
    job: Annotated[Words, typer.Option(metavar="ID", help="Only the nodes of this job.")] = None,
) -> Targets:
    chosen = Targets(*(tuple(words or ()) for words in (nodes, exclude, group, partition, state, job)))
    return chosen.with_nodes(targets or ())


Nodes = Annotated[Targets, OptionsOf(_targets, "targets nodes exclude group partition state job")]
HeadContext = Annotated[Context, OptionsOf(context_from, "config")]
NodesContext = Annotated[Context, OptionsOf(context_from, "transport fanout config")]
ChecksContext = Annotated[Context, OptionsOf(context_from, "transport fanout timeout config")]
StopContext = Annotated[Context, OptionsOf(context_to_stop, "config")]
UsersContext = Annotated[Context, OptionsOf(context_for_anyone, "config")]
DueOptions = Annotated[Due | None, OptionsOf(due_from, "period batch")]


def past(text: str, option: str, now: float) -> float:
    """A duration before `now`, such as `2d`, or a date."""
    return _point(text, option, now, direction=-1)


def start_of(since: str, now: float) -> float:
    """The start of a period that lasts until now."""
    if (start := past(since, "--since", now)) > now:
        raise SmedicError(f"--since: {since} is in the future")
    return start


def future(text: str, option: str, now: float) -> float:
    """A duration after `now`, such as `4h`, or a date."""
    at = _point(text, option, now, direction=1)
    if at <= now:
        raise SmedicError(f"{option}: {moment(at)} is not in the future")
    if at >= now + LONGEST:
        raise SmedicError(f"{option}: {moment(at)} is more than ten years from now")
    return at


def duration(text: str, option: str) -> float:
    """Seconds. A bare number is refused, since nobody would mean seconds by it."""
    with suppress(ValueError):
        if text.strip()[-1:].isalpha():
            return seconds(text)
    raise SmedicError(f"{option}: expected a duration with its unit, such as 30m, 4h or 2d, not '{text}'")


def after(text: str, option: str, now: float) -> float:
    """A duration after `now`, and never a date."""
    duration(text, option)
    return future(text, option, now)


def _point(text: str, option: str, now: float, direction: int) -> float:
    word, today = text.strip().lower(), datetime.fromtimestamp(now).date()
    try:
        if word in DAYS:
            return datetime.combine(today + timedelta(DAYS[word]), time()).timestamp()
        if clock := re.fullmatch(r"(\d{1,2}):(\d\d)", word):
            at = datetime.combine(today, time(int(clock[1]), int(clock[2])))
            if (at.timestamp() - now) * direction <= 0:
                at += timedelta(direction)
            return at.timestamp()
        if re.match(r"\d{4}-|\d{8}", word):
            return datetime.fromisoformat(word.upper()).timestamp()
        if not word[-1:].isalpha():
            raise ValueError("a bare number would count as seconds, which nobody means here")
        return now + direction * min(seconds(word), 2 * LONGEST)
    except (ValueError, OverflowError):
        expected = "a duration such as 4h or 2d, or a time such as 17:30, 2026-12-24 or '2026-12-24 08:00'"
        raise SmedicError(f"{option}: expected {expected}, not '{text}'") from None
