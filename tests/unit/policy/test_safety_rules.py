"""The safety rules as properties of a sweep's decision."""

from copy import deepcopy
from dataclasses import replace
from itertools import combinations_with_replacement, product

import pytest
from hypothesis import given, settings

from scenes import (
    FAULTS,
    FLAGS,
    MILD_TO_GRAVE,
    NOTES,
    STATES,
    Machine,
    Scene,
    crowded_scenes,
    failure,
    odd_scenes,
    our_note,
)
from smedic.model.findings import Status
from smedic.settings.schema import Limits

thorough = settings(max_examples=300)


def gravity(label):
    return MILD_TO_GRAVE.index(FAULTS[label])


def allowed(share, machines):
    return max(share.nodes, int(share.percent) * len(machines) // 100)


def real(scene, partition=None):
    return [m for m in scene.machines.values() if m.state != "FUTURE" and partition in (None, *m.partitions)]


def new_holds(scene):
    return {name: label for name, label in scene.drains().items() if not scene.machines[name].held}


def may_be_drained(machine):
    return not (machine.held or machine.in_maintenance or machine.off or "POWERING_UP" in machine.flags)


def incidents(scene):
    found = set()
    for label in FAULTS:
        check = label.split("/")[0]
        sick, spared = [], []
        for m in scene.machines.values():
            statuses = {finding.status for finding in m.findings or () if finding.check == check}
            if label in m.failures or (m.ours and m.note.label == label and not statuses):
                sick.append(m)
            elif statuses - {"skip"} or (not statuses and (m.has_gpus or check == "clock") and not m.off):
                spared.append(m)
        if len(sick) > allowed(scene.limits.incident, sick + spared) and any(label in m.failures for m in sick):
            found.add(label)
    return found


@given(odd_scenes())
def test_deciding_changes_nothing_and_explains_every_node(scene):
    before = deepcopy(scene)
    actions = scene.decide().actions
    assert scene == before
    assert set(actions) == {name for name, machine in scene.machines.items() if machine.findings is not None}
    assert all(action.why and not action.applied for action in actions.values())


@given(odd_scenes())
def test_nodes_in_maintenance_are_never_changed(scene):
    assert not [name for name in scene.drains() if scene.machines[name].in_maintenance]


@given(odd_scenes())
def test_someone_elses_hold_is_never_rewritten(scene):
    assert all(scene.machines[name].ours or not scene.machines[name].held for name in scene.drains())


@given(odd_scenes())
def test_our_own_reason_gives_way_only_to_a_graver_one(scene):
    for name, label in scene.drains().items():
        if (machine := scene.machines[name]).held:
            assert gravity(label) > gravity(machine.note.label)


@given(odd_scenes())
def test_a_sweep_only_ever_drains_and_never_where_that_would_end_a_job(scene):
    assert {action.kind for action in scene.decide().actions.values()} <= {"drain", "none"}
    assert not [name for name in scene.drains() if scene.machines[name].flags & {"POWERING_UP", "POWERED_DOWN"}]


@given(odd_scenes())
def test_a_drain_names_a_failure_of_that_node_in_a_reason_of_ours(scene):
    for name, action in scene.decide().actions.items():
        if action.kind == "drain":
            assert action.reason in {our_note(label).text for label in scene.machines[name].failures}


@given(odd_scenes())
def test_a_blind_sweep_drains_nothing(scene):
    def blinded(machine):
        findings = machine.findings and tuple(replace(f, status=Status.UNKNOWN) for f in machine.findings)
        return replace(machine, findings=findings)

    assert not Scene({name: blinded(machine) for name, machine in scene.machines.items()}, scene.limits).drains()


@thorough
@given(crowded_scenes())
def test_drains_stay_within_the_hourly_limit(scene):
    limit = allowed(scene.limits.drains_per_hour, real(scene))
    new, after = new_holds(scene), scene.afterwards().machines
    earlier = [name for name, m in scene.machines.items() if m.ours and m.age < 3600 and m.state != "FUTURE"]
    if new:
        assert len(earlier) + len(new) <= limit
    if any(FAULTS[label] == "fix" for label in new.values()):
        fixes = sum(after[name].held_for_a_fix for name in [*earlier, *new])
        assert 100 * fixes <= limit * scene.limits.fix_percent


@thorough
@given(crowded_scenes())
def test_holds_stay_within_the_limit_of_every_partition(scene):
    after = scene.afterwards()
    for name, label in new_holds(scene).items():
        for partition in scene.machines[name].partitions:
            members = real(after, partition)
            limit = allowed(scene.limits.holds_per_partition, members)
            assert sum(m.ours for m in members) <= limit
            if FAULTS[label] == "fix":
                assert 100 * sum(m.held_for_a_fix for m in members) <= limit * scene.limits.fix_percent
                assert sum(m.takes_jobs for m in members) >= scene.limits.keep_in_service


@thorough
@given(crowded_scenes())
def test_an_incident_is_reported_once_and_drains_nothing(scene):
    assert sorted(incident.label for incident in scene.decide().incidents) == sorted(incidents(scene))
    assert not incidents(scene) & set(scene.drains().values())


@thorough
@given(crowded_scenes())
def test_the_gravest_go_first(scene):
    new, common = new_holds(scene), incidents(scene)
    for name, waiting in scene.machines.items():
        if name not in new and may_be_drained(waiting) and (labels := waiting.failures - common):
            rivals = [label for other, label in new.items() if scene.machines[other].partitions == waiting.partitions]
            assert all(gravity(label) >= max(map(gravity, labels)) for label in rivals)


@thorough
@given(crowded_scenes())
def test_a_failing_node_that_stays_in_service_is_marked_as_withheld(scene):
    for name, action in scene.decide().actions.items():
        if scene.machines[name].failures and not scene.machines[name].held:
            assert (action.kind == "drain") != bool(action.withheld)


@given(odd_scenes().map(lambda scene: replace(scene, limits=None)))
def test_without_limits_every_failing_node_is_drained_for_its_gravest_failure(scene):
    sick = {name: m for name, m in scene.machines.items() if m.failures and may_be_drained(m)}
    expected = {name: max(map(gravity, machine.failures)) for name, machine in sick.items()}
    assert {name: gravity(label) for name, label in new_holds(scene).items()} == expected


@thorough
@given(crowded_scenes())
def test_a_second_sweep_changes_nothing(scene):
    assert not scene.afterwards().drains()


@pytest.mark.parametrize("state", STATES)
def test_every_pair_of_flags_is_drained_exactly_when_the_rules_allow(state):
    notes = [*NOTES[:2], our_note("clock/skew"), our_note("ecc/remap-failed")]
    for flags, note in product(combinations_with_replacement(FLAGS, 2), notes):
        machine = Machine(state, frozenset(flags), note, findings=(failure("gpu/lost"),))
        released = replace(machine, state=state.replace("DOWN", "IDLE"), flags=machine.flags - {"DRAIN"})
        expected = may_be_drained(released if machine.held_for_a_fix else machine)
        assert bool(Scene({"n0": machine}, Limits()).drains()) == expected, machine


@pytest.mark.parametrize("note", NOTES, ids=lambda note: note.text)
@pytest.mark.parametrize(("state", "flags"), [("DOWN", ()), ("MIXED", ("DRAIN",))])
def test_only_a_milder_reason_with_our_prefix_is_rewritten(state, flags, note):
    machine = Machine(state, frozenset(flags), note, findings=(failure("ecc/remap-failed"),))
    assert bool(Scene({"n0": machine}, None).drains()) == (note.label not in (None, "ecc/remap-failed"))
