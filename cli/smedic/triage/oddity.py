"""One way in which a node or a GPU differs from the rest of its job."""

from dataclasses import dataclass
from enum import IntEnum


class Weight(IntEnum):
    REMARK = 0
    """It may be by design, and makes nobody a suspect."""
    POSSIBLE = 1
    LIKELY = 2


@dataclass(frozen=True)
class Oddity:
    node: str
    gpu: int | None
    code: str
    weight: Weight
    text: str
    """It goes on from the name of the node or the GPU."""
    pid: int | None = None
    """The process to look at."""
