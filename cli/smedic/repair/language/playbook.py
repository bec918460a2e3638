"""One playbook file. All that is wrong with it is found here, before any step runs.

That includes steps in an unsafe order, and variables that would not do what their author means. The engine does not
rely on the order. It asks Slurm before each disruptive step.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, Field

from smedic.history.repairs import APPROVE, AfterCanary
from smedic.model.findings import SLURM_HOLD, Finding
from smedic.repair.language import steps, variables
from smedic.repair.language.steps import FALSE, FIXED_KEYS, STEPS, TEXT_KEYS, TRUE, WORDS, Step
from smedic.repair.language.variables import BUILT_IN, NAME, Parameter, used_in
from smedic.settings.document import Document, Location
from smedic.settings.values import Names, Section, keys_of, seconds
from smedic.util.errors import SmedicError
from smedic.util.words import nearest

MAX_STEPS = 1000


def _after_canary(value: object) -> object:
    if str(value).strip().lower() == APPROVE:
        return APPROVE
    try:
        return seconds(value)
    except ValueError:
        raise ValueError(f"expected `{APPROVE}`, or a duration such as 30m or 4h") from None


class Outline(Section):
    version: int = Field(default=1, ge=1, le=1, description="The version of this format.")
    summary: str = Field(min_length=1, description="One line, for `playbook list`.")
    answers: Names = Field(
        default=(),
        description="The holds for which `remediate` picks it: remedies, checks, check/code, or `slurm-hold/CODE`.",
    )
    parameters: dict[str, Parameter] = Field(default={}, description="By name.")
    batch: int = Field(default=4, ge=1, description="How many nodes `playbook run` takes at a time.")
    tries: int = Field(default=2, ge=1, le=2, description="How often in seven days a repair may work on one node.")
    canary: bool = Field(default=False, description="One node goes first and alone, and must succeed.")
    after_canary: Annotated[AfterCanary | None, BeforeValidator(_after_canary)] = Field(
        default=None, description="A duration or `approve`: what the other nodes wait for. It implies `canary`."
    )
    vouches: bool = Field(
        default=False, description="Whoever runs it says that the node is repaired. It may end any hold of theirs."
    )
    page: bool = Field(default=False, description="Write a web page of each step's results on each node.")
    steps: tuple[Any, ...] = Field(
        min_length=1, max_length=MAX_STEPS, description="Each is a word, `word: value`, or `word:` with keys."
    )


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
        return cls.of(name, Document(path, content, noun="key"), values)

    @classmethod
    def of(cls, name: str, document: Document, values: Mapping[str, str] | None = None) -> "Playbook":
        outline = _outline(document)
        known = _examples(document, outline) | dict(values or {})
        found = tuple(_step(document, ("steps", n), entry, outline, known) for n, entry in enumerate(outline.steps))
        check_order(document, found)
        if outline.vouches and outline.answers:
            raise document.error(("vouches",), "only a person can vouch, so it cannot also have `answers`")
        if outline.after_canary is not None and "canary" in outline.model_fields_set and not outline.canary:
            raise document.error(("after_canary",), "it needs a canary, so remove `canary: false`")
        playbook = cls(name, outline, document, found)
        if outline.answers and not playbook.drains:
            raise document.error(("answers",), "it needs a `drain`, or `remediate` would run it again at every call")
        return playbook

    @property
    def source(self) -> str:
        """All that matters of the file, in a form that reads the same way again."""
        return yaml.serialize_all(filter(None, [self.document.root]))

    @property
    def drains(self) -> bool:
        return any(isinstance(step, steps.Drain) for step in self.steps)

    @property
    def repeats(self) -> bool:
        return any(isinstance(step, steps.Repeat) for step in self.steps)

    @property
    def cuts_power(self) -> bool:
        return any(isinstance(step, steps.PowerCycle) for step in self.steps)

    def fit(self, cause: Finding) -> int:
        """How closely it answers the cause. A bare check stands for those of its codes that need only a `fix`."""
        words = (
            None if cause.check == SLURM_HOLD else cause.remedy,
            cause.check if cause.remedy == "fix" else None,
            cause.label,
        )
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
        defaults = _examples(self.document, self.outline)
        for name, parameter in self.outline.parameters.items():
            if name not in values and parameter.default is None:
                ways = f"with --set {name}=VALUE, or in the settings under playbooks.parameters.{self.name}"
                raise self.document.error(("parameters", name), f"it has no value; give one {ways}")
        return {name: values.get(name, default) for name, default in defaults.items()}


def _outline(document: Document) -> Outline:
    data = document.data
    if names := document.keys(("parameters",)):  # One with nothing after its name is a text that must be given.
        data = data | {"parameters": {name: {} for name in names} | data["parameters"]}
    return document.validate(Outline, data)


def _examples(document: Document, outline: Outline) -> dict[str, str]:
    examples = {}
    for name, parameter in outline.parameters.items():
        if not re.fullmatch(NAME, name) or name in BUILT_IN:
            rule = "smedic sets that variable" if name in BUILT_IN else "begin with a letter, and use a-z, 0-9 and _"
            raise document.error(("parameters", name), f"not a name for a parameter: {rule}")
        try:
            examples[name] = parameter.read(parameter.example)
        except ValueError as error:
            raise document.error(("parameters", name, "default"), str(error)) from None
    return examples


def _step(document: Document, at: Location, entry: object, outline: Outline, values: Mapping[str, str]) -> Step:
    words = [entry] if isinstance(entry, str) else document.keys(at)
    if not any(words):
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
    # Were it left out, a `reboot` would lose its `if`, or run another command than the site's.
    document.refuse_empty(at, *(key for key in document.keys(at) if key in keys_of(kind)))
    for key, value in keys.items():
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and (problem := misuse(key, text, outline.parameters)):
                raise document.error((*at, key), problem)
    # A title gets into reasons and messages, so no parameter's value gets into it.
    bound = {key: value if key in (*TEXT_KEYS, "title") else _bound(value, values) for key, value in keys.items()}
    return document.validate(kind, bound, at)


def _bound(value: object, values: Mapping[str, str]) -> object:
    if isinstance(value, list):
        return [_bound(item, values) for item in value]
    return variables.filled(value, values) if isinstance(value, str) else value


def check_order(document: Document, found: Sequence[Step]) -> None:
    for n, step in enumerate(found):
        if problem := _wrong_keys(step) or _wrong_place(step, found[:n]):
            raise document.error(("steps", n), problem)
    if _has(found, steps.Drain) and not _has(found, steps.Resume) and not _has(found, steps.HandOver):
        raise document.error(("steps", len(found) - 1), "after a `drain`, it must end with `resume` or `hold`")


def _wrong_keys(step: Step) -> str | None:
    if isinstance(step, steps.Drain | steps.Resume) and (key := _way_round(step)):
        return f"`{WORDS[type(step)]}` cannot have `{key}`"
    return "choose one of `optional` and `escalate`" if step.optional and step.escalate else None


def _wrong_place(step: Step, before: Sequence[Step]) -> str | None:
    word = WORDS[type(step)]
    needs_hold = step.is_disruptive or isinstance(step, steps.Wait | steps.Requeue | steps.Resume | steps.HandOver)
    if _has(before, steps.HandOver):
        return "`hold` ends the run, so no step can follow it"
    if _has(before, steps.Resume) and (needs_hold or step.escalate or isinstance(step, steps.Drain)):
        return "after `resume` jobs may run there, so only harmless steps can follow"
    if isinstance(step, steps.Repeat) and (problem := _why_no_repeat(before)):
        return problem
    if needs_hold and not _has(before, steps.Drain):
        needed = "a `drain` and a `wait`" if step.is_disruptive else "a `drain`"
        otherwise = ", or `beside_jobs: true`" if isinstance(step, steps.RunCommand) else ""
        return f"`{word}` needs {needed} before it{otherwise}"
    flaws = [_way_round(one) for one in before if isinstance(one, steps.Wait)]
    if step.is_disruptive and all(flaws):
        hint = f"; one with `{flaws[-1]}` does not count, so add a plain one" if flaws else ""
        return f"`{word}` needs a `wait` before it, so that jobs can finish{hint}"
    return None


def start_of_repeat(before: Sequence[Step]) -> int:
    """The index of the first step that a `repeat` after these runs again. 0 if there is no `wait`."""
    return max((n + 1 for n, step in enumerate(before) if isinstance(step, steps.Wait)), default=0)


def _why_no_repeat(before: Sequence[Step]) -> str | None:
    start = start_of_repeat(before)
    if not 0 < start < len(before):
        return "`repeat` needs a `wait` before it, and the steps to repeat in between"
    if wrong := [step for step in before[start:] if isinstance(step, steps.Drain | steps.Resume | steps.Repeat)]:
        return f"`repeat` runs all steps since the last `wait` again, and cannot do that with `{WORDS[type(wrong[0])]}`"
    return None


def _has(found: Sequence[Step], kind: type[Step]) -> bool:
    return any(isinstance(step, kind) and not step.is_conditional for step in found)


def _way_round(step: Step) -> str | None:
    if step.is_conditional:
        return "if"
    return "optional" if step.optional else None


def misuse(key: str, text: str, parameters: Mapping[str, Parameter]) -> str | None:
    return next(_in_command(text, parameters) if key == "command" else _in_value(key, text, parameters), None)


def _in_value(key: str, text: str, parameters: Collection[str]) -> Iterator[str]:
    known = {*parameters, *(BUILT_IN if key in TEXT_KEYS else ())}
    for name in sorted(used_in(text)):
        if key in FIXED_KEYS:
            yield "a parameter cannot stand here"
        elif name in BUILT_IN and name not in known:
            yield f"${name} can stand only in a command or a text"
        elif name not in known:
            yield _unknown_parameter(name, known)
    if key == "if" and text.lower() not in (*TRUE, *FALSE) and not re.fullmatch(r"\$(\w+|\{\w+\})", text):
        example = text if text in parameters else next(iter(parameters), "name")
        yield f"expected one parameter and nothing else, such as ${example}"


def _in_command(script: str, parameters: Mapping[str, Parameter]) -> Iterator[str]:
    known, numbers = {*parameters, *BUILT_IN}, {"gpu", *(name for name, one in parameters.items() if one.is_number)}
    for use in variables.uses(script):
        name, may_be_unset = use.name, use.operator in ("-", "+", "=", "?")
        if use.place is variables.Place.LITERAL:
            if name in known:
                yield f"${name} is not filled in within single quotes or a quoted here-document; put it outside them"
        elif not re.fullmatch(NAME, name) or variables.sets(script, name):  # Names with capitals are the environment's.
            continue
        elif name not in known:
            if not may_be_unset:
                yield _unknown_parameter(name, known)
        elif use.place is variables.Place.ARITHMETIC and name not in numbers:
            # Where sh is bash, arithmetic runs the commands in a text such as `a[$(...)]`.
            yield f"${name} is text, and only an integer or a duration can stand in $((...))"


def _unknown_parameter(name: str, known: Collection[str]) -> str:
    return f"there is no parameter '{name}'; {nearest(name, known) if known else 'declare it under `parameters`'}"
