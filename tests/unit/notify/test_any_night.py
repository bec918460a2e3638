"""Whatever happens in a night, a person is told of each case and of its end, and no alert stays open."""

from pathlib import Path
from random import Random

import pytest

from driver.cluster import ClusterDriver
from made_up import DOUBLE_BIT, NO_ANSWER, REMAP_FAILED, SKEW
from smedic.control.manual import cases, holds
from smedic.history import database, documents
from smedic.model.alerts import Urgency
from smedic.notify import delivery
from smedic.util.nodesets import expand


def acknowledge(fake, name):
    if fake.case(name):
        cases.note([name], "on it", None, fake.context, ack=True)


HAPPENINGS = [
    *(lambda fake, name, finding=finding: fake.set(name, finding) for finding in (DOUBLE_BIT, REMAP_FAILED, SKEW)),
    lambda fake, name: fake.set(name, NO_ANSWER),
    lambda fake, name: fake.set(name),
    lambda fake, name: fake.slurm.hold(name, "Kill task failed", "root"),
    lambda fake, name: fake.slurm.hold(name, "cables"),
    lambda fake, name: fake.slurm.hold(name, None),
    ClusterDriver.go_down,
    ClusterDriver.come_back,
    acknowledge,
]


@pytest.mark.parametrize("seed", range(4))
def test_every_case_is_told_and_every_alert_resolves(fake, pagerduty, monkeypatch, seed):
    random, heard, real_send = Random(seed), [], delivery.send

    def send(destination, message, timeout):
        return real_send(destination, message, timeout) if message.alert else not heard.append(message)

    def named(messages):
        return {name for one in messages for word in one.body.split() if word[:3] == "gpu" for name in hosts(word)}

    def hosts(word):
        return expand(word.removesuffix(":")) if word.endswith(":") else ()

    monkeypatch.setattr(delivery, "send", send)
    fake.configure(notify={"urls": ["json://127.0.0.1", f"info {pagerduty.url}"]})
    for _ in range(25):
        for _ in range(random.randint(0, 3)):
            random.choice(HAPPENINGS)(fake, random.choice([*fake.slurm.nodes]))
        pagerduty.is_throttling = random.random() < 0.2
        fake.sweep()
        open_cases = {name for name, record in fake.transaction().state.records.items() if record.case}
        alerts = documents.read_alerts(fake.folder).alerts
        assert {alert.node for alert in alerts.values() if alert.node} == open_cases
        assert open_cases - {name for name, alert in alerts.items() if alert.is_covered} <= named(heard)
        if not pagerduty.is_throttling:
            assert len(pagerduty.open) == len(alerts)

    pagerduty.is_throttling = False
    fake.come_back(" ".join(fake.slurm.nodes))
    fake.now += 10
    cluster = fake.slurm.cluster()
    holds.resume([*cluster.nodes.values()], cluster, fake.context, force=True, progress=lambda: None)
    fake.sweep()
    ends = [message for message in heard if "; was " in message.body]
    assert (pagerduty.open, named(ends)) == ({}, {case.node for case in database.closed_cases(fake.folder, 0)})


def test_format_1_of_the_alerts_opens(fake):
    (fake.folder / "alerts.json").write_bytes((Path(__file__).parent / "alerts-1.json").read_bytes())
    state = documents.read_alerts(fake.folder)
    alert, [destination] = state.alerts["gpu01"], state.sites[""].destinations
    assert (alert.urgency, alert.topics, alert.lost_jobs) == (Urgency.PAGE, {"down"}, ())
    assert (destination.url, destination.least) == ("json://127.0.0.1:1", Urgency.TICKET)
