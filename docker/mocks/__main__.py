"""Usage: mocks COMMAND, on a host of the test bed.

TOOL ARGUMENT...       answer as that tool would
install KIND           make this a healthy host of that kind
break FAULT GPU        add a fault
repair                 take all faults away, which counts as a boot
clear-gpus             take the GPUs' faults away with no boot, as a manual reset does
swap GPU               put in a new GPU, and boot
power-on               switch the host on, and end a boot that is slow or hangs
switch ACTION          on, off, reset or shutdown, as its BMC does
update-driver VERSION  install a driver that the next boot loads
count                  print the numbers of resets, refused resets and reboots
multicast              print whether NVLink multicast works
"""

import json
import os
import sys
import time

from mocks import chassis, guard, state, tools
from mocks.faults import ALL_FAULTS
from mocks.hardware import BOOT_SECONDS, Gpu, Host


def wait_until_up() -> None:
    deadline = time.monotonic() + 60
    while Host.load().power != "on":
        if time.monotonic() > deadline:
            sys.exit(f"{os.uname().nodename} has not come back from its reboot")
        time.sleep(0.1)


def power_on() -> None:
    if Host.load().power != "on":
        with state.changing() as host:
            host.chassis, host.boot_hangs, host.boot_seconds = "On", False, 0
        wait_until_up()


def repair() -> None:
    # The boot would take the healthy host's MIG instances away, so it has to end first.
    power_on()
    with state.locked():
        before = state.current()
        state.become(Host.healthy(before.name, before.kind_name), before)


def swap(index: int) -> None:
    with state.changing() as host:
        if index >= host.kind.gpus:
            sys.exit(f"{host.name} has no GPU {index}")
        host.gpus = [gpu for gpu in host.gpus if gpu.index != index] + [Gpu.new(index, host.kind)]
        host.swaps.append(index)
        host.empty_slots = [slot for slot in host.empty_slots if slot != index]
        host.power, host.boot_seconds = "off", BOOT_SECONDS
        host.chassis, host.boot_hangs = "On", False
    wait_until_up()


guard.require_bed()
# Every user reads the state, whatever the umask of the one who changed it.
os.umask(0o022)
match sys.argv[1:]:
    case [tool, *arguments] if tool in tools.TOOLS:
        text, code = state.run_tool(tool, arguments)
        sys.stdout.write(text)
        sys.exit(code)
    case ["install", kind]:
        state.become(Host.healthy(os.uname().nodename, kind), None)
    case ["break", fault, gpu] if fault in ALL_FAULTS:
        with state.changing() as host:
            try:
                ALL_FAULTS[fault](host, int(gpu))
            except IndexError:
                sys.exit(f"{host.name} has no GPU or adapter {gpu}")
    case ["repair"]:
        repair()
    case ["clear-gpus"]:
        with state.changing() as host:
            host.gpus = [Gpu.new(gpu.index, host.kind) for gpu in host.gpus]
    case ["power-on"]:
        power_on()
    case ["switch", "on" | "off" | "reset" | "shutdown" as action] if os.uname().nodename != "head":
        with state.changing() as host:
            chassis.switch(host, action)
    case ["count"]:
        host = Host.load()
        print(json.dumps({"resets": host.resets, "refused_resets": host.refused_resets, "reboots": host.reboots}))
    case ["multicast"]:
        host = Host.load()
        print("works" if host.multicast_works and host.has_joined else "broken")
    case ["update-driver", version]:
        with state.changing() as host:
            host.library = host.fabric_manager = version
    case ["swap", gpu] if gpu.isdigit():
        swap(int(gpu))
    case ["booted"]:
        with state.changing() as host:
            if host.power == "starting":
                host.power = "on"
    case _:
        sys.exit(__doc__)
