"""Reads sbatch's options from a command line or a batch script, and writes a request as options."""

import codecs
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from smedic.placement.request import JobRequest, feature_tests
from smedic.slurm.fields import GPU, Gres, amount, as_duration, as_mebibytes, duration, mebibytes, parse_gres
from smedic.util.errors import SmedicError
from smedic.util.files import as_text, name_of, read_bytes
from smedic.util.nodesets import expand, fold
from smedic.util.words import closest, listed, one_line

_MUTUALLY_EXCLUSIVE = (("mem", "mem-per-cpu", "mem-per-gpu"), ("cpus-per-task", "cpus-per-gpu"))


@dataclass(frozen=True)
class OptionValue:
    """An option's value as it was typed, and its origin if that is not the command line."""

    text: str
    origin: str = ""


def _number(text: str) -> int:
    if not (match := re.fullmatch(r"0*([1-9]\d{0,6})([kK]?)", text)):
        raise ValueError("expected a number from 1")
    return int(match[1]) * (1024 if match[2] else 1)


def _range(text: str) -> tuple[int, int]:
    low, _, high = text.partition("-")
    if (bounds := (_number(low), _number(high or low)))[0] > bounds[1]:
        raise ValueError("expected the smaller number first")
    return bounds


def _gres(text: str) -> tuple[Gres, ...]:
    if text.lower() == "none":
        return ()
    if len(found := parse_gres(text)) != len(text.split(",")):
        raise ValueError("expected NAME[:TYPE][:COUNT], such as gpu:h100:8")
    return found


def _gpus(text: str) -> tuple[Gres, ...]:
    if not all(re.fullmatch(r"([\w.+-]+:)?\d{1,7}", part) for part in text.split(",")):
        raise ValueError("expected [TYPE:]COUNT, such as 8 or h100:8")
    return tuple(one for part in text.split(",") for one in parse_gres(f"{GPU}:{part}") if one.number)


def _one_type(text: str) -> Gres | None:
    if len(found := _gpus(text)) > 1:
        raise ValueError("smedic understands several GPU types only in --gpus-per-node and --gres")
    return found[0] if found else None


def _constraint(text: str) -> str:
    feature_tests(text)
    return text


def _as_gpus(gres: Gres) -> str:
    return str(gres).removeprefix(f"{GPU}:")


@dataclass(frozen=True)
class Option:
    letter: str | None = None
    read: Callable[[str], Any] = _number
    write: Callable[[Any], str] = str
    key: str | None = None
    """Its name in `scontrol update`."""


OPTIONS = {
    "nodes": Option("N", _range, lambda bounds: "-".join(map(str, dict.fromkeys(bounds))), "NumNodes"),
    "gpus-per-node": Option(None, _gpus, lambda gres: ",".join(map(_as_gpus, gres))),
    "gres": Option(None, _gres, lambda gres: ",".join(map(str, gres)), "Gres"),
    "gpus": Option("G", _one_type, _as_gpus, "TresPerJob"),
    "gpus-per-task": Option(None, _one_type, _as_gpus),
    "ntasks": Option("n", key="NumTasks"),
    "ntasks-per-node": Option(key="TasksPerNode"),
    "cpus-per-task": Option("c", key="CPUsPerTask"),
    "cpus-per-gpu": Option(),
    "mincpus": Option(key="MinCPUsNode"),
    "mem": Option(None, mebibytes, as_mebibytes, "MinMemoryNode"),
    "mem-per-cpu": Option(None, mebibytes, as_mebibytes, "MinMemoryCPU"),
    "mem-per-gpu": Option(None, mebibytes, as_mebibytes),
    "exclusive": Option(None, bool, lambda _: ""),
    "partition": Option("p", lambda text: tuple(filter(None, text.split(","))), ",".join, "Partition"),
    "time": Option("t", duration, as_duration, "TimeLimit"),
    "constraint": Option("C", _constraint, str, "Features"),
    "reservation": Option(None, str, str, "ReservationName"),
    "account": Option("A", str.lower, str, "Account"),
    "qos": Option("q", str.lower, str, "QOS"),
    "nodelist": Option("w", lambda text: tuple(expand(text)), fold, "ReqNodeList"),
    "exclude": Option("x", lambda text: tuple(expand(text)), fold, "ExcNodeList"),
}


def request_from(*layers: Mapping[str, OptionValue]) -> JobRequest:
    """Build a request from layers of options. A later layer wins, as the command line does over the script."""
    given: dict[str, OptionValue] = {}
    for layer in layers:
        for group in _MUTUALLY_EXCLUSIVE:
            if len(named := [name for name in group if name in layer]) > 1:
                raise SmedicError(f"{layer[named[1]].origin}--{named[0]} and --{named[1]} cannot be used together")
            given = {name: typed for name, typed in given.items() if not (named and name in group)}
        given |= layer
    request = JobRequest(**{name.replace("-", "_"): _read(name, typed) for name, typed in given.items()})
    _refuse_contradictions(request)
    return request


def _read(name: str, typed: OptionValue) -> Any:
    try:
        return OPTIONS[name].read(typed.text.strip())
    except (ValueError, SmedicError) as error:
        raise SmedicError(f"{typed.origin}--{name} '{one_line(typed.text, 60)}': {error}") from None


def _refuse_contradictions(request: JobRequest) -> None:
    each, (low, high) = amount(request.per_node), request.nodes or (1, 2**31)
    in_all = request.gpus.number if request.gpus else 0
    if request.gpus_per_node and amount(request.gres):
        raise SmedicError("--gres and --gpus-per-node both ask for GPUs; leave one out")
    if in_all and each and (in_all % each or not low <= in_all // each <= high):
        raise SmedicError(f"--gpus={in_all} is not the number of nodes times {each} GPUs per node")
    if in_all and in_all < low:
        raise SmedicError(f"--gpus={in_all} is too few for {low} nodes, since each node gets at least one")
    if request.gpus_per_task and not (request.tasks or request.ntasks_per_node):
        raise SmedicError("--gpus-per-task needs --ntasks, --ntasks-per-node or --gpus")
    if request.ntasks and request.ntasks_per_node and request.ntasks > high * request.ntasks_per_node:
        raise SmedicError(f"--ntasks={request.ntasks} is more than --nodes times --ntasks-per-node")
    if len(request.nodelist) > high:
        raise SmedicError(f"--nodelist has {len(request.nodelist)} nodes, and --nodes allows {high}")
    if both := set(request.nodelist) & set(request.exclude):
        raise SmedicError(f"{fold(both)} is in --nodelist and in --exclude")


def options_of(request: JobRequest) -> dict[str, str]:
    values = ((name, getattr(request, name.replace("-", "_"))) for name in OPTIONS)
    return {name: OPTIONS[name].write(value) for name, value in values if value or (name, value) == ("mem", 0)}


def changes(before: JobRequest, after: JobRequest) -> dict[str, str | None]:
    """The options that differ, with their new values. None stands for an option that is removed."""
    old, new = options_of(before), options_of(after)
    return {name: new.get(name) for name in OPTIONS if old.get(name) != new.get(name)}


def line(options: Mapping[str, str | None]) -> str:
    """Format options for a shell. A host list stays unquoted, so that the line also works as `sbatch $line`."""
    return " ".join(
        f"--{name}={quoted(text)}" if text else f"--{name}" for name, text in options.items() if text is not None
    )


def quoted(text: str) -> str:
    return text if re.fullmatch(r"[\w.:,/=+\[\]-]*", text, re.ASCII) else shlex.quote(text)


_NOT_MODELLED = """
    array=a batch= bb= bbf= begin=b cluster-constraint= clusters=M consolidate-segments contiguous
    core-spec=S cores-per-socket= deadline= dependency=d extra= extra-node-info=B gpus-per-socket= gres-flags= hint=
    hold:H licenses=L mcs-label= nodefile=F ntasks-per-core= ntasks-per-gpu= ntasks-per-socket= overcommit:O
    oversubscribe:s prefer= reboot segment= sockets-per-node= spread-job spread-segments switches= thread-spec=
    threads-per-core= time-min= tmp= tres-per-task= use-min-nodes
"""
"""Options that affect where or when a job starts. `=` marks one that needs a value. Its letter follows `=` or `:`."""
_IRRELEVANT = """
    acctg-freq= chdir=D comment= container= container-id= cpu-freq= delay-boot= distribution=m error=e export=
    export-file= get-user-env gid= gpu-bind= gpu-freq= ignore-pbs input=i job-name=J kill-on-invalid-dep= mail-type=
    mail-user= mem-bind= network= nice no-kill:k no-requeue oom-kill-step open-mode= output=o parsable priority=
    profile= propagate quiet:Q requeue signal= stepmgr test-only tres-bind= uid= verbose:v wait:W wait-all-nodes=
    wckey= wrap=
"""
_ENTRY = re.compile(r"([a-z-]+)(?:(=)|:)?(\w?)")
_SPELLINGS = {"tasks-per-node": "ntasks-per-node"}
_TAKES_VALUE = {name: bool(sign) for name, sign, _ in _ENTRY.findall(_NOT_MODELLED + _IRRELEVANT)}
_TAKES_VALUE |= {name: name != "exclusive" for name in OPTIONS}
_LETTERS = {letter: name for name, _, letter in _ENTRY.findall(_NOT_MODELLED + _IRRELEVANT) if letter}
_LETTERS |= {option.letter: name for name, option in OPTIONS.items() if option.letter}
_IRRELEVANT_NAMES = {name for name, _, _ in _ENTRY.findall(_IRRELEVANT)}


@dataclass
class Script:
    options: dict[str, OptionValue] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


def load_script(path: str) -> Script:
    """Read a batch script, or stdin for `-`. Flaws that an editor has left are tolerated, and noted in the remarks."""
    file = None if path == "-" else Path(path)
    name, text = name_of(file), as_text(data := read_bytes(file), file)
    flaws = {
        "it starts with a byte order mark": data.startswith(codecs.BOM_UTF8),
        "it has DOS line breaks": b"\r\n" in data,
        "its first line does not start with #!": not text.startswith("#!"),
    }
    script = read_script(text, name)
    if found := [flaw for flaw, applies in flaws.items() if applies]:
        script.remarks.append(f"sbatch will refuse {name}: {' and '.join(found)}")
    return script


def read_script(text: str, name: str) -> Script:
    script, has_begun, others, ignored = Script(), False, [], defaultdict(list)
    for number, line in enumerate(text.split("\n"), 1):
        origin = f"{name}, line {number}: "
        if re.match(r"\s*#SBATCH\b", line, re.IGNORECASE) and (has_begun or not line.startswith("#SBATCH")):
            why = "after the first command" if has_begun else "unless it starts with exactly #SBATCH"
            ignored[why].append(number)
        elif line.startswith("#SBATCH"):
            for option, value in _directives(line.removeprefix("#SBATCH"), origin):
                if _is_modelled(option, value):
                    script.options[option] = OptionValue("yes" if option == "exclusive" else value, origin)
                else:
                    others.append(option)
        has_begun |= bool(line.strip()) and not line.lstrip().startswith("#")
    script.remarks += [f"{name}, {listed('line', at)}: sbatch ignores a directive {why}" for why, at in ignored.items()]
    if not (script.options or script.remarks):
        script.remarks.append(f"{name} has no #SBATCH line that asks for resources")
    script.remarks += [f"{name}: {remark}" for remark in unmodelled_remarks(others)]
    return script


def split_arguments(words: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    """Split a command line into the words that `smedic place` parses, and the options that are only for sbatch."""
    own, others = [], {}
    for name, value in _parse_options(words, ""):
        if not name:
            own.append(value)
        elif _is_modelled(name, value):
            own.append(f"--{name}={value}" if _TAKES_VALUE[name] else f"--{name}")
        elif value or not _TAKES_VALUE[name]:
            others[name] = value
    return own, others


def unmodelled_remarks(options: Iterable[str]) -> list[str]:
    """A remark that names those of the options that could change the answer, if there are any."""
    noted = [f"--{name}" for name in dict.fromkeys(options) if name not in _IRRELEVANT_NAMES]
    return [f"not taken into account: {', '.join(noted)}"] if noted else []


def _is_modelled(name: str, value: str) -> bool:
    """Whether smedic takes the option into account. `--exclusive=user` and `=mcs` let some jobs share the node."""
    return value in ("", "topo") if name == "exclusive" else name in OPTIONS


def _directives(text: str, origin: str) -> Iterator[tuple[str, str]]:
    try:
        words = shlex.split(text, comments=True)
    except ValueError:
        raise SmedicError(f"{origin}a quote is not closed") from None
    may_be_value = False
    for name, word in _parse_options(words, origin):
        if name:
            yield name, word
        elif word.startswith("--"):
            yield _plugin_option(word[2:].partition("=")[0], origin), ""
        elif word in ("hetjob", "packjob"):
            raise SmedicError(f"{origin}this is a heterogeneous job; ask for one component at a time, with options")
        elif not may_be_value:
            raise SmedicError(f"{origin}expected an option of sbatch, with a plain -, not '{one_line(word, 60)}'")
        may_be_value = not name and word.startswith("--") and "=" not in word


def _plugin_option(typed: str, origin: str) -> str:
    """Accept an unknown option, since a site's plugins add their own. Refuse it only if it looks like a typo."""
    if meant := closest(typed.replace("_", "-"), _TAKES_VALUE, cutoff=0.85):
        raise SmedicError(f"{origin}sbatch has no --{typed}; did you mean --{meant}?")
    return typed


def _parse_options(words: Iterable[str], origin: str) -> Iterator[tuple[str, str]]:
    """Yield each of sbatch's options with its value. Any other word comes with an empty name."""
    for word in (rest := iter(words)):
        if word.startswith("--"):
            typed, is_joined, value = word[2:].partition("=")
            name = _full_name(typed)
        else:
            name = _LETTERS.get(word[1:2], "") if word.startswith("-") else ""
            is_joined = value = word[2:]
        if not name:
            yield "", word
        elif is_joined or not _TAKES_VALUE[name]:
            yield name, value
        elif (following := next(rest, None)) is not None:
            yield name, following
        else:
            raise SmedicError(f"{origin}{word} needs a value")


def _full_name(typed: str) -> str:
    """Expand an option's name. sbatch accepts any unambiguous prefix."""
    if (name := _SPELLINGS.get(typed, typed)) in _TAKES_VALUE:
        return name
    fitting = [name for name in _TAKES_VALUE if name.startswith(typed)]
    return fitting[0] if len(fitting) == 1 else ""


def parse_gpu_memory(text: str | None) -> int:
    """Parse `--min-gpu-memory` into MiB. A bare number is GiB if it is below 1024, such as `80`, and otherwise MiB."""
    if not text:
        return 0
    try:
        size = mebibytes(text.strip())
    except ValueError as error:
        raise SmedicError(f"--min-gpu-memory '{one_line(text, 40)}': {error}") from None
    return size * 1024 if text.strip().isdigit() and size < 1024 else size
