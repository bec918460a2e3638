"""Playbooks, plans, and what became of them."""

import shlex
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rich.text import Text

from smedic.history.repairs import APPROVE, Run, Stage
from smedic.model.findings import Status, worst
from smedic.repair.language import steps
from smedic.repair.language.library import Library, is_shipped
from smedic.repair.language.playbook import Playbook, start_of_repeat
from smedic.repair.planning import RepairStatus
from smedic.repair.step_context import playbook_of
from smedic.report.document import dump
from smedic.report.screen import STYLES, HostList, Line, columns, emit, plain, verbatim, with_next
from smedic.settings.values import spell_duration
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold
from smedic.util.words import count, one_line, printable

_TALLY = {
    Stage.APPROVAL: ("needs approval", "need approval"),
    Stage.PERSON: ("needs a person", "need a person"),
}
"""For one node, and for several."""


def show_library(library: Library) -> None:
    unattended = library.settings.playbooks.unattended
    rows = []
    for name, playbook in library.playbooks.items():
        tags = [] if is_shipped(playbook) else ["site"]
        if name in unattended:
            tags.append("unattended")
        rows.append((plain(name, "bold"), ", ".join(tags), playbook.outline.summary))
    emit(columns(rows, indent=0))


def playbook_keys(playbook: Playbook, library: Library) -> dict[str, object]:
    outline = playbook.outline
    return {
        "name": playbook.name,
        "path": str(playbook.document.path),
        "shipped": is_shipped(playbook),
        "unattended": playbook.name in library.settings.playbooks.unattended,
        "escalates_to": [*library.chain(playbook.name)][1:],
        "steps": [steps.title(step) for step in playbook.steps],
    } | outline.model_dump(exclude={"steps", "version"})


def show_playbook(playbook: Playbook, library: Library) -> None:
    """As its file, so that the output is the start of a site's own."""
    configured = library.settings.playbooks.parameters.get(playbook.name, {})
    header = [f"{playbook.name}, from {playbook.document.path}"]
    header += [f"The settings give {key}={value}" for key, value in configured.items()]
    print(*(f"# {one_line(line)}" for line in header), *map(printable, playbook.document.text.splitlines()), sep="\n")


def show_plan(run: Run, entries: Sequence[RepairStatus], limit: str | None = None, *, stderr: bool = False) -> None:
    """`limit` is what has made the run's batch smaller than it was asked for."""
    emit(_plan(run, entries, limit), stderr=stderr)


def _plan(run: Run, entries: Sequence[RepairStatus], limit: str | None) -> Iterator[Line]:
    for name in run.sources:
        playbook = playbook_of(run, name)
        values = " ".join(setting(playbook, key, value) for key, value in run.values[name].items() if value)
        heading = verbatim(name, "bold") + Text("" if name == run.playbook else ", if it comes to that")
        yield heading + verbatim(f" ({values})" if values else "")
        if name == run.playbook:
            width = len(f"{len(playbook.steps)}.")
            rows = [
                (Text(f"{n}.".rjust(width)), _line(step, playbook.steps[: n - 1]))
                for n, step in enumerate(playbook.steps, 1)
            ]
            yield from columns(rows)
        else:
            yield from columns([(", ".join(steps.title(step) for step in playbook.steps if step.wanted),)])
    yield Text()
    yield from _table(entries)
    if (number := sum(entry.stage.is_open for entry in entries)) > 1:
        failures = count(run.max_failures, "failure")
        yield Text()
        yield Text(f"{count(number, 'node')}: {_canary(run)}{run.batch} at a time. It stops after {failures}.")
    if limit:
        outcome = "No more fit" if run.batch else "It waits for room"
        yield plain(f"{outcome}: {limit}. --ignore-limits lifts that.")


def _canary(run: Run) -> str:
    if not run.canary or run.done:
        return ""
    if run.after_canary == APPROVE:
        return "one first and alone, then a wait for `smedic approve`, then "
    if run.after_canary:
        return f"one first and alone, then a wait of {spell_duration(run.after_canary)}, then "
    return "one first and alone, then "


def setting(playbook: Playbook, key: str, value: str) -> str:
    """In full and as `--set` takes it, since it may be a command that is about to run as root."""
    is_duration = playbook.outline.parameters[key].type == "duration"
    return f"{key}={spell_duration(float(value)) if is_duration else shlex.quote(value)}"


def _line(step: steps.Step, before: Sequence[steps.Step]) -> Text:
    """A step that is left out keeps its number, by which the progress goes."""
    if not step.wanted:
        return plain(f"{steps.title(step)}: left out", "dim")
    words = [steps.title(step)]
    if isinstance(step, steps.RunCommand) and not step.title:  # Whoever confirms a plan can read its playbook.
        words[0] = f"run {step.command.strip().splitlines()[0]}"
    if isinstance(step, steps.Repeat):
        words[0] += f", from step {start_of_repeat(before) + 1}"
    if isinstance(step, steps.Reboot) and step.when_stuck:
        words.append(f"if it is stuck and has a BMC, {step.when_stuck}")
    if step.escalate:
        words.append(f"if that fails, {step.escalate}")
    return plain("; ".join(words))


def _table(entries: Sequence[RepairStatus]) -> Iterator[Line]:
    worst_first = sorted(entries, key=lambda entry: -entry.stage.status.rank)
    names = grouped(((entry.stage, entry.playbook, entry.note), entry.node) for entry in worst_first)
    rows = [
        (plain(stage, STYLES[stage.status]), HostList(fold(nodes)), playbook or "", note)
        for (stage, playbook, note), nodes in names.items()
    ]
    return columns(rows, indent=0)


def progress(lines: list[tuple[str, str]], width: int = 0) -> None:
    """`width` is that of the column of nodes."""
    names, now = grouped((text, name) for name, text in lines), time.strftime("%H:%M:%S")
    rows = [(Text(now, "dim"), Text(fold(nodes).ljust(width), "bold"), text) for text, nodes in names.items()]
    with suppress(OSError):  # The terminal may have gone.
        emit((line for row in rows for line in columns([row], indent=0)), stderr=True)


def show(entries: Sequence[RepairStatus], step: str | None) -> None:
    counts = Counter(entry.stage for entry in entries)
    tally = ", ".join(
        f"{n} {_TALLY[stage][n > 1] if stage in _TALLY else stage}" for stage in Stage if (n := counts[stage])
    )
    pages = [verbatim(f"Results: {page}") for page in _pages(entries)]
    emit([*_table(entries), Text(), *pages, with_next(Text(f"{count(len(entries), 'node')}: {tally}."), step)])


def _pages(entries: Sequence[RepairStatus]) -> list[str]:
    return list(dict.fromkeys(entry.page for entry in entries if entry.page))


def next_command(entries: Sequence[RepairStatus], going_on: str) -> str | None:
    names = {stage: [entry.node for entry in entries if entry.stage is stage] for stage in Stage}
    if waiting := names[Stage.APPROVAL]:
        return f"smedic approve {shlex.quote(fold(waiting))}"
    if failed := names[Stage.PERSON] + names[Stage.FAILED]:
        return f"smedic node {failed[0]}"
    return going_on if names[Stage.QUEUED] or names[Stage.WAITING] else None


def status_of(entries: Sequence[RepairStatus], *, skips_count: bool) -> Status:
    return worst([Status.PASS, *(e.stage.status for e in entries if skips_count or e.stage is not Stage.SKIPPED)])


def as_json(entries: Sequence[RepairStatus], status: Status, *, applied: bool, run: Run | None = None) -> str:
    more: dict[str, object] = {}
    if run:
        titles = [steps.title(step) for step in playbook_of(run, run.playbook).steps if step.wanted]
        more = {"playbook": run.playbook, "parameters": run.values[run.playbook], "steps": titles, "batch": run.batch}
        more["after_canary"] = run.after_canary
    if pages := _pages(entries):
        more["pages"] = pages
    nodes = [{"name": one.node, "playbook": one.playbook, "state": one.stage, "message": one.note} for one in entries]
    return dump(status=status, applied=applied, nodes=nodes, **more)
