"""Redfish: where vendors keep the host, its sensors and its hardware log."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from smedic.parsers.bmc import BmcEvent, Part, Sensor, redfish
from smedic.parsers.bmc.redfish import Resource, list_at, text_at, value_at
from smedic.parsers.identity import Identity
from smedic.remote.bmc import LONG_READ, MOST_EVENTS, Bmc, BmcError, PowerState
from smedic.remote.bmc.https import Https, NotThere
from smedic.settings.bmc import BmcSettings

ROOT = "/redfish/v1/"
ID = "@odata.id"
MOST_PAGES = 200
_ROOT_LINKS = {"Systems": {ID: f"{ROOT}Systems"}, "Chassis": {ID: f"{ROOT}Chassis"}}
"""The standard fixes these paths. The real root needs no login, so it would prove nothing about a password."""
_RESET = ("Actions", "#ComputerSystem.Reset", "target")
_STATES = {"On": PowerState.ON, "Paused": PowerState.ON, "Off": PowerState.OFF}
_SYSTEM_LOGS: tuple[str, ...] = ("sel", "eventlog", "iml", "log1", "platformlog", "standardlog")
_MANAGER_LOGS = ("sel",)
"""A manager's other logs are about logins and settings."""
_TRAY = "Chassis_0"
"""NVIDIA's trays keep fans and leak detectors there, whichever chassis the host links to."""


class Redfish(Bmc):
    def __init__(self, https: Https, settings: BmcSettings) -> None:
        self.https, self.settings = https, settings
        self._end = float("inf")

    def close(self) -> None:
        self.https.session.close()

    def power(self) -> PowerState:
        state = text_at(self.https.get(text_at(self._host, ID)), "PowerState")
        if not state:
            raise BmcError("the BMC reports no power state")
        return _STATES.get(state, PowerState.CHANGING)

    def turn(self, state: PowerState) -> None:
        if not (target := text_at(self._host, *_RESET)):
            raise BmcError("the BMC offers no way to switch this system")
        self.https.post(target, {"ResetType": "On" if state is PowerState.ON else "ForceOff"})

    def identity(self) -> Identity:
        host = self._host
        # Only Dell's SKU is a serial. That of other makers is the same on every machine of a model.
        tag = text_at(host, "SKU") if text_at(host, "Manufacturer").startswith("Dell") else ""
        return Identity.of(text_at(host, "UUID"), text_at(host, "SerialNumber"), tag)

    def sensors(self) -> tuple[Sensor, ...]:
        self._begin_long_read()
        return tuple(sensor for chassis in self._chassis() for sensor in self._sensors_of(chassis))

    def events(self) -> tuple[BmcEvent, ...]:
        self._begin_long_read()
        owners = [(system, _SYSTEM_LOGS) for system in self._systems if system is self._host or not _can_reset(system)]
        owners += [(self._linked(link), _MANAGER_LOGS) for link in list_at(self._host, "Links", "ManagedBy")]
        events: list[BmcEvent] = []
        for owner, names in owners:
            for link in self._members(owner, "LogServices"):
                if _last_part(link).lower() in names:
                    entries = self._items(self._linked(link), "Entries")
                    events += redfish.read_events(entries)[-MOST_EVENTS:]
        return tuple(events)

    @cached_property
    def _systems(self) -> list[Resource]:
        self.https.greet(ROOT)
        return [self._linked(link) | link for link in self._members(_ROOT_LINKS, "Systems")]

    @cached_property
    def _host(self) -> Resource:
        """A DGX has two systems, and only the host can be reset."""
        if wanted := self.settings.system:
            found = [system for system in self._systems if _last_part(system) == wanted]
        else:
            found = list(filter(_can_reset, self._systems)) or self._systems
        if len(found) != 1:
            names = ", ".join(map(_last_part, self._systems)) or "none"
            raise BmcError(f"set bmc.system to the node's among the BMC's systems, which are: {names}")
        return found[0]

    def _chassis(self) -> list[Resource]:
        links, listed = list_at(self._host, "Links", "Chassis"), self._members(_ROOT_LINKS, "Chassis")
        links += [link for link in listed if _last_part(link) == _TRAY or len(listed) == 1]
        return [self._linked(link) for link in {_last_part(link): link for link in links}.values()]

    def _sensors_of(self, chassis: Resource) -> Iterator[Sensor]:
        """The older model gives all in two requests. The newer one takes a request for each item."""
        power = list(redfish.read_sensors(self._linked(chassis, "Power")))
        thermal = list(redfish.read_sensors(self._linked(chassis, "Thermal")))
        yield from (*power, *thermal)
        cooling = self._linked(chassis, "ThermalSubsystem")
        newer = self._items(self._linked(cooling, "LeakDetection"), "LeakDetectors")
        if not any(sensor.part is Part.SUPPLY for sensor in power):
            supplies = self._linked(chassis, "PowerSubsystem")
            newer += [supplies, *self._items(supplies, "PowerSupplies")]
        if not thermal:
            newer += [cooling, *self._items(cooling, "Fans"), *self._items(chassis, "Sensors")]
        for resource in newer:
            yield from redfish.read_sensors(resource)

    def _begin_long_read(self) -> None:
        self._end = time.monotonic() + LONG_READ * self.settings.timeout

    def _linked(self, resource: Resource, *keys: str) -> Resource:
        """What the link under these keys leads to. Empty if there is no link, or nothing behind it."""
        if time.monotonic() > self._end:
            raise BmcError(f"the BMC took more than {LONG_READ} times bmc.timeout to list its sensors or its log")
        if path := text_at(resource, *keys, ID):
            with suppress(NotThere):
                return self.https.get(path)
        return {}

    def _members(self, resource: Resource, key: str) -> list[Resource]:
        """Those of the collection under the key, from all of its pages."""
        page, members = self._linked(resource, key), list[Resource]()
        for _ in range(MOST_PAGES):
            members += list_at(page, "Members")
            if not (following := value_at(page, "Members@odata.nextLink")) or not list_at(page, "Members"):
                return members
            page = self._linked({ID: following})
        raise BmcError(f"the BMC's list of {key} has more than {MOST_PAGES} pages")

    def _items(self, resource: Resource, key: str) -> list[Resource]:
        """The members, with those that are only links fetched."""
        return [self._linked(one) if one.keys() == {ID} else one for one in self._members(resource, key)]


def _can_reset(system: Resource) -> bool:
    return bool(text_at(system, *_RESET))


def _last_part(link: Resource) -> str:
    return text_at(link, ID).rstrip("/").rpartition("/")[2]
