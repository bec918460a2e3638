"""The test bed's BMCs, as ipmitool and Python's own HTTP client see them."""

import json
import os
import shlex
import subprocess
import sys
import time
from uuid import UUID

import pytest

from bed.layout import CHECKOUT, Layout
from bmcs.wiring import SLOW_SECONDS
from mocks.hardware import BOOT_SECONDS

LAYOUT = Layout(4, bmcs=True)
REQUEST = """
import base64, http.client, ssl, sys
host, path, body, password, timeout = sys.argv[1:]
password = password or open("/shared/bmcs/password").read().strip()
trust = ssl.create_default_context(cafile="/shared/bmcs/certificate.pem")
connection = http.client.HTTPSConnection(host, context=trust, timeout=float(timeout))
login = {"Authorization": "Basic " + base64.b64encode(f"admin:{password}".encode()).decode()}
connection.request("POST" if body else "GET", path, body or None, login)
answer = connection.getresponse()
sys.exit(f"HTTP {answer.status}") if answer.status >= 400 else print(answer.read().decode())
"""


class Redfish:
    node, partner = "gpu01", "gpu03"
    SYSTEM = "/redfish/v1/Systems/DGX"

    def __init__(self, admin):
        self.admin = admin

    def request(self, path, body="", password="", timeout=30):
        words = ["python3", "-Sc", REQUEST, f"{self.node}-bmc", path, body, password, str(timeout)]
        return self.admin.run(shlex.join(words))

    def ask_power(self, **options):
        return self.request(self.SYSTEM, **options)

    def is_on(self):
        return self.ask_power().json["PowerState"] != "Off"

    def switch(self, action, **options):
        body = json.dumps({"ResetType": {"off": "ForceOff", "on": "On", "reset": "ForceRestart"}[action]})
        return self.request(f"{self.SYSTEM}/Actions/ComputerSystem.Reset", body, **options)

    def identity(self):
        system = self.request(self.SYSTEM).json
        return [system["UUID"], system["SerialNumber"]]

    def log(self):
        messages, path = [], "/redfish/v1/Managers/BMC/LogServices/SEL/Entries"
        while path:
            page = self.request(path).json
            messages += [entry["Message"] for entry in page["Members"]]
            path = page.get("Members@odata.nextLink")
        return messages

    def failed_supplies(self):
        supplies = self.request("/redfish/v1/Chassis/DGX/Power").json["PowerSupplies"]
        return [supply["Name"] for supply in supplies if supply["Status"]["Health"] != "OK"]

    def leaks(self):
        path = "/redfish/v1/Chassis/DGX/ThermalSubsystem/LeakDetection/LeakDetectors/ColdPlate_0"
        return self.request(path).json["DetectorState"] != "OK"


class Ipmi:
    node, partner = "gpu02", "gpu04"

    def __init__(self, admin):
        self.admin = admin

    def request(self, command, password="", timeout=30):
        login = f"-P {password}" if password else "-f /shared/bmcs/password"
        options = f"-I lanplus -C 3 -N 30 -R 1 -H {self.node}-bmc -U admin {login}"
        return self.admin.run(f"timeout {timeout} ipmitool {options} {command}")

    def ask_power(self, **options):
        return self.request("power status", **options)

    def is_on(self):
        return {"on": True, "off": False}[self.ask_power().stdout.split()[-1]]

    def switch(self, action, **options):
        return self.request(f"power {action}", **options)

    def identity(self):
        uuid = UUID(bytes_le=bytes.fromhex(self.request("raw 0x06 0x37").stdout))
        return [str(uuid), self.request("fru print 0").stdout.split()[-1]]

    def log(self):
        return self.request("sel elist").stdout.splitlines()

    def failed_supplies(self):
        return [line.split()[0] for line in self.request("sdr elist").stdout.splitlines() if "Failure" in line]

    def leaks(self):
        return "Transition to Critical" in self.request("sdr elist").stdout


@pytest.fixture(params=[Redfish, Ipmi])
def bmc(request, bed, admin):
    bed.clear_bmc_records()
    return request.param(admin)


def comes_true(condition):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.3)
    return True


def answers(admin, node):
    return admin.run(f"ssh -o ConnectTimeout=1 {node} true").code == 0


def identity(admin, node):
    return admin.sh("cd /sys/class/dmi/id && cat product_uuid product_serial", node).split()


def actions(bed, node):
    return [command["action"] for command in bed.power_commands(node)]


def test_a_power_cycle_ends_a_frozen_node_and_boots_it(bed, admin, slurm, bmc):
    node, began = bmc.node, time.time()
    boot = admin.sh("sysctl -n kernel.random.boot_id", node)
    admin.break_hosts("frozen", node)
    assert admin.sh("ps -o state= -C slurmd", node) == "T\n"
    assert (answers(admin, node), bmc.is_on()) == (False, True)

    assert bmc.switch("off").code == 0
    assert comes_true(lambda: not bmc.is_on())
    assert not answers(admin, node)
    assert admin.run("pgrep -r R,S,T 'slurmd|sshd|munged'", node).stdout == ""

    assert bmc.switch("on").code == 0
    slurm.wait_for_state(node, "DOWN")
    assert slurm.holds() == {node: "Node unexpectedly rebooted"}
    assert admin.sh(f"ssh {node} sysctl -n kernel.random.boot_id") != boot
    off, on = bed.power_commands(node)
    assert (off["action"], on["action"]) == ("off", "on")
    assert began < off["at"] < on["at"] < time.time()


def test_a_reset_ends_a_boot_that_hangs(admin, slurm):
    admin.break_hosts("boot-hangs", "gpu02")
    admin.sh("reboot", "gpu02")
    assert comes_true(lambda: not answers(admin, "gpu02"))
    time.sleep(2 * BOOT_SECONDS)
    assert not answers(admin, "gpu02")
    assert Ipmi(admin).switch("reset").code == 0
    slurm.wait_for_state("gpu02", "DOWN")
    assert answers(admin, "gpu02")


def test_a_job_runs_on_when_its_node_is_cut_off_and_waits_while_it_is_frozen(admin, slurm):
    admin.sh("sbatch -w gpu03 -o /dev/null --wrap 'while sleep 0.1; do touch /shared/beat; done'")
    beats = "rm -f /shared/beat; timeout {} sh -c 'until [ -e /shared/beat ]; do sleep 0.1; done'".format
    admin.sh(beats(60))
    admin.break_hosts("cut-off", "gpu03")
    assert (answers(admin, "gpu03"), admin.run(beats(60)).code) == (False, 0)
    admin.break_hosts("frozen", "gpu03")
    assert admin.run(beats(1)).code == 124
    admin.sh("mocks repair", "gpu03")
    admin.sh(beats(60))
    assert comes_true(lambda: answers(admin, "gpu03"))


def test_a_swapped_bmc_has_the_other_nodes_identity_and_switches_that_node(bed, admin, bmc):
    assert bmc.identity() == identity(admin, bmc.node)
    admin.break_hosts("bmc-swapped", bmc.partner)
    assert bmc.identity() == identity(admin, bmc.partner) != identity(admin, bmc.node)
    assert bmc.switch("on").code == 0
    assert (actions(bed, bmc.node), actions(bed, bmc.partner)) == ([], ["on"])


def test_faults_show_in_the_sensors_and_at_the_end_of_the_log(admin, bmc):
    assert (bmc.failed_supplies(), bmc.leaks()) == ([], False)
    for fault in ("psu-failed", "dimm-fatal", "leak"):
        admin.break_hosts(fault, bmc.node)
    assert (bmc.failed_supplies(), bmc.leaks()) == (["PSU1"], True)
    *harmless, supply, dimm, leak = bmc.log()
    assert len(harmless) == 24
    assert "Failure detected" in supply
    assert "Uncorrectable ECC" in dimm
    assert "Leak" in leak


def test_only_refused_logins_are_counted(bed, admin, bmc):
    assert (bmc.ask_power().code, bed.failed_logins(bmc.node)) == (0, 0)
    assert (bmc.ask_power(password="wrong").code, bed.failed_logins(bmc.node)) == (1, 1)
    admin.break_hosts("bmc-refuses-password", bmc.node)
    assert (bmc.switch("off").code, bed.failed_logins(bmc.node), actions(bed, bmc.node)) == (1, 2, [])


def test_a_silent_bmc_does_nothing_and_a_slow_one_acts_before_it_answers(bed, admin, bmc):
    admin.break_hosts("bmc-silent", bmc.node)
    assert bmc.switch("off", timeout=1).code != 0
    admin.sh("mocks repair && mocks break bmc-slow 0", bmc.node)
    assert bmc.switch("on").code == 0
    answered = time.time()
    (command,) = bed.power_commands(bmc.node)
    assert command["action"] == "on"
    assert command["at"] <= answered - SLOW_SECONDS


def test_a_bmc_refuses_to_run_outside_a_bed():
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT / "docker")}
    done = subprocess.run([sys.executable, "-m", "bmcs"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "only on a host of the test bed" in done.stderr
