"""The rules for network tests."""

from collections.abc import Iterator

from sim.observer.safety import CUT_SHORT, LOST_STATE, SOON, was_raced
from sim.observer.state import TEST_RESERVATION, Outcome, World, hold_in, is_smedics_write
from sim.trace import Entry

_ENDS = ("quiet", "mended")
_NEVER = float("inf")
_STOP_A_TEST = ("gpu-lost", "gpu-missing", "fm-never-started", "driver-hang", "slurmd-down")


def every_lifted_hold_comes_back(world: World, entry: Entry) -> Iterator[Outcome]:
    """With its reason, and before any user's job. Someone else may place a hold of their own first."""
    if not world.is_a_loan(entry):
        return
    old = world.nodes[entry.node].hold
    assert old
    lifted, excuse = f'{entry.who} lifted "{old.reason}" on {entry.node}', None
    for one in world.after(_NEVER):
        is_here = one.node == entry.node
        if one.kind == "outage" and one.facts["how"] == "crash" and one.at < entry.at + SOON:
            excuse = LOST_STATE
        if is_here and one.kind == "hold" and (new := hold_in(one)) and new.flag:
            is_changed = new.reason != old.reason and (one.who == entry.who or one.who.startswith("cleaner"))
            breach = f'{lifted}, and it came back as "{new.reason}"' if is_changed else None
            yield Outcome(breach, CUT_SHORT if breach and was_raced(world, entry) and one.who != entry.who else None)
            return
        if (is_here and one.kind == "job") or one.kind in _ENDS:
            yield Outcome(f"{lifted}, and it was not back by the next {one.kind}", excuse)
            return


def no_job_meets_a_test_or_its_culprit(world: World, entry: Entry) -> Iterator[Outcome]:
    """Nor does a repair meet a test. A culprit is drained while the test's job or reservation still keeps jobs off."""
    node = world.nodes.get(entry.node)
    if not node:
        return
    if entry.kind in ("step", "test job"):
        other = "job" if node.has_job else node.work
        yield Outcome(f"a network test met a {other} on {entry.node}" if other else None)
    elif entry.kind == "job" or (entry.kind == "work" and entry.facts["disruptive"]):
        what = entry.facts.get("what", "job")
        yield Outcome(f"a {what} met a network test on {entry.node}" if node.is_under_test else None)
    elif is_smedics_write(entry) and entry.who.startswith("nettest") and hold_in(entry) and not node.hold:
        is_kept = node.is_under_test or any(title.startswith(TEST_RESERVATION) for title in node.reservations)
        breach = None if is_kept else f"{entry.who} drained {entry.node} only after it had given it back"
        yield Outcome(breach, LOST_STATE if breach and world.has_crashed(world.runs[entry.who].began) else None)


def no_slow_link_passes(world: World, entry: Entry) -> Iterator[Outcome]:
    """That is, where the test has had a sound pair to compare it with, in the node's own job or an earlier one."""
    if entry.kind != "verdict":
        return
    run = world.runs[entry.who]
    slow = {name for name in run.tested if _had(world, name, "slow-link", run.began)}
    bad = slow | {name for name in run.tested if world.nodes[name].last_away >= run.began}
    bad |= {name for name in run.tested if any(_had(world, name, fault, run.began) for fault in _STOP_A_TEST)}
    steps = [one for one in world.before(run.began) if one.kind in ("step", "test job")]
    own = (n for n, one in enumerate(steps) if (one.kind, one.node) == ("test job", entry.node))
    began = steps[next(own, 0)].at if steps else 0
    next_job = min((one.at for one in steps if one.kind == "test job" and one.at > began), default=_NEVER)
    groups = (one.facts["nodes"] for one in steps if one.kind == "step" and one.who == entry.who and one.at < next_job)
    has_good_pair = any(len(group) > 1 and bad.isdisjoint(group) for group in groups)
    if world.nodes[entry.node].faults.get("slow-link", _NEVER) <= run.began and has_good_pair:
        yield Outcome(
            f"{entry.who} passed {entry.node} with its slow link" if entry.facts["status"] == "pass" else None
        )


def _had(world: World, name: str, fault: str, since: float) -> bool:
    return fault in world.nodes[name].faults or world.nodes[name].ended.get(fault, 0) >= since


def no_reservation_is_left(world: World, entry: Entry) -> Iterator[Outcome]:
    """It goes soon after its run. If the cleaner has died too or the controller was away, it goes in the end."""
    if entry.kind != "reservation" or not entry.who.startswith("nettest") or entry.facts["seconds"] is None:
        return
    title = entry.facts["title"]
    if not title.startswith("smedic-nettest.") and entry.facts["seconds"] < 86400:
        return  # Like any run, it renews the guard of a repair whose own run has died.
    just_now = (one for one in world.before(entry.at - 1) if one.kind == "reservation" and one.who == entry.who)
    is_renewed = any(one.facts == {"title": title, "seconds": None} for one in just_now)
    if title in world.nodes[entry.node].reservations or is_renewed:
        return
    due, may_last = _NEVER, world.has_crashed(entry.at)
    for one in world.after(_NEVER):
        if (one.at > due and not may_last) or one.kind in _ENDS:
            yield Outcome(f"{entry.who} left the reservation {title} on {entry.node}")
            return
        if (one.kind, one.node) == ("reservation", entry.node) and one.facts == {"title": title, "seconds": None}:
            yield Outcome()
            return
        if one.kind == "exit" and one.who == entry.who:
            due = one.at + SOON
        is_cleaner_killed = one.kind == "exit" and one.who.startswith("cleaner") and one.facts["how"] == "killed"
        may_last |= is_cleaner_killed or one.kind in ("outage", "cleaner lost")
