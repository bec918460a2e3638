"""The results of a playbook's run as a web page."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from smedic.history.repairs import NodeResults, Run, Stage, StepResults
from smedic.model.findings import Status
from smedic.model.records import NodeRecord
from smedic.repair.language import steps
from smedic.repair.results import is_listed
from smedic.repair.step_context import TICKET, playbook_of
from smedic.report.pages import render
from smedic.report.playbooks import setting
from smedic.util.nodesets import natural
from smedic.util.words import age

WORDS = {
    Status.FAIL: "failed",
    Status.UNKNOWN: "no result",
    Status.WARN: "warned",
    Status.PASS: "passed",
    Status.SKIP: "left out",
}


@dataclass(frozen=True)
class NodeVerdict:
    words: str
    status: Status


FAILED = NodeVerdict("failed", Status.FAIL)
NO_RESULT = NodeVerdict("no result", Status.UNKNOWN)
NOT_FINISHED = NodeVerdict("not finished", Status.UNKNOWN)
NOT_TESTED = NodeVerdict("not tested", Status.UNKNOWN)
IN_PART = NodeVerdict("passed in part", Status.WARN)
PASSED = NodeVerdict("passed", Status.PASS)
VERDICTS = (FAILED, NO_RESULT, NOT_FINISHED, NOT_TESTED, IN_PART, PASSED)
"""In the order of the page."""


@dataclass(frozen=True)
class StepRow:
    step: steps.Step
    results: StepResults

    @property
    def counts(self) -> list[tuple[Status, int]]:
        return [(status, n) for status in WORDS if (n := self.results.counts.get(status))]

    @property
    def has_always_passed(self) -> bool:
        return [*self.results.counts] == [Status.PASS]

    @property
    def passed_checks(self) -> list[str]:
        return [check for check, one in self.results.checks.items() if one.status is Status.PASS and not one.message]

    @property
    def note(self) -> str:
        """Empty where it would only repeat a check's message. That of `compare` tells what has changed."""
        is_told = any(status is self.results.status for _, status, _ in self.remarks)
        return "" if is_told and not isinstance(self.step, steps.Compare) else self.results.note

    @property
    def remarks(self) -> list[tuple[str, Status, str]]:
        """What the checks have said, the worst first."""
        checks = sorted(self.results.checks.items(), key=lambda entry: -entry[1].status.rank)
        return [(check, one.status, one.message) for check, one in checks if check not in self.passed_checks]


@dataclass(frozen=True)
class NodeRow:
    name: str
    results: NodeResults
    steps: list[StepRow]
    record: NodeRecord

    @property
    def verdict(self) -> NodeVerdict:
        stage = self.results.stage
        if stage is Stage.DONE:
            return PASSED if all(step.has_always_passed for step in self.steps) else IN_PART
        if stage.status is Status.FAIL and self.results.steps:
            return NO_RESULT if self.results.last is Status.UNKNOWN else FAILED
        return NOT_FINISHED if stage.is_open or self.results.steps else NOT_TESTED


def as_html(run: Run, records: Mapping[str, NodeRecord], now: float) -> str:
    playbook = playbook_of(run, run.playbook)
    listed = {n: step for n, step in enumerate(playbook.steps) if is_listed(step) and step.wanted}
    nodes = []
    for name, results in run.results.items():
        rows = [StepRow(step, results.steps.get(n, StepResults())) for n, step in listed.items()]
        nodes.append(NodeRow(name, results, rows, records.get(name) or NodeRecord(name)))
    nodes.sort(key=lambda node: (VERDICTS.index(node.verdict), natural(node.name)))
    parameters = playbook.outline.parameters
    public = (key for key, one in parameters.items() if one.type != "text" or key == TICKET)
    values = run.values[run.playbook]
    return render(
        "run.html",
        {"age": age, "step_title": steps.title},
        run=run,
        settings=[setting(playbook, key, values[key]) for key in public if values[key]],
        titles=[steps.title(step) for step in listed.values()],
        nodes=nodes,
        verdicts=Counter(node.verdict for node in nodes),
        words=WORDS,
        now=now,
    )
