"""Whose hold it is. Slurm's reason is the only record of that, so its forms here are a stored format:

smedic: ecc/uncorrectable (reset): GPU 2 has 3 double-bit errors
smedic: adopted/hold (fix): by alice; was "NHC: check_fs_mount: /scratch not mounted"
PSU swap (alice via smedic)
"""

import re
from dataclasses import dataclass, field

from smedic.findings import Finding, Remedy, Status
from smedic.slurm.nodes import Node
from smedic.words import one_line

PREFIX = "smedic:"
SMEDIC = "smedic"
MAX_REASON = 200
ADOPTED = "adopted/hold"
"""In place of a finding, for an adopted node on which no check fails."""

# Slurm appends to a reason and restamps it, so neither its end nor the stamp's user says whose it is.
_REST = r'(?:: )?(.*?)(; was ".*)?$'
_OURS = re.compile(rf"{PREFIX} (\S+/\S+) \(({'|'.join(Remedy)})\){_REST}", re.DOTALL)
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
    message: str = field(default="", compare=False)
    kept: str = field(default="", compare=False)
    """The end of an adopted hold's reason, which has the text before it."""

    @property
    def check(self) -> str | None:
        return self.label.partition("/")[0] if self.label and self.label != ADOPTED else None

    @property
    def cause(self) -> Finding | None:
        if not self.label:
            return None
        check, _, code = self.label.partition("/")
        return Finding(Status.FAIL, code, self.message, remedy=self.remedy, check=check)


def reason_for(finding: Finding, kept: str = "") -> str:
    return one_line(f"{PREFIX} {finding.label} ({finding.remedy}): {finding.message}", MAX_REASON) + kept


def keeping(text: str) -> str:
    return f'; was "{one_line(text, MAX_REASON)}"' if text else ""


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
            if not (ours := _OURS.match(text)):
                return Hold(True, f"held by smedic for {text}", SMEDIC)
            label, remedy, message, kept = ours.groups("")
            return Hold(True, f"held by smedic for {label}", SMEDIC, None, label, Remedy(remedy), message, kept)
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
