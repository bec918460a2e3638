import json

import pytest

from bed.layout import Layout

LAYOUT = Layout(4, ("pcie",))
QUICK = "default_checks: [gpu, dcgm]\nresume_after: 0s\n"
RUNNING = "pgrep -c -f '[d]cgmi diag -r [234] -j$' >/dev/null && echo yes || echo no"


@pytest.fixture(autouse=True)
def quick(admin, slurm):
    admin.settings(QUICK)


def codes(run):
    return {name: [f["code"] for f in node["findings"] if f["check"] == "diag"] for name, node in run.nodes.items()}


def holds_after_a_sweep(admin, slurm):
    admin.smedic("sweep -w gpu01 --apply")
    return slurm.holds()


class SlowDiagnostic:
    """A diagnostic that would take an hour."""

    def __init__(self, admin, node, options=""):
        self.admin, self.node = admin, node
        admin.break_hosts("diag-slow", node)
        command = f"smedic diag {node} --level 3 --json {options}"
        run = f"sh -c 'echo $$ >/tmp/diag.pid; exec {command}' >/tmp/diag.out 2>/tmp/diag.err; echo $? >/tmp/diag.rc"
        admin.write("/tmp/diag.sh", run)
        admin.sh("rm -f /tmp/diag.rc; setsid -f sh /tmp/diag.sh >/dev/null 2>&1", undo="pkill -f '[s]medic diag' || :")

    def wait_until_running(self, running="yes"):
        self.admin.bed.wait_for(f"ssh {self.node} {json.dumps(RUNNING)}", [running])

    def signal(self, name):
        self.admin.sh(f"kill -{name} $(cat /tmp/diag.pid)")

    def end(self):
        self.admin.bed.wait_for("[ ! -s /tmp/diag.rc ] || echo ended", ["ended"])
        return int(self.admin.sh("cat /tmp/diag.rc")), json.loads(self.admin.sh("cat /tmp/diag.out"))["nodes"][0]

    @property
    def is_running(self):
        return self.admin.sh(RUNNING, self.node).strip() == "yes"


def test_nodes_that_pass_return_and_one_that_fails_stays(admin, slurm):
    admin.break_hosts("bad-cells", "gpu02", gpu=3)
    admin.break_hosts("diag-skips", "gpu03")
    job = slurm.start_job("gpu04")

    run = admin.smedic("diag gpu[01-04] --level 3 --json")

    assert run.code == 2
    assert codes(run) == {"gpu01": ["ok"], "gpu02": ["faulty-memory"], "gpu03": ["tests-skipped"], "gpu04": ["busy"]}
    assert run.statuses == {"gpu01": "pass", "gpu02": "fail", "gpu03": "warn", "gpu04": "skip"}
    assert list(slurm.holds()) == ["gpu02"]
    assert slurm.holds()["gpu02"].startswith("smedic: diag/faulty-memory (replace): level 3: GPU 3 ")
    assert "gpu[01-02] held; gpu03 queued" in run.stderr, "the limits allow two such holds here"
    slurm.wait_for_job(job, "RUNNING")


def test_only_a_diagnostic_as_deep_clears_a_failed_one(admin, slurm):
    admin.break_hosts("bad-cells", "gpu02")
    admin.smedic("diag gpu02 --level 3")
    admin.sh("mocks repair", "gpu02")

    assert admin.smedic("sweep -w gpu02 --apply").code == 2
    assert admin.smedic("resume gpu02").code == 2
    assert codes(admin.smedic("diag gpu02 --level 2 --json")) == {"gpu02": ["level-too-low"]}
    assert admin.smedic("diag gpu02 --level 3").code == 0
    assert slurm.holds()["gpu02"].startswith("smedic: diag/faulty-memory (replace): "), "a person vouches for the part"
    assert "smedic playbook run return-to-service gpu02" in admin.smedic("resume gpu02").stdout


def test_it_reads_dcgm_3_and_keeps_a_partitions_last_node_unless_told(admin, slurm):
    run = admin.smedic("diag -p pcie --level 4")
    assert run.code == 3
    assert "Next: smedic diag pcie01 --level 4 --ignore-limits" in run.stdout

    assert admin.smedic("diag pcie01 --level 4 --ignore-limits --json").statuses == {"pcie01": "pass"}
    assert slurm.holds() == {}


def test_someone_elses_hold_is_never_changed(admin, slurm):
    slurm.update("gpu01", "state=drain reason='PSU swap'")
    admin.break_hosts("bad-cells", "gpu01")

    skipped = admin.smedic("diag gpu01 --level 2 --json")
    forced = admin.smedic("diag gpu01 --level 2 --force --json")

    assert (skipped.code, codes(skipped)) == (3, {"gpu01": ["held"]})
    assert (forced.code, codes(forced)) == (2, {"gpu01": ["faulty-memory"]})
    assert slurm.holds() == {"gpu01": "PSU swap"}


def test_wait_lets_the_job_finish_and_ctrl_c_gives_the_node_back(admin, slurm):
    job = slurm.start_job("gpu01")
    diag = SlowDiagnostic(admin, "gpu01", "--wait")
    admin.bed.wait_for("grep -o 'not idle yet' /tmp/diag.err || :", ["not idle yet"])
    assert not diag.is_running

    slurm.finish(job)
    slurm.wait_for_job(job, "COMPLETED")
    diag.wait_until_running()
    swept = admin.smedic("sweep -w gpu01 --apply --json").nodes["gpu01"]
    assert {finding["code"] for finding in swept["findings"]} == {"reserved"}

    diag.signal("INT")
    code, node = diag.end()
    assert (code, node["status"], diag.is_running, slurm.holds()) == (130, "unknown", False, {})


def test_the_diagnostic_stops_when_its_hold_goes(admin, slurm):
    diag = SlowDiagnostic(admin, "gpu01")
    diag.wait_until_running()

    slurm.update("gpu01", "state=drain reason='mine now'")

    code, node = diag.end()
    assert (code, node["findings"][0]["code"], diag.is_running) == (3, "stopped", False)
    assert slurm.holds() == {"gpu01": "mine now"}


def test_the_node_stops_it_for_a_job_even_when_smedic_and_its_reservation_are_gone(admin, slurm):
    diag = SlowDiagnostic(admin, "gpu01")
    diag.wait_until_running()
    diag.signal("KILL")

    slurm.update("gpu01", "state=resume")
    admin.sh("scontrol delete reservationname=smedic-gpu01")
    slurm.start_job("gpu01")

    diag.wait_until_running("no")
    assert admin.sh("cat $(ls -t /run/smedic.*/errand.*/end | head -1)", "gpu01").startswith("job ")


def test_after_a_kill_the_diagnostic_ends_and_sweeps_lift_the_hold(admin, slurm):
    admin.settings(QUICK + "diag: {lease: 15s}\n")
    diag = SlowDiagnostic(admin, "gpu01")
    diag.wait_until_running()

    diag.signal("KILL")

    diag.wait_until_running("no")
    assert slurm.holds()["gpu01"].startswith("smedic: dcgm/diagnostic (fix) [diag 3 by root until ")
    assert admin.eventually(lambda: holds_after_a_sweep(admin, slurm) == {}, seconds=90)


def test_a_failure_outlasts_a_controller_that_stalls(admin, slurm):
    admin.settings(QUICK + "diag: {lease: 10s}\nslurm: {timeout: 2s}\n")
    admin.break_hosts("bad-cells", "gpu01")
    stall = "while read -r line; do case $line in *testing) pkill -STOP slurmctld; esac; done"

    admin.sh(f"smedic diag gpu01 --level 2 --json 2>&1 >/tmp/diag.out | {stall}; pkill -CONT slurmctld")

    assert json.loads(admin.sh("cat /tmp/diag.out"))["status"] == "fail"
    failed = "smedic: diag/faulty-memory (replace): "
    assert admin.eventually(lambda: holds_after_a_sweep(admin, slurm).get("gpu01", "").startswith(failed), seconds=90)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--level 3", "say which nodes"),
        ("gpu01 --level 1", "--level"),
        ("head --level 2", "Slurm has no node head"),
    ],
)
def test_bad_usage_holds_nothing(admin, slurm, arguments, complaint):
    run = admin.smedic(f"diag {arguments}")

    assert (run.code, slurm.holds()) == (3, {})
    assert complaint in run.stderr


def test_cron_tests_only_what_is_due_and_that_no_job_waits_for(admin, slurm):
    admin.sh("rm -rf /var/lib/smedic/*")
    slurm.start_job("gpu01")
    admin.sh("sbatch --nodelist=gpu[01-02] --exclusive --output=/dev/null --wrap=true")
    cron = "diag -p gpu --level 2 --due 7d"

    first = admin.smedic(f"{cron} --batch 1")
    second, third = admin.smedic(f"{cron} --json"), admin.smedic(cron)

    assert [(run.code, run.stdout, run.stderr) for run in (first, third)] == [(0, "", "")] * 2
    assert (codes(second), slurm.holds()) == ({"gpu04": ["ok"]}, {})
