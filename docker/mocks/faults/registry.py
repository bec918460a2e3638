"""The tables of faults, which `@fault` and `@power_fault` fill."""

from collections.abc import Callable

from mocks.hardware import Host

Fault = Callable[[Host, int], None]
FAULTS: dict[str, Fault] = {}
POWER_FAULTS: dict[str, Fault] = {}
"""Those that no check on the node can find: it is silent, or only its BMC knows."""


def fault(change: Fault) -> Fault:
    FAULTS[change.__name__.replace("_", "-")] = change
    return change


def power_fault(change: Fault) -> Fault:
    POWER_FAULTS[change.__name__.replace("_", "-")] = change
    return change
