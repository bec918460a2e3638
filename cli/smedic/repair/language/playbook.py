"""One playbook file. All that is wrong with it is found here, before any step runs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field

from smedic.errors import SmedicError
from smedic.findings import Finding
from smedic.repair.language import steps, variables
from smedic.repair.language.steps import STEPS, TEXT_KEYS, WORDS, Step
from smedic.repair.language.variables import BUILT_IN, Parameter
from smedic.settings.document import Document, Location, nearest
from smedic.settings.values import Names, Section


class Outline(Section):
    version: int = Field(default=1, ge=1, le=1, description="The version of this format.")
    summary: str = Field(min_length=1, description="One line, for `playbook list`.")
    answers: Names = Field(
        default=(), description="The holds for which `remediate` picks it: remedies, checks, or check/code."
    )
    parameters: dict[str, Parameter] = Field(default={}, description="By name.")
    batch: int = Field(default=4, ge=1, description="How many nodes `playbook run` takes at a time.")
    canary: bool = Field(default=False, description="One node goes first and alone, and must succeed.")
    vouches: bool = Field(
        default=False, description="Whoever runs it says that the node is repaired. It may end any hold of theirs."
    )
    steps: tuple[Any, ...] = Field(min_length=1, description="Each is a word, `word: value`, or `word:` with keys.")


@dataclass(frozen=True)
class Playbook:
    name: str
    outline: Outline
    document: Document
    steps: tuple[Step, ...]
    """With the values that it was read with, or else with examples."""

    @classmethod
    def read(
        cls, name: str, path: Path, content: bytes | None = None, values: Mapping[str, str] | None = None
    ) -> "Playbook":
        document = Document(path, content, noun="key")
        outline = document.validate(Outline, document.data)
        known = _examples(document, outline) | dict(values or {})
        found = tuple(_step(document, ("steps", n), entry, known) for n, entry in enumerate(outline.steps))
        _check_order(document, found)
        if outline.vouches and outline.answers:
            raise document.error(("vouches",), "only a person can vouch, so it cannot also have `answers`")
        return cls(name, outline, document, found)

    @property
    def source(self) -> str:
        """All that matters of the file, in a form that reads the same way again."""
        return yaml.serialize_all(filter(None, [self.document.root]))

    @property
    def drains(self) -> bool:
        return any(isinstance(step, steps.Drain) for step in self.steps)

    def fit(self, cause: Finding) -> int:
        """How closely it answers the cause. A bare check stands for those of its codes that need only a `fix`."""
        words = (cause.remedy, cause.check if cause.remedy == "fix" else None, cause.label)
        return max((n + 1 for n, word in enumerate(words) if word in self.outline.answers), default=0)

    def values(self, given: Mapping[str, str], origin: str) -> dict[str, str]:
        """`origin` names where they were given."""
        parameters = self.outline.parameters
        if unknown := [name for name in given if name not in parameters]:
            hint = nearest(unknown[0], parameters) if parameters else "it takes none"
            raise SmedicError(f"{origin}: {self.name} has no parameter '{unknown[0]}'; {hint}")
        read = {}
        for name, text in given.items():
            try:
                read[name] = parameters[name].read(text)
            except ValueError as error:
                raise SmedicError(f"{origin}: {name}: {error}") from None
        return read

    def completed(self, values: Mapping[str, str]) -> dict[str, str]:
        for name, parameter in self.outline.parameters.items():
            if name not in values and parameter.default is None:
                raise self.document.error(("parameters", name), f"it has no value; give one with --set {name}=VALUE")
        return {
            name: values[name] if name in values else one.read(one.example)
            for name, one in self.outline.parameters.items()
        }


def _examples(document: Document, outline: Outline) -> dict[str, str]:
    examples = {}
    for name, parameter in outline.parameters.items():
        if not re.fullmatch(variables.NAME, name) or name in BUILT_IN:
            rule = "smedic sets that variable" if name in BUILT_IN else "use small letters, digits and _"
            raise document.error(("parameters", name), f"not a name for a parameter: {rule}")
        try:
            examples[name] = parameter.read(parameter.example)
        except ValueError as error:
            raise document.error(("parameters", name, "default"), str(error)) from None
    return examples


def _step(document: Document, at: Location, entry: object, values: Mapping[str, str]) -> Step:
    # The document leaves out a key that has no value, as in `- reset:`, but knows its line.
    words = [entry] if isinstance(entry, str) else [str(key[-1]) for key in document.lines if key[:-1] == at]
    if not words or isinstance(entry, list):
        raise document.error(at, "expected a step, such as `- drain`")
    if not (kind := STEPS.get(words[0].lower())):
        raise document.error(at, f"there is no step '{words[0]}'; {nearest(words[0], STEPS)}")
    if len(words) > 1:
        raise document.error((*at, words[1]), f"indent it further than `{words[0]}`, or start a new step with a dash")
    at, keys = (*at, words[0]), entry.get(words[0], {}) if isinstance(entry, dict) else {}
    if not isinstance(keys, dict):
        if not kind.main_key:
            raise document.error(at, "it takes no value, only lines of `key: value`")
        keys = {kind.main_key: keys}
    return document.validate(kind, {key: _bound(document, (*at, key), keys[key], values) for key in keys}, at)


def _bound(document: Document, at: Location, value: object, values: Mapping[str, str]) -> object:
    if not isinstance(value, str):
        return value
    is_text = at[-1] in TEXT_KEYS
    known = {*values, *(BUILT_IN if is_text else ())}
    used = variables.used_in_shell(value) if at[-1] == "command" else variables.used_in(value)
    for name in sorted(used - known):
        hint = nearest(name, known) if known else "declare it under `parameters`"
        raise document.error(at, f"there is no parameter '{name}'; {hint}")
    if at[-1] == "if" and not used and value.lower() not in ("true", "false"):
        raise document.error(at, f"expected a parameter, such as ${value}")
    return value if is_text else variables.filled(value, values)


def _check_order(document: Document, found: tuple[Step, ...]) -> None:
    before, resumed = set[type[Step]](), False
    for n, step in enumerate(found):
        needs_hold = step.is_disruptive or isinstance(step, steps.Wait | steps.Requeue | steps.Resume | steps.HandOver)
        word, at = WORDS[type(step)], ("steps", n)
        if resumed and (needs_hold or step.escalate or isinstance(step, steps.Drain)):
            raise document.error(at, "after `resume` jobs may run there, so only harmless steps can follow")
        if needs_hold and steps.Drain not in before:
            harmless = ", or `beside_jobs: true`" * isinstance(step, steps.Run)
            raise document.error(
                at,
                f"`{word}` needs a `drain` and a `wait` before it{harmless}"
                if step.is_disruptive
                else f"`{word}` needs a `drain` before it",
            )
        if step.is_disruptive and steps.Wait not in before:
            raise document.error(at, f"`{word}` needs a `wait` before it, so that jobs can finish")
        if step.optional and isinstance(step, steps.Drain | steps.Resume):
            raise document.error(at, f"`{word}` cannot be `optional`")
        if step.optional and step.escalate:
            raise document.error(at, "choose one of `optional` and `escalate`")
        before.add(type(step))
        resumed |= isinstance(step, steps.Resume)
    if steps.Drain in before and before.isdisjoint({steps.Resume, steps.HandOver}):
        raise document.error(("steps", len(found) - 1), "after a `drain`, it must end with `resume` or `hold`")
