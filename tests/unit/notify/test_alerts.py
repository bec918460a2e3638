from dataclasses import replace

import pytest

from made_up import DOUBLE_BIT, ECC_OFF, HEALTHY, HELD_FOR_ECC, REMAP_FAILED, SKEW, blind
from smedic.control.manual import cases as manual_cases
from smedic.control.manual import pauses
from smedic.history import clerk, database
from smedic.history.database import HistoryError
from smedic.notify import delivery
from smedic.slurm.jobs import Job
from smedic.sweep import Mode

ECC_TICKET = "ticket gpu01: GPU 2 has 3 double-bit errors"


def test_a_fault_that_heals_is_told_once_and_so_is_its_end(fake, webhook):
    fake.set("gpu01", replace(SKEW, check="host", code="not-mounted", message="/scratch is not mounted"))
    fake.sweep(3)
    fake.set("gpu01", replace(HEALTHY, check="host"))
    fake.sweep(6)
    start, end = webhook.take()
    assert (start["type"], end["type"]) == ("info", "info")
    assert start["message"].splitlines() == [
        "gpu01: host/not-mounted: /scratch is not mounted",
        "gpu01: drained",
        "Next: smedic node gpu01",
    ]
    assert end["message"] == "gpu01: back in service after 25m; was host/not-mounted: /scratch is not mounted"


def test_warnings_unknowns_and_silenced_failures_send_nothing(fake, webhook):
    pauses.silence("clock", None, fake.now + 86400, "", fake.context)
    for name, finding in (("gpu01", ECC_OFF), ("gpu02", blind("ecc")), ("gpu03", SKEW)):
        fake.set(name, finding)
    fake.sweep(5)
    assert webhook.titles() == []


def test_a_fault_that_was_silenced_before_anyone_was_told_is_told_when_the_silence_ends(fake, webhook):
    fake.set("gpu01", SKEW)
    fake.configure()
    fake.sweep(mode=Mode(quiet=True))
    pauses.silence("clock", None, fake.now + 3600, "", fake.context)
    fake.configure(notify={"urls": [webhook.url]})
    fake.sweep(2)
    assert (bool(fake.case()), webhook.titles()) == (True, [])
    fake.now += 3600
    fake.sweep()
    assert webhook.titles() == ["ticket gpu01: 412 s ahead of this host"]


def test_an_admins_look_sends_nothing_and_leaves_it_to_cron(fake, webhook):
    fake.set("gpu01", SKEW)
    fake.sweep(mode=Mode())
    assert webhook.titles() == []
    fake.sweep()
    assert webhook.titles() == ["ticket gpu01: 412 s ahead of this host"]


def test_nodes_that_lost_their_time_source_are_one_message_and_another_fault_is_another(fake, webhook):
    fake.set("gpu05 gpu06", SKEW)
    fake.set("gpu07", replace(SKEW, code="offset"))
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep(2)
    clock, ecc = webhook.take()
    assert ecc["title"].endswith("gpu01: GPU 2 has 3 double-bit errors")
    assert clock["title"].endswith("[page]: gpu[05-07]: 412 s ahead of this host")
    assert "gpu07: still in service: not drained: 2 software drains" in clock["message"]
    assert "These are 3 of the 4 nodes under leaf2." in clock["message"]


def test_nodes_that_join_an_incident_are_no_new_one(fake, webhook):
    fake.set("gpu01 gpu02 gpu03 gpu04 gpu05", SKEW)
    fake.sweep()
    fake.set("gpu06", SKEW)
    fake.sweep(2)
    [message] = webhook.take()
    assert "INCIDENT: clock/skew fails on 5 nodes" in message["title"]


def test_a_second_fault_of_a_held_node_goes_out(fake, webhook):
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    fake.set("gpu01", DOUBLE_BIT, REMAP_FAILED)
    fake.sweep(2)
    assert webhook.titles() == [ECC_TICKET, "ticket gpu01: GPU 0 could not remap a row"]


def test_a_hooks_drain_goes_out_even_if_the_sweep_sees_no_fault(fake, webhook):
    pauses.silence("ecc/off", None, fake.now + 86400, "", fake.context)
    fake.set("gpu01", ECC_OFF)
    for _ in range(2):
        fake.slurm.hold("gpu01", None)  # A person has resumed it in between.
        fake.slurm.hold("gpu01", HELD_FOR_ECC, by="root")
        fake.sweep(2)
        assert webhook.titles() == [ECC_TICKET]


def test_a_drain_that_was_withheld_goes_out_when_it_happens(fake, webhook):
    pauses.pause(None, fake.now + 700, "cables", fake.context)
    fake.set("gpu01", DOUBLE_BIT)
    assert [fake.sweep() and len(webhook.titles()) for _ in range(4)] == [1, 0, 1, 0]


def test_events_that_the_digest_cannot_read_cost_no_alert(fake, webhook, monkeypatch):
    def damaged(*arguments, **filters):
        raise HistoryError("it is damaged")

    fake.sweep()
    fake.now += 86400
    monkeypatch.setattr(database, "events", damaged)
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    assert webhook.titles()[0] == ECC_TICKET


@pytest.mark.parametrize(
    ("finding", "job", "line"),
    [
        (
            DOUBLE_BIT,
            {},
            "job 812 of ann has probably hung. It ties up 16 GPUs on gpu[01-02]. Run: scontrol requeue 812",
        ),
        (DOUBLE_BIT, {"is_batch": False}, "cannot be requeued: it is no batch job. Run: scancel 812"),
        (DOUBLE_BIT, {"state": "SUSPENDED"}, None),
        (SKEW, {}, None),
    ],
)
def test_it_names_the_job_that_has_probably_hung(fake, webhook, finding, job, line):
    fake.slurm.jobs = (replace(Job("812", "812", "RUNNING", None, ("gpu01", "gpu02"), "ann"), **job),)
    fake.set("gpu01", finding)
    fake.sweep()
    [message] = webhook.take()
    assert line in message["message"] if line else "hung" not in message["message"]


def test_what_could_not_be_sent_goes_with_the_next_sweep_and_only_to_whom_it_missed(fake, webhook, mailbox):
    fake.configure(notify={"urls": [webhook.url, mailbox.url]})
    fake.set("gpu01", SKEW)
    webhook.status = 500
    fake.sweep()
    [finding] = fake.news.this_host
    assert finding.message == "could not send 1 message to the URL at notify.urls entry 1; the next sweep tries again"
    assert (fake.folder / "alerts.json").stat().st_mode & 0o777 == 0o600
    stored = b"".join(path.read_bytes() for path in fake.folder.rglob("*.*") if path.name != "alerts.json")
    assert (b"s3cret" in stored, b"t0ken" in stored, list(fake.slurm.holds)) == (False, False, ["gpu01"])

    webhook.status = 200
    fake.sweep(2)
    [late] = webhook.take()
    assert (late["message"].endswith("could not be sent then."), len(mailbox), fake.report.this_host) == (True, 1, ())


def test_text_stays_text_in_a_mail(fake, mailbox, tmp_path):
    (tmp_path / "urls").write_bytes(f"\ufeff# on call\r\n\r\n {mailbox.url} \r\n".encode())
    fake.configure(notify={"file": tmp_path / "urls"})
    fake.slurm.hold("gpu01", "<b>hot</b>\nBcc: x@example.org \x1b[2J")
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep()
    [mail] = mailbox
    assert (mail["To"], mail["Bcc"], mail.get_content_type()) == ("oncall@example.org", None, "text/plain")
    assert r"<b>hot</b> Bcc: x@example.org \x1b[2J" in mail.get_content()


def test_without_a_history_the_drains_and_what_was_withheld_still_go_out_once(fake, webhook):
    (fake.folder / "history.db").write_bytes(b"\xff" * 8192)
    fake.slurm.maintenance = {"gpu02": "firmware"}
    fake.set("gpu01 gpu02", DOUBLE_BIT)
    fake.sweep(3)
    trouble, faults = (message["message"] for message in webhook.take())
    assert "is damaged" in trouble
    assert ("gpu01: drained" in faults, "gpu02: still in service: not drained: in maint" in faults) == (True, True)

    (fake.folder / "history.db").unlink()
    fake.sweep(2)
    assert webhook.titles() == ["info ended: the history is in trouble"]


@pytest.mark.parametrize("notify", [{"urls": "nonsense://s3cret"}, {"file": "/nonexistent/urls"}])
def test_a_wrong_destination_is_reported_without_its_secret_and_stops_no_drain(fake, notify):
    fake.configure(notify=notify)
    fake.set("gpu01", DOUBLE_BIT)
    assert fake.sweep()["gpu01"].action.applied
    [finding] = fake.news.this_host
    assert (finding.label, "s3cret" in finding.message) == ("notify/failed", False)


def test_failing_nodes_that_a_limit_keeps_in_service_are_told_every_hour_until_acknowledged(fake, webhook):
    fake.set("gpu01 gpu02 gpu03 gpu04", REMAP_FAILED)
    fake.sweep()
    fake.set("gpu05", DOUBLE_BIT)
    fake.sweep()
    fake.set("gpu06", DOUBLE_BIT)
    fake.sweep()
    webhook.take()
    fake.sweep(24)
    assert [message["message"].splitlines()[-2] for message in webhook.take()] == [
        "This repeats every hour. To stop it: smedic note 'gpu[05-06]' TEXT --ack"
    ] * 2
    manual_cases.note(["gpu05", "gpu06"], "they have to stay", None, fake.context, ack=True)
    fake.sweep(24)
    assert webhook.take() == []


def test_a_message_that_is_being_sent_holds_no_lock_and_is_sent_by_no_other_run(fake, webhook, monkeypatch):
    sent = []

    def send_slowly(destination, message, timeout):
        sent.append(message.id)
        if len(sent) == 1:
            fake.sweep()
            assert fake.report.this_host == ()
        return True

    monkeypatch.setattr(clerk, "LOCK_TIMEOUT", 0.1)
    monkeypatch.setattr(delivery, "send", send_slowly)
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep(2)
    assert len(sent) == 1
