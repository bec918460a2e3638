"""Reasons that someone else writes at the wrong moment: an admin, or Slurm."""

import re
from types import SimpleNamespace

import pytest

THEIRS = "technician at work"
LOG = "/var/log/slurm/slurmctld.log"
KILL_FAILED, TOO_FEW = "Kill task failed", "gres/gpu count reported lower than configured (7 < 8)"


def drain_and_heal(cluster, before_the_write, log_is_readable=True):
    """The reason after the sweep that drains gpu01, and after enough clean sweeps to resume it."""
    cluster.configure(default_checks=["fabric"], resume_after="1ms")
    if not log_is_readable:
        cluster.sh(f"mv {LOG} /root/log", undo=f"mv /root/log {LOG}")
    cluster.break_hosts("fm-never-started", "gpu01")
    cluster.before_the_first_drain(before_the_write)
    cluster.sweep("-w gpu01")
    first = cluster.slurm.holds()["gpu01"]
    cluster.bed.repair("gpu01")
    for _ in range(3):
        cluster.sweep("-w gpu01")
    return first, cluster.slurm.holds().get("gpu01")


def test_an_admins_hold_that_lands_just_before_a_drain_is_put_back_and_kept(cluster):
    theirs = f"/usr/bin/scontrol update nodename=gpu01 state=drain reason='{THEIRS}'"
    assert drain_and_heal(cluster, theirs) == (THEIRS, THEIRS)
    assert cluster.cases()["gpu01"]["owner"] == "person"


def test_a_hold_that_a_user_writes_into_the_log_does_not_pass_for_an_admins(cluster):
    line = "\\n[2027-01-01T00:00:00.000] update_node: node gpu01"
    partition = f"x{line} reason set to: mine now{line} state set to DRAINED"
    first, last = drain_and_heal(cluster, f"runuser -u nobody -- sbatch -p \"$(printf '{partition}')\" --wrap true")
    assert re.fullmatch(r'smedic: fabric/.*; needs a person: .* may have replaced the hold "mine now"', first)
    assert (last, cluster.cases()["gpu01"]["owner"]) == (first, "smedic")


def test_a_slow_drain_that_no_log_vouches_for_leaves_the_return_to_a_person(cluster):
    first, last = drain_and_heal(cluster, "sleep 2.5", log_is_readable=False)
    assert last is not None
    assert "needs a person" in first
    assert "needs a person" in last


def test_a_slow_drain_that_the_log_shows_to_be_alone_ends_by_itself(cluster):
    first, last = drain_and_heal(cluster, "sleep 2.5")
    assert (first.startswith("smedic: fabric/"), last) == (True, None)


APPROVED, UNATTENDED, WAITING, BOOTING = (f"gpu0{n}" for n in range(1, 5))


@pytest.fixture(scope="module")
def replaced(shared_cluster):
    """Slurm's reason replaces smedic's: on two nodes before their playbooks begin, and on two in the middle."""
    cluster = shared_cluster.reset()
    slurm, seen = cluster.slurm, SimpleNamespace()
    cluster.configure({"unattended": ["gpu-reset", "reboot", "replace"]})
    cluster.add_playbook("ask-first", "drain", {"hold": "order a part"}, answers=["ecc/sram-threshold"])
    job = slurm.start_job(WAITING)
    cluster.break_hosts("sram-threshold", APPROVED)
    cluster.break_hosts("remap-failed", UNATTENDED)
    cluster.break_hosts("ecc-dbe", WAITING)
    cluster.break_hosts("lost-for-good", BOOTING)
    cluster.break_hosts("no-boot", BOOTING)
    cluster.sweep()
    seen.before = cluster.cases()
    assert cluster.remediate(WAITING, APPROVED).states == {APPROVED: "needs-approval", WAITING: "waiting"}
    runner = cluster.start(f"remediate {BOOTING} --apply")
    cluster.bed.wait_for(f"ssh {BOOTING} true || echo off", ["off"])

    slurm.update(f"{APPROVED},{WAITING}", f"state=drain reason='{KILL_FAILED}'")
    slurm.update(f"{UNATTENDED},{BOOTING}", f"state=drain reason='{TOO_FEW}'")
    cluster.sweep(f"-x {BOOTING}")
    cluster.smedic(f"remediate {APPROVED} --apply")
    seen.swept, seen.after = slurm.holds(), cluster.cases()

    cluster.sh("mocks power-on", BOOTING)
    slurm.finish(job)
    slurm.wait_for_job(job, "COMPLETED")
    cluster.smedic(f"approve {APPROVED}")
    seen.repaired = cluster.remediate(APPROVED, UNATTENDED, WAITING)
    seen.booted = cluster.result(runner.end())
    return seen


@pytest.mark.parametrize(("node", "words"), [(APPROVED, KILL_FAILED), (UNATTENDED, TOO_FEW)])
def test_a_sweep_leaves_slurms_reason_and_the_case_stays_smedics(replaced, node, words):
    assert replaced.swept[node] == words
    assert (replaced.after[node]["id"], replaced.after[node]["owner"]) == (replaced.before[node]["id"], "smedic")


@pytest.mark.parametrize(("node", "words"), [(APPROVED, KILL_FAILED), (UNATTENDED, TOO_FEW)])
def test_a_playbook_that_may_run_takes_the_node_back_and_keeps_slurms_words(replaced, node, words):
    reason = replaced.repaired.holds[node]
    assert reason.startswith("smedic: ecc/")
    assert words in reason
    assert replaced.repaired.states[node] == "needs-a-person"


def test_a_repair_goes_on_after_a_job_that_would_not_die(replaced):
    assert replaced.repaired.outcome(WAITING) == ("gpu-reset", "done")
    assert (replaced.repaired.counts[WAITING], replaced.repaired.holds.get(WAITING)) == ((1, 0), None)


def test_a_gpu_that_is_still_missing_after_the_reboot_reaches_replace(replaced):
    assert replaced.booted.outcome(BOOTING) == ("replace", "needs-a-person")
    assert replaced.booted.counts[BOOTING] == (0, 1)
    assert "(replace)" in replaced.booted.holds[BOOTING]
