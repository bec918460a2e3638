"""Judging saved output with the code that judges a sweep."""

import sys
from collections.abc import Sequence
from pathlib import Path

from smedic.checking import all_checks
from smedic.errors import SmedicError
from smedic.findings import Finding, unknown
from smedic.judge import Verdict, judge
from smedic.probes import PROBES, Output
from smedic.results import NodeResult, Report
from smedic.settings.schema import Settings
from smedic.settings.selection import Selection

MAX_BYTES = 256 * 2**20
KNOWN = "nvidia-smi -q -x, dcgmi diag, chronyc tracking, ntpq -p or timedatectl"


def inspect(names: Sequence[str], settings: Settings) -> Report:
    selection = Selection(settings, also=list(all_checks()))
    return Report(tuple(NodeResult(name, judge_text(_read(name), name, selection)) for name in dict.fromkeys(names)))


def _read(name: str) -> str:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SmedicError(f"cannot read {name}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise SmedicError(f"{name} is larger than {MAX_BYTES >> 20} MiB")
    return "\n".join(data.decode("utf-8-sig", errors="replace").splitlines())


def judge_text(text: str, name: str, selection: Selection) -> tuple[Finding, ...]:
    """Judge what the text shows, and leave the rest out."""
    shown = {kind: probe for kind, probe in PROBES.items() if probe.looks_like and probe.looks_like.search(text)}
    facts = {kind: probe.read(Output(text)) for kind, probe in shown.items()}
    verdict = Verdict()
    for check, settings in selection.for_node(name):
        required = {input.kind for input in check.inputs if input.kind in PROBES and not input.optional}
        if required <= set(facts) and not set(check.probes).isdisjoint(facts):
            judge(check, facts, settings, verdict)
    if not text.strip():
        verdict.add("inspect", unknown("empty", "the file is empty"))
    elif not facts:
        verdict.add("inspect", unknown("unrecognised", f"this is not the output, saved as UTF-8, of {KNOWN}"))
    return tuple(verdict.findings)
