from dataclasses import replace

import pytest

from made_up import DAY, HOUR, MINUTE, NOW, node
from past import END, START, event, run, xid
from smedic.forensics.archive import reconciled, whole_runs
from smedic.forensics.evidence import JobHistory
from smedic.forensics.verdict import judge, most_relevant
from smedic.model.records import NewState
from smedic.slurm.accounting import Absence
from smedic.slurm.jobs import Share

NODES = {name: node(name) for name in ("gpu01", "gpu02")}
APPLICATION = "possible application"


def judged(job, *events, nodes=NODES, **more):
    by_node = {name: sorted((e for e in events if e.node == name), key=lambda e: e.at) for name in nodes}
    return judge(job, JobHistory(NOW, nodes, by_node, **more))


def verdict(job, *events, **more):
    found = judged(job, *events, **more)
    words = (found.confidence, found.node or found.blame, found.gpu)
    return " ".join(str(word) for word in words if word is not None)


def test_a_fault_just_before_the_end_names_the_node_the_gpu_and_its_serial():
    assert judged(run(), xid(79, END - 40)).message == (
        "Probably GPU 3 of gpu02, serial S3. The job exited with code 1, 40 s after this: xid/79 happened."
    )


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        (START - 2 * DAY, APPLICATION),
        (START - HOUR, "possible gpu02 3"),
        (END - 5 * HOUR, "possible gpu02 3"),
        (END - 30 * MINUTE, "likely gpu02 3"),
        (END + 5, "likely gpu02 3"),
        (END + MINUTE, "possible gpu02 3"),
        (END + 15 * MINUTE, APPLICATION),
    ],
)
def test_confidence_follows_the_time_of_the_fault(at, expected):
    assert verdict(run(), xid(79, at)) == expected


@pytest.mark.parametrize(
    ("state", "with_a_fault", "without"),
    [
        ("CANCELLED", "likely gpu02 3", "none"),
        ("REQUEUED", "likely gpu02 3", "none"),
        ("TIMEOUT", "possible gpu02 3", "none"),
        ("COMPLETED", "possible gpu02 3", "none"),
        ("PREEMPTED", "none", "none"),
        ("OUT_OF_MEMORY", "likely application", "likely application"),
        ("NODE_FAIL", "likely gpu02 3", "likely node"),
    ],
)
def test_the_way_in_which_a_job_ended_counts(state, with_a_fault, without):
    assert (verdict(run(state), xid(79, END - MINUTE)), verdict(run(state))) == (with_a_fault, without)


def test_a_job_that_completed_long_after_a_fault_was_not_killed():
    assert verdict(run("COMPLETED"), xid(79, END - 5 * HOUR)) == "none"


@pytest.mark.parametrize("state", ["RUNNING", "TIMEOUT"])
def test_a_job_that_outlasts_a_fault_may_have_hung(state):
    assert "may have hung" in judged(run(state), xid(79, END - 5 * HOUR)).message


def test_the_first_fault_is_the_cause_and_the_others_are_mentioned():
    found = judged(run(), xid(74, END - 50, "gpu01", 0), xid(79, END - 55))
    assert (found.node, found.gpu, "against gpu01 too" in found.message) == ("gpu02", 3, True)


def test_an_applications_error_points_at_it_unless_the_hardware_broke_too():
    assert verdict(run(), xid(31, END - 9)) == "likely application"
    assert verdict(run(), xid(31, END - 9), xid(79, END - 5 * HOUR)) == "likely application"
    assert verdict(run(), xid(31, END - 9), xid(79, END - 5)) == "likely gpu02 3"


def test_of_the_warnings_only_a_contained_memory_error_kills():
    assert [verdict(run(), xid(number, END - 5)) for number in (94, 92)] == ["likely gpu02 3", APPLICATION]


def test_what_the_next_sweep_finds_counts_if_it_can_kill_a_job():
    assert verdict(run(), event("fail", "ecc/uncorrectable", END + 4 * MINUTE, gpu=2)) == "likely gpu02 2"
    assert verdict(run(), event("fail", "ib/down", END + 20 * MINUTE)) == "possible gpu02"
    assert verdict(run(), event("fail", "clock/skew", END + MINUTE)) == APPLICATION


def test_the_log_dates_what_a_sweep_finds():
    assert verdict(run(), xid(79, END + 200), event("fail", "gpu/lost", END + 240)) == "possible gpu02 3"


def test_a_failure_from_before_the_job_counts_until_it_is_mended():
    failure = event("fail", "fabric/not-running", START - 3 * DAY)
    rebooted = NODES | {"gpu02": replace(NODES["gpu02"], booted=START - DAY)}
    assert verdict(run(), failure) == "possible gpu02"
    assert verdict(run(), failure, event("cleared", "fabric/not-running", START + MINUTE)) == APPLICATION
    assert verdict(run(), failure, replace(event("cleared", "fabric/not-running", START), gpu=3)) == APPLICATION
    assert verdict(run(), failure, event("resume", None, START - MINUTE)) == APPLICATION
    assert verdict(run(), failure, nodes=rebooted) == APPLICATION


def test_the_application_is_not_blamed_while_a_log_is_unread():
    assert verdict(run(), unread={"gpu02": "no answer in 10 s"}) == "none"


def test_the_node_of_a_node_failure_is_found_in_any_source():
    job, rebooted = run("NODE_FAIL"), NODES | {"gpu02": replace(NODES["gpu02"], booted=END + 5 * MINUTE)}
    assert {
        verdict(replace(job, failed_node="gpu02")),
        verdict(job, absences=[Absence("gpu02", END, None, "DOWN*", "Not responding")]),
        verdict(job, event("held", None, END, text='set DOWN by slurm, "Not responding"', state=NewState.DOWN)),
        verdict(job, event("unknown", "ssh/timeout", END - 2 * MINUTE)),
        verdict(job, event("unknown", "ssh/connection-lost", END - 2 * MINUTE)),
        verdict(job, nodes=rebooted),
        verdict(run("NODE_FAIL", "gpu02")),
    } == {"likely gpu02"}


def test_a_reboot_after_an_ordinary_failure_blames_no_node():
    assert verdict(run(), nodes=NODES | {"gpu02": replace(NODES["gpu02"], booted=END + MINUTE)}) == APPLICATION


def test_a_node_that_is_silent_now_is_suspect_only_soon_after_the_job():
    silent = {"silent": {"gpu02": "no answer"}, "unread": {"gpu02": "no answer"}}
    assert [verdict(run(end=end), **silent) for end in (NOW - MINUTE, END)] == ["possible gpu02", "none"]


def test_a_fault_under_the_next_job_is_that_jobs():
    following = run("RUNNING", "gpu02", id="813", start=END + 5)
    assert verdict(run(), xid(79, END + MINUTE), others=[following]) == APPLICATION
    assert verdict(run(), event("fail", "gpu/lost", END + MINUTE), others=[following]) == "possible gpu02"


def test_a_line_that_is_dated_seconds_late_may_be_this_jobs_or_the_next():
    following = {"others": [run("RUNNING", id="813", start=END)]}
    assert verdict(run(), xid(79, END + 1), **following) == "likely gpu02 3"
    assert verdict(run(), xid(79, END + 5), **following) == "possible gpu02 3"
    assert judged(run(), xid(13, END + 5), **following).message.endswith("; another job had the node by then.")


def test_a_driver_that_hangs_around_the_end_is_suspect():
    hangs = [event("unknown", "gpu/timeout", at) for at in (END + MINUTE, END + 20 * MINUTE)]
    assert [verdict(run(), hang) for hang in hangs] == ["possible gpu02", APPLICATION]
    assert verdict(run(), hangs[0], others=[run("RUNNING", id="813", start=END)]) == "possible gpu02"


def test_another_jobs_gpu_is_not_blamed():
    job, neighbour, fault = run(nodes="gpu02"), run("RUNNING", "gpu02", id="813"), xid(79, END - 5)

    def holding(*indices):
        return {"others": [job, neighbour], "shares": {"813": {"gpu02": Share(2, frozenset(indices))}}}

    assert verdict(job, fault, **holding(2, 3)) == APPLICATION
    assert verdict(job, fault, **holding(0, 1)) == "likely gpu02 3"
    assert verdict(neighbour, xid(79, NOW - 5), **holding(0, 1)) == "none"
    assert verdict(replace(job, gpus=0), fault) == APPLICATION


def test_a_gpu_on_a_shared_node_is_only_possibly_this_jobs():
    job, neighbour = run(nodes="gpu02"), run(nodes="gpu02", id="813", end=END + HOUR / 2)
    assert verdict(job, xid(79, END - 5), others=[job, neighbour]) == "possible gpu02 3"
    assert verdict(job, xid(79, END - 5), others=[job, replace(neighbour, gpus=0)]) == "likely gpu02 3"
    assert verdict(replace(job, gpus=8), xid(79, END - 5), others=[neighbour]) == "likely gpu02 3"


def test_the_controller_knows_better_than_accounting_except_while_a_job_completes():
    assert reconciled(run(), run("RUNNING")) == reconciled(run(), run(nodes="gpu01")) == run()
    assert reconciled(run("COMPLETING", "gpu02"), run()) == run()
    assert reconciled(run("NODE_FAIL"), run("NODE_FAIL", failed_node="gpu02")).failed_node == "gpu02"


def test_the_parts_of_a_heterogeneous_job_are_judged_together():
    [whole] = whole_runs([run("CANCELLED", "gpu01", id="812+0"), run("FAILED", "gpu02", id="812+1")])
    assert (whole.id, whole.state, verdict(whole, xid(79, END - 5))) == ("812", "FAILED", "likely gpu02 3")


def test_a_requeued_job_is_answered_by_its_last_run_that_went_wrong():
    first, waiting = run("NODE_FAIL", "gpu02"), run("PENDING", "", start=None, end=None)
    second = run(nodes="gpu01", start=END + 120, end=END + 180)
    assert most_relevant([judged(one) for one in whole_runs([waiting, first])]).node == "gpu02"
    assert most_relevant([judged(first), judged(replace(second, state="COMPLETED"))]).node == "gpu02"
    assert most_relevant([judged(first), judged(second)]).blame == "application"


def test_a_pending_job_is_not_said_never_to_have_run():
    assert judged(run("PENDING", "", start=None, end=None)).message == "It is pending, and no run of it is on record."


def test_an_array_is_answered_by_the_task_that_a_node_killed():
    tasks = [run(nodes="gpu02", id="812_1"), run(nodes="gpu01", id="812_2")]
    assert most_relevant([judged(task, xid(79, END - 5)) for task in tasks]).run.id == "812_1"
