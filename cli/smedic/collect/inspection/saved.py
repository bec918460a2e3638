"""Judging saved output with the code that judges a sweep.

`/dev/kmsg` and nvidia-bug-report.log are read as kernel logs. A log's errors of memory, CPUs, PCIe and disks go to the
`system` check, which needs the lines' times or prefixes. Beside `nvidia-smi -q`, an Xid gets its GPU's index, and
`nvidia-smi -L` allows a check of `mig.layout`.

Of Redfish it reads one resource: a log's entries, `Power`, `Thermal`, a sensor or a system. ipmitool's plain `sdr` and
`sensor` hide the states of power supplies, so with such a sensor they can fail but not pass.

A cut among a GPU's NVLinks makes it look short of links. A process's name can make a whole report unknown, or fake a
finding in `nvidia-smi -i`, `dmesg -t`, `dshbak`, `clush -b` or `smedic exec`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from smedic.collect.catalogue import catalogue
from smedic.collect.catalogue.selection import Configured, Selection
from smedic.collect.inspection.nccl_logs import NcclLogs, is_topology
from smedic.collect.inspection.transcripts import Transcript, by_host, files_in, read_saved, tidy
from smedic.model.checks import Facts, Verdict, judge
from smedic.model.findings import Finding, Status, most_severe, unknown, worst
from smedic.model.probes import PROBES, Output, Probe
from smedic.model.results import NodeResult, Report
from smedic.nettest.model import Judgement
from smedic.parsers.bmc import BmcReading
from smedic.parsers.bmc.saved import SAVED
from smedic.parsers.nccl_tests import is_nccl_tests, lists_devices
from smedic.parsers.notes import without_notes
from smedic.parsers.nvidia_smi import LostGpu, NvidiaSmi
from smedic.parsers.nvidia_smi.excerpts import Excerpt, lines, rows
from smedic.parsers.nvidia_smi.fields import LOST, MAX_GPUS
from smedic.parsers.nvidia_smi.gpus import Gpu
from smedic.parsers.nvidia_smi.names import AMBIGUOUS, without_names
from smedic.settings.schema import Settings
from smedic.util.files import errors_at
from smedic.util.nodesets import natural

UNRECOGNISED = "this output is not recognised; `smedic inspect --help` lists the kinds that are"
NOT_UTF_8 = "this is not UTF-8 text; PowerShell's > writes UTF-16, so save it with `Out-File -Encoding utf8`"
TOO_LITTLE = "this output of nvidia-smi does not show the GPUs' health; `nvidia-smi -q -x` does"
ONLY_TOPOLOGY = "a topology is of use only beside the output of nccl-tests"
_OVERVIEW = re.compile(r"\| NVIDIA-SMI \d|^[ \t]*GPU \d+: .* \(UUID: ", re.MULTILINE)
_QUERY = re.compile(r"nvidia-smi [^\n]{0,200}--query-[^\n]{0,4000}")
_ONE_GPU = re.compile(r"nvidia-smi(?: [^\n|]{0,400}?)? (?:-i ?|--id[= ])(\d{1,3})(?![\w,:])")
_REPORTS = ("=NVSMI LOG=", "nvidia_smi_log>")


@dataclass(frozen=True)
class Inspection(Report):
    files: frozenset[str] = frozenset()
    network: Judgement | None = None
    """The verdict on the output of nccl-tests in all the files. Its findings are among those of the nodes."""


def inspect(files: Sequence[str], settings: Settings) -> Inspection:
    selection, logs = Selection(settings, also=list(catalogue(settings))), NcclLogs()
    findings: dict[str, tuple[Finding, ...]] = defaultdict(tuple)
    files, topologies = [file for name in files for file in files_in(name)], []
    for file in dict.fromkeys(files):
        text = read_saved(file)
        if is_topology(text) and not _is_output(text) and not is_nccl_tests(text):
            topologies.append(file)
            with errors_at(file):
                logs.add_topology(text)
            continue
        for name, found in _judge_file(text, file, selection, logs):
            findings[name] += found
    if network := logs.judgement():
        for name, found in network.findings.items():
            findings[name] += found
    else:
        findings |= dict.fromkeys(topologies, (unknown("unrecognised", ONLY_TOPOLOGY).of("inspect"),))
    nodes = tuple(NodeResult(name, found) for name, found in findings.items())
    return Inspection(nodes, files=frozenset(files), network=network)


def _judge_file(
    text: str, file: str, selection: Selection, logs: NcclLogs
) -> Iterator[tuple[str, tuple[Finding, ...]]]:
    with errors_at(f"{file} is too large"):
        hosts, rest = by_host(text)
        # In a report that has no prefixes, the name of a process can pose as a host's line.
        if without_names(rest) != rest:
            hosts, rest = by_host(text := without_names(text))
    # Without a header, only the command names the columns of each host's CSV.
    if query := _QUERY.search(rest):
        for host in hosts.values():
            host.lines[:0] = [query[0]] if host.lines else []
    tests = {name: log for name, host in hosts.items() if is_nccl_tests(log := "\n".join(host.lines))}
    if not any(map(lists_devices, tests.values())) and is_nccl_tests(text):
        # Errors of nccl-tests and of a shell begin with a name and a colon, as the lines of pdsh do.
        tests = {}
        if unnamed := logs.add(text):
            yield file, unnamed
        if not _is_output(text):
            return
    for name, log in tests.items():
        if unnamed := logs.add(log):
            yield name, unnamed
        if not _is_output(log):
            del hosts[name]
    # `Stratum: 3` looks like a host's line too. Hosts are real if one has a tool's output, or if every line has one.
    certain = any(host.remark or _is_output("\n".join(host.lines)) for host in hosts.values())
    if not certain and not tests and (rest.strip() or not hosts):
        yield file, _judge_text(text, file, selection)
        return
    for name in sorted(hosts, key=natural):
        yield name, _judge_host(hosts[name], name, selection)
    if _is_output(rest):
        yield file, _judge_text(rest, file, selection)


def _judge_host(host: Transcript, name: str, selection: Selection) -> tuple[Finding, ...]:
    text, verdict = without_names(tidy("\n".join(host.lines))), Verdict()
    kinds = len(_shown(text))
    if not _is_output(text) and not _OVERVIEW.search(text):
        last_line = text.strip().rpartition("\n")[2] or host.remark or "it printed nothing"
        # Drop the host's name from ssh's error, so that hosts with the same error fold into one line.
        last_line = f" {last_line}".replace(f" {name} ", " ").strip()
        verdict.add("inspect", unknown("unrecognised", f"nothing to judge: {last_line}"))
        return tuple(verdict.findings)
    # With the output of several commands, the exit code could belong to any of them.
    for finding in _judge_text(text, name, selection, host.exit_code if kinds == 1 else None):
        verdict.add(finding.check, finding)
    if host.remark and host.exit_code != 0 and worst(f.status for f in verdict.findings).rank <= Status.PASS.rank:
        verdict.add("inspect", unknown("command-failed", f"the output looks healthy, but: {host.remark}"))
    return tuple(verdict.findings)


def _shown(text: str) -> dict[type, Probe]:
    probes = PROBES | {BmcReading: SAVED}
    return {kind: probe for kind, probe in probes.items() if probe.looks_like and probe.looks_like.search(text)}


def _is_output(text: str) -> bool:
    return bool(_shown(text) or _read_excerpts(text, has_report=False))


def _judge_text(text: str, name: str, selection: Selection, exit_code: int | None = None) -> tuple[Finding, ...]:
    """Judge what the text shows, and leave the rest out."""
    facts = {kind: probe.read(Output(text, exit_code=exit_code)) for kind, probe in _shown(text).items()}
    checks, asked_for = selection.for_node(name), _index_asked_for(text)
    verdict = _judge_facts(facts, checks, asked_for)
    has_only_excerpts, said = not verdict.findings, {finding.label for finding in verdict.findings}
    smi = facts.get(NvidiaSmi)
    excerpts = _read_excerpts(text, has_report=isinstance(smi, NvidiaSmi) and bool(smi.gpus) and not smi.partial)
    for finding in dict.fromkeys(_problems_in_excerpts(excerpts, checks, asked_for)):
        if finding.label not in said:
            verdict.add(finding.check, finding)
    if not text.strip():
        verdict.add("inspect", unknown("empty", "the file is empty"))
    elif has_only_excerpts and not most_severe(verdict.findings):
        why = NOT_UTF_8 if "\0" in text else UNRECOGNISED
        if excerpts or _OVERVIEW.search(text):
            why = TOO_LITTLE
        verdict.add("inspect", unknown("unrecognised", why))
    return tuple(verdict.findings)


def _judge_facts(facts: Facts, checks: Configured, asked_for: int | None) -> Verdict:
    unnumbered = None
    # A report of one GPU among several does not say which one that is, unless it is the first.
    if isinstance(smi := facts.get(NvidiaSmi), NvidiaSmi) and len(smi.gpus) == 1 < smi.attached and not smi.lost:
        if asked_for is not None:
            facts = {**facts, NvidiaSmi: replace(smi, gpus=(replace(smi.gpus[0], index=asked_for),))}
        elif smi.gpus[0].minor != 0:
            unnumbered = smi.gpus[0].bus_id
    verdict = Verdict()
    for check, settings in checks:
        if check.required_facts <= set(facts) and not check.kinds.isdisjoint(facts):
            judge(check, facts, settings, verdict)
            if unnumbered and check.required_facts == {NvidiaSmi}:
                found = verdict.by_check[check.name]
                found[:] = [one if one.gpu is None else _without_index(one, unnumbered) for one in found]
    return verdict


def _read_excerpts(text: str, *, has_report: bool) -> list[Excerpt]:
    """Find the values of GPUs in a paste. `has_report` leaves out the lines of `-q`, which are parsed already."""
    text = without_notes(without_names(text))
    found = [*rows.read_table(text), *rows.read_csv(text)]
    # If a report's GPUs cannot be told from imitations, its single lines cannot be trusted either.
    if not has_report and not (AMBIGUOUS in text and any(start in text for start in _REPORTS)):
        found += lines.read(text, has_gaps=AMBIGUOUS in text)
    return list(dict.fromkeys(found))[:MAX_GPUS]


def _index_asked_for(text: str) -> int | None:
    """The index in a pasted `nvidia-smi -i N` command. The output itself does not have it."""
    indices = set(_ONE_GPU.findall(text))
    return int(indices.pop()) if len(indices) == 1 else None


def _problems_in_excerpts(excerpts: Sequence[Excerpt], checks: Configured, asked_for: int | None) -> Iterator[Finding]:
    """Judge the GPUs of a paste. Only what it shows to be wrong counts."""
    checks = tuple((check, settings) for check, settings in checks if check.required_facts == {NvidiaSmi})
    for excerpt in excerpts:
        gpu, is_numbered = excerpt.gpu, excerpt.is_numbered
        if not is_numbered and len(excerpts) == 1 and asked_for is not None:
            gpu, is_numbered = replace(gpu, index=asked_for), True
        # Drop the findings that a GPU with no values gets too, such as missing MIG instances. The paste proves none.
        unfounded = _problems_of_gpu(Excerpt.of({}, gpu.index, gpu.bus_id).gpu, checks)
        for finding in _problems_of_gpu(gpu, checks):
            if finding not in unfounded:
                yield finding if is_numbered else _without_index(finding, gpu.bus_id)


def _problems_of_gpu(gpu: Gpu, checks: Configured) -> list[Finding]:
    lost = (LostGpu(gpu.index, gpu.bus_id, LOST),) if gpu.lost else ()
    smi, verdict = NvidiaSmi(None, () if lost else (gpu,), lost, None, partial=True), Verdict()
    for check, settings in checks:
        judge(check, {NvidiaSmi: smi}, settings, verdict)
    problems = [finding for finding in verdict.findings if finding.is_problem and finding.gpu is not None]
    # The check's message for a lost GPU has its address, which an excerpt may lack.
    detail = f"does not answer ({LOST})"
    return [replace(one, message=f"GPU {gpu.index} {detail}", detail=detail) for one in problems] if lost else problems


def _without_index(finding: Finding, address: str) -> Finding:
    subject = f"the GPU at {address}" if address else "a GPU"
    return replace(finding, gpu=None, message=finding.said_of(subject))
