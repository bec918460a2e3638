"""One node's details: `smedic node` for the terminal and as JSON, and the archive of `smedic bundle`."""

import gzip
import io
import json
import math
import re
import tarfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from rich.text import Text

from smedic.collect.bmc import read_bmcs
from smedic.collect.hold_evidence import LAST_BOOT
from smedic.control.transaction import Transaction
from smedic.model.cases import Card, Case, Owner
from smedic.model.findings import TIMED_OUT, Status
from smedic.model.probes import Output, Probe
from smedic.model.records import Bandwidths
from smedic.remote.bmc import BmcError
from smedic.remote.script import ScriptOutput
from smedic.remote.targets.select import refuse_unreachable
from smedic.remote.transport import Host, Problem
from smedic.report import bmc, events
from smedic.report.document import dump, finding_keys, stamp
from smedic.report.screen import STYLES, Cell, Line, emit, plain, section, terminal_width, unwrapped, verbatim
from smedic.status.bug_report import fetch_bug_report
from smedic.status.details import NodeDetails, excerpt
from smedic.status.groups import group_findings
from smedic.status.names import Logins, admins
from smedic.status.views import HungJob, View, ticket_and_ack
from smedic.util.files import replace_file
from smedic.util.nodesets import fold
from smedic.util.words import age, count, moment, printable_lines, sentence

LATEST_EVENTS = 8
LATEST_TESTS = 5
DECLINE = 0.95
"""Healthy pairs have come 4.3% below their median."""
_KERNEL_LINES = "NVRM|Xid|nvidia|nvswitch|nvlink|mlx5|AER|EDAC|mce:|nvme|I/O error|EXT4-fs|XFS"
_DMI = "sys_vendor product_name product_serial board_serial chassis_serial bios_version"
BUG_REPORT = "nvidia-bug-report.log.gz"
_SMI = Probe("nvidia-smi.xml", "nvidia-smi -q -x", tools=("nvidia-smi",))
LIVE = [
    _SMI,
    LAST_BOOT,
    Probe("kernel.log", f"dmesg --time-format iso | grep -iE '{_KERNEL_LINES}' | tail -n 2000", tools=("dmesg",)),
    Probe("fabricmanager.log", "tail -n 1000 /var/log/fabricmanager.log"),
    Probe(
        "services.log",
        "journalctl --no-pager -o short-iso -n 1000 -u nvidia-fabricmanager -u nvidia-dcgm -u nvidia-persistenced",
        tools=("journalctl",),
    ),
    Probe(
        "system.txt",
        f"uname -a; cat /etc/os-release /proc/driver/nvidia/version; cd /sys/class/dmi/id && grep . {_DMI}",
    ),
]


def show(details: NodeDetails) -> None:
    emit(_lines(details, whole=False))


def as_text(details: NodeDetails) -> str:
    """The text for a bundle: with every GPU, finding and event, and with no advice."""
    return "".join(f"{unwrapped(line).plain}\n" for line in _lines(details, whole=True))


def show_evidence(details: NodeDetails) -> None:
    for item in details.current_evidence:
        heading = f"# {item.probe} on {item.node}, {moment(item.at)}, exit code {item.exit_code}"
        print(printable_lines(f"{heading}\n{item.text}"), end="")


def _lines(details: NodeDetails, *, whole: bool) -> Iterator[Line]:
    view, now = details.view, details.now
    record = view.record
    yield plain(view.name, "bold") + Text("  ") + plain(_description(details))
    if view.hold and record.held_since:
        yield plain(f"Out of service for {age(now - record.held_since)}, {view.hold.description}.", "bold")
    if case := record.case:
        yield plain(_case_line(case, now))
    if view.pause:
        yield plain(sentence(view.pause.description))
    for silence in details.silences:
        yield plain(f"{silence.description}.")  # It begins with a check's name, which has no capital.

    cards = [_card(card) for card in record.cards if whole or card.gone]
    yield from section(f"Findings, {age(now - (record.recorded or 0))} old", _findings(view, whole=whole))
    for item in details.current_evidence:
        yield from section(f"Evidence: {item.probe}, {moment(item.at)}", [(line,) for line in excerpt(item)])
    yield from section("GPUs", cards)
    yield from section("Network tests, in GB/s", list(_bandwidths(record.bandwidths, whole=whole)))
    yield from section(f"Jobs: {view.waits_for}" if len(view.jobs) > 1 else "Jobs", [] if whole else _jobs(details))
    history = [(at, *rest) for at, _, *rest in events.rows(events.lines_of(details.events))]
    yield from section("History", history if whole else history[-LATEST_EVENTS:])
    if not whole:
        yield Text()
        yield from (plain(trouble, "bold yellow") for trouble in details.troubles)
        yield plain(details.explanation)
        if details.steps:
            yield Text("Next", "bold")
        for step in details.steps:
            command, comment = verbatim(f"  {step.command}"), verbatim(f"  # {step.purpose}", "dim")
            if (command + comment).cell_len > (terminal_width() or math.inf):
                yield from (command, Text("  ") + comment)
            else:
                yield command + comment


def _card(card: Card) -> tuple[str, ...]:
    text = f"{card.model} {card.uuid or ''}"
    return f"GPU {card.index}", card.bus_id, card.serial or "", f"{text}, which no longer shows" if card.gone else text


def _bandwidths(tests: Sequence[Bandwidths], *, whole: bool) -> Iterator[tuple[Cell, ...]]:
    """The first test and the latest ones, each against its median. The last row says if the node has declined."""
    for one in tests if whole or len(tests) <= LATEST_TESTS else (tests[0], *tests[1 - LATEST_TESTS :]):
        alone, paired = _share(one.alone, one.alone_median), _share(one.paired, one.paired_median)
        yield moment(one.at), Text(one.status.upper(), STYLES[one.status]), f"alone {alone}; best pair {paired}"
    for where, figures in (("alone", [one.alone for one in tests]), ("in a pair", [one.paired for one in tests])):
        if figures and (last := figures[-1]) and last < DECLINE * (best := max(filter(None, figures))):
            yield "", "", plain(f"{1 - last / best:.0%} slower {where} than at its best", "bold yellow")


def _share(figure: float | None, median: float | None) -> str:
    if figure is None:
        return "no figure"
    return f"{figure:.1f} ({figure / median:.0%} of the median)" if median else f"{figure:.1f}"


def _case_line(case: Case, now: float) -> str:
    line = f"Its case was opened {age(now - case.opened)} ago"
    if case.cause or case.owner is Owner.PLANNED:
        line += f" for {case.cause.label if case.cause else 'planned work'}"
    return f"{'; '.join([line, *ticket_and_ack(case)])}."


def _description(details: NodeDetails) -> str:
    if not (node := details.view.node):
        return "not a Slurm node"
    parts = [node.full_state, count(node.gpus, "GPU"), f"partition {','.join(node.partitions) or 'none'}"]
    parts += filter(None, [details.switch and f"switch {details.switch}", "" if details.view.waits_for else "no job"])
    return ", ".join(parts)


def _findings(view: View, *, whole: bool) -> list[tuple[Cell, ...]]:
    record, rows = view.record, list[tuple[Cell, ...]]()
    silenced = [finding for finding in record.findings if finding.is_problem and finding not in view.problems]
    for group in group_findings(record.findings, silenced, merge_hangs=not whole):
        finding, text = group.first, group.message
        if finding.is_problem:
            serial = record.serial_of(finding)
            notes = [f"since {moment(view.since(finding))}", finding.remedy and f"remedy {finding.remedy}"]
            notes += [serial and f"serial {serial}", "silenced" if finding in silenced else ""]
            if any(one.finding == finding for one in record.remembered):
                notes.append("no check shows it now")
            text += f" ({', '.join(filter(None, notes))})"
        label = group.checks if finding.status is Status.PASS else group.label
        rows.append((Text(finding.status.upper(), STYLES[finding.status]), label, text))
    return rows


def _jobs(details: NodeDetails) -> list[tuple[Cell, ...]]:
    view, hung = details.view, {one.job: one for one in details.hung}
    rows: list[tuple[Cell, ...]] = []
    for job in view.jobs:
        rows.append((job.id, job.user, f"on {fold(job.nodes)}, {job.outlook(details.now)}"))
        if job in hung:
            rows.append(("", "", plain(hung[job].description, "bold red")))
    return rows


def as_json(details: NodeDetails) -> str:
    view = details.view
    return dump(
        **view_keys(view, details.switch),
        cards=[asdict(card) for card in view.record.cards],
        jobs=[{"id": job.id, "user": job.user, "state": job.state, "ends": stamp(job.ends)} for job in view.jobs],
        network_tests=[asdict(one) | {"at": stamp(one.at)} for one in view.record.bandwidths],
        hung_jobs=[hung_job_keys(one) for one in details.hung],
        evidence=[
            {"probe": item.probe, "checks": item.checks, "at": stamp(item.at), "excerpt": excerpt(item)}
            for item in details.current_evidence
        ],
        events=[events.event_keys(event) for event in details.events],
        explanation=details.explanation,
        next=[asdict(step) for step in details.steps],
        troubles=details.troubles,
    )


def view_keys(view: View, switch: str | None) -> dict[str, Any]:
    record, node = view.record, view.node
    return {
        "name": view.name,
        "status": record.status,
        "condition": view.condition,
        "state": node and node.full_state,
        "switch": switch,
        "gpus": node and node.gpus,
        "held_by": view.hold and view.hold.holder,
        "held_since": stamp(record.held_since) if view.hold else None,
        "reason": node.reason.text if view.hold and node and node.reason else None,
        "waits_for": view.waits_for,
        "paused": bool(view.pause),
        "checked": stamp(record.recorded),
        "findings": [
            finding_keys(s.finding, silenced=s.finding.is_problem and s.finding not in view.problems)
            | {"since": stamp(s.since)}
            for s in record.current
        ],
        "case": record.case and case_keys(record.case),
    }


def case_keys(case: Case) -> dict[str, Any]:
    return {
        "id": case.id,
        "owner": case.owner,
        "cause": case.cause and case.cause.label,
        "remedy": case.cause and case.cause.remedy,
        "serial": case.serial,
        **{key: stamp(getattr(case, key)) for key in ("opened", "drained", "idle", "back", "closed")},
        "ticket": case.ticket,
        "acknowledged_by": case.acknowledged_by,
        "notes": [asdict(note) | {"at": stamp(note.at)} for note in case.notes],
        "attempts": [{"work": one.work, "who": one.who, "began": stamp(one.began)} for one in case.attempts],
        "jobs": case.jobs,
        "command": case.work and case.work.title,
    }


def hung_job_keys(hung: HungJob) -> dict[str, Any]:
    job = hung.job
    return {
        "id": job.id,
        "user": job.user,
        "gpus": hung.gpus,
        "culprits": hung.culprits,
        "likely": hung.likely,
        "progress": hung.progress,
        "command": hung.command,
    }


def bundle_name(name: str) -> str:
    return f"{name}-{time.strftime('%Y%m%d-%H%M%S')}.tar.gz"


def write_bundle(
    details: NodeDetails,
    path: Path,
    transaction: Transaction,
    *,
    keep_names: bool = False,
    bug_report_timeout: float | None = None,
) -> tuple[list[str], list[str]]:
    """Write the archive, and return its files and what it lacks. For a dead node it has the history and the BMC.

    It goes to a vendor, so it holds no settings and no environment, which could have secrets. NVIDIA's bug report is
    collected only if it has a timeout.
    """
    view, context = details.view, transaction.context
    refuse_unreachable([view.name], context.settings, transaction.cluster)
    record = transaction.slurm.record_of(view.name) if view.node else ""
    logins = Logins(()) if keep_names else admins(details, record, transaction)
    public = [replace(e, private=None, who=e.who and logins.out_of_prose(e.who)) for e in details.events]
    details = replace(details, events=public)
    texts = {
        "summary.txt": logins.out_of_prose(as_text(details)),
        "summary.json": json.dumps(logins.out_of_document(json.loads(as_json(details)))),
    }
    if view.node:
        texts["slurm.txt"] = logins.out_of_prose(record)

    host = Host(view.name, view.node.address if view.node else view.name)
    wanted = {host: dict.fromkeys(LIVE, context.settings.probe_timeout)}
    answer = context.remote.gather(wanted, sudo=context.settings.ssh.sudo)[host.name]
    outputs, missing = _evidence_files(details), [f"history: {trouble}" for trouble in details.troubles]
    for name, text, lack in _live(answer):
        if text or not lack:
            outputs[f"now/{name}"] = text
        if lack:
            missing.append(f"part of {name}: {lack}" if text else f"{name}: {lack}")
    if context.bmcs.has_sensors(view.name):
        reading = read_bmcs([view.name], context.bmcs, transaction.background.identities)[view.name]
        if isinstance(reading, BmcError):
            missing.append(f"all that the BMC has: {reading}")
        else:
            outputs |= bmc.bundle_files(reading)
            if reading.trouble:
                missing.append(f"part of what the BMC has: {reading.trouble}")
    texts |= {name: logins.out_of_output(printable_lines(text)) for name, text in outputs.items()}
    files = {name: printable_lines(text).encode() for name, text in texts.items()}

    if bug_report_timeout and not isinstance(answer, Problem):
        smi = answer.output(_SMI)
        hangs = not isinstance(smi, Output) and smi.code == TIMED_OUT
        report = fetch_bug_report(host, context, bug_report_timeout, safe_mode=hangs)
        if report.log:
            log = logins.out_of_output(report.log.decode(errors="surrogateescape"))
            files[f"now/{BUG_REPORT}"] = gzip.compress(log.encode(errors="surrogateescape"), 6)
        if report.lack:
            missing.append(f"{'part of ' if report.log else ''}{BUG_REPORT}: {report.lack}")
    if missing:
        files["missing.txt"] = logins.out_of_prose(printable_lines("\n".join(missing))).encode()
    _write_archive(path, files, transaction.clock.now())
    return list(files), missing


def _evidence_files(details: NodeDetails) -> dict[str, str]:
    files, stems = {}, Counter[str]()
    for item in details.evidence:
        stem = f"evidence/{time.strftime('%Y%m%dT%H%M%S', time.localtime(item.at))}-{_file_name(item.probe)}"
        stems[stem] += 1  # All of a site's commands have one name.
        files[f"{stem}.txt" if stems[stem] == 1 else f"{stem}-{stems[stem]}.txt"] = item.text
    return files


def _write_archive(path: Path, files: dict[str, bytes], now: float) -> None:
    buffer, folder = io.BytesIO(), _file_name(path.name.removesuffix(".tar.gz"))
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size, member.mtime = len(data), int(now)
            archive.addfile(member, io.BytesIO(data))
    replace_file(path, buffer.getvalue(), 0o600)


def _live(answer: ScriptOutput | Problem) -> Iterator[tuple[str, str, str | None]]:
    """Each file's name and text, and what went wrong with it."""
    if isinstance(answer, Problem):
        yield "all that is on the node", "", str(answer)
        return
    for probe in LIVE:
        if isinstance(output := answer.output(probe), Output):
            yield probe.name, output.stdout, output.stderr.strip().partition("\n")[0]
        else:
            yield probe.name, "", output.message


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.-]+|^\.+", "-", text) or "bundle"
