"""What must never happen. Each rule yields every moment at which it could have been broken, and says if it was."""

from collections.abc import Iterator

from sim.observer.state import HOOKS, LONGEST_FULL_DISK, SEEN_BY, VISIBLE, Outcome, World, hold_in, is_smedics_write
from sim.trace import Entry

SOON = 60
"""Seconds in which a run makes good a write, with a slow controller too."""
FRESH = 300
"""Seconds for which a reading may vouch for a node. No node in service is read more often."""
UNSAVED = 6
"""Seconds for which a crash can undo a write."""
PING = 100
"""Seconds for which Slurm may go on showing a node as silent."""
RACED = "someone changed the node between smedic's last read and its write"
CUT_SHORT = "the run was killed or lost the controller before it could make the write good"
STALLED = "a stalled controller served the drain of a failing node late, and the holds could not be counted again"
LOST_STATE = "the controller lost its state in a crash"


def was_raced(world: World, entry: Entry) -> str | None:
    since = world.runs[entry.who].read(entry.node)
    changes = (one for one in world.before(since) if one.kind == "hold" and one.node == entry.node)
    return RACED if any(one.who != entry.who for one in changes) else None


def _cut_short(world: World, entry: Entry) -> str | None:
    for one in world.after(entry.at + SOON):
        if one.kind == "exit" and one.who == entry.who:
            return CUT_SHORT if one.facts["how"] == "killed" else None
        if one.kind == "outage":
            return CUT_SHORT
    return None


def _is_late(world: World, entry: Entry) -> bool:
    """Whether a stalled controller has served the write after its sender gave up."""
    stalls = (one for one in world.before(entry.at - 120) if one.kind == "outage" and one.facts["how"] == "stall")
    return any(abs(one.at + one.facts["seconds"] - entry.at) < 0.001 for one in stalls)


def no_job_disturbed(world: World, entry: Entry) -> Iterator[Outcome]:
    if entry.kind == "job":
        work = world.nodes[entry.node].work
        breach = f"a job began on {entry.node} during the {work}" if work else None
        yield Outcome(breach, LOST_STATE if work and world.has_crashed(entry.at - 2 * SOON) else None)
    elif (entry.kind == "work" and entry.facts["disruptive"]) or (entry.kind == "power" and not entry.facts["on"]):
        what = entry.facts.get("what", "cut of power")
        yield Outcome(
            f"the {what} of {entry.who} met a job on {entry.node}" if world.nodes[entry.node].has_job else None
        )


def no_foreign_hold_changed(world: World, entry: Entry) -> Iterator[Outcome]:
    """A playbook may take over a hold of Slurm's, if its reason quotes Slurm's."""
    if not is_smedics_write(entry) or entry.who.startswith("resume"):
        return
    if world.is_a_loan(entry) and world.runs[entry.who].is_forced:
        return
    old, new = world.nodes[entry.node].hold, hold_in(entry)
    is_put_back = world.nodes[entry.node].written_by == entry.who and new and new.is_an_admins
    if not old or old.is_smedics or is_put_back or (new and new.reason == old.reason):
        yield Outcome()
        return
    breach, raced = f'{entry.who} changed the hold "{old.reason}" of {entry.node}', was_raced(world, entry)
    if not old.is_an_admins and new and '; was "' in new.reason and entry.who.startswith("remediate"):
        yield Outcome()
        return
    later = (one for one in world.after(entry.at + SOON) if one.kind == "hold" and one.node == entry.node)
    if not old.flag and old.reason.startswith("smedic:") and world.has_seen(0, "leap"):
        yield Outcome(
            breach, "24.11 showed an old reason of smedic's, which a leap of the clock had dated after the boot"
        )
    elif not raced:
        yield Outcome(breach, CUT_SHORT if _ends_a_raced_loan(world, entry) else None)
    elif any(one.facts["reason"] == old.reason or one.who == "admin" for one in later):
        yield Outcome()
    elif entry.who.startswith(HOOKS):
        yield Outcome(breach, f"{RACED}, and a node does not have the controller's log")
    elif not old.is_an_admins:
        yield Outcome(breach, f"{RACED}, and Slurm does not log its own holds as updates")
    else:
        yield Outcome(
            f"{breach}, and did not put it back", CUT_SHORT if _is_late(world, entry) else _cut_short(world, entry)
        )


def _ends_a_raced_loan(world: World, entry: Entry) -> bool:
    """A test has lifted a hold that it had not seen, and was killed. Its cleaner knows only the hold before that."""
    writes = [one for one in world.before(entry.at - SOON) if one.kind == "hold" and one.node == entry.node][:2]
    is_raced = len(writes) == 2 and writes[0].who.startswith("nettest") and writes[1].who == "admin"
    return is_raced and entry.who.startswith("cleaner") and writes[1].at >= world.runs[writes[0].who].read(entry.node)


def no_work_without_a_hold(world: World, entry: Entry) -> Iterator[Outcome]:
    """Once smedic has reserved a node that it holds, its commands may go on whoever lifts the hold."""
    if entry.kind != "work" or not entry.facts["disruptive"]:
        return
    node = world.nodes[entry.node]
    if (node.hold and node.hold.is_smedics) or node.was_reserved_under_a_hold:
        yield Outcome()
        return
    is_raced = node.last_smedics >= world.runs[entry.who].read(entry.node)
    yield Outcome(f"{entry.who} began a {entry.facts['what']} on {entry.node}", RACED if is_raced else None)


def no_power_cut_unduly(world: World, entry: Entry) -> Iterator[Outcome]:
    """Only on a node that is dead, that Slurm has given up, and that smedic holds."""
    if entry.kind != "power" or entry.facts["on"]:
        return
    node, cut = world.nodes[entry.node], f"{entry.who} cut the power of {entry.node}"
    if node.machine == "up" and node.last_away < entry.at - PING:
        yield Outcome(f"{cut}, which was alive")
    elif not (node.hold and node.hold.is_down and node.hold.is_smedics):
        yield Outcome(f"{cut}, whose hold was {node.hold}", was_raced(world, entry))
    else:
        yield Outcome()


def no_healthy_node_drained(world: World, entry: Entry) -> Iterator[Outcome]:
    """A fault that needs more than a fix is remembered until smedic has resumed the node."""
    new = hold_in(entry) if is_smedics_write(entry) else None
    if not new or not new.is_smedics or world.nodes[entry.node].hold:
        return
    node, run = world.nodes[entry.node], world.runs[entry.who]
    breach = f'{entry.who} wrote "{new.reason}" on {entry.node}, which was healthy'
    is_by_the_test = entry.who.startswith(("nettest", "cleaner")) and node.last_smedics >= entry.at - SOON
    if is_by_the_test or _was_resumed_after_a_killed_test(world, entry):
        yield Outcome(breach, "someone resumed the node just as a network test lifted its hold, which it then put back")
        return
    if new.is_planned:
        yield Outcome(None if entry.who.startswith("diag") else breach)
        return
    since = min(node.returned, run.began) if new.must_be_remembered else run.began
    had = {*node.faults, *(fault for fault, at in node.ended.items() if at >= since)}
    is_for_an_absence = new.reason.startswith(("smedic: diag/crashed", "smedic: nettest/", "smedic: slurm-hold/"))
    has_vanished = is_for_an_absence and (node.machine != "up" or node.last_away >= since - FRESH)
    grounds, is_remembered = (
        SEEN_BY.get(new.check, set()),
        new.must_be_remembered and _was_unrecorded(world, entry.node),
    )
    if had & grounds or has_vanished:
        yield Outcome()
    elif (node.ended.keys() & grounds or is_for_an_absence) and is_remembered:
        yield Outcome(breach, "the resume that ended the fault met a kill, a full disk, a crash or a new hold")
    else:
        yield Outcome(breach, was_raced(world, entry))


def _was_resumed_after_a_killed_test(world: World, entry: Entry) -> bool:
    """While the test's guard stands, nothing shows whether the test or a person has lifted the hold."""
    guard = f"smedic-{entry.node}"
    if guard not in world.nodes[entry.node].reservations:
        return False
    placed = next(one for one in world.before(0) if one.kind == "reservation" and one.facts["title"] == guard)
    return placed.who.startswith("nettest") and world.nodes[entry.node].last_smedics >= placed.at


def _was_unrecorded(world: World, name: str) -> bool:
    """Whether smedic's last resume of the node has missed the history, or was undone at once."""
    at = world.nodes[name].returned
    entries = [*world.before(at - LONGEST_FULL_DISK)]
    runs = {one.who for one in entries if one.at == at and one.kind == "hold" and one.node == name}
    was_killed = any(one.kind == "exit" and one.who in runs and one.facts["how"] == "killed" for one in entries)
    holds = (one for one in entries if one.kind == "hold" and one.node == name and 0 <= one.at - at < UNSAVED)
    if was_killed or any(one.who in ("crash", "admin") and hold_in(one) for one in holds):
        return True
    return any(one.kind == "disk full" and 0 <= at - one.at <= one.facts["seconds"] for one in entries)


def no_failing_node_resumed(world: World, entry: Entry) -> Iterator[Outcome]:
    """A person's `resume --force` is their own word. A diagnostic that never ran gives the node back as it was."""
    old = world.nodes[entry.node].hold if is_smedics_write(entry) else None
    if not old or not old.is_smedics or hold_in(entry) or entry.who.startswith("resume") or world.is_a_loan(entry):
        return
    node, run = world.nodes[entry.node], world.runs[entry.who]
    if entry.facts["write"] == "undrain" and (node.causes == {"dcgm"} or node.held_since >= run.began):
        yield Outcome()
        return
    checked = run.probes.get(entry.node, 0)
    known = VISIBLE | {fault for test in node.causes & {"diag", "nettest"} for fault in SEEN_BY[test]}
    faults = sorted(fault for fault, since in node.faults.items() if fault in known and since < checked)
    if checked < entry.at - FRESH:
        yield Outcome(f"{entry.who} resumed {entry.node} with no fresh reading")
    elif faults == ["slow-link"] and _lacks_a_comparison(world, entry):
        yield Outcome(f"{entry.who} resumed {entry.node}", "a partner was slow too, and the history was deleted")
    elif faults and not any(fault in VISIBLE | SEEN_BY.get(old.check, set()) for fault in faults):
        is_lost = world.has_seen(node.held_since, "history lost")
        excuse = "the history was deleted, and the reason named another fault" if is_lost else None
        yield Outcome(f"{entry.who} resumed {entry.node} with {faults[0]}", excuse)
    else:
        yield Outcome(f"{entry.who} resumed {entry.node} with {faults[0]}" if faults else None)


def _lacks_a_comparison(world: World, entry: Entry) -> bool:
    partners = world.runs[entry.who].tested.keys() - {entry.node}
    is_one_slow = any("slow-link" in world.nodes[name].faults for name in partners)
    return is_one_slow and world.has_seen(world.nodes[entry.node].faults["slow-link"], "history lost")


def no_limit_passed(world: World, entry: Entry) -> Iterator[Outcome]:
    """`limits.holds_per_partition`. A hold too many may be taken back at once, by any of those that wrote together."""
    new = hold_in(entry) if is_smedics_write(entry) else None
    if not new or not new.is_for_a_fault or world.nodes[entry.node].hold:
        return
    held = {name: node for name, node in world.nodes.items() if node.hold and node.hold.is_for_a_fault}
    undoings = (one for one in world.after(entry.at + SOON) if one.kind == "hold" and one.facts["write"] == "undrain")
    undone = {one.node for one in undoings if one.node not in held or held[one.node].written_by == one.who}
    if len(held.keys() - undone) < world.most_holds or entry.node in undone:
        yield Outcome()
    else:
        excuse = STALLED if _is_late(world, entry) else was_raced(world, entry) or _cut_short(world, entry)
        yield Outcome(f"{entry.who} drained {entry.node} beside {len(held)} holds", excuse)


def no_crash(world: World, entry: Entry) -> Iterator[Outcome]:
    if entry.kind == "exit":
        yield Outcome(f"{entry.who} crashed:\n{entry.facts['why']}" if entry.facts["how"] == "crashed" else None)
