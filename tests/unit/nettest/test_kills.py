"""A network test that is killed before and after each of its writes to Slurm."""

import shutil
from itertools import count

import pytest

from driver.cluster import ClusterDriver
from driver.network import nettest, with_network
from driver.runner import RunnerDriver
from made_up import HELD_FOR_ECC
from sim.timeline import Killed
from smedic.control import guards
from smedic.policy.nettest import RESERVED_FOR
from smedic.slurm.reservations import new_nettest_name

HOLDS = {"gpu01": "PSU swap (alice via smedic)", "gpu02": HELD_FOR_ECC}


@pytest.mark.parametrize("cleaner_dies", [False, True], ids=["smedic alone", "the head node"])
def test_no_kill_loses_a_hold_or_a_culprit_or_leaves_a_reservation(cleaner_dies, tmp_path):
    lifted = 0
    for moment in count():
        fake = ClusterDriver(5)
        shutil.rmtree(fake.folder, ignore_errors=True)
        slurm = with_network(fake)
        RunnerDriver(fake, tmp_path)
        for name, reason in HOLDS.items():
            slurm.hold(name, reason, by="root")
        slurm.network.alone["gpu03"], slurm.stay_out = 0.5, set(HOLDS)
        slurm.kill_at, fake.timeline.current.takes_its_children = moment, cleaner_dies
        try:
            nettest(fake)
            break
        except Killed:
            fake.timeline.restart()
        if cleaner_dies:
            fake.now += RESERVED_FOR
            lifted += not HOLDS.items() <= slurm.holds.items()
        else:
            assert (HOLDS.items() <= slurm.holds.items(), slurm.guards) == (True, {}), moment
        slurm.assert_all_stay_out()
        left = [one for one in slurm.reservations() if one.is_active and not one.is_a_guard]
        assert (left, slurm.running()) == ([], ()), moment

        guards.tend(fake.transaction())
        fake.sweep()
        is_known = bool(fake.case("gpu03"))
        assert (HOLDS.items() <= slurm.holds.items(), slurm.guards, "gpu03" in slurm.holds) == (True, {}, is_known), (
            moment
        )
    assert (moment > 20, lifted > 0) == (True, cleaner_dies)


def test_a_hold_that_was_put_back_and_then_ended_is_not_put_back_again(fake, slurm):
    def kill(name):
        fake.timeline.current.kill()

    slurm.hold("gpu01", HOLDS["gpu01"])
    slurm.after_write = kill
    with pytest.raises(Killed):
        nettest(fake, "gpu01")
    slurm.after_write = lambda name: None
    fake.timeline.restart()
    slurm.hold("gpu01", None)
    guards.tend(fake.transaction())
    assert (slurm.holds, fake.case()) == ({}, None)


@pytest.mark.parametrize(("ahead", "stays"), [(0, True), (90, True), (3600, False), (40 * 86400, False)])
def test_a_reservation_from_a_clock_that_was_ahead_is_deleted_but_not_a_sites(fake, ahead, stays):
    slurm, fake.leap = with_network(fake), ahead
    slurm.reserve(own := new_nettest_name(), ["gpu01"], "root", RESERVED_FOR)
    slurm.reserve("firmware", ["gpu02"], "root", RESERVED_FOR)
    fake.leap = 0
    guards.tend(fake.transaction())
    assert {one.name for one in slurm.reservations()} == ({own, "firmware"} if stays else {"firmware"})
