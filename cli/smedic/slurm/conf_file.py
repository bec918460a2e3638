"""Reads a node's `Gres` from its own copy of slurm.conf, which costs the controller nothing."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from smedic.settings.schema import SlurmSettings
from smedic.slurm.nodes import Node, parse_nodes
from smedic.util.errors import SmedicError
from smedic.util.files import read_text
from smedic.util.nodesets import expand, terms

USUAL_FILES = (Path("/etc/slurm/slurm.conf"), Path("/run/slurm/conf/slurm.conf"))
"""The second is slurmd's copy on a configless node."""
MAX_DEPTH = 10

_PAIR = re.compile(r'(\w+)\s*=\s*(?:"([^"]*)"|(\S*))')
_INCLUDE = re.compile(r"\s*include\s+(\S+)", re.IGNORECASE)


def configured_node(name: str, settings: SlurmSettings) -> Node | None:
    """The node with its GPUs and nothing else. None where the file does not tell, as for a dynamic node."""
    if not (path := _find(settings)):
        return None
    default = ""
    with suppress(SmedicError, ValueError):
        for line in _lines(path, path.parent):
            if not line.lstrip().lower().startswith("nodename"):
                continue
            pairs = {key.lower(): quoted or bare for key, quoted, bare in _PAIR.findall(line)}
            names, gres = pairs.get("nodename", ""), pairs.get("gres", default)
            if names.upper() == "DEFAULT":
                default = gres
            elif any(name in expand(term) for term in terms(names) if name.startswith(term.partition("[")[0])):
                return parse_nodes(f"NodeName={name} State=UNKNOWN Gres={gres}\n").get(name)
    return None


def _find(settings: SlurmSettings) -> Path | None:
    if named := settings.conf or os.environ.get("SLURM_CONF"):
        return Path(named)
    # A Slurm that was built with a prefix has its file there.
    beside = [settings.bin_dir.parent / "etc/slurm.conf"] if settings.bin_dir else []
    return next(filter(os.path.exists, [*beside, *USUAL_FILES]), None)


def _lines(path: Path, folder: Path, depth: int = 0) -> Iterator[str]:
    """Whole lines without comments, also those of included files. It raises at a file that it cannot read."""
    if depth > MAX_DEPTH:
        raise SmedicError(f"{path} includes itself")
    text = re.sub(r"(?<!\\)#.*", "", read_text(path))
    for line in re.sub(r"\\[ \t]*\n", "", text).split("\n"):
        if included := _INCLUDE.match(line):
            yield from _lines(folder / included[1], folder, depth + 1)
        else:
            yield line
