"""How a check is declared, and how the declared ones are found."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args, get_type_hints

from smedic.findings import Finding
from smedic.probes import PROBES, Probe
from smedic.settings.values import CheckSettings

Judgement = Callable[..., Iterable[Any]]
Comparison = Callable[[Mapping[str, Any], Any], Iterable[tuple[str | None, Finding]]]


@dataclass(frozen=True)
class Input:
    parameter: str
    kind: type
    optional: bool


@dataclass
class Check:
    name: str
    judge: Judgement
    inputs: tuple[Input, ...]
    comparison: Comparison | None = None

    @property
    def probes(self) -> dict[type, Probe]:
        return {input.kind: PROBES[input.kind] for input in self.inputs if input.kind in PROBES}

    @property
    def needs_gpu(self) -> bool:
        return any(PROBES[i.kind].needs_gpu for i in self.inputs if i.kind in PROBES and not i.optional)

    @property
    def settings_class(self) -> type[CheckSettings]:
        return next((input.kind for input in self.inputs if issubclass(input.kind, CheckSettings)), CheckSettings)

    def compare(self, comparison: Comparison) -> Comparison:
        """Add a step that runs once all nodes are judged.

        Whatever the check yields that is no finding is its summary of the node. The step gets the summaries by node
        name, and the sweeping host's or None. It yields findings with a node's name, or with None for that host.
        """
        self.comparison = comparison
        return comparison


_CHECKS: dict[str, Check] = {}


def check(name: str) -> Callable[[Judgement], Check]:
    """Declare a generator of findings as a check.

    The types of its parameters say what it needs: facts, Slurm's `Node`, a `ClockReading`, its own settings.
    It runs without those that may be None.
    """

    def register(judge: Judgement) -> Check:
        inputs = tuple(
            Input(parameter, next(iter(get_args(hint)), hint), optional=type(None) in get_args(hint))
            for parameter, hint in get_type_hints(judge).items()
            if parameter != "return"
        )
        _CHECKS[name] = Check(name, judge, inputs)
        return _CHECKS[name]

    return register


@cache
def all_checks() -> Mapping[str, Check]:
    package = importlib.import_module("smedic.checks")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"smedic.checks.{module.name}")
    return _CHECKS
