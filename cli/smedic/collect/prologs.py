"""Keeps DCGM's level 1 away from nodes whose prolog or epilog runs `dcgmi diag`.

DCGM runs one diagnostic at a time, and Slurm drains a node whose prolog or epilog fails. The scripts are on the nodes,
so the search runs there, in the same probe as the diagnostic.
"""

import re
import shlex
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from smedic.model.findings import Finding, skip
from smedic.model.labels import IN_PROLOG
from smedic.model.probes import PROBES, Output, Probe, Unavailable
from smedic.parsers.dcgm import Diagnostic

DIAGNOSTIC = PROBES[Diagnostic]
SEARCH_SECONDS = 5

# A prolog often only runs other scripts, or all those in a folder such as prolog.d.
_SEARCH = r"""
for script in {files}; do
    [ -f "$script" ] || continue
    for path in "$script" "$script.d" "${{script%.*}}.d" $(grep -I '^[^#]' "$script" | grep -oE '/[[:alnum:]_./-]+'); do
        case $path in *.d | *.d/) set -- "${{path%/}}"/* ;; *) set -- "$path" ;; esac
        for file; do
            if [ -f "$file" ] && [ -x "$file" ]; then grep -IlE '^[^#]*dcgmi.* diag' "$file"; fi
        done
    done
done 2>/dev/null | sort -u"""

_FOUND, _UNFINISHED = "smedic: found in a prolog", "smedic: search unfinished"
# A script can name a path on a mount that hangs. That must not look like a hung dcgmi, which drains the node, so the
# search has a deadline of its own and holds none of the probe's pipes.
_UNLESS_FOUND = """
{{ timeout -s KILL {seconds} sh -c {search}; }} >/dev/null 2>&1
case $? in
    0) echo {found} ;;
    1) {command} ;;
    *) echo {unfinished} ;;
esac"""
_SKIPS = {
    _FOUND: skip(IN_PROLOG, "its prolog or epilog runs dcgmi diag, and would fail beside this one"),
    _UNFINISHED: skip(IN_PROLOG, "the search of its prolog and epilog for dcgmi diag did not finish"),
}


def search_in(scripts: Iterable[str]) -> Probe:
    """It prints each file that runs `dcgmi diag`, among these scripts and those that they run."""
    return Probe("dcgmi in hooks", _SEARCH.format(files=shell_patterns(scripts)))


@cache
def diagnostic_unless_in(scripts: tuple[str, ...]) -> Probe:
    """The diagnostic's probe, which runs dcgmi only if these scripts do not."""
    search = shlex.quote(f"{search_in(scripts).command} | grep -q .")
    command = _UNLESS_FOUND.format(
        seconds=SEARCH_SECONDS, search=search, command=DIAGNOSTIC.command, found=_FOUND, unfinished=_UNFINISHED
    )
    return replace(DIAGNOSTIC, command=command)


def why_left_out(output: Output | Unavailable) -> Finding | None:
    """The skip, if that probe has not run dcgmi."""
    return _SKIPS.get(output.stdout.strip()) if isinstance(output, Output) else None


def shell_patterns(patterns: Iterable[str]) -> str:
    """Quote the paths for the shell, except their wildcards, which Slurm expands too."""
    return " ".join(re.sub(r"[^*?]+", lambda part: shlex.quote(part[0]), pattern) for pattern in patterns)
