"""Which processes are alive. An abstract socket goes with its process, needs no rights, and is never reused."""

import secrets
import socket


class Driver:
    def __init__(self) -> None:
        self.name = secrets.token_hex(8)
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(_address(self.name))

    def close(self) -> None:
        self._socket.close()


def is_alive(name: str | None) -> bool:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return name is not None and probe.connect_ex(_address(name)) == 0


def _address(name: str) -> str:
    return f"\0smedic-{name}"
