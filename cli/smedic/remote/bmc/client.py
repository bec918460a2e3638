"""The BMCs of all nodes. Most runs ask none, so each protocol is imported only when it is used."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from smedic.remote.bmc import Bmc, BmcError
from smedic.remote.bmc.command import SiteCommands
from smedic.remote.bmc.logins import Accounts, Refusals
from smedic.settings.bmc import ADDRESS, filled
from smedic.settings.schema import Settings
from smedic.util.threads import pool_of

T = TypeVar("T")


class Bmcs:
    def __init__(self, settings: Settings, refusals: Sequence[Path]) -> None:
        self.settings, self._fanout = settings.bmc, settings.fanout
        self.refusals = Refusals(refusals)
        self._accounts = Accounts(self.refusals)

    def has(self, name: str) -> bool:
        return self.settings.of(name).protocol != "none"

    def has_sensors(self, name: str) -> bool:
        """Whether the node has a real BMC, which also has a log and an identity."""
        return self.settings.of(name).has_sensors

    def ask(self, names: Iterable[str], question: Callable[[str, Bmc], T]) -> dict[str, T | BmcError]:
        """Call `question` for each node's BMC, in parallel. After Ctrl-C, calls that have begun still end."""

        def answer(name: str) -> T | BmcError:
            try:
                with closing(self.connect(name)) as bmc:
                    return question(name, bmc)
            except BmcError as error:
                return error

        return self._for_each(list(names), answer)

    def connect(self, name: str) -> Bmc:
        """Nothing is sent yet."""
        settings = self.settings.of(name)
        if settings.protocol == "none":
            raise BmcError("the settings give it no BMC")
        if settings.protocol == "command":
            return SiteCommands(name, settings)
        (host, port), account = self._address(name), self._accounts.of(name, settings)
        if settings.protocol == "ipmi":
            from smedic.remote.bmc.ipmi import Ipmi

            return Ipmi(name, host, port, account, settings)
        from smedic.remote.bmc.https import Https
        from smedic.remote.bmc.redfish import Redfish

        return Redfish(Https(name, host, port, account, settings), settings)

    def fingerprints(self, names: Iterable[str]) -> dict[str, str]:
        """Those of the certificates that the Redfish BMCs show. It needs no password."""
        from smedic.remote.bmc.https import fingerprint

        def look(name: str) -> str | None:
            try:
                return fingerprint(*self._address(name), self.settings.timeout)
            except BmcError:
                return None

        names = [name for name in names if self.settings.of(name).protocol == "redfish"]
        return {name: found for name, found in self._for_each(names, look).items() if found}

    def _for_each(self, names: Sequence[str], call: Callable[[str], T]) -> dict[str, T]:
        if not names:
            return {}
        with pool_of(min(self._fanout, len(names))) as pool:
            return dict(zip(names, pool.map(call, names), strict=True))

    def _address(self, name: str) -> tuple[str, int | None]:
        address = filled(self.settings.of(name).address or "", name)
        if not (parts := re.fullmatch(ADDRESS, address)) or int(parts[2] or 0) > 65535:
            raise BmcError(f"bmc.address gives '{address}' for it, which is no address")
        return parts[1].strip("[]"), int(parts[2]) if parts[2] else None
