from dataclasses import replace

import pytest

from made_up import DOUBLE_BIT, ECC_OFF, FABRIC_DOWN, HEALTHY, NOW, REMAP_FAILED, blind
from smedic.model.cases import Card, Case
from smedic.model.findings import Status
from smedic.model.records import NodeRecord, Standing
from smedic.repair.check_phases import changes, differences, why_not_healthy

SKIPPED = replace(HEALTHY, status=Status.SKIP, message="no ECC")


def record(*findings, before="", now=""):
    """Each letter is a GPU's serial."""
    old, new = (tuple(Card(n, f"bus{n}", "H100", serial, None) for n, serial in enumerate(s)) for s in (before, now))
    standing = tuple(Standing(finding, NOW) for finding in findings)
    return NodeRecord("gpu01", standing=standing, cards=new, case=Case("gpu01", NOW, cards=old))


@pytest.mark.parametrize(
    ("findings", "cause", "must_pass", "expected"),
    [
        ([HEALTHY], DOUBLE_BIT, [], None),
        ([ECC_OFF], DOUBLE_BIT, [], None),
        ([SKIPPED], None, [], None),
        ([HEALTHY, FABRIC_DOWN], DOUBLE_BIT, [], ("it fails fabric/not-running", "try again")),
        ([FABRIC_DOWN, DOUBLE_BIT], None, [], ("it fails ecc/uncorrectable", "escalate")),
        ([HEALTHY, blind("xid")], DOUBLE_BIT, [], ("the xid check gave no result", "blind")),
        ([ECC_OFF], None, ["ecc"], ("ecc must pass", "blind")),
        ([SKIPPED], None, ["ecc"], ("ecc did not run", "blind")),
        ([SKIPPED], DOUBLE_BIT, [], ("ecc did not run", "blind")),
        ([HEALTHY], FABRIC_DOWN, [], ("fabric did not run", "blind")),
    ],
)
def test_only_checks_that_looked_and_found_nothing_let_a_node_pass(findings, cause, must_pass, expected):
    failure = why_not_healthy(findings, [f for f in findings if f.is_problem], cause, must_pass)
    next_move = failure and ("blind" if failure.blind else "escalate" if failure.for_good else "try again")
    assert (failure and (failure.why.partition(":")[0], next_move)) == expected


def test_the_comparison_names_the_gpu_that_was_swapped():
    swapped = record(before="AB", now="CB")
    assert (changes(swapped), list(differences(swapped, [], REMAP_FAILED))) == (["GPU 0 has serial C, and had A"], [])


def test_it_is_odd_if_the_wrong_gpu_was_swapped_or_one_is_missing():
    assert list(differences(record(before="ABC", now="AD"), [], REMAP_FAILED)) == [
        "it has 2 GPUs, and had 3",
        "the GPU with serial A, which had ecc/remap-failed, is still there",
    ]
