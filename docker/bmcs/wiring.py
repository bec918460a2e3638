"""The files through which a node and its BMC meet. All hosts see them, whatever happens to the network.

In /shared/bmcs/NODE, the node keeps `state.json` up to date and obeys what comes through the pipe `switch`. Its BMC
lists each power command in `power.jsonl`, and puts a file for each failed login into `failed-logins/`.
"""

import json
import os
import time
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_DNS, uuid5

FOLDER, PLAN = Path("/shared/bmcs"), Path("/shared/etc/bmcs.json")
SLOW_SECONDS = 4
State = dict[str, Any]


def identity(node: str) -> tuple[str, str]:
    """The UUID and the serial."""
    uuid = uuid5(NAMESPACE_DNS, node)
    return str(uuid), f"166{uuid.int % 10**10:010}"


def protocols() -> dict[str, str]:
    """By node. It is empty in a bed without BMCs."""
    return dict(json.loads(PLAN.read_text()))


def partner(node: str) -> str | None:
    """The node with whose BMC this one's can be swapped. Nodes of one protocol pair up in their order."""
    plan = protocols()
    alike = [name for name in plan if plan[name] == plan[node]]
    index = alike.index(node) ^ 1
    return alike[index] if index < len(alike) else None


def answering_for(node: str) -> str:
    """The node whose BMC has the address that is meant for this node's."""
    other = partner(node)
    if other and any("swapped" in read(name)["bmc_faults"] for name in (node, other)):
        return other
    return node


def publish(node: str, state: State) -> None:
    (FOLDER / node / "new").write_text(json.dumps(state))
    (FOLDER / node / "new").replace(FOLDER / node / "state.json")


def read(node: str) -> State:
    return dict(json.loads((FOLDER / node / "state.json").read_text()))


def switch(node: str, action: str) -> None:
    entry = {"at": time.time(), "action": action, "address": os.uname().nodename}
    with (FOLDER / node / "power.jsonl").open("ab", buffering=0) as file:
        file.write(f"{json.dumps(entry)}\n".encode())
    pipe = os.open(FOLDER / node / "switch", os.O_WRONLY | os.O_NONBLOCK)
    os.write(pipe, f"{action}\n".encode())
    os.close(pipe)


def count_failed_login(node: str) -> Path:
    """Deleting the file takes it back."""
    path = FOLDER / node / "failed-logins" / f"{time.time():.6f}"
    path.touch()
    return path
