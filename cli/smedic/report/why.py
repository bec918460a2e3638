"""`smedic why` for the terminal and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict

from rich.console import Console
from rich.text import Text

from smedic.placement.scene import Scene
from smedic.placement.why.explanation import Explanation
from smedic.report.columns import emit, plain
from smedic.report.document import dump, stamp
from smedic.report.scheduling import missing_lines, when


def show(found: Explanation, scene: Scene) -> None:
    emit(_lines(found, scene), Console(highlight=False))


def _lines(found: Explanation, scene: Scene) -> Iterator[Text]:
    job = found.job
    yield plain(f"Job {job.id}, {found.cause}:", "bold") + Text(" ") + plain(f"{found.message}.")
    facts = (
        [f"It is number {found.queue[0]} of {found.queue[1]} in the queue of {job.partition}."] if found.queue else []
    )
    if found.starts:
        source = "Slurm plans to start it" if found.is_planned else "By the running jobs' limits there is room for it"
        facts.append(f"{source} {when(found.starts, scene.at)}.")
    elif found.queue:
        facts.append("There is no estimate of its start.")
    yield from map(plain, (*facts, *found.remarks))
    for who, title in (("user", "What its user can do"), ("admin", "What an admin can do")):
        if own := [advice for advice in found.advice if advice.who == who]:
            yield from (Text(), plain(title, "bold"))
        for advice in own:
            yield Text("  ") + plain(advice.text + (":" if advice.commands else "."))
            yield from (Text("    ") + plain(command) for command in advice.commands)
    yield from missing_lines(scene.missing if found.queue else ())


def as_json(found: Explanation, job_id: str, scene: Scene) -> str:
    return dump(
        job=job_id,
        cause=found.cause,
        message=found.message,
        explained=found.job.id,
        state=found.job.state,
        reason=found.job.reason,
        shape=found.shape,
        queue=found.queue and {"place": found.queue[0], "of": found.queue[1]},
        start=found.starts and {"at": stamp(found.starts), "planned": found.is_planned},
        remarks=found.remarks,
        advice=[asdict(advice) for advice in found.advice],
        overtaken_by=found.overtaken_by,
        preemptable=found.preemptable,
        missing=scene.missing,
    )
