"""Which checks run on a node, and with which settings."""

from collections.abc import Sequence

from smedic.checking import Check, all_checks
from smedic.errors import SmedicError
from smedic.settings.document import nearest
from smedic.settings.schema import Override, Settings
from smedic.settings.values import CheckSettings
from smedic.slurm.nodes import Node

Configured = tuple[tuple[Check, CheckSettings], ...]


class Selection:
    def __init__(self, settings: Settings, only: Sequence[str] = (), also: Sequence[str] = ()) -> None:
        """`only` replaces every list of default checks, and `also` adds to them."""
        for name in only:
            if name not in all_checks():
                raise SmedicError(f"there is no check '{name}'; {nearest(name, all_checks())}")
        self.settings, self.only, self.also = settings, only, also
        self._by_overrides: dict[tuple[tuple[int, ...], str | None], Configured] = {}

    def for_node(self, name: str, partitions: Sequence[str] = (), cause: str | None = None) -> Configured:
        """`cause` is the check for which the node is held, which counts as one of its defaults."""
        key = self._matching(name, partitions), cause
        if key not in self._by_overrides:
            self._by_overrides[key] = self._configure(*key)
        return self._by_overrides[key]

    def is_complete(self, name: str, partitions: Sequence[str], cause: str | None) -> bool:
        """Whether all of the node's default checks are among those that run."""
        return not self.only or set(self._defaults(self._matching(name, partitions), cause)) <= set(self.only)

    def applies(self, name: str, node: Node) -> bool:
        """Whether a check is meant for a node at all."""
        checks = self.for_node(node.name, node.partitions)
        return any(check.name == name and (node.gpus or not check.needs_gpu) for check, _ in checks)

    def _matching(self, name: str, partitions: Sequence[str]) -> tuple[int, ...]:
        return tuple(
            n
            for n, override in enumerate(self.settings.overrides)
            if (not override.nodes or name in override.nodes)
            and (not override.partitions or not set(override.partitions).isdisjoint(partitions))
        )

    def _layers(self, matching: tuple[int, ...]) -> list[Settings | Override]:
        return [self.settings, *(self.settings.overrides[n] for n in matching)]

    def _defaults(self, matching: tuple[int, ...], cause: str | None) -> list[str]:
        listed = [layer.default_checks for layer in self._layers(matching) if layer.default_checks][-1]
        return [*listed, cause] if cause and cause in all_checks() else [*listed]

    def _configure(self, matching: tuple[int, ...], cause: str | None) -> Configured:
        layers, configured = self._layers(matching), []
        for name in dict.fromkeys([*(self.only or self._defaults(matching, cause)), *self.also]):
            values = {key: value for layer in layers for key, value in layer.checks.get(name, {}).items()}
            check = all_checks()[name]
            configured.append((check, check.settings_class.model_validate(values)))
        return tuple(configured)
