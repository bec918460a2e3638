"""The faults that a round can inject, and how often."""

import shlex
import time
from collections.abc import Callable
from random import Random

from chaos.cluster import ADMIN, NODES, OUTAGE, SLURMD, SLURMD_TIMEOUT, ChaosCluster

Injector = Callable[[ChaosCluster, Random], None]
WEIGHTS: dict[Injector, float] = {}

FAULTS = {
    "fm-never-started": 4,
    "fabric-manager-down": 2,
    "clock-slewing": 3,
    "ecc-dbe": 3,
    "remap-pending": 1,
    "gpu-lost": 2,
    "remap-failed": 1,
    "ecc-returns": 1,
    "fm-crashes": 1,
    "bad-cells": 2,
}
LOOKALIKES = ("ecc-history", "power-cap", "xid-13", "hot", "clock-unsynchronised")
HOOKS = ("healthcheck", "prolog")
READ, WRITE = "*show node gpu*", "update nodename=*"


def weight(share: float) -> Callable[[Injector], Injector]:
    def register(inject: Injector) -> Injector:
        WEIGHTS[inject] = share
        return inject

    return register


@weight(14)
def break_a_gpu(cluster: ChaosCluster, random: Random) -> None:
    fault = random.choices([*FAULTS], [*FAULTS.values()])[0]
    cluster.sh(f"mocks break {fault} {random.randrange(8)}", random.choice(NODES))


@weight(4)
def inject_a_lookalike(cluster: ChaosCluster, random: Random) -> None:
    cluster.sh(f"mocks break {random.choice(LOOKALIKES)} {random.randrange(8)}", random.choice(NODES))


@weight(1.5)
def hang_the_probes(cluster: ChaosCluster, random: Random) -> None:
    """Each call is ended after 33 s: past a probe's longer try, and long before a playbook step's deadline."""
    reaper = "while sleep 2; do pkill -KILL --older 33 -f '[m]ocks (nvidia-smi|dcgmi)'; done"
    start = f"setsid -f flock -n /run/reaper.lock sh -c {shlex.quote(reaper)} >/dev/null 2>&1"
    cluster.sh(f"mocks break driver-hang 0; {start}", random.choice(NODES))


@weight(1)
def break_many_alike(cluster: ChaosCluster, random: Random) -> None:
    nodes = random.sample(NODES, random.randint(3, 7))
    for node in nodes:
        cluster.sh("mocks break fm-never-started 0", node)
    time.sleep(random.uniform(4, 15))
    for node in nodes:
        cluster.sh("systemctl start nvidia-fabricmanager", node)


@weight(1)
def restart_fabric_manager_manually(cluster: ChaosCluster, random: Random) -> None:
    """With no reset, so the node only looks healthy."""
    node = random.choice(NODES)
    cluster.sh("mocks break fabric-manager-down 0", node)
    time.sleep(random.uniform(2, 10))
    cluster.sh("mocks break fm-restarted 0", node)


@weight(4)
def kill_smedic(cluster: ChaosCluster, random: Random) -> None:
    """With a minus, its Slurm commands and connections end with it."""
    how = random.choice(("KILL ", "KILL ", "KILL -", "TERM "))
    if running := sorted(cluster.running.copy().items()):
        number, host = random.choice(running)
        cluster.sh(f"kill -{how}$(cat /run/smedic-{number}.pid)", host)


@weight(5)
def kill_smedic_as_it_writes(cluster: ChaosCluster, random: Random) -> None:
    """The write is lost, or arrives, or arrives late."""
    cluster.before_scontrol(WRITE, "kill -KILL $PPID; " + random.choice(("exit", ":", "sleep 2")))


@weight(2)
def restart_the_controller(cluster: ChaosCluster, random: Random) -> None:
    cluster.sh(f"{OUTAGE} restart {random.randint(0, 5)}")


@weight(1.5)
def kill_the_controller(cluster: ChaosCluster, random: Random) -> None:
    cluster.sh(f"{OUTAGE} crash {random.randint(0, 3)}")


@weight(2)
def kill_the_controller_after_a_write(cluster: ChaosCluster, random: Random) -> None:
    """It saves at most every five seconds, so it often forgets the write."""
    cluster.before_scontrol(WRITE, f"setsid -f sh -c 'sleep {random.uniform(0.1, 1.5):.1f}; {OUTAGE} crash 0'")


@weight(2)
def stall_the_controller(cluster: ChaosCluster, random: Random) -> None:
    cluster.sh(f"{OUTAGE} stall {random.uniform(1, 7):.1f}")


@weight(2)
def stall_the_controller_as_smedic_writes(cluster: ChaosCluster, random: Random) -> None:
    cluster.before_scontrol(WRITE, f"setsid -f {OUTAGE} stall {random.uniform(1, 7):.1f}; sleep 0.1")


@weight(3)
def cut_a_node_off(cluster: ChaosCluster, random: Random) -> None:
    node, began = random.choice(NODES), time.time()
    cluster.sh("ip link set eth0 down", node)
    time.sleep(random.uniform(2, 15))
    cluster.sh("ip link set eth0 up", node)
    cluster.record("cut", node=node, began=began)


@weight(2)
def let_a_node_go_down(cluster: ChaosCluster, random: Random) -> None:
    """Its slurmd is away for so long that Slurm gives the node up."""
    node, began = random.choice(NODES), time.time()
    cluster.sh(f"pkill -KILL {SLURMD}", node)
    time.sleep(SLURMD_TIMEOUT + random.uniform(6, 14))
    cluster.sh(f"pgrep {SLURMD} || slurmd", node)
    cluster.record("cut", node=node, began=began)


@weight(3)
def freeze_a_node(cluster: ChaosCluster, random: Random) -> None:
    """Only a power cycle or a technician brings it back."""
    cluster.sh("mocks break frozen 0", random.choice(NODES))


@weight(1)
def swap_a_gpu_unannounced(cluster: ChaosCluster, random: Random) -> None:
    """The node's jobs die, and Slurm finds it unexpectedly rebooted."""
    node, began = random.choice(NODES), time.time()
    cluster.sh(f"mocks swap {random.randrange(8)}", node)
    cluster.record("swap", node=node, began=began)


@weight(4)
def run_a_hook(cluster: ChaosCluster, random: Random) -> None:
    node = random.choice(NODES)
    if random.random() < 0.5:
        cluster.sh(f"mocks break {random.choice(('ecc-dbe', 'fm-never-started'))} 0", node)
    cluster.hook(random.choice(HOOKS), node)


@weight(1.5)
def run_hooks_at_once(cluster: ChaosCluster, random: Random) -> None:
    """All of them see the same room under the limits, as does the sweep beside them."""
    nodes = random.sample(NODES, 3)
    for node in nodes:
        cluster.sh("mocks break fm-never-started 0", node)
    for node in nodes:
        cluster.in_background(cluster.hook, random.choice(HOOKS), node)


@weight(1)
def fill_the_disk(cluster: ChaosCluster, random: Random) -> None:
    cluster.sh(f"{OUTAGE} fill {random.uniform(2, 12):.1f}")


@weight(1)
def delete_the_history(cluster: ChaosCluster, random: Random) -> None:
    command = f"{OUTAGE} delete {shlex.quote(random.choice(('', '', 'history.db*', 'repairs.json')))}"
    if random.random() < 0.5:
        cluster.sh(command)
    else:
        cluster.before_scontrol(READ, command)


@weight(4)
def drain_manually(cluster: ChaosCluster, random: Random) -> None:
    cluster.admin_sets(random.choice(NODES), random.choice(("drain", "drain", "fail")))


@weight(4)
def race_the_read(cluster: ChaosCluster, random: Random) -> None:
    """An admin changes the very node on which smedic has just decided."""
    cluster.before_scontrol(READ, f"{ADMIN} ${{*: -1}} {random.choice(('drain', 'drain', 'resume'))}")


@weight(1)
def race_the_write(cluster: ChaosCluster, random: Random) -> None:
    """An admin hits the window between smedic's last read and its write, which chance alone hardly ever does."""
    cluster.before_scontrol(WRITE, f"{ADMIN} ${{2#nodename=}} {random.choice(('drain', 'drain', 'fail'))}")


@weight(7)
def resume_manually(cluster: ChaosCluster, random: Random) -> None:
    """Mostly an admin's own hold, and without a look at the node."""
    own_only = random.random() < 0.75
    if held := sorted(
        node for node, reason in cluster.holds().items() if not (own_only and reason.startswith("smedic:"))
    ):
        cluster.admin_sets(random.choice(held), "resume")


@weight(4)
def resume_in_mid_step(cluster: ChaosCluster, random: Random) -> None:
    """On the nodes that are under repair, or else during a diagnostic."""
    nodes = sorted(node for node, reason in cluster.holds().items() if " until " in reason)
    if not nodes:
        nodes = [random.choice(NODES)]
        cluster.in_background(cluster.smedic, f"diag {nodes[0]} --level 2 --wait")
    for node in nodes:
        cluster.in_background(resume_once_work_begins, cluster, node)


def resume_once_work_begins(cluster: ChaosCluster, node: str) -> None:
    """A job asks for the node at once."""
    if cluster.wait_for_work(node, 20):
        cluster.admin_sets(node, "resume")
        cluster.record("resumed in mid-step", node=node)
        cluster.submit("sleep 4", f"-w {node} -J eager", most_waiting=99)


@weight(2)
def repair_without_telling_smedic(cluster: ChaosCluster, random: Random) -> None:
    if held := sorted(
        node for node, why in cluster.holds().items() if why.startswith("smedic:") and "(fix)" not in why
    ):
        node = random.choice(held)
        cluster.sh(random.choice(("mocks repair", "mocks clear-gpus", "mocks clear-gpus")), node)
        cluster.admin_sets(node, "resume")


@weight(7)
def repair_manually(cluster: ChaosCluster, random: Random) -> None:
    if held := sorted(node for node, why in cluster.holds().items() if "needs a person" in why or "smedic:" not in why):
        repair_and_resume(cluster, [random.choice(held)])


def repair_and_resume(cluster: ChaosCluster, nodes: list[str]) -> None:
    for node in nodes:
        cluster.sh("mocks repair", node)
    cluster.smedic(f"resume --force {','.join(nodes)}")
