"""On a large cluster a runner leaves the lock to others while its commands run."""

from itertools import pairwise

import pytest

from driver.cluster import ClusterDriver
from driver.runner import RunnerDriver
from made_up import DOUBLE_BIT
from smedic.history.repairs import Stage
from smedic.remote.detached import CommandState, Reply
from smedic.repair.pace import LARGE_CLUSTER
from smedic.repair.runner import LONGEST_PAUSE


def polls_of_a_reset(size, seconds_to_read, tmp_path):
    """The pauses between the questions about a reset that takes a minute, and the time from its end to the resume."""
    fake = ClusterDriver(size)
    runner, asked, read = RunnerDriver(fake, tmp_path), [], fake.slurm.cluster
    fake.set(name := fake.cluster.names[0], DOUBLE_BIT)
    fake.sweep()
    answer = fake.send

    def slow_read():
        fake.now += seconds_to_read
        return read()

    def send(commands, *, sudo):
        if any(command.verb == "start" for command in commands.values()):
            asked.append(fake.now)
            if fake.now < asked[0] + 60:
                return {host.name: Reply(CommandState.RUNNING) for host in commands}
        return answer(commands, sudo=sudo)

    fake.slurm.cluster, fake.send = slow_read, send
    runner.remediate()
    assert runner.ending(name) == (Stage.DONE, "back in service")
    return [later - earlier for earlier, later in pairwise(asked)], fake.now - asked[-1]


def test_a_running_command_is_asked_about_in_under_a_tenth_of_the_time(tmp_path):
    pauses, _ = polls_of_a_reset(LARGE_CLUSTER, 0.5, tmp_path)
    assert 0.5 * len(pauses) < sum(pauses) / 10


def test_a_slow_controller_stretches_no_pause_beyond_the_longest(tmp_path):
    pauses, _ = polls_of_a_reset(LARGE_CLUSTER, 3, tmp_path)
    assert max(pauses) == pytest.approx(LONGEST_PAUSE + 3 + 1)


def test_answers_that_a_repair_acts_on_do_not_wait(tmp_path):
    _, until_resumed = polls_of_a_reset(LARGE_CLUSTER, 1, tmp_path)
    assert until_resumed < LONGEST_PAUSE


def test_a_small_cluster_is_asked_often(tmp_path):
    pauses, _ = polls_of_a_reset(8, 0.5, tmp_path)
    assert max(pauses[:5]) < 2.5
