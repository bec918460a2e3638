"""Power cycles by cron's two commands. The odd nodes have Redfish, and the even ones IPMI."""

import json

import pytest

from bed.layout import Layout
from repair_admin import RepairAdmin

LAYOUT = Layout(8, bmcs=True)
BMC = {
    "protocol": "redfish",
    "address": "{node}-bmc",
    "user": "admin",
    "password_file": "/etc/smedic/bmc",
    "ca_file": "/shared/bmcs/certificate.pem",
    "timeout": "10s",
    "off_time": 0,
    "dead_after": 0,
    "most_silent": 8,
    "exceptions": [{"nodes": "gpu[02,04,06,08]", "protocol": "ipmi", "cipher_suite": 3}],
}
SLURMD_TIMEOUT = 12


class Site(RepairAdmin):
    def set_up(self, unattended="power-cycle", patience="6s", **bmc):
        parameters = {"reboot": {"boot_time": "5s"}, "power-cycle": {"boot_time": "3m"}}
        playbooks = {"unattended": unattended, "parameters": parameters}
        self.configure(playbooks, default_checks=["gpu"], bmc=BMC | bmc, ssh={"connect_timeout": patience})

    def cron(self, nodes):
        self.smedic(f"sweep {nodes} --apply")
        return self.smedic(f"remediate {nodes} --apply --json")

    def wait_until_down(self, *nodes):
        given_up = f"scontrol show node {','.join(nodes)} | grep -c 'State=DOWN.*NOT_RESPONDING'"
        self.bed.wait_for(given_up, [str(len(nodes))])

    def commands(self):
        sent = {name: [one["action"] for one in self.bed.power_commands(name)] for name in self.bed.layout.nodes}
        return {name: actions for name, actions in sent.items() if actions}

    def wait_for_cut(self, node):
        self.bed.wait_for(f"grep -c '\"off\"' /shared/bmcs/{node}/power.jsonl", ["1"])


@pytest.fixture
def site(bed):
    site = Site(bed)
    site.sh("install -m 600 /shared/bmcs/password /etc/smedic/bmc")
    site.set_up(patience="1m")
    site.smedic("sweep --apply")  # It records each node's identity.
    site.set_up()
    bed.clear_bmc_records()
    bed.configure_slurm(SlurmdTimeout=SLURMD_TIMEOUT, ReturnToService=1)
    yield site
    site.clean_up()


@pytest.mark.parametrize(("return_to_service", "nodes"), [(0, "gpu01 gpu02"), (1, "gpu03"), (2, "gpu04 gpu05")])
def test_a_frozen_node_runs_jobs_again_and_none_before_its_checks(bed, site, return_to_service, nodes):
    names, targets = nodes.split(), nodes.replace(" ", ",")
    bed.configure_slurm(ReturnToService=return_to_service)
    for name in names:
        site.sh("mocks break frozen 0", name)
    site.wait_until_down(*names)
    jobs = {name: site.slurm.submit(name) for name in names}

    assert {node["state"] for node in site.cron(targets).nodes.values()} == {"skipped"}  # One silence may pass.
    ended = site.cron(targets).nodes
    assert [(node["playbook"], node["state"]) for node in ended.values()] == [("power-cycle", "done")] * len(names)
    assert site.commands() == {name: ["off", "on"] for name in names}
    for name, job in jobs.items():
        site.slurm.wait_for_job(job, "RUNNING")
        started = int(site.sh(f"SLURM_TIME_FORMAT=%s squeue -h -j {job} -o %S"))
        calls = map(json.loads, site.sh("cat /var/lib/mocks/recorder.jsonl", name).splitlines())
        [tested] = [call["at"] for call in calls if call.get("tool", "").startswith("dcgmi diag -r 2")]
        assert bed.power_commands(name)[-1]["at"] < tested < started + 1
        site.slurm.finish(job)


def test_a_reboot_that_hangs_is_cycled_and_no_kill_leaves_a_node_off(site):
    hangs, by_hand = "gpu06", "gpu07"
    site.set_up(patience="1m")
    site.break_and_drain(gpu06="gpu-lost boot-hangs")
    site.set_up(unattended="reboot", off_time="10m")
    assert site.remediate(hangs).outcome(hangs) == ("power-cycle", "needs-approval")
    site.wait_until_down(hangs)
    site.smedic(f"approve {hangs}")
    runs = {hangs: site.start(f"remediate {hangs} --apply"), by_hand: site.start(f"power cycle {by_hand} --yes")}
    for name, run in runs.items():
        site.wait_for_cut(name)
        run.signal("KILL")
    site.bed.wait_for("cat /shared/bmcs/gpu0[67]/state.json | grep -o '\"Off\"' | wc -l", ["2"])

    site.set_up()
    site.smedic(f"sweep {hangs},{by_hand} --apply")
    assert site.commands() == {hangs: ["off", "on"], by_hand: ["off", "on"]}
    assert site.remediate(hangs).outcome(hangs) == ("power-cycle", "done")
    assert (site.commands()[hangs], list(site.slurm.holds()), site.slurm.reservations()) == (
        ["off", "on"],
        [by_hand],
        [],
    )
    site.bed.wait_for(f"smedic resume {by_hand} >&2 && echo back", ["back"])


def test_power_is_never_cut_against_a_rule(bed, site):
    swapped, off, heard, wet, silent_bmc, saving, no_identity, busy = bed.layout.nodes
    own = {f"{verb}_command": f"echo {verb} >>/tmp/pdu; echo on" for verb in ("status", "off", "on")}
    exceptions = [{"nodes": no_identity, "protocol": "command", **own}, *BMC["exceptions"]]
    site.set_up(exceptions=exceptions, most_silent=2)
    bed.configure_slurm(SlurmdTimeout=300)
    job = site.slurm.start_job(busy)

    site.sh("mocks break cut-off 0", busy)
    waiting = site.start(f"playbook run power-cycle {busy} --yes --force")
    site.sh("pkill -x sshd", heard)
    site.add_playbook("cut", "drain", "wait", "power-cycle", "resume", answers="slurm-hold/not-responding")
    assert "Slurm still hears its slurmd" in site.run_playbook(f"cut {heard} --force").message(heard)
    bed.wait_for(f"smedic remediate {busy} --json | grep -c 'job {job}'", ["1"])
    assert (site.commands(), site.slurm.job_state(job)) == ({}, "RUNNING")
    waiting.signal("INT")

    site.slurm.update(saving, "state=power_down")
    site.sh("mocks switch off", off)
    faults = {swapped: "bmc-swapped", wet: "leak", silent_bmc: "bmc-silent", no_identity: "frozen", saving: "frozen"}
    for name, fault in faults.items():
        site.sh("; ".join(f"mocks break {one} 0" for one in dict.fromkeys([fault, "frozen"])), name)
    bed.configure_slurm(SlurmdTimeout=SLURMD_TIMEOUT)
    dead = [swapped, off, wet, silent_bmc, no_identity]
    site.wait_until_down(*dead)
    site.smedic(f"sweep {','.join(dead)} --apply")
    together = site.cron(",".join(dead)).nodes
    assert all("went silent together" in together[name]["message"] for name in dead)

    site.set_up(exceptions=exceptions)
    planned = site.remediate(*dead)
    assert [name for name in dead if "DRAIN" in site.slurm.state(name)] == []
    forced = site.run_playbook(f"cut {','.join([*dead, saving])} --force --batch 8 --max-failures 8")
    assert "not powered up" in forced.message(saving)
    for name, words in {
        swapped: "is that of gpu03",
        off: "smedic has not cut it",
        wet: "leak",
        silent_bmc: "BMC",
        no_identity: "set bmc.no_identity",
    }.items():
        assert (words in planned.message(name), words in forced.message(name)) == (True, True), forced.message(name)
    assert (site.commands(), set(site.sh("cat /tmp/pdu").split())) == ({}, {"status"})
