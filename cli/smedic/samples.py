"""What a check remembers of a node from one sweep to the next."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError


@dataclass(frozen=True)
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
    totals: dict[str, int] = {}
    rises: dict[str, tuple[int, float]] = {}
    """By how much each has grown, and how long ago that began."""

    def growth(self, key: str) -> int:
        return self.rises.get(key, (0, 0))[0]

    @classmethod
    def after(cls, last: "Counters | None", totals: Mapping[str, int], window: float, boot: str | None = None) -> Self:
        """`totals` may leave out those that are zero. Growth counts for `window` seconds, and never for longer."""
        rises: dict[str, tuple[int, float]] = {}
        if last and not last.repaired and last.boot == boot and last.age <= window:
            rises = {key: (rise, ago + last.age) for key, (rise, ago) in last.rises.items() if ago + last.age < window}
            for key, total in totals.items():
                if (more := total - last.totals.get(key, 0)) > 0:
                    rise, ago = rises.get(key, (0, 0))
                    rises[key] = rise + more, ago
        return cls(boot=boot, totals={key: total for key, total in totals.items() if total}, rises=rises)
