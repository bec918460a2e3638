"""Paging where a site is less tidy: several crons, trials, a damaged history, a clock that is set back."""

import socket
from dataclasses import replace

import pytest

from made_up import NO_ANSWER, REMAP_FAILED, SKEW, blind
from smedic.control.manual import cases
from smedic.control.transaction import Transaction
from smedic.history.clerk import Clerk
from smedic.history.store import Store
from smedic.model.records import Observation, Told
from smedic.notify import occasions
from smedic.slurm.accounting import JobRun
from smedic.slurm.jobs import Job
from smedic.slurm.nodes import Reason
from smedic.sweep import Mode
from smedic.util.errors import SmedicError

ALL = [f"gpu{n:02}" for n in range(1, 9)]
SITE = Mode(apply=True, quiet=True, settings_file="/etc/smedic.yaml", usual_file="/etc/smedic.yaml")
UPDATE = "summary: s\nsteps: [drain, wait, run: flash, resume]"


def pages(webhook):
    return [title for title in webhook.titles() if title.startswith("page")]


def change(fake, name, **changes):
    fake.slurm.nodes[name] = replace(fake.slurm.nodes[name], **changes)


def lift(fake, name="gpu01"):
    fake.now += 5
    fake.slurm.hold(name, None)


def test_an_end_is_told_once_after_the_clock_is_set_back(fake, webhook):
    fake.sweep()
    fake.leap = 7200
    fake.slurm.hold("gpu01", "PSU swap")
    fake.sweep()
    lift(fake)
    fake.sweep()
    webhook.take()
    fake.leap = 0
    fake.sweep(12)
    assert webhook.titles() == []


@pytest.mark.parametrize(("reason", "by"), [("PSU swap", "bob"), ("smedic: ecc/remap-failed (replace): GPU 0", "root")])
def test_rebooting_a_held_idle_node_is_no_page(fake, webhook, reason, by):
    fake.slurm.hold("gpu01", reason, by)
    fake.sweep(2)
    change(fake, "gpu01", state="DOWN", reason=Reason("Node unexpectedly rebooted", "slurm", fake.now))
    fake.sweep(14)
    assert pages(webhook) == []


def test_a_node_that_slurm_has_drained_may_go_silent_without_a_page(fake, webhook):
    fake.slurm.hold("gpu01", "Kill task failed", "root")
    fake.sweep(2)
    fake.set("gpu01", NO_ANSWER)
    fake.sweep(3)
    assert pages(webhook) == []


def test_an_acknowledged_ticket_does_not_swallow_a_death_with_a_job(fake, webhook):
    fake.slurm.jobs = (Job("812", "812", "RUNNING", None, ("gpu01",), "ann"),)
    fake.set("gpu01", SKEW)
    fake.sweep()
    cases.note(["gpu01"], "tomorrow", None, fake.context, ack=True)
    fake.sweep(3)
    webhook.take()
    fake.go_down("gpu01")
    fake.slurm.jobs = ()
    fake.slurm.runs = [JobRun("812", "812", "NODE_FAIL", fake.now - 9000, fake.now, ("gpu01",), "ann")]
    fake.sweep(2)
    assert [title.split()[0] for title in webhook.titles()] == ["page"]


def test_an_acknowledged_part_pages_when_the_node_is_back_in_service_and_failing(fake, webhook):
    fake.set("gpu01", REMAP_FAILED)
    fake.sweep()
    cases.note(["gpu01"], "RMA sent", None, fake.context, ack=True)
    webhook.take()
    lift(fake)
    fake.sweep(2, mode=Mode(quiet=True))
    assert [title.split()[0] for title in webhook.titles()] == ["page"]


def test_a_trial_with_other_settings_takes_no_news_from_the_site(fake, webhook, other_webhook):
    fake.sweep(mode=SITE)
    fake.set("gpu01", REMAP_FAILED)
    fake.configure(notify={"urls": [other_webhook.url]})
    fake.sweep(mode=Mode(apply=True, settings_file="/root/trial.yaml", usual_file=SITE.usual_file))
    fake.configure(notify={"urls": [webhook.url]})
    fake.sweep(20, mode=SITE)
    assert webhook.titles() == ["ticket gpu01: GPU 0 could not remap a row"]


def test_a_trial_without_notify_does_not_stop_the_page_for_the_controller(fake, webhook):
    fake.sweep(mode=SITE)
    fake.configure()
    fake.sweep(mode=Mode(quiet=True, settings_file="/root/trial.yaml", usual_file=SITE.usual_file))
    fake.configure(notify={"urls": [webhook.url]})
    occasions.page_for_sweep(fake.context, SITE.settings_file, "the controller is away", "scontrol failed")
    assert webhook.titles() == ["page the controller is away"]


def test_a_second_cron_with_its_own_settings_gets_its_pages_and_ends(fake, webhook, pagerduty):
    def both():
        fake.configure(notify={"urls": [webhook.url]})
        fake.sweep(mode=replace(SITE, whole=False), only=ALL[:4])
        fake.configure(notify={"urls": [pagerduty.url]})
        fake.sweep(mode=replace(SITE, whole=False, settings_file="/etc/b.yaml"), only=ALL[4:])

    both()
    fake.go_down("gpu05")
    both()
    both()
    assert len(pagerduty.open) == 1


def test_cron_for_one_partition_does_not_page_for_the_others(fake, webhook):
    change(fake, "gpu08", partitions=("cpu",), gpus=0)
    mode = Mode(apply=True, quiet=True, whole=False)
    fake.sweep(mode=mode, only=ALL[:7])
    fake.go_down("gpu08")
    fake.sweep(14, mode=mode, only=ALL[:7])
    assert pages(webhook) == []


def test_cron_whose_partition_has_gone_pages(fake, webhook, tmp_path):
    (path := tmp_path / "config.yaml").write_text(f"notify:\n  urls: ['{webhook.url}']\n")
    fake.sweep(mode=Mode(apply=True, quiet=True, whole=False, settings_file=str(path)))
    occasions.after_failed_sweep(SmedicError("Slurm has no partition gpu"), path, str(path))
    assert webhook.titles() == ["page sweeps cannot run"]


def test_cron_as_an_admin_uses_the_last_good_destinations(fake, webhook, tmp_path, monkeypatch):
    monkeypatch.setattr(Store, "is_ours", False)
    monkeypatch.setattr(Store, "clerk", Clerk(fake.folder))
    (path := tmp_path / "urls").write_text(webhook.url)
    fake.configure(notify={"file": path})
    fake.sweep()
    path.unlink()
    fake.go_down("gpu01")
    fake.sweep(2)
    assert len(pages(webhook)) == 2


def test_a_playbooks_message_goes_to_the_last_good_destinations(fake, repairs, webhook, tmp_path):
    (path := tmp_path / "urls").write_text(webhook.url)
    repairs.configure(notify={"file": path})
    fake.sweep()
    path.unlink()
    repairs.write("tell", "summary: s\nsteps: [notify: flashed]")
    repairs.run("tell")
    path.write_text(webhook.url)
    fake.sweep()
    assert webhook.titles() == ["info gpu01: flashed"]


def test_pagerduty_resolves_although_the_hosts_name_has_changed(fake, pagerduty, monkeypatch):
    fake.go_down("gpu01")
    fake.sweep()
    monkeypatch.setattr(socket, "gethostname", lambda: "head2")
    fake.come_back("gpu01")
    fake.sweep(2)
    assert list(pagerduty.open) == []


def test_pagerduty_resolves_after_its_least_urgency_is_raised(fake, pagerduty):
    fake.configure(notify={"urls": [f"ticket {pagerduty.url}"]})
    fake.slurm.hold("gpu01", "Kill task failed", "root")
    fake.sweep()
    fake.configure(notify={"urls": [pagerduty.url]})
    fake.sweep()
    lift(fake)
    fake.sweep(2)
    assert list(pagerduty.open) == []


def test_repeats_do_not_pile_up_while_a_destination_is_away(fake, webhook):
    webhook.status = 500
    fake.go_down("gpu01")
    for _ in range(10):
        fake.now += 3600
        fake.sweep()
    fake.come_back("gpu01")
    fake.sweep()
    webhook.status = 200
    fake.sweep()
    assert len(pages(webhook)) == 2  # The first, and the last reminder.


def test_a_page_ends_when_the_node_is_back_although_the_history_is_damaged(fake, webhook):
    fake.go_down("gpu01")
    fake.sweep()
    (fake.folder / "history.db").write_bytes(b"\xff" * 8192)
    fake.come_back("gpu01")
    fake.sweep()
    webhook.take()
    fake.sweep(26)
    assert [title for title in pages(webhook) if "gpu01" in title] == []


def test_a_resolve_that_fails_once_without_a_history_is_sent_later(fake, pagerduty):
    occasions.page_for_sweep(fake.context, "", "the controller is away", "scontrol failed")
    good = (fake.folder / "history.db").read_bytes()
    (fake.folder / "history.db").write_bytes(b"\xff" * 8192)
    pagerduty.is_throttling = True
    fake.sweep()
    pagerduty.is_throttling = False
    (fake.folder / "history.db").write_bytes(good)
    fake.sweep(14)
    assert list(pagerduty.open) == []


def test_a_maintenance_window_is_no_blindness(fake, webhook):
    fake.slurm.maintenance = dict.fromkeys(ALL, "firmware")
    fake.set(" ".join(ALL), NO_ANSWER)
    fake.sweep(3)
    assert pages(webhook) == []


def test_nodes_that_have_just_powered_up_are_no_blindness(fake, webhook):
    for name in ALL[2:]:
        change(fake, name, flags=frozenset(["POWERING_UP", "NOT_RESPONDING"]))
    fake.set(" ".join(ALL[2:]), NO_ANSWER)
    finish = fake.start()
    for name in ALL[2:]:
        change(fake, name, flags=frozenset())
    finish()
    assert pages(webhook) == []


def test_a_page_with_no_case_does_not_advise_an_acknowledgement(fake, webhook):
    fake.faults = dict.fromkeys(ALL, Observation((blind("gpu"), blind("ecc"))))
    fake.sweep(3)
    [page] = webhook.take()
    assert ("--ack" in page["message"], "while all nodes are paused" in page["message"]) == (False, True)


def test_a_site_without_slurm_is_told_when_no_host_answers(fake, webhook):
    fake.slurm.nodes.clear()
    fake.sweep(only=ALL)
    fake.set(" ".join(ALL), NO_ANSWER)
    fake.sweep(5, only=ALL)
    assert pages(webhook) != []


def test_the_alert_for_a_host_that_is_no_longer_swept_ends(fake, pagerduty):
    fake.configure(notify={"urls": [f"ticket {pagerduty.url}"]})
    fake.set("login1", SKEW)
    fake.sweep(mode=Mode(apply=True, whole=False), only=["login1"])
    for _ in range(8):
        fake.now += 86400
        fake.sweep()
    assert list(pagerduty.open) == []


def test_a_broken_playbook_is_not_said_to_have_ended(fake, repairs, webhook):
    repairs.write("typo", "steps: [drian]")
    fake.set("gpu01", SKEW)
    fake.sweep()
    fake.set("gpu01")
    fake.sweep(8)
    assert "info ended: no playbook can run" not in webhook.titles()


def test_a_waiting_repair_that_nothing_continues_becomes_a_ticket(fake, repairs, webhook):
    fake.slurm.jobs = (Job("812", "812", "RUNNING", None, ("gpu01",), "ann"),)
    repairs.write("update", UPDATE)
    repairs.run("update")
    fake.slurm.jobs = ()
    for _ in range(4):
        fake.now += 4 * 3600
        fake.sweep()
    assert "gpu01" in fake.slurm.holds
    assert any(title.startswith("ticket") for title in webhook.titles())


def test_the_first_sweep_after_an_upgrade_tells_a_new_fault(fake, webhook):
    fake.configure()
    fake.set("gpu01", SKEW)
    fake.sweep()
    with Transaction.open(fake.context) as transaction:
        transaction.update("gpu01", told=Told(paged=("clock/skew",)))
    fake.configure(notify={"urls": [webhook.url]})
    fake.set("gpu01", SKEW, REMAP_FAILED)
    fake.sweep(14)
    assert webhook.titles() != []


def test_the_page_for_settings_quotes_no_url(fake, webhook, tmp_path):
    (path := tmp_path / "config.yaml").write_text("notify:\n  slack://T0KEN/a:\n")
    fake.sweep(mode=Mode(apply=True, quiet=True, settings_file=str(path)))
    occasions.after_failed_sweep(SmedicError("unused"), path, str(path))
    [page] = webhook.take()
    assert ("config.yaml:2" in page["message"], "T0KEN" in page["message"]) == (True, False)
