"""The default limits, by example."""

from dataclasses import replace

import pytest

from made_up import DOUBLE_BIT, FABRIC_DOWN, HEALTHY, HELD_FOR_ECC, HELD_FOR_FABRIC, NOW, REMAP_FAILED, cluster, node
from smedic.model.cases import Case, Work
from smedic.model.findings import Status, unknown
from smedic.model.records import NodeRecord
from smedic.policy.decide import decide
from smedic.policy.limits import Budget, overdraft
from smedic.policy.requests import Background
from smedic.settings.schema import Limits
from smedic.slurm.reservations import Reservation


def sweep(size, faults, *unusual):
    """Of gpu1 to gpuSIZE, the first have the `faults`, and no other is looked at."""
    nodes = [*(node(f"gpu{n}") for n in range(1, size + 1)), *unusual]
    findings = {f"gpu{n}": [fault] for n, fault in enumerate(faults, 1)}
    return decide(findings, cluster(*nodes), Limits(), lambda check, node: True, NOW)


def drained(decision):
    return sorted(int(name[3:]) for name, action in decision.actions.items() if action.kind == "drain")


def held(numbers, reason=HELD_FOR_ECC, **more):
    return [node(f"gpu{n}", "IDLE+DRAIN", reason, **more) for n in numbers]


@pytest.mark.parametrize(
    ("size", "fault", "drains", "why"),
    [
        (40, DOUBLE_BIT, 4, "4 drains in the last hour is the limit (limits.drains_per_hour)"),
        (119, DOUBLE_BIT, 5, "5 drains in the last hour is the limit (limits.drains_per_hour)"),
        (200, DOUBLE_BIT, 10, "10 drains in the last hour is the limit (limits.drains_per_hour)"),
        (40, FABRIC_DOWN, 2, "2 software drains in the last hour is the limit (50% of limits.drains_per_hour)"),
        (200, FABRIC_DOWN, 5, "5 software drains in the last hour is the limit (50% of limits.drains_per_hour)"),
    ],
)
def test_an_hour_allows_four_drains_or_five_percent_and_half_of_that_for_a_fix(size, fault, drains, why):
    decision = sweep(size, [fault] * 15)
    assert drained(decision) == list(range(1, drains + 1))
    assert (decision.actions["gpu15"].withheld, decision.actions["gpu15"].why) == ("limit", why)


def test_the_gravest_faults_get_the_room():
    assert drained(sweep(40, [FABRIC_DOWN] * 2 + [DOUBLE_BIT] * 3 + [REMAP_FAILED] * 2)) == [3, 4, 6, 7]


@pytest.mark.parametrize(
    ("earlier", "drains"),
    [
        (held([38, 39, 40], age=3599), [1]),
        (held([38, 39, 40], age=3601), [1, 2, 3]),
        (held([38, 39, 40], "PSU swap"), [1, 2, 3]),
        (held(range(34, 41), age=86400), [1]),
    ],
    ids=["ours of this hour", "ours of an earlier hour", "someone else's", "a partition with 7 of its 8"],
)
def test_earlier_holds_of_ours_use_up_the_limits(earlier, drains):
    assert drained(sweep(40, [DOUBLE_BIT] * 3, *earlier)) == drains


@pytest.mark.parametrize("other", ["IDLE+DRAIN", "DOWN", "IDLE+NOT_RESPONDING", "FUTURE"])
def test_only_a_grave_fault_takes_the_last_node_that_can_run_a_job(other):
    action = sweep(2, [FABRIC_DOWN], node("gpu2", other)).actions["gpu1"]
    assert (action.withheld, action.why) == (
        "limit",
        "partition gpu would have 0 nodes in service (limits.keep_in_service)",
    )
    assert drained(sweep(2, [DOUBLE_BIT], node("gpu2", other))) == [1]


@pytest.mark.parametrize(("is_hidden", "drains"), [(False, [1]), (True, [])])
@pytest.mark.parametrize("flagged", ["gpu1", "gpu2"])
def test_a_maintenance_flag_with_no_reservation_counts_only_where_one_may_be_hidden(flagged, is_hidden, drains):
    nodes = [node(name, "IDLE+MAINTENANCE" if name == flagged else "IDLE") for name in ("gpu1", "gpu2")]
    slurm = replace(cluster(*nodes), hides_reservations=is_hidden)
    assert drained(decide({"gpu1": [FABRIC_DOWN]}, slurm, Limits(), lambda check, node: True, NOW)) == drains


def test_a_graver_reason_needs_no_room():
    assert drained(sweep(8, [REMAP_FAILED], *held([1, 2, 3, 4]))) == [1]


def test_a_fix_hold_that_turns_grave_makes_room_in_the_same_sweep():
    assert drained(sweep(8, [DOUBLE_BIT, FABRIC_DOWN], *held([1, 8], HELD_FOR_FABRIC))) == [1, 2]


@pytest.mark.parametrize(
    ("failing", "size", "incident"), [(4, 4, False), (5, 5, True), (5, 9, True), (5, 10, False), (51, 100, True)]
)
def test_an_incident_takes_more_than_four_nodes_and_more_than_half(failing, size, incident):
    decision = sweep(size, [DOUBLE_BIT] * failing)
    assert [(len(found.nodes), found.out_of) for found in decision.incidents] == [(failing, size)] * incident
    assert bool(drained(decision)) != incident


def test_a_small_sweep_sees_an_incident_through_earlier_holds():
    (incident,) = sweep(8, [DOUBLE_BIT], *held([5, 6, 7, 8], age=86400)).incidents
    assert incident.nodes == ("gpu1", "gpu5", "gpu6", "gpu7", "gpu8")


@pytest.mark.parametrize(("remembered", "hold"), [([DOUBLE_BIT], []), ([], held([5], age=86400))])
def test_what_a_silent_node_once_had_makes_no_incident(remembered, hold):
    findings = {f"gpu{n}": [DOUBLE_BIT] for n in range(1, 5)}
    findings["gpu5"] = [*remembered, unknown("timeout", "no answer").of("ssh")]
    decision = decide(findings, cluster(*map(node, findings), *hold), Limits(), lambda check, node: True, NOW)
    assert (decision.incidents, drained(decision)[:3]) == ((), [1, 2, 3])


def test_nodes_that_are_off_or_skipped_do_not_dilute_an_incident():
    off = [node(f"gpu{n}", "IDLE+POWERED_DOWN") for n in range(12, 21)]
    (incident,) = sweep(20, [DOUBLE_BIT] * 5 + [replace(HEALTHY, status=Status.SKIP)] * 5, *off).incidents
    assert incident.out_of == 6


def test_a_fault_of_its_own_drains_a_node_during_an_incident():
    findings = {f"gpu{n}": [DOUBLE_BIT] for n in range(1, 9)} | {"gpu3": [DOUBLE_BIT, FABRIC_DOWN]}
    decision = decide(findings, cluster(*map(node, findings)), Limits(), lambda check, node: True, NOW)
    assert {name: request.cause for name, (_, request) in decision.plans.items()} == {"gpu3": FABRIC_DOWN}


PLANNED = "smedic: playbook/maintenance (fix): planned work"


def test_planned_holds_use_no_room_that_faults_need():
    assert drained(sweep(8, [DOUBLE_BIT] * 2 + [FABRIC_DOWN] * 2, *held([7, 8], PLANNED))) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("earlier", "why"),
    [
        (held([5, 6, 7, 8]), None),
        (held([7, 8], PLANNED), "2 planned drains in the last hour is the limit (50% of limits.drains_per_hour)"),
        (
            held([7, 8], PLANNED, age=7200),
            "2 planned holds in partition gpu is the limit (50% of limits.holds_per_partition)",
        ),
        (
            held([7, 8], "smedic: diag/crashed (fix): level 3: it broke"),
            "2 planned drains in the last hour is the limit (50% of limits.drains_per_hour)",
        ),
    ],
)
def test_planned_work_has_a_budget_of_its_own_which_failed_diagnostics_use_too(earlier, why):
    nodes = cluster(*(node(f"gpu{n}") for n in range(1, 9)), *earlier)
    assert Budget(nodes, Limits(), NOW).why_no_room(node("gpu1"), None) == why


def test_of_holds_that_were_placed_at_once_the_later_ones_pass_the_limit():
    before = cluster(*(node(f"gpu{n}") for n in range(1, 9)), *held([8], HELD_FOR_FABRIC, age=10))
    renewed, new = held([8], HELD_FOR_FABRIC), [*held([3], HELD_FOR_FABRIC, age=2), *held([1], HELD_FOR_FABRIC, age=1)]
    after = replace(cluster(*before.nodes.values(), *renewed, *new), at=NOW)
    assert [bool(overdraft(name, before, after, Limits(), ())) for name in ("gpu3", "gpu1")] == [False, True]


def test_a_hold_that_is_lifted_for_a_network_test_keeps_its_room():
    nodes = [*(node(f"gpu{n}") for n in (1, 2, 3)), *held((4, 5, 6))]
    lent = replace(cluster(*nodes), guarded={"gpu3": Reservation("smedic-gpu3", NOW, NOW + 60, ("gpu3",))})
    case = Case("gpu3", NOW, work=Work("the start of a network test", NOW, NOW + 60, restores=HELD_FOR_ECC))
    background = Background(records={"gpu3": NodeRecord("gpu3", case=case)})
    decision = decide({"gpu1": [DOUBLE_BIT]}, lent, Limits(), lambda check, node: True, NOW, background)
    assert decision.actions["gpu1"].withheld == "limit"
