"""What `ipmi_sim` runs to read and switch a node's power. It answers nobody meanwhile."""

import sys
import time

from bmcs import wiring
from mocks import guard

ACTIONS = {"set power 0": "off", "set power 1": "on", "set reset 1": "reset", "set shutdown 1": "shutdown"}


def main(node: str, request: str) -> None:
    guard.require_bed()
    state = wiring.read(node)
    if request == "get power":
        print(f"power:{int(state['chassis'] != 'Off')}")
    elif request in ACTIONS:
        wiring.switch(node, ACTIONS[request])
    else:
        sys.exit(f"test bed: `{request}` is not mocked")
    if "slow" in state["bmc_faults"]:
        time.sleep(wiring.SLOW_SECONDS)


if __name__ == "__main__":
    main(sys.argv[1], " ".join(sys.argv[2:]))
