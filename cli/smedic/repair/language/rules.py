"""What a playbook may not say: steps in an unsafe order, and variables that would not do what their author means.

The engine does not rely on the order. It asks Slurm before each disruptive step.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from smedic.repair.language import shell, steps
from smedic.repair.language.steps import FALSE, FIXED_KEYS, TEXT_KEYS, TRUE, WORDS, Step
from smedic.repair.language.variables import BUILT_IN, NAME, Parameter, used_in
from smedic.settings.document import Document
from smedic.util.words import nearest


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
    if needs_hold and not _has(before, steps.Drain):
        needed = "a `drain` and a `wait`" if step.is_disruptive else "a `drain`"
        otherwise = ", or `beside_jobs: true`" if isinstance(step, steps.RunCommand) else ""
        return f"`{word}` needs {needed} before it{otherwise}"
    flaws = [_way_round(one) for one in before if isinstance(one, steps.Wait)]
    if step.is_disruptive and all(flaws):
        hint = f"; one with `{flaws[-1]}` does not count, so add a plain one" if flaws else ""
        return f"`{word}` needs a `wait` before it, so that jobs can finish{hint}"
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
    for use in shell.uses(script):
        name, may_be_unset = use.name, use.operator in ("-", "+", "=", "?")
        if use.place is shell.Place.LITERAL:
            if name in known:
                yield f"${name} is not filled in within single quotes or a quoted here-document; put it outside them"
        elif not re.fullmatch(NAME, name) or shell.sets(script, name):  # Names with capitals are the environment's.
            continue
        elif name not in known:
            if not may_be_unset:
                yield _unknown_parameter(name, known)
        elif use.place is shell.Place.ARITHMETIC and name not in numbers:
            # Where sh is bash, arithmetic runs the commands in a text such as `a[$(...)]`.
            yield f"${name} is text, and only an integer or a duration can stand in $((...))"


def _unknown_parameter(name: str, known: Collection[str]) -> str:
    return f"there is no parameter '{name}'; {nearest(name, known) if known else 'declare it under `parameters`'}"
