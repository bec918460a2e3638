import json
from dataclasses import replace

import pytest

from made_up import HOUR, MINUTE, NOW
from schedules import Schedule, parse_request
from smedic.placement.place import place
from smedic.report import place as report
from smedic.report.screen import emit
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold

GANG = "-N2 --gpus-per-node=8 -t 2:00:00"


def ask(cluster, options, gpu_memory=0, **more):
    answer = place(replace(parse_request(options), gpu_memory=gpu_memory), cluster.snapshot(), **more)
    document = json.loads(report.as_json(answer, []))
    return document | {"nodes": fold(document["nodes"]), "code": answer.exit_code, "later": answer.later}


def feature_tests(answer):
    return [one["sbatch"] for one in answer["alternatives"]]


def test_one_node_is_better_than_several_even_with_a_warning(cluster):
    cluster.run("a[1-4],b[1-3]", gpus=4)
    cluster.health.suspect["b4"] = "pcie/narrow: x8"
    answer = ask(cluster, "--gpus=8")
    assert answer["nodes"] == "b4"
    assert "b4 is used as no better node is free: pcie/narrow: x8" in answer["reasons"]


def test_one_switch_is_better_than_a_clean_record(cluster):
    cluster.run("a[1-3],b[1-2]")
    cluster.health.suspect["b3"] = "a lemon"
    assert ask(cluster, GANG)["nodes"] == "b[3-4]"


def test_a_clean_record_is_better_than_a_node_that_is_partly_used(cluster):
    cluster.run("b[2-3]", gpus=4)
    assert ask(cluster, "--gres=gpu:2")["nodes"] == "b2"
    cluster.health.suspect.update(b2="a lemon", b3="a lemon")
    answer = ask(cluster, "--gres=gpu:2")
    assert (answer["nodes"], answer["sbatch"]) == ("a1", "--nodes=1 --gres=gpu:2 --exclude=b[2-3]")


def test_a_failing_node_is_never_taken_and_slurm_is_told_so(cluster):
    cluster.run("a[1-4],b[1-2]")
    cluster.health.failing["b3"] = "ecc/uncorrectable: GPU 2 has 3 double-bit errors"
    answer = ask(cluster, GANG)
    assert (answer["code"], answer["left_out"][0]["nodes"]) == (1, ["b3"])
    assert answer["sbatch"].endswith("--exclude=b3")


def test_only_pin_names_the_nodes(cluster):
    cluster.run("a[1-3]")
    assert ask(cluster, GANG)["sbatch"] == "--nodes=2 --gpus-per-node=8 --time=2:00:00 --switches=1"
    assert ask(cluster, GANG, pin=True)["sbatch"].endswith("--partition=gpu --time=2:00:00 --nodelist=b[1-2]")


@pytest.mark.parametrize(("version", "ending"), [("24.11.5", "--segment=2"), ("23.11.4", "--gpus-per-node=8")])
def test_blocks_get_a_segment_where_slurm_has_the_option(version, ending):
    cluster = Schedule(SLURM_VERSION=version).nodes("a[1-4]", leaf="a").nodes("b[1-2]", leaf="b").blocks()
    assert ask(cluster, "-N6 --gpus-per-node=8")["sbatch"].endswith(ending)


def test_spares_are_allocated_with_the_job_and_are_its_worst_nodes(cluster):
    cluster.run("b[1-4],a4")
    cluster.health.suspect["a2"] = "a lemon"
    answer = ask(cluster, "-N2 --gpus=16 --ntasks=16", spares=1)
    assert (answer["nodes"], answer["spares"]) == ("a[1-3]", ["a2"])
    assert answer["sbatch"].startswith("--nodes=3 --gpus-per-node=8 --gpus=24 --ntasks=24 --ntasks-per-node=8")


def test_spares_need_a_shape(cluster):
    with pytest.raises(SmedicError, match="same on every node"):
        ask(cluster, "--gpus=12", spares=1)


@pytest.mark.parametrize(
    ("taken", "options"),
    [({"cpus": 60}, "--cpus-per-gpu=2"), ({"memory": 500000}, "--mem=64G"), ({}, "--exclusive")],
)
def test_free_gpus_are_not_enough(taken, options):
    cluster = Schedule().nodes("a1")
    cluster.run("a1", gpus=0, **taken)
    assert ask(cluster, "--gres=gpu:4")["code"] == 0
    assert ask(cluster, f"--gres=gpu:4 {options}")["code"] == 1


@pytest.mark.parametrize(
    ("constraint", "nodes"),
    [("ib", "a[1-2]"), ("ib&new", "a2"), ("old|new&roce", "b1"), ("old|(new&ib)", "a[1-2]"), ("[ib|roce]", "a[1-2]")],
)
def test_features_are_read_as_slurm_reads_them(constraint, nodes):
    cluster = Schedule().nodes("a1", features="ib,old").nodes("a2", features="ib,new").nodes("b1", features="roce,new")
    size = 2 if "[" in nodes else 1
    assert ask(cluster, f"-N{size} -C '{constraint}'")["nodes"] == nodes
    assert ask(cluster, f"-N{size + 1} -C '{constraint}'")["code"] == 2


def test_gpu_memory_comes_from_the_sweep_or_the_name_of_the_type():
    cluster = Schedule().nodes("l1", type="l40s").nodes("h1").nodes("m1", type="a100_80gb_3g.40gb").nodes("u1")
    cluster.health.gpu_memory.update(l1=46068, h1=81559, m1=81920)
    assert ask(cluster, "--gpus=1", gpu_memory=80 * 1024)["sbatch"].endswith("--exclude=l1,m1,u1")
    assert ask(cluster, "-N2 --gpus=2", gpu_memory=48 * 1024)["nodes"] == "h1,l1"
    assert ask(cluster, "--gpus=1", gpu_memory=141 * 1024)["too_large"] == "gpu-memory"


def test_the_earliest_start_is_when_enough_jobs_have_reached_their_limit(cluster):
    cluster.run("a[1-4],b[3-4]", ends=9 * HOUR)
    cluster.run("b[1-2]", gpus=4, ends=HOUR)
    cluster.run("b1", gpus=4, ends=2 * HOUR)
    cluster.run("b2", gpus=4, ends=3 * HOUR)
    assert ask(cluster, "-N2 --gres=gpu:4")["later"].at == NOW + HOUR
    later = ask(cluster, GANG)["later"]
    assert (later.at, later.nodes) == (NOW + 3 * HOUR, ["b1", "b2"])


def test_a_gap_before_a_reservation_counts_only_if_it_is_long_enough(cluster):
    cluster.run("a[1-4],b[1-4]", ends=HOUR)
    cluster.reserve("a[1-4],b[1-4]", 2 * HOUR, 5 * HOUR)
    assert ask(cluster, "--gpus=1 -t 30")["later"].at == NOW + HOUR
    assert ask(cluster, "--gpus=1 -t 90")["later"].at == NOW + 5 * HOUR


def test_a_job_with_no_limit_gives_no_date(cluster):
    cluster.run("a[1-4],b[1-4]", ends=365 * 24 * HOUR)
    answer = ask(cluster, GANG)
    assert (answer["code"], answer["earliest"]) == (1, None)


def test_planned_nodes_are_offered_for_a_time_that_backfills():
    cluster = Schedule().nodes("a[1-3]")
    cluster.run("a3", ends=HOUR)
    cluster.wait(nodes=3, plan="a[1-3]", starts=HOUR)
    answer = ask(cluster, GANG)
    assert (answer["code"], answer["later"].at) == (1, NOW + 2 * HOUR)
    [shorter] = feature_tests(answer)
    assert 50 * MINUTE < parse_request(shorter).time < HOUR
    assert ask(cluster, shorter)["nodes"] == "a[1-2]"


def test_a_job_in_its_own_reservation_gets_only_those_nodes(cluster):
    cluster.reserve("b[3-4]", 0, 9 * HOUR, name="ours")
    assert ask(cluster, f"{GANG} --reservation=ours")["nodes"] == "b[3-4]"
    assert ask(cluster, "-N7 -t 5")["code"] == 1


def test_other_shapes_that_start_now_are_offered(cluster):
    cluster.nodes("p1", type="l40s", partition="pcie").run("a[1-4],b[1-4]", gpus=6)
    found = feature_tests(ask(cluster, "--gpus-per-node=h100:8"))
    assert found[:2] == ["--nodes=4 --gpus-per-node=h100:2", "--gpus-per-node=l40s:8 --partition=pcie"]
    assert all(ask(cluster, options)["code"] == 0 for options in found)


@pytest.mark.parametrize(
    ("options", "resource", "words"),
    [
        ("--gres=gpu:9", "gpu", "9 GPUs"),
        ("-N9 --gres=gpu:8", "nodes", "has 8"),
        ("--gpus=65", "gpu", "64"),
        ("-c 65", "cpu", "64 CPUs"),
        ("--mem=1T", "memory", "500 GiB"),
        ("-t 3-0", "time", "2-00:00:00"),
    ],
)
def test_a_job_that_never_fits_is_told_which_resource_is_too_large(cluster, options, resource, words):
    answer = ask(cluster.partition("gpu", MaxTime="2-00:00:00"), options)
    assert (answer["code"], answer["too_large"]) == (2, resource)
    assert words in answer["message"]


def test_drained_nodes_make_it_later_and_not_never(cluster):
    answer = ask(cluster.drain("a1"), "-N8")
    assert answer["code"] == 1
    assert "out of service" in answer["message"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ("-p gpus", "no partition 'gpus'; it has gpu"),
        ("--gpus=H100:1", "no GPU type 'H100'; it has h100"),
        ("--gres=fpga", "no GRES 'fpga'; it has gpu"),
        ("-C ib", "no feature 'ib'; it has none"),
        ("-x c1", r"no node c1; it has a\[1-4\],b\[1-4\]"),
    ],
)
def test_an_unknown_name_is_refused_with_those_that_exist(cluster, options, error):
    with pytest.raises(SmedicError, match=error):
        ask(cluster, options)


def test_with_no_topology_it_says_so_and_places():
    cluster = Schedule().nodes("a[1-2]")
    assert ask(cluster, GANG)["sbatch"] == "--nodes=2 --gpus-per-node=8 --time=2:00:00"
    assert any("no topology" in line for line in cluster.snapshot().missing)


def test_a_reason_reaches_the_terminal_as_text(cluster, capsys):
    emit(report.lines(place(parse_request(GANG), cluster.drain("a1", "[red]\x1b[2J").snapshot()), []))
    assert r"[red]\x1b[2J" in capsys.readouterr().out
