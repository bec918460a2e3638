"""smedic and the test bed's BMCs: Redfish for gpu01 and gpu03, and the real ipmitool for gpu02 and gpu04."""

import pytest

from bed.layout import Layout
from bmcs.board import PASSWORD

LAYOUT = Layout(4, bmcs=True)
SETTINGS = """
default_checks: [clock]
settle_time: 0
ssh: {connect_timeout: 4}
bmc:
  protocol: redfish
  address: "{node}-bmc"
  user: admin
  password_file: /etc/smedic/bmc
  ca_file: /shared/bmcs/certificate.pem
  off_time: 0
  exceptions:
    - {nodes: "gpu02,gpu04", protocol: ipmi, cipher_suite: 3}
"""
BOTH = ("gpu01", "gpu02")


@pytest.fixture(autouse=True)
def configured(bed, admin, slurm):
    admin.settings(SETTINGS)
    admin.sh("install -m 600 /shared/bmcs/password /etc/smedic/bmc")
    bed.clear_bmc_records()


def commands(bed):
    return {name: sent for name in bed.layout.nodes if (sent := [one["action"] for one in bed.power_commands(name)])}


def wait_for_slurmd(bed, name):
    """Until it has registered after the last power command. Slurm sets DOWN a node that is resumed before that."""
    started = f"$(SLURM_TIME_FORMAT=%s scontrol show node {name} | sed -n 's/.*SlurmdStartTime=//p')"
    bed.wait_for(f'[ "{started}" -ge {int(bed.power_commands(name)[-1]["at"])} ] && echo yes', ["yes"])


def test_doctor_tests_each_bmc_and_debug_shows_no_password(admin):
    run = admin.smedic("doctor --json --debug")
    said = [(one["topic"], one["status"], one["message"]) for one in run.json["diagnoses"]]
    assert ("BMCs", "pass", "gpu[01-04]: the BMC is the node's own, and says that the power is on") in said
    assert [message[:5] for topic, _, message in said if topic == "fingerprint"] == ["gpu01", "gpu03"]
    assert "chassis power status" in run.stderr
    assert PASSWORD not in run.stdout + run.stderr


@pytest.mark.parametrize("nodes", ["gpu01,gpu03", "gpu02,gpu04"], ids=["redfish", "ipmi"])
def test_a_wrong_password_is_tried_once_until_a_person_retries(bed, admin, nodes):
    def failed_logins():
        return sum(map(bed.failed_logins, nodes.split(",")))

    admin.sh("echo wrong >/etc/smedic/bmc")
    for _ in range(2):
        assert list(admin.smedic(f"sweep {nodes} --apply --json").problems.values()) == [["bmc/unread warn"]] * 2
    assert failed_logins() == 1
    assert (admin.smedic(f"power status {nodes} --retry-login").code, failed_logins()) == (3, 2)


def test_power_is_not_cut_without_a_yes_under_a_job_or_under_a_colleagues_hold(bed, admin, slurm):
    asked = admin.run("echo n | smedic power off gpu01")
    assert (asked.code, "This drains gpu01 and cuts the power." in asked.stderr, slurm.holds()) == (3, True, {})
    job = slurm.start_job("gpu01")
    slurm.update("gpu02", "state=drain reason=hands")
    run = admin.smedic("power off gpu[01-02] --yes --json")
    assert (run.code, run.statuses) == (2, dict.fromkeys(BOTH, "fail"))
    assert (commands(bed), slurm.holds(), slurm.job_state(job)) == ({}, {"gpu02": "hands"}, "RUNNING")


def test_swapped_bmcs_are_never_switched(bed, admin):
    admin.break_hosts("bmc-swapped", *BOTH)
    run = admin.smedic("power cycle gpu[01-04] --yes --force --json")
    assert (run.code, commands(bed)) == (2, {})
    assert ["is that of gpu03" in run.nodes["gpu01"]["message"], "of gpu04" in run.nodes["gpu02"]["message"]] == [1, 1]


def test_a_failed_supply_warns_and_a_leak_drains(admin, slurm):
    admin.break_hosts("psu-failed", *BOTH)
    admin.break_hosts("leak", "gpu03", "gpu04")
    problems = admin.smedic("sweep --apply --ignore-limits --json").problems
    assert all("bmc/power-supply warn" in problems[name] for name in BOTH)
    assert all("bmc/leak fail replace" in problems[name] for name in ("gpu03", "gpu04"))
    assert list(slurm.holds()) == ["gpu03", "gpu04"]


def test_dead_nodes_tell_why_through_their_bmcs_and_come_back_after_a_cycle(bed, admin, slurm):
    assert admin.smedic("sweep --apply --json").problems == {name: [] for name in bed.layout.nodes}
    job = slurm.start_job("gpu[01-02]", "--no-requeue")
    admin.break_hosts("dimm-fatal", *BOTH)
    admin.break_hosts("frozen", *BOTH)
    slurm.update("gpu[01-02]", "state=down reason='froze (root via smedic)'")
    slurm.update("gpu[01-02]", "state=drain reason='froze (root via smedic)'")
    slurm.wait_for_job(job, "NODE_FAIL")

    postmortem = admin.smedic(f"postmortem {job} --json").json
    assert {one["node"] for one in postmortem["bmc_events"] if "Uncorrectable" in one["text"]} == set(BOTH)
    assert {one["node"] for one in postmortem["evidence"] if one["code"] == "memory-error"} == set(BOTH)
    problems = admin.smedic("sweep --apply --json").problems
    assert all("bmc/memory-error fail replace" in problems[name] for name in BOTH)
    assert admin.smedic("bundle gpu02 -o /tmp/dead.tar.gz").code == 0
    assert "Uncorrectable ECC" in admin.sh("tar -xzOf /tmp/dead.tar.gz dead/now/bmc-log.txt")
    assert PASSWORD not in admin.sh("tar -xzOf /tmp/dead.tar.gz")

    run = admin.run("echo y | smedic power cycle gpu[01-02] --json")
    assert (run.code, [node["power"] for node in run.nodes.values()]) == (0, ["on", "on"])
    assert (commands(bed), slurm.reservations()) == ({name: ["off", "on"] for name in BOTH}, [])
    assert all("DRAIN" in slurm.state(name) for name in BOTH)
    for name in BOTH:
        wait_for_slurmd(bed, name)
    assert admin.smedic("resume gpu[01-02] --force").code == 0
    slurm.start_job("gpu[01-02]")


def test_ctrl_c_between_off_and_on_leaves_no_node_off(bed, admin, slurm):
    admin.settings(SETTINGS.replace("off_time: 0", "off_time: 3"))
    admin.sh(
        "env --default-signal=INT smedic power cycle gpu04 --yes >/dev/null 2>&1 &\n"
        "until grep -q '\"off\"' /shared/bmcs/gpu04/power.jsonl; do kill -0 $! || exit; sleep 0.1; done\n"
        "kill -INT $!; wait $!; [ $? = 130 ]"
    )
    assert (commands(bed), slurm.reservations()) == ({"gpu04": ["off", "on"]}, [])
    assert admin.smedic("history --kind power --json").json["events"][-1]["text"].endswith("is on again")
    wait_for_slurmd(bed, "gpu04")
