"""Which nodes `--due` takes."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from printed import dcgmi
from smedic.history.database import events
from smedic.model.probes import Output
from smedic.parsers.dcgm.results import LOAD_TESTS
from smedic.policy.holds import DIAGNOSING, Lease, reason_for, stand_in
from smedic.remote.detached import CommandState, Reply
from smedic.repair.step_context import Send
from smedic.slurm.jobs import QueuedJob
from smedic.util.errors import SmedicError
from smedic.util.words import DAY, HOUR

WEEK = 7 * DAY
TESTS = [dcgmi.entry_v4(name) for level in (2, 3) for name in LOAD_TESTS[level]]
PASSED = Reply(CommandState.DONE, output=Output(dcgmi.dump(dcgmi.document(*TESTS)), exit_code=0))
ROOMY = {"drains_per_hour": {"nodes": 20}, "holds_per_partition": {"nodes": 20}, "keep_in_service": 0}


@pytest.fixture(autouse=True)
def without_dcgm(runner):
    """The nodes that lack DCGM. The others pass."""
    names, answer = set(), runner._answer

    def reply(name, request):
        if not isinstance(request, Send) or request.command.verb == "look":
            return answer(name, request)
        return Reply(CommandState.MISSING, "dcgmi") if name in names else PASSED

    runner._answer = reply
    runner.configure(limits=ROOMY)
    return names


def cron(runner, period=WEEK, batch=4):
    runner.fake.now += HOUR
    if names := runner.due(period, batch):
        runner.diag(" ".join(names))
    return " ".join(name[-1] for name in names)


def change(fake, name, **fields):
    fake.slurm.nodes[name] = replace(fake.slurm.nodes[name], **fields)


def test_each_node_is_tested_once_in_a_period_and_the_longest_overdue_goes_first(fake, runner):
    runner.diag("gpu08")
    runner.diag("gpu02")
    assert [cron(runner) for _ in range(3)] == ["1 3 4 5", "6 7", ""]
    fake.now += WEEK
    assert cron(runner, batch=3) == "8 2 1"


def test_a_level_counts_for_those_below_it_and_not_for_those_above(runner):
    runner.diag("gpu01")
    assert [runner.due(WEEK, 1, level) for level in (2, 3, 4)] == [["gpu02"], ["gpu02"], ["gpu01"]]


def test_a_playbooks_diagnostic_counts(runner):
    runner.write("test", "summary: s\nsteps: [drain, wait, diagnose: 3, resume]")
    runner.run("test")
    assert runner.due(WEEK, 1) == ["gpu02"]


def test_the_last_test_outlasts_the_events(fake, runner):
    runner.diag("gpu01")
    fake.configure(history={"keep": "1d"})
    for _ in range(3):
        fake.now += DAY
        fake.sweep()
    assert (events(fake.folder, nodes=["gpu01"]), runner.due(WEEK, 1)) == ([], ["gpu02"])


def test_a_node_that_gives_no_result_goes_to_the_end_and_is_tried_again_the_next_day(fake, runner, without_dcgm):
    without_dcgm.update(["gpu01", "gpu02"])
    assert [cron(runner, batch=2) for _ in range(5)] == ["1 2", "3 4", "5 6", "7 8", ""]
    fake.now += DAY
    assert cron(runner) == "1 2"


def test_nodes_whose_test_never_starts_keep_no_other_out(runner):
    assert [runner.due(WEEK, 2) for _ in range(2)] == [["gpu01", "gpu02"], ["gpu03", "gpu04"]]


def test_nodes_that_cannot_be_tested_or_held_use_no_place_in_the_batch(fake, runner):
    change(fake, "gpu01", gpus=0)
    change(fake, "gpu02", partitions=("alone",))
    change(fake, "gpu03", state="MIXED")
    change(fake, "gpu04", flags=frozenset(["PLANNED"]))
    fake.slurm.hold("gpu05", "smedic: clock/offset (fix): 30 s behind")
    runner.configure(limits=ROOMY | {"keep_in_service": 1})
    assert runner.due(WEEK, 2) == ["gpu06", "gpu07"]


@pytest.mark.parametrize(
    ("job", "first"),
    [
        ({"planned_list": "gpu[01-02]"}, "gpu03"),
        ({"required_list": "gpu[01,03]"}, "gpu02"),
        ({"required_list": "gpu01", "begins_in": HOUR}, "gpu02"),
        ({"required_list": "gpu01", "begins_in": WEEK}, "gpu01"),
        ({"required_list": "gpu01", "priority": "0"}, "gpu01"),
        ({"required_list": "gpu01", "state": "COMPLETED"}, "gpu01"),
    ],
)
def test_a_node_that_a_pending_job_needs_is_left_alone(fake, runner, job, first):
    job = {"state": "PENDING", "priority": "9"} | job
    begins = datetime.fromtimestamp(fake.now + job.pop("begins_in", 0), UTC).isoformat()
    fake.slurm.pending = [QueuedJob("7", "7", eligible_time=begins, **job)]
    assert runner.due(WEEK, 1) == [first]


def test_a_node_is_left_alone_if_the_test_could_last_into_a_reservation(fake, runner):
    starts = {"gpu01": fake.now + HOUR, "gpu02": fake.now + DAY}
    for name, at in starts.items():
        fake.slurm.book(f"course-{name}", [name], at, at + HOUR)
    assert runner.due(WEEK, 1) == ["gpu02"]


def test_tests_that_still_run_count_against_the_batch(fake, runner):
    lease = Lease("diag 3", "root", fake.now + 600, "0123abcd", is_a_playbooks=False)
    fake.slurm.hold("gpu01", reason_for(stand_in(DIAGNOSING, "level 3"), "", lease))
    assert runner.due(WEEK, 2) == ["gpu02"]


def test_a_test_under_a_clock_that_was_ahead_does_not_count(fake, runner):
    fake.leap = 365 * DAY
    runner.diag("gpu01")
    fake.leap = 0
    assert runner.due(WEEK, 1) == ["gpu01"]


def test_without_the_history_it_refuses_to_choose(fake, runner):
    runner.diag("gpu01")
    for path in fake.folder.glob("*.db"):
        path.write_text("damaged" * 1000)
    with pytest.raises(SmedicError, match="--due needs the history"):
        runner.due(WEEK)
