"""The shipped playbooks, run by `sweep --apply` and `remediate --apply` as cron would.

Every node has other faults, and they share their calls. Each fixture is one round, and goes on from the one before.
"""

import re
from types import SimpleNamespace

import pytest

import webhook
from bed.layout import Layout
from repair_admin import RepairAdmin

LAYOUT = Layout(14, ("mig",))
UNATTENDED = ["gpu-reset", "reboot", "replace", "fabric-manager", "clock", "mig-restore", "stray-processes"]
BUSY, LOST, FABRIC, CLOCK, STRAY, NO_RESET, WORN = (f"gpu{n:02}" for n in range(1, 8))
ECC_RETURNS, DEAD, FM_CRASHES, CLOCK_STUCK, NO_SOURCE, STRAY_STAYS, HEALTHY = (f"gpu{n:02}" for n in range(8, 15))
MIG = "mig01"
FAULTS = {
    BUSY: "ecc-dbe",
    LOST: "xid-79 slow-boot",
    FABRIC: "fm-never-started",
    CLOCK: "clock-adrift",
    STRAY: "stray-process",
    NO_RESET: "ecc-dbe reset-fails",
    WORN: "remap-failed",
    ECC_RETURNS: "ecc-returns",
    DEAD: "lost-for-good",
    FM_CRASHES: "fm-crashes",
    CLOCK_STUCK: "clock-stuck",
    NO_SOURCE: "clock-source-down",
    STRAY_STAYS: "stray-returns",
    MIG: "mig-lost",
}


@pytest.fixture(scope="module")
def cluster(bed):
    cluster = RepairAdmin(bed)
    cluster.bed.configure_slurm(ResumeTimeout=5)
    return cluster


def allow(cluster, playbooks, **more):
    cluster.configure({"unattended": playbooks, "batch": 16} | more, notify={"urls": webhook.URL})


def instances(cluster):
    return re.findall(r"MIG (\S+)", cluster.sh("nvidia-smi -L", MIG))


@pytest.fixture(scope="module")
def sick(cluster):
    messages = webhook.listen(cluster)
    cluster.configure()
    job, layout = cluster.slurm.start_job(BUSY), instances(cluster)
    assert cluster.smedic("sweep --apply").code == 0
    cluster.break_and_drain(**FAULTS)
    holds = cluster.slurm.holds()
    unlisted = cluster.smedic("remediate --apply --json")
    allow(cluster, UNATTENDED)
    plan = cluster.result(cluster.smedic("remediate --json"))
    return SimpleNamespace(messages=messages, job=job, layout=layout, holds=holds, unlisted=unlisted, plan=plan)


@pytest.fixture(scope="module")
def first(cluster, sick):
    result = cluster.remediate()
    return SimpleNamespace(result=result, instances=instances(cluster), messages=sick.messages())


@pytest.fixture(scope="module")
def second(cluster, sick, first):
    """The job ends, and the next one waits for its node. Only `gpu-reset` may run unattended on NO_RESET."""
    cluster.slurm.finish(sick.job)
    cluster.slurm.wait_for_job(sick.job, "COMPLETED")
    waiting = cluster.slurm.submit(BUSY)
    allow(cluster, [name for name in UNATTENDED if name != "reboot"])
    cluster.break_and_drain(**{FABRIC: "fm-never-started", NO_RESET: "ecc-dbe", MIG: "ecc-dbe", HEALTHY: "xid-79"})
    had_started = cluster.has_started(waiting)
    result = cluster.remediate()
    status = cluster.smedic("status").stdout
    return SimpleNamespace(
        result=result, waiting=waiting, had_started=had_started, instances=instances(cluster), status=status
    )


@pytest.fixture(scope="module")
def third(cluster, second):
    """The time source is back, and a person approves two of three reboots."""
    cluster.sh("mocks break clock-slewing 0", NO_SOURCE)
    cluster.break_and_drain(**{FABRIC: "fm-never-started", MIG: "xid-79"})
    assert cluster.smedic(f"approve {NO_RESET},{MIG}", "admin").code == 0
    return SimpleNamespace(result=cluster.remediate(), instances=instances(cluster))


@pytest.fixture(scope="module")
def fourth(cluster, third):
    """The limit of failures is the default, and the first round has passed it."""
    allow(cluster, UNATTENDED, max_failures=3)
    cluster.break_and_drain(**{MIG: "mig-stuck"})
    braked = cluster.remediate(MIG)
    cluster.smedic(f"approve {MIG}")
    return SimpleNamespace(braked=braked, result=cluster.remediate(MIG))


def test_by_default_every_playbook_waits_for_approval(sick):
    assert sick.unlisted.code == 1
    assert {name: node["state"] for name, node in sick.unlisted.nodes.items()} == dict.fromkeys(
        FAULTS, "needs-approval"
    )


def test_without_approval_or_apply_nothing_changes(sick):
    assert sick.plan.states == dict.fromkeys(FAULTS, "queued")
    assert sick.plan.holds == sick.holds
    assert set(sick.plan.counts.values()) == {(0, 0)}


@pytest.mark.parametrize(
    ("node", "playbook", "counts"),
    [
        (LOST, "reboot", (0, 1)),
        (FABRIC, "fabric-manager", (0, 0)),
        (CLOCK, "clock", (0, 0)),
        (STRAY, "stray-processes", (0, 0)),
        (MIG, "mig-restore", (0, 0)),
        (NO_RESET, "reboot", (1, 1)),
    ],
)
def test_a_repair_that_works_returns_the_node(first, node, playbook, counts):
    assert first.result.outcome(node) == (playbook, "done"), first.result.message(node)
    assert node not in first.result.holds
    assert first.result.counts[node] == counts


@pytest.mark.parametrize(
    ("node", "playbook", "counts", "reason"),
    [
        (WORN, "replace", (0, 0), r"\(replace\): .*; needs a person: replace the part"),
        (ECC_RETURNS, "replace", (1, 1), r"ecc/uncorrectable \(replace\): .*; needs a person: .*reboot: check failed"),
        (DEAD, "replace", (0, 1), r"\(replace\): .*; needs a person: replace the part. reboot: check failed"),
        (FM_CRASHES, "reboot", (1, 1), r"\(reset\): .*; needs a person: reboot: check failed: it fails fabric/not-run"),
        (CLOCK_STUCK, "clock", (0, 0), r"needs a person: clock: resume failed: it fails clock/offset"),
        (STRAY_STAYS, "stray-processes", (0, 0), r"needs a person: .* still on a GPU after SIGKILL"),
    ],
)
def test_a_repair_that_fails_leaves_the_node_to_a_person(first, node, playbook, counts, reason):
    assert first.result.outcome(node) == (playbook, "needs-a-person"), first.result.message(node)
    assert re.search(reason, first.result.holds[node])
    assert first.result.counts[node] == counts
    assert first.result.run.code == 2


def test_progress_says_nothing_twice(first):
    assert re.search(rf"{CLOCK_STUCK} +clock: needs-a-person: resume failed: ", first.result.run.stderr)
    assert re.search(r"reboot: diagnose at level 2: \d+ tests passed", first.result.run.stderr)


def test_replace_tells_those_on_call_where_the_evidence_is(cluster, first):
    [text] = [message["message"] for message in first.messages if WORN in message["title"]]
    assert "It needs a new part: " in text
    assert f"smedic playbook run return-to-service {WORN}" in text
    bundle = re.search(r"For the vendor: (\S+)", text)[1]
    assert "nvidia-smi" in cluster.sh(f"tar -tzf {bundle}")


def test_those_on_call_hear_once_of_each_node_that_needs_them_and_of_no_other(first):
    titles = [message["title"] for message in first.messages]
    told = [node for title in titles if "[info]" not in title for node in FAULTS if node in title]
    assert sorted(told) == [WORN, ECC_RETURNS, DEAD, FM_CRASHES, CLOCK_STUCK, STRAY_STAYS], titles
    assert ["[info]" in title for title in titles if MIG in title] == [True], titles


def test_a_reset_waits_for_the_job(sick, first):
    assert first.result.outcome(BUSY) == ("gpu-reset", "waiting")
    assert f"job {sick.job}" in first.result.message(BUSY)
    assert first.result.counts[BUSY] == (0, 0)


def test_after_a_double_bit_error_under_a_job_the_node_takes_jobs_again(cluster, second):
    assert not second.had_started
    assert second.result.outcome(BUSY) == ("gpu-reset", "done"), second.result.message(BUSY)
    assert second.result.counts[BUSY] == (1, 0)
    cluster.slurm.wait_for_job(second.waiting, "RUNNING")


def test_a_reset_leaves_the_services_running_and_the_node_healthy(cluster, second):
    services = cluster.sh("systemctl is-active nvidia-dcgm nvidia-fabricmanager nvidia-persistenced", BUSY)
    assert services.split() == ["active"] * 3
    assert cluster.smedic(f"sweep -w {BUSY} --json").problems == {BUSY: []}


@pytest.mark.parametrize("node", [WORN, ECC_RETURNS, DEAD, FM_CRASHES, CLOCK_STUCK, STRAY_STAYS])
def test_a_node_that_needs_a_person_is_not_tried_again(first, second, node):
    assert second.result.states[node] == "needs-a-person"
    assert second.result.holds[node] == first.result.holds[node]
    assert second.result.counts[node] == first.result.counts[node]


def test_an_escalation_needs_its_own_approval(second, third):
    assert second.result.outcome(NO_RESET) == ("reboot", "needs-approval")
    assert second.result.counts[NO_RESET] == (2, 1)
    assert third.result.outcome(NO_RESET) == ("reboot", "done")
    assert third.result.counts[NO_RESET] == (2, 2)


def test_a_playbook_that_is_not_listed_waits_in_the_status_until_it_is_approved(second, third):
    assert re.search(rf"{HEALTHY}.*reboot needs approval", second.status, re.DOTALL)
    assert third.result.outcome(HEALTHY) == ("reboot", "needs-approval")
    assert third.result.counts[HEALTHY] == (0, 0)


def test_a_time_source_that_is_down_uses_up_no_attempt(first, second, third):
    for result in (first.result, second.result):
        assert result.outcome(NO_SOURCE) == ("clock", "waiting")
        assert result.message(NO_SOURCE) == "the time source does not answer"
    assert third.result.outcome(NO_SOURCE) == ("clock", "done")


def test_the_third_attempt_in_seven_days_is_left_to_a_person(cluster, second, third):
    assert second.result.outcome(FABRIC) == ("fabric-manager", "done")
    assert third.result.holds[FABRIC].endswith("needs a person: fabric-manager has been tried twice in seven days")
    assert cluster.run("systemctl is-active nvidia-fabricmanager", FABRIC).stdout == "failed\n"


def test_the_mig_layout_is_restored_also_after_a_reset_and_a_reboot(sick, first, second, third):
    assert (second.result.outcome(MIG), second.result.counts[MIG]) == (("gpu-reset", "done"), (1, 0))
    assert (third.result.outcome(MIG), third.result.counts[MIG]) == (("reboot", "done"), (1, 1))
    assert sick.layout == first.instances == second.instances == third.instances == ["3g.20gb"] * 4


def test_after_many_failures_new_repairs_need_approval(fourth):
    assert fourth.braked.outcome(MIG) == ("mig-restore", "needs-approval")
    assert "repairs have failed in the last hour" in fourth.braked.message(MIG)


def test_mig_instances_that_cannot_be_created_leave_the_node_to_a_person(fourth):
    assert fourth.result.outcome(MIG) == ("mig-restore", "needs-a-person")
    assert fourth.result.holds[MIG].endswith("Insufficient Resources")
