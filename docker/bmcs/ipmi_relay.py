"""Passes IPMI's datagrams to and from `ipmi_sim`, which by itself cannot go silent or count failed logins."""

import select
import socket
import time
from dataclasses import dataclass, field
from pathlib import Path

from bmcs import ipmi_sim, wiring

PORT = 623
IDLE_SECONDS = 60
RMCP_PLUS, RAKP_2, RAKP_3 = 0x06, 0x13, 0x14
STATUS = 17
"""Where those two messages of a login have theirs."""
Address = tuple[str, int]


@dataclass
class Client:
    inside: socket.socket = field(default_factory=lambda: socket.socket(type=socket.SOCK_DGRAM))
    """On it, `ipmi_sim` answers this client."""
    heard: float = 0
    unfinished_login: Path | None = None
    """With a wrong password a client just leaves, so a login counts as failed until the client goes on with it."""


class Relay:
    def __init__(self, meant_for: str) -> None:
        self.meant_for = meant_for
        self.simulator = ipmi_sim.Simulator()
        self.outside = socket.socket(type=socket.SOCK_DGRAM)
        self.outside.bind(("", PORT))
        self.clients: dict[Address, Client] = {}

    def serve_forever(self) -> None:
        while True:
            ready = select.select([self.outside, *(client.inside for client in self.clients.values())], [], [])[0]
            node = wiring.answering_for(self.meant_for)
            state = wiring.read(node)
            for address, client in list(self.clients.items()):
                if client.inside in ready:
                    self._answer(node, state, client.inside.recv(4096), address)
                elif time.monotonic() - client.heard > IDLE_SECONDS:
                    self.clients.pop(address).inside.close()
            if self.outside in ready:
                self._ask(node, state, *self.outside.recvfrom(4096))

    def _ask(self, node: str, state: wiring.State, datagram: bytes, address: Address) -> None:
        if "silent" in state["bmc_faults"]:
            return
        self.simulator.show(node, state)
        if address not in self.clients:
            self.clients[address] = Client()
        client = self.clients[address]
        client.heard = time.monotonic()
        if client.unfinished_login and _status(RAKP_3, datagram) == 0:
            client.unfinished_login.unlink(missing_ok=True)
            client.unfinished_login = None
        client.inside.sendto(datagram, ipmi_sim.ADDRESS)

    def _answer(self, node: str, state: wiring.State, datagram: bytes, address: Address) -> None:
        client, status = self.clients[address], _status(RAKP_2, datagram)
        if status is not None and not client.unfinished_login:
            client.unfinished_login = wiring.count_failed_login(node)
        if status == 0 and "refuses-password" in state["bmc_faults"]:
            # The message ends with the BMC's proof that it has the same password.
            datagram = datagram[:-1] + bytes([datagram[-1] ^ 0xFF])
        self.outside.sendto(datagram, address)


def _status(payload_type: int, datagram: bytes) -> int | None:
    """None for any other message."""
    if len(datagram) > STATUS and datagram[4:6] == bytes([RMCP_PLUS, payload_type]):
        return datagram[STATUS]
    return None
