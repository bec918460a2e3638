"""What `smedic checks` and `smedic import-nhc` print."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from smedic.collect.catalogue.selection import ListedCheck
from smedic.model.findings import Status
from smedic.report.document import dump
from smedic.report.screen import STYLES, Cell, columns, emit, plain, verbatim, with_next
from smedic.settings.values import CheckSettings, spell
from smedic.setup.nhc import Import, remarks
from smedic.util.words import count


def show(entries: Sequence[ListedCheck], *, in_full: bool) -> None:
    rows: list[tuple[Cell, ...]] = []
    for entry in entries:
        state = Text("on", STYLES[Status.PASS]) if entry.runs else Text("off", "dim")
        if entry.trouble:
            state = Text("broken", STYLES[Status.UNKNOWN])
        elif entry.varies:
            state.append("*")
        rows.append((plain(entry.name, "bold"), state, entry.trouble or entry.summary))
        rows += [("", "", line) for line in _settings(entry.settings, in_full)]
    emit(columns(rows, indent=0))
    if any(entry.varies for entry in entries):
        emit([Text(), with_next(Text("* Differs on some nodes."), "smedic checks --node NAME")])


def _settings(settings: CheckSettings, in_full: bool) -> Iterator[Text]:
    """A check's settings, its own first. Unless `in_full`, unset ones and common ones at their default are left out."""
    common = CheckSettings.model_fields
    for key, field in sorted(type(settings).model_fields.items(), key=lambda item: item[0] in common):
        value = getattr(settings, key)
        text = spell(field, value)
        if not in_full and (text is None or (key in common and value == common[key].default)):
            continue
        more: list[str] = []
        if key == "command" and isinstance(value, str):
            text, *more = ["|", *value.splitlines()] if "\n" in value else [value]
        elif isinstance(value, tuple) and len(text or "") > 60 and not isinstance(value[0], str):
            text, more = "", [f"- {spell(field, item)}" for item in value]
        line = verbatim(f"  {key}: {'not set' if text is None else text}".rstrip())
        if in_full and field.description:
            line.append(f"  # {field.description}", "dim")
            line.no_wrap = key == "command"
        yield from (line, *(verbatim(f"    {line}") for line in more))


def as_json(entries: Sequence[ListedCheck], node: str | None) -> str:
    checks = [vars(entry) | {"settings": entry.settings.model_dump(mode="json", fallback=str)} for entry in entries]
    return dump(node=node, checks=checks)


def import_summary(result: Import, written: Path | None) -> str:
    total = len(result.lines)
    ending = f"Translated {total - result.untranslated} of {count(total, 'line')}."
    if written:
        ending += f" Wrote {written}. Next: smedic sweep --config {shlex.quote(str(written))}"
    return "\n".join([*remarks(result.lines), ending])


def import_as_json(result: Import, written: Path | None) -> str:
    lines = [
        {"line": one.number, "text": one.text, "translated": one.why_not is None, "why": one.why_not}
        | {"differences": one.differences}
        for one in result.lines
    ]
    return dump(path=written and str(written), untranslated=result.untranslated, lines=lines, settings=result.settings)
