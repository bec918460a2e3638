"""The verdict on all the results of a network test: who is to blame, which paths are bad, and who has passed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median

from smedic.model.findings import Finding, Remedy, fail, passed, unknown, warn
from smedic.nettest.evidence import PairEvidence, other
from smedic.nettest.grading import badness
from smedic.nettest.healthy import Healthy, healthy_for
from smedic.nettest.model import BAD_PATH, NETTEST, UNDECIDED, Grade, Group, Judgement, Member, Outcome, Result
from smedic.nettest.paths import describe, figures, setting, symptom
from smedic.util.grouping import grouped
from smedic.util.nodesets import nodes_in_words
from smedic.util.words import count


def judge(members: Sequence[Member], results: Sequence[Result], *, is_saved: bool = False) -> Judgement:
    """Judge the results. `is_saved` is for logs, where nothing can be repeated and a missing test is no gap."""
    return _Judge(members, results, is_saved).judgement()


class _Judge:
    def __init__(self, members: Sequence[Member], results: Sequence[Result], is_saved: bool) -> None:
        self.evidence = evidence = PairEvidence(members, results)
        self.members, self.is_saved = evidence.members, is_saved
        self.groups_of = grouped((name, one) for one in evidence.grades.values() for name in one.nodes)
        self.wrong = grouped((name, r) for r in results if r.outcome is Outcome.WRONG for name in r.nodes)
        self.bad_alone = {name: one for name, one in evidence.alone.items() if one.is_bad and self._is_believed(one)}
        confirmed = (name for name, pairs in evidence.accused.items() if all(map(self._is_believed, pairs)))
        self.culprits = self.bad_alone.keys() | {name for name in confirmed if not evidence.may_be_chance(name)}
        ran = {name for one in evidence.grades.values() if one.outcome is not Outcome.NOT_RUN for name in one.nodes}
        self.of_kind = Counter(self.members[name].kind for name in ran)
        self.culprits_of_kind = Counter(self.members[name].kind for name in self.culprits)
        self.below_table = dict(self._below_the_table())

    def judgement(self) -> Judgement:
        names = list(self.evidence.places)
        found = {name: tuple(finding.of(NETTEST) for finding in self._findings(name)) for name in names}
        tested = [name for name in names if not self.members[name].is_partner]
        pairs = [pair for pair in self.evidence.pairs if self.culprits.isdisjoint(pair.nodes)]
        bad = [pair for pair in pairs if pair.is_bad and self._is_believed(pair)]
        bad += [replace(pair, outcome=Outcome.SLOW) for pair in pairs if self._is_a_slow_only_pair(pair)]
        paths, notes = describe(self.members, bad, [pair for pair in pairs if pair.is_good])
        if unrepeated := sum(pair.is_bad and not self._is_believed(pair) for pair in pairs):
            notes.append(f"Not repeated alone, and so not counted: {count(unrepeated, 'bad pair')}.")
        for name in names:
            if self.members[name].is_partner and name in self.culprits:
                notes.append(f"{name} was only a partner, but {found[name][0].message}. Test it: smedic nettest {name}")
        return Judgement(
            members=tuple(self.members[name] for name in names),
            findings={name: found[name] for name in tested},
            passed=frozenset(filter(self._has_passed, tested)),
            paths=tuple(paths),
            notes=tuple(notes),
            grades=tuple(self.evidence.grades.values()),
            alone=self.evidence.alone,
            paired={name: min(pairs, key=badness) for name, pairs in self.evidence.pairs_of.items()},
        )

    def _is_believed(self, one: Grade) -> bool:
        """Where no pair is good, no node can be blamed, and only a few pairs are repeated."""
        return self.is_saved or one.is_repeated or (len(one.nodes) == 2 and not self.evidence.cleared)

    def _is_a_slow_only_pair(self, pair: Grade) -> bool:
        """With two nodes there is no other pair to compare with, so only the table can call theirs slow."""
        return len(pair.nodes) == 2 and pair.median is None and pair.nodes in self.below_table

    def _has_passed(self, name: str) -> bool:
        alone = self.evidence.alone.get(name)
        is_good_alone = alone.is_good if alone else self.is_saved or self.members[name].gpus == 1
        pairs = self.evidence.pairs_of.get(name, ())
        is_good_in_a_pair = any(pair.is_good and not self._is_a_slow_only_pair(pair) for pair in pairs)
        return is_good_alone and is_good_in_a_pair and not self._wrong_once(name)

    def _below_the_table(self) -> Iterator[tuple[Group, tuple[float, Healthy]]]:
        """The good groups whose median is far below that of healthy machines, each with the two figures."""
        good = (one for one in self.evidence.grades.values() if one.is_good)
        for healthy, like in grouped((healthy_for(o.result, self.members[o.nodes[0]]), o) for o in good).items():
            if healthy and (middle := median(one.result.busbw or 0 for one in like)) < healthy.limit:
                yield from ((one.nodes, (middle, healthy)) for one in like)

    def _findings(self, name: str) -> list[Finding]:
        if name in self.culprits:
            return [self._blame(name)]
        found = [*self._doubts(name), *self._all_slow(name), *self._gaps(name)]
        good = [one for one in self.groups_of.get(name, ()) if one.is_good and not self._is_a_slow_only_pair(one)]
        if self._has_passed(name) or (good and not found):
            best = [min(same, key=badness) for same in grouped((len(one.nodes), one) for one in good).values()]
            found.append(passed("; ".join(map(_good_in_words, best))))
        return found

    def _blame(self, name: str) -> Finding:
        kind = self.members[name].kind
        if one := self.bad_alone.get(name):
            message = symptom(one, "on the node alone")
        else:
            witnesses = self.evidence.witnesses(name)
            one, partners = min(witnesses, key=badness), nodes_in_words([other(pair, name) for pair in witnesses])
            message = symptom(one, f"with {partners}, which are good with others")
            if self.members[name].may_be_cut_off:
                return warn(UNDECIDED, f"{message}; without a topology in Slurm, the fault may be its switch's")
        if 2 * self.culprits_of_kind[kind] > max(self.of_kind[kind], 2):
            share = f"{self.culprits_of_kind[kind]} of {self.of_kind[kind]} like nodes"
            return warn("common-cause", f"{share} are bad, which points to a common cause; {message}")
        if self.of_kind[kind] == 1 and one.outcome is not Outcome.WRONG:
            return warn(one.outcome, f"no like node shows that the test works; {message}")
        return fail(one.outcome, message, Remedy.REPLACE if one.outcome is Outcome.WRONG else Remedy.FIX)

    def _doubts(self, name: str) -> Iterator[Finding]:
        """What is bad around a node that is not to blame."""
        groups = [one for one in self.groups_of.get(name, ()) if self.culprits.isdisjoint(one.nodes)]
        bad = [one for one in groups if one.is_bad and self._is_believed(one)]
        if pairs := [one for one in bad if len(one.nodes) == 2]:
            partners = nodes_in_words([other(pair, name) for pair in pairs])
            message = symptom(min(pairs, key=badness), f"with {partners}")
            if name in self.evidence.cleared:
                yield warn(BAD_PATH, f"the node is good with others, but {message}")
            else:
                yield warn(UNDECIDED, f"{self._why_undecided(name)}; {message}")
        if gangs := [one for one in bad if len(one.nodes) > 2]:
            message = symptom(gangs[0], f"on {len(gangs[0].nodes)} nodes")
            yield warn(UNDECIDED, f"only tests in pairs can tell which node is at fault; {message}")
        if self._wrong_once(name):
            yield warn(Outcome.WRONG, "a test had wrong values, but not when it was repeated")

    def _wrong_once(self, name: str) -> bool:
        """Whether a test without a culprit had wrong values, which a better attempt hides."""
        grades = (self.evidence.grades.get(tuple(sorted(result.nodes))) for result in self.wrong.get(name, ()))
        return any(one and one.outcome is not Outcome.WRONG and self.culprits.isdisjoint(one.nodes) for one in grades)

    def _why_undecided(self, name: str) -> str:
        pairs, switch = self.evidence.pairs_of[name], self.members[name].switch
        witnesses = self.evidence.witnesses(name)
        if len(pairs) == 1 == len(self.evidence.pairs_of[other(pairs[0], name)]):
            return "with two nodes, smedic cannot tell which is at fault"
        if not self.evidence.cleared:
            return "no pair is good, which points to a common cause"
        if switch and not any(map(self.evidence.shares_switch, witnesses)):
            return f"no node under {switch} is good with others, so the fault may be the switch's"
        return "the node is good with no partner, but bad paths could explain that"

    def _all_slow(self, name: str) -> Iterator[Finding]:
        groups = (one for one in self.groups_of.get(name, ()) if one.nodes in self.below_table)
        for one in {len(one.nodes): one for one in groups}.values():
            middle, healthy = self.below_table[one.nodes]
            message = f"{setting(one)} gives {middle:.1f} GB/s, and {healthy.busbw:.0f} on healthy {healthy.machine}"
            if self._is_a_slow_only_pair(one):
                yield warn(UNDECIDED, f"with two nodes, smedic cannot tell which is slow, or if both are: {message}")
            else:
                start = "all like nodes are slow: " if one.median else ""
                yield warn("all-slow", f"{start}{message}. Usually {healthy.causes}")

    def _gaps(self, name: str) -> Iterator[Finding]:
        """What has not been tested."""
        groups, alone = self.groups_of.get(name, ()), self.evidence.alone.get(name)
        not_run = [one for one in groups if one.outcome is Outcome.NOT_RUN]
        why = (not_run[-1].result.detail if not_run else "") or "no test ran"
        pairs = [pair for pair in self.evidence.pairs_of.get(name, ()) if self.culprits.isdisjoint(pair.nodes)]
        if len(not_run) == len(groups) or (alone in not_run and not self.is_saved):
            yield unknown("not-tested", why)
        elif alone and alone.is_bad:
            yield unknown("not-repeated", f"it could not be repeated that {symptom(alone, 'on the node alone')}")
        elif name in self.evidence.cleared or any(map(self._is_believed, pairs)):
            return
        elif pairs:
            yield unknown("not-repeated", f"it could not be repeated that {symptom(pairs[0], 'in a pair')}")
        elif not_run and not self.is_saved:
            yield unknown("not-tested", f"no test across the network ran: {why}")
        elif not self.is_saved or name in self.evidence.pairs_of:
            yield unknown("no-partner", "the network was not tested, because the node met no good node of its kind")


def _good_in_words(one: Grade) -> str:
    return f"{setting(one)}: {figures(one)}{'' if one.median else ', with no like test to compare it with'}"
