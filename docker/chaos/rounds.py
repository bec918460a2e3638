"""Rounds of jobs and injected faults, with quiet periods in which smedic has to end or hand over its holds."""

import time
from concurrent.futures import wait
from random import Random
from typing import Any

from ClusterShell.NodeSet import NodeSet

from chaos.cluster import NODES, SHARED, ChaosCluster
from chaos.faults import WEIGHTS, Injector, repair_and_resume

SWEEP, REMEDIATE = "sweep --apply", "remediate --apply"
MOST_RUNS, QUIET_EVERY = 4, 50
LONGEST_ROUND = 5
"""Seconds. What takes longer runs on beside the next rounds."""


def run_rounds(cluster: ChaosCluster, seed: int, rounds: int) -> None:
    """The seed decides what is tried. What comes of it depends on timing too."""
    for number in range(rounds):
        if number and number % QUIET_EVERY == 0:
            quiet_period(cluster)
            repair_and_resume(cluster, NODES)
        _run_round(cluster, Random(f"{seed}/{number}"))
    quiet_period(cluster)


def _run_round(cluster: ChaosCluster, random: Random) -> None:
    cluster.record("round")
    cluster.in_background(cluster.submit, f"sleep {random.uniform(2, 20):.1f}", f"-N {random.choice((1, 1, 2))}")
    commands = [SWEEP] + [_another_command(random) for _ in range(random.choice((0, 1, 1)))]
    while [*cluster.running.values()].count("head") + len(commands) > MOST_RUNS:
        time.sleep(0.1)
    sweep, *_ = [cluster.in_background(cluster.smedic, command) for command in commands]
    for inject in random.choices([*WEIGHTS], [*WEIGHTS.values()], k=random.randint(1, 2)):
        cluster.in_background(_inject_soon, inject, cluster, Random(random.random()))
    wait([sweep], LONGEST_ROUND)


def _another_command(random: Random) -> str:
    nodes = ",".join(random.sample(NODES, random.randint(1, 3)))
    diag = f"diag {nodes} --level 2{random.choice(('', ' --wait'))}"
    return random.choices([REMEDIATE, diag, SWEEP, f"{SWEEP} -w {nodes}"], [5, 2, 2, 1])[0]


def _inject_soon(inject: Injector, cluster: ChaosCluster, random: Random) -> None:
    time.sleep(random.uniform(0, 2.5))
    cluster.record("fault", name=inject.__name__)
    inject(cluster, random)


def quiet_period(cluster: ChaosCluster, max_turns: int = 40) -> None:
    """Cron goes on, for at most `max_turns` turns, until every hold of smedic's has ended or waits for a person."""
    cluster.wait()
    cluster.sh(f"rm -f {SHARED}/trigger; while pgrep -f 'chaos/[o]utage'; do sleep 0.2; done")
    _end_the_queue(cluster)
    for turn in range(1, max_turns + 1):
        cluster.smedic(REMEDIATE)
        is_reserved = cluster.reservations()  # One may run out during a sweep that has skipped its node.
        swept, status = cluster.smedic(SWEEP), cluster.smedic("status")
        # It takes three sweeps to tell that a tool hangs.
        if turn >= 3 and swept and status and not is_reserved and _is_settled(cluster.holds(), swept, status):
            break
    cluster.record("quiet", holds=cluster.holds(), reservations=cluster.reservations())


def _is_settled(holds: dict[str, str], swept: Any, status: Any) -> bool:
    stuck = NodeSet.fromlist(entry["nodes"] for entry in status["sections"]["stuck"])
    in_service = (node for node in swept["nodes"] if node["name"] not in holds)
    is_blind = any(node["status"] == "unknown" or node["action"]["withheld"] == "error" for node in in_service)
    return not is_blind and all(node in stuck for node, reason in holds.items() if reason.startswith("smedic:"))


def _end_the_queue(cluster: ChaosCluster) -> None:
    """With the partitions down, no job can start just as it is cancelled."""
    for state, then in (("down", "scancel --state=pending"), ("up", "")):
        cluster.sh(
            "".join(f"scontrol update partitionname={name} state={state}; " for name in cluster.partitions) + then
        )
    # A controller that has lost a job's end would show it as running for minutes.
    ended = f"awk '{{ last[$3] = $2 }} END {{ for (id in last) if (last[id] == \"end\") print id }}' {SHARED}/jobs"
    stale = f'squeue --noheader --states=running --format=%i | grep -xF "$({ended})" | xargs -r scancel'
    cluster.bed.wait_for(f"{stale}; squeue --noheader --states=running,completing", [], seconds=180)
