"""Parses the updates of nodes in the controller's log.

slurmctld logs what users ask for as it comes, line breaks included. So any user can add lines that look like updates,
for example in the name of a partition. They always follow a real line of another kind.
"""

import re
from dataclasses import dataclass, field

from smedic.slurm.nodes import Reason
from smedic.util.words import DAY

_START = r"^\[[^]\n]*\] +(?:\S+ +)??"
_OTHER_LINE = re.compile(rf"^(?!{_START}update_node: ).", re.MULTILINE)


@dataclass(frozen=True)
class Update:
    """A change to a node that slurmctld has logged."""

    state: str
    """As the log has it: `DRAINED`, `DRAINING`, `FAIL`, `DOWN`, `IDLE`."""
    reason: str | None = None
    second: int | None = field(default=None, compare=False)
    """Of the day. The log's date comes in several formats, and one of them has no time either."""
    may_be_made_up: bool = field(default=False, compare=False)

    def wrote(self, reason: Reason) -> bool:
        """The log is in local time, and time zones differ by quarters of an hour."""
        if self.second is None or reason.time is None or not self.reason:
            return False
        return reason.text.startswith(self.reason) and (self.second - reason.time) % (15 * 60) <= 1

    def follows(self, earlier: "Update", within: float) -> bool:
        return self.second is not None and earlier.second is not None and (self.second - earlier.second) % DAY <= within

    @property
    def holds(self) -> bool:
        return self.state.startswith(("DRAIN", "FAIL", "DOWN"))


def updates_in(text: str, name: str, *, is_from_a_start: bool = True) -> list[Update]:
    """Each update logs its reason, if it has one, and then its state.

    `is_from_a_start` says that the text is all that was logged after some moment, so that its first line is real.
    """
    node, time = re.escape(name), r"(?=\[[^]\n]*?(\d\d):(\d\d):(\d\d)|)"
    update = rf"{time}{_START}update_node: node {node} (reason|state) set to:? (.*)"
    # Just after a restart a node's state is UNKNOWN. A resume lifts its drain, and is then refused for that state.
    refused = rf"{_START}Invalid node state specified 0\n{_START}_slurm_rpc_update_node for {node}: "
    other = _OTHER_LINE.search(text)
    real_until = (other.start() if other else len(text)) if is_from_a_start else 0
    updates, reason = [], None
    for line in re.finditer(f"^{update}|{refused}", text, re.MULTILINE):
        hours, minutes, seconds, key, value = line.groups("")
        if key != "reason":
            is_failed = bool(reason) and value.startswith("MAINT")  # Under a reservation, that word hides FAIL.
            second = 3600 * int(hours) + 60 * int(minutes) + int(seconds) if hours else None
            state = "FAIL" if is_failed else value or "UNKNOWN"
            updates.append(Update(state, reason, second, may_be_made_up=line.start() >= real_until))
        reason = value if key == "reason" else None
    return updates
