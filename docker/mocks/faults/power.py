"""Faults that silence a node, or that only its BMC shows."""

import sys
import time

from bmcs import wiring
from mocks.faults.registry import power_fault
from mocks.hardware import Host


def _require_bmc(host: Host) -> None:
    if host.name not in wiring.protocols():
        sys.exit(f"{host.name} has no BMC; the nodes get theirs with `docker/testbed up --bmcs`")


def _break_bmc(host: Host, fault: str) -> None:
    _require_bmc(host)
    host.bmc_faults.append(fault)


@power_fault
def frozen(host: Host, gpu: int) -> None:
    """Every process stands still and the network is silent, until the node is reset or its power is cut."""
    if host.power != "on":
        sys.exit(f"{host.name} cannot freeze before it has booted")
    host.frozen = True


@power_fault
def cut_off(host: Host, gpu: int) -> None:
    """The network link is down, also after a boot. Jobs run on."""
    host.cut_off = True


@power_fault
def boot_hangs(host: Host, gpu: int) -> None:
    """The node does not come back from a reboot until it is reset or its power is cut."""
    host.boot_hangs = True


@power_fault
def dimm_fatal(host: Host, gpu: int) -> None:
    """The BMC has logged an uncorrectable memory error. Add `frozen` for a node that died of it."""
    _require_bmc(host)
    host.bmc_events.append(("dimm-fatal", time.time()))


@power_fault
def leak(host: Host, gpu: int) -> None:
    """The BMC detects a leak, and leaves the power on."""
    _require_bmc(host)
    host.leak = True
    host.bmc_events.append(("leak", time.time()))


@power_fault
def bmc_swapped(host: Host, gpu: int) -> None:
    """The BMC has swapped addresses with another: gpu01's with gpu03's, gpu02's with gpu04's, and so on."""
    _break_bmc(host, "swapped")
    if not wiring.partner(host.name):
        sys.exit(f"no other BMC is left to swap with {host.name}'s; start a bed with a multiple of four nodes")


@power_fault
def bmc_slow(host: Host, gpu: int) -> None:
    """The BMC acts at once and answers 4 s later: to every request over Redfish, to those on power over IPMI."""
    _break_bmc(host, "slow")


@power_fault
def bmc_silent(host: Host, gpu: int) -> None:
    """The BMC answers nothing."""
    _break_bmc(host, "silent")


@power_fault
def bmc_refuses_password(host: Host, gpu: int) -> None:
    """Someone has changed the BMC's password."""
    _break_bmc(host, "refuses-password")
