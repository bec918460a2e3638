import json
import math

import pytest

from made_up import HOUR
from schedules import Schedule
from smedic.placement.capacity import capacity
from smedic.report import capacity as report
from smedic.report.screen import emit


def survey(cluster, time=HOUR):
    snapshot = cluster.snapshot()
    return json.loads(report.as_json(capacity(snapshot, list(snapshot.partitions), time)))


def gangs(document, gpu_type="h100"):
    [supply] = [one for one in document["types"] if one["type"] == gpu_type]
    kinds = map(supply.get, ("largest", "of_whole_nodes", "under_one_switch"))
    return supply["free"], *(gang and (gang["nodes"], gang["gpus_per_node"]) for gang in kinds)


def test_the_largest_gang_is_given_overall_in_whole_nodes_and_under_one_switch(cluster):
    cluster.nodes("p1", gpus=4, type="l40s", leaf="b").run("a[2-4],b[1-2]", gpus=4)
    cluster.run("b4")
    document = survey(cluster)
    assert gangs(document) == (36, (7, 4), (2, 8), (4, 4))
    assert gangs(document, "l40s") == (4, (1, 4), (1, 4), (1, 4))


def test_no_gang_spans_partitions_or_exceeds_their_limit():
    cluster = Schedule().nodes("a[1-3]").nodes("b[1-4]", partition="other").partition("other", MaxNodes=2)
    assert gangs(survey(cluster))[:2] == (56, (3, 8))


def test_held_failing_reserved_and_planned_nodes_are_not_free(cluster):
    cluster.drain("a1").reserve("a3", 2 * HOUR, 3 * HOUR).wait(plan="a4", starts=2 * HOUR)
    cluster.health.failing["a2"] = "ecc/uncorrectable"
    assert [node["standing"] for node in survey(cluster, 3 * HOUR)["nodes"][:4]] == [
        "held",
        "failing",
        "reserved",
        "planned",
    ]
    assert (gangs(survey(cluster, 3 * HOUR))[0], gangs(survey(cluster, HOUR))[0]) == (32, 48)


def test_each_stranded_gpu_has_one_cause(cluster):
    cluster.drain("a1").run("a[1-2]", gpus=5)
    cluster.run("a3", gpus=0, cpus=62)
    cluster.run("a4", gpus=0, memory=512000)
    cluster.run("b1", gpus=0, cpus=4)
    stranded = {one["by"]: (one["gpus"], one["nodes"]) for one in survey(cluster)["stranded"]}
    assert stranded == {"drains": (3, ["a1"]), "fragmentation": (5, ["a2", "a3"]), "cpu-jobs": (14, ["a3", "a4"])}


@pytest.mark.parametrize(("config", "is_advised"), [({}, True), ({"SchedulerParameters": "bf_busy_nodes"}, False)])
def test_only_settings_that_are_lacking_are_advised(config, is_advised):
    cluster = Schedule(**config).nodes("a1")
    cluster.run("a1", gpus=1)
    assert ("bf_busy_nodes" in " ".join(survey(cluster)["stranded"][0]["advice"])) == is_advised


def test_a_job_is_spread_only_if_fewer_switches_could_hold_it(cluster):
    spread = cluster.run("a1,b1")
    cluster.run("a[2-4],b[2-3]")
    assert [(job["id"], job["switches"], job["needed"]) for job in survey(cluster)["spread_jobs"]] == [(spread, 2, 1)]


def test_the_map_folds_nodes_that_look_the_same(cluster, capsys):
    cluster.drain("b4").run("a[1-3]", gpus=6)
    emit(report.lines(capacity(cluster.snapshot(), ["gpu"], HOUR)))
    assert capsys.readouterr().out.splitlines()[1:5] == [
        "  a  ........  8/8  h100        a4",
        "     ######..  2/8  h100        a[1-3]",
        "  b  ........  8/8  h100        b[1-3]",
        "     ........  8/8  h100  held  b4",
    ]


def shown(cluster, capsys, time=HOUR):
    snapshot = cluster.snapshot()
    emit(report.lines(capacity(snapshot, list(snapshot.partitions), time)))
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({"MaxTime": "00:30:00"}, "partition gpu allows at most 30m"),
        ({"State": "DOWN"}, "partition gpu is DOWN"),
        ({"ReqResv": "YES"}, "partition gpu takes only jobs with a reservation"),
        ({"MinNodes": 9}, ""),
    ],
)
def test_no_gang_fits_where_the_partition_would_refuse_it(cluster, keys, note):
    document = survey(cluster.partition("gpu", **keys))
    assert gangs(document) == (64, None, None, None)
    assert note in " ".join(document["missing"])


def test_a_partition_of_whole_nodes_has_no_gang_on_those_in_use(cluster):
    cluster.partition("gpu", OverSubscribe="EXCLUSIVE").run("a[1-4],b[1-3]", gpus=1)
    assert gangs(survey(cluster))[1] == (1, 8)


def test_half_of_a_large_node_is_not_a_whole_one():
    cluster = Schedule().nodes("a[1-3]").nodes("b[1-4]", gpus=4)
    assert gangs(survey(cluster))[1:] == ((7, 4), (3, 8), None)


def test_an_idle_node_with_more_mig_slices_than_cores_is_not_partly_used():
    assert not survey(Schedule().nodes("a1", gpus=56, type="1g.10gb", cpus=32))["stranded"]


def test_a_hidden_job_without_gpus_is_told_by_what_it_leaves(cluster):
    cluster.run("a1", gpus=0, cpus=64)
    cluster.jobs.clear()
    assert [(one["by"], one["gpus"]) for one in survey(cluster)["stranded"]] == [("cpu-jobs", 8)]


def test_a_job_is_not_spread_because_nodes_with_other_gpus_are_closer(cluster):
    cluster.nodes("c[1-8]", type="l40s", leaf="c").run("a[1-4],b1")
    assert not survey(cluster)["spread_jobs"]


def test_a_gang_can_have_no_time_limit(cluster, capsys):
    assert "Gangs that fit now with no time limit" in shown(cluster, capsys, math.inf)


def test_among_several_partitions_a_gang_names_its_own(cluster, capsys):
    assert "9 x 8 in other" in shown(cluster.nodes("c[1-9]", partition="other", leaf="c"), capsys)


@pytest.mark.parametrize("cluster", [Schedule(), Schedule().nodes("c1", gpus=0)])
def test_a_cluster_without_gpus_is_one_line(cluster, capsys):
    assert shown(cluster, capsys) == "Slurm has no GPU in these partitions.\n"


def test_the_map_of_a_large_cluster_has_the_switches_with_most_room(cluster, capsys):
    for leaf in range(100):
        cluster.nodes(f"rack{leaf}n1", leaf=f"leaf{leaf}").run(f"rack{leaf}n1", gpus=6 + leaf % 2)
    lines = shown(cluster, capsys).splitlines()
    assert "Not shown: 78 leaf switches with 106 free GPUs; see --json." in lines
    assert len(lines) < 50
