"""A site's checks in YAML: a command, and what it has to give."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Literal

from pydantic import Field

from smedic.checking import Check, Input
from smedic.findings import TOOL_MISSING, Finding, Remedy, fail, passed, unknown, warn
from smedic.probes import Output, Replies, Unavailable
from smedic.settings.values import AnyCase, CheckSettings, OneOrMore, Regex, Words
from smedic.words import one_line

CANNOT_RUN = (126, 127)


class CommandSettings(CheckSettings):
    command: str | None = Field(default=None, min_length=1, description="POSIX shell, for the node.")
    exit_code: Annotated[tuple[int, ...], Words] = Field(default=(), description="It must exit with one of these.")
    expect: Annotated[tuple[Regex, ...], OneOrMore] = Field(
        default=(), description="Regular expressions. Each must match a line of its output."
    )
    forbid: Annotated[tuple[Regex, ...], OneOrMore] = Field(default=(), description="None of these may match a line.")
    message: str | None = Field(default=None, description="What is wrong then, in place of smedic's words.")
    status: Annotated[Literal["fail", "warn"], AnyCase] = Field(default="fail", description="The worst that it gives.")
    remedy: Annotated[Remedy, AnyCase] = Field(default=Remedy.FIX, description="`fix`, `reset`, `reboot` or `replace`.")

    def commands(self) -> Mapping[str, str]:
        return {"its command": self.command} if self.command else {}


@cache
def command_check(name: str) -> Check:
    inputs = Input("replies", Replies, optional=False), Input("settings", CommandSettings, optional=False)
    return Check(name, _judge, inputs)


def _judge(replies: Replies, settings: CommandSettings) -> Iterator[Finding]:
    """A command of this site's."""
    for output in replies.values():
        if isinstance(output, Unavailable):
            yield unknown(output.code, output.message)
        elif output.exit_code in CANNOT_RUN and output.exit_code not in settings.exit_code:
            yield unknown(TOOL_MISSING, f"cannot run: {_first_line(output)}")
        elif settings.exit_code or settings.expect or settings.forbid:
            yield _as_expected(output, settings)
        else:
            yield _as_a_plugin(output, settings)


def _as_expected(output: Output, settings: CommandSettings) -> Finding:
    lines = output.text.splitlines()
    if settings.exit_code and output.exit_code not in settings.exit_code:
        return _problem("exit-code", _ending(output), settings)
    for pattern in settings.forbid:
        if (line := next((line for line in lines if re.search(pattern, line)), None)) is not None:
            return _problem("forbidden", f"it printed '{one_line(line, 150)}'", settings)
    for pattern in settings.expect:
        if not any(re.search(pattern, line) for line in lines):
            return _problem("no-match", f"no line matches '{pattern}' ({_ending(output)})", settings)
    # A command that failed has printed nothing forbidden either. But grep exits 1, in silence, when it finds nothing.
    if output.exit_code and output.stderr.strip() and not settings.exit_code and not settings.expect:
        return unknown("command-failed", _ending(output))
    return passed("as expected")


def _as_a_plugin(output: Output, settings: CommandSettings) -> Finding:
    text = _first_line(output).partition("|")[0]  # Performance data follows the bar.
    match output.exit_code:
        case 0:
            return passed(text or "exit code 0")
        case 1:
            return warn("warning", settings.message or text or "exit code 1")
        case 2:
            return _problem("critical", text or "exit code 2", settings)
    return unknown("command-failed", _ending(output))


def _problem(code: str, what: str, settings: CommandSettings) -> Finding:
    message = settings.message or what
    return fail(code, message, settings.remedy) if settings.status == "fail" else warn(code, message)


def _ending(output: Output) -> str:
    return ": ".join(filter(None, [f"exit code {output.exit_code}", _first_line(output)]))


def _first_line(output: Output) -> str:
    return one_line(output.text.strip().partition("\n")[0], 200)
