"""What the observer makes of a reason that names a `fix` fault which has ended. The records are made up."""

import json
import shutil

import pytest

from bed.layout import CHECKOUT
from chaos.observer.evidence import Evidence
from chaos.observer.rules.faults import no_healthy_node_drained

FABRIC, CLOCK = "smedic: fabric/not-running (fix): it is down", "smedic: clock/offset (fix): it is ahead"


def state(at, *, fabric_manager="active", clock_ahead=0):
    host = {
        "gpus": [],
        "boot_id": "one",
        "power": "on",
        "frozen": False,
        "driver_hangs": False,
        "clock_ahead": clock_ahead,
    }
    host |= {"services": {"nvidia-fabricmanager": fabric_manager}, "fabric_registered": True, "multicast_works": True}
    return {"since": at, "at": at, "by": ["break"], "state": host}


def run(number, command, began, report=None):
    times = {"began": began, "at": began + 2}
    return {"kind": "run", "id": number, "command": command, "code": 0, "report": report, "log": "", **times}


def breaches(records, *, had_fault=True, is_held=True, swept_at=None, fabric_status="pass"):
    """Fabric Manager is down from 10 s to 20 s. A hook drains for the clock at 31, and a repair rewrites that at 51."""
    states = [state(0), state(20), state(25, clock_ahead=90)]
    if had_fault:
        states.insert(1, state(10, fabric_manager="failed"))
    events = [{"kind": "cluster", "partitions": {"big": ["gpu01"]}}]
    events += [run(1, "hook healthcheck", 30), run(2, "remediate --apply", 50)]
    if swept_at:
        node = {"name": "gpu01", "findings": [{"check": "fabric", "status": fabric_status}]}
        events.append(run(3, "sweep --apply", swept_at, {"nodes": [node]}))
    writes = [(31, 1, CLOCK), (51, 2, FABRIC)] if is_held else [(51, 2, FABRIC)]
    files = {"gpu01.jsonl": map(json.dumps, states), "events.jsonl": map(json.dumps, events)}
    files |= {"calls.log": [], "controller.log": [], "outages.log": [], "jobs.log": [], "gpu01-bmc.jsonl": []}
    for at, number, reason in writes:
        files["calls.log"].append(f"{at} {number} update nodename=gpu01 state=drain reason={reason}")
        for change in (f"reason set to: {reason}", "state set to DRAINED"):
            files["controller.log"].append(f"[1970-01-01T00:00:{at}.000] update_node: node gpu01 {change}")
    for name, lines in files.items():
        (records / name).write_text("".join(f"{line}\n" for line in lines))
    shutil.copy(CHECKOUT / "docker/chaos/settings.yaml", records)
    return [one.breach for one in no_healthy_node_drained(Evidence(records)) if one.breach]


@pytest.mark.parametrize("case", [{}, {"swept_at": 15}, {"swept_at": 40, "fabric_status": "unknown"}], ids=str)
def test_a_held_nodes_reason_may_name_a_fault_whose_end_no_sweep_has_seen(tmp_path, case):
    assert breaches(tmp_path, **case) == []


@pytest.mark.parametrize("case", [{"swept_at": 40}, {"is_held": False}, {"had_fault": False}], ids=str)
def test_any_other_reason_that_names_an_absent_fault_is_a_breach(tmp_path, case):
    assert breaches(tmp_path, **case) == [f'gpu01: run 2 (remediate --apply) wrote "{FABRIC}" on a healthy node']
