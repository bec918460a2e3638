"""The second half of a power cycle. No cycle may leave its node off, whatever becomes of the run that began it.

Before the cut, the case's work is marked with `powers_on`. If the run ends with that mark still set, the next sweep or
`remediate` turns the power on.
"""

from dataclasses import replace

from smedic.collect.bmc import read_facts
from smedic.control.transaction import Transaction
from smedic.model.cases import Owner, Work
from smedic.model.records import Event, EventKind
from smedic.policy.holds import SMEDIC, hold_on
from smedic.policy.switching import why_not_its_bmc, why_wet
from smedic.remote.bmc import Bmc, BmcError, PowerState
from smedic.remote.bmc.power import turn_and_confirm

SKEW = 5
"""Seconds by which Slurm's stamp on a person's own drain for the cycle may seem later than the cycle."""


class StaysOff(BmcError):
    """The node must not get power, so nobody tries again."""


def turn_on_again(name: str, bmc: Bmc, seen: Transaction) -> bool:
    """Turn the power on, unless a leak or a person's hold has come meanwhile. Returns whether it was off."""
    if bmc.power() is PowerState.ON:
        return False
    facts = read_facts(bmc)
    if why := why_not_its_bmc(name, facts, seen.background, cuts=False):
        raise BmcError(why)
    if why := why_wet(seen.record(name), facts) or _why_theirs(name, seen):
        raise StaysOff(why)
    turn_and_confirm(bmc, PowerState.ON, seen.settings.bmc.power_timeout, seen.clock)
    return True


def _why_theirs(name: str, seen: Transaction) -> str | None:
    """Whoever has held the node since the cut may have their hands in it. Slurm restamps a reason that it extends."""
    node, work = seen.cluster.nodes[name], seen.record(name).work
    hold, reason = hold_on(node), node.reason
    if not (hold and hold.owner is Owner.PERSON and reason and work):
        return None
    is_new = (reason.time or 0) > work.began + SKEW and not reason.text.endswith(" : Not responding")
    return f"it is now {hold.description}" if is_new else None


def settle(transaction: Transaction, name: str, work: Work, was_off: bool | BmcError) -> Work | None:
    """Record what came of `turn_on_again` after a cycle's run has ended. Returns the work if it needs another look."""
    now = transaction.clock.now()

    def note(text: str) -> None:
        transaction.note(Event(now, name, EventKind.POWER, f"{work.title} was interrupted: {text}", SMEDIC))

    if was_off is True:
        transaction.update_case(name, powered_on=now)
        note("the power is on again")
        return None
    if isinstance(was_off, StaysOff):
        note(f"the power stays off: {was_off}")
        return None
    if transaction.timekeeper.has_run_out(work):
        transaction.update_case(name, left_off=bool(was_off))
        note(f"the power may still be off: {was_off}" if was_off else "the power is on")
        return None
    if was_off:
        return work
    # The order to cut may still be on its way.
    return replace(work, until=min(work.until, now + transaction.settings.bmc.power_timeout))
