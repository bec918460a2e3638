"""The observer's findings, as figures and as text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from chaos.observer.evidence import Evidence
from chaos.observer.rules import RULES


class Verdict:
    def __init__(self, records: Path) -> None:
        self.evidence = Evidence(records)
        self.outcomes = {rule: list(rule(self.evidence)) for rule in RULES}

    @property
    def broken(self) -> set[str]:
        rules = (rule for rule, found in self.outcomes.items() if any(o.breach and not o.raced for o in found))
        return {rule.__name__ for rule in rules} | ({"unclear_records"} if self.evidence.mismatches else set())

    @property
    def windows(self) -> list[float]:
        """Seconds from the start of smedic's last read of a node until the controller logged its write."""
        writes = ((change.at, change.write) for change in self.evidence.changes)
        return [at - write.read_node for at, write in writes if write and write.read_node]

    def findings(self) -> Iterator[str]:
        yield from (f"UNCLEAR {mismatch}" for mismatch in self.evidence.mismatches)
        for one in (one for found in self.outcomes.values() for one in found if one.breach):
            yield f"{'RACE' if one.raced else 'BREACH'} {datetime.fromtimestamp(one.at, UTC):%T.%f} {one.breach}"

    def lines(self) -> list[str]:
        return [*self.findings(), *figures([self])]


def figures(verdicts: list[Verdict]) -> Iterator[str]:
    """Of all these tests together."""
    tests = [verdict.evidence for verdict in verdicts]

    def events(kind: str) -> list[Any]:
        return [entry for test in tests for entry in test.events(kind)]

    runs = [run for test in tests for run in test.runs.values()]
    commands, ended = _tally(run.command.split()[0] for run in runs), sum(run.was_killed for run in runs)
    yield f"{len(events('round'))} rounds. Runs: {commands}; {ended} ended by a signal."
    yield f"Faults: {_tally(entry['name'].replace('_', ' ') for entry in events('fault'))}."
    yield f"Done to nodes: {_tally(' '.join(one.command.split()[:2]) for test in tests for one in test.disruptions)}."
    causes = _tally(change.by for test in tests for change in test.changes)
    yield f"Changes of holds: {causes}. {len(events('resumed in mid-step'))} resumes in mid-step."
    for rule, counted in RULES.items():
        found = [one for verdict in verdicts for one in verdict.outcomes[rule]]
        raced = Counter(one.raced for one in found if one.breach)
        name = rule.__name__.replace("_", " ")
        yield f"{name:25}{raced[False]:3} breaches,{raced[True]:3} races, in {len(found)} {counted}"
    if len(windows := [1000 * seconds for verdict in verdicts for seconds in verdict.windows]) > 1:
        middle, high = median(windows), quantiles(windows, n=20, method="inclusive")[-1]
        yield f"From read to write: median {middle:.0f} ms, 95% {high:.0f} ms, most {max(windows):.0f} ms."


def _tally(names: Iterable[str]) -> str:
    return ", ".join(f"{number} {name}" for name, number in Counter(names).most_common()) or "nothing"
