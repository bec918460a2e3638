import math

import pytest

from smedic.slurm.jobs import QUEUE_COLUMNS, QueuedJob, parse_queue

MARK, NOW = "~mark~", 1_800_000_000


def printed(*jobs):
    return "".join(f"{MARK.join(job)}{MARK}\n" for job in jobs)


def test_there_is_a_column_for_each_field():
    assert len(QUEUE_COLUMNS) == len(QueuedJob._fields)


def test_free_text_stays_in_its_column():
    text = "a|b\n7|7|RUNNING\n\x1b[2J"
    jobs = [QueuedJob("1", "1", "PENDING", name=text, account=text, qos=text), QueuedJob("2", "2", "RUNNING")]
    assert parse_queue(printed(*jobs), MARK) == jobs


@pytest.mark.parametrize("end", [-2, -8])
def test_output_that_is_cut_short_is_refused(end):
    with pytest.raises(ValueError, match="columns"):
        parse_queue(printed(QueuedJob("1", "1", "PENDING"))[:end], MARK)


@pytest.mark.parametrize(
    ("shown", "tasks"),
    [("7", []), ("7+1", []), ("7_3", [3]), ("7_[1,3-4%2]", [1, 3, 4]), ("7_[1-7:3%100]", [1, 4, 7])],
)
def test_the_tasks_of_an_array(shown, tasks):
    assert [task for span in QueuedJob(shown, "7", "PENDING").tasks for task in span] == tasks


@pytest.mark.parametrize(
    ("shown", "seconds"),
    [("5:00", 300), ("1:00:00", 3600), ("2-00:00:00", 172800), ("UNLIMITED", math.inf), ("NOT_SET", None)],
)
def test_time_limits(shown, seconds):
    assert QueuedJob("1", "1", "PENDING", time_limit=shown).limit == seconds


@pytest.mark.parametrize(
    ("state", "shown", "ends"),
    [
        ("RUNNING", "2027-01-15T09:00:00", NOW + 3600),
        ("COMPLETING", "2027-01-15T07:00:00", NOW + 60),
        ("RUNNING", "2028-01-15T07:00:00", math.inf),
        ("RUNNING", "NONE", math.inf),
        ("SUSPENDED", "2027-01-15T09:00:00", math.inf),
    ],
)
def test_when_a_job_ends_at_the_latest(state, shown, ends):
    assert QueuedJob("1", "1", state, end_time=shown).ends(NOW) == ends


@pytest.mark.parametrize(("shown", "at"), [("2027-01-15T09:00:00", NOW + 3600), ("2028-01-15T07:00:00", None)])
def test_a_start_behind_jobs_with_no_limit_is_no_plan(shown, at):
    assert QueuedJob("1", "1", "PENDING", start_time=shown).planned_start(NOW) == at
