"""Groups the findings that have one cause, so that a report gives them one row."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from smedic.model.findings import TIMED_OUT, Finding
from smedic.util.words import count

HANG_CODES = (TIMED_OUT, "hung")
"""A driver that hangs stalls many tools at once, and each has a message of its own."""


@dataclass(frozen=True)
class FindingGroup:
    findings: list[Finding]

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def checks(self) -> str:
        names = list(dict.fromkeys(finding.check for finding in self.findings))
        return ",".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"

    @property
    def label(self) -> str:
        return self.first.label if len(self.findings) == 1 else f"{self.first.label} and {len(self.findings) - 1} more"

    @property
    def message(self) -> str:
        """The message of the most severe findings that most checks share, and the number of the others."""
        counts = Counter(finding.message for finding in self.findings)
        message = max(self.findings, key=lambda finding: (finding.gravity, counts[finding.message])).message
        return message if len(counts) == 1 else f"{message}; {count(len(counts) - 1, 'other tool')} hung too"


def group_findings(
    findings: Iterable[Finding], silenced: Collection[Finding] = (), *, merge_hangs: bool = True
) -> list[FindingGroup]:
    """Group a node's findings that say the same, and its hangs if there are three or more. The worst come first."""
    ordered = sorted(findings, key=lambda finding: finding.gravity, reverse=True)
    codes = Counter(finding.code for finding in ordered)
    groups = defaultdict(list)
    for finding in ordered:
        is_hang = merge_hangs and finding.code in HANG_CODES and codes[finding.code] >= 3 and not finding.is_unreachable
        groups[finding.status, finding.code, finding in silenced, None if is_hang else finding.message].append(finding)
    return [FindingGroup(group) for group in groups.values()]
