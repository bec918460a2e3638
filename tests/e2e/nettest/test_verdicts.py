"""`smedic nettest` under the real srun, with the bed's mocks of the tests."""

import pytest

from bed.layout import Layout

LAYOUT = Layout(8)


@pytest.fixture(autouse=True)
def installed(admin, slurm):
    admin.settings("nettest: {dir: /opt/nettests, mpi: pmi2, timeout: 60s}\nlimits: {fix_percent: 100}\n")
    yield
    assert slurm.reservations() == []


def failures(run):
    return {name: problems for name, problems in run.problems.items() if run.statuses[name] == "fail"}


def test_it_isolates_a_slow_adapter_a_slow_gpu_and_wrong_values(admin, slurm):
    admin.break_hosts("adapter-slow", "gpu02", gpu=5)
    admin.break_hosts("gpu-slow", "gpu04", gpu=2)
    admin.break_hosts("wrong-values", "gpu07")

    run = admin.smedic("nettest gpu[01-08] --json --html /tmp/pairs.html")

    assert failures(run) == {
        "gpu02": ["nettest/slow fail fix"],
        "gpu04": ["nettest/slow fail fix gpu2"],
        "gpu07": ["nettest/wrong-values fail replace"],
    }
    assert (run.code, run.json["paths"], list(slurm.holds())) == (2, [], ["gpu02", "gpu04", "gpu07"])
    assert "mlx5_5" in slurm.holds()["gpu02"]
    assert "round 2, 3 pairs" in run.stderr
    assert "leaf2" in admin.sh("cat /tmp/pairs.html")


def test_a_bad_spine_link_is_reported_and_drains_nothing(admin, slurm):
    admin.break_hosts("spine-slow", "gpu01")

    run = admin.smedic("nettest -w gpu[01-02,05-06] --json")

    assert (run.code, slurm.holds()) == (1, {})
    assert run.json["paths"]
    assert all(sorted(path["switches"]) == ["leaf1", "leaf2"] for path in run.json["paths"])
    assert "bad path gpu01 - gpu0" in admin.smedic("history gpu01").stdout


def test_it_notices_a_cluster_that_is_all_slow(admin, slurm):
    admin.break_hosts("all-slow", "gpu01")

    run = admin.smedic("nettest gpu[01-03] --json")

    assert (run.code, slurm.holds()) == (1, {})
    assert list(run.problems.values()) == [["nettest/all-slow warn"]] * 3


def test_a_test_that_never_ends_is_stopped_and_its_node_blamed(admin, slurm):
    """The mock ignores `-T` here, as a test does that hangs in its start-up."""
    admin.settings("nettest: {dir: /opt/nettests, mpi: pmi2, timeout: 6s}\n")
    admin.break_hosts("tests-last", "gpu03")

    run = admin.smedic("nettest gpu[01-03] --json")

    assert (failures(run), list(slurm.holds())) == ({"gpu03": ["nettest/hang fail fix"]}, ["gpu03"])
    assert admin.run("pgrep -f '[_]perf '", "gpu03").stdout == ""


def test_a_launch_that_fails_blames_no_node(admin, slurm):
    admin.settings("nettest: {dir: /opt/nettests, mpi: nonesuch}\n")
    steps = admin.smedic("nettest gpu[01-02] --json")
    admin.settings("nettest: {job_options: --constraint=nonesuch}\n")
    job = admin.smedic("nettest gpu[01-02] --json")

    for run in (steps, job):
        assert (run.code, list(run.problems.values())) == (3, [["nettest/not-tested unknown"]] * 2)
    assert "Invalid feature" in job.by_check("gpu01")["nettest"]["message"]
    assert slurm.holds() == {}
