import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from made_up import DOUBLE_BIT, HOUR, NO_ANSWER, NOW, node
from smedic.history import database, format_2
from smedic.model.cases import Attempt, Card, Case, Fault, Owner, Period
from smedic.model.records import Changes
from smedic.policy.cases import physical_gpus
from smedic.reliability.summary import Span, summarize
from smedic.slurm.nodes import parse_nodes

ALWAYS = Span(0, 2 * NOW)


def closed_case(hold, owner=Owner.PERSON, **more):
    case = Case("gpu01", NOW - 4 * HOUR, owner, 8, hold=hold, outages=(Period(NOW - 4 * HOUR, NOW),), closed=NOW)
    return replace(case, **more)


def held(*arguments, **more):
    return summarize(closed_case(*arguments, **more), NOW)


@pytest.mark.parametrize(
    ("hold", "source", "cause"),
    [
        ('set DOWN by Slurm, "Not responding"', "slurm", "Not responding"),
        ('drained by root, "Kill task failed (JobId=812 StepId=0) : Not responding"', "slurm", "Kill task failed"),
        ('drained by slurm, "Low RealMemory (reported:9 < 100.00% of configured:10)"', "slurm", "Low RealMemory"),
        ('drained by alice, "Not responding"', "person", "Not responding"),
        ('drained by alice, "PSU (the "left" one), "soon""', "person", 'PSU (the "left" one), "soon"'),
        ("PSU swap (alice via smedic)", "person", "PSU swap"),
        ("set to reboot with no reason", "person", "set to reboot with no reason"),
        (None, "person", "unknown"),
    ],
)
def test_a_hold_of_format_1_has_its_reason_as_its_cause(fake, hold, source, cause):
    database.commit(fake.folder, Changes(closed=[closed_case(hold, silence=NO_ANSWER)]))
    with closing(sqlite3.connect(fake.folder / database.HISTORY)) as db, db:
        format_2.fill_fields(db)
    summary = summarize(*database.closed_cases(fake.folder, 0), NOW)
    assert (summary.cause, summary.is_failure, summary.gpu_hours(ALWAYS)) == ((source, cause), source == "slurm", 32)


def test_a_fault_of_format_1_has_no_time_but_that_back_to_service():
    summary = held("", Owner.SMEDIC, faults=(Fault(DOUBLE_BIT, NOW - 4 * HOUR, NOW - 4 * HOUR, ended=NOW),))
    assert (summary.was_drained_later, summary.idle, summary.repaired, summary.back) == (False, None, None, NOW)
    assert (summary.waited(NOW), summary.needed_a_person) == (None, None)


def test_an_older_case_loses_nothing_until_it_was_idle():
    assert held("", Owner.SMEDIC, idle=NOW - HOUR).gpu_hours(ALWAYS) == 8


@pytest.mark.parametrize(
    ("owner", "more", "waited", "needed"),
    [
        (Owner.SMEDIC, {"waits": ()}, 0, False),
        (Owner.SMEDIC, {"waits": (), "attempts": (Attempt("gpu-reset", "smedic", NOW, "1"),)}, 0, False),
        (Owner.SMEDIC, {"waits": (), "attempts": (Attempt("gpu-reset", "alice", NOW, "1"),)}, 0, True),
        (Owner.SMEDIC, {"manual": True}, None, True),
        (Owner.SMEDIC, {"waits": (Period(NOW - 3 * HOUR, NOW - 2 * HOUR), Period(NOW - HOUR))}, 2 * HOUR, True),
        (Owner.PERSON, {}, 4 * HOUR, True),
    ],
)
def test_waiting_for_a_person(owner, more, waited, needed):
    summary = held("PSU swap", owner, **more)
    assert (summary.waited(NOW), summary.needed_a_person) == (waited, needed)


@pytest.mark.parametrize(
    ("gres", "used", "in_use"),
    [
        ("gpu:h100:8(S:0-1)", "GresUsed=gpu:h100:3(IDX:0-2)", 3),
        ("gpu:8", "GresUsed=gpu:(null):0(IDX:N/A)", 0),
        ("gpu:l40s:4,shard:l40s:16", "GresUsed=gpu:l40s:1(IDX:1),shard:l40s:3(3/4,0/4,0/4,0/4)", 2),
        ("gpu:8", "", None),
    ],
)
def test_slurm_tells_how_many_gpus_jobs_have(gres, used, in_use):
    assert parse_nodes(f"NodeName=n1\n   Gres={gres}\n   {used}\n   State=MIXED\n")["n1"].gpus_in_use == in_use


def test_the_mig_instances_of_a_card_are_one_gpu():
    sliced = replace(node(), gpus=10, mig_profiles=(("1g.10gb", 7), ("3g.40gb", 2)))
    cards = [Card(n, f"0000:1{n}:00.0", "A100", None, None) for n in range(4)]
    assert (physical_gpus(sliced, cards), physical_gpus(sliced, ()), physical_gpus(node(), cards)) == (4, 3, 8)
