"""Who gets what, and that it arrives. tests/e2e/oncall/test_night.py has the real Alertmanager."""

import threading

import pytest

from made_up import DOUBLE_BIT, ECC_OFF, NO_ANSWER, REMAP_FAILED
from smedic.control.manual import cases, pauses
from smedic.model.alerts import Destination, Urgency
from smedic.notify import delivery, occasions
from smedic.notify.destinations import destinations, send_test, why_invalid
from smedic.settings.schema import NotifySettings
from smedic.sweep import Mode
from smedic.util.errors import SmedicError

SILENT = "gpu01: does not answer: no answer in 10 s"


def three_urgencies(fake):
    fake.set("gpu01", NO_ANSWER)
    fake.sweep()
    fake.set("gpu05", REMAP_FAILED)
    fake.slurm.hold("gpu03", "cables")
    fake.sweep()


@pytest.mark.parametrize(
    "urls",
    ["page json://a  ticket: json://b json://c", [{"page": "json://a"}, "Ticket  json://b", "json://c"]],
)
def test_an_urgency_may_be_written_in_any_natural_way(urls):
    found = destinations(NotifySettings(urls=urls))
    assert [(one.least, one.url) for one in found] == [("page", "json://a"), ("ticket", "json://b"), (None, "json://c")]


@pytest.mark.parametrize(
    ("entry", "words"), [("pgae json://s3cret", "none of page"), ("owners json://s3cret", "$user")]
)
def test_a_wrong_word_is_named_by_its_place(entry, words):
    with pytest.raises(SmedicError, match="urls entry 1") as error:
        destinations(NotifySettings(urls=[entry]))
    assert (words in str(error.value), "s3cret" in str(error.value)) == (True, False)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("pagerduty+https://127.0.0.1", "needs the integration key"),
        ("alertmanager+http://", "names no host"),
        ("alertmanager+http://127.0.0.1:port", "wrong host or port"),
        ("alertmanager://127.0.0.1", "does not understand"),
    ],
)
def test_a_wrong_url_is_explained(url, words):
    assert words in why_invalid(Destination(url, "it"))


@pytest.mark.parametrize(
    ("least", "starts", "ends"),
    [("page", "page", "gpu01: well"), ("ticket", "page ticket", "gpu01: well"), ("", "page ticket info", "gpu[01,03]")],
)
def test_a_destination_gets_its_urgency_and_the_ends_of_what_it_got(fake, webhook, least, starts, ends):
    fake.configure(notify={"urls": f"{least} {webhook.url}"})
    three_urgencies(fake)
    assert [title.split()[0] for title in webhook.titles()] == starts.split()
    fake.set("gpu01")
    fake.slurm.hold("gpu03", None)
    fake.sweep()
    [end] = webhook.titles()
    assert end.startswith(f"info {ends}")


def test_a_pager_behind_apprise_gets_neither_the_digest_nor_ends_nor_peoples_holds(fake, monkeypatch):
    sent = []
    monkeypatch.setattr(delivery, "send", lambda destination, message, timeout: not sent.append(message.urgency))
    fake.configure(notify={"urls": "pagerduty://key@key"})
    three_urgencies(fake)
    fake.set("gpu01", ECC_OFF)
    fake.now += 86400
    fake.sweep(2)
    assert sent == [Urgency.PAGE, Urgency.TICKET]


def test_a_sweep_with_other_settings_takes_no_news_from_the_sites_destinations(fake, webhook, other_webhook):
    fake.sweep()
    fake.configure(notify={"urls": other_webhook.url})
    fake.set("gpu01", DOUBLE_BIT)
    fake.sweep(mode=Mode(apply=True, whole=False, settings_file="/root/trial.yaml"), only=["gpu01"])
    assert (len(webhook.take()), len(other_webhook.take())) == (1, 1)


def test_destinations_that_the_site_has_removed_are_forgotten(fake, webhook):
    fake.sweep()
    fake.configure()
    fake.sweep()
    assert "s3cret" not in (fake.folder / "alerts.json").read_text()


class TestPagerDuty:
    def test_by_default_only_a_page_opens_an_alert_and_its_end_resolves_it(self, fake, pagerduty):
        three_urgencies(fake)
        fake.now += 86400
        fake.set("gpu01")
        fake.sweep(2)
        assert (pagerduty.log, pagerduty.open) == ([f"open critical {SILENT}", "resolve gpu01"], {})

    def test_one_alert_follows_a_case_through_its_urgencies(self, fake, pagerduty):
        fake.configure(notify={"urls": f"ticket {pagerduty.url}"})
        pauses.pause(None, fake.now + 400, "cables", fake.context)
        fake.set("gpu01", DOUBLE_BIT)
        fake.sweep(3)
        fake.set("gpu01")
        fake.resume(force=True)
        fake.sweep()
        assert [line.split()[:2] for line in pagerduty.log] == [
            ["open", "critical"],
            ["update", "warning"],
            ["resolve", "gpu01"],
        ]

    def test_an_acknowledgement_resolves_the_page_at_once(self, fake, pagerduty):
        three_urgencies(fake)
        cases.note(["gpu01"], "on my way", None, fake.context, ack=True)
        occasions.after_acknowledging(fake.context, ["gpu01"])
        assert (len(pagerduty.log), pagerduty.open) == (2, {})

    def test_a_throttled_event_goes_later_unless_it_is_out_of_date(self, fake, pagerduty):
        pagerduty.is_throttling = True
        fake.set("gpu01 gpu02", NO_ANSWER)
        fake.sweep(2)
        fake.set("gpu02")
        fake.sweep()
        pagerduty.is_throttling = False
        fake.sweep()
        assert (pagerduty.log, fake.report.this_host) == ([f"open critical {SILENT}"], ())

    def test_a_new_destination_gets_the_alerts_that_are_open(self, fake, pagerduty, webhook):
        three_urgencies(fake)
        fake.configure(notify={"urls": [webhook.url, pagerduty.url]})
        fake.sweep(2)
        assert pagerduty.log == [f"open critical {SILENT}"]

    def test_a_lost_history_leaves_no_alert_open(self, fake, pagerduty):
        three_urgencies(fake)
        (fake.folder / "history.db").unlink()
        fake.set("gpu01")
        fake.sweep()
        assert (len(pagerduty.log), pagerduty.open) == (2, {})

    def test_the_test_opens_and_resolves(self, fake, pagerduty):
        assert send_test(Destination(pagerduty.url, "it"), "alice", fake.now, 5)
        assert (pagerduty.log[0], pagerduty.open) == ("open info a test", {})


class TestDelivery:
    def test_a_refused_message_holds_up_no_later_one(self, fake, webhook):
        webhook.refuses = lambda message: "gpu01" in message["title"]
        for name in ("gpu01", "gpu02"):
            fake.set(name, DOUBLE_BIT)
            fake.sweep()
        assert webhook.titles() == ["ticket gpu02: GPU 2 has 3 double-bit errors"]
        assert "could not send 1 message" in fake.report.this_host[0].message

    @pytest.mark.parametrize("is_removed_first", [False, True])
    def test_a_corrected_url_gets_what_was_waiting(self, fake, webhook, other_webhook, mailbox, is_removed_first):
        webhook.status = 404
        fake.configure(notify={"urls": [webhook.url, mailbox.url]})
        fake.set("gpu01", DOUBLE_BIT)
        fake.sweep()
        if is_removed_first:
            fake.configure(notify={"urls": [mailbox.url]})
            fake.sweep()
        fake.configure(notify={"urls": [other_webhook.url, mailbox.url]})
        fake.sweep(2)
        assert (len(other_webhook.take()), len(mailbox), fake.transaction().state.outbox) == (1, 1, [])

    def test_a_destination_that_never_answers_keeps_neither_the_sweep_nor_the_others(self, fake, monkeypatch):
        is_over, sent = threading.Event(), []

        def send(destination, message, timeout):
            if destination.url == "json://stuck":
                is_over.wait()
            sent.append(destination.url)
            return True

        monkeypatch.setattr(delivery, "send", send)
        fake.configure(notify={"urls": "json://stuck json://fine", "deadline": 1})
        fake.set("gpu01", DOUBLE_BIT)
        fake.sweep()
        assert (sent, len(fake.transaction().state.outbox)) == (["json://fine"], 1)
        assert "could not send 1 message to the URL at notify.urls entry 1" in fake.report.this_host[0].message
        is_over.set()
