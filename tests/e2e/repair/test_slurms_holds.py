"""Cron's two commands bring back the nodes that Slurm itself has taken out, or leave them to a person."""

import shlex
from types import SimpleNamespace

import pytest

from bed.layout import Layout
from repair_admin import RepairAdmin

LAYOUT = Layout(8)
CLEAN, LEFTOVER, REBOOTED, LATE, MISMATCH, LOST, NO_SLURMD, EPILOG = (f"gpu0{n}" for n in range(1, 9))
PLAYBOOKS = ["kill-failed", "rebooted", "registration", "slurmd", "slurm-hold", "reboot", "replace"]
SEVEN_GPUS = "cp /etc/slurm/gres.conf /root; sed -i 's/4,5,6,7]/4,5,6]/' /etc/slurm/gres.conf; systemctl restart slurmd"


@pytest.fixture(scope="module")
def morning(bed):
    cluster, seen = RepairAdmin(bed), SimpleNamespace()
    slurm = cluster.slurm
    cluster.write("/shared/epilog", "#!/bin/sh\nexit 1\n")
    edit = "sed -i -e 's/^SlurmdTimeout=.*/SlurmdTimeout=20/' -e '$aEpilog=/shared/epilog' /etc/slurm/slurm.conf"
    cluster.sh(f"chmod +x /shared/epilog; {edit}; ssh {EPILOG} {shlex.quote(edit)}; scontrol reconfigure")
    cluster.configure({"batch": 8}, default_checks=["gpu", "ecc", "system"])
    cluster.smedic("sweep --apply")

    cluster.sh("systemctl stop slurmd", NO_SLURMD)
    cluster.sh("SLURM_JOB_ID=7 setsid -f sleep 999 >/dev/null 2>&1", LEFTOVER)
    # No process can be made to outlive SIGKILL here, so this is the update that slurmstepd would send.
    slurm.update(f"{CLEAN},{LEFTOVER}", "state=drain reason='Kill task failed'")
    cluster.sh("systemctl reboot", REBOOTED)
    cluster.sh("mocks break missing-for-good 7", LOST)
    for node in (LATE, MISMATCH, LOST):
        cluster.sh(SEVEN_GPUS, node)
    cluster.sh(f"srun -w {EPILOG} true")
    bed.wait_for("sinfo -h -N -R -o %N | sort -u | wc -l", ["8"], seconds=120)
    cluster.sh("cp /root/gres.conf /etc/slurm", LATE)
    seen.reasons = slurm.holds()

    job = slurm.submit(REBOOTED)
    cluster.smedic("sweep --apply")
    seen.unapproved = cluster.remediate()
    seen.status, seen.node = cluster.smedic("status").stdout, cluster.smedic(f"node {EPILOG}").stdout
    seen.job_before = slurm.job_state(job)
    cluster.configure({"batch": 8, "unattended": PLAYBOOKS}, default_checks=["gpu", "ecc", "system"])
    seen.result = cluster.remediate()
    slurm.wait_for_job(job, "RUNNING")
    seen.report = cluster.smedic("report --json").json
    return seen


def test_slurm_has_written_its_own_reasons(morning):
    too_few = "gres/gpu count reported lower than configured (7 < 8)"
    assert [morning.reasons[node] for node in (REBOOTED, LATE, NO_SLURMD, EPILOG)] == [
        "Node unexpectedly rebooted",
        too_few,
        "Not responding",
        "Epilog error",
    ]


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
    ],
)
def test_the_node_is_back_in_service(morning, node, playbook, reboots):
    result = morning.result
    assert (result.outcome(node), result.holds.get(node)) == ((playbook, "done"), None), result.message(node)
    assert result.counts[node] == (0, reboots)


@pytest.mark.parametrize(
    ("node", "playbook", "reboots", "words"),
    [
        (MISMATCH, "registration", 0, "NodeName=gpu05 CPUs="),
        (LOST, "replace", 1, "(replace)"),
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
