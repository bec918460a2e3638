"""What a check is, what it remembers of a node between sweeps, and how it is run on a node's facts."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from types import NoneType, UnionType
from typing import Any, Self, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from smedic.model.findings import NO_GPU, TOOL_MISSING, Finding, Logged, Status, passed, skip, unknown
from smedic.model.probes import PROBES, Probe, Unavailable
from smedic.parsers.nvidia_smi import NvidiaSmi
from smedic.settings.values import CheckSettings

CheckFunction = Callable[..., Iterable[Any]]
Comparison = Callable[[Mapping[str, Any], Any], Iterable[tuple[str | None, Finding]]]

NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")
"""A check's name goes into Slurm's reasons, and into lists on the command line."""
NAME_RULE = "a check's name is up to 40 small letters, digits, - and _, and starts with a letter"


@dataclass(frozen=True, slots=True)
class Kept:
    """A sample as the history holds it."""

    at: float
    values: dict[str, Any]


class Sample(BaseModel):
    """A check that yields one gets it back in the next sweep, through a parameter of that type or None.

    Its fields are a stored format. One that no longer fits its class is dropped.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    age: float = Field(default=0, exclude=True)
    """Seconds since it was taken."""
    repaired: bool = Field(default=False, exclude=True)
    """Someone has repaired the node since."""

    def keep(self, at: float) -> Kept:
        return Kept(at, self.model_dump(mode="json", exclude_defaults=True))

    @classmethod
    def recall(cls, kept: Kept, now: float, repaired: float | None) -> Self | None:
        since = {"age": max(now - kept.at, 0), "repaired": repaired is not None and kept.at <= repaired}
        try:
            return cls.model_validate(kept.values | since)
        except ValidationError:
            return None


class Counters(Sample):
    """Running totals say nothing. What counts is how much they have grown of late."""

    boot: str | None = None
    """The boot id. A new one starts the count anew."""
    totals: dict[str, int] = {}
    """The last that each showed above zero. One that could not be read for a while has not grown by all of it."""
    rises: tuple[tuple[str, int, float], ...] = ()
    """Which has grown, by how much, and how long ago that was seen."""

    @cached_property
    def _growth(self) -> Counter[str]:
        growth = Counter[str]()
        for key, rise, _ in self.rises:
            growth[key] += rise
        return growth

    def growth(self, key: str) -> int:
        """How much this counter has grown within the window."""
        return self._growth[key]

    @classmethod
    def after(cls, last: "Counters | None", totals: Mapping[str, int], window: float, boot: str | None = None) -> Self:
        """`totals` may leave out those that are zero. Growth counts for `window` seconds, and never for longer."""
        totals = {key: total for key, total in totals.items() if total}
        if not last or last.repaired or last.boot != boot:
            return cls(boot=boot, totals=totals)
        rises = [(key, rise, ago + last.age) for key, rise, ago in last.rises if ago + last.age < window]
        share = window / last.age if last.age > window else 1
        for key, total in totals.items():
            before = last.totals.get(key, 0)
            # One that has fallen was cleared or has wrapped, and has counted from zero since.
            if rise := round(share * (total - before if total >= before else total)):
                rises.append((key, rise, 0))
        return cls(boot=boot, totals=last.totals | totals, rises=tuple(rises))


class Baseline(dict[str, int]):
    """How much a node has of each thing that a check looks after, such as `{"GPUs": 8}`. People read the keys.

    A check yields the one that it sees. Through a parameter of this type or None, it gets the last one that it yielded
    without failing or being unknown. Under `smedic accept` it gets an empty one, which expects nothing.
    """

    @staticmethod
    def loss(finding: Finding) -> Finding:
        """Mark a failure that rests on the baseline alone, or a warning for want of one. `smedic accept` ends both."""
        return replace(finding, is_a_loss=True)


@dataclass(frozen=True)
class Input:
    parameter: str
    kind: type
    optional: bool

    @classmethod
    def of(cls, parameter: str, hint: Any) -> "Input":
        """Any other union, or a `list[Node]`, stays as it is written: a site's module is refused for it."""
        match [kind for kind in get_args(hint) if kind is not NoneType]:
            case [kind] if get_origin(hint) in (Union, UnionType):
                return cls(parameter, kind, optional=True)
        return cls(parameter, hint, optional=False)


@dataclass(eq=False)
class Check:
    name: str
    judge: CheckFunction
    judges_gpus: bool = False
    trouble: str | None = None
    """Why the real check did not load, if this one only stands in for it."""
    comparison: Comparison | None = None

    def __post_init__(self) -> None:
        self.inputs = [Input.of(word, hint) for word, hint in get_type_hints(self.judge).items() if word != "return"]

    @cached_property
    def kinds(self) -> frozenset[type]:
        return frozenset(input.kind for input in self.inputs)

    @cached_property
    def probes(self) -> dict[type, Probe]:
        return {input.kind: PROBES[input.kind] for input in self.inputs if input.kind in PROBES}

    @cached_property
    def required_facts(self) -> set[type]:
        return {input.kind for input in self.inputs if input.kind in PROBES and not input.optional}

    @cached_property
    def needs_gpu(self) -> bool:
        return any(PROBES[kind].needs_gpu for kind in self.required_facts)

    @cached_property
    def settings_class(self) -> type[CheckSettings]:
        return next((kind for kind in self.kinds if issubclass(kind, CheckSettings)), CheckSettings)

    @cached_property
    def sample_class(self) -> type[Sample] | None:
        return next((kind for kind in self.kinds if issubclass(kind, Sample)), None)

    def compare(self, comparison: Comparison) -> Comparison:
        """Add a step that runs once all nodes are judged.

        Whatever else the check yields than findings is its summary of the node. The step gets the summaries by node
        name, and the sweeping host's or None. It yields findings with a node's name, or with None for that host.
        Where the summary is the check's `Sample`, the nodes that this sweep leaves out take part with their last one.
        """
        self.comparison = comparison
        return comparison


def check(name: str, *, judges_gpus: bool = False) -> Callable[[CheckFunction], Check]:
    """Declare a generator of findings as a check.

    The types of its parameters say what it needs: facts, Slurm's `Node`, its own settings, its own last `Sample`.
    It runs without those that may be None. With `judges_gpus`, it reports `NO_GPU` where its `NvidiaSmi` has none.
    """
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise ValueError(f'{NAME_RULE}, as in @check("scratch")')
    return partial(Check, name, judges_gpus=judges_gpus)


def declared_in(namespace: Mapping[str, object]) -> dict[str, Check]:
    return {value.name: value for value in namespace.values() if isinstance(value, Check)}


Facts = Mapping[type, object]
"""By type. A value is the fact, or `Unavailable`."""


@dataclass
class Verdict:
    """What is known about one node so far."""

    by_check: dict[str, list[Finding]] = field(default_factory=dict)
    summaries: dict[str, object] = field(default_factory=dict)
    samples: dict[str, Sample] = field(default_factory=dict)
    baselines: dict[str, Baseline] = field(default_factory=dict)
    logged: list[Logged] = field(default_factory=list)

    @property
    def findings(self) -> list[Finding]:
        """A check that has said nothing has found nothing wrong."""
        return [
            finding
            for check, found in self.by_check.items()
            for finding in found or [passed("nothing wrong").of(check)]
        ]

    def add(self, check: str, finding: Finding) -> None:
        """A check's pass stands only while it has nothing worse to say."""
        found = self.by_check.setdefault(check, [])
        had_problem = any(f.is_problem for f in found)
        if finding.is_problem and not had_problem:
            found[:] = [f for f in found if f.status is not Status.PASS]
        if finding.status is not Status.PASS or not had_problem:
            found.append(finding.of(check))

    def forget(self, check: str) -> None:
        """Drop a check's findings before it is judged anew. It keeps its place among the others."""
        self.by_check[check] = []
        for results in (self.summaries, self.samples, self.baselines):
            results.pop(check, None)
        self.logged = [entry for entry in self.logged if entry.finding.check != check]


def judge(check: Check, facts: Facts, settings: CheckSettings, verdict: Verdict) -> None:
    arguments: dict[str, object] = {}
    found = verdict.by_check.setdefault(check.name, [])
    for input in check.inputs:
        fact = settings if input.kind is check.settings_class else facts.get(input.kind)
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
    if check.judges_gpus and any(isinstance(fact, NvidiaSmi) and not fact.gpus for fact in arguments.values()):
        verdict.add(check.name, NO_GPU)
        return

    try:
        for result in check.judge(**arguments):
            if not isinstance(result, Finding):
                _set_aside(check, result, verdict)
            elif result.code != TOOL_MISSING:
                verdict.add(check.name, result)
            # An optional input is None also when its probe hung, which the check cannot tell from a missing tool.
            elif not any(finding.status is Status.UNKNOWN for finding in found):
                verdict.add(check.name, unknown(result.code, result.message) if settings.required else result)
    except (Exception, SystemExit) as error:  # One faulty check must not cost the others, or the other nodes.
        verdict.add(check.name, crashed(error))


def _set_aside(check: Check, result: object, verdict: Verdict) -> None:
    if isinstance(result, Logged):
        verdict.logged.append(replace(result, finding=result.finding.of(check.name)))
        return
    if isinstance(result, Baseline):
        verdict.baselines[check.name] = Baseline({str(thing): int(number) for thing, number in result.items()})
        return
    if check.comparison:
        verdict.summaries[check.name] = result
    if isinstance(result, Sample):
        verdict.samples[check.name] = result
    elif not check.comparison:
        raise TypeError(f"it yielded a {type(result).__name__}, which is no finding")


def compare(
    check: Check, verdicts: Mapping[str, Verdict], this_host: Verdict, others: Mapping[str, object] | None = None
) -> list[Finding]:
    """Add what only shows between nodes, and return what it shows about the sweeping host.

    `others` are the summaries of nodes that only bear witness.
    """
    summaries = {name: v.summaries[check.name] for name, v in verdicts.items() if check.name in v.summaries}
    if not check.comparison or not summaries:
        return []
    try:
        results = check.comparison({**(others or {}), **summaries}, this_host.summaries.get(check.name))
        findings = [(name, finding.of(check.name)) for name, finding in results]
    except (Exception, SystemExit) as error:
        findings = [(name, crashed(error)) for name in summaries]
    for name, finding in findings:
        if name in summaries:
            verdicts[name].add(check.name, finding)
    return [finding for name, finding in findings if name is None]


def crashed(error: BaseException) -> Finding:
    return unknown("check-failed", f"the check itself failed: {error!r}")
