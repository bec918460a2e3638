"""Reads the end of a job's output with the rights of the job's owner, on this host or else on the job's first node.

Only the owner and root can have those rights, so the system decides who gets to see the text. Nothing stores it.
"""

import base64
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from smedic.context import Context
from smedic.model.probes import Output, Probe
from smedic.parsers.job_output import LONGEST_LINE, PLACES
from smedic.remote.client import Remote
from smedic.remote.transport import Host, Problem
from smedic.slurm.accounting import JobRun
from smedic.slurm.client import SlurmError
from smedic.slurm.jobs import leader_of
from smedic.slurm.nodes import Node
from smedic.util.words import one_line

END_BYTES, START_BYTES = 2**19, 2**22
"""The start is searched only for the lines that say where the ranks run."""
SECONDS = 10
CLOCK_SLACK = 600
LONGEST_PATH = 4096
_ADVICE = "name it with --output"

# The test before the open keeps a FIFO or a device closed, and the test after it notices a swap between the two.
# Files in /proc have no size, and some have no end.
_READ = f"""[ "$(id -u)" = "$1" ] || {{ echo forbidden; exit; }}
file=$(base64 -d && echo .)
file=${{file%.}}
[ -e "$file" ] || {{ echo missing; exit; }}
[ -f "$file" ] || {{ echo special; exit; }}
[ -r "$file" ] || {{ echo unreadable; exit; }}
exec <"$file"
set -- $(stat -c '%s %Y %F' -)
case $3 in regular) echo "changed $2" ;; *) echo special; exit ;; esac
[ "$1" -gt 0 ] || exit 0
if [ "$1" -gt {END_BYTES} ]; then
    head -c $(($1 - {END_BYTES} < {START_BYTES} ? $1 - {END_BYTES} : {START_BYTES})) | grep -aE '{PLACES}' |
        cut -b -{LONGEST_LINE} | head -c {END_BYTES}
    echo
fi
tail -c {END_BYTES} | head -c {END_BYTES}
"""
# The owner can trace what runs under their id, so it gets neither this environment nor this terminal.
# chroot is the one program of coreutils that takes on a user's id and groups.
_COMMAND = f"""set -- $SMEDIC_INPUT
owner=$1 become=
shift NUMBER
[ "$(id -u)" = "$owner" ] || become="chroot --userspec=+$owner /"
[ -z "$become" ] || [ "$(id -u)" = 0 ] || {{ echo forbidden; exit; }}
printf %s "$1" | env -i LC_ALL=C PATH=/usr/bin:/bin:/usr/sbin:/sbin \\
    setsid -w timeout -s KILL {SECONDS} $become sh -c {shlex.quote(_READ)} smedic "$owner"
"""
_PROBES = [Probe("reading", _COMMAND.replace("NUMBER", str(number))) for number in (1, 2)]
_FORBIDDEN, _HANGS = "only the job's owner and admins may read it", "its file system does not answer"
_REFUSALS = {
    "forbidden": _FORBIDDEN,
    "missing": "there is no such file, or the job's owner cannot reach it",
    "special": "it is no plain file",
    "unreadable": "the job's owner may not read it",
}


@dataclass(frozen=True)
class OutputText:
    texts: dict[str, str] = field(default_factory=dict)
    """By path."""
    missing: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _File:
    text: str = ""
    trouble: str | None = None


def read_output(run: JobRun, nodes: Sequence[Node], context: Context, named: Path | None = None) -> OutputText:
    """`nodes` are those of the run that may be asked, and `named` is a file to read in place of Slurm's."""
    # The first component of a heterogeneous job has the batch script.
    number = leader_of(run.id) if "_" not in run.id else run.number
    try:
        files = context.slurm.output_files(number)
    except SlurmError as error:
        return OutputText(missing=[f"the job's output: {error}"])
    if not files:
        return OutputText(missing=["the job's output: Slurm no longer knows where it is"])
    if not files.is_batch and not named:
        return OutputText(missing=[f"the job's output: it is no batch job. If a file has its output, {_ADVICE}"])
    first = files.host or run.nodes[0]
    paths = [str(named.absolute())] if named else files.paths(run.id, number, run.user, first)
    paths = [path for path in paths if path != os.devnull and len(path) <= LONGEST_PATH]
    if not paths:
        return OutputText()

    period = None if named else ((run.start or 0) - CLOCK_SLACK, (run.end or float("inf")) + CLOCK_SLACK)
    sudo, here = context.settings.ssh.sudo, context.remote.through("local")
    local_sudo = False if sudo is False or files.uid == os.geteuid() else None
    found = _read(paths, files.uid, period, Host("localhost", "localhost"), here, sudo=local_sudo)
    # A file system that hangs here would leave a stuck process on the node too.
    unread = [path for path in paths if path not in found or found[path].trouble not in (None, _HANGS)]
    node = next((node for node in nodes if node.name == first), None)
    if unread and node and context.settings.transport != "local":
        there = _read(unread, files.uid, period, Host(node.name, node.address), context.remote, sudo=sudo)
        found |= {path: file for path, file in there.items() if file.trouble != _FORBIDDEN}

    if any(file.trouble == _FORBIDDEN for file in found.values()):
        return OutputText(missing=[f"the job's output: {_FORBIDDEN}"])
    if not found:
        return OutputText(missing=["the job's output: the script that reads it did not run"])
    advice = "" if named or files.patterns else f". This Slurm's accounting keeps no path, so {_ADVICE}"
    return OutputText(
        {path: file.text for path, file in found.items() if not file.trouble},
        [f"the job's output in {one_line(path)}: {one.trouble}{advice}" for path, one in found.items() if one.trouble],
    )


def _read(
    paths: Sequence[str], uid: int, period: tuple[float, float] | None, host: Host, remote: Remote, *, sudo: bool | None
) -> dict[str, _File]:
    """Empty if the host does not answer. The paths are in no process's arguments, which every user can see."""
    probes = dict(zip(paths, _PROBES, strict=False))
    line = " ".join([str(uid), *(base64.b64encode(os.fsencode(path)).decode() for path in paths)])
    wanted = {host: dict.fromkeys(probes.values(), SECONDS + 2.0)}
    answer = remote.gather(wanted, sudo=sudo, inputs={host: line})[host.name]
    if isinstance(answer, Problem):
        return {}
    outputs = {path: answer.output(probe) for path, probe in probes.items()}
    return {path: _file(one, period) if isinstance(one, Output) else _File("", _HANGS) for path, one in outputs.items()}


def _file(output: Output, period: tuple[float, float] | None) -> _File:
    first, _, text = output.stdout.partition("\n")
    if first in _REFUSALS:
        return _File(trouble=_REFUSALS[first])
    if output.exit_code in (9, 124, 137):  # As setsid, timeout or a shell reports the kill.
        return _File(trouble=_HANGS)
    if not (changed := re.fullmatch(r"changed (-?\d{1,20})", first)):
        return _File(trouble=f"it could not be opened as the job's owner: {one_line(output.stderr, 120)}")
    if period and not period[0] <= int(changed[1]) <= period[1]:
        return _File(trouble=f"it was last written before or after this run. To read it anyway, {_ADVICE}")
    return _File(text)
