"""`smedic import-nhc`: translates the nhc.conf of LBNL's Node Health Check into settings. It runs nothing in it.

Each entry of the settings is marked with the line that it comes from.
"""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import yaml

from smedic.collect.catalogue import built_in
from smedic.settings.document import Document
from smedic.settings.load import validated
from smedic.setup.nhc.conf import ConfLine, read_lines
from smedic.setup.nhc.patterns import EVERY_NODE, CommandCheck, Setting, Target
from smedic.setup.nhc.translate import Translation, translate
from smedic.util.files import errors_at
from smedic.util.grouping import grouped
from smedic.util.nodesets import MAX_MENTIONS, MAX_NODES, Tally, count_hosts, terms
from smedic.util.words import listed, one_line

HEADER = """\
# Written by `smedic import-nhc`. smedic's own checks run beside these.
# On every line it differs from NHC in this:
#   Targets are compared with the node's name in Slurm, and the GPU checks skip a node whose Gres has none.
#   A program that is missing, or that hangs and cannot be killed, is `unknown` and does not drain.
#   A node that is held for its hardware, as for its CPUs or a slow port, waits for a person."""


@dataclass(frozen=True)
class Import:
    lines: tuple[Translation, ...]
    settings: str

    @property
    def untranslated(self) -> int:
        return sum(line.why_not is not None for line in self.lines)


def import_conf(path: Path) -> Import:
    written = read_lines(path)
    _limit_hosts(path, written)
    lines = translate(written)
    settings = _render(lines)
    validated(Document(Path(f"the translation of {path.name}"), settings.encode()))
    return Import(tuple(lines), settings)


def _limit_hosts(path: Path, lines: list[ConfLine]) -> None:
    """Refuse a file that names too many hosts in all. A single range that is too large fails only its own line."""
    tally = Tally(MAX_MENTIONS)
    for line in (line for line in lines if line.text.startswith(("{", "!{"))):
        hosts = line.text.partition("||")[0].strip("!{} \t")
        if sum(map(count_hosts, terms(hosts))) <= MAX_NODES:
            with errors_at(f"{path}:{line.number}"):
                tally.add(hosts)


class CommandNames:
    """Names the command checks. Lines share a name wherever no node would lose a command by it.

    Some files repeat each line for every host. A fault that all hosts share counts as one incident only if it has one
    name.
    """

    def __init__(self) -> None:
        self.users: dict[str, list[tuple[CommandCheck, Target]]] = defaultdict(list)

    def give(self, command: CommandCheck, target: Target) -> str:
        stem = "-".join(["nhc", *re.findall(r"[a-z0-9]+", command.topic.lower())])[:34].rstrip("-")
        names = (f"{stem}-{n}" if n > 1 else stem for n in count(1))
        name = next(n for n in names if all(its == command or target.is_disjoint(at) for its, at in self.users[n]))
        self.users[name].append((command, target))
        return name


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)

    def represent_sequence(
        self, tag: str, sequence: Iterable[object], flow_style: bool | None = None
    ) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, flow_style=True)


def remarks(translations: Sequence[Translation]) -> Iterator[str]:
    """What the admin has to read: the lines left out, and the differences, each once with all its lines."""
    if left_out := [line for line in translations if line.why_not]:
        yield "Not translated:"
        for line in left_out:
            yield f"  line {line.number}: {one_line(line.text)}"
            yield f"    {one_line(line.why_not or '')}"
    numbers = grouped((difference, line.number) for line in translations for difference in line.differences)
    if numbers:
        yield "Translated, with a difference:"
        yield from (f"  {listed('line', lines)}: {one_line(message)}" for message, lines in numbers.items())


def _render(translations: Sequence[Translation]) -> str:
    by_target = grouped((line.target, line) for line in translations if line.entries)
    names = CommandNames()
    lines = [HEADER, *(f"# {remark}" for remark in remarks(translations)), "", "version: 1"]
    if common := by_target.pop(EVERY_NODE, None):
        lines += ["", "checks:", _indented(_checks(common, names, extends=False), 2)]
    if by_target:
        lines += ["", "overrides:"]
    for target, own in by_target.items():
        keys = f"{_yaml(target.keys)}\nextend: true\nchecks:"
        lines += [f"  - {textwrap.indent(keys, '    ').lstrip()}", _indented(_checks(own, names, extends=True), 6)]
    return "\n".join(lines) + "\n"


def _checks(translations: list[Translation], names: CommandNames, *, extends: bool) -> Iterator[str]:
    settings: dict[str, dict[str, list[tuple[Translation, Setting]]]] = defaultdict(lambda: defaultdict(list))
    commands: dict[str, tuple[list[Translation], CommandCheck]] = {}
    for line in translations:
        for entry in line.entries:
            if isinstance(entry, CommandCheck):
                commands.setdefault(names.give(entry, line.target), ([], entry))[0].append(line)
            else:
                settings[entry.check][entry.key].append((line, entry))
    for name, keys in settings.items():
        yield f"{name}:"
        for key, entries in keys.items():
            yield _indented(_setting(name, key, entries, extends=extends), 2)
    for name, (lines, command) in commands.items():
        yield from (f"# line {line.number}: {one_line(line.text)}" for line in lines)
        yield _yaml({name: {"command": command.text, **command.settings}})


def _setting(check: str, key: str, entries: list[tuple[Translation, Setting]], *, extends: bool) -> Iterator[str]:
    if not isinstance(value := entries[-1][1].value, dict):
        yield f"{_yaml({key: value})}  # {listed('line', (line.number for line, _ in entries))}"
        return
    yield f"{key}:"
    # A list at the top would replace smedic's own.
    for default in () if extends else built_in()[check].settings_class.model_fields[key].default:
        yield f"  - {_yaml(default.model_dump(exclude_defaults=True), flow=True)}  # smedic's default"
    for line, entry in entries:
        yield f"  - {_yaml(entry.value, flow=True)}  # line {line.number}{entry.remark and f'; {entry.remark}'}"


def _yaml(value: object, *, flow: bool = False) -> str:
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30, default_flow_style=flow)
    return text.rstrip("\n")


def _indented(blocks: Iterator[str], spaces: int) -> str:
    return textwrap.indent("\n".join(blocks), " " * spaces)
