"""The report of NCCL's RAS, which every job has from NCCL 2.24 on. One node answers for the whole job.

The answer comes from the job's own process, so only numbers and addresses are taken from it.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from smedic.model.probes import Probe, Unreadable

# RAS waits 2 s for a process that is silent. Before 2.28.7 it refuses JSON, and goes on to answer in text.
_COMMAND = r"""ask='exec 3<>"/dev/tcp/$0/28028" && printf "timeout 2\n%%bverbose status\n" "$1" >&3 && exec cat <&3'
for host in 127.0.0.1 ::1; do bash -c "$ask" $host '%s' 2>/dev/null && exit; done
ncclras -v -t 2 2>/dev/null || true
"""
_TRIM = r's/^ +//; /^"(init_state|async_error|finalize_called|destroy_flag|cuda_dev)":.*,$/d'

_HOST = r"[\w.:%-]{1,64}"
_GPUS = r"(\d{1,3})[\d,]{0,200}(?: \(NVML (\d{1,3})[\d,]{0,200}\))?"
_SILENT = re.compile(rf"Process (\d{{1,10}}) on node ({_HOST}) managing GPUs? {_GPUS}")
_RANK = re.compile(rf"Rank (\d{{1,9}}) .{{0,80}}-- GPU {_GPUS} managed by process (\d{{1,10}}) on node ({_HOST})")
_HEADING = re.compile(r"(?:#\d+-\d+ \(([\da-f]{1,16})\) )?([A-Z]+)$")
_COUNTS = re.compile(r"Communicator ranks have different (\w{1,20}) operation counts")
_LAUNCHED = re.compile(r"launched up to operation (\d{1,20})|not launched any operations")


@dataclass(frozen=True)
class RasRank:
    host: str
    """Mostly an address."""
    pid: int
    gpu: int
    """Its number in NVML, which counts only the GPUs that the process may see."""
    rank: int | None = field(default=None, compare=False)
    """Within one communicator. A process has another in each."""


Launches = dict[int, list[RasRank]]
"""The ranks by how many operations they have launched. The text leaves the ranks of a large group out."""


@dataclass(frozen=True)
class Ras:
    silent: tuple[RasRank, ...] = ()
    """The processes that do not answer."""
    launches: dict[tuple[str, str], Launches] = field(default_factory=dict)
    """By communicator and collective. The text has only those on which the ranks differ."""


class _JsonRank(BaseModel):
    rank: int = Field(ge=0, lt=10**9)
    host: str = Field(pattern=f"^{_HOST}$")
    pid: int = Field(ge=-1, lt=10**10)
    nvml_dev: int = Field(ge=-1, lt=1000)
    status: dict[str, bool | int] = {}
    collective_counts: dict[str, Annotated[int, Field(ge=0, lt=10**20)]] = {}

    @property
    def process(self) -> RasRank:
        return RasRank(self.host, self.pid, self.nvml_dev, self.rank)


class _JsonCommunicator(BaseModel):
    hash: str
    secondary_hash: str = ""
    ranks: list[_JsonRank] = []
    missing_ranks: list[_JsonRank] = []


class _JsonReport(BaseModel):
    communicators: list[_JsonCommunicator]


def parse(text: str) -> Ras | None:
    """None if nothing has answered."""
    if not text.strip():
        return None
    if (start := f"\n{text}".find("\n{")) >= 0:
        return _from_json(text[start:])
    if "Communicators..." not in text or "\nWarnings" not in text:
        raise Unreadable("sent no whole report")
    return _from_text(text)


def _from_json(text: str) -> Ras:
    try:
        report = _JsonReport.model_validate_json(text)
    except ValidationError:
        raise Unreadable("sent no whole report") from None
    silent, launches = [], dict[tuple[str, str], Launches]()
    for one in sorted(report.communicators, key=lambda one: -len(one.ranks) - len(one.missing_ranks)):
        # A rank that is missing and does answer has only left the communicator.
        lost = (r for r in one.missing_ranks if r.status.get("unresponsive") or r.status.get("considered_dead"))
        silent += [rank.process for rank in lost]
        for rank in one.ranks:
            for collective, count in rank.collective_counts.items():
                counts = launches.setdefault((one.hash + one.secondary_hash, collective), {})
                counts.setdefault(count, []).append(rank.process)
    return Ras(tuple(dict.fromkeys(silent)), launches)


def _from_text(text: str) -> Ras:
    silent: list[RasRank] = []
    launches: dict[tuple[str, str], Launches] = defaultdict(dict)
    communicator = topic = collective = ""
    group: list[RasRank] = []
    for line in (line.strip()[:500] for line in text.split("\n")):
        if heading := _HEADING.match(line):
            communicator, topic, collective, group = heading[1] or "", heading[2], "", []
        elif found := _COUNTS.match(line):
            collective = found[1]
        elif (found := _SILENT.match(line)) and topic in ("INCOMPLETE", "DEAD"):
            silent.append(RasRank(found[2], int(found[1]), int(found[4] or found[3])))
        elif collective:
            if count := _LAUNCHED.search(line):
                group = launches[communicator, collective].setdefault(int(count[1] or 0), [])
            if found := _RANK.match(line):
                group.append(RasRank(found[5], int(found[4]), int(found[3] or found[2]), int(found[1])))
    return Ras(tuple(dict.fromkeys(silent)), dict(launches))


RAS_TEXT = Probe("NCCL's RAS", _COMMAND % "", lambda output: parse(output.stdout))
RAS_JSON = Probe("NCCL's RAS", _COMMAND % r"set format json\n", RAS_TEXT.parse, trim=_TRIM)
"""It also shows the progress of ranks that agree, but grows with every rank of every communicator."""
