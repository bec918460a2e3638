"""What tells one machine from another, as the node and as its BMC report it."""

import re
from dataclasses import dataclass

from smedic.model.probes import Output, probe

_READ = """
read -r uuid </sys/class/dmi/id/product_uuid && echo "uuid $uuid"
read -r serial </sys/class/dmi/id/product_serial && echo "serial $serial"
"""
_PLACEHOLDERS = (
    r"(.)\1*|0?123456789.*|03000200040005000006000700080009|n/?a|none|null|unknown|empty"
    r"|(?:not|to be|default|system|chassis|product) .*"
)


@dataclass(frozen=True)
class Identity:
    uuid: str | None = None
    """32 hexadecimal digits."""
    serials: tuple[str, ...] = ()
    """A BMC can have several: Dell's service tag is not its `SerialNumber`."""

    @classmethod
    def of(cls, uuid: str, *serials: str) -> "Identity":
        """Leave out what is empty, or what a maker has left at its default."""
        digits = re.sub(r"[\s-]", "", uuid.lower())
        is_uuid = re.fullmatch(r"[0-9a-f]{32}", digits) and _is_real(digits)
        return cls(digits if is_uuid else None, tuple(one.strip().upper() for one in serials if _is_real(one.strip())))

    def __bool__(self) -> bool:
        return bool(self.uuid or self.serials)

    def __str__(self) -> str:
        uuid = self.uuid and "-".join(self.uuid[a:b] for a, b in ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32)))
        words = [f"UUID {uuid}"] if uuid else []
        return ", ".join([*words, *(f"serial {one}" for one in self.serials)]) or "no UUID or serial"

    def matches(self, other: "Identity") -> bool | None:
        """Whether a UUID or a serial is the same. None if the two have nothing to compare."""
        same = []
        if self.uuid and other.uuid:
            same.append(bytes.fromhex(other.uuid) in _byte_orders(bytes.fromhex(self.uuid)))
        if self.serials and other.serials:
            same.append(not set(self.serials).isdisjoint(other.serials))
        return any(same) if same else None


def _is_real(text: str) -> bool:
    return bool(text) and len(text) <= 64 and not re.fullmatch(_PLACEHOLDERS, text, re.IGNORECASE)


def _byte_orders(uuid: bytes) -> set[bytes]:
    """BMCs give a UUID as it is written, as SMBIOS stores it, or backwards."""
    smbios = uuid[3::-1] + uuid[5:3:-1] + uuid[7:5:-1] + uuid[8:]
    return {uuid, smbios, uuid[::-1]}


@probe("identity query", _READ, open_ended=True)
def parse(output: Output) -> Identity:
    found = dict(re.findall(r"^(uuid|serial) (.*)", output.stdout, re.MULTILINE))
    return Identity.of(found.get("uuid", ""), found.get("serial", ""))
