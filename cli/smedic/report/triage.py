"""`smedic triage` for the terminal and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from smedic.model.records import JobProgress
from smedic.report import job_output
from smedic.report.document import dump
from smedic.report.screen import Cell, Line, Rows, at_most, plain, section, verbatim
from smedic.triage.job import Triage
from smedic.triage.oddity import Weight
from smedic.triage.samples import GpuTrace, JobNode, gpus_of
from smedic.triage.suspects import Suspect
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold
from smedic.util.words import count, listed

MOST_ROWS = 10
SHORT_LOOK = 30
_STATES = {
    JobProgress.WORKING: "It makes progress",
    JobProgress.HUNG: "It has probably hung",
    JobProgress.IDLE: "It is starting, saving, or has hung outside NCCL",
    JobProgress.UNKNOWN: "Its progress is unknown",
}
_STYLES = {Weight.LIKELY: "bold red", Weight.POSSIBLE: "bold yellow", Weight.REMARK: ""}


def lines(found: Triage) -> Iterator[Line]:
    assessment, gpus = found.assessment, count(len(gpus_of(found.nodes)), "GPU")
    where = f"Job {found.job} of {found.user} on {fold([node.name for node in found.nodes])}"
    yield plain(where if found.is_blind else f"{where}: {gpus} sampled for {found.seconds:.0f} s")
    yield plain(_message(found), "bold red" if assessment.progress is JobProgress.HUNG else "bold")
    yield from section("Suspects", _rows(assessment.suspects))
    yield from section("Also noticed", _rows(assessment.remarks))
    yield from job_output.lines(found.output)
    yield from section("Missing", [(line,) for line in found.missing])
    if command := _next(found):
        yield from (Text(), verbatim(f"Next: {command}"))


def _message(found: Triage) -> str:
    assessment = found.assessment
    if found.is_blind:
        return "None of its nodes could be sampled."
    sentences = [f"{_STATES[assessment.progress]}: {assessment.evidence}."]
    if not assessment.suspects and gpus_of(found.nodes):
        is_even = not assessment.remarks and not any(node.samples.gaps for node in found.nodes)
        sentences.append("All its GPUs and adapters look alike." if is_even else "No node or GPU is a suspect.")
    if assessment.progress is JobProgress.HUNG and not _is_certain(found) and found.seconds < SHORT_LOOK:
        sentences.append("A wait for a checkpoint looks the same for a while.")
    return " ".join(sentences)


def _is_certain(found: Triage) -> bool:
    causes = {"silent", "driver", "lost", "stopped", "ras-silent"}
    return any(causes.intersection(suspect.codes) for suspect in found.assessment.suspects)


def _next(found: Triage) -> str | None:
    if suspects := found.assessment.suspects:
        return suspects[0].command
    if found.assessment.progress in (JobProgress.HUNG, JobProgress.IDLE) and found.seconds < SHORT_LOOK:
        return f"smedic triage {found.job} --for 2m"
    return None


def _rows(suspects: Sequence[Suspect]) -> Rows:
    """One row for the GPUs of a node that stand out in the same way."""
    rows: list[tuple[Cell, ...]] = []
    for first, *rest in grouped(((one.node, one.gpu is None, one.codes, one.weight), one) for one in suspects).values():
        alike = f" (likewise {listed('GPU', (one.gpu or 0 for one in rest))})" if rest else ""
        confidence = Text(_confidence(first) or "", _STYLES[first.weight])
        rows.append((plain(first.node, "bold"), confidence, first.message + alike))
    return at_most(MOST_ROWS, rows)


def _confidence(suspect: Suspect) -> str | None:
    return suspect.weight.name.lower() if suspect.weight else None


def as_json(found: Triage) -> str:
    return dump(
        job=found.job,
        user=found.user,
        progress=found.assessment.progress,
        message=_message(found),
        seconds=round(found.seconds, 3),
        suspects=[*map(_suspect_keys, found.assessment.suspects)],
        remarks=[*map(_suspect_keys, found.assessment.remarks)],
        nodes=[*map(_node_keys, found.nodes)],
        output=job_output.keys(found.output),
        missing=found.missing,
        next=_next(found),
    )


def _suspect_keys(suspect: Suspect) -> dict[str, Any]:
    keys = {key: getattr(suspect, key) for key in ("node", "gpu", "message", "codes")}
    return keys | {"confidence": _confidence(suspect), "next": suspect.command}


def _node_keys(node: JobNode) -> dict[str, Any]:
    ports = [{"name": port.last.name, "bytes_per_second": port.traffic} for port in node.ports]
    return {"name": node.name, "gpus": [*map(_gpu_keys, node.gpus)], "ports": ports if node.has_the_network else []}


def _gpu_keys(gpu: GpuTrace) -> dict[str, Any]:
    return {
        "index": gpu.index,
        "waits": gpu.waits,
        "utilisation": gpu.usual(lambda load: load.utilisation),
        "sm_mhz": gpu.usual(lambda load: load.sm_mhz),
        "watts": gpu.usual(lambda load: load.watts),
        "limit_watts": gpu.usual(lambda load: load.limit_watts),
    }
