"""`smedic impact` for the terminal and as JSON, and its one line for `sweep` and `drain`."""

import math
from collections import defaultdict
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from smedic.nodesets import fold
from smedic.placement.impact import Impact, Running, Setback
from smedic.placement.queued import demand_of
from smedic.report.columns import emit, plain
from smedic.report.document import dump, stamp
from smedic.report.scheduling import finite_stamp, missing_lines, section, when
from smedic.words import age, count, one_line

LISTED = 20


def summary(found: Impact) -> str:
    now, gangs = found.scene.at, [one for one in found.running if len(one.job.nodes) > 1]
    parts = [f"{count(found.gpus, 'GPU')} on {fold(found.nodes)}"]
    if found.running:
        largest = f", {'among them ' * (len(found.running) > 1)}a gang of {_size(gangs[0])}" if gangs else ""
        parts.append(f"{count(len(found.running), 'job')} running{largest}")
    idle = found.idle_at
    parts.append(
        "idle now" if idle <= now else "idle at no known time" if idle == math.inf else f"idle in {age(idle - now)}"
    )
    delayed = sum(setback.still_fits for setback in found.setbacks)
    if delayed:
        parts.append(f"{'at least ' * bool(found.unexamined)}{count(delayed, 'pending job')} delayed")
    if stuck := len(found.setbacks) - delayed:
        parts.append(f"no room left for {count(stuck, 'pending job')}")
    return f"Impact: {'; '.join(parts)}."


def _size(one: Running) -> str:
    return f"{count(len(one.job.nodes), 'node')} and {count(one.gpus, 'GPU')}"


def show(found: Impact) -> None:
    console = Console(highlight=False)
    emit(_lines(found, console), console)


def _lines(found: Impact, console: Console) -> Iterator[Text]:
    scene = found.scene
    yield plain(summary(found), "bold")
    running = [
        (
            one.job.id,
            one.job.user,
            one_line(one.job.name, 24),
            f"{_size(one)}; ends {when(one.job.ends(scene.at), scene.at)}",
        )
        for one in found.running
    ]
    yield from section("Running, and left to finish", running, console)
    pending = [
        (one.job.id, one.job.user, f"{demand_of(one.job, scene).shape}: {_setback(one, scene.at)}")
        for one in found.setbacks[:LISTED]
    ]
    pending += [("", "", f"and {len(found.setbacks) - LISTED} more")] * (len(found.setbacks) > LISTED)
    pending += [("", "", f"delays were not worked out for {found.unexamined} further down the queue")] * bool(
        found.unexamined
    )
    yield from section("Pending", pending, console)

    groups = defaultdict(list)
    for name, others in found.replacements.items():
        offers = ", ".join(f"{other} {_idle(scene.idle_at(other), scene.at)}" for other in others)
        leaf = f" under {scene.topology.leaves[name]}" if name in scene.topology.leaves else ""
        groups[_idle(scene.idle_at(name), scene.at), f"healthy and alike{leaf}: {offers or 'none'}"].append(name)
    yield from section("Nodes", [(fold(names), *texts) for texts, names in groups.items()], console)
    yield from missing_lines(scene.missing)


def _idle(at: float, now: float) -> str:
    return "idle" if at <= now else "busy" if at == math.inf else f"busy for {age(at - now)}"


def _setback(one: Setback, now: float) -> str:
    if not one.still_fits:
        return "it no longer fits"
    if one.after is None or one.before is None:
        return "it then waits for jobs with no known end"
    return f"it waits {age(one.after - one.before)} longer, and starts {when(one.after, now)}"


def as_json(found: Impact) -> str:
    scene = found.scene
    return dump(
        summary=summary(found),
        gpus=found.gpus,
        idle_at=finite_stamp(found.idle_at),
        nodes=[
            {"name": name, "idle_at": finite_stamp(scene.idle_at(name)), "replacements": others}
            for name, others in found.replacements.items()
        ],
        running=[
            {
                "id": one.job.id,
                "user": one.job.user,
                "name": one.job.name,
                "nodes": one.job.nodes,
                "gpus": one.gpus,
                "ends": finite_stamp(one.job.ends(scene.at)),
            }
            for one in found.running
        ],
        pending=[
            {
                "id": one.job.id,
                "still_fits": one.still_fits,
                "start_before": stamp(one.before),
                "start_after": stamp(one.after),
            }
            for one in found.setbacks
        ],
        unexamined=found.unexamined,
        missing=scene.missing,
    )
