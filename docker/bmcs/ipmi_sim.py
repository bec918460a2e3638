"""Runs OpenIPMI's `ipmi_sim` with a node's identity, sensors and log."""

import shutil
import struct
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID

from bmcs import events, wiring
from bmcs.board import FANS, PASSWORD, SUPPLIES, USER

ADDRESS = ("127.0.0.1", 1623)
FOLDER = Path("/run/ipmi_sim")
STORED = FOLDER / "ipmi_sim/bmc"
NO_EVENTS = " ".join(["0" * 15] * 4)


@dataclass(frozen=True)
class Sensor:
    number: int
    kind: int
    event_type: int
    record: list[str]
    value: int
    """The raw reading, or a bit for each state."""
    limits: str | None

    @property
    def file(self) -> Path:
        return FOLDER / f"sensor-{self.number}"

    def commands(self) -> list[str]:
        """OpenIPMI 2.0.37 gives no reading for a sensor that it has not polled. The last command polls it at once."""
        sensor = f"0x20 0 {self.number}"
        commands = [f'sensor_add {sensor} {self.kind} {self.event_type} poll 3600000 file "{self.file}"']
        if self.limits:
            commands.append(f"sensor_set_threshold {sensor} readable {self.limits}")
        return [*commands, f"sensor_set_event_support {sensor} enable scanning per-state {NO_EVENTS}"]


class Simulator:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._shown: object = None

    def show(self, node: str, state: wiring.State) -> None:
        """Start anew if it shows anything else. Power is not a part of that: `bmcs.chassis` is asked each time."""
        wanted = (node, state["psu_works"], state["leak"], state["bmc_events"])
        if wanted == self._shown:
            return
        if self._process:
            self._process.kill()
            self._process.wait()
        _write_files(node, state)
        command = ["ipmi_sim", "-c", "lan.conf", "-f", "bmc.emu", "-s", str(FOLDER), "-n"]
        self._process = subprocess.Popen(command, cwd=FOLDER, stdin=subprocess.DEVNULL)
        while f":{ADDRESS[1]:04X} " not in Path("/proc/net/udp").read_text():
            if self._process.poll() is not None:
                sys.exit(f"ipmi_sim exited with {self._process.returncode}")
            time.sleep(0.01)
        self._shown = wanted


def _write_files(node: str, state: wiring.State) -> None:
    uuid, serial = wiring.identity(node)
    sensors = _sensors(state)
    files = {
        FOLDER / "lan.conf": [
            'name "bmc"',
            "set_working_mc 0x20",
            "startlan 1",
            f"addr {ADDRESS[0]} {ADDRESS[1]}",
            "priv_limit admin",
            "allowed_auths_admin md5",
            # In the byte order of SMBIOS.
            f"guid {UUID(uuid).bytes_le.hex()}",
            "endlan",
            f'chassis_control "{sys.executable} -S -m bmcs.chassis {node}"',
            f'user 2 true "{USER}" "{PASSWORD}" admin 10 md5',
        ],
        FOLDER / "bmc.emu": [
            "mc_setbmc 0x20",
            "mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02 persist_sdr",
            "sel_enable 0x20 1000 0x0a",
            f'mc_add_fru_data 0x20 0 128 file 0 "{FOLDER}/fru.bin"',
            *(command for sensor in sensors for command in sensor.commands()),
            "mc_enable 0x20",
        ],
        FOLDER / "sensors": [line for sensor in sensors for line in sensor.record],
        **{sensor.file: [str(sensor.value)] for sensor in sensors},
        STORED / "sel.20": _stored_log(state),
    }
    shutil.rmtree(FOLDER, ignore_errors=True)
    STORED.mkdir(parents=True)
    for path, lines in files.items():
        path.write_text("".join(f"{line}\n" for line in lines))
    (FOLDER / "fru.bin").write_bytes(_inventory(serial))
    subprocess.run(["sdrcomp", "-o", STORED / "sdr.20.main", FOLDER / "sensors"], check=True)


def _stored_log(state: wiring.State) -> list[str]:
    """As `ipmi_sim` saves it, newest first. Its command `sel_add` would date every entry itself."""
    log = events.log(state)
    lines = [f"last_add_time:i:{int(log[-1][1])}"]
    for number, (kind, at) in enumerate(log, 1):
        entry = struct.pack("<HBIHB6B", number, 0x02, int(at), 0x20, 0x04, *kind.ipmi, 0xFF, 0xFF)
        lines.append(f"{number}:d:" + "".join(f"\\{byte:02x}" for byte in entry))
    return lines[::-1]


def _inventory(serial: str) -> bytes:
    """FRU data with a product area: maker, name, part, version, serial, asset tag and file."""
    texts = ["NVIDIA", "DGXH100", "", "", serial, "", ""]
    fields = b"".join(bytes([0xC0 | len(text)]) + text.encode() for text in texts)
    header, product = bytes([1, 0, 0, 0, 1, 0, 0]), (bytes([1, 8, 0]) + fields + b"\xc1").ljust(63, b"\0")
    return b"".join(area + bytes([-sum(area) % 256]) for area in (header, product)).ljust(128, b"\0")


def _sensors(state: wiring.State) -> list[Sensor]:
    """Each name has a small letter, because ipmitool cannot read the form in which sdrcomp packs the others."""
    present, failed, fine, critical = 0, 1, 0, 2
    inlet = _analog("Inlet Temp", 0x01, 0x01, 55, "degrees_C", 1, 24, "011000 0 42 38 0 0 0")
    fans = [_analog(f"Fan{n}", 0x04, 0x10 + n, 29, "RPM", 100, 66, "000010 0 0 0 0 10 0") for n in range(FANS)]
    supplies = []
    for n in range(SUPPLIES):
        bits = [present, failed] if n == events.FAILING_SUPPLY and not state["psu_works"] else [present]
        supplies.append(_discrete(f"PSU{n} Status", 0x08, 0x20 + n, 10, 0x6F, bits))
    return [
        inlet,
        *fans,
        *supplies,
        _discrete("Dimm A1", 0x0C, 0x30, 32, 0x6F, []),
        _discrete("Leak Detector", 0x0A, 0x31, 30, 0x07, [critical if state["leak"] else fine]),
    ]


def _record(form: int, name: str, kind: int, number: int, entity: int, event_type: int, more: list[str]) -> list[str]:
    return [
        f"sdr type {form}",
        "sensor_owner_id 0x20",
        "sensor_owner_lun 0",
        "channel_number 0",
        f"sensor_number {number}",
        f"entity_id {entity}",
        f"entity_instance {number % 16}",
        f"sensor_type {kind}",
        f"event_reading_type_code {event_type}",
        *more,
        f'id_string "{name}"',
        "endsdr",
    ]


def _analog(name: str, kind: int, number: int, entity: int, unit: str, factor: int, raw: int, limits: str) -> Sensor:
    more = ["sensor_threshold_access readable", "analog_data_format unsigned", f"base_unit {unit}", f"m {factor}"]
    return Sensor(number, kind, 0x01, _record(1, name, kind, number, entity, 0x01, more), raw, limits)


def _discrete(name: str, kind: int, number: int, entity: int, event_type: int, bits: list[int]) -> Sensor:
    record = _record(2, name, kind, number, entity, event_type, [])
    return Sensor(number, kind, event_type, record, sum(1 << bit for bit in bits), None)
