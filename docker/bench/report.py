"""Times `smedic report` over a made-up year of 1,000 nodes, with the year before it on record. It needs no test bed.

With a folder as its argument it leaves the cluster there, and prints the command that runs smedic on it.

The history has 16,000 cases and 300,000 events. Scripts stand in for Slurm's commands, with eight jobs a day on each
node, and their time is included.
"""

import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from multiprocessing import Process
from pathlib import Path

from bench import busy_slurm, history
from bench.timing import measure, median
from smedic.history import database
from smedic.model.cases import Attempt, Busy, Case, Fault, OutsideHold, Owner, Period
from smedic.model.findings import Finding, Remedy, Status
from smedic.model.records import Changes, Event, EventKind, NodeRecord
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node

NODES, DAYS, ROUNDS = 1000, 365, 3
HOUR, DAY = 3600, 86400
DAYS_BETWEEN_CASES, EVENTS = 90, 300_000
"""The first is the mean for one node. Each node also has planned work once a quarter."""
FAULTS = {
    "ecc/uncorrectable": Remedy.RESET,
    "xid/79": Remedy.REBOOT,
    "fabric/not-running": Remedy.FIX,
    "ib/down": Remedy.FIX,
    "nvlink/inactive": Remedy.RESET,
    "ecc/remap-failed": Remedy.REPLACE,
}
_SACCT = """#!{python} -S
import sys
from datetime import datetime, timedelta
open(sys.argv[0].removesuffix("sacct") + "calls", "a").write(" ".join(sys.argv) + "\\n")
options = dict(word[2:].split("=", 1) for word in sys.argv if "=" in word)
zero, length, lines = datetime(1970, 1, 1), timedelta(hours=3), []
first, last = ((datetime.fromisoformat(options[key]) - zero) // length for key in ("starttime", "endtime"))
ranges = [part.split("-") for part in options["nodelist"].strip("n[]").split(",")]
for slot in range(first, last + 1):
    times = "|".join((zero + n * length).isoformat() for n in (slot, slot + 1))
    for node in (n for ends in ranges for n in range(int(ends[0]), int(ends[-1]) + 1)):
        job = slot * 1000 + node
        state = "COMPLETED" if job % 7 else "FAILED"
        lines.append(f"{{job}}|{{job}}|{{state}}|0:0|{{times}}|ann|gpu|cpu=224,gres/gpu=8|n{{node:05}}\\n")
sys.stdout.write("".join(lines))
"""
"""Every node runs eight jobs a day, one after the other."""


def _held(record: NodeRecord, at: float, hours: float, dice: random.Random) -> Case:
    """A closed case whose node drained for up to three hours, and was then out of service for `hours`."""
    drained = at + dice.uniform(2, 300)
    idle = drained + dice.uniform(0, 3 * HOUR)
    back = idle + hours * HOUR
    case = Case(record.name, at, gpus=8, physical_gpus=8, cards=record.cards, traits=record.traits, stamp=drained)
    busy = (Busy(drained, idle, dice.choice((2, 4, 8))),)
    return replace(case, outages=(Period(drained, back),), busy=busy, idle=idle, closed=back, waits=())


def _trouble(record: NodeRecord, at: float, dice: random.Random) -> Case:
    kind = dice.choices([*FAULTS, "slurm", "person"], (20, 12, 15, 10, 8, 3, 20, 12))[0]
    is_quick = FAULTS.get(kind) in (Remedy.FIX, Remedy.RESET, Remedy.REBOOT) and dice.random() < 0.8
    usual_hours = 0.4 if is_quick else 90 if FAULTS.get(kind) is Remedy.REPLACE else 7
    case = _held(record, at, usual_hours * dice.lognormvariate(0, 1), dice)
    if not is_quick:
        case = replace(case, waits=(Period(case.idle or at, case.closed),))
    if kind in FAULTS:
        check, code = kind.split("/")
        finding = Finding(Status.FAIL, code, "GPU 2 has a made-up fault", 2, FAULTS[kind], check)
        ticket = f"RMA-{dice.randrange(10_000)}" if FAULTS[kind] is Remedy.REPLACE else None
        fault = Fault(finding, at, at, record.cards[2].serial, history.BOOT, ended=case.closed)
        return replace(case, faults=(fault,), hold=f"held by smedic for {kind}", ticket=ticket, jobs=("812", "813"))
    if kind == "slurm":
        reason = dice.choice(("Not responding", "Not responding", f"Kill task failed (JobId={dice.randrange(10**6)})"))
        hold = OutsideHold(Owner.SLURM, f'drained by Slurm, "{reason}"', reason)
    else:
        reason = dice.choice(("PSU swap", "new cables", f"slow, see ticket {dice.randrange(10_000)}"))
        hold = OutsideHold(Owner.PERSON, f'drained by alice, "{reason}"', reason)
    return replace(case, opened=case.stamp or at, owner=hold.owner, hold=hold.description, outside_hold=hold)


def _cases(record: NodeRecord, start: float, now: float, dice: random.Random) -> Iterator[Case]:
    at, update = start, start + dice.uniform(20, 24) * DAY
    while at < now:
        at += dice.expovariate(1 / (DAYS_BETWEEN_CASES * DAY))
        if at > update:
            case = _held(record, update, dice.uniform(1, 3), dice)
            case = replace(case, owner=Owner.PLANNED, planned_work="playbook/maintenance")
            case = replace(case, attempts=(Attempt("maintenance", "alice", update, "07c1d2aa"),))
            update += 91 * DAY
        else:
            case = _trouble(record, at, dice)
        at = case.closed or now
        update = max(update, at)
        if at < now:
            yield case


def install(folder: Path) -> None:
    """Slurm's programs, and a history in which nothing has been pruned."""
    busy_slurm.install(folder, NODES)
    with (folder / "config").open("a") as config:
        config.write("AccountingStorageType = accounting_storage/slurmdbd\nAccountingStorageTRES = cpu,gres/gpu\n")
    for name in ("queue", "running"):
        (folder / name).write_text("")
    (folder / "sacct").write_text(_SACCT.format(python=sys.executable))
    (folder / "sacct").chmod(0o755)

    state, dice, now = folder / "state", random.Random(1), time.time()
    began, names = now - (2 * DAYS + 10) * DAY, busy_slurm.names(NODES)
    os.environ["SMEDIC_STATE_DIR"] = str(state)
    history.sweep(Cluster({name: Node(name, gpus=8) for name in names}), now, 300)
    swept = database.load(state)
    cases = [case for record in swept.records.values() if record.cards for case in _cases(record, began, now, dice)]
    events = [
        Event(dice.uniform(began, now), dice.choice(names), EventKind.WARN, "GPU 2 is hot") for _ in range(EVENTS)
    ]
    marks = replace(swept.timestamps, began=began, cases_pruned=began)
    database.commit(state, Changes(closed=cases, events=events, timestamps=marks))


def command_line(folder: Path) -> str:
    return f"PATH={folder} SMEDIC_STATE_DIR={folder}/state SMEDIC_CONFIG=/dev/null {sys.executable} -m smedic"


def _is_whole(text: str) -> bool:
    report = json.loads(text)
    return not report["partial"] and report["previous"] and report["jobs_hit"]["gpu_hours"] and report["cases"][7000:]


OUTPUTS: dict[str, Callable[[str], bool]] = {
    "": lambda text: "The period before is" in text and "Faults hit" in text,
    "--json": _is_whole,
    "--csv": lambda text: text.count("\n") > 7000,
    "--html -": lambda text: text.count("<i class=") > 7000,
}


def main(folder: Path) -> None:
    # A command's peak memory starts from that of the process which starts it, so this one stays small.
    builder = Process(target=install, args=(folder,))
    builder.start()
    builder.join()
    print(f"| A year of {NODES:,} nodes | CPU time | Wall time | Peak memory, at most 300 MB | Calls of sacct |")
    print("|---|--:|--:|--:|--:|")
    for option, did_its_work in OUTPUTS.items():
        _row(folder, f"`{option}`" if option else "Text", option, did_its_work)
    (folder / "config").write_text((folder / "config").read_text().replace("slurmdbd", "none"))
    _row(
        folder, "Text, without accounting", "", lambda text: "The period before is" in text and "no accounting" in text
    )


def _row(folder: Path, name: str, option: str, did_its_work: Callable[[str], bool]) -> None:
    (folder / "calls").write_text("")
    command = f"{command_line(folder)} report --since {DAYS}d {option}"
    cost = median([measure(command, did_its_work) for _ in range(ROUNDS)])
    calls = (folder / "calls").read_text().count("/sacct ") // ROUNDS
    print(f"| {name} | {cost.cpu:.1f} s | {cost.wall:.1f} s | {cost.megabytes:.0f} MB | {calls} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        install(Path(sys.argv[1]).absolute())
        print(command_line(Path(sys.argv[1]).absolute()))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
