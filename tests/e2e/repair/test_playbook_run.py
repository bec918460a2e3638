"""`smedic playbook run`, as a person types it."""

import hashlib
import re
import shlex
from types import SimpleNamespace

import pytest

from bed.layout import Layout
from repair_admin import RepairAdmin

LAYOUT = Layout(8)
DRIVER = "590.48.01"
HOSTILE = "a b'; touch /shared/hit; ' $(touch /shared/hit) `touch /shared/hit` \"; touch /shared/hit; \" * $node\n-x"
GATE = "touch /shared/at-$node; until [ -e /shared/go-$node ]; do sleep 0.1; done; echo $node >>/shared/ran"


@pytest.fixture(scope="module")
def shared_cluster(bed):
    cluster = RepairAdmin(bed)
    cluster.configure(default_checks=["gpu", "ecc", "clock"])
    cluster.add_playbook("gated", "drain", "wait", {"run": GATE}, "resume")
    cluster.add_playbook("touchy", "drain", "wait", {"run": "[ ! -e /shared/bad-$node ]"}, "resume")
    return cluster


@pytest.fixture
def cluster(shared_cluster):
    yield shared_cluster
    shared_cluster.sh("rm -rf /var/lib/smedic/* /shared/at-* /shared/go-* /shared/bad-* /shared/ran")
    shared_cluster.slurm.return_to_idle()


def wait_at_gate(cluster, *nodes):
    cluster.bed.wait_for("ls /shared | sed -n 's/^at-//p'", list(nodes))


def test_nothing_changes_without_a_yes(cluster):
    before = cluster.slurm.updates()
    dry = cluster.smedic(f"playbook run maintenance gpu[01-03] --set driver={DRIVER} --dry-run")
    declined = cluster.run("echo n | smedic playbook run touchy gpu01")
    unanswered = cluster.smedic("playbook run touchy gpu01")

    assert (dry.code, declined.code, unanswered.code) == (0, 3, 3)
    assert re.search(r"4\. +reboot\n +5\. +check.*\n +6\. +verify the driver version\n", dry.stdout)
    assert "3 nodes: one first and alone, then 4 at a time. It stops after 1 failure." in dry.stdout
    assert "Go ahead? [y/N]" in declined.stderr
    assert "use --yes" in unanswered.stderr
    assert cluster.slurm.updates() == before
    assert cluster.smedic("remediate --apply").stdout == "smedic holds no node.\n"


def test_a_run_stops_after_so_many_failures_and_skips_someone_elses_node(cluster):
    cluster.sh("touch /shared/bad-gpu01 /shared/bad-gpu03")
    cluster.slurm.update("gpu05", "state=drain reason='PSU swap'")

    run = cluster.run("echo y | smedic playbook run touchy gpu[01-05] --batch 1 --max-failures 2 --json")

    result = cluster.result(run)
    assert list(result.states.values()) == ["needs-a-person", "done", "needs-a-person", "skipped", "skipped"]
    assert (run.code, sorted(result.holds), result.holds["gpu05"]) == (2, ["gpu01", "gpu03", "gpu05"], "PSU swap")


def test_ctrl_c_keeps_cron_away_and_the_same_command_continues(cluster):
    command = "playbook run gated gpu[01-03] --batch 2 --yes"
    runner = cluster.start(command)
    wait_at_gate(cluster, "gpu01", "gpu02")
    assert runner.signal("INT").code == 130
    cluster.sh("touch /shared/go-gpu01 /shared/go-gpu02 /shared/go-gpu03")

    cron = cluster.remediate()
    assert cron.states == {"gpu01": "needs-approval", "gpu02": "needs-approval", "gpu03": "queued"}
    assert sorted(cron.holds) == ["gpu01", "gpu02"]

    again = cluster.result(cluster.smedic(f"{command} --json"))
    assert (again.run.code, again.holds) == (0, {})
    assert sorted(cluster.sh("cat /shared/ran").split()) == ["gpu01", "gpu02", "gpu03"]


def test_stop_returns_an_untouched_node_and_keeps_one_that_was_worked_on(cluster):
    job = cluster.slurm.start_job("gpu02")
    runner = cluster.start("playbook run gated gpu[01-02] --yes")
    wait_at_gate(cluster, "gpu01")

    assert cluster.smedic("playbook stop gpu[01-02]", "admin").code == 0

    result = cluster.result(runner.end())
    assert (result.run.code, set(result.states.values()), sorted(result.holds)) == (3, {"stopped"}, ["gpu01"])
    assert result.holds["gpu01"].endswith("needs a person: gated was stopped by admin")
    cluster.slurm.wait_for_job(job, "RUNNING")
    cluster.sh("touch /shared/go-gpu01; until [ -e /shared/ran ]; do sleep 0.1; done")


def test_a_resume_by_a_person_while_the_last_checks_fail_is_no_success(cluster):
    cluster.add_playbook("patient", "drain", {"resume": {"retries": 100}})
    cluster.break_hosts("clock-slewing", "gpu01")
    runner = cluster.start("playbook run patient gpu01 --yes")
    assert cluster.eventually(lambda: cluster.smedic("history gpu01").stdout.count("clock/offset") == 1, seconds=90)

    cluster.slurm.update("gpu01", "state=resume")

    assert cluster.result(runner.end()).states == {"gpu01": "stopped"}
    cluster.bed.repair("gpu01")


def test_values_and_what_a_node_prints_stay_text_on_the_node_and_on_the_head(cluster):
    keep = 'printf "%s|" $value "<$value>" $output >/tmp/kept; printf %s $value'
    steps = ({"run": {"command": keep, "beside_jobs": True, "where": where}} for where in ("node", "head"))
    cluster.add_playbook("quote", *steps, parameters={"value": {}})

    assert cluster.run_playbook(f"quote gpu01 --set {shlex.quote(f'value={HOSTILE}')}").run.code == 0

    assert cluster.sh("cat /tmp/kept", "gpu01") == f"{HOSTILE}|<{HOSTILE}>||"
    assert cluster.sh("cat /tmp/kept") == f"{HOSTILE}|<{HOSTILE}>|{HOSTILE}|"
    assert "hit" not in cluster.sh("ls /shared").split()


def test_commands_on_the_head_run_side_by_side_and_only_their_user_continues_them(cluster):
    gate = "id -un >/tmp/at-$node; until [ -e /tmp/go ]; do sleep 0.1; done; echo $node >>/tmp/ran"
    cluster.add_playbook("bmc", {"run": {"command": gate, "beside_jobs": True, "where": "head"}})
    runner = cluster.start("playbook run bmc gpu[01-02] --yes", "admin")
    cluster.bed.wait_for("cat /tmp/at-gpu01 /tmp/at-gpu02", ["admin", "admin"])
    runner.signal("KILL")
    cluster.sh("touch /tmp/go")

    cron = cluster.remediate()
    assert (cron.states["gpu01"], cron.message("gpu01")) == ("waiting", "only admin can see how its command went")
    assert cluster.run_playbook("bmc gpu[01-02]", "admin").run.code == 0
    assert sorted(cluster.sh("cat /tmp/ran").split()) == ["gpu01", "gpu02"]


def test_prewarm_copies_beside_a_job_and_refuses_a_wrong_checksum(cluster):
    job = cluster.slurm.start_job("gpu01")
    cluster.sh("printf image >'/shared/my image.sqsh'; mkdir -p /shared/model/shards; echo 1 >/shared/model/shards/1")
    cluster.sh("mkdir -p /raid/model; echo other >/raid/model/weights", "gpu02")
    image, before = "prewarm gpu[01-02] --set 'source=/shared/my image.sqsh' --set into=/raid", cluster.slurm.updates()

    wrong = cluster.run_playbook(f"{image} --set sha256={'0' * 64}")
    assert (wrong.run.code, set(wrong.states.values())) == (2, {"failed"})
    assert cluster.sh("ls -A /raid", "gpu02") == "model\n"

    assert cluster.run_playbook(f"{image} --set sha256={hashlib.sha256(b'image').hexdigest()}").run.code == 0
    model = cluster.run_playbook("prewarm gpu[01-02] --set source=/shared/model --set into=/raid")
    assert model.states == {"gpu01": "done", "gpu02": "failed"}
    assert "/raid/model differs" in model.message("gpu02")
    assert cluster.sh("cd /raid; ls -A; cat my* model/shards/1", "gpu01") == "model\nmy image.sqsh\nimage1\n"
    assert cluster.slurm.updates() == before
    cluster.slurm.wait_for_job(job, "RUNNING")


def test_maintenance_updates_the_canary_first_and_leaves_a_busy_node_to_cron(cluster):
    job = cluster.slurm.start_job("gpu01")
    update = f"--set 'update=mocks update-driver {DRIVER}' --set driver={DRIVER}"

    result = cluster.run_playbook(f"maintenance gpu[01-03] {update} --no-wait")

    assert (result.run.code, result.states) == (1, {"gpu02": "done", "gpu03": "done", "gpu01": "waiting"})
    assert result.counts == {"gpu01": (0, 0), "gpu02": (0, 1), "gpu03": (0, 1)}
    assert re.search(r"gpu02 +maintenance: done", result.run.stderr.partition("gpu03")[0])
    assert result.holds["gpu01"].startswith("smedic: playbook/maintenance (fix) [maintenance by root until ")
    assert cluster.sh("nvidia-smi --query-gpu=driver_version --format=csv,noheader -i 0", "gpu03") == f"{DRIVER}\n"

    cluster.slurm.finish(job)
    cluster.slurm.wait_for_job(job, "COMPLETED")
    cron = cluster.remediate()
    assert (cron.states, cron.counts, cron.holds) == ({"gpu01": "done"}, {"gpu01": (0, 1)}, {})


def test_a_canary_with_the_wrong_driver_ends_the_maintenance(cluster):
    result = cluster.run_playbook(f"maintenance gpu[04-05] --set driver={DRIVER} --max-failures 2", "admin")

    assert (result.run.code, result.states) == (2, {"gpu04": "needs-a-person", "gpu05": "skipped"})
    assert (sorted(result.holds), result.counts["gpu05"]) == (["gpu04"], (0, 0))
    assert f"and should be {DRIVER}" in result.message("gpu04")


def test_cron_goes_on_after_the_canary_once_someone_approves(cluster):
    first = cluster.smedic("playbook run touchy gpu[01-02] --after-canary approve --yes")
    assert (first.code, cluster.slurm.holds()) == (1, {})
    assert "Next: smedic approve gpu01" in first.stdout

    assert cluster.smedic("approve gpu01", "admin").code == 0
    assert cluster.remediate().states == {"gpu01": "done", "gpu02": "done"}


def test_burn_in_returns_the_good_node_and_its_page_names_the_bad_one(cluster):
    cluster.smedic("drain gpu[02-03] --reason new")
    cluster.break_hosts("bad-cells", "gpu03")

    result = cluster.run_playbook("burn-in gpu[02-03] --set time=0")

    cluster.bed.repair("gpu03")
    assert (result.states, [*result.holds]) == ({"gpu02": "done", "gpu03": "needs-a-person"}, ["gpu03"])
    page = cluster.sh(f"cat {result.run.json['pages'][0]}")
    assert re.findall(r"<h2>(\w+): <span.*?>(.*?)<", page) == [("gpu03", "failed"), ("gpu02", "passed in part")]
    assert "faulty memory elements" in page


def test_a_node_that_does_not_boot_is_held_for_a_new_part(cluster):
    cluster.break_hosts("no-boot", "gpu05")

    result = cluster.run_playbook("reboot gpu05 --set boot_time=3s")

    cluster.bed.repair("gpu05")
    assert result.outcome("gpu05") == ("replace", "needs-a-person")
    assert re.search(r"\(replace\).*needs a person: .*reboot failed: it has not ", result.holds["gpu05"])


@pytest.fixture(scope="module")
def returned(shared_cluster):
    """Of two GPUs that had to be replaced, one was. The third node is a person's own."""
    cluster = shared_cluster
    cluster.smedic("sweep -w gpu[06-08] --apply")
    cluster.break_and_drain(gpu06="remap-failed", gpu07="remap-failed")
    cluster.smedic("drain gpu08 --reason 'new cables'", "admin")
    cluster.bed.swap("gpu06", 1)
    cluster.bed.repair("gpu07")
    command = "return-to-service gpu[06-08] --set ticket=HW-4711"
    plan = cluster.smedic(f"playbook run {command} --dry-run --json")
    seen = SimpleNamespace(plan=plan, result=cluster.run_playbook(command, "admin"), history=cluster.history("gpu06"))
    cluster.slurm.return_to_idle()
    return seen


def test_return_to_service_records_the_new_part_and_the_ticket(returned):
    assert returned.result.states["gpu06"] == "done", returned.result.message("gpu06")
    assert "gpu06" not in returned.result.holds
    for text in ("compare: GPU 1 has serial ", "diagnose at level 3: ", "ticket HW-4711"):
        assert text in "\n".join(returned.history)


def test_return_to_service_refuses_a_node_whose_bad_gpu_is_still_there(returned):
    assert returned.result.states["gpu07"] == "needs-a-person"
    assert re.search(
        r"\(replace\).*compare failed: the GPU with serial .* is still there", returned.result.holds["gpu07"]
    )


def test_return_to_service_ends_a_persons_hold_only_at_their_request(returned):
    assert returned.plan.nodes["gpu08"]["state"] == "skipped"
    assert returned.result.states["gpu08"] == "done"
    assert "gpu08" not in returned.result.holds
