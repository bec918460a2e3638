"""When sweeps ask a BMC, and what they make of it from one reading to the next."""

from dataclasses import replace

import pytest

from driver.bmc import LEAK, SETTINGS, identity_of, identity_text
from driver.cluster import CRON
from made_up import DAY, HOUR
from smedic.collect.catalogue.selection import Selection
from smedic.parsers.bmc import BmcEvent, Part, Sensor, Severity
from smedic.parsers.identity import Identity
from smedic.remote.bmc import BmcError, LoginError
from smedic.remote.transport import Host, Problem
from smedic.sweep import sweep

DIMM = BmcEvent("1", 0, "Memory A1: Uncorrectable ECC", Part.MEMORY, Severity.CRITICAL)
HOT = Sensor("CPU1", Part.HEAT, Severity.CRITICAL, "99 degrees C")


@pytest.fixture
def bmc(probed):
    probed.configure(default_checks=["bmc"], bmc=SETTINGS)
    probed.booted = probed.now - DAY
    for name in probed.slurm.nodes:
        probed.outputs[name][Identity] = identity_text(name)
    return probed.bmcs["gpu01"]


def test_between_readings_a_sweep_repeats_the_last(probed, bmc):
    bmc.shown.append(Sensor("PSU2", Part.SUPPLY, Severity.CRITICAL, ""))
    assert [probed.look() for _ in range(5)] == [["warn power-supply"]] * 5
    assert (bmc.readings, probed.slurm.holds) == (1, {})
    bmc.shown.pop()
    assert (probed.look(after=HOUR), bmc.readings) == (["pass ok"], 2)
    assert probed.transaction().record("gpu01").identity == identity_of("gpu01")


def test_a_node_that_goes_silent_has_its_bmc_asked_at_once_but_not_in_every_sweep(probed, bmc):
    probed.look()
    bmc.log.append(DIMM)
    probed.collect = lambda wanted, done, **_: [done(host.name, Problem("timeout", "no answer")) for host in wanted]
    for _ in range(4):
        probed.now += 300
        sweep(probed.context, [Host("gpu01", "gpu01")], probed.slurm.cluster(), Selection(probed.settings), CRON, tuple)
    assert probed.slurm.holds["gpu01"].startswith("smedic: bmc/memory-error (replace): the BMC has logged")
    assert bmc.readings == 3  # A reading that fails is followed by another.


def test_a_boot_has_the_bmc_asked_at_once(probed, bmc):
    probed.look()
    probed.booted = probed.now + 100
    probed.look()
    assert bmc.readings == 2


def test_a_fatal_event_of_unknown_age_only_warns_also_after_the_log_was_empty_for_a_while(probed, bmc):
    bmc.log = [DIMM]
    assert probed.look() == ["warn old-event"]
    bmc.log = []
    assert probed.look(after=HOUR) == ["pass ok"]
    bmc.log = [DIMM]
    assert probed.look(after=HOUR) == ["pass ok"]


@pytest.mark.parametrize(("apart", "found"), [(30 * DAY, "warn old-event"), (60, "fail memory-error replace")])
def test_a_log_that_was_empty_at_first_is_new_only_if_it_can_have_grown_since(probed, bmc, apart, found):
    assert probed.look() == ["pass ok"]
    bmc.log = [replace(DIMM, at=DAY), BmcEvent("2", DAY + apart, "System Boot Event", Part.OTHER, Severity.OK)]
    assert probed.look(after=HOUR) == [found]


def test_a_fatal_event_in_a_log_that_was_long_empty_is_new_whatever_the_dates_beside_it(probed, bmc):
    assert [probed.look(after=HOUR) for _ in range(3)] == [["pass ok"]] * 3
    bmc.log = [BmcEvent("2", DAY, "System Boot Event", Part.OTHER, Severity.OK), replace(DIMM, at=probed.now)]
    assert probed.look(after=HOUR) == ["fail memory-error replace"]


@pytest.mark.parametrize(
    ("empty_readings", "age", "found"),
    [
        (1, 300 * DAY, "warn old-event"),
        (2, 300 * DAY, "warn old-event"),
        (1, 60, "fail memory-error replace"),
        (3, 300 * DAY, "fail memory-error replace"),
    ],
)
def test_the_only_entry_of_a_log_that_was_briefly_empty_is_judged_by_its_date(probed, bmc, empty_readings, age, found):
    assert [probed.look(after=HOUR) for _ in range(empty_readings)] == [["pass ok"]] * empty_readings
    bmc.log = [replace(DIMM, at=probed.now - age)]
    assert probed.look(after=HOUR) == [found]


def test_a_full_log_warns_until_it_is_cleared(probed, bmc):
    bmc.log = [BmcEvent("9", 0, "Event Logging Disabled SEL: Log full", Part.OTHER, Severity.WARNING)]
    probed.look()
    assert probed.look(after=HOUR) == ["warn log-full"]
    bmc.log = []
    assert probed.look(after=HOUR) == ["pass ok"]


def test_a_new_fatal_event_holds_the_node_until_a_person_says_that_it_is_repaired(probed, bmc):
    probed.look()
    bmc.log.append(DIMM)
    assert [probed.look(after=HOUR) for _ in range(3)] == [["fail memory-error replace"]] * 3
    assert not probed.resume()
    assert probed.resume(force=True)
    assert probed.look(after=HOUR) == ["pass ok"]


def test_heat_fails_only_when_the_next_sweep_reads_it_again(probed, bmc):
    bmc.shown.append(HOT)
    assert [probed.look(), probed.look()] == [["warn temperature"], ["fail too-hot fix"]]


def test_a_bmc_that_goes_silent_ends_no_fault(probed, bmc):
    bmc.shown.append(HOT)
    probed.look()
    probed.look()
    bmc.error = BmcError("no answer")
    assert [probed.look() for _ in range(6)][-1] == ["unknown unread"]
    assert list(probed.slurm.holds) == ["gpu01"]


@pytest.mark.parametrize(("error", "next_sweep"), [(BmcError, "warn unread"), (LoginError, "pass ok")])
def test_a_silent_bmc_waits_for_the_interval_and_a_new_password_does_not(probed, bmc, error, next_sweep):
    bmc.error = error("no")
    assert probed.look() == ["warn unread"]
    bmc.error = None
    assert probed.look() == [next_sweep]


def test_another_nodes_leak_does_not_drain_this_one(probed, bmc):
    bmc.owner = "gpu02"
    bmc.shown.append(LEAK)
    assert (probed.look(), probed.slurm.holds) == (["warn unread"], {})
    bmc.owner = "gpu01"
    assert probed.look(after=HOUR) == ["fail leak replace"]


def test_a_node_without_a_bmc_is_skipped(probed, bmc):
    probed.configure(default_checks=["bmc"], bmc=SETTINGS | {"exceptions": [{"nodes": "gpu01", "protocol": "none"}]})
    assert (probed.look(), bmc.readings) == (["skip no-input"], 0)
