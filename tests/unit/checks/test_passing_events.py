"""What can come and go fails only once it has been read twice, or has had time to settle."""

import pytest

from printed.links import DOWN, NDR, counting, nvlink, sysfs, up
from printed.smi import HOPPER, report
from smedic.api import NvidiaSmi, NvLinks, Ports
from smedic.model.probes import PROBES

OK = ["pass ok"]
REASON = "clocks_event_reasons/clocks_event_reason_"
COOL = HOPPER | {f"{REASON}hw_slowdown": "Not Active"}
HOT, BRAKED = (COOL | {f"{REASON}{why}": "Active"} for why in ("hw_thermal_slowdown", "hw_power_brake_slowdown"))
NO_DRIVER = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\n"


def in_turn(*texts):
    return iter(texts).__next__


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (report(HOT), report(HOT), "fail overheated fix gpu0"),
        (report(BRAKED), report(BRAKED), "fail power-brake fix gpu0"),
        (report(HOT), report(COOL), "warn passing gpu0"),
        (report(BRAKED), report(COOL), "warn passing gpu0"),
        (report(HOT, COOL), report(COOL, HOT), "warn passing gpu0"),
        (report(HOT), "rubbish", "unknown passing gpu0"),
    ],
    ids=["heat lasts", "brake lasts", "heat passes", "brake passes", "another GPU", "no second reading"],
)
def test_heat_and_the_brake_are_read_twice_in_one_sweep(probed, first, second, expected):
    probed.watch("thermal")
    assert probed.look({NvidiaSmi: in_turn(first, second)}) == [expected]
    assert bool(probed.slurm.holds) == expected.startswith("fail")


@pytest.mark.parametrize("moment", [sysfs(NDR, DOWN), sysfs()], ids=["down", "gone"])
def test_a_port_that_is_away_for_a_moment_warns_and_is_still_expected(probed, moment):
    probed.watch("ib")
    probed.look()
    assert probed.look({Ports: in_turn(moment, sysfs(NDR, NDR))}) == ["warn passing"]
    assert probed.look({Ports: sysfs(NDR, DOWN)}) == ["fail down fix"]


@pytest.mark.parametrize(
    ("check", "outputs", "young", "settled"),
    [
        ("nvlink", {NvLinks: nvlink(up(16, 2), up(18))}, "unknown settling gpu0", "fail inactive reset gpu0"),
        ("gpu", {NvidiaSmi: NO_DRIVER}, "unknown settling", "fail driver-not-loaded reboot"),
        ("ib", {Ports: sysfs(NDR, DOWN)}, "unknown settling", "fail down fix"),
        ("ib", {Ports: sysfs(NDR)}, "unknown settling", "fail missing reboot"),
    ],
)
def test_a_node_that_has_just_booted_gets_time(probed, check, outputs, young, settled):
    probed.watch(check, **({"count": 2} if check == "gpu" else {}))
    probed.look()
    probed.booted = probed.now
    assert (probed.look(outputs, after=590), probed.slurm.holds) == ([young], {})
    assert (probed.look(after=20), list(probed.slurm.holds)) == ([settled], ["gpu01"])


def test_a_fault_that_cannot_settle_fails_at_once(probed):
    probed.watch("ecc")
    probed.booted = probed.now
    broken = report(HOPPER | {"remapped_rows/remapped_row_failure": "Yes"})
    assert probed.look({NvidiaSmi: broken}, after=30) == ["fail remap-failed replace gpu0"]


def test_flaps_count_only_once_the_fabric_has_settled(probed):
    probed.watch("ib")
    probed.booted = probed.now
    found = [probed.look({Ports: sysfs(counting(link_downed=total))}, after=250) for total in (0, 5, 9, 12)]
    assert found == [OK, OK, OK, ["fail flapping fix"]]


@pytest.mark.parametrize(("seconds", "holds"), [(80, []), (100, ["gpu01"])])
def test_a_slow_driver_hangs_only_if_it_misses_a_longer_deadline_too(probed, seconds, holds):
    probed.watch("gpu", count=2)
    probed.seconds[PROBES[NvidiaSmi]] = seconds
    found = [probed.look(only=["gpu01"]) for _ in range(4)]
    assert (found[0], list(probed.slurm.holds)) == (["unknown timeout"] if holds else OK, holds)


def test_a_slow_driver_passes_again_once_it_no_longer_hangs(probed):
    probed.watch("gpu", count=2)
    probed.seconds[PROBES[NvidiaSmi]] = 1000
    assert "fail hung reboot" in [probed.look(only=["gpu01"]) for _ in range(3)][-1]
    probed.seconds[PROBES[NvidiaSmi]] = 40
    assert probed.resume(force=True)
    assert probed.look(only=["gpu01"]) == OK


@pytest.mark.parametrize(("mode", "unknowns"), [("Enabled", 2), ("Disabled", 0)])
def test_in_persistence_mode_a_sweep_waits_longer_only_before_it_would_fail_the_tool(probed, mode, unknowns):
    probed.watch("ecc")
    probed.look({NvidiaSmi: report(HOPPER | {"persistence_mode": mode})})
    probed.seconds[PROBES[NvidiaSmi]] = 40
    found = [probed.look(only=["gpu01"]) for _ in range(3)]
    assert found == [["unknown timeout"]] * unknowns + [OK] * (3 - unknowns)
