"""Measures smedic and its peers side by side, and prints the tables of docs/performance.md."""

import argparse
import json
import os
import resource
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from bed.layout import SLURM_DAEMON
from bench import farm, limited, on_a_node
from bench.timing import Cost, measure, median
from smedic.settings.schema import DEFAULT_CHECKS, SlurmSettings
from smedic.slurm.client import Slurm
from smedic.util.clock import Clock

FANOUT, DEADLINE = 64, 20
SSH_CONFIG = Path("/root/.ssh/config")
DEFAULT_SETTINGS, GATEWAY_SETTINGS = Path("/root/default.yaml"), Path("/root/gateways.yaml")
TUNED = "KexAlgorithms curve25519-sha256\n"
FIVE_CHECKS = ("gpu", "ecc", "fabric", "clock", "dcgm")
THEIR_COMMANDS = (
    *("nvidia-smi -q -x", "dcgmi diag -r 1 -j", "chronyc -c tracking"),
    "systemctl show --property=LoadState,ActiveState,SubState,Job,InvocationID,NRestarts"
    " nvidia-fabricmanager.service nvidia-dcgm.service; nv-fabricmanager --version",
)
ANY_SWEEP = f"/opt/venv/bin/python -m smedic sweep --json -f {FANOUT}"
SWEEP = f"{ANY_SWEEP} --check {','.join(FIVE_CHECKS)}"
DEFAULT_SWEEP = f"SMEDIC_STATE_DIR=/var/lib/smedic-default SMEDIC_CONFIG={DEFAULT_SETTINGS} {ANY_SWEEP}"

PEER, FOUR, OURS = "tuned `pdsh true`", "four tuned pdsh commands", "sweep with five checks"
DEFAULT, HIGH_LIMIT = f"default sweep, with {len(DEFAULT_CHECKS)} checks", "the same with `ulimit -n 20000`"
TREE, HANGING = "five checks through 4 gateways", "five checks, 10% of the nodes hang"
LARGE, ONE = "five checks on ten times the nodes", "default sweep of one of them"

Figure = tuple[str, float, float]
"""A name, a result, and the most that it should be."""


def passes(number: int, checks: Sequence[str] = FIVE_CHECKS) -> Callable[[str], bool]:
    """That many nodes have passed every one of the checks, with none skipped, and the history has worked."""

    def did_its_work(text: str) -> bool:
        report, expected = json.loads(text), {(check, "pass") for check in checks}
        found = [{(finding["check"], finding["status"]) for finding in node["findings"]} for node in report["nodes"]]
        return found.count(expected) == number and not report["this_host"]

    return did_its_work


def succeeds(command: str) -> Cost:
    return measure(f"{command} && echo ok", lambda text: text == "ok\n")


def default_sweep(size: int) -> Cost:
    return measure(DEFAULT_SWEEP, passes(size, DEFAULT_CHECKS))


def short_round(hosts: str, size: int) -> dict[str, Cost]:
    return {
        PEER: succeeds(f"pdsh -R ssh -f {FANOUT} -w {hosts} -S true"),
        DEFAULT: default_sweep(size),
        ONE: measure(f"{DEFAULT_SWEEP} -w {on_a_node.NODE}", lambda text: json.loads(text)["counts"]["pass"] == 1),
        TREE: measure(f"{SWEEP} --config {GATEWAY_SETTINGS}", passes(size)),
    }


def whole_round(hosts: str, size: int) -> dict[str, Cost]:
    pdsh = f"pdsh -R ssh -f {FANOUT} -w {hosts}"
    four = "; ".join(f"{pdsh} '{command}'" for command in THEIR_COMMANDS)
    lines = farm.sh("; ".join(THEIR_COMMANDS)).count("\n")

    SSH_CONFIG.write_text("")
    costs = {"default `pdsh true`": succeeds(f"{pdsh} -S true")}
    SSH_CONFIG.write_text(TUNED)
    costs |= short_round(hosts, size)
    costs[HIGH_LIMIT] = succeeds(f"ulimit -Sn 20000; {pdsh} -S true")
    costs["tuned `clush true`"] = succeeds(f"/opt/venv/bin/clush -n -S -f {FANOUT} -w {hosts} true")
    costs[FOUR] = measure(four, lambda text: text.count("\n") == lines * size)
    costs[OURS] = measure(SWEEP, passes(size))
    for transport in ("ssh", "pdsh"):
        costs[f"five checks, `--transport {transport}`"] = measure(f"{SWEEP} --transport {transport}", passes(size))
    farm.HANG.touch()
    costs[HANGING] = measure(f"{SWEEP} --timeout {DEADLINE}", passes(size - (size + 5) // 10))
    farm.HANG.unlink()
    return costs


def start_up() -> float:
    python, costs = "/opt/venv/bin/python", defaultdict(list)
    for _ in range(31):
        costs["ours"].append(measure(f"{python} -m smedic --version", lambda text: text.startswith("smedic ")))
        costs["peer"].append(measure(f"{python} -c 'import typer; print()'", lambda text: text == "\n"))
    return median(costs["ours"]).wall / median(costs["peer"]).wall


def controller_cpu(readings: int = 20) -> float:
    """The seconds that slurmctld spends on one reading of the cluster."""
    pid = farm.sh(f"pgrep -ox {SLURM_DAEMON}").strip()
    stat, slurm = Path(f"/proc/{pid}/stat"), Slurm(SlurmSettings(), Clock())

    def spent() -> float:
        user, system = stat.read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    before = spent()
    for _ in range(readings):
        slurm.cluster()
    return (spent() - before) / readings


def main_figures(costs: dict[str, Cost]) -> list[Figure]:
    hook, typer, calls = on_a_node.hook(DEFAULT_SETTINGS)
    return [
        (f"CPU of the default sweep / {PEER}", costs[DEFAULT].cpu / costs[PEER].cpu, 0.7),
        (f"CPU with gateways / {PEER}", costs[TREE].cpu / costs[PEER].cpu, 0.3),
        ("Slurm calls of a hook on a healthy node", calls, 0),
        (f"CPU of that hook, {hook.cpu:.3f} s / `import typer`, {typer.cpu:.3f} s", hook.cpu / typer.cpu, 3.5),
        ("A node's CPU for the default probes, in seconds", on_a_node.probe_script(DEFAULT_SETTINGS).cpu, 0.1),
    ]


def other_figures(costs: dict[str, Cost], size: int, start_up_ratio: float) -> list[Figure]:
    return [
        (f"CPU of five checks / {PEER}", costs[OURS].cpu / costs[PEER].cpu, 0.8),
        (f"Wall time of five checks / {FOUR}", costs[OURS].wall / costs[FOUR].wall, 0.5),
        (f"Wall time of {10 * size:,} nodes / {size} nodes", costs[LARGE].wall / costs[OURS].wall, 11),
        (f"Peak memory at {10 * size:,} nodes, in MB", costs[LARGE].megabytes, 300),
        (f"Deadlines of {DEADLINE} s that hanging nodes add", (costs[HANGING].wall - costs[OURS].wall) / DEADLINE, 1.2),
        ("`smedic --version` / `import typer`", start_up_ratio, 1.5),
    ]


def report(costs: dict[str, Cost], size: int, figures: list[Figure]) -> None:
    print(f"| {size} nodes, {FANOUT} at a time | Wall | Head-node CPU | CPU a node |\n|---|--:|--:|--:|")
    for name, cost in costs.items():
        nodes = {LARGE: 10 * size, ONE: 1}.get(name, size)
        print(f"| {name} | {cost.wall:.1f} s | {cost.cpu:.2f} s | {1000 * cost.cpu / nodes:.1f} ms |")
    print("\n| Measure | Result | At most |\n|---|--:|--:|")
    for name, figure, target in figures:
        print(f"| {name} | {figure:.3g}{'' if figure <= target else ' (missed)'} | {target} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("--nodes", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--short", action="store_true", help="only tuned pdsh, the default sweep and gateways")
    arguments = parser.parse_args()
    size, one_round = arguments.nodes, short_round if arguments.short else whole_round

    # The usual limit. A higher one slows pdsh, which closes every possible descriptor for each ssh.
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    farm.prepare()
    SSH_CONFIG.write_text(TUNED)
    # Otherwise both would skip: nothing asks for MIG, and Slurm has only just started.
    DEFAULT_SETTINGS.write_text(json.dumps({"checks": {"mig": {"layout": "off"}, "processes": {"grace": "0s"}}}))
    # All gateways' logins compete for this machine's few cores.
    GATEWAY_SETTINGS.write_text(json.dumps({"gateways": [{"hosts": farm.GATEWAYS}], "ssh": {"connect_timeout": 60}}))
    hosts, rounds = farm.resize(size), []
    default_sweep(size)  # It leaves the history that every later sweep has to read.
    for number in range(1, arguments.rounds + 1):
        rounds.append(one_round(hosts, size))
        spent = (f"{cost.wall:.1f}/{cost.cpu:.2f}" for cost in rounds[-1].values())
        print(f"Round {number}, wall/CPU:", *spent, file=sys.stderr)
    costs = {name: median([one[name] for one in rounds]) for name in rounds[0]}
    figures = main_figures(costs)
    farm.resize(10 * size)
    if not arguments.short:
        costs[LARGE] = measure(SWEEP, passes(10 * size))
        figures += other_figures(costs, size, start_up())
    report(costs, size, figures)
    print(f"\nOne reading of {10 * size:,} idle nodes costs slurmctld {1000 * controller_cpu():.1f} ms of CPU.")
    if not arguments.short:
        limited.main()


main()
