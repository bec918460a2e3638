from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driver.cluster import seen
from made_up import (
    DOUBLE_BIT,
    FABRIC_DOWN,
    HEALTHY,
    HELD_FOR_ECC,
    HELD_FOR_FABRIC,
    NO_ANSWER,
    NOW,
    blind,
    cluster,
    node,
)
from scenes import FLAGS, NOTES, STATES, Machine
from smedic.control.act import as_drained
from smedic.model.findings import Remedy, fail, passed, unknown, warn
from smedic.model.results import Kind
from smedic.policy.diag import Claim, DiagOptions
from smedic.policy.drains import why_not_drain
from smedic.policy.holds import Lease, hold_on, read_from_message
from smedic.policy.requests import Background
from smedic.policy.returns import why_not_resume

LEASE = Lease("diag 3", "alice", NOW + 600, "5f3a9c01", is_a_playbooks=False)
PASSED = read_from_message(passed("level 3: 7 tests passed").of("diag"))
SKIPPED = read_from_message(unknown("nothing-verified", "level 3: dcgmi skipped memory").of("diag"))
IN_PART = read_from_message(warn("tests-skipped", "level 3: dcgmi skipped memory on GPU 3").of("diag"))
BAD_MEMORY = read_from_message(fail("faulty-memory", "level 3: it broke", Remedy.REPLACE).of("diag"))
FOR_A_DIAGNOSTIC = "smedic: dcgm/diagnostic (fix): level 3"
FOR_A_CRASH = "smedic: diag/crashed (fix): level 3: it broke"
FOR_BAD_MEMORY = "smedic: diag/faulty-memory (replace): level 3: it broke"


def claim_on(reason):
    return Claim(hold_on(node(state="IDLE+DRAIN", reason=reason)) if reason else None, LEASE, 3)


@pytest.mark.parametrize(
    ("before", "findings", "after"),
    [
        (None, [PASSED, HEALTHY], None),
        (None, [SKIPPED], None),
        (None, [PASSED, blind("xid")], None),
        (None, [PASSED, NO_ANSWER], FOR_A_DIAGNOSTIC),
        (None, [PASSED, blind("gpu")], FOR_A_DIAGNOSTIC),
        (None, [BAD_MEMORY, FABRIC_DOWN], FOR_BAD_MEMORY),
        (None, [PASSED, DOUBLE_BIT], HELD_FOR_ECC),
        (HELD_FOR_ECC, [PASSED, HEALTHY], HELD_FOR_ECC),
        (HELD_FOR_ECC, [PASSED, FABRIC_DOWN], HELD_FOR_ECC),
        (HELD_FOR_FABRIC, [PASSED, HEALTHY], HELD_FOR_FABRIC),
        (HELD_FOR_FABRIC, [BAD_MEMORY], FOR_BAD_MEMORY),
        (FOR_A_DIAGNOSTIC, [PASSED, HEALTHY], None),
        (FOR_A_CRASH, [PASSED, HEALTHY], None),
        (FOR_A_CRASH, [IN_PART, HEALTHY], FOR_A_CRASH),
        (FOR_A_CRASH, [SKIPPED, HEALTHY], FOR_A_CRASH),
    ],
)
def test_the_reason_that_a_node_is_left_with(before, findings, after):
    action = claim_on(before).ending(findings)

    assert (action.kind, action.reason) == (Kind.DRAIN if after else Kind.RESUME, after)


def test_the_lease_keeps_the_cause_in_the_reason():
    claim = claim_on(HELD_FOR_ECC)

    hold = hold_on(as_drained(node(), claim.taking))

    assert (hold.label, hold.remedy, hold.lease_at(NOW)) == ("ecc/uncorrectable", "reset", LEASE)
    assert (hold.message, hold.lease_at(NOW + 601)) == (DOUBLE_BIT.message, None)


machines = st.builds(
    Machine, st.sampled_from(STATES), st.frozensets(st.sampled_from(FLAGS), max_size=2), st.sampled_from(NOTES)
)


@given(machines, st.lists(st.sampled_from([PASSED, SKIPPED, BAD_MEMORY, HEALTHY, DOUBLE_BIT, NO_ANSWER])))
def test_no_result_changes_someone_elses_hold(machine, findings):
    action = Claim(hold_on(machine.as_node()), LEASE, 3).ending(findings)

    assert action.kind is Kind.NONE or machine.ours or not machine.held


@given(machines)
def test_nothing_is_written_once_the_lease_has_left_the_reason(machine):
    now = machine.as_node()
    assert why_not_drain(now, claim_on(None).request, cluster(now), Background())
    assert why_not_resume(now, claim_on(None).request, cluster(now), Background())


def test_another_runs_lease_is_not_ours():
    other = Claim(None, Lease("diag 3", "alice", NOW + 600, "00000000", is_a_playbooks=False), 3)
    taken = as_drained(node(), other.taking)

    assert other.stands(taken)
    assert not claim_on(None).stands(taken)
    assert why_not_drain(
        taken, DiagOptions(3, "alice").request_for(taken), replace(cluster(taken), at=NOW), Background()
    )


@pytest.mark.parametrize(
    ("before", "findings", "returns"),
    [
        (FOR_A_CRASH, [PASSED], True),
        (FOR_A_CRASH, [read_from_message(passed("level 2: 5 tests passed").of("diag"))], False),
        (FOR_A_CRASH, [PASSED, blind("ecc")], False),
        (FOR_BAD_MEMORY, [PASSED], False),
    ],
)
def test_a_pass_at_the_same_level_overturns_a_failure_that_needs_no_new_part(fake, before, findings, returns):
    claim = claim_on(before)
    fake.slurm.hold("gpu01", claim.taking.reason)
    fake.now += 60
    transaction = fake.transaction()
    transaction.observe("gpu01", observation := seen(*findings), fake.now)
    request = replace(claim.request, findings=observation.findings)
    assert (
        why_not_resume(fake.slurm.node("gpu01"), request, transaction.cluster, transaction.background) is None
    ) == returns
