from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from made_up import DOUBLE_BIT, HELD_FOR_ECC, node
from smedic.policy.holds import hold_on, reason_for, signed


def test_the_two_forms_of_a_reason_stay_as_slurm_has_stored_them():
    assert reason_for(DOUBLE_BIT) == "smedic: ecc/uncorrectable (reset): GPU 2 has 3 double-bit errors"
    assert signed("PSU swap", "alice") == "PSU swap (alice via smedic)"


@pytest.mark.parametrize(
    ("state", "reason", "description"),
    [
        ("MIXED+DRAIN", HELD_FOR_ECC, "held by smedic for ecc/uncorrectable"),
        ("DOWN+DRAIN", f"{HELD_FOR_ECC} : Not responding", "held by smedic for ecc/uncorrectable"),
        ("IDLE+DRAIN", "PSU swap", 'drained by bob, "PSU swap"'),
        ("IDLE+DRAIN", "PSU swap (alice via smedic)", 'drained by alice, "PSU swap"'),
        ("IDLE+DRAIN", None, "drained with no reason"),
        ("DOWN", "dead", 'set DOWN by bob, "dead"'),
        ("IDLE+FAIL", "fans", 'set to FAIL by bob, "fans"'),
        ("MIXED+DRAIN+REBOOT_REQUESTED", "Reboot ASAP", 'set to reboot by someone, "Reboot ASAP"'),
    ],
)
def test_a_hold_says_whose_it_is(state, reason, description):
    assert hold_on(node(state=state, reason=reason, by="bob")).description == description


def test_a_reason_alone_is_no_hold():
    assert hold_on(node(state="IDLE+PLANNED", reason=HELD_FOR_ECC)) is None


@given(st.text() | st.just("x" * 500) | st.just("\x1b" * 190) | st.just("(alice via smedic)"))
def test_any_message_makes_a_printable_reason_that_reads_back_as_ours(message):
    reason = reason_for(replace(DOUBLE_BIT, message=message))
    hold = hold_on(node(state="IDLE+DRAIN", reason=reason))
    assert reason.isprintable()
    assert (hold.ours, hold.label, hold.remedy, hold.signed_by) == (True, "ecc/uncorrectable", "reset", None)
