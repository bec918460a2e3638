"""The table of faults, which `@fault` fills."""

from collections.abc import Callable

from mocks.hardware import Host

Fault = Callable[[Host, int], None]
FAULTS: dict[str, Fault] = {}


def fault(change: Fault) -> Fault:
    FAULTS[change.__name__.replace("_", "-")] = change
    return change
