"""What goes wrong, and how often. All of it is drawn beforehand, so each variant meets the same troubles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from random import Random

from sim.slurm_commands import LEAF_SIZE

MINUTE, HOUR, DAY = 60, 3600, 86400
FAILURES = 6.5
"""In 1,000 node-days, as Meta measured on its cluster RSC-1."""
BUSY = 0.9
MEAN_JOB, LONGEST_JOB = 3 * HOUR, DAY
MEAN_RELAPSE = 2 * DAY


class Course(Enum):
    CURABLE = auto()
    RELAPSES = auto()
    """Its remedy only hides it, also from a diagnostic. It needs a part."""
    NEEDS_A_PART = auto()
    ENDS_BY_ITSELF = auto()


class Fate(Enum):
    """What a failure does to the job on its node."""

    CRASHES = auto()
    TIMES_OUT = auto()
    HANGS = auto()
    RUNS_ON = auto()


FATES = {Fate.CRASHES: 50, Fate.TIMES_OUT: 20, Fate.HANGS: 10, Fate.RUNS_ON: 20}


@dataclass(frozen=True)
class Kind:
    name: str
    weight: float
    """For a failure, its count among Llama 3's interruptions. For a passing event, how many 1,000 node-days have."""
    sign: str
    """How it shows on the node."""
    xid: int = 0
    remedies: tuple[str, ...] = ()
    courses: tuple[int, int, int, int] = (0, 0, 0, 100)
    """The percentages, in the order of `Course`."""
    lasts: tuple[float, float] = (0, 0)
    """The fewest and the most seconds, if it ends by itself."""
    stops_jobs: bool = True


_BOOT = ("reboot", "power cycle")
_RESET = ("reset", *_BOOT)
SWITCH = Kind("leaf switch", 1, "port-down", lasts=(10 * MINUTE, 2 * HOUR))
CABLE = Kind("cable, port or adapter", 34 + 7, "port-down", courses=(0, 0, 60, 40), lasts=(10 * MINUTE, 2 * HOUR))
CORRUPTION = Kind("silent data corruption", 6, "bad-cells", courses=(0, 0, 100, 0), stops_jobs=False)
KINDS = (
    Kind("GPU", 148, "gpu-lost", 79, _BOOT, (60, 15, 25, 0)),
    Kind("HBM", 72, "ecc-dbe", 48, _RESET, (70, 15, 15, 0)),
    Kind("SRAM", 19, "ecc-dbe", 48, _RESET, (60, 20, 20, 0)),
    Kind("GPU firmware", 17, "driver-hang", 119, _BOOT, (90, 10, 0, 0)),
    CABLE,
    SWITCH,
    Kind("unplanned reboot", 32, "reboots", 0, _BOOT, (100, 0, 0, 0)),
    Kind("dead host", 14, "freezes", 0, ("power cycle",), (50, 10, 40, 0)),
    Kind("cooling", 6, "overheats-under-load", courses=(0, 0, 100, 0), stops_jobs=False),
    CORRUPTION,
)
PASSING = (
    Kind("heat spike", 2, "overheats", lasts=(1, 120), stops_jobs=False),
    Kind("port bounce", 2, "port-down", lasts=(1, 120), stops_jobs=False),
    Kind("network blip", 0.5, "cut-off", lasts=(10, 600), stops_jobs=False),
    Kind("application's Xid", 0.5, "", 13, lasts=(1, 1), stops_jobs=False),
)


@dataclass(frozen=True)
class Trouble:
    """A failure, or a harmless event that passes."""

    at: float
    """Seconds after the start."""
    nodes: tuple[str, ...]
    kind: Kind
    course: Course
    seconds: float
    """How long it lasts, if it ends by itself."""
    seed: float

    @property
    def is_harmless(self) -> bool:
        return self.kind in PASSING

    def chance(self, *question: object) -> Random:
        """The same question gets the same answer in each variant."""
        return Random(repr((self.seed, *question)))


def draw(names: Sequence[str], days: float, seed: int, pace: float = 1) -> list[Trouble]:
    """`pace` multiplies all rates, so that a small cluster has enough to show."""
    random, a_second = Random(seed), pace * len(names) / 1000 / DAY

    def stream(kinds: Sequence[Kind], rate: float) -> Iterator[Trouble]:
        at = 0.0
        while (at := at + random.expovariate(rate * a_second)) < days * DAY:
            kind, place = random.choices(kinds, [one.weight for one in kinds])[0], random.randrange(len(names))
            nodes = names[place - place % LEAF_SIZE :][:LEAF_SIZE] if kind is SWITCH else [names[place]]
            course, (fewest, most) = random.choices([*Course], kind.courses)[0], kind.lasts
            seconds = fewest and fewest * (most / fewest) ** random.random()
            yield Trouble(at, tuple(nodes), kind, course, seconds, random.random())

    troubles = [*stream(KINDS, FAILURES), *stream(PASSING, sum(kind.weight for kind in PASSING))]
    return sorted(troubles, key=lambda trouble: trouble.at)


def job_length(random: Random) -> float:
    return min(MINUTE + random.expovariate(1 / MEAN_JOB), LONGEST_JOB)
