"""Weighs all that is odd about a job's nodes, and names the suspects with the command to type next."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from smedic.forensics.output_clues import Lead
from smedic.model.findings import Finding
from smedic.model.records import JobProgress
from smedic.triage.oddity import Oddity, Weight
from smedic.triage.outliers import odd_gpus, odd_ports, uneven_use
from smedic.triage.progress import judge_progress
from smedic.triage.samples import JobNode
from smedic.triage.stalls import awaited_gpus, dead_parts, lagging_ranks, silent_ranks
from smedic.util.grouping import grouped
from smedic.util.nodesets import natural

_STALLS = ("silent", "driver", "lost", "stopped", "ras-silent", "ras-behind", "blocked", "awaited", "output")
"""In a job that does not work, these come before what only slows it down."""
_FIGURES = "--query-gpu=index,clocks.sm,power.draw,power.limit --format=csv,noheader"


@dataclass(frozen=True)
class Suspect:
    node: str
    gpu: int | None
    weight: Weight
    codes: tuple[str, ...]
    message: str
    command: str


@dataclass(frozen=True)
class Assessment:
    progress: JobProgress
    evidence: str
    suspects: Sequence[Suspect]
    """The likeliest first."""
    remarks: Sequence[Suspect]


def assess(
    nodes: Sequence[JobNode], names: Mapping[str, str], faults: Mapping[str, Sequence[Finding]], lead: Lead | None
) -> Assessment:
    """`names` has the node of each address, `faults` what sweeps have found, and `lead` is from the job's output."""
    progress, evidence = judge_progress(nodes)
    is_working = progress is JobProgress.WORKING
    found = [*dead_parts(nodes, progress), *silent_ranks(nodes, names, progress)]
    if not is_working and not _has_a_cause(found):
        found += lagging_ranks(nodes, names)
    # Beside a certain cause, the other GPUs that do not wait only depend on it.
    explained = {(one.node, one.gpu) for one in found} if _has_a_cause(found) else None
    found += (one for one in awaited_gpus(nodes, progress) if not explained or (one.node, one.gpu) in explained)
    found += [*odd_gpus(nodes), *odd_ports(nodes)]
    if is_working:
        named = {(one.node, one.gpu) for one in found}
        found += (one for one in uneven_use(nodes) if one.gpu is None or (one.node, one.gpu) not in named)
    elif lead:  # A job that works has got over the errors in its output.
        found.append(Oddity(lead.node, lead.gpu, "output", Weight.POSSIBLE, f"is named by the output: {lead.message}"))
    found += _known_faults(nodes, faults)

    def order(suspect: Suspect) -> tuple[object, ...]:
        stalls_it = not is_working and any(code in _STALLS for code in suspect.codes)
        return not stalls_it, -suspect.weight, -len(suspect.codes), natural(suspect.node), suspect.gpu or 0

    suspects = sorted(_merged(one for one in found if one.weight), key=order)
    return Assessment(progress, evidence, suspects, sorted(_merged(one for one in found if not one.weight), key=order))


def _has_a_cause(found: Sequence[Oddity]) -> bool:
    return any(one.weight is Weight.LIKELY for one in found)


def _known_faults(nodes: Sequence[JobNode], faults: Mapping[str, Sequence[Finding]]) -> Iterator[Oddity]:
    for node in nodes:
        for fault in faults.get(node.name, ()):
            if fault.gpu is None or node.owns(fault.gpu):
                weight = Weight.POSSIBLE if fault.hangs_jobs else Weight.REMARK
                yield Oddity(node.name, fault.gpu, "fault", weight, f"has failed {fault.label} in a sweep")


def _merged(found: Iterable[Oddity]) -> Iterator[Suspect]:
    """One for each GPU, and one for the rest of each node."""
    for (node, gpu), alike in grouped(((one.node, one.gpu), one) for one in found).items():
        alike.sort(key=lambda one: -one.weight)
        message = f"{'it' if gpu is None else f'GPU {gpu}'} {'; '.join(dict.fromkeys(one.text for one in alike))}"
        codes = tuple(dict.fromkeys(one.code for one in alike))
        yield Suspect(node, gpu, alike[0].weight, codes, message, _command(alike))


def _command(found: Sequence[Oddity]) -> str:
    """A command that shows more, and does not disturb the job."""
    node, codes = shlex.quote(found[0].node), {one.code for one in found}
    if pid := next((one.pid for one in found if one.pid), None):
        return f"smedic exec -w {node} -- ps -o pid,stat,wchan,etime,comm -p {pid}"
    if "silent" in codes:
        return f"smedic doctor -w {node}"
    if "fault" in codes:
        return f"smedic node {node}"
    if codes <= {"traffic", "port-errors"}:  # A sweep puts no load on the network.
        return f"smedic nettest {node} --wait"
    if codes & {"power-limit", "clock"} and "throttled" not in codes:
        return f"smedic exec -w {node} -- nvidia-smi {_FIGURES}"
    return f"smedic sweep -w {node}"
