"""Parses the output of nccl-tests and rccl-tests: the tables of every version since 2.11, and the JSON of `-J`."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import median
from typing import Any

_LABEL = re.compile(r"^(?: *\d{1,6}: |\[\d+,\d+\]<std(?:out|err)>: ?)", re.MULTILINE)
"""What `srun -l` and `mpirun --tag-output` put before each line."""
_START = re.compile(r"Collective test starting: (\w{1,40}?)_perf")
_SETTINGS = re.compile(r"\bnThread \d+ nGpus \d+ minBytes ")
_DEVICE = re.compile(
    r"\bRank +(\d{1,7}) (?:Group +(\d{1,7}) )?Pid +\d+ on +(\S{1,253}) device +\d{1,4} \[[\w:.]{1,20}\] ?(.{0,100})"
)
_HEADER = re.compile(r"\bsize +count +type\b.{0,200}\bbusbw\b")
_ROW = re.compile(r"\s*(\d{1,18})\s+\d{1,18}\s+[a-z]\w{0,15}(?:\s+([a-z]+)\b)?(.*)")
_VALUE = re.compile(r"(?:-?\d{1,18}(?:\.\d{1,9})?(?:e[-+]\d\d)?|N/A|-?nan|inf)\*?")
_FOOTER = re.compile(r"Out of bounds values +: +(\d{1,18})")
_FAILURE = re.compile(r"(\S{1,253}): Test (?:(?:NCCL|CUDA|HIP) failure \S+ '(.{0,500})'|timeout \((\d{1,9})s\))")
_LOG = re.compile(r":\d+:\d+ \[\d+\] .{0,200}?NCCL [A-Z]{4}")
_LAUNCH_FAILURE = re.compile(
    r"There are not enough slots available.*|Invalid number of GPUs: .*|invalid option '.'"
    r"|(?:mpirun|mpiexec|prterun) was unable to (?:find|launch).*|OMPI was not built with SLURM.*"
    r"|An error occurred in MPI_Init.*|error while loading shared libraries: .*"
    r"|execve\(\): .*|\w{1,40}_perf\w{0,10}: (?:command not found|not found|No such file or directory)"
)
_PROGRAM = re.compile(
    r"\b(all_reduce|all_gather|alltoall|sendrecv|reduce_scatter|broadcast|reduce|gather|scatter|hypercube)_perf"
)
_JSON = re.compile(r'\s*\{.*?"nccl_version"', re.DOTALL)


@dataclass(frozen=True)
class Device:
    rank: int
    host: str
    model: str
    group: int = 0


@dataclass(frozen=True)
class SizeRow:
    size: int
    algbw: float
    busbw: float
    """Out of place, unless the table has only the other half."""
    operation: str | None = None
    wrong: float = 0
    """Elements, summed over the ranks and both halves."""
    is_checked_in_place: bool = True
    """False for alltoall and sendrecv, which check only the first half."""


@dataclass(frozen=True)
class Failure:
    host: str
    """The one that noticed, which need not be the one at fault. JSON names none."""
    text: str
    is_timeout: bool = False


@dataclass(frozen=True)
class NcclRun:
    """One run of one program, as far as it got."""

    program: str | None
    """Such as `all_reduce`. Tables have it from 2.16.7."""
    devices: tuple[Device, ...]
    ranks: int
    rows: tuple[SizeRow, ...]
    failures: tuple[Failure, ...]
    failed_checks: int | None
    """None if the run did not get to its end."""

    @property
    def hosts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(device.host for device in self.devices))

    @property
    def groups(self) -> int:
        """More than one with `NCCL_TESTS_SPLIT`."""
        return len({device.group for device in self.devices})

    @property
    def size(self) -> int:
        return max((row.size for row in self.rows), default=0)

    @property
    def busbw(self) -> float | None:
        """At the largest size, which has several rows if the run had several types, operations or cycles."""
        size = self.size
        return median(row.busbw for row in self.rows if row.size == size) if self.rows else None

    @property
    def has_wrong_values(self) -> bool:
        return bool(self.failed_checks) or any(row.wrong for row in self.rows)

    @property
    def collective(self) -> str | None:
        """The program, or else what the last row shows it to be."""
        if self.program or not self.rows or not self.rows[-1].algbw or self.ranks < 2:
            return self.program
        row, part = self.rows[-1], (self.ranks - 1) / self.ranks
        reduces = row.operation not in (None, "none")
        if not row.is_checked_in_place:
            return "sendrecv" if reduces else "alltoall"
        if math.isclose(row.busbw / row.algbw, part, rel_tol=0.01):
            return "reduce_scatter" if reduces else "all_gather"
        return "all_reduce" if reduces and math.isclose(row.busbw / row.algbw, 2 * part, rel_tol=0.01) else None


def parse_runs(text: str) -> list[NcclRun]:
    """The runs in the text, in their order."""
    if _JSON.match(text):
        return _from_json(text)
    return [_from_table(lines) for lines in _split(_LABEL.sub("", text).splitlines())]


def launch_failure(text: str) -> str | None:
    """The words in which MPI, the loader or the program itself refused to start."""
    found = _LAUNCH_FAILURE.search(text)
    return found[0].strip() if found else None


def is_nccl_tests(text: str) -> bool:
    """Whether this is the output of a run, or of a failure to start one."""
    if _JSON.match(text) or any(sign.search(text) for sign in (_START, _SETTINGS, _DEVICE, _FOOTER)):
        return True
    return bool(_PROGRAM.search(text) and _LAUNCH_FAILURE.search(text))


def lists_devices(text: str) -> bool:
    return bool(_DEVICE.search(text))


def _split(lines: Sequence[str]) -> Iterator[list[str]]:
    """A run begins wherever the output goes back to an earlier part, since any part may be missing from a paste."""
    run: list[str] = []
    reached, ranks = -1, set[str]()
    for line in lines:
        device = _DEVICE.search(line)
        parts = (_START.search(line), _SETTINGS.search(line), device, _HEADER.search(line), _FOOTER.search(line))
        part = next((n for n, found in enumerate(parts) if found), None)
        if part is not None:
            is_next_device = device and part == reached and device[1] not in ranks
            if part <= reached and not is_next_device:
                yield run
                run, ranks = [], set()
            reached = part
            if device:
                ranks.add(device[1])
        run.append(line)
    if reached >= 0:
        yield run


def _from_table(lines: Sequence[str]) -> NcclRun:
    text = "\n".join(lines)
    devices = tuple(Device(int(m[1]), m[3], m[4].strip(), int(m[2] or 0)) for m in _DEVICE.finditer(text))
    header = next((line for line in lines if _HEADER.search(line)), "")
    pieces = _rows_in_pieces(lines, {device.host for device in devices})
    rows = (_row(size, operation, values, header) for size, operation, values in pieces)
    failures = (m for line in lines if ": Test " in line and (m := _FAILURE.search(line)))
    start, footer = _START.search(text), _FOOTER.search(text)
    return NcclRun(
        program=start[1] if start else None,
        devices=devices,
        ranks=max((device.rank + 1 for device in devices), default=0),
        rows=tuple(row for row in rows if row),
        failures=tuple(dict.fromkeys(map(_failure, failures))),
        failed_checks=int(footer[1]) if footer else None,
    )


def _failure(match: re.Match[str]) -> Failure:
    if match[3]:
        return Failure(match[1], f"no answer in {match[3]} s", is_timeout=True)
    return Failure(match[1], match[2].rstrip(" /"))


def _rows_in_pieces(lines: Sequence[str], hosts: set[str]) -> list[tuple[int, str | None, list[str]]]:
    """Each row's size, operation and values. A row is printed in pieces, between which NCCL's log can come."""
    rows: list[tuple[int, str | None, list[str]]] = []
    for line in lines:
        if "NCCL" in line and (log := _LOG.search(line)):
            line = line[: log.start()]
            line = line.removesuffix(max((host for host in hosts if line.endswith(host)), key=len, default=""))
        if start := _ROW.match(line):
            rows.append((int(start[1]), start[2], list(takewhile(_VALUE.fullmatch, start[3].split()))))
        elif rows:
            values = list(takewhile(_VALUE.fullmatch, words := line.split()))
            if len(values) >= min(len(words), 4):
                rows[-1][2].extend(values)
    return rows


def _row(size: int, operation: str | None, values: Sequence[str], header: str) -> SizeRow | None:
    """Each half has `time algbw busbw #wrong`, and four more values with `-I 1`. The root may come first."""
    width = 8 if "i_min" in header else 4
    if "root" in header or "-1" in values[:1] or (not header and len(values) % 2):
        values = values[1:]
    numbers = [None if value == "N/A" else float(value.rstrip("*")) for value in values]
    halves = [numbers[start : start + 4] for start in (0, width) if len(numbers) >= start + 4]
    if not halves or (algbw := halves[0][1]) is None or (busbw := halves[0][2]) is None:
        return None
    if not 0 <= algbw + busbw < math.inf:
        return None
    # Before 2.13 this column is the largest deviation, which is no fault.
    wrong = sum(half[3] or 0 for half in halves) if "#wrong" in header else 0
    is_checked_in_place = halves[0][3] is None or halves[-1][3] is not None
    return SizeRow(size, algbw, busbw, operation, wrong, is_checked_in_place)


def _from_json(text: str) -> list[NcclRun]:
    """Nothing is taken from `env`, which holds secrets. A file that was cut or is malformed gives no run."""
    try:
        document = json.loads(text)
        config, ending = document["config"], document.get("out_of_bounds")
        devices = tuple(
            Device(int(d["rank"]), str(d["hostname"]), str(d["device_info"]), int(d.get("group", 0)))
            for d in config["devices"]
        )
        program = _PROGRAM.search(" ".join(document.get("args", [])[:1]))
        return [
            NcclRun(
                program=program[1] if program else None,
                devices=devices,
                ranks=len(devices) * int(config.get("nthreads", 1)) * int(config.get("ngpus", 1)),
                rows=tuple(map(_json_row, document["results"])),
                failures=tuple(Failure("", str(error)) for error in document.get("errors", ()) if error),
                failed_checks=int(ending["count"]) if ending else None,
            )
        ]
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        return []


def _json_row(result: dict[str, Any]) -> SizeRow:
    halves = [result[key] for key in ("out_of_place", "in_place") if result.get(key)]
    algbw, busbw = float(halves[0]["alg_bw"]), float(halves[0]["bus_bw"])
    if not 0 <= algbw + busbw < math.inf:
        raise ValueError("a bandwidth is no number")
    wrong = sum(float(half.get("nwrong") or 0) for half in halves)
    return SizeRow(int(result["size"]), algbw, busbw, result.get("redop"), wrong)
