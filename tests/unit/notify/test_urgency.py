"""What is a page, a ticket or information, and that every case is told from its start to its end."""

import pytest

from made_up import DOUBLE_BIT, HELD_FOR_ECC, NO_ANSWER, REMAP_FAILED, SKEW, blind
from smedic.control.manual import cases, pauses
from smedic.history import database
from smedic.model.records import Observation
from smedic.notify import occasions
from smedic.slurm.accounting import JobRun
from smedic.slurm.client import SlurmError
from smedic.slurm.jobs import Job
from smedic.sweep import Mode

ALL = "gpu01 gpu02 gpu03 gpu04 gpu05 gpu06 gpu07 gpu08"


def test_a_fault_that_repairs_itself_is_information(fake, repairs, webhook):
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    repairs.remediate()
    fake.sweep(2)
    start, end = webhook.titles()
    assert start == "info gpu01: GPU 2 has 3 double-bit errors"
    assert end.startswith("info gpu01: back in service after ")
    assert "through gpu-reset; was ecc/uncorrectable" in end
    assert database.closed_cases(fake.folder, 0)[0].waits == ()


def test_a_case_that_opens_and_closes_between_two_sweeps_is_told(fake, repairs, webhook):
    fake.sweep()
    fake.slurm.hold("gpu01", HELD_FOR_ECC, "root")
    repairs.remediate()
    fake.sweep(2)
    [end] = webhook.titles()
    assert "through gpu-reset; was ecc/uncorrectable" in end


def test_a_repair_that_fails_is_one_ticket(fake, repairs, webhook):
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    webhook.take()
    repairs.exit_code = 1
    repairs.remediate()
    fake.sweep(30)
    assert [title.partition(": gpu-reset")[0] for title in webhook.titles()] == ["ticket gpu01: it needs a person"]


def test_a_new_part_is_a_ticket(fake, repairs, webhook):
    repairs.run("replace")
    fake.sweep(2)
    assert [title.partition(" part")[0] for title in webhook.titles()] == ["ticket gpu01: It needs a new"]


def test_an_unattended_repair_that_never_begins_becomes_a_ticket(fake, repairs, webhook):
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep(20)
    _, late = webhook.take()
    assert (late["type"], "does cron run `smedic remediate --apply`?" in late["message"]) == ("warning", True)


def test_the_wait_for_an_approval_is_on_record_also_with_nowhere_to_notify(fake, runner):
    runner.configure()
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep(5)
    runner.run("gpu-reset")
    [wait] = database.closed_cases(fake.folder, 0)[0].waits
    assert wait.ended - wait.began == pytest.approx(1200, abs=5)


def test_nodes_that_go_down_together_are_one_page_with_their_jobs_and_one_end(fake, webhook):
    fake.sweep()
    fake.go_down("gpu01 gpu02")
    fake.slurm.runs = [
        JobRun("812", "812", "NODE_FAIL", fake.now - 9000, fake.now, ("gpu01", "gpu02"), "ann"),
        JobRun("811", "811", "FAILED", fake.now - 9000, fake.now, ("gpu01",), "ann"),
        JobRun("700", "700", "NODE_FAIL", fake.now - 9000, fake.now - 8000, ("gpu01",), "ann"),
    ]
    fake.sweep(6)
    [page] = webhook.take()
    assert page["type"] == "failure"
    assert page["message"].splitlines() == [
        'gpu[01-02]: set DOWN by Slurm, "Not responding"',
        "gpu[01-02]: it took job 812 of ann with it, which ran on gpu[01-02]",
        "These are 2 of the 4 nodes under leaf1.",
        "This repeats every hour. To stop it: smedic note 'gpu[01-02]' TEXT --ack",
        "Next: smedic node gpu01",
    ]
    fake.come_back("gpu01 gpu02")
    fake.sweep(2)
    assert webhook.titles() == ["info gpu[01-02]: 2 cases closed"]


def test_a_page_repeats_until_it_is_acknowledged(fake, webhook):
    fake.set("gpu01", NO_ANSWER)
    assert [fake.sweep() and len(webhook.take()) for _ in range(3)] == [0, 1, 0]
    fake.sweep(24)
    assert webhook.titles() == ["page gpu01: does not answer: no answer in 10 s"] * 2
    cases.note(["gpu01"], "on my way", None, fake.context, ack=True)
    fake.sweep(24)
    assert webhook.take() == []


@pytest.mark.parametrize(
    ("reason", "by", "title"),
    [
        ("Kill task failed", "root", 'ticket gpu01: drained by Slurm, "Kill task failed"'),
        ("PSU swap", "bob", 'info gpu01: drained by bob, "PSU swap"'),
    ],
)
def test_other_holds_are_told_once_and_so_is_their_end(fake, webhook, reason, by, title):
    fake.slurm.hold("gpu01", reason, by)
    fake.sweep(20)
    fake.slurm.hold("gpu01", None)
    fake.sweep(2)
    assert webhook.titles() == [title, f"info gpu01: back in service after 1h45m; was {title.partition(': ')[2]}"]


def test_a_node_that_a_person_holds_may_go_silent_without_a_page(fake, webhook):
    fake.slurm.hold("gpu01", "PSU swap")
    fake.set("gpu01", NO_ANSWER)
    fake.sweep(20)
    assert {message["type"] for message in webhook.take()} == {"info"}


def test_different_troubles_under_one_switch_are_one_message(fake, webhook):
    fake.set("gpu05", DOUBLE_BIT)
    fake.go_down("gpu06")
    fake.set("gpu01", REMAP_FAILED)
    fake.sweep()
    assert webhook.titles() == [
        "page gpu[05-06]: 2 nodes: down, ecc/uncorrectable",
        "ticket gpu01: GPU 0 could not remap a row",
    ]


def test_a_hung_job_is_a_page_although_its_node_is_drained(fake, webhook):
    fake.slurm.jobs = (Job("812", "812", "RUNNING", None, ("gpu01",), "ann"),)
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep(13)
    fake.slurm.jobs = ()
    fake.sweep(24)
    assert webhook.titles() == ["page gpu01: GPU 2 has 3 double-bit errors"] * 2


def test_a_common_cause_is_one_page_that_repeats_and_ends(fake, webhook):
    fake.set(ALL, SKEW)
    fake.sweep(13)
    assert webhook.titles() == ["page INCIDENT: clock/skew fails on 8 nodes"] * 2
    fake.set(ALL)
    fake.sweep(2)
    assert webhook.titles() == ["info gpu[01-08]: 8 cases closed", "info ended: INCIDENT: clock/skew fails on 8 nodes"]


def test_a_look_changes_no_alert(fake, webhook):
    pauses.pause(None, fake.now + 86400, "cables", fake.context)
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    fake.set("gpu01", DOUBLE_BIT, REMAP_FAILED)
    fake.sweep(mode=Mode())
    fake.sweep(only=["gpu02"])
    assert webhook.titles() == ["page gpu01: GPU 2 has 3 double-bit errors"]


class TestSmedicsOwnTrouble:
    @pytest.mark.parametrize("seen", [Observation((NO_ANSWER,)), Observation((blind("gpu"), blind("ecc")))])
    def test_being_blind_on_most_nodes_is_one_page(self, fake, webhook, seen):
        fake.faults = dict.fromkeys(ALL.split()[:6], seen)
        fake.sweep(5)
        assert webhook.titles() == ["page smedic cannot check 6 of 8 nodes"]
        fake.faults = {}
        fake.sweep()
        assert "info ended: smedic cannot check 6 of 8 nodes" in webhook.titles()

    def test_a_controller_that_is_away_is_a_page_that_repeats_unless_all_is_paused(self, fake, webhook):
        def sweeps_fail(times):
            for _ in range(times):
                fake.now += 300
                occasions.page_for_sweep(fake.context, "", "the controller is away", "scontrol failed")
            return webhook.titles()

        fake.sweep()
        assert sweeps_fail(13) == ["page the controller is away"] * 2
        pauses.pause(None, fake.now + 86400, "upgrade", fake.context)
        assert sweeps_fail(24) == []
        fake.sweep(2)
        assert webhook.titles() == ["info ended: the controller is away"]

    def test_settings_that_do_not_load_page_the_last_good_destinations(self, fake, webhook, tmp_path):
        (path := tmp_path / "config.yaml").write_text("resume_afer: 5m\n")
        fake.sweep(mode=Mode(apply=True, quiet=True, settings_file=str(path)))
        occasions.after_failed_sweep(SlurmError("unused"), path, "/root/trial.yaml")
        assert webhook.take() == []
        occasions.after_failed_sweep(SlurmError("unused"), path, str(path))
        [page] = webhook.take()
        assert (page["title"].endswith("the settings do not load"), "resume_afer" in page["message"]) == (True, True)

    def test_a_file_of_destinations_that_has_gone_is_a_page_and_loses_no_news(self, fake, webhook, tmp_path):
        (path := tmp_path / "urls").write_text(webhook.url)
        fake.configure(notify={"file": path})
        fake.sweep()
        path.unlink()
        fake.set("gpu01", REMAP_FAILED)
        fake.sweep(2)
        assert webhook.titles() == ["page notify does not load", "ticket gpu01: GPU 0 could not remap a row"]

    def test_a_playbook_that_does_not_load_is_a_page_and_no_trouble_of_the_history(self, fake, repairs, webhook):
        repairs.write("typo", "steps: [drian]")
        fake.set("gpu01", DOUBLE_BIT)
        fake.sweep()
        assert (webhook.titles()[0], fake.report.this_host) == ("page no playbook can run", ())

    def test_a_damaged_record_of_alerts_is_left_alone_and_stops_no_message(self, fake, webhook):
        fake.sweep()
        (fake.folder / "alerts.json").write_text("{")
        fake.set("gpu01", REMAP_FAILED)
        fake.sweep(3)
        assert (len(webhook.take()), (fake.folder / "alerts.json").read_text()) == (1, "{")
