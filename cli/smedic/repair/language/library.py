"""The shipped playbooks and the site's, checked against each other and against the settings."""

import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import smedic
from smedic.collect.catalogue import catalogue, is_built_in
from smedic.model.checks import Check
from smedic.model.findings import DIAG, SLURM_HOLD, Finding, Remedy
from smedic.nettest.model import NETTEST
from smedic.policy.slurms_holds import CODES
from smedic.repair.language.playbook import Playbook
from smedic.repair.language.steps import WORDS, Reboot, RunChecks
from smedic.settings.document import Location
from smedic.settings.schema import Settings
from smedic.util.errors import SmedicError
from smedic.util.words import nearest

SHIPPED = Path(smedic.__file__).with_name("playbooks")
SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Library:
    playbooks: Mapping[str, Playbook]
    settings: Settings

    @classmethod
    def load(cls, settings: Settings, drafts: tuple[Path, ...] = ()) -> "Library":
        """`drafts` count as if they were in the site's folder."""
        site = _files(settings.playbooks.dir) if settings.playbooks.dir else {}
        paths = _files(SHIPPED) | site | {path.stem: path for path in drafts}
        library = cls({name: _read(path) for name, path in sorted(paths.items())}, settings)
        library._verify()
        return library

    def get(self, name: str, origin: str = "") -> Playbook:
        if name not in self.playbooks:
            raise SmedicError(f"{origin}there is no playbook '{name}'; {nearest(name, self.playbooks)}")
        return self.playbooks[name]

    def answer(self, cause: Finding) -> Playbook | None:
        """The playbook that answers the cause most closely. Of equals, the site's wins."""
        best = max(self.playbooks.values(), key=lambda playbook: (playbook.fit(cause), not is_shipped(playbook)))
        return best if best.fit(cause) else None

    def chain(self, name: str, path: tuple[str, ...] = ()) -> dict[str, Playbook]:
        """The playbook, and all that it can escalate to."""
        playbook = self.get(name)
        found = {name: playbook}
        for at, target in self._escalations(playbook):
            if target not in self.playbooks:
                raise playbook.document.error(at, f"there is no playbook '{target}'; {nearest(target, self.playbooks)}")
            if target in (*path, name):
                way = (*path, name, target)
                raise playbook.document.error(at, f"this goes round in a loop: {' -> '.join(way[way.index(target) :])}")
            if self.playbooks[target].outline.vouches:
                raise playbook.document.error(at, f"{target} vouches for a repair, so only a person can start it")
            if target not in found:
                found |= self.chain(target, (*path, name))
        return found

    def _escalations(self, playbook: Playbook) -> Iterator[tuple[Location, str]]:
        for n, step in enumerate(playbook.steps):
            if isinstance(step, Reboot) and step.when_stuck and self.settings.bmc.is_set:
                yield ("steps", n, WORDS[type(step)], "when_stuck"), step.when_stuck
            if step.escalate:
                yield ("steps", n, WORDS[type(step)], "escalate"), step.escalate

    def values(self, name: str, given: Mapping[str, str]) -> dict[str, dict[str, str]]:
        """The parameters of each playbook of the chain. What is given goes to all that have such a parameter."""
        self.get(name).values(given, "--set")
        values = {}
        for one in self.chain(name).values():
            own = one.values({key: given[key] for key in given if key in one.outline.parameters}, "--set")
            values[one.name] = one.completed(self._configured(one.name) | own)
            Playbook.of(one.name, one.document, values[one.name])
        return values

    def _configured(self, name: str) -> dict[str, str]:
        places, given = self.settings.playbooks.places, self.settings.playbooks.parameters.get(name, {})
        playbook = self.get(name, f"{places.get(('parameters', name), '')}playbooks.parameters: ")
        # A key with no value keeps its default, and can be misspelt all the same.
        written = (at[2] for at in places if at[:2] == ("parameters", name) and at[2:])
        unknown = {key: "" for key in written if key not in playbook.outline.parameters}
        values: dict[str, str] = {}
        for key, text in (unknown | given).items():
            values |= playbook.values({key: text}, f"{places.get(('parameters', name, key), '')}playbooks.parameters")
        return values

    def _verify(self) -> None:
        checks, answered = catalogue(self.settings), dict[tuple[str, bool], str]()
        own = self.settings.playbooks
        for n, name in enumerate(own.unattended):
            place = own.places.get(("unattended", str(n))) or own.places.get(("unattended",), "")
            self.get(name, f"{place}playbooks.unattended: ")
        for name in dict.fromkeys([*own.parameters, *(at[1] for at in own.places if at[0] == "parameters" and at[1:])]):
            self._configured(name)
        for name, playbook in self.playbooks.items():
            self.chain(name)
            for word in playbook.outline.answers:
                if problem := _why_no_answer(word, checks):
                    raise playbook.document.error(("answers",), problem)
                if (other := answered.setdefault((word, is_shipped(playbook)), name)) != name:
                    raise playbook.document.error(("answers",), f"{other} answers {word} too")
            for n, step in enumerate(playbook.steps):
                if isinstance(step, RunChecks) and (unknown := [one for one in step.must_pass if one not in checks]):
                    problem = f"there is no check '{unknown[0]}'; {nearest(unknown[0], checks)}"
                    raise playbook.document.error(("steps", n), problem)
            if playbook.outline.answers:
                self.values(name, {})  # remediate has nobody to ask.


def is_shipped(playbook: Playbook) -> bool:
    return playbook.document.path.parent == SHIPPED


def _why_no_answer(word: str, checks: Mapping[str, Check]) -> str | None:
    """What is wrong with a word under `answers`."""
    check, slash, code = word.partition("/")
    if check == SLURM_HOLD:
        return None if not slash or code in CODES else f"Slurm's holds have no code '{code}'; {nearest(code, CODES)}"
    if check not in (known := [*checks, DIAG, NETTEST, SLURM_HOLD, *(() if slash else Remedy)]):
        return f"'{check}' is no check or remedy; {nearest(check, known)}"
    # Only a built-in check lists its codes, in the table that the manual shows. An N there stands for a number.
    has_codes = slash and check in checks and is_built_in(checks[check])
    table = has_codes and inspect.getdoc(inspect.getmodule(checks[check].judge))
    if not table:
        return None
    codes = {"hung", *re.findall(r"^\| `(\S+)` \| fail \|", table, re.MULTILINE)}
    if any(re.fullmatch(one.replace("N", r"\d+"), code) for one in codes):
        return None
    return f"{check} never fails with the code '{code}'; {nearest(code, codes)}"


def _files(folder: Path) -> dict[str, Path]:
    try:
        paths = sorted(p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES and not p.name.startswith("."))
    except OSError as error:
        raise SmedicError(f"cannot read {folder}: {error.strerror}") from None
    files: dict[str, Path] = {}
    for path in paths:
        if files.setdefault(path.stem, path) != path:
            raise SmedicError(f"{files[path.stem]} and {path} are both the playbook {path.stem}")
    return files


def _read(path: Path) -> Playbook:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", path.stem) and path.parent != Path("/dev/fd"):  # A draft in <(...).
        raise SmedicError(f"{path}: name a playbook with up to 40 small letters, digits, - and _")
    return _shipped(path) if path.parent == SHIPPED else Playbook.read(path.stem, path)


@cache
def _shipped(path: Path) -> Playbook:
    """A long run loads the library again and again, to see the site's changes."""
    return Playbook.read(path.stem, path)
