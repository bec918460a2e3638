"""Repairs that are cut off: by `kill -9`, by a person, or by a node that stays away."""

import re
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

from bed.layout import Layout
from repair_admin import RepairAdmin

LAYOUT = Layout(8, ("cpu",))
CURABLE, INCURABLE = "gpu01", "gpu02"
TAKEN, RESUMED, PAUSED = "gpu03", "gpu04", "gpu05"
BOOTING = {0: "gpu06", 1: "gpu07", 2: "gpu08"}
"""By the value of ReturnToService under which they come back."""
WITNESS = "cpu01"
KILLED = -signal.SIGKILL
AMONG_KILLERS = "import os; os.environ |= {'RUNNER': str(os.getpid()), 'PATH': '/tmp/killing:' + os.environ['PATH']}"


@pytest.fixture(scope="module")
def cluster(bed):
    cluster = RepairAdmin(bed)
    cluster.configure({"unattended": ["gpu-reset", "reboot", "replace"]}, default_checks=["gpu", "ecc", "dcgm"])
    return cluster


@pytest.fixture(scope="module")
def killed(cluster):
    """Only the diagnostic finds INCURABLE's bad cells, so a step that is left out would release it."""
    kill_runner = "exec python3 -S /tmp/killing/kill_runner.py"
    cluster.write("/tmp/killing/kill_runner.py", Path(__file__).with_name("kill_runner.py").read_text())
    cluster.write("/tmp/killing/ssh", f'#!/bin/sh\n{kill_runner} ssh "$@"\n')
    cluster.write(
        "/tmp/killing/scontrol",
        f'#!/bin/sh\n[ "$1" = update ] || exec /usr/bin/scontrol "$@"\n{kill_runner} scontrol "$@"\n',
    )
    cluster.sh("chmod +x /tmp/killing/*; mkdir /tmp/kills")
    cluster.break_and_drain(**{CURABLE: "ecc-dbe", INCURABLE: "ecc-dbe bad-cells"})
    jobs = {node: cluster.slurm.submit(node) for node in (CURABLE, INCURABLE)}
    remediate = f"remediate {CURABLE} {INCURABLE} --apply --transport ssh --json"
    for _ in range(100):
        run = cluster.smedic(remediate, prelude=AMONG_KILLERS)
        if run.code != KILLED:
            break
    moments = [line.split() for line in cluster.sh("ls /tmp/kills").splitlines()]
    return SimpleNamespace(result=cluster.result(run), jobs=jobs, moments=moments)


def test_the_runner_was_killed_in_every_step_that_does_something(killed):
    def steps(node, playbook):
        return sorted({int(moment[2]) for moment in killed.moments if moment[:2] == [node, playbook]})

    assert steps(CURABLE, "gpu-reset") == [1, 4, 5, 6, 7, 8, 9]
    assert steps(INCURABLE, "reboot") == [4, 5, 6, 7]
    assert [CURABLE, "gpu-reset", "6", "act", "after", "ssh"] in killed.moments
    assert [INCURABLE, "reboot", "5", "act", "after", "ssh"] in killed.moments
    assert [CURABLE, "gpu-reset", "9", "resume", "after", "state=resume"] in killed.moments


def test_in_spite_of_the_kills_a_node_is_reset_once_tested_and_returned(cluster, killed):
    assert cluster.counts(CURABLE) == (1, 0)
    history = "\n".join(cluster.history(CURABLE))
    assert re.search(r"diagnose at level 2: \d+ tests passed\n.*after gpu-reset", history, re.DOTALL)
    assert "stopped" not in history
    cluster.slurm.wait_for_job(killed.jobs[CURABLE], "RUNNING")


def test_in_spite_of_the_kills_a_sick_node_is_reset_and_rebooted_once_and_never_released(cluster, killed):
    assert killed.result.outcome(INCURABLE) == ("replace", "needs-a-person")
    assert killed.result.counts[INCURABLE] == (1, 1)
    assert "needs a person: replace the part. reboot: diagnose at level 2 failed" in killed.result.holds[INCURABLE]
    assert not cluster.has_started(killed.jobs[INCURABLE])


@pytest.fixture(scope="module")
def overtaken(cluster):
    """One node waits for its job, and one is in a diagnostic that would take an hour. One is paused, and then idle."""
    job = cluster.slurm.start_job(f"{TAKEN},{PAUSED}")
    cluster.break_and_drain(**{TAKEN: "ecc-dbe", RESUMED: "ecc-dbe diag-slow", PAUSED: "ecc-dbe"})
    runner = cluster.start(f"remediate {TAKEN} {RESUMED} {PAUSED} --apply")
    cluster.wait_for_diagnostic(RESUMED)
    cluster.slurm.update(TAKEN, "state=drain reason='mine now'")
    assert cluster.smedic(f"pause {PAUSED} --for 1h --reason 'looking at it'").code == 0
    cluster.slurm.finish(job)
    cluster.slurm.wait_for_job(job, "COMPLETED")
    beside = cluster.remediate(RESUMED, PAUSED)
    cluster.slurm.update(RESUMED, "state=resume")
    return SimpleNamespace(result=cluster.result(runner.end()), beside=beside)


def test_a_node_that_a_person_takes_over_is_not_reset(overtaken):
    assert overtaken.result.outcome(TAKEN) == ("gpu-reset", "stopped")
    assert (overtaken.result.holds[TAKEN], overtaken.result.counts[TAKEN]) == ("mine now", (0, 0))
    assert overtaken.result.run.code == 3


def test_a_resume_by_a_person_ends_the_run_and_its_diagnostic(cluster, overtaken):
    assert overtaken.result.outcome(RESUMED) == ("gpu-reset", "stopped")
    assert overtaken.result.message(RESUMED) == "its hold has been lifted"
    assert (RESUMED in overtaken.result.holds, overtaken.result.counts[RESUMED]) == (False, (1, 0))
    cluster.wait_for_diagnostic(RESUMED, "no")


def test_a_pause_holds_a_repair_back(overtaken):
    assert overtaken.result.outcome(PAUSED) == ("gpu-reset", "waiting")
    assert "looking at it" in overtaken.result.message(PAUSED)
    assert overtaken.result.counts[PAUSED] == (0, 0)


def test_a_second_call_leaves_a_repair_to_the_first(overtaken):
    assert overtaken.beside.outcome(RESUMED) == ("gpu-reset", "running")
    assert overtaken.beside.run.stderr == ""


@pytest.fixture(scope="module")
def booted(cluster):
    """The nodes stay off until Slurm has set them DOWN, and come back while smedic is dead."""
    bed, slurm, nodes = cluster.bed, cluster.slurm, ",".join(BOOTING.values())
    cluster.break_and_drain(**dict.fromkeys(BOOTING.values(), "gpu-lost no-boot"))
    jobs = {node: slurm.submit(node) for node in BOOTING.values()}
    runner = cluster.start(f"remediate {nodes} --apply")
    for node in BOOTING.values():
        bed.wait_for(f"ssh {node} true || echo off", ["off"])
    runner.signal("KILL")
    try:
        bed.configure_slurm(ResumeTimeout=1, SlurmdTimeout=3)
        bed.wait_for(f"scontrol show node {nodes} | grep -c ' State=DOWN'", ["3"])
        started = {}
        for value, node in BOOTING.items():
            bed.configure_slurm(ReturnToService=value, SlurmdTimeout=300)
            cluster.sh("mocks power-on", node)
            bed.wait_for(f"scontrol show node {node} | grep ' State=' | grep -vc NOT_RESPONDING", ["1"])
            # Once a later job has run, the scheduler has looked at this node's too.
            if WITNESS in slurm.holds():
                slurm.update(WITNESS, "state=resume")
            cluster.sh("srun --partition=cpu true")
            started[value] = cluster.has_started(jobs[node])
    finally:
        bed.configure_slurm(ReturnToService=1, ResumeTimeout=60, SlurmdTimeout=300)
    return SimpleNamespace(jobs=jobs, started=started, result=cluster.remediate(nodes))


@pytest.mark.parametrize("return_to_service", BOOTING)
def test_no_job_lands_between_a_slow_boot_and_the_checks(cluster, booted, return_to_service):
    node = BOOTING[return_to_service]
    assert not booted.started[return_to_service]
    assert booted.result.outcome(node) == ("reboot", "done"), booted.result.message(node)
    assert booted.result.counts[node] == (0, 1)
    cluster.slurm.wait_for_job(booted.jobs[node], "RUNNING")
