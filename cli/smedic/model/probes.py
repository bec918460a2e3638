"""A probe is a command for the nodes, with the parser that turns its output into one typed fact."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, get_type_hints

from smedic.util.words import one_line

Fact = TypeVar("Fact")

CUT_OFF = "output is cut off"
SEVERAL_REPORTS = "output holds several reports; give one for each node"
MAX_DIGITS = 20
"""As many as a counter of 64 bits can have."""


@dataclass(frozen=True)
class Output:
    stdout: str
    stderr: str = ""
    exit_code: int | None = None
    """None for saved output."""

    @property
    def text(self) -> str:
        """Both stdout and stderr."""
        return f"{self.stdout}\n{self.stderr}"


@dataclass(frozen=True)
class ClockReading:
    """One reading of the node's clock. All three values are Unix times."""

    node: float
    """What the node's clock showed."""
    asked: float
    """The sweeping host's clock before that."""
    answered: float
    """The sweeping host's clock after it."""


@dataclass(frozen=True)
class Unavailable:
    """Stands in for a fact that could not be had."""

    code: str
    """Such as `timeout` or `unreadable`."""
    message: str


class Replies(dict[str, Output | Unavailable]):
    """What came of each of the `commands` in a check's settings."""


class Unreadable(Exception):
    """Raised by a parser whose input is cut off or not in its format."""


@dataclass(frozen=True, eq=False)
class Probe:
    name: str
    command: str
    parse: Callable[[Output], Any] = lambda output: output
    tools: tuple[str, ...] = ()
    needs_gpu: bool = False
    required: bool = False
    looks_like: re.Pattern[str] | None = None
    trim: str = ""
    telling: str = ""
    open_ended: bool = False

    @property
    def is_gpu_tool(self) -> bool:
        return self.needs_gpu and bool(self.tools)

    def read(self, output: Output | Unavailable) -> object:
        """The fact, or why there is none."""
        if isinstance(output, Unavailable):
            return output
        try:
            return self.parse(output)
        except Unreadable as error:
            why = str(error) if output.text.strip() else "printed nothing"
        except (Exception, SystemExit) as error:
            why = f"printed something unexpected ({one_line(repr(error), 80)})"
        exit_code = f" (exit code {output.exit_code})" if output.exit_code else ""
        return Unavailable("unreadable", f"{self.name} {why}{exit_code}")


PROBES: dict[type, Probe] = {}
"""Every probe, by the type of its fact."""


def probe(
    name: str,
    command: str,
    *,
    tools: tuple[str, ...] = (),
    needs_gpu: bool = False,
    required: bool = False,
    looks_like: str | None = None,
    trim: str = "",
    telling: str = "",
    open_ended: bool = False,
) -> Callable[[Callable[[Output], Fact]], Callable[[Output], Fact]]:
    """Declare a parser as the source of the fact that it returns.

    `command` is POSIX shell. It runs where at least one of `tools` is installed and, with `needs_gpu`, on GPU nodes
    only. Where a `required` probe has no tool, its checks are unknown instead of skipped. `looks_like` is a pattern by
    which `smedic inspect` recognises saved output. `trim` is a `sed -E` script that drops useless bulk on the node.
    `telling` is a pattern for the lines of a long output that `smedic node` shows as evidence. `open_ended` says that
    the first lines of the output look like all of it, so that none of it counts when a signal has ended the command.
    """

    def register(parse: Callable[[Output], Fact]) -> Callable[[Output], Fact]:
        pattern = re.compile(looks_like, re.MULTILINE) if looks_like else None
        kind = get_type_hints(parse)["return"]
        if kind in PROBES or not isinstance(kind, type) or kind.__module__ == "builtins":
            raise TypeError(f"the probe {name} has to return a class of its own")
        PROBES[kind] = Probe(name, command, parse, tools, needs_gpu, required, pattern, trim, telling, open_ended)
        return parse

    return register


def facts_in(outputs: Mapping[Probe, Output | Unavailable]) -> dict[type, object]:
    return {kind: probe.read(outputs[probe]) for kind, probe in PROBES.items() if probe in outputs}


@cache
def plain_probe(name: str, command: str) -> Probe:
    """A probe whose fact is its raw output. Nodes that run the same command share it."""
    return Probe(name, command)


def not_understood(output: Output) -> Unreadable:
    return Unreadable(f"printed something unexpected: {one_line(output.text, 120)}")
