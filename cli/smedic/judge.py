"""Facts in, findings out. There is no I/O here, so a sweep and a saved file are judged alike."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from smedic.checking import Check
from smedic.findings import TOOL_MISSING, Finding, Status, skip, unknown
from smedic.probes import PROBES, Unavailable
from smedic.settings.values import CheckSettings

Facts = Mapping[type, object]
"""By type. A value is the fact, or `Unavailable`."""


@dataclass
class Verdict:
    """What is known about one node so far."""

    findings: list[Finding] = field(default_factory=list)
    summaries: dict[str, object] = field(default_factory=dict)

    def add(self, check: str, finding: Finding) -> None:
        """A check's pass stands only while it has nothing worse to say."""
        self.findings.append(replace(finding, check=check))
        if any(f.check == check and f.status.rank > Status.PASS.rank for f in self.findings):
            self.findings = [f for f in self.findings if f.check != check or f.status is not Status.PASS]


def judge(check: Check, facts: Facts, settings: CheckSettings, verdict: Verdict) -> None:
    arguments: dict[str, object] = {}
    for input in check.inputs:
        fact = settings if isinstance(settings, input.kind) else facts.get(input.kind)
        if isinstance(fact, Unavailable):
            if fact.code != TOOL_MISSING or settings.required or PROBES[input.kind].required:
                verdict.add(check.name, unknown(fact.code, fact.message))
            elif not input.optional:
                verdict.add(check.name, skip(fact.code, fact.message))
            fact = None
        elif fact is None and not input.optional:
            verdict.add(check.name, skip("no-input", f"there is no {input.kind.__name__} to judge"))
        if fact is None and not input.optional:
            return
        arguments[input.parameter] = fact

    try:
        for result in check.judge(**arguments):
            if not isinstance(result, Finding):
                verdict.summaries[check.name] = result
            elif result.code != TOOL_MISSING:
                verdict.add(check.name, result)
            # An optional input is None also when its probe hung, which the check cannot tell from a missing tool.
            elif not any(f.check == check.name and f.status is Status.UNKNOWN for f in verdict.findings):
                verdict.add(check.name, unknown(result.code, result.message) if settings.required else result)
    except Exception as error:  # One faulty check must not cost the others, or the other nodes.
        verdict.add(check.name, _crashed(error))
    if not any(finding.check == check.name for finding in verdict.findings):
        verdict.add(check.name, Finding(Status.PASS, "ok", "nothing wrong"))


def compare(checks: Iterable[Check], verdicts: Mapping[str, Verdict], this_host: Verdict) -> list[Finding]:
    """Add what only shows between nodes, and return what it shows about the sweeping host."""
    about_this_host = []
    for check in checks:
        summaries = {name: v.summaries[check.name] for name, v in verdicts.items() if check.name in v.summaries}
        if not check.comparison or not summaries:
            continue
        try:
            findings = list(check.comparison(summaries, this_host.summaries.get(check.name)))
        except Exception as error:
            findings = [(name, _crashed(error)) for name in summaries]
        for name, finding in findings:
            if name is None:
                about_this_host.append(replace(finding, check=check.name))
            else:
                verdicts[name].add(check.name, finding)
    return about_this_host


def _crashed(error: Exception) -> Finding:
    return unknown("check-failed", f"the check itself failed: {error!r}")
