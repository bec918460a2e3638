"""Finds out which of Slurm's hooks run smedic."""

import contextlib
import glob
import os
from pathlib import Path

from smedic.slurm.config import Config

SLURM_KEYS = {"prolog": "Prolog", "epilog": "Epilog", "healthcheck": "HealthCheckProgram"}


def hooks_in(config: Config) -> list[str]:
    """The hooks that run smedic, judging by their paths and by this host's copies of their scripts."""
    return [kind for kind, key in SLURM_KEYS.items() if any(mentions(path, "smedic") for path in config.all(key))]


def mentions(pattern: str, word: str) -> bool:
    for path in [pattern, *glob.glob(pattern)]:  # noqa: PTH207
        with contextlib.suppress(OSError):
            if word in os.path.basename(path) or word.encode() in Path(path).read_bytes():  # noqa: PTH119
                return True
    return False
