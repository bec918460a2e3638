"""Power is cut only on a node that is dead, through its own BMC, and it comes on again.

The rules in `work.py` count a cut like any other disruption, so it must also meet a hold and no job.
"""

from collections.abc import Iterator

from chaos.observer.evidence import Evidence
from chaos.observer.hardware import PowerCommand
from chaos.observer.rules.outcome import Outcome

NEXT_PING = 15
"""Seconds for which Slurm may go on showing a node as silent, with a slow controller too."""


def no_power_cut_unduly(evidence: Evidence) -> Iterator[Outcome]:
    for cut in (one for one in evidence.power_commands if one.action != "on"):
        if why := _why_undue(evidence, cut):
            yield Outcome(cut.at, f"the power of {cut.node} was cut, but {why}")
        elif quiet := _left_off_until(evidence, cut):
            # Only the history knows that a cycle is half done.
            yield Outcome(cut.at, f"{cut.node} was left off", raced=evidence.lacked_history(cut.at - NEXT_PING, quiet))
        else:
            yield Outcome(cut.at)


def _why_undue(evidence: Evidence, cut: PowerCommand) -> str | None:
    if cut.address != f"{cut.node}-bmc":
        return f"the order was meant for {cut.address}"
    if not evidence.was_away(cut.node, cut.at - NEXT_PING, cut.at):
        return "it was alive"
    returns = (
        change.at for change in evidence.between(0, cut.at, cut.node) if not change.after and change.by != "crash"
    )
    in_service = max(returns, default=0)
    if not any(one.node == cut.node and in_service <= one.at <= cut.at for one in evidence.given_up):
        return "Slurm had not given it up"
    return None


def _left_off_until(evidence: Evidence, cut: PowerCommand) -> float | None:
    """The end of the next quiet period, if the node was off until then. A person may have stepped in."""
    end = next((quiet["at"] for quiet in evidence.events("quiet") if quiet["at"] > cut.at), None)
    is_off = end and any(one.covers(end, end) for one in evidence.absences(cut.node))
    is_turned_on = any(
        (one.node, one.action) == (cut.node, "on") and one.at > cut.at for one in evidence.power_commands
    )
    has_booted = any(one.node == cut.node and one.possibly[0] > cut.at for one in evidence.boots)
    is_an_admins = any(one.by == "admin" and one.after for one in evidence.between(cut.at, end or 0, cut.node))
    return end if is_off and not (is_turned_on or has_booted or is_an_admins) else None
