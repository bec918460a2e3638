"""Parameters and smedic's own variables. A command gets each in its environment, as one word and never as code."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from string import Template
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from smedic.settings.values import AnyCase, Duration, Section

BUILT_IN = {
    "node": "The node's name.",
    "playbook": "The playbook's name.",
    "cause": "The check and code behind the hold.",
    "message": "Their message.",
    "gpu": "Their GPU's index, if they have one.",
    "failure": "Why the playbook before this one escalated.",
    "bundle": "The path of the last bundle.",
    "output": "The end of what the last command printed.",
}
NAME = r"[a-z][a-z0-9_]*"
_TYPES: dict[str, tuple[Any, str, str]] = {
    "text": (Annotated[str, Field(pattern=r"^[^\x00]*$")], "text", "text"),
    "integer": (int, "a whole number", "2"),
    "boolean": (bool, "true or false", "true"),
    "duration": (Duration, "a duration such as 30s or 10m", "1m"),
    "path": (Annotated[str, Field(pattern=r"^/[^\x00]*$")], "an absolute path", "/"),
}
"""The type to validate by, its name in an error, and a value with which to check a playbook."""
_TOKEN = re.compile(
    r"""\\. | \$\$ | \$\(\( | \$\( | \$\{\w* | (?:\$|\b)[A-Za-z_]\w* | [()}"'`\n] | (?<![^\s;&|(])\#
    | <<< | <<-?[ \t]*(?P<quote>['"\\]?)(?P<mark>[\w.-]+)['"]?""",
    re.VERBOSE | re.DOTALL,
)
_ANY_USE = re.compile(r"\$\{?(\w+)")
_BEFORE_CODE = re.compile(r"\b(?:trap|eval|(?:ba|da)?sh(?: +-\w+)* +-\w*c) +\Z")
"""Single quotes after these hold more shell, which has the same environment."""
_HERE = "<<"


class Parameter(Section):
    type: Annotated[Literal["text", "integer", "boolean", "duration", "path"], AnyCase] = Field(
        default="text", description="`text`, `integer`, `boolean`, `duration` or `path`."
    )
    default: str | None = Field(default=None, description="Without one, a value must be given.")
    help: str = Field(default="", description="For `playbook show`.")

    @property
    def example(self) -> str:
        return _TYPES[self.type][2] if self.default is None else self.default

    @property
    def is_number(self) -> bool:
        return self.type in ("integer", "duration")

    def read(self, text: str) -> str:
        """The value, in the one spelling that commands get. A duration is in seconds."""
        kind, noun, _ = _TYPES[self.type]
        if not text and self.default == "":
            return text
        try:
            value = TypeAdapter(kind).validate_python(text)
        except ValidationError:
            raise ValueError(f"expected {noun}, not '{text}'") from None
        if self.type == "boolean":
            return str(value).lower()
        return str(value).removesuffix(".0") if self.type == "duration" else str(value)


def used_in(text: str) -> set[str]:
    return set(re.findall(r"\$(?:\$|\{?#?([A-Za-z_]\w*))", text)) - {""}


def filled(text: str, variables: Mapping[str, str]) -> str:
    return Template(text).safe_substitute(variables)


class Place(Enum):
    CODE = auto()
    ARITHMETIC = auto()
    LITERAL = auto()
    """In single quotes, or in a here-document with a quoted mark."""


@dataclass(frozen=True)
class Use:
    name: str
    start: int
    end: int
    place: Place
    operator: str = ""
    """What follows the name in `${name:-word}` and its kin, less the colon."""


def shell_command(script: str, variables: Mapping[str, str]) -> tuple[str, ...]:
    """The arguments of a detached command. Its leading `name=value` words stay out of every process's arguments."""
    # `${x+"$x"}` is one word, whether or not it stands in double quotes.
    # `${x:+words}` yields those words and not the value.
    own = [use for use in uses(script) if use.name in variables and use.place is Place.CODE and use.operator != "+"]
    additions = [*((use.start, f'${{{use.name}+"') for use in own), *((use.end, '"}') for use in own)]
    for at, text in sorted(additions, reverse=True):
        script = script[:at] + text + script[at:]
    return *(f"{name}={value}" for name, value in variables.items()), "sh", "-euc", script


def sets(script: str, name: str) -> bool:
    return bool(re.search(rf"(?<![^\s;&|(`']){name}=|\b(?:for|read|getopts) [^;\n$]*\b{name}\b", script))


def uses(script: str, at: int = 0, end: int | None = None, within: str = "") -> Iterator[Use]:
    end = len(script) if end is None else end
    opened, documents = [(within, at)], list[re.Match[str]]()
    while token := _TOKEN.search(script, at, end):
        word, at = token[0], token.end()
        top, began = opened[-1]
        around = next(one for one, _ in reversed(opened) if one != "(" and not one.startswith("${"))
        is_text, place = around in ('"', _HERE), Place.ARITHMETIC if around == "$((" else Place.CODE
        if word == "}" and top.startswith("${"):
            opened.pop()
            yield Use(top[2:], began, at, place, script[began + len(top) : at - 1].lstrip(":")[:1])
        elif (word in '"`' and word == top) or (word == ")" and top in ("(", "$(", "$((")):
            opened.pop()
        elif word.startswith(("$(", "${", "`")) or (word == '"' and top != _HERE) or (word == "(" and not is_text):
            opened.append((word, token.start()))
            if word == "$((":
                opened.append(("(", at))
        elif word.removeprefix("$").isidentifier() and (word[0] == "$" or place is Place.ARITHMETIC):
            yield Use(word.removeprefix("$"), token.start(), at, place)
        elif is_text or place is Place.ARITHMETIC:
            at = token.start() + len(_HERE) if token["mark"] else at
        elif word == "'":
            close = _find("'", script, at, end)[0]
            is_code = _BEFORE_CODE.search(script, max(token.start() - 100, 0), token.start())
            yield from uses(script, at, close) if is_code else _literal(script, at, close)
            at = close + 1
        elif word == "#" and not top.startswith("${"):
            at = _find("\n", script, at, end)[0]
        elif token["mark"]:
            documents.append(token)
        while word == "\n" and documents and not is_text:
            head = documents.pop(0)
            close, after = _find(rf"(?m)^\t*{re.escape(head['mark'])}$\n?", script, at, end)
            yield from _literal(script, at, close) if head["quote"] else uses(script, at, close, _HERE)
            at = after


def _find(pattern: str, script: str, at: int, end: int) -> tuple[int, int]:
    found = re.compile(pattern).search(script, at, end)
    return found.span() if found else (end, end)


def _literal(script: str, at: int, end: int) -> Iterator[Use]:
    return (Use(use[1], *use.span(), Place.LITERAL) for use in _ANY_USE.finditer(script, at, end))
