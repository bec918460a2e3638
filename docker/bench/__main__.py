"""Measures smedic and its peers side by side, and prints the tables of docs/performance.md."""

import argparse
import json
import resource
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from bench import farm
from bench.timing import Cost, measure, median

FANOUT, DEADLINE = 64, 20
SSH_CONFIG, GATEWAY_SETTINGS = Path("/root/.ssh/config"), Path("/root/gateways.yaml")
TUNED = "KexAlgorithms curve25519-sha256\n"
SWEEP = f"/opt/venv/bin/python -m smedic sweep --json -f {FANOUT}"
PEER, FOUR, OURS = "tuned `pdsh true`", "four tuned pdsh commands", "`smedic sweep`"
ROOMY = "the same with `ulimit -n 20000`"
TREE, HANGING, LARGE = "sweep through 4 gateways", "sweep, 10% of the nodes hang", "sweep of ten times the nodes"


def passes(number: int) -> Callable[[str], bool]:
    return lambda text: json.loads(text)["counts"]["pass"] == number


def one_round(hosts: str, size: int) -> dict[str, Cost]:
    def succeeds(command: str) -> Cost:
        return measure(f"{command} && echo ok", lambda text: text == "ok\n")

    pdsh = f"pdsh -R ssh -f {FANOUT} -w {hosts}"
    *three, service, version = farm.COMMANDS.values()
    four = "; ".join(f"{pdsh} '{command}'" for command in (*three, f"{service}; {version}"))
    lines = sum((farm.CANNED / tool).read_text().count("\n") for tool in farm.COMMANDS)

    SSH_CONFIG.write_text("")
    costs = {"default `pdsh true`": succeeds(f"{pdsh} -S true")}
    SSH_CONFIG.write_text(TUNED)
    costs[PEER] = succeeds(f"{pdsh} -S true")
    costs[ROOMY] = succeeds(f"ulimit -Sn 20000; {pdsh} -S true")
    costs["tuned `clush true`"] = succeeds(f"/opt/venv/bin/clush -n -S -f {FANOUT} -w {hosts} true")
    costs[FOUR] = measure(four, lambda text: text.count("\n") == lines * size)
    costs[OURS] = measure(SWEEP, passes(size))
    for transport in ("ssh", "pdsh"):
        costs[f"sweep, `--transport {transport}`"] = measure(f"{SWEEP} --transport {transport}", passes(size))
    costs[TREE] = measure(f"{SWEEP} --config {GATEWAY_SETTINGS}", passes(size))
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


def report(costs: dict[str, Cost], size: int, start_up_ratio: float) -> None:
    print(f"| {size} nodes, {FANOUT} at a time | Wall | Head-node CPU | CPU a node |\n|---|--:|--:|--:|")
    for name, cost in costs.items():
        nodes = 10 * size if name == LARGE else size
        print(f"| {name} | {cost.wall:.1f} s | {cost.cpu:.2f} s | {1000 * cost.cpu / nodes:.1f} ms |")
    figures = [
        (f"CPU of a sweep / {PEER}", costs[OURS].cpu / costs[PEER].cpu, 0.8),
        (f"Wall time of a sweep / {FOUR}", costs[OURS].wall / costs[FOUR].wall, 0.5),
        (f"Wall time of {10 * size:,} nodes / {size} nodes", costs[LARGE].wall / costs[OURS].wall, 11),
        (f"Peak memory at {10 * size:,} nodes, in MB", costs[LARGE].megabytes, 300),
        (f"CPU with gateways / {PEER}", costs[TREE].cpu / costs[PEER].cpu, 0.35),
        (f"Deadlines of {DEADLINE} s that hanging nodes add", (costs[HANGING].wall - costs[OURS].wall) / DEADLINE, 1.2),
        ("`smedic --version` / `import typer`", start_up_ratio, 1.5),
    ]
    print("\n| Measure | Result | At most |\n|---|--:|--:|")
    for name, figure, target in figures:
        print(f"| {name} | {figure:.3g}{'' if figure <= target else ' (missed)'} | {target} |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("--nodes", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    # The usual limit. A higher one slows pdsh, which closes every possible descriptor for each ssh.
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    farm.prepare()
    # All gateways' logins compete for this machine's few cores.
    GATEWAY_SETTINGS.write_text(json.dumps({"gateways": [{"hosts": farm.GATEWAYS}], "ssh": {"connect_timeout": 60}}))
    hosts, rounds = farm.resize(arguments.nodes), []
    for number in range(1, arguments.rounds + 1):
        rounds.append(one_round(hosts, arguments.nodes))
        print(f"Round {number}, wall:", *(f"{cost.wall:.1f}" for cost in rounds[-1].values()), file=sys.stderr)
    costs = {name: median([one[name] for one in rounds]) for name in rounds[0]}
    start_up_ratio = start_up()
    farm.resize(10 * arguments.nodes)
    costs[LARGE] = measure(SWEEP, passes(10 * arguments.nodes))
    report(costs, arguments.nodes, start_up_ratio)


main()
