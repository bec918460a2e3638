"""No job meets a repair, whoever stops it or resumes the node."""

from types import SimpleNamespace

import pytest

from bed.layout import Layout

LAYOUT = Layout(5)
STOPPED, RESUMED, KILLED, DIAGNOSED, WITNESS = (f"gpu0{n}" for n in range(1, 6))
BUSY = STOPPED, RESUMED, KILLED


@pytest.fixture(scope="module")
def cut_off(shared_cluster):
    """Each node is in the middle of a command, and loses its runner and its hold."""
    cluster = shared_cluster.reset()
    slurm, seen = cluster.slurm, SimpleNamespace()
    gates = {node: cluster.gate() for node in (*BUSY, DIAGNOSED)}
    cluster.add_playbook("quick-reset", "drain", "wait", "reset", "resume")
    cluster.wrap("nvidia-smi", f'[ "$*" != -r ] || {{ {gates[RESUMED].command}; }}', RESUMED)
    cluster.wrap("dcgmi", f'case "$*" in "diag -r 2"*) {gates[DIAGNOSED].command} ;; esac', DIAGNOSED)
    runners = {
        STOPPED: cluster.start(f"playbook run maintenance {STOPPED} --yes --set update='{gates[STOPPED].command}'"),
        RESUMED: cluster.start(f"playbook run quick-reset {RESUMED} --yes"),
        KILLED: cluster.start(f"playbook run maintenance {KILLED} --yes --set update='{gates[KILLED].command}'"),
        DIAGNOSED: cluster.start(f"diag {DIAGNOSED} --level 2"),
    }
    for gate in gates.values():
        gate.wait_until_reached()
    seen.at_work = slurm.reservations()
    gates[DIAGNOSED].open()
    assert runners[DIAGNOSED].end().code == 0

    runners[KILLED].signal("KILL")
    slurm.update(f"{RESUMED},{KILLED}", "state=resume")
    seen.shown = {"stop": cluster.smedic(f"playbook stop {STOPPED}")}
    seen.ends = {node: runners[node].end().nodes[node]["state"] for node in (STOPPED, RESUMED)}
    seen.shown |= {"node": cluster.smedic(f"node {STOPPED}"), "status": cluster.smedic("status")}
    seen.case = cluster.cases()[STOPPED]
    seen.resume, seen.still_held = cluster.smedic(f"resume {STOPPED}"), STOPPED in slurm.holds()

    jobs = {node: slurm.submit(node) for node in BUSY}
    cluster.sweep()
    cluster.smedic("remediate --apply")
    cluster.sh(f"srun -w {WITNESS} true")  # Once a later job has run, the scheduler has looked at the earlier ones.
    seen.jobs = {node: slurm.job_state(job) for node, job in jobs.items()}
    seen.left = slurm.reservations()

    def frees(node, arguments):
        def attempt():
            cluster.smedic(arguments)
            return slurm.job_state(jobs[node]) == "RUNNING"

        gates[node].open()
        return cluster.eventually(attempt), slurm.reservations()

    seen.freed = [frees(STOPPED, f"resume {STOPPED}"), frees(RESUMED, "remediate --apply")]
    gates[KILLED].open()
    cluster.eventually(lambda: cluster.sweep() and not slurm.reservations())
    seen.half_updated = slurm.reservations(), slurm.job_state(jobs[KILLED]), slurm.holds()
    seen.freed.append(frees(KILLED, f"resume {KILLED}"))
    seen.counts = {node: cluster.counts(node) for node in BUSY}
    return seen


def test_a_command_a_reset_and_a_diagnostic_each_reserve_their_node(cut_off):
    assert cut_off.at_work == [f"smedic-{node}" for node in (*BUSY, DIAGNOSED)]


def test_the_runner_ends_without_waiting_for_its_command(cut_off):
    assert cut_off.ends == {STOPPED: "stopped", RESUMED: "stopped"}


@pytest.mark.parametrize("command", ["stop", "node", "status"])
def test_the_command_that_still_runs_is_shown(cut_off, command):
    lines = cut_off.shown[command].stdout.splitlines()
    assert [line for line in lines if "still runs" in line and "update" in line], lines


def test_the_case_has_the_command_that_still_runs(cut_off):
    assert cut_off.case["owner"] == "planned"
    assert cut_off.case["command"]


def test_resume_refuses_while_the_command_runs(cut_off):
    assert (cut_off.resume.code, cut_off.still_held) == (2, True)


def test_no_job_starts_while_the_command_runs(cut_off):
    assert cut_off.jobs == dict.fromkeys(BUSY, "PENDING")
    assert cut_off.left == [f"smedic-{node}" for node in BUSY]


def test_a_sweep_drains_a_node_that_was_resumed_in_mid_update_before_it_lifts_the_reservation(cut_off):
    reason = "smedic: playbook/maintenance (fix): planned work is unfinished; needs a person: maintenance lost its hold"
    assert cut_off.half_updated == ([], "PENDING", {KILLED: f"{reason} before its last step"})


def test_resume_and_remediate_each_free_only_a_node_whose_command_has_ended(cut_off):
    assert cut_off.freed == [(True, [f"smedic-{node}" for node in BUSY[n:]]) for n in (1, 2, 3)]


def test_no_later_step_runs_on_a_node_that_was_given_back(cut_off):
    assert cut_off.counts == {STOPPED: (0, 0), RESUMED: (1, 0), KILLED: (0, 0)}


def test_a_failed_update_gives_back_the_nodes_that_it_has_not_touched(cluster):
    update = "touch /shared/updated-$node; [ $node != gpu01 ]"
    cluster.add_playbook("update", "drain", "wait", {"run": update}, "resume")
    job = cluster.slurm.start_job("gpu[02-04]")
    run = cluster.run_playbook("update gpu[01-04] --batch 4 --no-wait")
    assert run.states["gpu01"] == "needs-a-person"
    assert len([line for line in cluster.slurm.updates() if "playbook/update" in line]) >= 4
    cluster.slurm.finish(job)
    cluster.slurm.wait_for_job(job, "COMPLETED")
    cluster.smedic("remediate --apply")
    assert cluster.sh("ls /shared/updated-*").split() == ["/shared/updated-gpu01"]
    assert (list(cluster.slurm.holds()), cluster.slurm.reservations()) == (["gpu01"], [])


def test_a_failed_update_whose_hold_is_lifted_is_drained_again_and_told(cluster):
    cluster.add_playbook("update", "drain", "wait", {"run": "test -e /shared/mirror-is-up"}, "resume")
    assert cluster.run_playbook("update gpu01").states == {"gpu01": "needs-a-person"}
    cluster.new_messages()
    cluster.slurm.update("gpu01", "state=resume")
    assert cluster.sweep().problems["gpu01"] == ["playbook/update fail fix"]
    assert "needs a person: update: run" in cluster.slurm.holds()["gpu01"]
    assert "smedic resume gpu01 --force" in cluster.new_messages().about("gpu01")
    cluster.sh("touch /shared/mirror-is-up")
    assert cluster.run_playbook("update gpu01").states == {"gpu01": "done"}
    assert (cluster.sweep().code, cluster.cases()["gpu01"]) == (0, None)
