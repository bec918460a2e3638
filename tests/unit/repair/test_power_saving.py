"""Slurm's power saving ends no hold and cuts no work short."""

import math
from dataclasses import replace

import pytest

from driver.cluster import CHECKS, seen
from made_up import DAY, DOUBLE_BIT, FABRIC_DOWN, HOUR, MINUTE, node
from sim.timeline import Killed
from smedic.control import power_saving
from smedic.history.repairs import Stage
from smedic.model.findings import skip
from smedic.model.results import Withheld
from smedic.policy.diag import DiagOptions, why_not_test
from smedic.policy.power import time_left
from smedic.repair import runs
from smedic.repair.step_context import Send
from smedic.setup.doctor import diagnose_power
from smedic.slurm.client import SlurmError
from smedic.slurm.cluster import Cluster
from smedic.slurm.config import parse_config
from smedic.slurm.nodes import parse_nodes
from smedic.slurm.power_saving import PowerSaving, parse_suspend_times, power_saving_in, terminates_drained

OLD = PowerSaving(10 * MINUTE, lifts_holds=True, epoch="boot 1")
NEW = replace(OLD, can_exclude=True)
UPDATE = "summary: s\nsteps: [drain, wait, run: {command: update, deadline: 2h}, resume]"


def configured(partitions="", **keys):
    lines = {"SLURM_VERSION": "24.11.5", "SuspendTime": "600 sec"} | keys
    config = parse_config("".join(f"{key:<24}= {value}\n" for key, value in lines.items()))
    return power_saving_in(config, parse_suspend_times(partitions), replaces_drained=False)


def partitions(**times):
    return "".join(f"PartitionName={name}\n   ResumeTimeout=GLOBAL SuspendTime={t}\n\n" for name, t in times.items())


@pytest.mark.parametrize(
    ("power", "left"),
    [
        (configured(), 500),
        (configured(SuspendTime="INFINITE"), math.inf),
        (configured(partitions(gpu=4000, all="GLOBAL"), SuspendTime="INFINITE"), 3900),
        (configured(partitions(gpu=200, all=300, other=9000)), 200),
        (configured(partitions(gpu=200, all="INFINITE")), math.inf),
        (configured(SuspendExcNodes="cpu1,gpu[01,03]"), math.inf),
        (configured(SuspendExcNodes="ALL"), math.inf),
        (configured(SuspendExcNodes="gpu[01-04]:2"), 500),
        (configured(SuspendExcNodes="gpu01,gpu[02-04]:2"), 500),
        (configured(SuspendExcNodes="gpu[02-04]:2,gpu01"), math.inf),
        (configured(SuspendExcParts="debug,all"), math.inf),
        (configured(SuspendExcStates="down,dra"), math.inf),
        (configured(SuspendExcStates="DOWN,CLOUD,DRAINED"), 500),
    ],
)
def test_the_time_left_to_a_drained_node_follows_slurms_settings(power, left):
    drained = replace(node(state="IDLE+DRAIN", partitions=("gpu", "all")), last_busy=900)
    assert time_left(drained, Cluster({"gpu01": drained}, at=1000, power=power)) == left


@pytest.mark.parametrize(
    ("power", "own", "seconds"),
    [
        (configured(SuspendTime="INFINITE"), "120", 120),
        (configured(partitions(gpu=4000)), "120", 120),
        (configured(), "INFINITE", math.inf),
        (PowerSaving(), "120", math.inf),
    ],
)
def test_from_26_05_on_a_node_has_a_suspend_time_of_its_own(power, own, seconds):
    times = f"LastBusyTime=2027-01-15T08:00:00 ResumeAfterTime=None SuspendTime={own}"
    nodes = parse_nodes(f"NodeName=gpu01\n   State=IDLE+DRAIN\n   Partitions=gpu \n   {times}\n")
    assert power.suspend_time_of(nodes["gpu01"]) == seconds


@pytest.mark.parametrize(
    ("text", "terminates"),
    [
        ("[clustermgtd]\nregion = us-east-1\n", True),
        ("[clustermgtd]\nterminate_drain_nodes = False\n", False),
        ("[clustermgtd]\n# terminate_drain_nodes = False\n", True),
        ("terminate_drain_nodes = False\n", True),
    ],
)
def test_parallelcluster_terminates_drained_nodes_unless_told_not_to(text, terminates):
    assert terminates_drained(text) is terminates


def tend(fake):
    power_saving.tend(fake.transaction())
    return fake.slurm.power.excluded_nodes


def hold_gpu01(fake, power, fault=DOUBLE_BIT):
    fake.slurm.power = power
    fake.set("gpu01", fault)
    fake.sweep()


@pytest.mark.parametrize("sites", [(), ("gpu05",), ("gpu[01-04]:2",), ("gpu01", "gpu[03-05]:2")])
def test_a_held_node_is_excluded_until_it_returns_and_the_sites_entries_stay(fake, sites):
    hold_gpu01(fake, replace(NEW, excluded_nodes=sites))
    fake.slurm.hold("gpu02", "an admin's own")
    assert tend(fake) == (*sites, "gpu01")
    fake.slurm.hold("gpu01", None)
    assert tend(fake) == sites


@pytest.mark.parametrize(
    "power",
    [
        OLD,
        replace(NEW, suspend_time=365 * DAY),
        replace(NEW, excluded_states=("DRAIN",)),
        replace(NEW, excluded_nodes=("gpu01",)),
    ],
)
def test_nothing_is_changed_where_it_is_needless_or_impossible(fake, power):
    hold_gpu01(fake, power)
    tend(fake)
    fake.slurm.hold("gpu01", None)
    tend(fake)
    assert fake.slurm.power == power


@pytest.mark.parametrize("sites", [(), ("gpu01",)])
def test_after_a_reconfigure_the_node_is_listed_and_only_smedics_entry_goes(fake, sites):
    hold_gpu01(fake, NEW)
    tend(fake)
    fake.slurm.power = replace(NEW, excluded_nodes=sites, epoch="boot 2")
    assert tend(fake) == ("gpu01",)
    fake.slurm.hold("gpu01", None)
    assert tend(fake) == sites


def test_an_entry_that_slurm_keeps_through_a_reconfigure_is_still_given_back(fake):
    hold_gpu01(fake, NEW)
    tend(fake)
    fake.slurm.power = replace(fake.slurm.power, epoch="boot 2", keeps_exclusions=True)
    fake.slurm.hold("gpu01", None)
    assert tend(fake) == ()


def test_an_entry_is_given_back_although_smedic_was_killed_as_it_made_it(fake, monkeypatch):
    update = fake.slurm.update_exclusions

    def update_and_die(*arguments):
        update(*arguments)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(fake.slurm, "update_exclusions", update_and_die)
        hold_gpu01(fake, NEW)
        tend(fake)
    assert fake.slurm.power.excluded_nodes == ("gpu01",)
    fake.slurm.hold("gpu01", None)
    assert tend(fake) == ()


def test_a_node_is_excluded_when_its_command_starts_and_no_longer_when_the_playbook_ends(fake, runner, monkeypatch):
    fake.slurm.power, answer, listed = NEW, runner._answer, []

    def watch(name, request):
        if isinstance(request, Send) and request.command.verb == "start":
            listed.append(fake.slurm.power.excluded_nodes)
        return answer(name, request)

    monkeypatch.setattr(runner, "_answer", watch)
    runner.write("update", UPDATE)
    runner.run("update")
    assert (runner.ending()[0], listed, fake.slurm.power) == (Stage.DONE, [("gpu01",)], NEW)


def test_no_command_starts_while_slurm_refuses_the_exclusion(fake, runner, monkeypatch):
    def refuse(*arguments):
        raise SlurmError("scontrol failed: Access/permission denied")

    fake.slurm.power = NEW
    monkeypatch.setattr(fake.slurm, "update_exclusions", refuse)
    runner.write("update", UPDATE)
    runner.run("update")
    stage, note = runner.ending()
    assert (stage, "power saving could not be kept off it" in note, runner.disturbed) == (Stage.WAITING, True, [])


@pytest.mark.parametrize(
    ("power", "changes", "why"),
    [
        (OLD, {}, "SuspendTime=600 may power it down in 10m"),
        (replace(OLD, suspend_time=8 * HOUR), {"idle_for": 7 * HOUR}, "SuspendTime=28800 may power it down in 1h00m"),
        (replace(OLD, suspend_time=8 * HOUR), {"idle_for": HOUR}, None),
        (replace(OLD, excluded_nodes=("gpu01",)), {}, None),
        (NEW, {}, None),
        (NEW, {"flags": {"POWER_DOWN"}}, "Slurm is to power it down"),
        (replace(NEW, replaces_drained=True), {}, "ParallelCluster would terminate its instance"),
    ],
)
def test_playbooks_and_diag_leave_out_a_node_that_could_lose_power(fake, runner, power, changes, why):
    last_busy, flags = fake.now - changes.get("idle_for", 0), frozenset(changes.get("flags", ()))
    gpu01 = fake.slurm.nodes["gpu01"] = replace(fake.slurm.nodes["gpu01"], last_busy=last_busy, flags=flags)
    fake.slurm.power = power
    runner.write("update", UPDATE)
    [entry], transaction = runner.plan("update")[1], fake.transaction()
    finding = why_not_test(gpu01, transaction.cluster, transaction.background, DiagOptions(3, "alice"))
    if why:
        assert (entry.stage, entry.note[: len(why)], finding.message[: len(why)]) == (Stage.SKIPPED, why, why)
    else:
        assert (entry.stage, finding) == (Stage.QUEUED, None)


def test_remediate_leaves_it_out_too(fake, runner):
    hold_gpu01(fake, OLD)
    runner.remediate()
    assert ("SuspendTime=600" in runner.outlook()["gpu01"].note, runner.disturbed) == (True, [])


def test_time_that_has_run_out_while_a_playbook_waited_stops_it_before_it_disturbs_the_node(fake, runner):
    fake.slurm.power = replace(OLD, suspend_time=8 * HOUR)
    fake.slurm.nodes["gpu01"] = replace(fake.slurm.nodes["gpu01"], last_busy=fake.now)
    runner.write("update", UPDATE.replace("wait,", "wait, approve,"))
    runner.run("update")
    fake.now += 7 * HOUR
    runs.approve(fake.context, runner.library, ["gpu01"], "alice")
    runner.remediate()
    stage, note = runner.ending()
    assert (stage, "SuspendTime=28800" in note, runner.disturbed) == (Stage.PERSON, True, [])


def power_down(fake, state="IDLE+POWERED_DOWN"):
    """As with idle_on_node_suspend."""
    fake.slurm.nodes["gpu01"] = node("gpu01", state)
    fake.faults["gpu01"] = seen(*(skip("off", "powered down").of(check) for check in CHECKS))
    return fake.sweep()["gpu01"].action


@pytest.mark.parametrize("fault", [DOUBLE_BIT, FABRIC_DOWN])
def test_a_hold_that_power_saving_has_lifted_is_placed_again(fake, fault):
    hold_gpu01(fake, OLD, fault)
    reason = fake.slurm.holds["gpu01"]
    assert power_down(fake).why == f"it was powered down with {fault.label} still open"
    assert fake.slurm.holds == {"gpu01": reason}


@pytest.mark.parametrize("fault", [DOUBLE_BIT, FABRIC_DOWN])
def test_a_job_that_got_there_first_is_not_ended_and_the_drain_shows_as_withheld(fake, fault):
    hold_gpu01(fake, OLD, fault)
    assert (power_down(fake, "ALLOCATED+POWERED_DOWN").withheld, fake.slurm.holds) == (Withheld.POWER, {})


def test_a_node_whose_instance_parallelcluster_has_terminated_is_not_held_again(fake):
    hold_gpu01(fake, replace(NEW, replaces_drained=True))
    power_down(fake)
    assert fake.slurm.holds == {}


@pytest.mark.parametrize(
    ("power", "status", "words"),
    [
        (PowerSaving(), "pass", "cannot power down a held node"),
        (replace(OLD, suspend_time=365 * DAY), "pass", "cannot power down a held node"),
        (replace(NEW, excluded_states=("DRAIN",)), "pass", "cannot power down a held node"),
        (replace(OLD, excluded_nodes=("gpu01",)), "fail", "gpu[02-08]: SuspendTime=600"),
        (NEW, "fail", "idle_on_node_suspend"),
        (replace(NEW, lifts_holds=False, excluded_states=("DOWN",)), "fail", "set SuspendExcStates=DOWN,DRAIN"),
        (PowerSaving(replaces_drained=True), "warn", "terminate_drain_nodes = False"),
    ],
)
def test_doctor_names_the_setting(fake, power, status, words):
    fake.slurm.power = power
    [one] = diagnose_power(fake.transaction())
    assert (one.status, words in f"{one.message} {one.mend}") == (status, True)


def test_doctor_says_how_to_wake_a_held_node(fake):
    hold_gpu01(fake, PowerSaving())
    power_down(fake)
    [one] = diagnose_power(fake.transaction())
    assert one.mend == "scontrol update nodename=gpu01 state=power_up"
