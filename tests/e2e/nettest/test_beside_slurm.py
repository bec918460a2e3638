"""How a network test takes its nodes from Slurm and gives them back."""

import shlex

import pytest

from admin import Run
from bed.layout import Layout

LAYOUT = Layout(4, accounting=True)
HOLD = 'PSU "2" isn\'t seated; $(see) the ticket'
KILL = """
import os, signal, time
from smedic.slurm.client import Slurm
real = Slurm.{method}
def then_die(self, *arguments):
    result = real(self, *arguments)
    if {condition}:
        time.sleep({delay})
        os.killpg(0, signal.SIGKILL)
    return result
Slurm.{method} = then_die
"""


@pytest.fixture(autouse=True)
def installed(admin, slurm):
    admin.settings("nettest: {dir: /opt/nettests, mpi: pmi2, timeout: 60s}\ndefault_checks: [gpu, clock]\n")


def wait_until_nothing_is_left(admin):
    left = "squeue -h -n smedic-nettest; scontrol show res | grep smedic; pgrep -x 'srun|salloc'; true"
    admin.bed.wait_for(left, [], seconds=40)
    assert [admin.run("pgrep -f '[_]perf |[i]b_write_bw'", node).stdout for node in ("gpu01", "gpu02")] == ["", ""]


def test_a_slow_node_is_held_until_it_passes_and_the_tests_count_as_no_jobs(admin, slurm):
    admin.break_hosts("net-slow", "gpu01")
    assert admin.smedic("nettest -p gpu --json").statuses["gpu01"] == "fail"
    admin.sh("mocks repair", "gpu01")
    assert "it has not passed a network test" in admin.smedic("resume gpu01").stdout
    assert "smedic nettest gpu01" in admin.smedic("node gpu01").stdout

    run = admin.smedic("nettest gpu01 --json", user="admin")

    assert (run.code, run.statuses, slurm.holds(), slurm.reservations()) == (0, {"gpu01": "pass"}, {}, [])
    assert [test["status"] for test in admin.smedic("node gpu01 --json").json["network_tests"]] == ["fail", "pass"]
    admin.run("srun -w gpu02 -J smedic-nettest --comment=smedic-nettest false", user="researcher")
    admin.bed.wait_for("sacct -anX --name=smedic-nettest --format=End | grep -c T", ["3"])
    assert "from 1 job since" in admin.smedic("lemons").stdout


def test_a_kill_in_any_phase_leaves_the_hold_and_nothing_else_while_a_job_waits_for_the_node(admin, slurm):
    slurm.update("gpu01", f"state=drain reason={shlex.quote(HOLD)}")
    job = slurm.submit("gpu01")
    admin.break_hosts("pairs-last", "gpu01")
    for method, condition, delay in [
        ("reserve", True, 0),
        ("mark_as_nettest", True, 0),
        ("undrain", True, 0),
        ("running", "any(job.is_nettest and job.state == 'RUNNING' for job in result)", 0),
        ("start_step", "'-T' in arguments[2]", 0),
        ("start_step", "len(arguments[1]) == 2", 1),
    ]:
        prelude = KILL.format(method=method, condition=condition, delay=delay)
        assert admin.smedic("nettest gpu[01-02] -x gpu[03-04] --force", prelude=prelude).code == -9, method
        wait_until_nothing_is_left(admin)
        assert (slurm.holds(), slurm.job_state(job)) == ({"gpu01": HOLD}, "PENDING"), method

    admin.sh("mocks repair", "gpu01")
    assert admin.smedic("nettest gpu01 --json").statuses == {"gpu01": "skip"}
    assert admin.smedic("nettest gpu01 -x gpu[03-04] --force --json").statuses == {"gpu01": "pass"}
    assert (slurm.holds(), slurm.job_state(job), slurm.reservations()) == ({"gpu01": HOLD}, "PENDING", [])


def test_a_kill_before_the_verdict_drains_nothing_and_one_after_it_keeps_the_hold(admin, slurm):
    admin.break_hosts("gpu-slow", "gpu02")
    prelude = KILL.format(method="start_step", condition="'/opt/nettests/nvbandwidth' in arguments[2]", delay=0)
    assert admin.smedic("nettest gpu[01-02]", prelude=prelude).code == -9
    wait_until_nothing_is_left(admin)
    assert slurm.holds() == {}

    prelude = KILL.format(method="drain", condition=True, delay=0)
    assert admin.smedic("nettest gpu[01-02]", prelude=prelude).code == -9
    wait_until_nothing_is_left(admin)
    assert slurm.holds()["gpu02"].startswith("smedic: nettest/slow (fix): ")
    assert "it has not passed a network test" in admin.smedic("node gpu02").stdout


def test_wait_takes_a_busy_node_before_the_next_job_does(admin, slurm):
    first, second = slurm.start_job("gpu01"), slurm.submit("gpu01")
    admin.break_hosts("pairs-last", "gpu01")
    waiting = admin.bed.forks().start(["nettest", "gpu[01-02]", "--wait", "--json"])
    admin.bed.wait_for("scontrol show res | grep -c ^ReservationName=smedic-nettest", ["1"])

    slurm.finish(first)
    admin.bed.wait_for("squeue -h -n smedic-nettest -o %T", ["RUNNING"])
    assert (slurm.job_state(first), slurm.job_state(second)) == ("COMPLETED", "PENDING")
    assert "Reserved for a network test" in admin.smedic("status").stdout
    assert admin.smedic("impact gpu01 --json").json["running"] == []
    admin.sh("mocks repair", "gpu01")

    run = Run(*waiting.result())
    assert (run.code, slurm.reservations()) == (0, [])
    assert "gpu01 reserved, and busy" in run.stderr
    slurm.wait_for_job(second, "RUNNING")


def test_return_to_service_keeps_a_node_whose_new_cable_does_not_work(admin, slurm):
    admin.smedic("drain gpu01 --reason 'cable swap'")
    admin.break_hosts("net-errors", "gpu01")
    command = "playbook run return-to-service gpu01 --set ticket=7 --set level=2 --yes"

    assert admin.smedic(command).code == 2
    assert slurm.holds()["gpu01"].startswith("smedic: nettest/error (fix): ")

    admin.sh("mocks repair", "gpu01")
    assert (admin.smedic(command).code, slurm.holds(), slurm.reservations()) == (0, {}, [])


def test_due_tests_each_node_once(admin, slurm):
    runs = [admin.smedic("nettest gpu[01-02] -x gpu[03-04] --due 7d --json") for _ in range(2)]
    assert [(run.code, list(run.nodes), run.stderr) for run in runs] == [(0, ["gpu01", "gpu02"], ""), (0, [], "")]
