"""Lists of generic resources, in all the spellings that nodes, jobs and sbatch have for them."""

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from smedic.slurm.fields import words

GPU = "gpu"
SHARED = ("shard", "mps")
"""These are slices of the node's GPUs, and no further hardware."""

_ENTRY = re.compile(r"(?:gres[:/])?([\w.-]+)(?::([^:=]+?))??(?::no_consume)?(?:[:=](\d{1,18})([KMGTPkmgtp]?))?")


class Gres(NamedTuple):
    name: str
    type: str
    """Empty for any, or none."""
    number: int

    def __str__(self) -> str:
        return ":".join(filter(None, (self.name, self.type, str(self.number))))


@cache
def parse_gres(text: str) -> tuple[Gres, ...]:
    """Such as `gpu:h100:8(S:0-1)`, `gpu:(null):4(IDX:0-3)`, `gres:gpu:8`, `gres/gpu=2` and `gpu`, which is one."""
    bare = re.sub(r"\([^)]*\)", "", text.replace(":(null)", ""))
    entries = filter(None, map(_ENTRY.fullmatch, words(bare)))
    return tuple(
        Gres(e[1], e[2] or "", int(e[3] or 1) * 1024 ** " KMGTP".index((e[4] or " ").upper())) for e in entries
    )


def amount(gres: Iterable[Gres], name: str = GPU, type: str = "") -> int:
    return sum(one.number for one in gres if one.name == name and type in ("", one.type))
