"""From Slurm's records and the nodes' logs to the verdict, through the real history."""

from dataclasses import replace

import pytest

from driver.cluster import ClusterDriver
from made_up import HOUR, MINUTE
from past import run
from schedules import Schedule
from smedic.collect.examine import Examination
from smedic.forensics.archive import Archive
from smedic.forensics.postmortem import postmortem
from smedic.model.checks import Kept
from smedic.model.findings import Logged, Remedy, fail, unknown
from smedic.slurm.config import Config


@pytest.fixture
def fake():
    fake = ClusterDriver()
    fake.slurm.config = lambda: Config({"AccountingStorageType": ["accounting_storage/slurmdbd"]})
    fake.slurm.runs_between = fake.slurm.absences = lambda *arguments: []
    fake.reading_takes = 0
    fake.set("gpu01 gpu02", samples={"xid": Kept(0, {})})

    def examine(hosts, *arguments, **more):
        fake.now += fake.reading_takes
        return Examination({host.name: fake.faults[host.name] for host in hosts}, ())

    fake.examine = examine
    fake.sweep()
    fake.now += HOUR
    return fake


def just_failed(fake):
    return run(start=fake.now - HOUR / 2, end=fake.now - MINUTE, gpus=16)


def asked(fake, *recent, stored=()):
    fake.slurm.recent_runs, fake.slurm.runs_of = lambda: recent, lambda *arguments: stored
    return postmortem("812", Archive(fake.transaction()))


def test_a_job_that_has_just_started_has_one_run_although_accounting_has_it_as_pending(fake):
    running = replace(just_failed(fake), state="RUNNING", end=None)
    found = asked(fake, running, stored=[run("PENDING", "", start=None, end=None)])
    assert [verdict.run for verdict in found.runs] == [running]


def test_a_slow_reading_does_not_move_an_xid_past_the_end_of_the_job(fake):
    xid = fail("119", "logged Xid 119", Remedy.RESET, gpu=2).of("xid")
    fake.set("gpu02", logged=(Logged(xid, MINUTE + 5),))
    fake.reading_takes = 30
    verdict = asked(fake, just_failed(fake)).verdict
    assert (verdict.confidence, verdict.node, verdict.gpu) == ("likely", "gpu02", 2)


def test_a_driver_that_hangs_now_is_evidence_and_no_unread_log(fake):
    hung = unknown("timeout", "nvidia-smi did not finish in 30 s").of("xid")
    fake.set("gpu02", hung, gpu_tools={"nvidia-smi": hung}, samples={"xid": Kept(0, {})})
    found = asked(fake, just_failed(fake))
    assert (found.verdict.confidence, found.verdict.node) == ("possible", "gpu02")
    assert not any("the kernel log of" in line for line in found.missing)


def test_it_says_which_nodes_no_sweep_has_seen_since_the_job(fake):
    job = just_failed(fake)
    fake.sweep(only=["gpu01"])
    assert [line.partition(",")[0] for line in asked(fake, job).missing] == ["a sweep of gpu02 since the job"]
    fake.sweep()
    assert asked(fake, job).missing == []


@pytest.mark.parametrize(("nodes", "gpus"), [("gpu01", 0), ("gpu01 gpu02", None)])
def test_a_job_with_no_gpu_on_record_had_none_if_every_type_on_its_nodes_is_tracked(fake, nodes, gpus):
    fake.slurm.config = lambda: Config({"AccountingStorageTRES": ["cpu,mem,gres/gpu:h100"]})
    fake.slurm.resources = lambda: Schedule().nodes("gpu01").nodes("gpu02", type="l40s").snapshot().nodes
    fake.slurm.recent_runs = lambda: [run(nodes=nodes)]
    assert [one.gpus for one in Archive(fake.transaction()).runs_of("812")] == [gpus]
