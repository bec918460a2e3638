"""Whose hold it is. Slurm's reason is the only record of that, so its two forms here are a stored format:

smedic: ecc/uncorrectable (reset): GPU 2 has 3 double-bit errors
PSU swap (alice via smedic)
"""

import re
from dataclasses import dataclass

from smedic.findings import Finding, Remedy
from smedic.slurm.nodes import Node
from smedic.words import one_line

PREFIX = "smedic:"
SMEDIC = "smedic"
MAX_REASON = 200

# Slurm appends to a reason and restamps it, so neither its end nor the stamp's user says whose it is.
_OURS = re.compile(rf"{PREFIX} (\S+/\S+) \(({'|'.join(Remedy)})\)")
_SIGNED = re.compile(r"(.*) \((\S+) via smedic\)((?: : .*)?)")


@dataclass(frozen=True)
class Hold:
    ours: bool
    description: str
    holder: str
    signed_by: str | None = None
    """The person who placed it through `smedic drain`."""
    label: str | None = None
    """For our own holds, the finding's check and code."""
    remedy: Remedy | None = None

    @property
    def check(self) -> str | None:
        return self.label.partition("/")[0] if self.label else None


def reason_for(finding: Finding) -> str:
    return one_line(f"{PREFIX} {finding.label} ({finding.remedy}): {finding.message}", MAX_REASON)


def signed(text: str, person: str) -> str:
    """Through sudo every admin is root to Slurm, so the reason itself has to name the person."""
    return f"{text} ({person} via smedic)"


def hold_on(node: Node) -> Hold | None:
    """None for a node in service, even if it still shows a reason."""
    text = node.reason.text if node.reason else ""
    rebooting = bool(node.flags & {"REBOOT_REQUESTED", "REBOOT_ISSUED"})
    if rebooting or "FAIL" in node.flags:
        verb = "set to reboot" if rebooting else "set to FAIL"
    elif node.state == "DOWN" or "DRAIN" in node.flags:
        verb = "set DOWN" if node.state == "DOWN" else "drained"
        if text.startswith(PREFIX):
            ours = _OURS.match(text)
            label, remedy = (ours[1], Remedy(ours[2])) if ours else (None, None)
            return Hold(True, f"held by smedic for {label or text}", SMEDIC, label=label, remedy=remedy)
        if mark := _SIGNED.fullmatch(text):
            return Hold(False, f'{verb} by {mark[2]}, "{mark[1]}{mark[3]}"', mark[2], signed_by=mark[2])
    else:
        return None
    # A request to reboot leaves an earlier reason as it is, stamp and all.
    user = (None if rebooting or not node.reason else node.reason.user) or "someone"
    return Hold(False, f'{verb} by {user}, "{text}"' if text else f"{verb} with no reason", user)


def holder(node: Node | None) -> str | None:
    hold = hold_on(node) if node else None
    return hold.holder if hold else None
