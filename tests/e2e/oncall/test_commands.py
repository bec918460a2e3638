import json

import pytest

from bed.layout import Layout

LAYOUT = Layout(3, ("cpu",))


def test_requeue_says_first_which_jobs_it_hits_and_leaves_those_it_cannot_move(admin, slurm):
    admin.smedic("sweep -w cpu01")  # From now on, all share root's history.
    movable, fixed = slurm.start_job("gpu[01-02]"), slurm.start_job("gpu03", "--no-requeue")
    assert admin.smedic("drain gpu[01,03] --reason cables --requeue --dry-run").code == 0
    assert slurm.holds() == {}

    run = admin.smedic("drain gpu[01,03] --reason cables --requeue", user="admin")
    first, second, *_ = run.stdout.splitlines()
    assert first == f"Job {movable} of root on gpu[01-02] is to be requeued."
    assert second.startswith(f"Job {fixed} of root on gpu03 CANNOT be requeued")
    assert (run.code, sorted(slurm.holds())) == (2, ["gpu01", "gpu03"])
    slurm.wait_for_job(movable, "PENDING")
    slurm.wait_for_job(fixed, "RUNNING")
    events = admin.smedic("history gpu01 --json").json["events"]
    assert [(event["kind"], event["who"]) for event in events] == [("drain", "admin"), ("requeue", "admin")]


def test_a_refused_drain_requeues_nothing(admin, slurm):
    job = slurm.start_job("gpu01")
    slurm.update("gpu01", "state=drain reason=mine")
    assert admin.smedic("drain gpu01 --reason cables --requeue --json").json["jobs"] == []
    assert admin.smedic("drain gpu01 --reason cables --requeue --dry-run").code == 2
    assert admin.sh(f"squeue --noheader --job={job} --format=%T") == "RUNNING\n"


def test_without_a_reason_requeue_leaves_the_hold_as_it_is(admin, slurm):
    job = slurm.start_job("gpu01")
    assert "--reason is needed" in admin.smedic("drain gpu01 --requeue").stderr
    slurm.update("gpu01", "state=drain reason='smedic: gpu/lost (reboot): gone'")
    assert admin.smedic("drain gpu01 --requeue --wait").code == 0
    slurm.wait_for_job(job, "PENDING")
    assert slurm.holds() == {"gpu01": "smedic: gpu/lost (reboot): gone"}


def test_a_closed_pipe_is_no_warning_and_no_traceback(admin):
    closed = "import os; reader, writer = os.pipe(); os.close(reader); os.dup2(writer, 1); os.execvp('smedic', {})"
    for command in ("status", "history --json", "sweep -w cpu01"):
        run = admin.run(f'python3 -c "{closed.format(["smedic", *command.split()])}"')
        assert (run.code, run.stderr) == (141, "")


def test_wait_returns_once_the_job_has_ended_by_itself(admin, slurm):
    job = slurm.start_job("gpu01")
    assert admin.smedic("drain gpu01 --reason cables --wait --timeout 1s").code == 3
    finisher = f'while read -r line; do echo "$line"; case $line in Waiting*) touch /shared/finish-{job} ;; esac; done'
    assert admin.run(f"smedic drain gpu01 --reason cables --wait | {finisher}").stdout.endswith("Idle: gpu01.\n")
    assert admin.sh(f"squeue --noheader --states=all --job={job} --format=%T") == "COMPLETED\n"


def test_an_adopted_hold_keeps_its_text_and_is_resumed_by_sweeps(admin, slurm):
    admin.settings("resume_after: 0s")
    slurm.update("gpu01", "state=down reason='NHC: check_fs_mount: \"/scratch\" not mounted'")
    assert "smedic adopt gpu01" in admin.smedic("doctor -w gpu01").stdout
    assert admin.smedic("adopt gpu01", user="admin").code == 0
    was = 'was "NHC: check_fs_mount: "/scratch" not mounted"'
    assert slurm.holds() == {"gpu01": f"smedic: adopted/hold (fix): by admin; {was}"}
    for _ in range(2):
        admin.smedic("sweep -w gpu01 --apply")
    assert slurm.holds() == {}


def test_a_silenced_check_neither_drains_nor_alarms_nagios(admin, slurm):
    admin.break_hosts("fabric-manager-down", "gpu01")
    sweep = "sweep -w gpu01 --check fabric --apply --nagios"
    silence = "silence fabric -w gpu01 --for 1d"
    assert "only your own sweeps" in admin.smedic(silence, user="researcher").stderr
    assert [admin.smedic(silence, user=user).code for user in ("root", "researcher")] == [0, 3]
    assert (admin.smedic(sweep).code, slurm.holds()) == (0, {})
    admin.smedic("silence --end")
    run = admin.smedic(sweep)
    assert (run.code, run.stdout) == (2, "SMEDIC CRITICAL - 1 fail (gpu01) | fail=1 unknown=0 warn=0 pass=0 held=1\n")


def test_a_bundle_has_the_serial_and_the_evidence_even_of_a_dead_node(admin):
    admin.break_hosts("ecc-dbe", "gpu01", gpu=2)
    admin.smedic("sweep -w gpu01")
    serial = admin.sh("nvidia-smi -q -x | sed -n 's,.*<serial>\\(.*\\)</serial>,\\1,p'", "gpu01").split()[2]
    admin.sh("mkdir /tmp/b; smedic bundle gpu01 -o /tmp/b/live.tar.gz", undo="rm -r /tmp/b")
    admin.break_hosts("sshd-down", "gpu01")
    assert "connection refused" in admin.smedic("bundle gpu01 -o /tmp/b/dead.tar.gz").stderr
    assert admin.smedic("bundle gpu01 -o /tmp/b/dead.tar.gz").code == 3
    admin.sh("cd /tmp/b; tar xf live.tar.gz; tar xf dead.tar.gz")
    assert f"serial {serial}" in admin.sh("cat /tmp/b/dead/summary.txt")
    raw = admin.run("smedic inspect /tmp/b/dead/evidence/* /tmp/b/live/now/nvidia-smi.xml --json")
    assert list(raw.statuses.values()) == ["fail", "fail"]


def test_a_bundle_gets_nvidias_report_even_from_a_hung_driver_and_leaves_no_name_or_file(admin, slurm):
    def bundle(name, options=""):
        run = admin.smedic(f"bundle gpu01 --bug-report --json -o /tmp/b/{name}.tar.gz {options}", user="admin")
        admin.sh(f"cd /tmp/b; tar xf {name}.tar.gz; gunzip {name}/now/nvidia-bug-report.log.gz")
        lacks = [line for line in run.json["missing"] if "bug-report" in line]
        return admin.sh(f"cat /tmp/b/{name}/now/nvidia-bug-report.log"), lacks

    admin.sh("mkdir -m 777 /tmp/b", undo="rm -r /tmp/b")
    admin.write("/home/admin/.nvidia-settings-rc", "# settings\n", "gpu01")
    admin.smedic("drain gpu01 --reason fans", user="admin")
    log, lacks = bundle("whole")
    assert ("<serial>" in log, "End of NVIDIA" in log, "/home/someone/" in log, lacks) == (True, True, True, [])
    assert admin.run("grep -rw admin /tmp/b/whole").stdout == ""

    admin.break_hosts("driver-hang", "gpu01")
    log, [lack] = bundle("safe", "--keep-names --timeout 5s")
    assert ("End of NVIDIA" in log, "/home/admin/" in log, "--safe-mode" in lack) == (True, True, True)

    # Now it hangs whatever its options are.
    admin.write("/usr/local/bin/nvidia-bug-report.sh", "#!/bin/sh\nmocks nvidia-bug-report.sh\n", "gpu01")
    log, [lack] = bundle("part", "--timeout 5s")
    assert ("dmesg:" in log, "End of NVIDIA" in log, lack.endswith("did not finish in 5 s")) == (True, False, True)
    left = "find /dev/shm /tmp /root /home -name '*bug-report*' -o -name '*debugdump*'"
    assert admin.sh(left, "gpu01") == ""

    admin.settings("probe_timeout: 2s")
    has_begun = "ssh gpu01 ls /dev/shm/smedic-bug-report.*/*debugdump*"
    admin.sh(f"smedic bundle gpu01 --bug-report -o /tmp/b & until {has_begun}; do sleep 0.2; done; kill -9 $!")
    admin.bed.wait_for(f'ssh gpu01 "{left}"', [])
    assert admin.run("pgrep -f 'bug-repor[t].sh'", "gpu01").stdout == ""


def test_the_next_shift_sees_a_case_its_end_and_the_job_that_it_met(admin, slurm):
    admin.smedic("sweep --quiet --check clock")
    job = slurm.start_job("gpu01")
    admin.smedic("drain gpu[01-02] --reason fans")
    admin.smedic("note gpu01 'part ordered' --ticket RMA-1 --ack", user="admin")
    slurm.update("gpu02", "state=resume")
    admin.bed.wait_for("scontrol show node gpu02 | grep -c NOT_RESPONDING || true", ["0"])
    slurm.finish(job)
    slurm.wait_for_job(job, "COMPLETED")
    text = admin.smedic("status --since 12h", user="researcher").stdout
    assert "case open; ticket RMA-1; acknowledged by admin" in text
    assert ("2 cases opened, 1 closed" in text, "its hold was lifted outside smedic" in text) == (True, True)
    [case] = admin.smedic("status --json").json["cases"]
    events = admin.smedic(f"history --job {job} --json", user="researcher").json["events"]
    assert [(event["kind"], event["case"]) for event in events] == [("drain", case["id"]), ("note", case["id"])]


def test_init_records_where_slurm_is_and_overwrites_nothing(admin):
    admin.sh(
        "mkdir -p '/opt/s lurm'; cp /etc/slurm/*.conf /usr/bin/scontrol /usr/bin/squeue '/opt/s lurm'",
        undo="rm -r /opt/s?lurm /etc/smedic",
    )
    module = "export PATH='/opt/s lurm':$PATH SLURM_CONF='/opt/s lurm/slurm.conf'"
    assert "cron will not have your $SLURM_CONF" in admin.run(f"{module}; smedic doctor -w cpu01").stdout
    assert [admin.run(f"{module}; smedic init").code for _ in range(2)] == [0, 3]
    admin.sh(
        "mv /usr/bin/scontrol /etc/slurm/slurm.conf /root",
        undo="mv /root/scontrol /usr/bin; mv /root/slurm.conf /etc/slurm",
    )
    run = admin.run("env -i /usr/local/bin/smedic sweep -p cpu --json")
    assert (run.statuses, run.stderr) == ({"cpu01": "pass"}, "")


def test_the_sudoers_lines_of_init_are_enough_for_an_admin(admin, slurm):
    admin.smedic("sweep -w cpu01")
    admin.write("/etc/sudoers.d/smedic", admin.smedic("init --print --json").json["sudoers"] + "\n")
    admin.sh("groupadd --users researcher smedic", undo="groupdel smedic")
    assert admin.smedic("drain gpu01 --reason cables", user="researcher").code == 0
    assert slurm.holds() == {"gpu01": "cables (researcher via smedic)"}
    assert [event["who"] for event in admin.smedic("history --json").json["events"]] == ["researcher"]


def test_the_advice_for_a_node_that_slurm_refuses_to_resume_works_as_typed(admin, slurm):
    admin.sh("srun --immediate=60 -w gpu01 true")  # Slurm 24.11 writes no reason while an earlier test's still shows.
    admin.bed.wait_for("squeue --noheader", [])
    admin.sh("sed -i s/4,5,6,7/4,5,6/ /etc/slurm/gres.conf; systemctl restart slurmd", "gpu01")
    invalid = "scontrol show node gpu01 | grep -c INVALID_REG"
    admin.bed.wait_for(invalid, ["1"])
    admin.sh("sed -i s/4,5,6/4,5,6,7/ /etc/slurm/gres.conf", "gpu01")
    admin.smedic("sweep --apply -w gpu01 --check gpu")
    step = admin.smedic("node gpu01 --json").json["next"][0]
    admin.sh(f"{step['command']} --yes")
    assert slurm.holds() == {}


def problems(run):
    return {(one["topic"], one["status"]): one for one in run.json["diagnoses"] if one["status"] != "pass"}


def test_doctor_misses_only_a_destination_on_a_sound_cluster_and_finds_each_thing_that_is_broken(admin):
    admin.smedic("sweep --quiet -w cpu01")
    assert problems(admin.smedic("doctor --json", user="admin")).keys() == {("notify", "warn")}

    admin.settings("history: {overdue_after: 100ms}\nnotify: {urls: nonsense://s3cret}")
    admin.break_hosts("sshd-down", "gpu01")
    for host, tool in (("gpu02", "nvidia-smi"), ("gpu03", "dcgmi")):
        admin.sh(f"mv /usr/local/bin/{tool} /root", host, undo=f"mv /root/{tool} /usr/local/bin")
    run = admin.smedic("doctor --json")
    found = problems(run)
    assert (run.code, "s3cret" in run.stdout, all(one["mend"] for one in found.values())) == (2, False, True)
    assert {key: one["message"].split(":")[0] for key, one in found.items() if key[0] in ("logins", "tools")} == {
        ("logins", "fail"): "gpu01",
        ("tools", "fail"): "gpu02",
        ("tools", "warn"): "gpu03",
    }
    assert {("last sweep", "fail"), ("notify", "fail"), ("notify", "warn")} <= set(found)
    assert {("privileges", "fail"), ("history", "fail")} <= set(
        problems(admin.smedic("doctor -w cpu01 --json", user="researcher"))
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("node gpu99", "knows a node gpu99"),
        ("pause --for 4h", "say for how long and why"),
        ("pause gpu99 --for 4h --reason x", "Slurm has no node gpu99"),
        ("silence ec --for 1h", "did you mean ecc"),
        ("history --since 01/02/2026", "--since: expected"),
        ("history --check clok", "did you mean clock"),
        ("history --kind drian", "did you mean drain"),
        ("history --job 4711", "Slurm knows no job 4711"),
        ("status --since 12h --nagios", "choose one"),
        ("status --since tomorrow", "in the future"),
        ("bundle gpu01 --bug-report -o /no/such.tar.gz", "cannot write /no/such.tar.gz"),
        ("status --html /no/such/page.html", "cannot write /no/such/page.html"),
        ("status --json --nagios", "choose one"),
    ],
)
def test_bad_input_gets_one_line(admin, arguments, cause):
    run = admin.smedic(arguments)
    assert (run.code, run.stdout, run.stderr.count("\n"), cause in run.stderr) == (3, "", 1, True)


def test_every_report_is_one_json_document_before_any_sweep(admin):
    for command in ("status", "node gpu01", "history", "pause --end", "silence --end", "init --print"):
        assert json.loads(admin.smedic(f"{command} --json").stdout)["schema"] == 1
    assert admin.smedic("status --nagios").stdout.startswith("SMEDIC UNKNOWN - No scheduled sweep is on record")
