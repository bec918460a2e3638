"""smedic as the real Prolog, Epilog and HealthCheckProgram, set up with the lines that init prints."""

import shlex

import pytest

from admin import Admin
from slurm_admin import SlurmAdmin

HELD = "smedic: ecc/uncorrectable (reset): GPU 0 has 3 double-bit errors"


def configure(bed, lines):
    """Of a key that slurm.conf has twice, the later counts."""
    for host in bed.layout.hosts:
        daemon = "slurmctld" if host == "head" else "slurmd"
        bed.run(
            f"echo {shlex.quote(lines)} >>/etc/slurm/slurm.conf; pkill -x {daemon}\n"
            f"while pgrep -x {daemon} >/dev/null; do sleep 0.05; done; {daemon} 2>/dev/null",
            host,
        )
    bed.wait_until_idle()


@pytest.fixture(scope="module")
def bed(bed):
    lines = Admin(bed).smedic("init --print --json").json["slurm_conf"]
    configure(bed, lines.replace("HealthCheckInterval=300", "HealthCheckInterval=0"))
    return bed


@pytest.fixture
def slurm(bed, admin):
    slurm = SlurmAdmin(bed)
    yield slurm
    admin.sh("scancel --user=root")
    bed.wait_for("squeue --noheader", [])  # Or the epilog would drain again.
    admin.clean_up()
    slurm.return_to_idle()


def run_job(admin, slurm, node):
    job = slurm.submit(node)
    slurm.finish(job)
    slurm.wait_for_job(job, "COMPLETED")


def count_calls(admin, node):
    """Returns a function that runs a hook on the node, and gives its exit code and its number of Slurm commands."""
    for program in ("scontrol", "squeue", "sinfo"):
        admin.write(f"/usr/local/bin/{program}", f'#!/bin/sh\necho >>/root/calls\nexec /usr/bin/{program} "$@"\n', node)
        admin.sh(f"chmod +x /usr/local/bin/{program}", node)

    def run_hook(kind="prolog", environment=f"SLURMD_NODENAME={node}"):
        done = admin.run(f": >/root/calls; {environment} smedic-{kind}", node)
        assert "could not finish" not in done.stderr
        return done.code, int(admin.sh("wc -l </root/calls", node))

    return run_hook


def test_a_hook_asks_slurm_nothing_until_a_gpu_of_gres_is_missing(admin, slurm):
    run_hook = count_calls(admin, "gpu01")
    assert [run_hook("prolog"), run_hook("epilog"), run_hook("healthcheck", environment="")] == [(0, 0)] * 3
    admin.break_hosts("persistence-off", "gpu01")
    assert run_hook() == (0, 0)

    admin.break_hosts("gpu-missing", "gpu01")
    code, calls = run_hook()
    assert (code, calls > 0) == (1, True)
    assert slurm.holds() == {"gpu01": "smedic: gpu/missing (reboot): 7 GPUs, but Slurm's Gres has 8"}


@pytest.mark.parametrize(
    ("settings", "calls"),
    [
        ("overrides: [{partitions: gpu, checks: {ecc: {allow_off: true}}}]", 1),
        ("overrides: [{partitions: gpu, checks: {clock: {enabled: false}}}]", 0),
        ("checks: {ecc: {idle_only: true}}", 1),
        ("hooks: {checks: [mig]}", 1),
    ],
)
def test_a_hook_asks_slurm_for_what_its_checks_need_to_know(admin, slurm, settings, calls):
    admin.write("/etc/smedic/config.yaml", settings, "gpu01")
    assert count_calls(admin, "gpu01")() == (0, calls)


@pytest.mark.parametrize(("gres", "code"), [("gpu:4", 1), ("gpu:9", 0)])
def test_the_controllers_gres_overrules_a_file_that_is_out_of_date(admin, slurm, gres, code):
    admin.write("/etc/slurm/nodes.conf", f"NodeName=gpu[01-04] Gres={gres}\n", "gpu01")
    if code:
        admin.break_hosts("gpu-missing", "gpu01")
    assert (count_calls(admin, "gpu01")()[0], len(slurm.holds())) == (code, code)


def test_a_hook_leaves_a_node_alone_that_a_repair_has(admin, slurm):
    reason = "smedic: playbook/work (fix) [work by alice until 2099-01-01T00:00:00Z, 07c1d2aa]: planned work"
    slurm.update("gpu01", f"state=drain reason='{reason}'")
    run_hook = count_calls(admin, "gpu01")
    admin.break_hosts("ecc-dbe", "gpu01")
    assert (run_hook(), slurm.holds()) == ((0, 1), {"gpu01": reason})

    # Once a command has run there, the hook does not even start nvidia-smi.
    lock = "/run/smedic.0.gpu01/errand.lock"
    admin.sh(f"touch {lock}", "gpu01", undo=f"rm {lock}")
    admin.write("/root/bin/nvidia-smi", "#!/bin/sh\ntouch /root/bin/started\n", "gpu01")
    admin.sh("chmod +x /root/bin/nvidia-smi", "gpu01")
    assert run_hook(environment="SLURMD_NODENAME=gpu01 PATH=/root/bin:$PATH") == (0, 1)
    assert admin.sh("ls /root/bin", "gpu01") == "nvidia-smi\n"


def test_a_healthy_node_runs_its_job_and_doctor_is_content(admin, slurm):
    run_job(admin, slurm, "gpu01")
    about_slurm = [one for one in admin.smedic("doctor --json").json["diagnoses"] if one["topic"] == "slurm.conf"]
    assert (slurm.holds(), [one["mend"] for one in about_slurm]) == ({}, ["set HealthCheckInterval=300"])


def test_doctor_names_the_nodes_whose_hooks_lack_the_settings_or_have_others(admin):
    for host, nodes in (("head", 2), ("gpu01", 2), ("gpu02", 3)):
        admin.write("/etc/smedic/config.yaml", f"limits: {{drains_per_hour: {{nodes: {nodes}}}}}", host)
    found = admin.smedic("doctor --json").json["diagnoses"]
    assert sorted(one["message"] for one in found if one["topic"] == "hooks" and one["status"] == "fail") == [
        "gpu02: /etc/smedic/config.yaml differs from this host's settings in limits",
        "gpu[03-04]: there is no /etc/smedic/config.yaml, so their hooks use the default settings",
    ]


def test_the_prolog_drains_with_our_reason_and_the_job_is_requeued_but_not_held(admin, slurm):
    admin.break_hosts("ecc-dbe", "gpu02")
    job = slurm.submit("gpu[01-02]")
    admin.bed.wait_for(f"squeue --noheader --job={job} --Format=State:/,RestartCnt:", ["PENDING/1"])
    assert slurm.holds() == {"gpu02": HELD}
    assert admin.sh(f"squeue --noheader --job={job} --format=%Q") != "0\n"


def test_the_epilog_drains_and_the_job_completes(admin, slurm):
    job = slurm.submit("gpu01")
    admin.bed.wait_for(f"ls /shared/started-{job}", [f"/shared/started-{job}"])
    admin.break_hosts("ecc-dbe", "gpu01")
    slurm.finish(job)
    slurm.wait_for_job(job, "COMPLETED")
    assert slurm.holds() == {"gpu01": HELD}


@pytest.mark.parametrize("case", ["at the limit", "unknown", "bad settings", "paused", "silenced"])
def test_the_job_runs_and_nothing_is_drained(admin, slurm, case):
    admin.break_hosts("driver-hang" if case == "unknown" else "ecc-dbe", "gpu01")
    settings = {
        "at the limit": "limits: {drains_per_hour: {nodes: 0}}",
        "unknown": "hooks: {timeout: 1s}",
        "bad settings": "[",
    }
    admin.write("/etc/smedic/config.yaml", settings.get(case, ""), "gpu01")
    if case == "paused":  # With a history of its own, the node still listens to the head node.
        admin.run("smedic sweep --transport local", "gpu01")
    if command := {"paused": "pause --reason cables", "silenced": "silence ecc"}.get(case):
        admin.sh(f"smedic {command} -w gpu01 --for 1h", undo=f"smedic {command.split()[0]} --end")
    run_job(admin, slurm, "gpu01")
    assert slurm.holds() == {}


def test_hooks_that_all_see_room_at_once_stay_within_the_limit(admin, slurm):
    nodes = list(admin.bed.layout.nodes)
    admin.break_hosts("ecc-dbe", *nodes)
    # Each write waits until all have decided on theirs.
    wait = "touch /shared/gate.$2; until [ $(ls /shared/gate.* | wc -l) = 4 ]; do sleep 0.1; done"
    gate = f'if [ "$3" = state=drain ]; then {wait}; fi'
    for node in nodes:
        admin.write("/etc/smedic/config.yaml", "limits: {drains_per_hour: {nodes: 2}}", node)
        admin.write("/usr/local/bin/scontrol", f'#!/bin/sh\n{gate}\nexec /usr/bin/scontrol "$@"\n', node)
        admin.sh("chmod +x /usr/local/bin/scontrol", node)
    run = admin.smedic("exec -p gpu --json -- smedic hook prolog")
    assert len(admin.sh("ls /shared/gate.*").split()) == 4
    assert list(slurm.holds().values()) == [HELD, HELD]
    assert {name: node["exit_code"] for name, node in run.nodes.items()} == {n: int(n in slurm.holds()) for n in nodes}


def test_the_health_check_drains_but_neither_rewrites_nor_resumes(admin, slurm):
    configure(admin.bed, "HealthCheckInterval=5")
    slurm.update("gpu02", "state=drain reason='PSU swap'")
    slurm.update("gpu03", "state=drain reason='smedic: fabric/not-running (fix): healed since'")
    admin.break_hosts("ecc-dbe", "gpu02", "gpu01")
    slurm.wait_for_state("gpu01", "IDLE+DRAIN")
    admin.bed.configure_slurm(HealthCheckInterval=0)  # On a busy machine, the checks would pile up.
    assert [admin.run("env -i /usr/local/bin/smedic-healthcheck", host).code for host in ("gpu02", "gpu03")] == [0, 0]
    assert slurm.holds() == {
        "gpu01": HELD,
        "gpu02": "PSU swap",
        "gpu03": "smedic: fabric/not-running (fix): healed since",
    }
    for host in ("gpu01", "gpu02"):
        admin.bed.repair(host)
    admin.bed.wait_for("pdsh -R ssh -w 'gpu[01-02]' 'pgrep -f smedic-health[c]heck || true'", [])


def test_the_next_sweep_asks_a_person_about_an_admins_hold_that_a_hook_has_replaced(admin, slurm):
    theirs = "/usr/bin/scontrol update nodename=gpu01 state=drain reason='PSU swap'"
    wrapper = f'#!/bin/sh\ncase "$*" in *update*smedic:*) {theirs} ;; esac\nexec /usr/bin/scontrol "$@"\n'
    admin.write("/usr/local/bin/scontrol", wrapper, "gpu01")
    admin.sh("chmod +x /usr/local/bin/scontrol", "gpu01")
    admin.break_hosts("ecc-dbe", "gpu01")
    admin.run("SLURMD_NODENAME=gpu01 smedic-healthcheck", "gpu01")
    assert slurm.holds() == {"gpu01": HELD}
    doubt = 'by Slurm\'s log, this may have replaced the hold "PSU swap"'
    assert f"OVERTAKEN: it needs a person: {doubt}" in admin.smedic("sweep --apply -w gpu01").stdout
    assert slurm.holds() == {"gpu01": f"{HELD}; needs a person: {doubt}"}
