"""Runs the rounds of one network test as steps of its job, and has the results judged."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from smedic.control.nettest_job import NettestJob
from smedic.model.findings import TOOL_MISSING, Finding, unknown
from smedic.nettest import tools
from smedic.nettest.locate import Locator, slow_culprits
from smedic.nettest.model import Group, Judgement, Member, Result, Round
from smedic.nettest.results import not_run, result_of, why_no_run
from smedic.nettest.rounds import next_round
from smedic.nettest.tools import Tools
from smedic.nettest.verdict import judge
from smedic.util.nodesets import fold
from smedic.util.words import count

_AFTER_A_RANK = "--wait=10"
"""The other ranks of one that has ended with an error would wait for it until the deadline."""


class Measurement:
    def __init__(self, job: NettestJob, members: Sequence[Member], say: Callable[[str], None]) -> None:
        self.job, self.members, self.say = job, list(members), say
        self.settings, self.gpus = job.context.settings.nettest, job.batch.nodes[0].gpus
        self.tools: dict[str, Tools] = {}
        self.left_out: dict[str, Finding] = {}
        self.lost: set[str] = set()
        self.results: list[Result] = []

    def complete(self, models: Mapping[str, str | None]) -> Judgement:
        """`models` are the GPUs' as sweeps have seen them."""
        self._find_tools()
        while round := next_round(self.members, self.results, self.lost):
            is_first = not self.results
            for groups in [(group,) for group in round.groups] if round.one_by_one else [round.groups]:
                self._test(round, groups)
            if is_first and not round.has_pairs:
                self._tell_models_apart(models)
        if any(len(result.nodes) > 1 for result in self.results):
            self._add_rates()
        judgement = judge(self.members, self.results)
        left_out = {name: (finding,) for name, finding in self.left_out.items()}
        return replace(judgement, findings={**judgement.findings, **left_out})

    def locate(self, judgement: Judgement) -> Judgement:
        """Name the adapter or the GPU of each slow culprit."""
        if not (culprits := slow_culprits(judgement)):
            return judgement
        self.say(f"looking for the slow part of {fold(member.name for member in culprits)}")
        return self._locator.locate(judgement)

    @property
    def _locator(self) -> Locator:
        def run(nodes: Sequence[str], words: Sequence[str]) -> str:
            return self.job.run([(nodes, words)], self.settings.timeout)[0].output.text

        return Locator(self.settings, run, self.tools, {node.name: node.address for node in self.job.batch.nodes})

    def _add_rates(self) -> None:
        """What is healthy for a pair depends on the adapters. One node stands for all of its kind."""
        rates = {}
        for kind, name in {member.kind: member.name for member in self.members if member.name not in self.lost}.items():
            rates[kind] = sum(port.rate or 0 for port in self._locator.compute_ports(name)) or None
        self.members = [replace(member, gigabits=rates.get(member.kind)) for member in self.members]

    def _find_tools(self) -> None:
        """Each node is asked by itself, so that one on which nothing starts does not keep the others from a test."""
        self.say("looking for the tests")
        search, found = tools.search_launch(self.settings), []
        ends = self.job.run([([member.name], search) for member in self.members], self.settings.timeout)
        for member, end in zip(self.members, ends, strict=True):
            has = tools.tools_in(end.output.stdout)
            if has.for_one_node and has.for_pairs:
                self.tools[member.name] = has
                found.append(replace(member, kind=has.for_pairs.path))
            elif not member.is_partner and tools.has_searched(end.output.stdout):
                self.left_out[member.name] = unknown(TOOL_MISSING, tools.what_to_install(has, self.settings) or "")
            elif not member.is_partner:
                self.left_out[member.name] = unknown("not-tested", why_no_run(end.output.text, timed_out=end.timed_out))
        self.members = found if any(not member.is_partner for member in found) else []

    def _tell_models_apart(self, known: Mapping[str, str | None]) -> None:
        """A node whose test did not get to name its GPUs is taken for one of the most common model."""
        named = {result.nodes[0]: result.gpu_model for result in self.results if result.gpu_model}
        by_sweeps = {known[name]: model for name, model in named.items() if known.get(name)}
        usual = next(iter(Counter(named.values()).most_common(1)), ("", 0))[0]
        models = {one.name: named.get(one.name) or by_sweeps.get(known.get(one.name), usual) for one in self.members}
        self.members = [replace(one, kind=f"{one.kind} {models[one.name]}") for one in self.members]

    def _test(self, round: Round, groups: Sequence[Group]) -> None:
        self.say(_title(round, groups))
        # A pair has a task for each GPU, as a training job does. A node alone has one, which needs no MPI.
        tasks, gpus_per_task = (self.gpus, 1) if round.has_pairs else (1, self.gpus)
        tests, steps = [], []
        for group in groups:
            program = self.tools[group[0]].for_pairs if round.has_pairs else self.tools[group[0]].for_one_node
            assert program
            words = tools.nccl_test(program, self.settings, tasks=tasks, gpus_per_task=gpus_per_task)
            tests.append(program.name.removesuffix("_perf"))
            steps.append((group, [_AFTER_A_RANK, *words]))
        ends = self.job.run(steps, self.settings.timeout)
        # A test that Slurm has cut short would look like one that fails.
        self.lost = {member.name for member in self.members} - set(self.job.nodes())
        for group, test, end in zip(groups, tests, ends, strict=True):
            if self.lost.intersection(group):
                result = not_run(group, round, "Slurm has ended the test's job there")
            else:
                ranks = self.gpus * len(group)
                result = result_of(end.output.text, group, round, test=test, ranks=ranks, timed_out=end.timed_out)
            self.results.append(result)


def _title(round: Round, groups: Sequence[Group]) -> str:
    if round.one_by_one:
        return f"testing {' with '.join(groups[0])} by itself"
    if round.is_repeat:
        return f"repeating {count(len(groups), 'node')} alone"
    return f"round {round.number}, {count(len(groups), 'pair') if round.has_pairs else 'each node alone'}"
