"""Which checks run on a node and with which settings, also as `smedic checks` lists them."""

import inspect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from smedic.checks.gpu import GpuSettings
from smedic.collect.catalogue import catalogue, is_built_in
from smedic.collect.catalogue.commands import CommandSettings
from smedic.model.checks import Check
from smedic.model.labels import GPU_CHECK
from smedic.parsers.bmc import BmcReading
from smedic.settings.schema import Override, Settings
from smedic.settings.values import CheckSettings
from smedic.slurm.client import NoSlurm, Slurm
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError
from smedic.util.nodesets import HOST_NAME
from smedic.util.words import nearest

Configured = tuple[tuple[Check, CheckSettings], ...]


class Selection:
    def __init__(
        self, settings: Settings, only: Sequence[str] = (), also: Sequence[str] = (), leases: Collection[str] = ()
    ) -> None:
        """`only` replaces every list of default checks, and `also` adds to them.

        Of the nodes that are reserved for some work, only those under one of the `leases`, by id, are checked.
        """
        self.checks = catalogue(settings)
        for name in only:
            if name not in self.checks:
                raise SmedicError(f"there is no check '{name}'; {nearest(name, self.checks)}")
        self.settings, self.only, self.also, self.leases = settings, only, also, leases
        self._by_overrides: dict[tuple[tuple[int, ...], str | None], Configured] = {}

    def for_node(self, name: str | None, partitions: Sequence[str] = (), cause: str | None = None) -> Configured:
        """With no name, no override applies. `cause`, the check for which the node is held, counts as a default."""
        matching = self._matching(name, partitions) if name else ()
        if (matching, cause) not in self._by_overrides:
            held_for = [cause] if cause and cause in self.checks else []
            names = dict.fromkeys([*(self.only or [*self._defaults(self.checks, matching), *held_for]), *self.also])
            self._by_overrides[matching, cause] = tuple((self.checks[n], self._values(n, matching)) for n in names)
        return self._by_overrides[matching, cause]

    def defaults_among(self, names: Collection[str], node: Node) -> list[str]:
        """Those of the checks that are among the node's default ones."""
        return list(self._defaults(names, self._matching(node.name, node.partitions)))

    def is_complete(self, name: str, partitions: Sequence[str], cause: str | None) -> bool:
        """Whether all of the node's default checks are among those that run."""
        if not self.only:
            return True
        if cause in self.checks and cause not in self.only:
            return False
        return not any(self._defaults(self.checks.keys() - self.only, self._matching(name, partitions)))

    def applies(self, name: str, node: Node) -> bool:
        """Whether a check is meant for a node at all."""
        checks = self.for_node(node.name, node.partitions)
        return any(check.name == name and (self.gpus_on(node) or not check.needs_gpu) for check, _ in checks)

    def is_asked_for(self, check: Check, values: CheckSettings) -> bool:
        """Whether the check runs because someone has named or written it, and not only as one of the defaults."""
        return bool(values.enabled) or check.name in (*self.only, *self.also) or not is_built_in(check)

    def gpus_on(self, node: Node) -> int | None:
        """How many GPUs the node has, according to Slurm or else the settings. None if neither says."""
        values = self._values(GPU_CHECK, self._matching(node.name, node.partitions)) if not node.gpus else None
        return values.count if isinstance(values, GpuSettings) else node.gpus

    def _matching(self, name: str, partitions: Sequence[str]) -> tuple[int, ...]:
        return tuple(n for n, override in enumerate(self.settings.overrides) if override.covers(name, partitions))

    def _layers(self, matching: tuple[int, ...]) -> list[Settings | Override]:
        return [self.settings, *(self.settings.overrides[n] for n in matching)]

    def _listed(self, matching: tuple[int, ...]) -> Sequence[str]:
        return [layer.default_checks for layer in self._layers(matching) if layer.default_checks][-1]

    def _defaults(self, among: Collection[str], matching: tuple[int, ...]) -> Iterator[str]:
        in_order = dict.fromkeys([*self._listed(matching), *self.checks])
        return (name for name in in_order if name in among and self._is_default(name, matching))

    def _is_default(self, name: str, matching: tuple[int, ...]) -> bool:
        values = self._values(name, matching)
        if isinstance(values, CommandSettings) and not values.command:  # It is set up for other nodes only.
            return False
        if values.enabled is not None:
            return values.enabled
        if name in self._listed(matching):
            return True
        needs_bmcs = BmcReading in self.checks[name].kinds
        return self.settings.bmc.is_set if needs_bmcs else not is_built_in(self.checks[name])

    def _values(self, name: str, matching: tuple[int, ...]) -> CheckSettings:
        merged = self.checks[name].settings_class()
        for layer in (layer for layer in self._layers(matching) if name in layer.checks):
            # Validate before merging, since only then are `a, b` and `[a, b]` both lists.
            own = merged.model_validate(layer.checks[name])
            values = {key: value for key, value in own if key in own.model_fields_set}
            if isinstance(layer, Override) and layer.extend:
                lists = {key: value for key, value in values.items() if isinstance(value, tuple)}
                values |= {key: (*(getattr(merged, key) or ()), *value) for key, value in lists.items()}
            merged = merged.model_copy(update=values)
        return merged


@dataclass(frozen=True)
class ListedCheck:
    name: str
    origin: str
    summary: str
    runs: bool
    varies: bool
    """An override that is not applied here has other settings for it, or another list of checks."""
    settings: CheckSettings
    trouble: str | None


def list_checks(
    settings: Settings, names: Sequence[str], node: str | None, partitions: Sequence[str]
) -> list[ListedCheck]:
    defaults = Selection(settings)
    shown = Selection(settings, only=names or list(defaults.checks))
    on = {check.name for check, _ in defaults.for_node(node, partitions)}

    def varies(name: str) -> bool:
        can_be_listed = is_built_in(defaults.checks[name])
        lists = [one.default_checks for one in settings.overrides if one.default_checks and can_be_listed]
        is_set = any(name in override.checks for override in settings.overrides)
        return not node and (is_set or any((name in checks) != (name in settings.default_checks) for checks in lists))

    return [
        ListedCheck(
            name=check.name,
            origin=_origin(check),
            summary=" ".join((inspect.getdoc(check.judge) or "").partition("\n\n")[0].split()),
            runs=check.name in on,
            varies=varies(check.name),
            settings=values,
            trouble=check.trouble,
        )
        for check, values in shown.for_node(node, partitions)
    ]


def partitions_of(name: str, settings: Settings, slurm: Slurm) -> tuple[Sequence[str], str | None]:
    """And a remark where Slurm cannot tell."""
    if not HOST_NAME.fullmatch(name):
        raise SmedicError(f"--node takes the name of one node, not '{name}'")
    try:
        node = slurm.cluster().nodes.get(name)
    except NoSlurm as error:
        matters = any(override.partitions for override in settings.overrides)
        return (), f"{error}, so the overrides for partitions are left out" if matters else None
    return (node.partitions, None) if node else ((), f"Slurm has no node {name}, so it is in no partition")


def _origin(check: Check) -> str:
    if is_built_in(check):
        return "built-in"
    return "command" if check.settings_class is CommandSettings else "module"
