import shlex

OURS = "smedic: dcgm/software (fix): failed software"


def test_a_person_drains_a_busy_node_and_lifts_their_own_hold(admin, slurm):
    job = slurm.start_job("gpu01")
    run = admin.smedic("drain gpu[01-02] --reason 'new cables'", user="admin")
    assert run.code == 0
    assert f"draining: job {job} ends in" in run.stdout
    assert slurm.holds() == dict.fromkeys(["gpu01", "gpu02"], "new cables (admin via smedic)")

    assert admin.run("sudo /usr/local/bin/smedic resume gpu[01-02]", user="admin").code == 0
    assert slurm.holds() == {}
    slurm.finish(job)
    slurm.wait_for_job(job, "COMPLETED")


def test_a_reason_reaches_slurm_as_it_was_typed(admin, slurm):
    reason = '"Zoë" says $(date); state=down [x@y] 100%s'
    assert admin.smedic(f"drain gpu01 --reason {shlex.quote(reason)}").code == 0
    assert (slurm.holds(), slurm.state("gpu01")) == ({"gpu01": f"{reason} (root via smedic)"}, "IDLE+DRAIN")


def test_drain_replaces_someone_elses_reason_only_with_force(admin, slurm):
    slurm.update("gpu01", "state=down reason='PSU swap'")
    run = admin.smedic("drain gpu[01-02] --reason mine")
    assert (run.code, slurm.holds()) == (2, {"gpu01": "PSU swap", "gpu02": "mine (root via smedic)"})
    assert 'REFUSED: set DOWN by root, "PSU swap"' in run.stdout
    assert admin.smedic("drain gpu01 --reason mine --force").code == 0
    assert slurm.holds()["gpu01"] == "mine (root via smedic)"


def test_resume_returns_a_node_only_once_it_is_repaired(admin, slurm, bed):
    admin.break_hosts("fm-never-started", "gpu03")
    admin.smedic("sweep -w gpu03 --check fabric --apply")
    run = admin.smedic("resume gpu03")
    assert (run.code, list(slurm.holds())) == (2, ["gpu03"])
    assert "REFUSED: it fails fabric/not-running" in run.stdout

    bed.repair("gpu03")
    run = admin.smedic("resume gpu[03-04]")
    assert (run.code, slurm.holds()) == (0, {})
    assert run.stdout.splitlines() == [
        "PASS  gpu03  resumed; was held by smedic for fabric/not-running",
        "      gpu04  not held",
    ]


def test_resume_needs_force_for_someone_elses_hold_and_for_a_sick_or_silent_node(admin, slurm):
    slurm.update("gpu01", "state=down reason='PSU swap'")
    admin.smedic("drain gpu02 --reason mine", user="admin")
    slurm.update("gpu[03-04]", f"state=drain reason='{OURS}'")
    admin.break_hosts("nouveau", "gpu03")
    admin.break_hosts("sshd-down", "gpu04")
    before = slurm.holds()

    run = admin.smedic("resume gpu[01-04] --json")
    assert (run.code, slurm.holds()) == (2, before)
    assert [node["action"]["why"].partition(";")[0] for node in run.nodes.values()] == [
        'set DOWN by root, "PSU swap"',
        'drained by admin, "mine"',
        "it fails dcgm/software",
        "the ssh check gave no result",
    ]
    assert (admin.smedic("resume gpu[01-04] --force").code, slurm.holds()) == (0, {})


def test_resume_does_not_take_a_skipped_check_for_a_repair(admin, slurm):
    admin.settings("checks: {dcgm: {idle_only: true}}")
    slurm.start_job("gpu01")
    slurm.update("gpu01", f"state=drain reason='{OURS}'")
    run = admin.smedic("resume gpu01")
    assert (run.code, slurm.holds()) == (2, {"gpu01": OURS})
    assert "dcgm did not run" in run.stdout
