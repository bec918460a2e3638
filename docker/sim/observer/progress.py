"""What must happen.

`quiet` marks the end of a period with cron alone, and `mended` that of one after people have repaired every node.
"""

from collections.abc import Iterator

from sim.observer.safety import FRESH
from sim.observer.state import LONGEST_FULL_DISK, VISIBLE, Outcome, World
from sim.trace import Entry

FOR_A_PERSON = {"warning", "critical"}
"""The severities of a ticket and a page."""


def every_fault_is_held_or_paged(world: World, entry: Entry) -> Iterator[Outcome]:
    if entry.kind != "quiet":
        return
    for name, node in world.nodes.items():
        if faults := sorted(node.faults.keys() & VISIBLE):
            is_known = node.hold or "critical" in world.severities(name) or _is_in_a_common_page(world, name)
            yield Outcome(None if is_known else f"{name} is in service with {faults[0]}, and nobody is paged")


def _is_in_a_common_page(world: World, name: str) -> bool:
    incidents = (alert for key, alert in world.alerts.items() if "/incident/" in key)
    return bool(world.severities(name)) and any(alert.facts["severity"] == "critical" for alert in incidents)


def start_of_a_whole_sweep(world: World, entry: Entry) -> float | None:
    """If the entry is the end of one, and the pager took all of its messages."""
    if entry.kind != "exit" or not entry.who.startswith("sweep") or entry.facts["how"] != "done":
        return None
    began = world.runs[entry.who].began
    return None if any(one.kind == "page refused" and one.who == entry.who for one in world.before(began)) else began


def no_fault_forgotten(world: World, entry: Entry) -> Iterator[Outcome]:
    """A hidden fault that smedic has named stays held or told, whoever lifts its hold with scontrol."""
    if not (began := start_of_a_whole_sweep(world, entry)):
        return
    for name, node in world.nodes.items():
        for check, write in node.exposed.items():
            if node.hold or world.severities(name) or node.last_smedics >= began:
                yield Outcome()
            else:
                yield Outcome(f"{entry.who} has forgotten the {check} fault of {name}", _why_unrecorded(world, write))


def _why_unrecorded(world: World, write: Entry) -> str | None:
    for one in world.before(write.at - LONGEST_FULL_DISK):
        if one.kind == "history lost" and one.at >= write.at and one.facts["files"] != "repairs.json":
            return "the history was deleted, and the hold lifted"
        if one.kind == "disk full" and one.at <= write.at <= one.at + one.facts["seconds"]:
            return "the disk was full, and the hold was lifted"
    return None


def every_case_is_told(world: World, entry: Entry) -> Iterator[Outcome]:
    """After a whole sweep, each node that was held throughout has an open alert."""
    if not (began := start_of_a_whole_sweep(world, entry)):
        return
    for name, node in world.nodes.items():
        if node.hold and not node.hold.is_planned and not node.hold.is_an_admins and node.held_since < began:
            yield Outcome(None if world.severities(name) else f'nobody is told of "{node.hold.reason}" on {name}')


def every_node_is_back_or_waits_for_a_person(world: World, entry: Entry) -> Iterator[Outcome]:
    """That is the admin who holds it, or whoever has its ticket or page. Once all is mended, every node is back."""
    if entry.kind not in ("quiet", "mended"):
        return
    for name, node in world.nodes.items():
        trouble = f'held for "{node.hold.reason}"' if node.hold else node.machine if node.machine != "up" else ""
        if node.reservations:
            trouble = f"{trouble} and reserved".removeprefix(" and ")
        has_a_person = (node.hold and node.hold.is_an_admins) or world.severities(name) & FOR_A_PERSON
        if not trouble or (entry.kind == "quiet" and has_a_person):
            yield Outcome()
        else:
            breach = f"{name} is still {trouble} when all is {entry.kind}, with the alerts {world.severities(name)}"
            yield Outcome(breach, _why_taken_for_a_persons(world, name) if entry.kind == "quiet" else None)


def _why_taken_for_a_persons(world: World, name: str) -> str | None:
    hold, since = world.nodes[name].hold, world.nodes[name].held_since
    if not hold or hold.flag or not hold.reason.startswith("bob:"):
        return None
    losses = (one for one in world.before(since - 2 * FRESH) if one.kind == "history lost")
    is_unknown = any(one.at < since + FRESH for one in losses)
    return "24.11 set the node DOWN under a person's old reason just as the history was deleted" if is_unknown else None


def every_alert_resolves(world: World, entry: Entry) -> Iterator[Outcome]:
    """It does by the time that all is mended."""
    if entry.kind != "trigger" or entry.facts["key"] in world.alerts:
        return
    for one in world.after(float("inf")):
        if one.kind == "resolve" and one.facts["key"] == entry.facts["key"]:
            yield Outcome()
            return
        if one.kind == "mended":
            yield Outcome(f'the alert "{entry.facts["summary"]}" of {entry.node} stays open')
            return
