"""`mocks install KIND | break FAULT GPU | repair`, or the name of a mocked tool and its arguments."""

import os
import sys

from mocks import machine, tools
from mocks.faults import FAULTS
from mocks.hardware import Host


def become(host: Host, before: Host | None) -> None:
    machine.apply(host, before)
    host.save()
    tools.install(host)


match sys.argv[1:]:
    case [tool, *arguments] if tool in tools.TOOLS:
        text, code = tools.TOOLS[tool](Host.load(), arguments)
        sys.stdout.write(text)
        sys.exit(code)
    case ["install", kind]:
        become(Host.healthy(os.uname().nodename, kind), None)
    case ["break", fault, gpu] if fault in FAULTS:
        host = Host.load()
        try:
            FAULTS[fault](host, int(gpu))
        except IndexError:
            sys.exit(f"{host.name} has no GPU or adapter {gpu}")
        become(host, Host.load())
    case ["repair"]:
        host = Host.load()
        become(Host.healthy(host.name, host.kind_name), host)
    case _:
        sys.exit(__doc__)
