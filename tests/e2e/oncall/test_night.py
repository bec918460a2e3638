"""A night on call, with real Slurm and a real Alertmanager: each trouble gives its alerts and no others."""

import json
import shlex
from datetime import datetime
from types import SimpleNamespace

import pytest

import pagerduty
import webhook
from bed.layout import Layout
from repair_admin import RepairAdmin

LAYOUT = Layout(6, accounting=True)
REPAIRED, PARTNER, DEAD, DRAINED, FIRST, WITHHELD = (f"gpu0{n}" for n in range(1, 7))
ALERTMANAGER = "http://127.0.0.1:9093"
ROUTES = {
    "route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
    "receivers": [{"name": "hook", "webhook_configs": [{"url": "http://127.0.0.1:8123/alertmanager"}]}],
}
URLS = [
    webhook.URL,
    f"alertmanager+{ALERTMANAGER}",
    f"pagerduty+http://{pagerduty.KEY}@127.0.0.1:{pagerduty.PORT}",
    f"owners {webhook.URL}/?:owner=$user",
]
EPILOG = "#!/bin/sh\n[ ! -e /shared/epilog-fails-on-$SLURMD_NODENAME ]\n"


class Night(RepairAdmin):
    def begin(self):
        self.messages, self.read = webhook.listen(self), 0
        self.write("/root/alertmanager.json", json.dumps(ROUTES))
        self.sh("setsid -f python3 /opt/smedic/tests/pagerduty.py >/dev/null 2>&1")
        self.start_alertmanager()
        self.write("/shared/epilog", EPILOG)
        edit = "sed -i -e 's/^SlurmdTimeout=.*/SlurmdTimeout=15/' -e '$aEpilog=/shared/epilog' /etc/slurm/slurm.conf"
        self.sh(f"chmod +x /shared/epilog; {edit}; ssh {DRAINED} {shlex.quote(edit)}; scontrol reconfigure")
        self.add_playbook("quick-reset", "drain", "wait", "reset", "resume", answers=["ecc/uncorrectable"])
        self.configure(
            {"unattended": "quick-reset"},
            default_checks=["gpu", "ecc"],
            limits={"drains_per_hour": {"nodes": 1, "percent": 0}, "keep_in_service": 0},
            notify={"urls": URLS, "digest_at": self.sh("date --date='12 hours' +%H:%M").strip()},
        )

    def start_alertmanager(self):
        options = "--storage.path=/root/alertmanager --web.listen-address=127.0.0.1:9093 --cluster.listen-address="
        self.sh(
            f"prometheus-alertmanager --config.file=/root/alertmanager.json {options} >/dev/null 2>&1 &\n"
            "echo $! >/root/alertmanager.pid"
        )
        self.bed.wait_for(self._fetch(f"{ALERTMANAGER}/-/ready"), ["OK"])

    def restart_alertmanager(self):
        self.sh("pid=$(cat /root/alertmanager.pid); kill $pid; while kill -0 $pid 2>/dev/null; do sleep 0.1; done")
        self.start_alertmanager()

    def look(self):
        """Alertmanager's alerts, the sources of PagerDuty's, and the messages since the last look."""
        alerts = json.loads(self.sh(self._fetch(f"{ALERTMANAGER}/api/v2/alerts")))
        labels = [alert["labels"] for alert in alerts if alert["labels"]["alertname"] != "SmedicHeartbeat"]
        pager = json.loads(self.sh(self._fetch(f"http://127.0.0.1:{pagerduty.PORT}")))
        chat = [message for message in self.messages() if "title" in message and "owner" not in message]
        new, self.read = chat[self.read :], len(chat)
        assert pager["refused"] == []
        return SimpleNamespace(
            alerts=sorted(f"{one['severity']} {one.get('node', one['alertname'])}" for one in labels),
            heartbeats=len(alerts) - len(labels),
            paged=sorted(payload["source"] for payload in pager["open"].values()),
            chat=[message["title"].partition(" [")[2].replace("]:", "", 1).partition(":")[0] for message in new],
            text="\n".join(message["message"] for message in new),
        )

    def sweep(self):
        self.swept = self.smedic("sweep --apply --quiet --json")
        return self.look()

    def notified(self):
        """The last status that Alertmanager's receiver has got for each alert."""
        alerts = (alert for message in self.messages() for alert in message.get("alerts", ()))
        return {alert["fingerprint"]: alert["status"] for alert in alerts if alert["labels"]["severity"] != "none"}

    @staticmethod
    def _fetch(url):
        return f"python3 -S -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())' {url}"


@pytest.fixture(scope="module")
def night(bed):
    cluster, seen = Night(bed), SimpleNamespace()
    slurm = cluster.slurm
    cluster.begin()
    seen.quiet = cluster.sweep()

    cluster.break_hosts("ecc-dbe", REPAIRED)
    seen.fault = cluster.sweep()
    cluster.remediate()
    seen.repaired = cluster.sweep()

    seen.job = slurm.start_job(f"{PARTNER},{DEAD}", "--no-requeue")
    cluster.sh("ip link set eth0 down", DEAD)
    cluster.sh(f"touch /shared/epilog-fails-on-{DRAINED}; srun -w {DRAINED} true")
    bed.wait_for(f"sacct -nPXD -j {seen.job} -o State", ["NODE_FAIL"], seconds=120)
    bed.wait_for(f"sinfo -h -n {PARTNER} -o %t", ["idle"])
    seen.dead = cluster.sweep()

    cluster.break_hosts("remap-failed", FIRST, WITHHELD)
    seen.limit = cluster.sweep()
    cluster.restart_alertmanager()
    seen.restarted = cluster.sweep()
    cluster.smedic(f"note {WITHHELD} 'it has to stay' --ack")
    seen.acknowledged = cluster.look()

    away = "smedic sweep --apply --quiet >/dev/null 2>&1 || echo $? >/root/away"
    cluster.write("/etc/slurm/slurm.conf", cluster.sh("cat /etc/slurm/slurm.conf") + "MessageTimeout=2\n")
    slurm.restart_controller(f"{away}; sed -i /^MessageTimeout/d /etc/slurm/slurm.conf")
    seen.away, seen.away_code = cluster.look(), cluster.sh("cat /root/away")
    seen.back = cluster.sweep()

    cluster.sh("ip link set eth0 up", DEAD)
    for node in (FIRST, WITHHELD):
        cluster.sh("mocks repair", node)
    slurm.finish(seen.job)
    bed.wait_for(f"ssh {DEAD} pkill -HUP slurmd; sinfo -h -n {DEAD} -o %t | tr -d '*'", ["idle"])
    cluster.smedic(f"resume {DRAINED},{FIRST},{WITHHELD} --force")
    seen.morning = cluster.sweep()
    seen.report = cluster.smedic("report --json", user="researcher").json
    seen.cluster = cluster
    return seen


def test_a_healthy_cluster_sends_only_the_heartbeat(night):
    assert (night.quiet.alerts, night.quiet.heartbeats, night.quiet.chat) == ([], 1, [])


def test_a_double_bit_error_that_repairs_itself_wakes_nobody(night):
    assert (night.fault.alerts, night.fault.paged, night.fault.chat) == (["info gpu01"], [], ["info gpu01"])
    assert (night.repaired.alerts, night.repaired.chat) == ([], ["info gpu01"])
    assert "through quick-reset" in night.repaired.text


def test_a_node_that_dies_is_a_page_with_its_job_and_a_drain_by_slurm_is_a_ticket(night):
    assert night.dead.alerts == night.dead.chat == ["page gpu03", "ticket gpu04"]
    assert night.dead.paged == [DEAD]
    assert f"gpu03: it took job {night.job} of root with it" in night.dead.text
    assert 'gpu04: drained by Slurm, "Epilog error"' in night.dead.text


def test_the_owner_of_the_job_is_told_once(night):
    [mail] = [message for message in night.cluster.messages() if "owner" in message]
    assert (mail["owner"], mail["title"]) == ("root", f"Job {night.job} was hit by a hardware fault")


def test_a_fault_that_a_limit_withholds_is_a_page_until_it_is_acknowledged(night):
    assert night.limit.alerts == ["page gpu03", "page gpu06", "ticket gpu04", "ticket gpu05"]
    assert (night.limit.paged, night.limit.chat) == ([DEAD, WITHHELD], ["page gpu[05-06]"])
    assert night.acknowledged.alerts == ["page gpu03", "ticket gpu04", "ticket gpu05", "ticket gpu06"]
    assert (night.acknowledged.paged, night.acknowledged.chat) == ([DEAD], [])


def test_alertmanager_has_its_alerts_again_after_a_restart(night):
    assert (night.restarted.alerts, night.restarted.heartbeats, night.restarted.chat) == (night.limit.alerts, 1, [])


def test_a_controller_that_is_away_is_a_page_and_ends_no_other_alert(night):
    assert night.away.alerts == sorted([*night.acknowledged.alerts, "page SmedicSweep"])
    assert (night.away.paged, night.away.chat) == ([DEAD, "head"], ["page the Slurm controller does not answer"])
    assert (night.away_code, night.back.alerts, night.back.chat) == ("3\n", night.acknowledged.alerts, ["info ended"])


def test_in_the_morning_every_alert_has_resolved(night):
    assert (night.morning.alerts, night.morning.paged, night.morning.chat) == ([], [], ["info gpu[03-06]"])
    assert night.cluster.swept.json["this_host"] == []
    night.cluster.sh("sleep 2")  # Alertmanager's group_interval.
    assert set(night.cluster.notified().values()) == {"resolved"}


def test_the_reports_hours_agree_with_slurms_accounting(night):
    query = "sacctmgr -nP show event event=node format=NodeName,TimeStart,TimeEnd"
    night.cluster.bed.wait_for(f"{query} | grep -c Unknown || true", ["0"])
    seconds = dict.fromkeys((case["node"] for case in night.report["cases"]), 0)
    for line in night.cluster.sh(query).splitlines():
        node, start, end = line.split("|")
        seconds[node] += (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
    lost = {case["node"]: case["gpu_hours_lost"] * 3600 / 8 for case in night.report["cases"]}
    assert (len(lost), len(night.report["cases"]), lost.pop(WITHHELD), seconds.pop(WITHHELD)) == (5, 5, 0, 0)
    # The dead node has returned by itself, which smedic sees only with its next run.
    assert seconds[DEAD] - 2 <= lost.pop(DEAD) <= seconds.pop(DEAD) + 60
    assert lost == pytest.approx(seconds, abs=3)
    assert night.report["gpu_hours_lost"] == pytest.approx(
        sum(one["gpu_hours_lost"] for one in night.report["cases"]), abs=0.02
    )
