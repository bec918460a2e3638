"""Cron's two commands bring back the nodes that Slurm itself has taken out, or leave them to a person."""

import re
from types import SimpleNamespace

import pytest

from bed.layout import Layout
from repair_admin import RepairAdmin
from smedic.repair.language.library import Library
from smedic.settings.schema import Settings

LAYOUT = Layout(8, ("cpu", "pcie", "cloud"))
CLEAN, LEFTOVER, REBOOTED, LATE, MISMATCH, LOST, NO_SLURMD, EPILOG = (f"gpu0{n}" for n in range(1, 9))
PROLOG, NO_MUNGE_WRONG_CLOCK, LITTLE_MEMORY = "cpu01", "pcie01", "cloud01"
# In the evening, the nodes that have come back have other faults.
PANICKED, HUNG_MUNGE, BACK_AFTER_BOOT, SMALL_DISK = CLEAN, LEFTOVER, NO_SLURMD, NO_MUNGE_WRONG_CLOCK
PLAYBOOKS = ["kill-failed", "rebooted", "registration", "slurmd", "clock", "slurm-hold", "reboot", "replace"]
CHECKS = ["gpu", "ecc", "clock", "system"]
SEVEN_GPUS = "cp /etc/slurm/gres.conf /root; sed -i 's/4,5,6,7]/4,5,6]/' /etc/slurm/gres.conf; systemctl restart slurmd"
UNKILLABLE = "/opt/smedic/tests/e2e/repair/unkillable_job.py"
PANIC = "Kernel panic - not syncing: Fatal exception in interrupt"


def set_on(cluster, host, *lines):
    cluster.sh(f"printf '%s\\n' {' '.join(lines)} >>/etc/slurm/slurm.conf", host)


def reconfigure(cluster, slurmd_timeout):
    cluster.sh(f"sed -i '/^SlurmdTimeout=/s/=.*/={slurmd_timeout}/' /etc/slurm/slurm.conf; scontrol reconfigure")


def wait_for_holds(cluster, nodes):
    held = f"sinfo -h -N -R -n {','.join(nodes)} -o %N | sort -u"
    cluster.bed.wait_for(held, sorted(nodes), seconds=120)


def start_unkillable_job(cluster, node):
    cluster.sh("rm -f /run/tracer.pid", node)
    job = int(cluster.sh(f"sbatch --parsable -w {node} -o /dev/null {UNKILLABLE}"))
    cluster.bed.wait_for(f"ssh {node} test -s /run/tracer.pid", [])
    return job


def jobs_on(cluster, node):
    lines = cluster.sh(f"squeue --noheader --nodelist={node} --format='%A %T'").splitlines()
    return {int(job): state for job, state in map(str.split, lines)}


@pytest.fixture(scope="module")
def cluster(bed):
    return RepairAdmin(bed)


@pytest.fixture(scope="module")
def morning(bed, cluster):
    slurm, seen = cluster.slurm, SimpleNamespace()
    set_on(cluster, PROLOG, "Prolog=/bin/false")
    set_on(cluster, EPILOG, "Epilog=/bin/false")
    for host in ("head", CLEAN, LEFTOVER):
        set_on(cluster, host, "KillWait=1", "UnkillableStepTimeout=2")
    # Without `config_overrides`, the controller compares slurm.conf with the memory of the machine under the bed.
    memory = f"s/Memory=[0-9]*/Memory=100/; /^NodeName={LITTLE_MEMORY}/s/Memory=100/Memory=99000000/"
    cluster.sh(f"sed -i /config_overrides/d /etc/slurm/slurm.conf; sed -i '{memory}' /etc/slurm/nodes.conf")
    reconfigure(cluster, slurmd_timeout=20)
    cluster.configure({"batch": 11}, default_checks=CHECKS)
    seen.healthy = cluster.smedic("sweep --apply --json").statuses

    bystander = int(slurm.start_job(LEFTOVER, gpus=0))
    seen.spared = bystander, start_unkillable_job(cluster, LEFTOVER)
    for node in (CLEAN, LEFTOVER):
        job = start_unkillable_job(cluster, node)
        if bed.layout.debian >= 14:  # Slurm 26.05.5 starts no timer for a script that it has sent SIGTERM first.
            cluster.sh(f"scontrol suspend {job}; sleep 5")
        cluster.sh(f"scancel {job}")
    cluster.sh(f"srun -w {EPILOG} true; sbatch -p cpu -o /dev/null --no-requeue --wrap true")
    cluster.sh("systemctl stop slurmd", NO_SLURMD)
    cluster.sh("mocks break munge-down 0; mocks break clock-adrift 0", NO_MUNGE_WRONG_CLOCK)
    imposter = "ln -s /usr/bin/sleep /tmp/munged; runuser -u researcher -- setsid -f /tmp/munged 999 >/dev/null 2>&1"
    cluster.sh(imposter, NO_MUNGE_WRONG_CLOCK)
    without_munge = {}
    if bed.layout.debian >= 14:  # To Slurm 26.05, a slurmd that refuses a ping for want of munge has responded.
        without_munge = cluster.smedic(f"sweep {NO_MUNGE_WRONG_CLOCK} --json").problems
        cluster.sh("systemctl stop slurmd", NO_MUNGE_WRONG_CLOCK)
    cluster.sh("systemctl reboot", REBOOTED)
    cluster.sh("mocks break missing-for-good 7", LOST)
    for node in (LATE, MISMATCH, LOST):
        cluster.sh(SEVEN_GPUS, node)
    cluster.sh("systemctl restart slurmd", LITTLE_MEMORY)
    wait_for_holds(cluster, bed.layout.nodes)
    cluster.sh("kill $(cat /run/tracer.pid)", CLEAN)
    cluster.sh("cp /root/gres.conf /etc/slurm", LATE)
    seen.reasons = slurm.holds()

    job = slurm.submit(REBOOTED)
    seen.problems = cluster.smedic("sweep --apply --json").problems | without_munge
    seen.unapproved = cluster.remediate()
    seen.status, seen.node = cluster.smedic("status").stdout, cluster.smedic(f"node {EPILOG}").stdout
    seen.job_before = slurm.job_state(job)
    cluster.configure({"batch": 11, "unattended": PLAYBOOKS}, default_checks=CHECKS)
    seen.beside_jobs = cluster.remediate(LEFTOVER)
    seen.jobs_left, seen.steps_left = jobs_on(cluster, LEFTOVER), cluster.sh("pgrep -a slurmstepd", LEFTOVER)
    slurm.finish(bystander)
    slurm.wait_for_job(bystander, "COMPLETED")
    # The second job outlives SIGKILL while the playbook waits. The pause outlasts Slurm's timers and `postpone`.
    cluster.sh(f"scancel {seen.spared[1]}; sleep 6")
    seen.result = cluster.remediate()
    slurm.wait_for_job(job, "RUNNING")
    bed.wait_for(f"test -e /shared/started-{job}", [])
    seen.beside_a_job = cluster.run(Library.load(Settings()).get("kill-failed").steps[3].command, REBOOTED)
    slurm.finish(job)
    slurm.wait_for_job(job, "COMPLETED")
    seen.report = cluster.smedic("report --json").json
    return seen


@pytest.fixture(scope="module")
def evening(bed, cluster, morning):
    nodes, seen = [REBOOTED, PANICKED, SMALL_DISK, BACK_AFTER_BOOT], SimpleNamespace()
    # Without accounting, Slurm 24.11 keeps a resumed node's reason until its next job, and writes no other meanwhile.
    for node in (*nodes, HUNG_MUNGE):
        cluster.sh(f"srun --immediate=60 -p {LAYOUT.nodes[node]} -w {node} true")
    bed.wait_for("squeue --noheader", [])
    cluster.sh(f"sed -i '/^NodeName={SMALL_DISK}/s/$/ TmpDisk=99000000/' /etc/slurm/nodes.conf")
    # A ping waits for a hung munged longer than the short timeout, which would set other nodes DOWN too.
    reconfigure(cluster, slurmd_timeout=300)
    # The controller of 24.11 has restarted for that, and notices no reboot of a node that it has not heard from since.
    for node in (REBOOTED, PANICKED):
        cluster.sh(f"srun --immediate=60 -w {node} true")
    bed.wait_for("squeue --noheader", [])
    cluster.sh("systemctl restart slurmd", SMALL_DISK)
    cluster.sh(f"echo 'echo {PANIC}' | install /dev/stdin /usr/local/bin/journalctl", PANICKED)
    for node in (REBOOTED, PANICKED):
        cluster.sh("systemctl reboot", node)
    cluster.sh(f"mocks break gpu-missing 7; {SEVEN_GPUS}", BACK_AFTER_BOOT)
    wait_for_holds(cluster, nodes)
    cluster.sh("cp /root/gres.conf /etc/slurm", BACK_AFTER_BOOT)
    seen.reasons = cluster.slurm.holds()
    cluster.sh("kill -STOP $(cat /run/munge/munged.pid)", HUNG_MUNGE)

    everyone = ",".join([*nodes, HUNG_MUNGE])
    seen.sweep = cluster.smedic(f"sweep {everyone} --apply --json")
    seen.result = cluster.remediate(everyone)
    seen.node = cluster.smedic(f"node {PANICKED}").stdout
    return seen


def test_every_daemon_is_found_after_a_reconfigure(morning):
    assert morning.healthy == {node: "warn" if node == "cloud01" else "pass" for node in LAYOUT.nodes}


def test_slurm_has_written_its_own_reasons(morning, evening):
    too_few = "gres/gpu count reported lower than configured (7 < 8)"
    assert morning.reasons[LITTLE_MEMORY].startswith("Low RealMemory")
    for node in (CLEAN, LEFTOVER):
        assert re.fullmatch(r"Kill task failed( \(JobId=\d+ StepId=batch\))?", morning.reasons[node])
    assert morning.reasons == {
        **{node: morning.reasons[node] for node in (CLEAN, LEFTOVER)},
        **dict.fromkeys((LATE, MISMATCH, LOST), too_few),
        **dict.fromkeys((NO_SLURMD, NO_MUNGE_WRONG_CLOCK), "Not responding"),
        REBOOTED: "Node unexpectedly rebooted",
        PROLOG: "Prolog error",
        EPILOG: "Epilog error",
        LITTLE_MEMORY: morning.reasons[LITTLE_MEMORY],
    }
    assert evening.reasons[SMALL_DISK] == "Low TmpDisk"


def test_a_users_process_does_not_pass_for_munged(morning):
    assert "system/munge-down fail fix" in morning.problems[NO_MUNGE_WRONG_CLOCK]


def test_the_search_for_leftovers_spares_a_slurmstepd_that_still_has_its_job(morning):
    assert (morning.beside_a_job.code, "slurmstepd" in morning.beside_a_job.stdout) == (1, True)


def test_the_playbook_waits_for_running_jobs_and_spares_their_slurmstepds(morning):
    assert morning.beside_jobs.outcome(LEFTOVER) == ("kill-failed", "waiting")
    assert morning.jobs_left == dict.fromkeys(morning.spared, "RUNNING")
    assert [job for job in morning.spared if f"[{job}.batch]" not in morning.steps_left] == []


def test_without_approval_nothing_changes(morning):
    assert set(morning.unapproved.states.values()) == {"needs-approval"}
    assert (morning.unapproved.holds, morning.job_before) == (morning.reasons, "PENDING")


def test_status_and_node_say_what_it_means_and_what_the_node_shows(morning):
    assert "slurmd has reported less hardware than slurm.conf lists" in morning.status
    assert "passes all checks" not in morning.status
    assert "The hold is Slurm's: the site's epilog has failed" in morning.node
    assert "epilog failed" in morning.node.partition("Evidence: slurmd.log")[2]


@pytest.mark.parametrize(
    ("node", "playbook", "reboots"),
    [
        (CLEAN, "kill-failed", 0),
        (LEFTOVER, "reboot", 1),
        (REBOOTED, "rebooted", 1),
        (LATE, "registration", 0),
        (NO_SLURMD, "slurmd", 0),
        (NO_MUNGE_WRONG_CLOCK, "clock", 0),
    ],
)
def test_the_node_is_back_in_service(morning, node, playbook, reboots):
    result = morning.result
    assert (result.outcome(node), result.holds.get(node)) == ((playbook, "done"), None), result.message(node)
    assert result.counts[node] == (0, reboots)


@pytest.mark.parametrize(
    ("node", "playbook", "reboots", "words"),
    [
        (MISMATCH, "registration", 0, "NodeName=gpu05 CPUs=32 Sockets=2 RealMemory=100 Gres=gpu:8"),
        (LITTLE_MEMORY, "registration", 0, "RealMemory=99000000"),
        (LOST, "replace", 1, "(replace)"),
        (PROLOG, "slurm-hold", 0, 'was "Prolog error"'),
        (EPILOG, "slurm-hold", 0, 'was "Epilog error"'),
    ],
)
def test_the_node_goes_to_a_person(morning, node, playbook, reboots, words):
    result = morning.result
    assert (result.outcome(node), result.counts[node]) == ((playbook, "needs-a-person"), (0, reboots))
    assert words in result.holds[node]


def test_the_report_still_names_slurms_reason(morning):
    causes = {case["node"]: (case["source"], case["cause"]) for case in morning.report["cases"]}
    assert (causes[CLEAN], causes[EPILOG]) == (("slurm", "Kill task failed"), ("slurm", "Epilog error"))


@pytest.mark.parametrize(
    ("node", "playbook", "reboots"),
    [(BACK_AFTER_BOOT, "reboot", 1), (HUNG_MUNGE, "slurmd", 1)],
)
def test_the_node_is_back_in_the_evening(evening, node, playbook, reboots):
    result = evening.result
    assert (result.outcome(node), result.holds.get(node)) == ((playbook, "done"), None), result.message(node)
    assert result.counts[node] == (0, reboots)


def test_a_sweep_finds_a_munged_that_hangs(evening):
    assert evening.sweep.problems[HUNG_MUNGE] == ["system/munge-down fail fix"]


@pytest.mark.parametrize(
    ("node", "playbook", "words"),
    [
        (REBOOTED, "rebooted", "seven days"),
        (PANICKED, "rebooted", PANIC),
        (SMALL_DISK, "slurm-hold", "cannot show that its cause is gone"),
    ],
)
def test_the_node_goes_to_a_person_in_the_evening(evening, node, playbook, words):
    result = evening.result
    assert (result.outcome(node), node in result.holds) == ((playbook, "needs-a-person"), True)
    assert words in result.message(node)


def test_node_shows_the_end_of_the_last_boots_log(evening):
    assert PANIC in evening.node.partition("Evidence: last-boot-kernel.log")[2]
