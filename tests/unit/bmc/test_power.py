from dataclasses import replace

import pytest

from driver.bmc import LEAK, SETTINGS, identity_of
from made_up import HELD_FOR_ECC, node
from smedic.control import guards
from smedic.control.manual.power import Switching
from smedic.history import database
from smedic.parsers.identity import Identity
from smedic.policy.identity import KnownIdentities
from smedic.policy.switching import Switch
from smedic.remote.bmc import BmcError, PowerState
from smedic.slurm.jobs import Job

LEASED = "smedic: playbook/update (fix) [update by bob until 2099-01-01T00:00:00Z, 07c1d2aa]: planned work"


@pytest.fixture
def bmc(fake):
    """That of gpu01, after a sweep has recorded every node's identity."""
    fake.configure(bmc=SETTINGS)
    for name in fake.slurm.nodes:
        fake.set(name, identity=identity_of(name))
    fake.sweep()
    return fake.bmcs["gpu01"]


def switching(fake, switch="cycle", *, force=False):
    cluster = fake.slurm.cluster()
    return Switching(Switch(switch), [cluster.nodes["gpu01"]], cluster, fake.context, force)


def outcome(work):
    [result] = work.carry_out()
    return f"{result.status}: {result.message}"


def start_job(fake, id="7"):
    fake.slurm.jobs += (Job(id, id, "RUNNING", None, ("gpu01",)),)
    fake.slurm.nodes["gpu01"] = replace(fake.slurm.nodes["gpu01"], state="MIXED")


def test_a_cycle_holds_and_reserves_the_node_before_the_cut_and_leaves_it_drained(fake, bmc):
    during = []
    bmc.after_command = lambda: during.append([*fake.slurm.holds, *fake.slurm.guards])
    assert outcome(switching(fake)) == "pass: power went off, and is on again"
    assert (bmc.commands, during) == (["off", "on"], [["gpu01", "gpu01"]] * 2)
    assert (fake.slurm.holds, fake.slurm.guards) == ({"gpu01": "power cycle (alice via smedic)"}, {})
    assert fake.events("gpu01") == ["drain alice", "power alice", "power alice"]


def test_foreseeing_changes_nothing(fake, bmc):
    assert [result.message for result in switching(fake).foresee()] == ["power is on; in service"]
    assert (bmc.commands, fake.slurm.writes, fake.events()) == ([], [], [])


@pytest.mark.parametrize(
    ("before", "reason"),
    [
        (node(state="DOWN", reason="Not responding", by="slurm"), 'power off; was "Not responding" (alice via smedic)'),
        (node(state="IDLE+DRAIN", reason=HELD_FOR_ECC), HELD_FOR_ECC),
        (replace(node(state="DOWN", reason=HELD_FOR_ECC), booted=86400), HELD_FOR_ECC),
        (node(state="IDLE+DRAIN", reason="PSU (alice via smedic)"), "PSU (alice via smedic)"),
    ],
)
def test_a_hold_of_slurms_smedics_or_ones_own_needs_no_force_and_keeps_its_words(fake, bmc, before, reason):
    fake.slurm.nodes["gpu01"] = before
    assert outcome(switching(fake, "off")) == "pass: power is now off"
    assert fake.slurm.holds == {"gpu01": reason}
    assert "DRAIN" in fake.slurm.nodes["gpu01"].flags


@pytest.mark.parametrize(
    ("before", "words"),
    [
        (node(state="MIXED"), "a job is on it"),
        (node(state="IDLE+DRAIN", reason="hands inside", by="bob"), 'drained by bob, "hands inside"'),
        (node(state="IDLE+DRAIN", reason=LEASED), "it is reserved for update by bob"),
        (node(state="IDLE+POWERED_DOWN"), "Slurm manages its power"),
    ],
)
def test_a_job_or_someone_elses_claim_takes_force(fake, bmc, before, words):
    fake.slurm.nodes["gpu01"] = before
    assert outcome(switching(fake)).startswith(f"fail: {words}")
    assert (bmc.commands, fake.slurm.writes) == ([], [])
    assert outcome(switching(fake, force=True)).startswith("pass")


def test_a_leak_keeps_the_power_off_and_does_not_keep_it_on(fake, bmc):
    bmc.shown.append(LEAK)
    assert "reports a leak at Cold plate" in outcome(switching(fake))
    assert outcome(switching(fake, "off")).startswith("pass")
    assert "reports a leak" in outcome(switching(fake, "on"))
    assert bmc.commands == ["off"]


@pytest.mark.parametrize("force", [False, True])
def test_a_job_that_lands_just_before_the_drain_is_spared(fake, bmc, force):
    fake.slurm.before_write = lambda name: fake.slurm.jobs or start_job(fake)
    assert outcome(switching(fake, force=force)) == "fail: a job has started there meanwhile"
    assert (bmc.commands, fake.slurm.holds, fake.slurm.guards) == ([], {}, {})


def test_force_is_only_for_the_jobs_and_the_hold_that_were_shown(fake, bmc):
    start_job(fake)
    work = switching(fake, force=True)
    start_job(fake, "8")
    assert outcome(work) == "fail: a job has started there meanwhile"
    work = switching(fake, force=True)
    fake.slurm.hold("gpu01", "hands inside", "bob")
    assert outcome(work).startswith("fail: its hold has changed")
    assert bmc.commands == []


@pytest.mark.parametrize("switch", Switch)
def test_not_even_force_switches_another_nodes_bmc(fake, bmc, switch):
    bmc.owner = "gpu02"
    assert "is that of gpu02" in outcome(switching(fake, switch, force=True))
    assert (bmc.commands, fake.slurm.writes) == ([], [])


def test_a_sites_command_cuts_power_only_with_its_setting(fake, bmc):
    site = {"protocol": "command"}
    fake.configure(bmc=site)
    assert "set bmc.no_identity" in outcome(switching(fake, force=True))
    fake.configure(bmc=site | {"no_identity": True})
    assert outcome(switching(fake)).startswith("pass")


def test_a_command_whose_answer_is_lost_is_not_repeated(fake, bmc):
    def lose_the_answer():
        raise BmcError("the BMC did not answer")

    bmc.after_command = lose_the_answer
    assert outcome(switching(fake)).startswith("pass")
    assert bmc.commands == ["off", "on"]


@pytest.mark.parametrize(
    ("obeys", "commands", "words"),
    [((), ["off"], "the power is not off after 60 s"), (["off"], ["off", "on"], "try `smedic power on gpu01`")],
)
def test_a_state_that_is_not_reached_is_said_and_recorded(fake, bmc, obeys, commands, words):
    bmc.obeys = obeys
    result = outcome(switching(fake))
    assert result.startswith("unknown")
    assert words in result
    assert words in database.events(fake.folder)[-1].text
    assert (bmc.commands, list(fake.slurm.holds)) == (commands, ["gpu01"])
    # The order to cut may land late, so sweeps see to it that the power is on.
    bmc.state, bmc.obeys = PowerState.OFF, {"on"}
    fake.sweep()
    guards.tend(fake.transaction())
    assert (bmc.state, fake.slurm.guards) == ("on", {})


def test_a_reservation_that_a_killed_cycle_has_left_does_not_keep_the_node_off(fake, bmc):
    outcome(switching(fake, "off"))
    fake.slurm.create_guard("gpu01", 600)
    assert outcome(switching(fake, "on")) == "pass: power is now on"


UUID = "00112233-4455-6677-8899-aabbccddeeff"


@pytest.mark.parametrize(
    ("reported", "of_the_bmc", "why"),
    [
        ((UUID, ""), (UUID.upper(), "X1"), None),
        ((UUID, ""), ("33 22 11 00 55 44 77 66 88 99 aa bb cc dd ee ff", ""), None),
        ((UUID, ""), ("ffeeddccbbaa99887766554433221100", ""), None),
        ((UUID, "tag1"), ("1" * 31 + "2", "CN77", "TAG1"), None),
        ((UUID, "A1"), ("1" * 31 + "2", "A2"), "but the node has reported"),
        ((UUID, ""), ("", "A2"), "cannot be compared"),
        (("0" * 32, "To Be Filled By O.E.M."), ("0" * 32, "To Be Filled By O.E.M."), "never reported"),
        (("", "TWIN"), ("", "TWIN"), "other nodes also report"),
        ((UUID, "TWIN"), ("2" * 31 + "1", "TWIN"), "is that of gpu02"),
    ],
)
def test_only_a_value_of_the_node_alone_proves_a_bmc(reported, of_the_bmc, why):
    identities = KnownIdentities({}, {"gpu01": Identity.of(*reported), "gpu02": Identity.of("2" * 31 + "1", "TWIN")})
    answer = identities.why_unproven("gpu01", Identity.of(*of_the_bmc))
    assert why in answer if why else answer is None
