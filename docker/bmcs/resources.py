"""The Redfish tree of a board: a DGX H100's layout, with the leak detector of a liquid-cooled tray."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from uuid import UUID, uuid5

from bmcs.board import FANS, SUPPLIES, Board, Event

Resource = dict[str, Any]
ROOT = "/redfish/v1"
HOST, BASEBOARD = f"{ROOT}/Systems/DGX", f"{ROOT}/Systems/HGX_Baseboard_0"
CHASSIS, BASEBOARD_CHASSIS = f"{ROOT}/Chassis/DGX", f"{ROOT}/Chassis/HGX_BMC_0"
MANAGER, BASEBOARD_MANAGER = f"{ROOT}/Managers/BMC", f"{ROOT}/Managers/HGX_BMC_0"
RESET = f"{HOST}/Actions/ComputerSystem.Reset"
RESET_TYPES = {"ForceOff": "off", "ForceRestart": "reset", "GracefulShutdown": "shutdown", "On": "on"}
LOG = f"{MANAGER}/LogServices/SEL"
PAGE_SIZE = 10
INLET_CAUTION, INLET_CRITICAL, FAN_CRITICAL = 38, 42, 1000


@dataclass(frozen=True)
class Reading:
    name: str
    value: int | None
    status: Resource


def tree(board: Board, skip: int = 0) -> dict[str, Resource]:
    """Every resource by its path. The log's page begins after `skip` entries."""
    resources = [
        *_service(board),
        *_systems(board),
        *_log(MANAGER, "SEL", board.events, skip),
        *_log(BASEBOARD, "EventLog", [], skip),
        *_chassis(board),
        *_old_model(board),
        *_new_model(board),
        *_leak_detection(board),
    ]
    return {resource["@odata.id"]: resource for resource in resources}


def _link(path: str) -> Resource:
    return {"@odata.id": path}


def _links(path: str, *children: str) -> Resource:
    return {child: _link(f"{path}/{child}") for child in children}


def _resource(path: str, schema: str, /, **properties: Any) -> Resource:
    name = path.rpartition("/")[2]
    return {
        **_link(path),
        "@odata.type": f"#{schema}.{schema.partition('.')[0]}",
        "Id": name,
        "Name": name,
    } | properties


def _collection(path: str, schema: str, members: list[str]) -> Resource:
    return {
        **_link(path),
        "@odata.type": f"#{schema}Collection.{schema}Collection",
        "Name": f"{schema} Collection",
        "Members": [_link(member) for member in members],
        "Members@odata.count": len(members),
    }


def _with_collection(path: str, schema: str, members: dict[str, Resource]) -> list[Resource]:
    resources = [_resource(f"{path}/{name}", schema, **properties) for name, properties in members.items()]
    return [_collection(path, schema.partition(".")[0], [each["@odata.id"] for each in resources]), *resources]


def _status(*, failed: bool = False, warns: bool = False) -> Resource:
    health = "Warning" if warns else "OK"
    return {"State": "Enabled", "Health": "Critical" if failed else health}


def _other_uuid(board: Board, part: str) -> str:
    """Only the host's system has the UUID that the node reports."""
    return str(uuid5(UUID(int=0), f"{board.uuid} {part}"))


def _service(board: Board) -> list[Resource]:
    root = {
        "Id": "RootService",
        "Name": "Root Service",
        "RedfishVersion": "1.15.1",
        "UUID": _other_uuid(board, "service"),
        "Links": {},
        **_links(ROOT, "Systems", "Chassis", "Managers"),
    }
    managers = {
        "BMC": {"ManagerType": "BMC", "Status": _status(), **_links(MANAGER, "LogServices")},
        "HGX_BMC_0": {"ManagerType": "BMC", "Status": _status()},
    }
    return [
        _resource(ROOT, "ServiceRoot.v1_13_0", **root),
        *_with_collection(f"{ROOT}/Managers", "Manager.v1_14_0", managers),
    ]


def _systems(board: Board) -> list[Resource]:
    """The baseboard comes first, as on some trays, and says `On` whatever the host does."""
    baseboard = {
        "SystemType": "Physical",
        "Manufacturer": "NVIDIA",
        "UUID": _other_uuid(board, "baseboard"),
        "PowerState": "On",
        "Status": _status(),
        "Links": {"Chassis": [_link(BASEBOARD_CHASSIS)], "ManagedBy": [_link(BASEBOARD_MANAGER)]},
        **_links(BASEBOARD, "LogServices"),
    }
    host = {
        "SystemType": "Physical",
        "Manufacturer": "NVIDIA",
        "Model": "DGXH100",
        "HostName": None,
        "UUID": board.uuid,
        "SerialNumber": board.serial,
        "PowerState": board.power,
        "Status": _status(),
        "Links": {"Chassis": [_link(CHASSIS)], "ManagedBy": [_link(MANAGER)]},
        "Actions": {"#ComputerSystem.Reset": {"target": RESET, "@Redfish.ActionInfo": f"{HOST}/ResetActionInfo"}},
    }
    reset_type = {"Name": "ResetType", "DataType": "String", "Required": True, "AllowableValues": list(RESET_TYPES)}
    return [
        *_with_collection(f"{ROOT}/Systems", "ComputerSystem.v1_17_0", {"HGX_Baseboard_0": baseboard, "DGX": host}),
        _resource(f"{HOST}/ResetActionInfo", "ActionInfo.v1_1_2", Parameters=[reset_type]),
    ]


def _log(owner: str, name: str, events: list[Event], skip: int) -> list[Resource]:
    """Oldest first."""
    path = f"{owner}/LogServices/{name}/Entries"
    entries = [_entry(f"{path}/{number}", event) for number, event in enumerate(events, 1)]
    page = _collection(path, "LogEntry", [])
    page |= {"Members": entries[skip : skip + PAGE_SIZE], "Members@odata.count": len(entries)}
    if skip + PAGE_SIZE < len(entries):
        page["Members@odata.nextLink"] = f"{path}?$skip={skip + PAGE_SIZE}"
    service = {
        "LogEntryType": "SEL" if name == "SEL" else "Event",
        "OverWritePolicy": "WrapsWhenFull",
        "ServiceEnabled": True,
        "Entries": _link(path),
    }
    return [*_with_collection(f"{owner}/LogServices", "LogService.v1_2_0", {name: service}), page, *entries]


def _entry(path: str, event: Event) -> Resource:
    return _resource(
        path,
        "LogEntry.v1_9_0",
        EntryType="SEL",
        Created=datetime.fromtimestamp(event.at, UTC).isoformat(timespec="seconds"),
        Severity=event.severity if event.asserted else "OK",
        EntryCode="Assert" if event.asserted else "Deassert",
        SensorType=event.sensor_type,
        Message=event.message,
    )


def _chassis(board: Board) -> list[Resource]:
    host = {
        "ChassisType": "RackMount",
        "SerialNumber": f"C{board.serial[::-1]}",
        "PowerState": board.power,
        "Status": _status(),
        "Links": {"ComputerSystems": [_link(HOST)], "ManagedBy": [_link(MANAGER)]},
        **_links(CHASSIS, "Power", "Thermal", "PowerSubsystem", "ThermalSubsystem", "Sensors"),
    }
    baseboard = {"ChassisType": "Component", "Status": _status(), "Links": {"ComputerSystems": [_link(BASEBOARD)]}}
    return _with_collection(f"{ROOT}/Chassis", "Chassis.v1_21_0", {"HGX_BMC_0": baseboard, "DGX": host})


def _supplies(board: Board) -> dict[str, Resource]:
    return {f"PSU{n}": {"Status": _status(failed=n in board.failed_supplies)} for n in range(SUPPLIES)}


def _redundancy(board: Board) -> Resource:
    """Four of the six supplies carry the load."""
    failed = len(board.failed_supplies)
    return {"Status": _status(failed=failed > 2, warns=failed > 0)}


def _fans(board: Board) -> list[Reading]:
    if board.power == "Off":
        return [Reading(f"FAN{n}", None, {"State": "StandbyOffline"}) for n in range(FANS)]
    return [
        Reading(f"FAN{n}", 0 if n in board.failed_fans else 6600, _status(failed=n in board.failed_fans))
        for n in range(FANS)
    ]


def _temperatures(board: Board) -> list[Reading]:
    """Healthy machines have sensors that are absent too."""
    inlet = board.inlet_celsius
    return [
        Reading("TEMP_INLET", inlet, _status(failed=inlet >= INLET_CRITICAL, warns=inlet >= INLET_CAUTION)),
        Reading("TEMP_RISER", None, {"State": "Absent", "Health": None}),
    ]


def _array(path: str, name: str, members: list[Resource]) -> Resource:
    return {name: [{**_link(f"{path}#/{name}/{n}"), "MemberId": str(n), **each} for n, each in enumerate(members)]}


def _old_model(board: Board) -> list[Resource]:
    power, thermal = f"{CHASSIS}/Power", f"{CHASSIS}/Thermal"
    supplies = [{"Name": name, **supply} for name, supply in _supplies(board).items()]
    redundancy = {"Name": "PSU Redundancy", "Mode": "N+m", "MinNumNeeded": 4, **_redundancy(board)}
    fan_limits = {"ReadingUnits": "RPM", "LowerThresholdCritical": FAN_CRITICAL}
    fans = [{"Name": fan.name, "Reading": fan.value, "Status": fan.status, **fan_limits} for fan in _fans(board)]
    heat_limits = {"UpperThresholdNonCritical": INLET_CAUTION, "UpperThresholdCritical": INLET_CRITICAL}
    temperatures = [
        {"Name": each.name, "ReadingCelsius": each.value, "Status": each.status, **heat_limits}
        for each in _temperatures(board)
    ]
    return [
        _resource(power, "Power.v1_7_1")
        | _array(power, "PowerSupplies", supplies)
        | _array(power, "Redundancy", [redundancy]),
        _resource(thermal, "Thermal.v1_7_1")
        | _array(thermal, "Fans", fans)
        | _array(thermal, "Temperatures", temperatures),
    ]


def _sensors(readings: list[Reading], kind: str, units: str, **limits: int) -> dict[str, Resource]:
    thresholds = {name: {"Reading": limit} for name, limit in limits.items()}
    common = {"ReadingType": kind, "ReadingUnits": units, "Thresholds": thresholds}
    return {each.name: {"Reading": each.value, "Status": each.status, **common} for each in readings}


def _new_model(board: Board) -> list[Resource]:
    power, thermal = f"{CHASSIS}/PowerSubsystem", f"{CHASSIS}/ThermalSubsystem"
    redundancy = {
        "RedundancyType": "NPlusM",
        "MinNeededInGroup": 4,
        "RedundancyGroup": [_link(f"{power}/PowerSupplies/{name}") for name in _supplies(board)],
        **_redundancy(board),
    }
    fans = {
        fan.name: {
            "Status": fan.status,
            "SpeedPercent": {"SpeedRPM": fan.value, "DataSourceUri": f"{CHASSIS}/Sensors/{fan.name}"},
        }
        for fan in _fans(board)
    }
    sensors = _sensors(_fans(board), "Rotational", "RPM", LowerCritical=FAN_CRITICAL) | _sensors(
        _temperatures(board), "Temperature", "Cel", UpperCaution=INLET_CAUTION, UpperCritical=INLET_CRITICAL
    )
    return [
        _resource(power, "PowerSubsystem.v1_1_0", PowerSupplyRedundancy=[redundancy], **_links(power, "PowerSupplies")),
        *_with_collection(f"{power}/PowerSupplies", "PowerSupply.v1_5_0", _supplies(board)),
        _resource(thermal, "ThermalSubsystem.v1_3_0", **_links(thermal, "Fans", "LeakDetection")),
        *_with_collection(f"{thermal}/Fans", "Fan.v1_3_0", fans),
        *_with_collection(f"{CHASSIS}/Sensors", "Sensor.v1_7_0", sensors),
    ]


def _leak_detection(board: Board) -> list[Resource]:
    path = f"{CHASSIS}/ThermalSubsystem/LeakDetection"
    detector = {
        "LeakDetectorType": "Moisture",
        "DetectorState": "Critical" if board.leak else "OK",
        "Status": _status(failed=board.leak),
    }
    return [
        _resource(path, "LeakDetection.v1_0_0", Status=_status(failed=board.leak), **_links(path, "LeakDetectors")),
        *_with_collection(f"{path}/LeakDetectors", "LeakDetector.v1_1_0", {"ColdPlate_0": detector}),
    ]
