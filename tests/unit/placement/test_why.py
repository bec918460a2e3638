"""What the test bed cannot show, or only slowly."""

import pytest

from accounts import Accounts
from made_up import HOUR, MINUTE, NOW
from schedules import Schedule, stamp
from smedic.placement.why import why
from smedic.report.screen import emit
from smedic.report.why import lines
from smedic.util.errors import SmedicError


def explained(schedule, job, **holders):
    return why(job, schedule.snapshot(), Accounts(**holders))


def commands(found):
    return [command for advice in found.advice for command in advice.commands]


@pytest.fixture
def four():
    return Schedule(AccountingStorageEnforce="associations,limits").nodes("gpu[01-04]")


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        *(
            (reason, "capacity")
            for reason in (
                *("None", "Priority", "Resources", "NodeDown", "Constraints", "PartitionNodeLimit"),
                *("ReqNodeNotAvail, UnavailableNodes:gpu01", "ReqNodeNotAvail, May be reserved for other job"),
                "ReqNodeNotAvail, Reserved for maintenance",
                "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions",
                *("No suitable topology unit found", "No suitable topology unit found for segment"),
                *("Insufficient resources in topology unit", "Required nodes lack available resources"),
                *("Required nodes do not fit topology", "No available nodes in topology"),
                "Weight-based selection could not satisfy request within topology unit",
                "Exceeded maximum node limit during topology allocation",
            )
        ),
        *(
            (reason, "limit")
            for reason in (
                *("PartitionTimeLimit", "PartitionDown", "PartitionInactive", "PartitionConfig", "JobArrayTaskLimit"),
                *("InvalidAccount", "InvalidQOS", "AccountNotAllowed", "QOSNotAllowed", "AccountingPolicy"),
                *("QOSUsageThreshold", "AssociationJobLimit"),
            )
        ),
        *((reason, "held") for reason in ("JobHeldUser", "JobHeldAdmin", "JobHoldMaxRequeue")),
        *((reason, "held") for reason in ("launch failed requeued held", "job requeued in held state")),
        *((reason, "dependency") for reason in ("Dependency", "DependencyNeverSatisfied")),
        *((reason, "reservation") for reason in ("Reservation", "ReservationDeleted", "ReservationInvalid")),
        *((reason, "other") for reason in ("BeginTime", "Licenses", "Prolog", "Cleaning", "MaxPoweredUpNodes")),
        *((reason, "other") for reason in ("MpiPortsBusy", "NvidiaImexChannels", "New to us")),
        ("BadConstraints", "impossible"),
    ],
)
def test_each_of_slurms_reasons_has_a_cause(four, reason, cause):
    four.run("gpu[01-04]")
    found = explained(four, four.wait(reason=reason))
    assert found.cause == cause
    assert cause != "other" or reason in found.message


@pytest.mark.parametrize(
    ("reason", "column", "words"),
    [
        ("QOSGrpGRES", "GrpTRES", "a limit on GPUs in all"),
        ("QOSMaxGRESPerUser", "MaxTRESPerUser", "a limit on GPUs for each user"),
        ("QOSMaxGRESPerJob", "MaxTRES", "a limit on GPUs for each job"),
        ("QOSMaxGRESPerNode", "MaxTRESPerNode", "a limit on GPUs for each node"),
        ("QOSMinGRES", "MinTRES", "a minimum of GPUs for each job"),
        ("QOSMinCpuNotSatisfied", "MinTRES", "a minimum of CPUs for each job"),
        ("MaxGRESPerAccount", "MaxTRESPerAccount", "a limit on GPUs for each account"),
        ("QOSMaxNodePerUserLimit", "MaxTRESPerUser", "a limit on nodes for each user"),
        ("QOSMaxJobsPerUserLimit", "MaxJobsPerUser", "a limit on running jobs for each user"),
        ("QOSMaxWallDurationPerJobLimit", "MaxWall", "a limit on time for each job"),
        ("AssocGrpGRES", "GrpTRES", "a limit on GPUs in all"),
        ("AssocGrpGRESMinutes", "GrpTRESMins", "a limit on minutes of GPUs in all"),
        ("AssocGrpGRESRunMinutes", "GrpTRESRunMins", "a limit on minutes of GPUs in all"),
        ("AssocMaxGRESPerJob", "MaxTRES", "a limit on GPUs for each job"),
        ("AssocMaxJobsLimit", "MaxJobs", "a limit on running jobs"),
    ],
)
def test_a_quota_is_looked_up_under_sacctmgrs_name_for_it(four, reason, column, words):
    job = four.wait(reason=reason, qos="normal", account="lab")
    value = "0:07:00" if "Wall" in column else "7"
    if "TRES" in column:
        value = "gres/gpu=7"
    name, holder = ("alice", "user alice in account lab") if reason.startswith("Assoc") else ("normal", "QOS normal")
    found = explained(four, job, **{name: {column: value.replace("0:07:00", "7")}})
    assert (found.cause, found.message) == ("limit", f"{holder} has {words}, {column} {value} ({reason})")


def test_a_quota_may_be_that_of_an_account_further_up(four):
    job = four.wait(reason="AssocGrpGRES", qos="normal", account="lab")
    found = explained(four, job, dept={"GrpTRES": "gres/gpu=7"})
    assert found.message == "account dept has a limit on GPUs in all, GrpTRES gres/gpu=7 (AssocGrpGRES)"


def test_a_quota_may_be_the_partitions_and_is_named_also_without_slurmdbd(four):
    job = four.partition("gpu", QoS="shared").wait(reason="QOSMaxWallDurationPerJobLimit", qos="normal")
    found = explained(four, job, normal={"MaxWall": "120"}, shared={"MaxWall": "30"})
    assert found.message.startswith("QOS shared of partition gpu has")
    assert commands(found) == ["scontrol update JobId=1 TimeLimit=0:30:00"]
    assert explained(four, job, is_down=True).message.startswith("QOS normal has a limit on time for each job (")


@pytest.mark.parametrize(
    ("taken", "columns", "ending"),
    [
        ({"cpus": 60}, {"keys": "MinCPUsNode=8"}, "gpu01 has the GPUs but too few CPUs free"),
        ({"memory": 500000}, {"keys": "MinMemoryNode=64G"}, "gpu01 has the GPUs but too little memory free"),
        ({}, {"oversubscribe": "NO"}, "it needs whole nodes"),
    ],
)
def test_free_gpus_that_lack_something_else(four, taken, columns, ending):
    four.run("gpu[01-04]", gpus=0, **taken)
    found = explained(four, four.wait(**columns))
    assert (found.cause, found.message.endswith(ending)) == ("fragmentation", True)


def test_a_job_that_names_its_node_counts_only_the_gpus_there(four):
    four.run("gpu01", gpus=6)
    found = explained(four, four.wait(keys="ReqNodeList=gpu01"))
    assert found.message == "it needs 1 node with 8 GPUs, and only 2 GPUs are free on gpu01, which it asks for by name"


def test_without_a_plan_the_start_comes_from_the_running_jobs_limits(four):
    four.run("gpu[01-03]", ends=5 * HOUR), four.run("gpu04", ends=2 * HOUR)
    start = explained(four, four.wait()).start
    assert (start.at, start.is_planned, start.nodes) == (NOW + 2 * HOUR, False, ("gpu04",))


def test_drained_names_the_fewest_nodes_and_says_what_is_free_elsewhere(four):
    four.drain("gpu01", "smedic: ecc/remap-failed (replace): no rows").drain("gpu02").run("gpu04", gpus=6)
    four.drain("gpu03", "smedic: fabric/not-running (fix): it is down")
    found = explained(four, four.wait(nodes=3))
    assert (found.cause, found.advice[0].text) == ("drained", "Bring back gpu[02-03], gpu03 first")
    assert "only 2 GPUs are free" in found.remarks[0]


def test_a_drained_node_that_would_not_be_enough_is_not_the_cause(four):
    four.drain("gpu01").run("gpu[02-04]")
    assert explained(four, four.wait(nodes=2)).cause == "capacity"


@pytest.mark.parametrize(
    ("config", "words"), [({}, "backfill should start it"), ({"SchedulerType": "sched/builtin"}, "without backfill")]
)
def test_a_job_with_room_behind_others(config, words):
    schedule = Schedule(**config).nodes("gpu01")
    found = explained(schedule, schedule.wait(reason="Priority"))
    assert (found.cause, words in found.message, found.start) == ("priority", True, None)


def test_another_partition_is_offered_with_a_warning_only_where_none_is_open_to_all(four):
    four.nodes("a1", partition="owners").partition("owners", AllowAccounts="physics").run("gpu[01-04]")
    job = four.wait()
    assert explained(four, job).advice[0].text == "To start now, ask for partition owners (not open to everyone)"
    four.nodes("b1", partition="closing").partition("closing", State="DRAIN").nodes("c1", partition="open")
    assert commands(explained(four, job)) == [f"scontrol update JobId={job} Partition=open"]


def test_a_draining_partition_still_has_room_for_the_jobs_in_its_queue(four):
    assert explained(four, four.partition("gpu", State="DRAIN").wait(reason="None")).room


def test_a_job_that_waits_for_fewer_switches():
    schedule = Schedule().nodes("a1", leaf="a").nodes("b1", leaf="b")
    found = explained(schedule, schedule.wait(nodes=2, switches="1"))
    assert (found.cause, commands(found)) == ("fragmentation", ["scontrol update JobId=1 Switches=2"])


@pytest.mark.parametrize(("segment", "cause"), [(None, "fragmentation"), (1, "other"), (2, "fragmentation")])
def test_a_job_waits_for_one_block_or_for_whole_segments(segment, cause):
    schedule = Schedule(SLURM_VERSION="25.05.8").blocks().nodes("a[1-4]", leaf="a").nodes("b[1-4]", leaf="b")
    schedule.run("a1,b[1-3]")
    job = schedule.wait(nodes=4)
    if segment:
        schedule.details[-1] += f"   SegmentSize={segment}\n"
    assert explained(schedule, job).cause == cause


@pytest.mark.parametrize(
    ("version", "columns", "expected"),
    [
        ("22.05.8", {"per_job": "gres:gpu:16", "keys": "NumNodes=2"}, "TresPerJob=gres:gpu:8"),
        ("26.05.3", {"per_job": "gres/gpu:16", "keys": "NumNodes=2"}, "TresPerJob=gres/gpu:8"),
        ("24.11.5", {"per_node": "gres/gpu:8", "cpus_per_gres": "gres/gpu:2"}, None),
        ("24.11.5", {"per_task": "gres/gpu=2", "nodes": 4, "keys": "NumTasks=16"}, None),
    ],
)
def test_a_change_is_made_in_the_queue_only_where_slurm_copes(version, columns, expected):
    schedule = Schedule(SLURM_VERSION=version).nodes("gpu[01-04]")
    schedule.run("gpu[01-04]", gpus=0 if "per_task" in columns else 6)
    if "per_task" in columns:
        schedule.run("gpu01")
    found = explained(schedule, schedule.wait(gpus=0, **columns))
    assert commands(found) == ([f"scontrol update JobId={found.job.id} {expected}"] if expected else [])
    assert bool(found.advice[0].sbatch) != bool(expected)


def overtaken(small=3, ends=5 * HOUR, older=HOUR, **columns):
    schedule = Schedule().nodes("gpu[01-04]")
    schedule.run("gpu01", submitted=-9 * HOUR, ends=older)
    job = schedule.wait(nodes=4, submitted=-3 * HOUR, **columns)
    for _ in range(small):
        schedule.run("gpu02", gpus=1, submitted=-HOUR, ends=ends)
    return schedule, job


@pytest.mark.parametrize(
    ("story", "starves"),
    [
        ({}, True),
        ({"small": 2}, False),
        ({"ends": 30 * MINUTE}, False),
        ({"eligible_time": stamp(-MINUTE)}, False),
        ({"older": None, "ends": None}, True),
        ({"older": None, "plan": "gpu[01-04]", "starts": 9 * HOUR}, False),
    ],
)
def test_a_job_starves_when_three_smaller_and_later_ones_have_set_it_back(story, starves):
    assert bool(explained(*overtaken(**story)).overtaken_by) == starves


def test_the_reservation_for_a_starving_job_outlasts_it_and_meets_no_other():
    schedule, job = overtaken()
    assert "Duration=7:00:00 Nodes='gpu[01-04]' Users=alice" in commands(explained(schedule, job))[-2]
    found = explained(schedule.reserve("gpu01", HOUR, 2 * HOUR), job)
    assert (len(found.overtaken_by), [one for one in commands(found) if "reservation" in one.lower()]) == (3, [])


@pytest.mark.parametrize(
    ("kind", "mode", "columns", "is_named"),
    [
        ("preempt/partition_prio", "REQUEUE", {}, True),
        ("preempt/partition_prio", "OFF", {}, False),
        ("preempt/partition_prio", "REQUEUE", {"priority": "900"}, False),
        ("preempt/partition_prio", "REQUEUE", {"batch": "0"}, False),
        ("preempt/none", "REQUEUE", {}, False),
        ("preempt/qos", "REQUEUE", {"qos": "spot"}, True),
        ("preempt/qos", "REQUEUE", {"qos": "normal"}, False),
    ],
)
def test_only_lower_jobs_that_may_be_preempted_are_named(kind, mode, columns, is_named):
    schedule = Schedule(PreemptType=kind).nodes("gpu01").partition("gpu", PreemptMode=mode)
    victim = schedule.run("gpu01", **columns)
    job = schedule.wait(priority="500", qos="normal")
    found = explained(schedule, job, high={"Preempt": "spot"})
    assert found.preemptable == [victim] * is_named


def test_no_job_is_named_whose_gpus_are_not_needed():
    schedule = Schedule(PreemptType="preempt/partition_prio").nodes("gpu01").partition("gpu", PreemptMode="REQUEUE")
    _, large, _ = (schedule.run("gpu01", gpus=gpus, priority=str(n)) for n, gpus in enumerate((1, 6, 1)))
    assert explained(schedule, schedule.wait(gpus=4)).preemptable == [large]


def test_a_dependency_on_several_jobs(four):
    four.run("gpu01", id="1_3")
    job = four.wait(reason="Dependency", dependency="afterany:1_*(unfulfilled)?afterok:77(unfulfilled)")
    assert explained(four, job).message == "it waits for job 1 (running) to end or job 77 to succeed"


def test_waiting_tasks_with_several_reasons_are_explained_by_the_first(four):
    found = explained(four, four.wait(id="1_[2-5%1]", reason="JobArrayTaskLimit,BeginTime"))
    assert (found.cause, found.remarks[0]) == ("limit", "Some of these tasks wait for another reason: BeginTime.")


@pytest.mark.parametrize(("waiting", "other"), [("1_[2-5]", "1_1"), ("1+0", "1+1")])
def test_scontrol_cannot_resize_a_started_array_or_a_first_component(four, waiting, other):
    four.wait(id=waiting)
    four.run("gpu[01-04]", gpus=6, id=other)
    reshape = explained(four, "1").advice[0]
    assert (reshape.commands, reshape.sbatch) == ((), "--nodes=4 --gres=gpu:2 --partition=gpu --time=1:00:00")


def test_scontrol_gets_an_arrays_waiting_tasks_with_no_step_or_throttle(four):
    four.wait(id="1_[2-6:2,9-11%4]", reason="JobHeldUser")
    assert commands(explained(four, "1_4")) == ["scontrol release '1_[2,4,6,9-11]'"]


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ("1_3", r"job 1 has no task 3 in the queue; it has 1_\[2-6:2\]"),
        ("2_0", "it is not an array"),
        ("3", r"Slurm has no job 3; pending: 1_\[2-6:2\], 2\."),
        *((typed, "is not a job id") for typed in ("", "train", "1.0", "1,2", "-1", "1" * 99)),
    ],
)
def test_an_id_that_names_no_job(four, typed, error):
    four.wait(id="1_[2-6:2]"), four.wait()
    with pytest.raises(SmedicError, match=error):
        explained(four, typed)


def test_other_peoples_text_reaches_the_terminal_as_text(four, capsys):
    job = four.wait(reason="InvalidAccount", account="[red]x\x1b[2J\nJob 9")
    emit(lines(explained(four, job), four.snapshot()))
    assert r"account [red]x\x1b[2J Job 9 with" in capsys.readouterr().out
