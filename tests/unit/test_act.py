"""Slurm changes, or fails, between the decision, the write and the read that follows."""

import time
from functools import partial

import pytest

from made_up import DOUBLE_BIT, HELD_FOR_ECC, cluster, node
from smedic.act import carry_out
from smedic.core.results import Action, Kind
from smedic.policy.decide import objection
from smedic.slurm.client import SlurmError
from smedic.slurm.jobs import Job

IDLE, DRAINED = node(), node(state="IDLE+DRAIN", reason=HELD_FOR_ECC)
SILENCE = SlurmError("no answer")


class ScriptedSlurm:
    def __init__(self, *reads, complaint=None):
        self.reads, self.complaint, self.writes = list(reads), complaint, []

    def node(self, name):
        if isinstance(answer := self.reads.pop(0), Exception):
            raise answer
        return answer

    def drain(self, *arguments):
        self.writes.append(arguments)
        if self.complaint:
            raise self.complaint

    resume = drain


def drain(slurm, jobs=()):
    decided_on = cluster(IDLE, jobs=jobs)
    action = Action(Kind.DRAIN, "it fails", HELD_FOR_ECC)
    return carry_out(slurm, decided_on, "gpu01", action, partial(objection, cause=DOUBLE_BIT, cluster=decided_on))


def test_a_drain_is_written_once_and_read_back():
    slurm = ScriptedSlurm(IDLE, DRAINED)
    assert drain(slurm) == Action(Kind.DRAIN, "it fails", HELD_FOR_ECC, applied=True)
    assert (slurm.writes, slurm.reads) == ([("gpu01", HELD_FOR_ECC)], [])


@pytest.mark.parametrize(
    ("meanwhile", "why"),
    [
        (node(state="IDLE+DRAIN", reason="PSU swap", by="alice"), 'drained by alice, "PSU swap"'),
        (node(state="DOWN"), "set DOWN with no reason"),
        (node(state="MIXED+REBOOT_REQUESTED"), "set to reboot with no reason"),
        (node(state="IDLE+MAINTENANCE"), "in maintenance"),
        (node(state="MIXED+POWERING_UP"), "not powered up (MIXED+POWERING_UP)"),
        (DRAINED, "held by smedic for ecc/uncorrectable"),
        (SILENCE, "no answer"),
    ],
)
def test_nothing_is_written_if_the_node_has_changed_or_cannot_be_read(meanwhile, why):
    slurm = ScriptedSlurm(meanwhile)
    action = drain(slurm)
    assert (slurm.writes, action.applied, action.why) == ([], False, why)


@pytest.mark.parametrize(
    ("complaint", "afterwards", "applied", "withheld", "why"),
    [
        (SlurmError("Invalid user id"), IDLE, False, "error", "Invalid user id"),
        (SlurmError("refused"), node(reason=HELD_FOR_ECC), False, "error", "refused"),
        (SILENCE, DRAINED, True, None, "it fails"),
        (SILENCE, SILENCE, False, "error", "no answer"),
        (None, SILENCE, True, "error", "Slurm accepted it, but then no answer"),
        (None, node(state="DOWN", reason="x"), False, "error", 'Slurm accepted it, but the node is now DOWN, "x"'),
        (None, node(state="DOWN+DRAIN", reason=f"{HELD_FOR_ECC} : Not responding"), True, None, "it fails"),
    ],
)
def test_what_slurm_shows_after_the_write_has_the_last_word(complaint, afterwards, applied, withheld, why):
    action = drain(ScriptedSlurm(IDLE, afterwards, complaint=complaint))
    assert (action.applied, action.withheld, action.why) == (applied, withheld, why)


@pytest.mark.parametrize(("afterwards", "applied"), [(node(state="IDLE+NOT_RESPONDING"), True), (DRAINED, False)])
def test_a_resume_counts_once_the_hold_is_gone(afterwards, applied):
    slurm = ScriptedSlurm(DRAINED, afterwards)
    action = carry_out(slurm, cluster(DRAINED), "gpu01", Action(Kind.RESUME, "asked"), lambda node: None)
    assert (slurm.writes, action.applied) == ([("gpu01",)], applied)


@pytest.mark.parametrize(
    ("state", "jobs", "waits_for"),
    [
        ("MIXED", [("RUNNING", 7810)], "job 1 ends in 2h10m"),
        ("MIXED", [("RUNNING", None)], "job 1 has no time limit"),
        ("MIXED", [("RUNNING", 365 * 86400)], "job 1 has no time limit"),
        ("MIXED", [("RUNNING", 60), ("RUNNING", 7810)], "2 jobs, of which 2 ends in 2h10m"),
        ("IDLE", [("SUSPENDED", 60)], "job 1 is suspended"),
        ("MIXED", [], "a job is on it"),
    ],
)
def test_a_drain_says_which_job_it_waits_for(state, jobs, waits_for):
    jobs = [Job(f"{n}", f"{n}", its, left and time.time() + left, ("gpu01",)) for n, (its, left) in enumerate(jobs, 1)]
    slurm = ScriptedSlurm(IDLE, node(state=f"{state}+DRAIN", reason=HELD_FOR_ECC))
    assert drain(slurm, jobs).waits_for == waits_for
