"""Parses `scontrol show config`."""

import re
from dataclasses import dataclass

from smedic.slurm.fields import whole
from smedic.util.grouping import grouped


@dataclass(frozen=True)
class Config:
    values: dict[str, list[str]]
    """All values of each key. Newer versions take several prologs and epilogs, and print `Prolog[0]`."""

    def all(self, key: str) -> list[str]:
        return self.values.get(key, [])

    def text(self, key: str) -> str:
        return next(iter(self.all(key)), "")

    def number(self, key: str) -> int | None:
        digits = re.match(r"\d+", self.text(key))
        return int(digits[0]) if digits else None

    def has(self, key: str, flag: str) -> bool:
        return flag.lower() in self.text(key).lower().split(",")

    @property
    def version(self) -> tuple[int, ...]:
        """The year and month of Slurm's release: `(24, 11)`."""
        return tuple(map(int, re.findall(r"\d+", self.text("SLURM_VERSION"))[:2]))

    @property
    def has_accounting(self) -> bool:
        return "slurmdbd" in self.text("AccountingStorageType")


def parse_config(text: str) -> Config:
    lines = re.findall(r"^(\w+)(?:\[\d+\])? *= (.*)", whole(text), re.MULTILINE)
    values = grouped((key, value.strip()) for key, value in lines if value.strip() != "(null)")
    if "SLURM_VERSION" not in values:
        raise ValueError("no SLURM_VERSION")
    return Config(values)
