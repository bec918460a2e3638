"""Runs the rounds of one network test as steps of its job, and has the results judged."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from smedic.control.nettest_job import NettestJob, StepEnd
from smedic.model.findings import TOOL_MISSING, Finding, unknown
from smedic.nettest import tools
from smedic.nettest.locate import Locator, slow_culprits
from smedic.nettest.model import Group, Judgement, Member, Result, Round
from smedic.nettest.parts import compute_ports
from smedic.nettest.results import not_run, result_of, why_no_run
from smedic.nettest.rounds import next_round
from smedic.nettest.tools import Launch, Program, Tools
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
        def run(nodes: Sequence[str], launch: Launch) -> str:
            return self._run([(tuple(nodes), launch)])[0].output.text

        return Locator(self.settings, run, self.tools, {node.name: node.address for node in self.job.batch.nodes})

    def _add_rates(self) -> None:
        """What is healthy for a pair depends on the adapters. One node stands for all of its kind."""
        rates = {}
        for kind, name in {member.kind: member.name for member in self.members if member.name not in self.lost}.items():
            ports = compute_ports(self._locator.ports(name), self.settings.env.get("NCCL_IB_HCA", ""))
            rates[kind] = sum(port.rate or 0 for port in ports) or None
        self.members = [replace(member, gigabits=rates.get(member.kind)) for member in self.members]

    def _find_tools(self) -> None:
        """Each node is asked by itself, so that one on which nothing starts does not keep the others from a test."""
        self.say("looking for the tests")
        search, found = tools.search_launch(self.settings), []
        for member, end in zip(self.members, self._run([((one.name,), search) for one in self.members]), strict=True):
            has = next(iter(tools.tools_by_node(end.output.stdout).values()), None)
            if has and not tools.what_to_install(has, self.settings) and has.for_pairs:
                self.tools[member.name] = has
                found.append(replace(member, kind=has.for_pairs.path))
            elif has and not member.is_partner:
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
        programs = [self._program(group) for group in groups]
        build = tools.pair if round.has_pairs else tools.one_node
        launches = [build(program, self.gpus, self.settings) for program in programs]
        steps = [
            (g, replace(one, options=(*one.options, _AFTER_A_RANK))) for g, one in zip(groups, launches, strict=True)
        ]
        ends = self._run(steps)
        # A test that Slurm has cut short would look like one that fails.
        self.lost = {member.name for member in self.members} - set(self.job.nodes())
        for group, program, launch, end in zip(groups, programs, launches, ends, strict=True):
            if self.lost.intersection(group):
                self.results.append(not_run(group, round, "Slurm has ended the test's job there"))
                continue
            test, ranks = program.name.removesuffix("_perf"), launch.ranks_per_node * len(group)
            self.results.append(
                result_of(end.output.text, group, round, test=test, ranks=ranks, timed_out=end.timed_out)
            )

    def _program(self, group: Group) -> Program:
        has = self.tools[group[0]]
        program = has.for_pairs if len(group) > 1 else has.for_one_node
        assert program
        return program

    def _run(self, steps: Sequence[tuple[Group, Launch]]) -> list[StepEnd]:
        return self.job.run([(nodes, (*one.options, *one.command)) for nodes, one in steps], self.settings.timeout)


def _title(round: Round, groups: Sequence[Group]) -> str:
    if round.one_by_one:
        return f"repeating {' with '.join(groups[0])} by itself"
    if round.is_repeat:
        return f"repeating {count(len(groups), 'node')} alone"
    return f"round {round.number}, {count(len(groups), 'pair') if round.has_pairs else 'each node alone'}"
