"""Which checks run on a node, and with which settings."""

from collections.abc import Sequence

from smedic.checking import Check, all_checks
from smedic.errors import SmedicError
from smedic.settings.document import nearest
from smedic.settings.schema import Override, Settings
from smedic.settings.values import CheckSettings

Configured = tuple[tuple[Check, CheckSettings], ...]


class Selection:
    def __init__(self, settings: Settings, only: Sequence[str] = (), also: Sequence[str] = ()) -> None:
        """`only` replaces every list of default checks, and `also` adds to them."""
        for name in only:
            if name not in all_checks():
                raise SmedicError(f"there is no check '{name}'; {nearest(name, all_checks())}")
        self.settings, self.only, self.also = settings, only, also
        self._by_overrides: dict[tuple[int, ...], Configured] = {}

    def for_node(self, name: str, partitions: Sequence[str] = ()) -> Configured:
        matching = tuple(
            n
            for n, override in enumerate(self.settings.overrides)
            if (not override.nodes or name in override.nodes)
            and (not override.partitions or not set(override.partitions).isdisjoint(partitions))
        )
        if matching not in self._by_overrides:
            self._by_overrides[matching] = self._configure(matching)
        return self._by_overrides[matching]

    def _configure(self, matching: tuple[int, ...]) -> Configured:
        layers: list[Settings | Override] = [self.settings, *(self.settings.overrides[n] for n in matching)]
        defaults = [layer.default_checks for layer in layers if layer.default_checks][-1]
        configured = []
        for name in dict.fromkeys([*(self.only or defaults), *self.also]):
            values = {key: value for layer in layers for key, value in layer.checks.get(name, {}).items()}
            check = all_checks()[name]
            configured.append((check, check.settings_class.model_validate(values)))
        return tuple(configured)
