"""The nodes of a network test, what each test of one node or one pair gave, and the verdict on them all."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from smedic.model.findings import Finding

NETTEST = "nettest"
"""In place of a check, for the findings of a network test."""
BAD_PATH = "path"
"""The code for a node that is slow only with certain others."""
UNDECIDED, NOT_COMPARED = "undecided", "not-compared"
"""The codes for a node that has done badly, where too few others took part to blame it."""

Group = tuple[str, ...]
"""The nodes of one test."""


@dataclass(frozen=True)
class Member:
    """A node that takes part."""

    name: str
    kind: str = ""
    """Only nodes of one kind are paired and compared. Any text will do, such as the model and number of the GPUs."""
    switch: str | None = None
    """Its leaf switch or block. None if there is no topology."""
    may_be_cut_off: bool = False
    """There is no topology, and too many like nodes for one switch. Its bad pairs may all be its uplink's doing."""
    in_block: bool = False
    """`switch` is a block, inside which pairs are faster by design."""
    gpus: int | None = None
    """A node with one GPU is not tested alone."""
    gigabits: float | None = None
    """The sum of its adapters' rates. Without it, the table of healthy figures assumes an adapter for each GPU."""
    is_partner: bool = False
    """It only serves to test others, and gets no finding."""


class Outcome(StrEnum):
    """How a test ended. Only a comparison with like tests makes one that is `DONE` into one that is `SLOW`."""

    DONE = "done"
    SLOW = "slow"
    HANG = "hang"
    ERROR = "error"
    WRONG = "wrong-values"
    NOT_RUN = "not-run"
    """The launch failed, the test was cancelled, or ranks were missing. This says nothing of the nodes."""


@dataclass(frozen=True)
class Round:
    """Tests that share no node and run at the same time, unless they are `one_by_one`."""

    number: int
    """The nodes alone are round 1. Repeats have the number of the round before them."""
    groups: tuple[Group, ...]
    """Either single nodes or pairs."""
    is_repeat: bool = False

    @property
    def has_pairs(self) -> bool:
        return len(self.groups[0]) > 1

    @property
    def one_by_one(self) -> bool:
        """Repeated pairs must have the fabric to themselves."""
        return self.is_repeat and self.has_pairs


@dataclass(frozen=True)
class Result:
    """One test. Every group of a round needs at least one, even if it did not run."""

    nodes: Group
    outcome: Outcome
    busbw: float | None = None
    """GB/s at the largest size."""
    test: str = ""
    """The collective, such as `all_reduce`. Only results with the same test, ranks and size are compared."""
    ranks: int = 0
    size: int = 0
    """The largest size, in bytes."""
    gpu_model: str = ""
    detail: str = ""
    """The error, or why it did not run."""
    round: int = 0
    is_repeat: bool = False


@dataclass(frozen=True)
class Grade:
    """What counts of a group's results: the best attempt at each test, and of these the worst."""

    nodes: Group
    outcome: Outcome
    result: Result
    median: float | None = None
    """Of the like results that are not slow. None if there is no other result to compare with."""
    is_repeated: bool = False

    @property
    def is_good(self) -> bool:
        return self.outcome is Outcome.DONE

    @property
    def is_bad(self) -> bool:
        return self.outcome not in (Outcome.DONE, Outcome.NOT_RUN)

    @property
    def share(self) -> float | None:
        """Its bandwidth as a part of the median."""
        return self.result.busbw / self.median if self.result.busbw is not None and self.median else None


@dataclass(frozen=True)
class BadPath:
    """A pair that is slow or fails, where neither node is to blame."""

    nodes: Group
    message: str
    switches: tuple[str, ...] = ()
    """The switches that it shares with other bad paths, or else those of its two ends."""


@dataclass(frozen=True)
class Judgement:
    members: tuple[Member, ...] = ()
    findings: Mapping[str, tuple[Finding, ...]] = field(default_factory=dict)
    """For each node under test. Only a node that is to blame has one that fails."""
    passed: frozenset[str] = frozenset()
    """The nodes under test that were good alone and with a partner. They may still be an end of a bad path."""
    paths: tuple[BadPath, ...] = ()
    notes: tuple[str, ...] = ()
    """What concerns no single node under test: shared switches, a common cause, a partner that looks bad."""
    grades: tuple[Grade, ...] = ()
    """Of every node alone and of every pair."""
    alone: Mapping[str, Grade] = field(default_factory=dict)
    paired: Mapping[str, Grade] = field(default_factory=dict)
    """Each node's best pair. With `alone`, these are the figures to keep."""
