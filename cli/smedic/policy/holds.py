"""Whose hold it is. Slurm's reason is the only record of that, so its forms here are a stored format:

smedic: ecc/uncorrectable (reset): GPU 2 has 3 double-bit errors
smedic: adopted/hold (fix): by alice; was "NHC: check_fs_mount: /scratch not mounted"
smedic: dcgm/diagnostic (fix) [diag 3 by alice until 2026-12-25T23:40:00Z, 5f3a9c01]: level 3
smedic: playbook/maintenance (fix) [maintenance by alice until 2026-12-25T23:40:00Z, 07c1d2aa]: planned work
smedic: nettest/slow (fix): network test: alltoall gives 41.0 GB/s with gpu[01-02], which are good with others
smedic: slurm-hold/epilog (fix): the site's epilog has failed; needs a person: ...; was "Epilog error"
smedic: gpu/lost (replace): GPU 3 does not answer; needs a person: a reboot did not help
PSU swap (alice via smedic)
"""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache

from smedic.model.cases import Owner
from smedic.model.findings import DIAG, PLAYBOOK, SLURM_HOLD, STAND_INS, Finding, Remedy, Status
from smedic.model.records import NewState
from smedic.nettest.model import NETTEST
from smedic.policy.slurms_holds import KILL_FAILED, NOT_RESPONDING, SILENT, Meaning, meaning_of
from smedic.slurm.fields import timestamp
from smedic.slurm.nodes import Node, is_slurms_reason, overwrites_holds
from smedic.util.words import one_line

PREFIX = "smedic:"
SMEDIC, SLURM = "smedic", "slurm"
MAX_REASON = 200
ADOPTED = "adopted/hold"
"""In place of a finding, for an adopted node on which no check fails."""
DIAGNOSING = "dcgm/diagnostic"
"""In place of a finding, for a node that is held only for a diagnostic.

If that run dies, the node earns its return like any other, and so through `dcgm`: DCGM refuses to run even level 1
while an earlier diagnostic is still at work.
"""
PLANNED = f"{PLAYBOOK}/"
"""With its name, in place of a finding, for a node that is held only for a playbook."""
_FOR_A_PERSON = "; needs a person: "
_FROM_NETTEST = "network test: "
"""It begins the message in a reason, so that none takes the fault for that of a site's check named `nettest`."""

# Slurm appends to a reason and restamps it, so neither its end nor the stamp's user says whose it is.
_REST = rf'(?:: )?(.*?)({_FOR_A_PERSON}.*?|; was ".*?)?(?: : [A-Za-z ]+)*$'
# A lease comes before the message, where nothing that a node prints can pose as one.
_LEASE = r"(?: \[((diag )?[^\]]+) by (\S+) until (\S+)Z, (\w+)\])?"
_OURS = re.compile(rf"{PREFIX} (\S+/\S+) \(({'|'.join(Remedy)})\){_LEASE}{_REST}", re.DOTALL)
_SIGNED = re.compile(r"(.*) \((\S+) via smedic\)((?: : .*)?)")
_VERBS = {
    NewState.DRAIN: "drained",
    NewState.DOWN: "set DOWN",
    NewState.FAIL: "set to FAIL",
    NewState.REBOOT: "set to reboot",
}


@dataclass(frozen=True)
class Lease:
    """One run's claim to a held node. It renews the lease while it works, and lets it expire while it only waits."""

    work: str
    who: str
    until: float = field(compare=False)
    id: str
    is_a_playbooks: bool = True
    """Otherwise it is a diagnostic's."""

    @property
    def description(self) -> str:
        return f"{self.work} by {self.who}"

    @property
    def mark(self) -> str:
        return f"[{self.description} until {datetime.fromtimestamp(self.until, UTC):%Y-%m-%dT%H:%M:%S}Z, {self.id}]"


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
    """The end of the reason, which outlasts a new cause: why it needs a person, and the text before an adoption."""
    lease: Lease | None = None
    meaning: Meaning | None = None
    """For a hold that Slurm has placed."""
    overwrites: bool = False
    """It is Slurm's, and may have taken the place of another hold."""
    state: NewState = field(default=NewState.DRAIN, compare=False)
    reason: str = field(default="", compare=False)
    """Slurm's reason without the signature of `smedic drain`. If there is none, the description."""

    @property
    def is_slurms(self) -> bool:
        return self.meaning is not None

    @property
    def slurms_cause(self) -> Finding | None:
        """What a playbook has to answer, to take a hold over from Slurm."""
        return stand_in(f"{SLURM_HOLD}/{self.meaning.code}", self.meaning.words) if self.meaning else None

    @property
    def cause_if_silent(self) -> Finding | None:
        """What a playbook has to answer in its place, if the node does not answer SSH either."""
        if not (self.ours or (self.meaning and self.meaning.code in (NOT_RESPONDING, KILL_FAILED))):
            return None
        return stand_in(f"{SLURM_HOLD}/{SILENT}", "neither slurmd nor sshd answers")

    @property
    def was_slurms(self) -> bool:
        return (self.label or "").startswith(f"{SLURM_HOLD}/")

    @property
    def owner(self) -> Owner:
        if not self.ours:
            return Owner.SLURM if self.is_slurms else Owner.PERSON
        return Owner.PLANNED if self.is_planned or self.label == DIAGNOSING else Owner.SMEDIC

    def lease_at(self, now: float) -> Lease | None:
        return self.lease if self.lease and self.lease.until > now else None

    @property
    def check(self) -> str | None:
        check = (self.label or "").partition("/")[0]
        return check if check and check not in STAND_INS else None

    @property
    def is_for_a_diagnostic(self) -> bool:
        """Whether the node is held because a diagnostic has failed."""
        return self.check == DIAG

    @property
    def is_for_a_test(self) -> bool:
        """Whether the node is held because a diagnostic or a network test has failed."""
        return bool(self.stated and self.stated.test)

    @property
    def is_grave(self) -> bool:
        return self.remedy not in (None, Remedy.FIX)

    @property
    def playbook(self) -> str | None:
        """The playbook for which alone the node is held."""
        return self.label.removeprefix(PLANNED) if self.label and self.label.startswith(PLANNED) else None

    @property
    def is_planned(self) -> bool:
        return self.playbook is not None

    @property
    def planned_work(self) -> str | None:
        """What the node is held for, if that is planned."""
        if self.owner is not Owner.PLANNED:
            return None
        return self.lease.work if self.lease and self.label == DIAGNOSING else self.label

    @property
    def handed_over(self) -> str | None:
        """Why a playbook has left it to a person."""
        ours = self.kept.partition('; was "')[0]
        return ours.removeprefix(_FOR_A_PERSON) or None

    @property
    def adopted_from(self) -> str:
        """The part of `kept` that quotes the reason from before smedic took the node."""
        return "".join(self.kept.partition('; was "')[1:])

    @property
    def cause(self) -> Finding | None:
        return None if self.label == DIAGNOSING or self.is_planned else self.stated

    @property
    def stated(self) -> Finding | None:
        """The cause, or what stands in its place."""
        return read_from_message(stand_in(self.label, self.message, self.remedy)) if self.label else None

    @property
    def gpu(self) -> int | None:
        """The GPU that the reason names."""
        named = re.search(r"\bGPU (\d+) ", self.message)
        return int(named[1]) if named else None


def stand_in(label: str, message: str, remedy: Remedy | None = Remedy.FIX) -> Finding:
    """A failure that no check has made: what a reason says, or is to say."""
    check, _, code = label.partition("/")
    return Finding(Status.FAIL, code, message, remedy=remedy, check=check)


def read_from_message(finding: Finding) -> Finding:
    """Add the PCI address and a diagnostic's level. A reason and a history of format 1 have them only in words."""
    finding = replace(finding, bus_id=address_in(finding.message))
    if finding.check == NETTEST and finding.message.startswith(_FROM_NETTEST):
        return replace(finding, message=finding.message.removeprefix(_FROM_NETTEST), from_nettest=True)
    named = re.match(r"level (\d): ", finding.message)
    return replace(finding, level=int(named[1])) if named and finding.check == DIAG else finding


def address_in(message: str) -> str | None:
    named = re.search(r"[0-9A-F]{4}:[0-9A-F]{2}:[0-9A-F]{2}\.\d", message.upper())
    return named[0] if named else None


def reason_for(finding: Finding, kept: str = "", lease: Lease | None = None) -> str:
    start = f"{PREFIX} {finding.label} ({finding.remedy})"
    rest = _defused(f"{start}: {_FROM_NETTEST if finding.from_nettest else ''}{finding.message}").removeprefix(start)
    return f"{start}{f' {lease.mark}' if lease else ''}{rest}{kept}"


def keeping(text: str) -> str:
    return f'; was "{one_line(text, MAX_REASON)}"' if text else ""


def handing_over(why: str) -> str:
    return _FOR_A_PERSON + _defused(why)


def _defused(text: str) -> str:
    """Change a node's own words so that they neither read as the end of a reason nor hide it."""
    return re.sub(r';(?= needs a person:| was ")', ",", one_line(text, MAX_REASON))


def signed(text: str, person: str) -> str:
    """Add the person's name to a reason. Through sudo, every admin is root to Slurm."""
    return f"{text} ({person} via smedic)"


def unsigned(reason: str) -> str:
    mark = _SIGNED.fullmatch(reason)
    return mark[1] + mark[3] if mark else reason


def hold_on(node: Node | None) -> Hold | None:
    """The node's hold. None for a node in service, even if it still shows a reason, and for no node."""
    if not node or not (state := _held_state(node)):
        return None
    text, verb = node.reason.text if node.reason else "", _VERBS[state]
    if state in (NewState.DRAIN, NewState.DOWN):
        if text.startswith(PREFIX):
            return _our_hold(text, state)
        if mark := _SIGNED.fullmatch(text):
            words, person = unsigned(text), mark[2]
            return Hold(False, f'{verb} by {person}, "{words}"', person, signed_by=person, state=state, reason=words)
        if is_slurms_reason(node.reason):
            hold = Hold(False, f'{verb} by Slurm, "{text}"', SLURM, state=state, reason=text)
            return replace(hold, meaning=meaning_of(text), overwrites=overwrites_holds(node.reason))
    # A request to reboot leaves an earlier reason as it is, stamp and all.
    user = (None if node.is_rebooting or not node.reason else node.reason.user) or "someone"
    description = f'{verb} by {user}, "{text}"' if text else f"{verb} with no reason"
    return Hold(False, description, user, state=state, reason=text or description)


def _held_state(node: Node) -> NewState | None:
    if node.is_rebooting:
        return NewState.REBOOT
    if "FAIL" in node.flags:
        return NewState.FAIL
    if node.state == "DOWN":
        return NewState.DOWN
    return NewState.DRAIN if "DRAIN" in node.flags else None


@lru_cache(4096)  # Every rule asks for the hold anew.
def _our_hold(text: str, state: NewState) -> Hold:
    if not (parts := _OURS.match(text)):
        return Hold(True, f"held by smedic for {text}", SMEDIC, state=state, reason=text)
    label, remedy, work, diag, who, until, id, message, kept = parts.groups("")
    lease = Lease(work, who, timestamp(until) or 0, id, is_a_playbooks=not diag) if work else None
    description = f"held by smedic for {lease.description if lease and label == DIAGNOSING else label}"
    return Hold(True, description, SMEDIC, None, label, Remedy(remedy), message, kept, lease, state=state, reason=text)


def holder(node: Node | None) -> str | None:
    return hold.holder if (hold := hold_on(node)) else None
