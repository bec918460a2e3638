"""The mocks keep state, so a repair cures what a real one cures."""

import json
import re
import shlex

import pytest

from bed.layout import SLURM_DAEMON, Layout

LAYOUT = Layout(2, ("mig",))
CLIENTS = "nvidia-dcgm nvidia-fabricmanager nvidia-persistenced"
BOOT_ID = "sysctl -n kernel.random.boot_id"
STRAYS = "nvidia-smi --query-compute-apps=pid --format=csv,noheader"


def status(admin, node):
    return admin.smedic(f"sweep -w {node} --json").statuses[node]


def count(admin, node):
    return json.loads(admin.sh("mocks count", node))


def reboot(admin, node):
    before = admin.sh(BOOT_ID, node).strip()
    admin.run(f"ssh {node} systemctl reboot")  # The reboot may cut the connection.
    is_back = f'[ "$({BOOT_ID})" != {before} ] && pgrep -x {SLURM_DAEMON} >/dev/null && echo back'
    admin.bed.wait_for(f"ssh {node} {shlex.quote(is_back)}", ["back"])


def test_a_reset_needs_root_and_no_client_and_then_clears_the_errors(admin):
    admin.break_hosts("ecc-dbe", "gpu01")
    assert admin.run("nvidia-smi -r", "gpu01").code == 255
    admin.sh(f"systemctl stop -- {CLIENTS}", "gpu01")
    assert admin.run("nvidia-smi -r", "gpu01", user="admin").code == 4
    assert "In Progress" in admin.sh("nvidia-smi -r && nvidia-smi -q -x", "gpu01")
    admin.sh(f"systemctl start -- {CLIENTS}", "gpu01")
    assert status(admin, "gpu01") == "pass"
    assert count(admin, "gpu01") == {"resets": 1, "refused_resets": 1, "reboots": 0}


@pytest.mark.parametrize(
    ("fault", "release"),
    [
        ("slurmd-holds-gpus", "systemctl stop slurmd"),
        ("drm-loaded", "rmmod nvidia_drm"),
        ("exporter-container", "docker stop dcgm-exporter"),
    ],
)
def test_a_reset_is_refused_until_the_last_holder_lets_go(admin, fault, release):
    admin.break_hosts(fault, "gpu01")
    assert "In use by another client" in admin.run(f"systemctl stop -- {CLIENTS}; nvidia-smi -r", "gpu01").stdout
    admin.sh(f"{release} && nvidia-smi -r", "gpu01")


def test_restarting_fabric_manager_breaks_multicast_until_a_reset_and_nothing_else_shows_it(admin):
    admin.sh("systemctl restart nvidia-fabricmanager", "gpu01", undo="mocks repair")
    assert (admin.sh("mocks multicast", "gpu01"), status(admin, "gpu01")) == ("broken\n", "pass")
    admin.sh(f"systemctl stop -- {CLIENTS} && nvidia-smi -r && systemctl start -- {CLIENTS}", "gpu01")
    assert admin.sh("mocks multicast", "gpu01") == "works\n"


def test_changes_at_the_same_moment_all_count(admin):
    admin.sh("for _ in 1 2 3 4 5 6; do nvidia-smi -r & done; wait", "gpu01", undo="mocks repair")
    assert count(admin, "gpu01")["refused_resets"] == 6


@pytest.mark.parametrize(("fault", "left"), [("stray-process", 0), ("stray-returns", 1)])
def test_a_stray_process_is_gone_once_it_is_killed_unless_it_stays(admin, fault, left):
    admin.break_hosts(fault, "gpu01")
    admin.sh(f"kill -KILL $({STRAYS})", "gpu01")
    assert len(admin.sh(STRAYS, "gpu01").split()) == left
    assert admin.sh("nvidia-smi -q -x", "gpu01").count("<used>31000 MiB") == left


def test_restarting_slurmd_restarts_the_real_one(admin):
    before = admin.sh(f"pgrep -x {SLURM_DAEMON}", "gpu01")
    assert admin.sh(f"systemctl restart slurmd && pgrep -x {SLURM_DAEMON}", "gpu01") != before
    assert admin.run("systemctl restart nosuch", "gpu01").code == 5


@pytest.mark.parametrize(
    ("fault", "code", "after"),
    [("clock-adrift", 0, "pass"), ("clock-stuck", 0, "fail"), ("clock-source-down", 1, "fail")],
)
def test_stepping_the_clock_needs_a_source(admin, fault, code, after):
    admin.break_hosts(fault, "gpu01")
    assert status(admin, "gpu01") == "fail"
    assert admin.run("systemctl restart chrony && chronyc waitsync 3 0 0 1 && chronyc makestep", "gpu01").code == code
    assert status(admin, "gpu01") == after


def test_a_reboot_loads_the_new_driver_and_leaves_the_hold(admin, slurm):
    admin.break_hosts("xid-79", "gpu02")
    admin.sh("mocks update-driver 590.48.01; touch /run/mark /dev/shm/mark; setsid -f sleep 999 >&- 2>&-", "gpu02")
    slurm.update("gpu02", "state=drain reason=mine")
    reboot(admin, "gpu02")
    assert (
        admin.sh("nvidia-smi --query-gpu=index,driver_version --format=csv,noheader -i 0", "gpu02") == "0, 590.48.01\n"
    )
    assert admin.run("ls /run/mark /dev/shm/mark; pgrep -u 0 -fx 'sleep 999'; dmesg | grep Xid", "gpu02").stdout == ""
    assert admin.sh("systemctl is-active nvidia-fabricmanager", "gpu02") == "active\n"
    assert count(admin, "gpu02")["reboots"] == 1
    assert slurm.holds() == {"gpu02": "mine"}


def test_an_a100_boots_in_mig_mode_with_no_instances(admin, slurm):
    admin.sh("true", "mig01", undo="mocks repair")
    slurm.update("mig01", "state=drain reason=mine")
    reboot(admin, "mig01")
    assert admin.sh("nvidia-smi --query-gpu=mig.mode.current --format=csv,noheader", "mig01") == "Enabled\n" * 2
    assert admin.run("nvidia-smi mig -i 0 -dci", "mig01").code == 6
    admin.sh("for gpu in 0 1; do nvidia-smi mig -i $gpu -cgi 3g.20gb,3g.20gb -C; done", "mig01")
    assert "Insufficient Resources" in admin.run("nvidia-smi mig -i 0 -cgi 1g.5gb -C", "mig01").stdout
    assert status(admin, "mig01") == "pass"


def test_a_split_instance_is_made_with_cci_and_not_by_its_name(admin):
    admin.break_hosts("mig-lost", "mig01")
    assert admin.run("nvidia-smi mig -i 0 -cgi 1c.3g.20gb -C", "mig01").code == 2
    listing = admin.sh(
        "nvidia-smi mig -i 0 -cgi 3g.20gb && nvidia-smi mig -i 0 -cci 1,0 -gi 1 && nvidia-smi -L", "mig01"
    )
    assert re.findall(r"MIG (\S+) +Device", listing) == ["2c.3g.20gb", "1c.3g.20gb", "3g.20gb", "3g.20gb"]


def test_repair_brings_back_a_host_that_does_not_boot(admin, slurm):
    admin.break_hosts("no-boot", "gpu02")
    slurm.update("gpu02", "state=drain reason=mine")
    admin.run("ssh gpu02 reboot")
    admin.bed.wait_for("ssh gpu02 true || echo gone", ["gone"])
    admin.bed.repair("gpu02")
    assert status(admin, "gpu02") == "pass"


def test_a_swap_cures_a_dead_gpu_and_changes_only_its_serial(admin, slurm):
    serials = "nvidia-smi --query-gpu=serial,uuid --format=csv,noheader"
    before = admin.sh(serials, "gpu02").splitlines()
    admin.break_hosts("lost-for-good", "gpu02", gpu=3)
    slurm.update("gpu02", "state=drain reason=mine")
    admin.bed.swap("gpu02", 3)
    assert [n for n, line in enumerate(admin.sh(serials, "gpu02").splitlines()) if line != before[n]] == [3]
    assert status(admin, "gpu02") == "pass"
