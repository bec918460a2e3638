"""How a network test's job is told from others, and the processes that run it."""

import logging
import os
import time

import pytest

from smedic.slurm.accounting import nettests_among
from smedic.slurm.jobs import parse_jobs
from smedic.slurm.processes import Cleaner, SlurmProcess
from smedic.slurm.reservations import Reservation, maintenance_in, nettests_in, new_nettest_name


def eventually(look):
    for _ in range(3000):
        if found := look():
            return found
        time.sleep(0.01)
    raise AssertionError("it has not happened in 30 s")


@pytest.mark.parametrize(
    ("reservation", "is_nettest"),
    [(new_nettest_name(), True), ("(null)", False), ("smedic-nettest", False), (f"a|{new_nettest_name()}", False)],
    ids=["its own", "none", "the job's name", "a name that ends alike"],
)
def test_a_running_job_is_known_by_its_reservation(reservation, is_nettest):
    [job] = parse_jobs(f"1|1|RUNNING|N/A|ann|1|1|gpu01|{reservation}\n")
    assert (job.is_nettest, job.nodes) == (is_nettest, ("gpu01",))


def test_an_ended_job_is_known_by_the_whole_of_an_admins_comment():
    assert nettests_among('1|smedic-nettest\n2|(null)\n3|\n4|{"name": "5|smedic-nettest"}\n') == {"1"}


def test_its_reservation_is_no_maintenance():
    own = Reservation(new_nettest_name(), 0, 60, ("gpu01",), is_active=True, flags=("MAINT",))
    assert (maintenance_in([own]), nettests_in([own])) == ({}, {"gpu01": own.name})


def test_the_log_of_a_step_has_no_value_of_a_variable(caplog):
    caplog.set_level(logging.DEBUG, "smedic")
    process = SlurmProcess(["env", "TOKEN=hunter2", "printenv", "TOKEN"], os.environ)
    assert eventually(process.output).stdout == "hunter2\n"
    assert ("env TOKEN=... printenv" in caplog.text, "hunter2" in caplog.text) == (True, False)


def test_the_cleaner_runs_only_its_last_script_and_only_at_the_end(tmp_path):
    cleaner = Cleaner(os.environ)
    cleaner.set(f"touch {tmp_path}/first")
    cleaner.set(f"again touch {tmp_path}/last")
    assert list(tmp_path.iterdir()) == []
    cleaner.release()
    assert [path.name for path in eventually(lambda: list(tmp_path.iterdir()))] == ["last"]
