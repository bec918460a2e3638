"""Is this BMC that node's? An address from a template can be wrong, and two cables can be swapped."""

from collections import Counter
from collections.abc import Mapping

from smedic.model.records import NodeRecord
from smedic.parsers.identity import Identity


class KnownIdentities:
    """What the nodes have reported while they answered."""

    def __init__(self, records: Mapping[str, NodeRecord], fresh: Mapping[str, Identity] | None = None) -> None:
        self.reported = {name: one.identity for name, one in records.items() if one.identity} | dict(fresh or {})
        self._users = Counter(value for one in self.reported.values() for value in {one.uuid, *one.serials})

    def why_another_nodes(self, name: str, bmc: Identity) -> str | None:
        """What shows that the BMC is not the node's."""
        is_same = self._distinct(name).matches(bmc)
        if is_same:
            return None
        if other := next((other for other in self.reported if self._distinct(other).matches(bmc)), None):
            return f"the BMC at its address is that of {other}; correct bmc.address, or the cables"
        if is_same is False:
            return f"the BMC at its address has {bmc}, but the node has reported {self.reported[name]}"
        return None

    def why_unproven(self, name: str, bmc: Identity) -> str | None:
        """Why the BMC has not proved to be the node's."""
        if self._distinct(name).matches(bmc):
            return None
        if why := self.why_another_nodes(name, bmc):
            return why
        if not (own := self.reported.get(name)):
            return "the node has never reported its UUID or serial, so nothing shows that this BMC is its own"
        if own.matches(bmc):
            return f"other nodes also report {own}, so nothing shows that this BMC is its own"
        return f"the BMC has {bmc} and the node has reported {own}, which cannot be compared"

    def _distinct(self, name: str) -> Identity:
        """The node's identity without the values that another node has too, as in a chassis with several nodes."""
        own = self.reported.get(name, Identity())
        serials = tuple(serial for serial in own.serials if self._users[serial] == 1)
        return Identity(own.uuid if self._users[own.uuid] == 1 else None, serials)
