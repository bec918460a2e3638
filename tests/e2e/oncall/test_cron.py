"""Sweeps as cron runs them, on real Slurm."""

import json

import pytest

import webhook
from bed.layout import EXTRAS, Layout

LAYOUT = Layout(8, EXTRAS)


@pytest.fixture
def titles(admin):
    messages = webhook.listen(admin)
    return lambda: [message["title"] for message in messages()]


@pytest.fixture
def cron(admin):
    """The command of the entry that init prints, with no environment and a strict umask."""
    entry = json.loads(admin.sh("umask 077; smedic init --json", undo="rm -r /etc/smedic"))["cron"].splitlines()[-1]
    admin.sh(f"printf 'resume_after: 0s\\nnotify: {{urls: {webhook.URL}}}\\n' >>/etc/smedic/config.yaml")
    return f"umask 077; env -i {entry.partition(' root ')[2]} -w 'gpu[01-05]'"


def test_cron_drains_notifies_once_and_resumes(admin, slurm, cron, titles):
    def sweep():
        run = admin.run(cron)
        assert run.stderr == ""
        return run.stdout

    assert sweep() == ""

    job = slurm.start_job("gpu[02-03]")
    admin.smedic("pause -w gpu05 --for 1h --reason 'new cables'", user="admin")
    admin.break_hosts("clock-skew", "gpu01", "gpu04")
    admin.break_hosts("ecc-dbe", "gpu02", gpu=2)
    admin.break_hosts("gpu-lost", "gpu05")
    before = len(slurm.updates())
    both = admin.run(f"{cron} & {cron}; wait").stdout
    assert sorted(slurm.holds()) == ["gpu01", "gpu02", "gpu04"]
    assert sum("state set to" in line for line in slurm.updates()[before:]) == 3
    assert (both.count("double-bit errors"), both.count("NOT DRAINED: paused by admin")) == (1, 1)
    paged = titles()
    assert [title.split(": ")[1] for title in paged] == ["gpu[01-02,04]", "gpu05"]
    assert f"It ties up 16 GPUs on gpu[02-03]. Run: scontrol requeue {job}" in admin.sh("cat /root/messages")
    assert sweep() == ""

    slurm.update("gpu04", "state=drain reason='PSU swap'")
    for host in ("gpu01", "gpu02", "gpu04"):
        admin.bed.repair(host)
    assert "1 of 2 clean sweeps" in sweep()
    assert "gpu01" in slurm.holds()
    assert "resumed; clean again after clock/skew" in sweep()
    assert sweep() == ""
    assert slurm.holds() == {
        "gpu02": "smedic: ecc/uncorrectable (reset): GPU 2 has 3 double-bit errors",
        "gpu04": "PSU swap",
    }
    taken_over, back = titles()[len(paged) :]
    assert taken_over.endswith('[info]: gpu04: drained by root, "PSU swap"')
    assert "[info]: gpu01: back in service" in back

    status = admin.smedic("status", user="admin").stdout
    for line in ("leaf1  gpu[01-04]", ".D.h", "2 of 11 nodes", "passes all checks", "new cables", "gpu/lost"):
        assert line in status
    story = admin.smedic("node gpu01 --json", user="admin").json["events"]
    assert [(event["kind"], event["who"]) for event in story] == [
        *(("fail", None), ("drain", "smedic"), ("cleared", None), ("resume", "smedic")),
    ]
    for user, sees_evidence in (("admin", True), ("researcher", False)):
        run = admin.smedic("node gpu02", user=user)
        assert (run.code, "<dram_uncorrectable>3<" in run.stdout) == (0, sees_evidence)
        assert "gpu-reset needs approval" in run.stdout
    assert "new cables" in admin.smedic("history --since 1h -w gpu05", user="researcher").stdout


def test_a_gpu_tool_that_keeps_hanging_drains_its_node(admin, slurm):
    admin.break_hosts("driver-hang", "gpu01")
    held = []
    for _ in range(3):
        admin.smedic("sweep -w gpu01 --check gpu --timeout 1s --apply")
        held.append(slurm.holds().get("gpu01"))
    assert held == [None, None, "smedic: gpu/hung (reboot): nvidia-smi has hung for 3 sweeps in a row"]


def test_a_sweep_that_is_killed_after_its_write_loses_nothing(admin, slurm):
    admin.write("/root/bin/scontrol", '#!/bin/sh\n/usr/bin/scontrol "$@"\n[ "$1" != update ] || kill -9 $PPID\n')
    admin.sh("chmod +x /root/bin/scontrol")
    admin.break_hosts("ecc-dbe", "gpu01", "gpu02")
    sweep = "smedic sweep -w gpu[01-02] --check ecc --apply --quiet"
    assert (admin.run(f"PATH=/root/bin:$PATH; {sweep}; echo $?").stdout, list(slurm.holds())) == ("137\n", ["gpu01"])
    assert "gpu01" in admin.run(sweep).stdout
    drains = [event["node"] for event in admin.smedic("history --json").json["events"] if event["kind"] == "drain"]
    assert drains == list(slurm.holds()) == ["gpu01", "gpu02"]
