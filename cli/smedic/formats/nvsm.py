"""`nvsm show health`, on DGX systems."""

import re
from dataclasses import dataclass

from smedic.probes import Output, Unreadable, not_understood, probe

_VERDICT = r"Overall system status is (\w+)"
_CHECK = r"^ *(\S.*?) ?\.{3,} *(Healthy|Unhealthy|Unknown)\s*$"


@dataclass(frozen=True)
class Nvsm:
    verdict: str | None
    """`healthy` or `unhealthy`. None where the output ends before it."""
    healthy: int
    unhealthy: tuple[str, ...]


@probe(
    "nvsm",
    "nvsm show health",
    tools=("nvsm",),
    looks_like=rf"^{_VERDICT}|\.{{3}} *(?:Unh|H)ealthy\s*$",
    telling="[Uu]nhealthy",
)
def parse(output: Output) -> Nvsm:
    text = re.sub(r"\x1b\[[\d;]*m", "", output.stdout)
    checks, verdict = re.findall(_CHECK, text, re.MULTILINE), re.search(_VERDICT, text)
    unhealthy = tuple(name for name, status in checks if status == "Unhealthy")
    if not verdict and not unhealthy:
        raise Unreadable("output is cut off") if checks else not_understood(output)
    return Nvsm(verdict[1].lower() if verdict else None, sum(status == "Healthy" for _, status in checks), unhealthy)
