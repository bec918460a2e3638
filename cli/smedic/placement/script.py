"""The `#SBATCH` lines of a batch script."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from smedic.errors import SmedicError
from smedic.placement.sbatch import OPTIONS, Typed

_NOT_MODELLED = {
    "licenses": "L",
    "dependency": "d",
    "begin": "b",
    "array": "a",
    "clusters": "M",
    "oversubscribe": "s",
    **dict.fromkeys(("tmp", "contiguous", "gpus-per-socket", "ntasks-per-gpu", "ntasks-per-socket", "tres-per-task")),
    **dict.fromkeys(("sockets-per-node", "cores-per-socket", "threads-per-core", "hint", "gres-flags", "time-min")),
    "nodefile": "F",
    "switches": None,
    "segment": None,
}
"""These bear on where or when a job starts. All others, such as its name, are passed over in silence."""
_LETTERS = {letter: name for name, letter in {**_NOT_MODELLED, **{n: o.letter for n, o in OPTIONS.items()}}.items()}
_SPELLINGS = {"tasks-per-node": "ntasks-per-node"}


@dataclass
class Script:
    options: dict[str, Typed] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


def read_script(text: str, name: str) -> Script:
    script, has_begun, left_out = Script(), False, dict[str, None]()
    for number, line in enumerate(text.splitlines(), 1):
        origin = f"{name}, line {number}: "
        if re.match(r"\s*#SBATCH\b", line, re.IGNORECASE) and (has_begun or not line.startswith("#SBATCH")):
            why = "comes after the first command" if has_begun else "does not start with exactly #SBATCH"
            script.remarks.append(f"{origin}sbatch ignores it, since it {why}")
        elif line.startswith("#SBATCH"):
            for option, value in _options(line.removeprefix("#SBATCH"), origin):
                if option in OPTIONS:
                    script.options[option] = Typed(value, origin)
                elif option in _NOT_MODELLED:
                    left_out[f"--{option}"] = None
        has_begun |= bool(line.strip()) and not line.lstrip().startswith("#")
    if not (script.options or script.remarks):
        script.remarks.append(f"{name} has no #SBATCH line that asks for resources")
    script.remarks += [f"{name}: not taken into account: {', '.join(left_out)}"] * bool(left_out)
    return script


def _options(text: str, origin: str) -> Iterator[tuple[str, str]]:
    try:
        words = shlex.split(text, comments=True)
    except ValueError:
        raise SmedicError(f"{origin}a quote is not closed") from None
    if words[:1] in (["hetjob"], ["packjob"]):
        raise SmedicError(f"{origin}this is a heterogeneous job; ask for one component at a time, with options")
    if words and not words[0].startswith("-"):
        raise SmedicError(f"{origin}expected an option that starts with a plain -, not '{words[0]}'")
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word.startswith("--"):
            typed, _, value = word[2:].partition("=")
            name = _full_name(typed, origin)
            if name != "exclusive":
                yield name, value or following
            elif not value or value == "topo":  # With `user` or `mcs`, the user's own jobs may share.
                yield name, "yes"
        elif word.startswith("-") and word[1:2] in _LETTERS:
            yield _LETTERS[word[1]], word[2:] or following


def _full_name(typed: str, origin: str) -> str:
    """sbatch takes any beginning that is enough to tell."""
    known = (*OPTIONS, *_NOT_MODELLED)
    if (name := _SPELLINGS.get(typed, typed)) in known:
        return name
    if (meant := typed.lower().replace("_", "-")) in known:
        raise SmedicError(f"{origin}sbatch has no --{typed}; did you mean --{meant}?")
    fitting = [name for name in known if name.startswith(typed)]
    return fitting[0] if len(fitting) == 1 else typed
