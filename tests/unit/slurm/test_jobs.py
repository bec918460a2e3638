import pytest

from made_up import cluster, node
from smedic.slurm.jobs import Job, parse_jobs


def test_a_line_becomes_a_job():
    assert parse_jobs("812_3|815|RUNNING|2027-01-15T08:00:00|ann|1|1|gpu[08-10],cpu1\n\n") == (
        Job("812_3", "815", "RUNNING", 1_800_000_000, ("cpu1", "gpu08", "gpu09", "gpu10"), "ann"),
    )


@pytest.mark.parametrize("ends", ["NONE", "N/A", "Unknown"])
def test_a_job_may_have_no_end(ends):
    assert parse_jobs(f"1|1|RUNNING|{ends}|ann|1|1|gpu01\n")[0].ends is None


@pytest.mark.parametrize(
    ("state", "idle"),
    [
        *((state, False) for state in ("RUNNING", "SUSPENDED", "CONFIGURING", "COMPLETING", "STOPPED", "NEW_TO_US")),
        *((state, True) for state in ("PENDING", "COMPLETED", "CANCELLED", "NODE_FAIL", "OUT_OF_MEMORY")),
    ],
)
def test_a_node_is_idle_when_no_unfinished_job_lists_it(state, idle):
    assert cluster(node(), jobs=parse_jobs(f"1|1|{state}|N/A|ann|1|1|gpu01\n")).is_idle(node()) == idle


def test_an_allocated_node_is_not_idle_even_if_its_job_is_hidden():
    assert not cluster().is_idle(node(state="MIXED"))


@pytest.mark.parametrize("shown", ["812_3", "812+3"])
def test_a_part_of_a_job_answers_to_its_own_ids_and_the_whole_jobs(shown):
    (job,) = parse_jobs(f"{shown}|815|RUNNING|N/A|ann|1|1|gpu01\n")
    assert [text for text in (shown, "812", "815", "81", "3", "812_4") if job.has_id(text)] == [shown, "812", "815"]


@pytest.mark.parametrize(
    ("flags", "why"), [("1|1", None), ("0|1", "it is set not to be requeued"), ("1|0", "it is no batch job")]
)
def test_a_job_says_why_it_cannot_be_requeued(flags, why):
    assert parse_jobs(f"1|1|RUNNING|N/A|ann|{flags}|gpu01\n")[0].why_no_requeue == why
