"""A false drain costs eight GPUs: sound nodes of every kind give no warning, whatever they are doing."""

import pytest

from bed.layout import EXTRAS, Layout
from smedic.collect.catalogue import built_in

LAYOUT = Layout(7, EXTRAS)
EVERYTHING = "checks: {processes: {grace: 0s}, nvsm: {enabled: true}, host: {mounts: /shared, services: chrony}}"


@pytest.fixture
def sweep(admin, slurm, bed):
    """Sweeps all nodes, and insists that nothing is wrong with any."""

    def sweep():
        before = slurm.updates()
        run = admin.smedic("sweep --apply --json")
        assert run.problems == {name: [] for name in bed.layout.nodes}
        assert (run.code, run.stderr, slurm.updates(), slurm.holds()) == (0, "", before, {})
        return run

    return sweep


def skipped(run, node):
    return {name for name, finding in run.by_check(node).items() if finding["status"] == "skip"}


def test_idle_nodes_pass_every_check_that_applies_to_them(admin, sweep):
    admin.settings(EVERYTHING)
    sweep()
    run = sweep()  # Now the counters have something to be compared with.
    checks = built_in().keys() - {"bmc"}
    assert all(run.by_check(node).keys() == checks for node in run.nodes)
    assert skipped(run, "gpu01") == {"mig"}
    assert skipped(run, "mig01") == {"fabric", "dcgm", "nvlink", "ib", "drift", "nvsm"}
    assert skipped(run, "pcie01") == {"fabric", "nvlink", "ib", "mig", "drift", "nvsm"}
    assert skipped(run, "cpu01") == checks - {"clock", "host", "system"}


def test_jobs_on_whole_nodes_and_on_parts_of_them_raise_no_alarm(admin, slurm, sweep):
    admin.settings("checks: {processes: {grace: 0s}}")
    at_work = ("gpu01", "gpu03", "gpu06")
    admin.break_hosts("stray-process", *at_work)  # Beside a job, it stands for that job's process.
    admin.break_hosts("power-cap", *at_work)
    jobs = [
        slurm.submit("gpu[01-02]", "--exclusive"),
        *(slurm.submit("gpu03", "--cpus-per-task=4", gpus=2) for _ in range(4)),
        *(slurm.submit("gpu04", gpus=gpus) for gpus in (4, 3, 1)),
        slurm.submit("gpu05", gpus=0),
        suspended := slurm.submit("gpu06", gpus=1),
        slurm.submit("gpu07"),
        slurm.submit("mig01", "--partition=mig", gpus=1),
        *(slurm.submit("pcie01", "--partition=pcie", gpus=gpus) for gpus in (2, 1)),
        slurm.submit("cpu01", "--partition=cpu", gpus=0),
    ]
    for job in jobs:
        slurm.wait_for_job(job, "RUNNING")
    admin.sh(f"scontrol suspend {suspended}")
    admin.wait_for_stray(at_work[-1])

    run = sweep()
    assert {run.by_check(node)["processes"]["code"] for node in at_work} == {"busy"}
    assert {run.by_check(node)["affinity"]["status"] for node in ("gpu03", "gpu04", "pcie01")} == {"pass"}


def test_a_job_whose_cpus_are_far_from_its_gpu_only_warns(admin, slurm):
    slurm.start_job("gpu01", "--cpus-per-task=16", gpus=0)  # All CPUs of one socket.
    slurm.start_job("gpu01", gpus=4)  # All GPUs of the other.
    job = slurm.start_job("gpu01", "--gres-flags=disable-binding", gpus=1)
    run = admin.smedic("sweep -w gpu01 --check affinity --apply --json")
    assert (run.problems, slurm.holds()) == ({"gpu01": ["affinity/remote-job warn"]}, {})
    assert run.by_check("gpu01")["affinity"]["message"].startswith(f"job {job} has its CPUs on socket")


def test_doctor_is_content_with_the_optional_tools_and_with_nodes_that_have_no_use_for_them(admin):
    overrides = "[{partitions: gpu, checks: {nvsm: {enabled: true}, container: {required: true}}}]"
    admin.settings(f"overrides: {overrides}\nmetrics_file: /tmp/smedic.prom")
    admin.smedic("sweep -w cpu01 --quiet")
    run = admin.smedic("doctor --json")
    assert [one for one in run.json["diagnoses"] if one["status"] != "pass"] == []
    assert run.code == 0
