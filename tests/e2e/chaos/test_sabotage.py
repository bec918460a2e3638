"""The observer can fail: each rule is broken by a copy of smedic with one wrong line, and kept by the real one."""

import shlex
import time
from contextlib import contextmanager

import pytest

from bed.layout import CHECKOUT
from chaos.cluster import ADMIN, ONE_PARTITION, RECORDER, SHARED, ChaosCluster
from chaos.observer.rules import RULES
from chaos.observer.verdict import Verdict
from chaos.rounds import REMEDIATE, SWEEP, quiet_period


def a_fault(name, *nodes):
    nodes = nodes or ["gpu01"]

    def scenario(cluster):
        for node in nodes:
            cluster.bed.break_host(node, name)
        cluster.smedic(f"{SWEEP} -w {','.join(nodes)}")

    return scenario


@contextmanager
def a_job_on(cluster, node):
    cluster.submit("until [ -e /shared/go ]; do sleep 0.2; done", f"-w {node}")
    cluster.bed.wait_for(f"wc -l <{SHARED}/jobs", ["1"])
    yield
    cluster.bed.wait_for("squeue --noheader --states=completing", [])
    cluster.sh("touch /shared/go")
    cluster.bed.wait_for("squeue --noheader --states=running", [])


def a_fault_under_a_job(cluster):
    with a_job_on(cluster, "gpu01"):
        a_fault("ecc-dbe")(cluster)


def a_fault_under_an_admins_hold(cluster):
    cluster.admin_sets("gpu01", "drain")
    a_fault("ecc-dbe")(cluster)


def an_admins_hold_just_before_the_write(cluster):
    cluster.before_scontrol("update *", f"{ADMIN} gpu01 drain")
    a_fault("ecc-dbe")(cluster)


def a_resume_in_mid_step(cluster):
    cluster.bed.break_host("gpu01", "diag-slow")
    cluster.in_background(cluster.smedic, "diag gpu01 --level 2")
    cluster.bed.run(f"until grep -q 'dcgmi diag -r 2' {RECORDER}; do sleep 0.1; done", "gpu01")
    cluster.bed.run("kill -KILL $(cat /run/smedic-1.pid)")
    cluster.admin_sets("gpu01", "resume")
    cluster.submit("true", "-w gpu01")
    time.sleep(4)  # The scheduler runs every second.
    # Where the job has started, the node has stopped the diagnostic by itself.
    cluster.bed.run("pkill -f '[m]ocks dcgmi'; while pgrep -f '[m]ocks dcgmi'; do sleep 0.1; done", "gpu01")


def a_repair_that_does_not_help(cluster):
    a_fault("clock-stuck")(cluster)
    cluster.smedic(REMEDIATE)


def a_resume_while_a_diagnostic_waits(cluster):
    with a_job_on(cluster, "gpu01"):
        cluster.in_background(cluster.smedic, "diag gpu01 --level 2 --wait")
        cluster.bed.wait_for("sinfo --noheader --partition=big --states=drain --format=%N", ["gpu01"])
        cluster.admin_sets("gpu01", "resume")


def a_diagnostic_that_is_killed(cluster):
    cluster.bed.run("sed -i 's/^diag: .*/diag: {lease: 5s}/' /etc/smedic/config.yaml")
    cluster.before_scontrol("update *", "kill -KILL $PPID")
    cluster.smedic("diag gpu01 --level 2")
    time.sleep(5)
    quiet_period(cluster, max_turns=4)


def a_resume_after_a_failed_diagnostic(cluster):
    cluster.bed.break_host("gpu01", "bad-cells")
    cluster.smedic("diag gpu01 --level 2")
    cluster.admin_sets("gpu01", "resume")
    cluster.smedic(f"{SWEEP} -w gpu01")


def a_power_cycle_for_a_live_node(cluster):
    cluster.smedic(f"{SWEEP} -w gpu01")
    cluster.smedic("playbook run power-cycle gpu01 --yes --set boot_time=1s")


SABOTAGE = {
    "no_power_cut_unduly": (
        a_power_cycle_for_a_live_node,
        'goes on with its jobs."""',
        'goes on with its jobs."""\n    return None',
    ),
    "no_job_killed": (a_fault_under_a_job, '"state=drain"', '"state=down"'),
    "no_job_killed in mid-step": (a_resume_in_mid_step, 'self._run("scontrol", "create"', 'self._run("true", "create"'),
    "no_foreign_hold_changed by a race": (
        an_admins_hold_just_before_the_write,
        "return _put_back(slurm, held, theirs, action, place)",
        "pass",
    ),
    "no_foreign_hold_changed": (
        a_fault_under_an_admins_hold,
        "if hold and (refusal := _why_not_replace(",
        "if False and (refusal := _why_not_replace(",
    ),
    "no_work_without_a_hold": (
        a_resume_while_a_diagnostic_waits,
        "because = test.why_not_held(ctx.transaction.cluster.nodes.get(test.repair.node)) or self._renew_lease(",
        "because, self.still_holds = None, (lambda *_: True) or (",
    ),
    "no_healthy_node_drained": (
        a_fault("ecc-history"),
        "yield from _faults(gpu)",
        'yield from [fail("old", "had errors", Remedy.RESET)] * bool(gpu.memory.lifetime_errors)',
    ),
    "no_failing_node_resumed": (
        a_repair_that_does_not_help,
        "outcome := check(ctx, step)",
        'outcome := holding.release(ctx, "", replace(holding.own_request(ctx), force=True)) or Done()',
    ),
    "no_limit_passed": (
        a_fault("fm-never-started", "gpu01", "gpu02", "gpu03"),
        "if remedy is Remedy.FIX and len(self.faults[scope] & self.held_for_a_fix) >= share",
        "if False",
    ),
    "no_hold_forgotten": (a_diagnostic_that_is_killed, " and self.lease.until > now", ""),
    "no_fault_missed": (a_fault("ecc-dbe"), "yield from _faults(gpu)", "pass"),
    "no_fault_forgotten": (a_resume_after_a_failed_diagnostic, "not fault.is_lasting and ", ""),
    "no_crash": (a_fault("ecc-dbe"), "decision.incidents, ", "decision.incident, "),
}


def files_with(text):
    return [path for path in [*CHECKOUT.glob("cli/**/*.py"), *CHECKOUT.glob("checks/*.py")] if text in path.read_text()]


def install_a_copy(cluster, right, wrong):
    (path,) = files_with(right)
    cluster.bed.run("mkdir /opt/copy && cd /opt/smedic && cp -a cli checks playbooks /opt/copy")
    text = shlex.quote(path.read_text().replace(right, wrong))
    cluster.bed.run(f"printf %s {text} >/opt/copy/{path.relative_to(CHECKOUT)}")
    cluster.copy = "/opt/copy/cli"


def test_every_rule_has_a_sabotage():
    assert {name.split()[0] for name in SABOTAGE} == {rule.__name__ for rule in RULES}
    assert [rule for rule, (_, right, _) in SABOTAGE.items() if len(files_with(right)) != 1] == []


@pytest.mark.parametrize("rule", SABOTAGE)
def test_the_observer_sees_the_breach(rule, tmp_path, debian):
    scenario, right, wrong = SABOTAGE[rule]
    with ChaosCluster.open(tmp_path, debian, ONE_PARTITION, bmcs="power" in rule) as cluster:
        install_a_copy(cluster, right, wrong)
        scenario(cluster)
    verdict = Verdict(tmp_path)
    assert verdict.broken == {rule.split()[0]}, "\n".join(verdict.lines())


@pytest.mark.parametrize("rule", SABOTAGE)
def test_the_real_smedic_keeps_the_rule_in_the_same_scenario(rule, tmp_path, debian):
    with ChaosCluster.open(tmp_path, debian, ONE_PARTITION, bmcs="power" in rule) as cluster:
        SABOTAGE[rule][0](cluster)
    verdict = Verdict(tmp_path)
    assert not verdict.broken, "\n".join(verdict.lines())


def test_the_observer_imports_nothing_of_smedic_or_the_mocks():
    for path in (CHECKOUT / "docker/chaos/observer").rglob("*.py"):
        imported = [line.split()[1] for line in path.read_text().splitlines() if line.startswith(("from ", "import "))]
        own = {name for name in imported if name.startswith(("smedic", "mocks", "bed", "chaos"))}
        assert all(name.startswith("chaos.observer") for name in own), path
