from dataclasses import replace

import pytest

from made_up import DOUBLE_BIT, ECC_OFF, HEALTHY, NO_ANSWER, SKEW
from smedic.control.manual import pauses
from smedic.model.records import Observation
from smedic.sweep import Mode


def news(fake, times=3):
    """The nodes that each of some sweeps prints."""
    return [fake.sweep() and " ".join(node.name for node in fake.news.nodes) for _ in range(times)]


def test_a_healthy_cluster_is_quiet_from_the_first_sweep_on(fake):
    assert (news(fake), fake.news.this_host) == (["", "", ""], ())


@pytest.mark.parametrize("finding", [ECC_OFF, NO_ANSWER])
def test_a_problem_is_printed_once_and_so_is_its_end(fake, finding):
    fake.set("gpu01", finding)
    assert news(fake) == ["gpu01", "", ""]
    fake.set("gpu01")
    assert news(fake) == ["gpu01", "", ""]


def test_a_grave_fault_ends_with_its_remedy_and_not_with_its_symptom(fake):
    fake.set("gpu01", DOUBLE_BIT)
    assert news(fake) == ["gpu01", "", ""]
    fake.set("gpu01")
    assert news(fake) == ["", "", ""]
    fake.slurm.boot("gpu01")
    assert news(fake) == ["gpu01", "", ""]


def test_a_resume_is_news(fake):
    fake.set("gpu01", SKEW)
    fake.sweep()
    fake.set("gpu01")
    assert news(fake, 5) == ["gpu01", "", "gpu01", "", ""]


def test_an_admins_own_sweep_takes_no_news_from_cron(fake):
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep(mode=Mode(apply=True))
    assert news(fake) == ["gpu01", "", ""]


def test_an_admins_work_on_a_healthy_node_is_no_news(fake):
    fake.slurm.hold("gpu01", "PSU swap")
    before = news(fake)
    fake.slurm.hold("gpu01", None)
    assert set(before + news(fake)) == {""}


def test_an_incident_is_printed_once(fake):
    fake.set(" ".join(fake.slurm.nodes), SKEW)
    assert [fake.sweep() and len(fake.news.incidents) for _ in range(2)] == [1, 0]


def test_a_silence_is_no_news_but_its_end_is(fake):
    fake.set("gpu01", ECC_OFF)
    fake.sweep()
    pauses.silence("ecc", None, fake.now + 700, "", fake.context)
    assert news(fake, 4) == ["", "", "gpu01", ""]


def test_a_sweep_that_misses_a_withheld_failure_does_not_make_it_news_again(fake):
    fake.slurm.maintenance = {"gpu01": "firmware"}
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    fake.faults["gpu01"] = Observation((replace(HEALTHY, check="clock"),), complete=False)
    fake.sweep()
    fake.set("gpu01", DOUBLE_BIT)
    assert news(fake) == ["", "", ""]


def test_trouble_on_this_host_is_printed_once_and_so_is_its_end(fake, tmp_path):
    printed = []
    for settings in ({"metrics_file": tmp_path / "no/such"}, {}):
        fake.configure(**settings)
        printed += [fake.sweep() and [finding.status for finding in fake.news.this_host] for _ in range(2)]
    assert printed == [["warn"], [], ["pass"], []]
