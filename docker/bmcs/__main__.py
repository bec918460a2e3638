"""Usage: python3 -m bmcs COMMAND, which boot.sh runs.

install  on the head node, make the files that the nodes and their BMCs share
serve    on a host named NODE-bmc, be that BMC
"""

import os
import sys
import time

from bmcs import wiring
from bmcs.board import PASSWORD
from bmcs.ipmi_relay import Relay
from bmcs.redfish import Certificate, Service
from bmcs.wired_board import WiredBoard
from mocks import guard


def install() -> None:
    nodes = wiring.protocols()
    for node in nodes:
        (wiring.FOLDER / node / "failed-logins").mkdir(parents=True)
        os.mkfifo(wiring.FOLDER / node / "switch", 0o600)
        (wiring.FOLDER / node / "power.jsonl").touch()
    # They share one, so only the node's identity shows that two addresses are swapped.
    Certificate.make(wiring.FOLDER, [f"{node}-bmc" for node in nodes])
    (wiring.FOLDER / "password").touch(0o600)
    (wiring.FOLDER / "password").write_text(f"{PASSWORD}\n")


def serve(node: str) -> None:
    while not all((wiring.FOLDER / name / "state.json").exists() for name in (node, wiring.partner(node) or node)):
        time.sleep(0.1)
    server: Service | Relay
    if wiring.protocols()[node] == "redfish":
        server = Service(WiredBoard(node), Certificate(wiring.FOLDER), "", 443)
    else:
        server = Relay(node)
    (wiring.FOLDER / node / "listening").touch()
    server.serve_forever()


guard.require_bed()
match sys.argv[1:]:
    case ["install"]:
        install()
    case ["serve"]:
        serve(os.uname().nodename.removesuffix("-bmc"))
    case _:
        sys.exit(__doc__)
