"""Parameters, and how they and a node's own words get into texts and commands without becoming code."""

import re
from collections.abc import Mapping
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
_PLAIN_USE = re.compile(rf"(?<!\\)\$(?:({NAME})\b|\{{({NAME})\}})")
_TYPES: dict[str, tuple[Any, str, str]] = {
    "text": (Annotated[str, Field(pattern=r"^[^\x00]*$")], "text", "text"),
    "integer": (int, "a whole number", "2"),
    "boolean": (bool, "true or false", "true"),
    "duration": (Duration, "a duration such as 30s or 10m", "1m"),
    "path": (Annotated[str, Field(pattern=r"^/[^\x00]*$")], "an absolute path", "/"),
}
"""The type to validate by, its name in an error, and a value with which to check a playbook."""


class Parameter(Section):
    type: Annotated[Literal["text", "integer", "boolean", "duration", "path"], AnyCase] = Field(
        default="text", description="`text`, `integer`, `boolean`, `duration` or `path`."
    )
    default: str | None = Field(default=None, description="Without one, a value must be given.")
    help: str = Field(default="", description="For `playbook show`.")

    @property
    def example(self) -> str:
        return _TYPES[self.type][2] if self.default is None else self.default

    def read(self, text: str) -> str:
        """In the one spelling that commands get. A duration is in seconds."""
        kind, noun, _ = _TYPES[self.type]
        if not text and self.default == "":
            return text
        try:
            value = TypeAdapter(kind).validate_python(text)
        except ValidationError:
            raise ValueError(f"expected {noun}, not '{text}'") from None
        return (
            str(value).lower() if self.type == "boolean" else str(value).removesuffix(".0" * (self.type == "duration"))
        )


def used_in(text: str) -> set[str]:
    return {plain or braced for plain, braced in _PLAIN_USE.findall(text)}


def used_in_shell(script: str) -> set[str]:
    """Less the script's own, which it also names without a dollar sign when it sets them."""
    return {
        name
        for name in used_in(script)
        if not re.search(rf"(?<![\w$]){name}=|\b(?:for|read) [^;\n$]*\b{name}\b", script)
    }


def filled(text: str, variables: Mapping[str, str]) -> str:
    return Template(text).safe_substitute(variables)


def shell_command(script: str, variables: Mapping[str, str]) -> tuple[str, ...]:
    """The values travel in the environment. `${x+"$x"}` is one word, whether or not it stands in double quotes."""

    def quoted(use: re.Match[str]) -> str:
        name = use[1] or use[2]
        return f'${{{name}+"${name}"}}' if name in variables else use[0]

    assignments = (f"{name}={value}" for name, value in variables.items())
    return "env", *assignments, "sh", "-euc", _PLAIN_USE.sub(quoted, script)
