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


def site_scripts(config: Config) -> tuple[str, ...]:
    """The prologs and epilogs, except smedic's own programs. A site's script that calls one of those is among them."""
    scripts = (*config.all("Prolog"), *config.all("Epilog"))
    return tuple(path for path in scripts if Path(path).name not in ("smedic-prolog", "smedic-epilog"))


def mentions(pattern: str, word: str) -> bool:
    for path in [pattern, *glob.glob(pattern)]:  # noqa: PTH207
        with contextlib.suppress(OSError):
            if word in os.path.basename(path) or word.encode() in Path(path).read_bytes():  # noqa: PTH119
                return True
    return False
