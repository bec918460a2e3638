"""`mocks install KIND | break FAULT GPU | repair`, or the name of a mocked tool and its arguments."""

import os
import sys
from pathlib import Path

from mocks import clock, dcgmi, machine, nvidia_smi, services
from mocks.faults import FAULTS
from mocks.hardware import Host

TOOLS = {
    "nvidia-smi": nvidia_smi.run,
    "dcgmi": dcgmi.run,
    "chronyc": clock.run,
    "systemctl": services.systemctl,
    "nv-fabricmanager": services.fabric_manager,
}


def become(host: Host, *, sshd_runs: bool) -> None:
    host.save()
    machine.list_pci_devices(host)
    if host.sshd != sshd_runs:
        machine.switch_sshd(on=host.sshd)


match sys.argv[1:]:
    case [tool, *arguments] if tool in TOOLS:
        text, code = TOOLS[tool](Host.load(), arguments)
        sys.stdout.write(text)
        sys.exit(code)
    case ["install", kind]:
        host = Host.healthy(os.uname().nodename, kind)
        become(host, sshd_runs=True)
        machine.install_tools(host, Path("/usr/local/bin"))
    case ["break", fault, gpu] if fault in FAULTS:
        host = Host.load()
        try:
            FAULTS[fault](host, int(gpu))
        except IndexError:
            sys.exit(f"{host.name} has no GPU {gpu}")
        become(host, sshd_runs=Host.load().sshd)
    case ["repair"]:
        host = Host.load()
        become(Host.healthy(host.name, host.kind_name), sshd_runs=host.sshd)
    case _:
        sys.exit(__doc__)
