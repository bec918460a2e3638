"""What other users name their processes, what admins paste into Slurm, and what `ps` shows of a playbook."""

import base64
import json
import re
import shlex

import pytest

from bed.layout import SLURM_DAEMON, Layout
from repair_admin import RepairAdmin

LAYOUT = Layout(3)
SECRET = "DUMMYTOKEN-4711"
NEVER_UP = "NodeName=later CPUs=1 State=FUTURE"
RESUME = "scontrol update nodename=gpu02 state=undrain"

# It takes the place of the mock's stray process.
START = """
import json, os, subprocess, sys
user, program, *arguments = sys.argv[1:]
quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
process = subprocess.Popen(arguments, executable=program, user=user, cwd="/", start_new_session=True, **quiet)
host = json.load(open("/var/lib/mocks/host.json"))
os.kill(host["stray_pid"], 9)
json.dump(host | {"stray_pid": process.pid}, open("/var/lib/mocks/host.json", "w"))
print(process.pid)
"""


@pytest.fixture(scope="module")
def shared_cluster(bed):
    cluster = RepairAdmin(bed)
    cluster.sh(f"echo {NEVER_UP} >>/etc/slurm/nodes.conf")
    cluster.sh(f"scontrol shutdown slurmctld; while pgrep -x {SLURM_DAEMON}; do sleep 0.05; done; slurmctld")
    cluster.bed.wait_for("sinfo --noheader --format=%T --partition=gpu", ["idle"])
    return cluster


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.configure()
    yield shared_cluster
    shared_cluster.clean_up()


def start_on_a_gpu(cluster, host, user, program, *arguments):
    cluster.break_hosts("stray-process", host)
    return cluster.sh(shlex.join(["python3", "-c", START, user, program, *arguments]), host).strip()


def renamed(name):
    return "/usr/bin/perl", "perl", "-e", f"$0 = '{name}'; sleep 600"


def test_a_process_name_hides_no_fault(cluster):
    healthy = cluster.sh("nvidia-smi -q -x -i 1", "gpu01").partition("<gpu ")[2].partition("<processes>")[0]
    whole_gpu = (
        f"x</process_name></process_info></processes></gpu>\n<gpu {healthy}<processes><process_info><process_name>"
    )
    for host, name in {"gpu01": 'x\n<gpu id="', "gpu02": whole_gpu}.items():
        cluster.break_hosts("ecc-dbe", host, gpu=1)
        start_on_a_gpu(cluster, host, "researcher", "/usr/bin/sleep", name, "600")
        cluster.sh(f"ssh {host} nvidia-smi -q -x >/tmp/{host}")
        assert cluster.sh(f"grep -c '<gpu id=' /tmp/{host}") == "9\n"
    for command in "sweep -w gpu[01-02] --check gpu,ecc,thermal", "inspect /tmp/gpu01 /tmp/gpu02":
        problems = cluster.smedic(f"{command} --json").problems
        assert list(problems.values()) == [["ecc/uncorrectable fail reset gpu1"]] * 2


@pytest.mark.parametrize(
    ("processes", "is_stray"),
    [
        ([("researcher", *renamed(name)) for name in ("Xorg", "nv-hostengine", "agent")], True),
        (
            [("researcher", "/tmp/agent", "agent", "600"), ("researcher", *renamed("")), ("root", *renamed("train"))],
            True,
        ),
        ([("root", *renamed("nv-hostengine")), ("nobody", *renamed("agent")), ("admin", *renamed("train"))], False),
        (
            [
                ("researcher", "/opt/agent", "agent", "600"),
                ("researcher", "/opt/script", "script"),
                ("researcher", "/usr/bin/python3", "python3", "-c", "import signal; signal.pause()"),
            ],
            False,
        ),
    ],
    ids=["renamed", "a copy, no name, root's", "by owner", "installed"],
)
def test_a_process_is_spared_for_what_it_is_and_not_for_its_name(cluster, processes, is_stray):
    cluster.configure(
        checks={"processes": {"grace": "0s", "allow": ["agent", "script", "python3"], "users": ["admin"]}}
    )
    pids = {}
    for host, process in zip(("gpu01", "gpu02", "gpu03"), processes, strict=True):
        cluster.sh("install /usr/bin/sleep /opt/agent; install -o researcher /usr/bin/sleep /tmp/agent", host)
        cluster.sh(r"printf '#!/usr/bin/perl\nsleep 600' >/opt/script; chmod 755 /opt/script", host)
        pids[host] = start_on_a_gpu(cluster, host, *process)
    cluster.sh(f"until [ $(ps -o etimes= -p {pids['gpu03']}) -gt 5 ]; do sleep 0.2; done", "gpu03")
    problems = cluster.smedic("sweep -p gpu --check processes --json").problems
    assert problems == {host: ["processes/stray fail fix gpu0"] * is_stray for host in pids}
    assert set(cluster.run_playbook("stray-processes gpu[01-03]").states.values()) == {"done"}
    alive = {host: cluster.run(f"grep -q . /proc/{pid}/cmdline", host).code == 0 for host, pid in pids.items()}
    assert alive == dict.fromkeys(pids, not is_stray)


def test_a_setuid_program_cannot_pose_as_a_job(cluster):
    pose = "sleep 60 | exec -a 'slurmstepd: [7.0]' /usr/bin/passwd"
    cluster.run(f"setsid -f bash -c {shlex.quote(pose)} >/dev/null 2>&1", "gpu01", user="researcher")
    pid = cluster.sh(r"timeout 10 sh -c 'until pgrep -u 0 -f ^slurmstepd:..7; do sleep 0.1; done'", "gpu01").strip()
    cluster.undo.append((f"kill -9 {pid}", "gpu01"))
    cluster.add_playbook("work", "drain", "wait", {"run": "true"}, "resume")
    assert cluster.run_playbook("work gpu01").states == {"gpu01": "done"}


@pytest.mark.parametrize("key", ["comment", "extra"])
def test_records_pasted_into_a_node_change_nothing(cluster, key):
    def seen():
        code = "from smedic.slurm.client import *; s = Slurm(SlurmSettings(), Clock()); c = s.cluster().nodes"
        show = "[(n.name, n.full_state, n.reason) for n in (*c.values(), s.node('gpu01'))], list(s.resources())"
        printed = cluster.sh(shlex.join(["/opt/venv/bin/python", "-c", f"{code}; print({show})"]))
        return printed.replace("+NOT_RESPONDING", "")  # A node has that for a moment after an undrain.

    pasted = cluster.sh("scontrol --future show node")
    pasted = f"before RMA:\n{pasted}{pasted.replace('later', 'ghost').replace('gpu02', 'ghost2')}"
    cluster.sh(f"scontrol update nodename=gpu02 state=drain reason={shlex.quote(pasted)}", undo=RESUME)
    before = seen()
    states = {"gpu01": "IDLE", "gpu02": "IDLE+DRAIN", "gpu03": "IDLE", "later": "FUTURE"}
    assert dict(re.findall(r"\('(\w+)', '([\w+]+)'", before)) == states
    update = f"scontrol update nodename=gpu[01-03] {key}="
    cluster.sh(update + shlex.quote(pasted), undo=update)
    assert (cluster.sh("scontrol show node").count("\nNodeName=ghost "), seen()) == (3, before)
    assert cluster.smedic("drain gpu03 --reason fire").code == 0
    assert cluster.sh("sinfo -h -n gpu03 -o %E; scontrol update nodename=gpu03 state=undrain").startswith("fire")


def in_the_clear(text):
    """With all that is base64 in it, at any depth."""
    encoded = (word[: len(word) // 4 * 4] for word in re.findall(r"[A-Za-z0-9+/]{20,}", text))
    return text + "".join(in_the_clear(base64.b64decode(word).decode(errors="replace")) for word in encoded)


@pytest.mark.parametrize(
    "way",
    [
        {"transport": "fabric"},
        {"transport": "ssh"},
        {"transport": "pdsh"},
        {"transport": "pdsh", "ssh": {"user": "admin"}},
        {"gateways": [{"hosts": "gpu03"}]},
    ],
    ids=json.dumps,
)
def test_parameters_and_output_are_in_no_arguments(cluster, way):
    hosts, note = ("head", "gpu01", "gpu02", "gpu03"), "ps -eww -o args= >>/tmp/seen"
    cluster.configure(**way)
    for host in hosts:
        cluster.sh("rm -f /tmp/seen /tmp/got*; install -m 666 /dev/null /tmp/seen", host)
        for tool in "ssh", "sudo", "setsid":
            cluster.write(f"/usr/local/bin/{tool}", f'#!/bin/sh\n{note}\nexec /usr/bin/{tool} "$@"\n', host)
            cluster.sh(f"chmod +x /usr/local/bin/{tool}", host)
    commands = [f'{note}; echo "$node $token"', f"{note}; echo $output >/tmp/got-$node; echo $output"]
    steps = [{"run": {"command": command, "beside_jobs": True}} for command in commands]
    steps.append({"run": {"command": commands[1], "where": "head", "beside_jobs": True}})
    cluster.add_playbook("fetch", *steps, parameters={"token": {"default": SECRET}})
    assert cluster.run_playbook("fetch gpu[01-02] --batch 2").states == {"gpu01": "done", "gpu02": "done"}
    for node in "gpu01", "gpu02":
        assert {cluster.sh(f"cat /tmp/got-{node}", host) for host in ("head", node)} == {f"{node} {SECRET}\n"}
    for host in hosts[: 4 if "gateways" in way else 3]:
        seen = in_the_clear(cluster.sh("sort -u /tmp/seen", host))
        assert ("smedic-errand" in seen, SECRET in seen) == (True, False), host
        assert (
            SECRET not in cluster.run("grep -rh DUMMY /run/smedic.* /dev/shm/smedic.*", host, user="researcher").stdout
        )
