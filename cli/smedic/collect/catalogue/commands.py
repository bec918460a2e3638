"""A site's checks in YAML: a command, and the exit code or output that it must have."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from pydantic import Field

from smedic.model.findings import TOOL_MISSING, Finding, Remedy, fail, passed, skip, unknown, warn
from smedic.model.probes import Output, Replies, Unavailable
from smedic.settings.values import AnyCase, CheckSettings, OneOrMore, Regex, Shell, Words
from smedic.util.words import one_line

CANNOT_RUN = (126, 127)
TIMED_OUT = 124
SHELLS_NAME = re.compile(r"^smedic-probe: (?:(?:line )?\d+: |eval: )*")
# The shell exits 2 for a syntax error, which would otherwise read as a plug-in's CRITICAL.
SYNTAX_ERROR = re.compile(r"\beval: (?:line \d+: )?(.*(?:syntax error|unexpected EOF).*)", re.IGNORECASE)


class CommandSettings(CheckSettings):
    command: Annotated[str, Shell] | None = Field(
        default=None,
        min_length=1,
        description="POSIX shell, for the node. Without the next three keys it is judged as a Nagios plug-in.",
    )
    exit_code: Annotated[tuple[int, ...], Words] = Field(default=(), description="It must exit with one of these.")
    expect: Annotated[tuple[Regex, ...], OneOrMore] = Field(
        default=(), description="Regular expressions. Each must match a line of its output."
    )
    forbid: Annotated[tuple[Regex, ...], OneOrMore] = Field(default=(), description="None of these may match a line.")
    message: str | None = Field(default=None, description="The message of a failure, in place of smedic's.")
    status: Annotated[Literal["fail", "warn"], AnyCase] = Field(default="fail", description="At worst: `fail`, `warn`.")
    remedy: Annotated[Remedy, AnyCase] = Field(default=Remedy.FIX, description="`fix`, `reset`, `reboot` or `replace`.")

    def commands(self) -> Mapping[str, str]:
        return {"its command": self.command} if self.command else {}


def judge_command(replies: Replies | None, settings: CommandSettings) -> Iterator[Finding]:
    """A command of the site's own."""
    if not replies:
        yield skip("no-command", "its command is set only for other nodes")
    for output in (replies or {}).values():
        if isinstance(output, Unavailable):
            yield unknown(output.code, output.message)
        elif output.exit_code in CANNOT_RUN and output.exit_code not in settings.exit_code:
            yield unknown(TOOL_MISSING, f"cannot run: {_first_line(output) or 'no such program'}")
        elif output.exit_code == 2 and (error := SYNTAX_ERROR.search(output.stderr)):
            yield unknown("command-failed", f"the command is not valid in sh: {error[1]}")
        elif settings.exit_code or settings.expect or settings.forbid:
            yield _as_expected(output, settings)
        else:
            yield _as_a_plugin(output, settings)


def _as_expected(output: Output, settings: CommandSettings) -> Finding:
    lines = output.stdout.splitlines() + output.stderr.splitlines()
    if settings.exit_code and output.exit_code not in settings.exit_code:
        return _problem("exit-code", _ending(output), settings)
    for pattern in settings.forbid:
        if (line := next((line for line in lines if re.search(pattern, line)), None)) is not None:
            return _problem("forbidden", f"it printed '{one_line(line, 150)}'", settings)
    for pattern in settings.expect:
        if not any(re.search(pattern, line) for line in lines):
            return _problem("no-match", f"no line matches '{pattern}' ({_ending(output)})", settings)
    # A command that failed prints nothing forbidden, and must not pass for that. The exception is grep's silent exit 1.
    found_nothing = output.exit_code == 1 and not output.stderr.strip()
    if output.exit_code and not found_nothing and not settings.exit_code and not settings.expect:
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
    code = f"exit code {output.exit_code}"
    if output.exit_code == TIMED_OUT:
        code += " (timed out)"
    return ": ".join(filter(None, [code, _first_line(output)]))


def _first_line(output: Output) -> str:
    return one_line(SHELLS_NAME.sub("", output.text.strip().partition("\n")[0]), 200)
