"""The mocked network tests under the real srun, with command lines from the tools' manuals and none of smedic's."""

import re

import pytest

SRUN = "srun --exclusive --gres=gpu:8"
ALONE = f"{SRUN} -w gpu01 /opt/nettests/all_reduce_perf -b 1G -e 8G -f 2 -g 8"


def pair(nodes="gpu[01-02]", tool="alltoall_perf", options="", mpi="pmi2"):
    return f"{SRUN} -w {nodes} --ntasks-per-node=8 --mpi={mpi} /opt/nettests/{tool} -b 8G -e 8G {options}"


def figure(run):
    assert run.code == 0, run.stdout + run.stderr
    row = re.findall(r"^ *\d+ +\d+ .*", run.stdout, re.M)[-1].split()
    assert len(row) == 13
    return float(row[7])


def hosts(run):
    return re.findall(r"^#  Rank .* on +(\S+) device", run.stdout, re.M)


def test_healthy_nodes_reach_the_published_figures(admin):
    assert figure(admin.run(ALONE)) == pytest.approx(481, rel=0.01)
    for tool, published in {"alltoall_perf": 92, "all_reduce_perf": 471, "sendrecv_perf": 43}.items():
        run = admin.run(pair("gpu[01,03]", tool))
        assert figure(run) == pytest.approx(published, rel=0.01)
        assert hosts(run) == ["gpu01"] * 8 + ["gpu03"] * 8


def test_tasks_without_mpi_each_test_one_rank(admin):
    run = admin.run(pair(mpi="none").replace("node=8", "node=1"))
    assert (run.stdout.count("Rank  0"), figure(run)) == (2, 0)


def test_an_unknown_option_prints_the_usage_and_exits_0(admin):
    run = admin.run("/opt/nettests/all_reduce_perf -Q", "gpu01")
    assert (run.code, run.stdout.splitlines()[0], hosts(run)) == (0, "invalid option '?'", [])


def test_a_slow_spine_shows_only_between_the_leaves(admin):
    admin.break_hosts("spine-slow", "gpu04")
    assert figure(admin.run(pair("gpu[02-03]"))) < 30 < 90 < figure(admin.run(pair()))


@pytest.mark.parametrize(
    ("fault", "command", "code", "text"),
    [
        ("multicast-broken", ALONE, 3, "gpu01: Test NCCL failure"),
        ("wrong-values", ALONE, 6, "# Out of bounds values : 8 FAILED"),
        ("net-hang", pair(options="-T 1"), 4, "gpu02: Test timeout (1s)"),
        ("net-errors", pair(), 3, "gpu02: Test NCCL failure"),
    ],
    ids=["multicast", "wrong-values", "hang", "errors"],
)
def test_a_fault_ends_the_test_as_the_real_one_would(admin, fault, command, code, text):
    admin.break_hosts(fault, "gpu01")
    run = admin.run(command)
    assert (run.code, text in run.stdout) == (code, True), run.stdout + run.stderr


def test_a_test_that_lasts_has_a_task_on_each_node_until_the_repair(admin):
    admin.break_hosts("pairs-last", "gpu02")
    admin.sh(f"{pair()} >/tmp/out 2>&1 &")
    admin.bed.wait_for("grep -c '^#  Rank' /tmp/out", ["16"])
    assert [admin.run("pgrep -f 'alltoall_per[f]'", node).code for node in ("gpu01", "gpu02")] == [0, 0]
    admin.bed.repair("gpu02")
    admin.bed.wait_for("squeue --noheader; grep -c concluded /tmp/out", ["1"])


def test_a_client_of_perftest_needs_its_server(admin):
    admin.break_hosts("adapter-slow", "gpu02", gpu=3)
    command = "/opt/nettests/ib_write_bw -d mlx5_3 -D 5 -F --report_gbits"
    assert "Couldn't connect to gpu02:18515" in admin.run(f"{command} gpu02", "gpu01").stderr
    admin.sh(f"{command} >/dev/null 2>&1 &", "gpu02")
    table = admin.sh(f"until {command} gpu02; do sleep 0.1; done", "gpu01")
    assert float(table.splitlines()[-2].split()[3]) == pytest.approx(156, rel=0.01)
