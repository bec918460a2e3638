"""What speaks against alice's `drain` and `resume`."""

from dataclasses import replace
from functools import cache
from itertools import product

import pytest
from hypothesis import given

from made_up import DOUBLE_BIT, HEALTHY, HELD_FOR_ECC, HELD_FOR_FABRIC, NO_ANSWER, NOW, cluster, node
from scenes import FLAG_SETS, NOTES, STATES, Machine, findings
from smedic.model.findings import Status
from smedic.model.records import NodeRecord
from smedic.model.results import Kind
from smedic.policy.cases import after_reading_slurm
from smedic.policy.drains import why_not_drain
from smedic.policy.requests import Actor, Background, Request
from smedic.policy.returns import why_not_resume
from smedic.sweep import Mode


def against_drain(now, *, force):
    return why_not_drain(now, Request(Actor.PERSON, "alice", force=force), cluster(now), Background())


@cache
def case_on(now):
    """With no history but what the hold itself says."""
    return after_reading_slurm(NodeRecord(now.name), cluster(now), NOW, is_new_hold=True)


def against_resume(now, checked, seen, *, force):
    request = Request(Actor.PERSON, "alice", checked, force=force, findings=tuple(seen))
    refusal = why_not_resume(
        now, request, cluster(now), Background(records={now.name: NodeRecord(now.name, case=case_on(now))})
    )
    return refusal and refusal.instead_of(Kind.RESUME, request)


def machines(flags):
    """Every state and reason, with and without DRAIN."""
    return [Machine(state, flags | drain, note) for state, drain, note in product(STATES, [set(), {"DRAIN"}], NOTES)]


def someone_elses(machine):
    hers = machine.note.signed_by == "alice" and not machine.flags & {"FAIL", "REBOOT_REQUESTED", "REBOOT_ISSUED"}
    return machine.held and not (machine.ours or hers)


@given(FLAG_SETS)
def test_drain_is_refused_only_to_save_a_job_or_someone_elses_reason(flags):
    for machine, force in product(machines(flags), [False, True]):
        has_job = machine.state in ("ALLOCATED", "MIXED") or "COMPLETING" in flags
        ends_job = has_job and bool(flags & {"POWERING_UP", "POWERED_DOWN"})
        refused = against_drain(machine.as_node(), force=force) is not None
        assert refused == (ends_job or (someone_elses(machine) and not force)), machine


@given(FLAG_SETS, findings())
def test_resume_needs_a_hold_of_her_own_or_a_mild_one_of_ours_and_a_clean_look_at_its_cause(flags, seen):
    for machine in machines(flags):
        cause = machine.note.label.split("/")[0] if machine.ours and machine.note.label else None
        clean = all(f.status in ("pass", "warn") or (f.status == "skip" and f.check != cause) for f in seen)
        resumed = against_resume(machine.as_node(), machine.as_node(), seen, force=False) is None
        barred = someone_elses(machine) or machine.off or (cause and not machine.held_for_a_fix)
        barred = (
            barred
            or flags & {"NOT_RESPONDING", "INVALID_REG"}
            or (machine.ours and all(f.status == "skip" for f in seen))
        )
        assert resumed == (machine.held and clean and not barred), machine


@given(FLAG_SETS, findings())
def test_force_resumes_any_held_node_but_a_future_one(flags, seen):
    for machine in machines(flags):
        resumed = against_resume(machine.as_node(), machine.as_node(), seen, force=True) is None
        assert resumed == (machine.held and machine.state != "FUTURE"), machine


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize(
    "now",
    [
        node(state="IDLE+DRAIN", reason="PSU swap", by="bob"),
        node(state="IDLE+DRAIN", reason=HELD_FOR_ECC),
        node(state="IDLE+DRAIN+REBOOT_REQUESTED", reason=HELD_FOR_FABRIC),
    ],
)
def test_resume_leaves_a_hold_that_changed_during_the_checks(now, force):
    checked = node(state="IDLE+DRAIN", reason=HELD_FOR_FABRIC)
    refusal = against_resume(now, checked, [replace(HEALTHY, check="fabric")], force=force)
    assert refusal.withheld == "refused"
    assert "its hold has changed" in refusal.why


@pytest.mark.parametrize(
    ("seen", "why"),
    [
        ([DOUBLE_BIT, NO_ANSWER], "it fails ecc/uncorrectable"),
        ([NO_ANSWER], "the ssh check gave no result"),
        (
            [replace(HEALTHY, status=Status.SKIP, check="fabric")],
            "fabric did not run",
        ),
        ([replace(HEALTHY, check="clock")], "fabric did not run"),
    ],
)
def test_a_refusal_names_its_cause_and_the_way_past_it(seen, why):
    held = node(state="IDLE+DRAIN", reason=HELD_FOR_FABRIC)
    assert against_resume(held, held, seen, force=False).why == f"{why}; --force resumes it anyway"


def test_a_grave_hold_is_sent_through_return_to_service_although_its_checks_pass():
    held = node(state="IDLE+DRAIN", reason=HELD_FOR_ECC)
    refusal = against_resume(held, held, [HEALTHY], force=False)
    assert "`smedic playbook run return-to-service gpu01 --set ticket=TICKET`; --force" in refusal.why


@pytest.mark.parametrize("actor", Actor)
@pytest.mark.parametrize(
    ("state", "returns"),
    [
        ("IDLE+DRAIN", True),
        ("DOWN+DRAIN", True),
        ("IDLE+DRAIN+NOT_RESPONDING", False),
        ("IDLE+DRAIN+INVALID_REG", False),
    ],
)
def test_slurms_state_means_the_same_to_everyone_who_would_resume(fake, actor, state, returns):
    fake.configure(resume_after="0s")
    fake.slurm.hold("gpu01", HELD_FOR_FABRIC)
    fake.sweep(2, Mode(quiet=True))
    now = node(state=state, reason=HELD_FOR_FABRIC)
    request = Request(actor, findings=(replace(HEALTHY, check="fabric"),))
    assert (why_not_resume(now, request, cluster(now), fake.transaction().background) is None) == returns
