"""Switching power so that the outcome is known. Not every BMC has a cycle of its own, and none says when it is done."""

from smedic.remote.bmc import Bmc, BmcError, LoginError, PowerState
from smedic.util.clock import Clock

POLL = 1


def turn_and_confirm(bmc: Bmc, wanted: PowerState, seconds: float, clock: Clock) -> None:
    """Send the command at most once, and wait until the BMC shows the state."""
    if bmc.power() is wanted:
        return
    trouble, end = None, clock.uptime() + seconds
    try:
        bmc.turn(wanted)
    except LoginError:
        raise
    except BmcError as error:  # A slow BMC may have carried it out all the same.
        trouble = error
    while True:
        try:
            if bmc.power() is wanted:
                return
        except LoginError:
            raise
        except BmcError as error:
            trouble = trouble or error
        if clock.uptime() >= end:
            raise BmcError(f"the power is not {wanted} after {seconds:g} s{f': {trouble}' if trouble else ''}")
        clock.sleep(POLL)
