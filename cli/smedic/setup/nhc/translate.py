"""Translates the lines of nhc.conf, and says why where a line has no translation."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from pydantic import ValidationError

from smedic.collect.catalogue import built_in
from smedic.collect.catalogue.commands import CommandSettings
from smedic.setup.nhc.conf import ConfLine, split
from smedic.setup.nhc.patterns import EVERY_NODE, CommandCheck, Difference, Setting, Target, Untranslatable, read_target
from smedic.setup.nhc.rules import RULES
from smedic.util.words import closest

_ASSIGNMENT = re.compile(r"(?:(?:export|declare|local|readonly)\s+(?:-\w+\s+)*)?([A-Za-z_]\w*)(?:\[\w*\])?\+?=")
_LOAD_TEST = re.compile(r"check_((gpu|cuda)_bw|[nr]ccl_\w+|ib_bw_\w+|cpu_stream)")
_VARIABLE_ADVICE = {
    "TIMEOUT": "smedic has `probe_timeout`, and a `timeout` for each check",
    "MARK_OFFLINE": "smedic drains only with `sweep --apply`",
    "NHC_RM": "smedic always works with Slurm",
    "NHC_CHECK_ALL": "smedic always runs all checks",
    "DEBUG": "see `sweep --verbose`",
    "VERBOSE": "see `sweep --verbose`",
    "LOGFILE": "see `smedic history`",
    "PATH": "commands get the login's PATH, so give programs elsewhere their whole path",
    "MCELOG_MAX_CORRECTED_RATE": "change the 9 in the command of nhc-mcelog",
    "MCELOG_MAX_UNCORRECTED_RATE": "change the 0 in the command of nhc-mcelog",
}


@dataclass(frozen=True)
class Translation:
    number: int
    text: str
    target: Target = EVERY_NODE
    entries: tuple[Setting | CommandCheck, ...] = ()
    differences: tuple[str, ...] = ()
    why_not: str | None = None
    """Why it is not translated."""


def translate(lines: Iterable[ConfLine]) -> list[Translation]:
    return list(_with_conflicts([_translate(line) for line in lines]))


def _translate(line: ConfLine) -> Translation:
    try:
        where, words = _parse(line.text)
        target, notes = read_target(where)
        parts = [*notes, *RULES[words[0]](words[1:])]
        entries = tuple(_valid(part) for part in parts if not isinstance(part, Difference))
    except Untranslatable as error:
        return Translation(line.number, line.written, why_not=str(error))
    differences = [part.message for part in parts if isinstance(part, Difference)]
    if re.search(r"\\[^\\]", re.split(r"\s#", line.written)[0].replace("\\\\", "")):
        differences.append("NHC drops a backslash that is not doubled, within quotes too, and so does the translation")
    return Translation(line.number, f"{where} || {shlex.join(words)}", target, entries, tuple(differences))


def _parse(text: str) -> tuple[str, list[str]]:
    where, _, command = (part.strip() for part in text.partition("||"))
    if assignment := _ASSIGNMENT.match(command):
        advice = _VARIABLE_ADVICE.get(assignment[1], "no command of smedic will see it")
        raise Untranslatable(f"it sets the variable {assignment[1]}; {advice}")
    if not where or not (words := split(command)):
        raise Untranslatable("NHC ignores it too, as it is not of the form `TARGET || CHECK`")
    if not all(word.replace("\t", " ").isprintable() and "\ufffd" not in word for word in (where, *words)):
        raise Untranslatable("it has characters that are not printable UTF-8")
    if words[0] not in RULES:
        raise Untranslatable(_why_not_unknown(words[0]))
    return where, words


def _valid(entry: Setting | CommandCheck) -> Setting | CommandCheck:
    """Validate an entry now, so that a value which smedic refuses fails only its own line."""
    try:
        if isinstance(entry, CommandCheck):
            CommandSettings.model_validate(entry.settings)
        else:
            value = [{key: str(v) for key, v in entry.value.items()}] if isinstance(entry.value, dict) else entry.value
            built_in()[entry.check].settings_class.model_validate({entry.key: value})
    except ValidationError as errors:
        error = errors.errors()[0]
        raise Untranslatable(f"smedic does not accept {error['input']} for {error['loc'][-1]}") from None
    return entry


def _with_conflicts(translations: list[Translation]) -> Iterator[Translation]:
    """Note where two lines set one value for the same node. NHC applies both, but a setting has one value."""
    order = list(dict.fromkeys([EVERY_NODE, *(line.target for line in translations)]))  # As in the settings.
    earlier: dict[tuple[str, str], list[tuple[Translation, object]]] = defaultdict(list)
    for line in translations:
        conflicts = {}
        for entry in line.entries:
            if isinstance(entry, Setting) and not isinstance(entry.value, dict):
                for other, value in earlier[entry.check, entry.key]:
                    if value != entry.value and other.target.overlaps(line.target):
                        conflicts[other.number] = max(line, other, key=lambda one: order.index(one.target))
                earlier[entry.check, entry.key].append((line, entry.value))
        notes = (f"on nodes that line {n} matches too, only line {wins.number} counts" for n, wins in conflicts.items())
        yield replace(line, differences=(*line.differences, *notes))


def _why_not_unknown(name: str) -> str:
    if _LOAD_TEST.fullmatch(name):
        covered = not re.match("check_(ib|cpu|rccl)", name) and "ib_loopback" not in name
        instead = "`smedic diag` tests the GPUs of idle nodes" if covered else "make it a command with `idle_only`"
        return f"a load test would disturb jobs; {instead}"
    if name in ("check_ps_unauth_users", "check_ps_userproc_lineage"):
        return f"{name} has no translation; `processes` finds those that are left on a GPU"
    if close := closest(name, RULES, cutoff=0.93):
        return f"{name} has no translation; did you mean {close}?"
    return f"{name} has no translation; write a site check for it"
