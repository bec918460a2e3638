"""The rule for what an older smedic has left. A hidden fault of its history also counts for `no_fault_forgotten`."""

from collections.abc import Iterator

from sim.observer.state import HIDES, Outcome, World, hold_in, is_smedics_write
from sim.trace import Entry

LOST_TRACK = "its progress is not on record"


def nothing_is_lost_in_an_upgrade(world: World, entry: Entry) -> Iterator[Outcome]:
    """While the fault lasts, smedic neither gives the node back nor loses track of its repair.

    The rule ends with a person's `resume --force`, and with the deletion of the history.
    """
    if entry.kind != "inherited":
        return
    name, fault = entry.node, entry.facts["fault"]
    hidden = HIDES.get(entry.facts["check"], set())
    kin, was_lifted = hidden if fault in hidden else {fault}, False
    for one in world.after(float("inf")):
        is_here = one.node == name
        if one.kind == "history lost" or (
            one.kind == "run" and one.who.startswith("resume") and name in one.facts["nodes"]
        ):
            break
        if is_here and one.kind == "machine" and not kin.intersection(one.facts["faults"]):
            break
        if is_here and one.kind == "hold" and (not is_smedics_write(one) or one.who.startswith("nettest")):
            was_lifted = True
        if not (is_here and is_smedics_write(one)):
            continue
        new = hold_in(one)
        if new and LOST_TRACK in new.reason and not was_lifted and not one.who.startswith(("nettest", "cleaner")):
            yield Outcome(f"{one.who} has lost track of the repair of {name}")
            return
        if not new and one.facts["write"] == "resume" and not one.who.startswith("nettest"):
            yield Outcome(f"{one.who} resumed {name}, which still has the {fault} from before the upgrade")
            return
    yield Outcome()
