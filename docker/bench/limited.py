"""A sweep of the farm under a limit on the address space. By itself it needs a test bed that no benchmark has used."""

import json
from pathlib import Path

from bench import farm
from bench.timing import measure

NODES, KILOBYTES = 640, 2_000_000
SETTINGS = Path("/root/limited.yaml")


def main() -> None:
    def all_pass(text: str) -> bool:
        return [node["status"] for node in json.loads(text)["nodes"]] == ["pass"] * NODES

    farm.resize(NODES)
    # All logins compete for this machine's few cores.
    SETTINGS.write_text(json.dumps({"ssh": {"connect_timeout": 120}, "probe_timeout": 120}))
    sweep = f"/opt/venv/bin/python -m smedic sweep --json --check ecc --fanout {NODES} --config {SETTINGS}"
    cost = measure(f"ulimit -v {KILOBYTES}; {sweep}", all_pass)
    print(f"\nOne check on {NODES} nodes, with `--fanout {NODES}` and `ulimit -v {KILOBYTES}`:", end=" ")
    print(f"{cost.wall:.0f} s, {cost.cpu:.1f} s of CPU and {cost.megabytes:.0f} MB.")


if __name__ == "__main__":
    farm.prepare()
    main()
