"""The `bmc` section: how each node's BMC is reached."""

import re
import shlex
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from smedic.settings.values import AnyCase, Deadline, Duration, File, Hosts, Section, Shell

ADDRESS = r"(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])(?::([1-9]\d{0,4}))?"


def _address(text: str) -> str:
    parts = re.fullmatch(ADDRESS, text.replace("{node}", "n").replace("{number}", "1"))
    if not parts or int(parts[2] or 0) > 65535:
        raise ValueError("expected HOST or HOST:PORT, which may have {node} and {number} in it")
    return text


def _fingerprint(text: str) -> str:
    digits = text.lower().rpartition("=")[2].replace(":", "")
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise ValueError("expected a SHA-256 fingerprint, as `smedic doctor` prints it")
    return digits


ShellLine = Annotated[str, Field(min_length=1), Shell]


class BmcAccess(Section):
    protocol: Annotated[Literal["redfish", "ipmi", "command", "none"], AnyCase] = Field(
        default="none", description="`redfish`, `ipmi`, `command` or `none`."
    )
    address: Annotated[str, AfterValidator(_address)] | None = Field(
        default=None, description="`HOST` or `HOST:PORT`. `{node}` is the node's name, and `{number}` its last number."
    )
    user: str | None = Field(default=None, pattern=r"^[^\s:]+$", description="The login at the BMC.")
    password_file: File | None = Field(default=None, description="A file of mode 600. Its path may have `{node}`.")
    password_command: ShellLine | None = Field(default=None, description="Or a shell command that prints the password.")
    ca_file: File | None = Field(default=None, description="Redfish: the CA for BMCs that have no fingerprint here.")
    system: str | None = Field(default=None, description="Redfish: the host's id, if several systems can be reset.")
    cipher_suite: int | None = Field(default=None, ge=1, le=19, description="IPMI: for `ipmitool -C`, often 17 or 3.")
    status_command: ShellLine | None = Field(default=None, description="A shell command that prints `on` or `off`.")
    off_command: ShellLine | None = Field(default=None, description="One that cuts the power.")
    on_command: ShellLine | None = Field(default=None, description="One that turns it on.")
    no_identity: bool = Field(default=False, description="Let these commands cut power with no proof of whose it is.")

    @property
    def has_sensors(self) -> bool:
        return self.protocol in ("redfish", "ipmi")

    @property
    def mistake(self) -> str | None:
        keys = ("status_command", "off_command", "on_command") if self.protocol == "command" else ()
        if lacking := [key for key in (("address", "user") if self.has_sensors else keys) if not getattr(self, key)]:
            return f"the protocol {self.protocol} needs `{'` and `'.join(lacking)}`"
        if self.has_sensors and bool(self.password_file) == bool(self.password_command):
            return f"the protocol {self.protocol} needs one of `password_file` and `password_command`"
        return None


class BmcException(BmcAccess):
    nodes: Hosts = Field(min_length=1, description="A host list.")


class BmcSettings(BmcAccess):
    fingerprints: dict[str, Annotated[str, AfterValidator(_fingerprint)]] = Field(
        default={}, description="Redfish: by node, the SHA-256 of its BMC's certificate."
    )
    interval: Duration = Field(default=1800, description="How often sweeps ask the BMC of a healthy node.")
    timeout: Deadline = Field(default=20, description="Deadline of one request or command.")
    power_timeout: Deadline = Field(default=60, description="How long the power may take to go off, or to come on.")
    off_time: Duration = Field(default=5, le=600, description="How long a cycle leaves the power off.")
    dead_after: Duration = Field(
        default=900,
        description="How long a node must be silent before `remediate` plans a power cycle. It may be booting.",
    )
    most_silent: int = Field(
        default=2, ge=1, description="If more nodes or BMCs than this go silent together, no playbook cuts their power."
    )
    exceptions: tuple[BmcException, ...] = Field(
        default=(), description="Other values for some nodes. A node uses the first entry that has it."
    )

    @property
    def is_set(self) -> bool:
        return any(one.protocol != "none" for one in (self, *self.exceptions))

    def with_exception(self, exception: BmcException) -> "BmcSettings":
        changes = {key: getattr(exception, key) for key in exception.model_fields_set - {"nodes"}}
        if changes.keys() & {"password_file", "password_command"}:
            changes = {"password_file": None, "password_command": None} | changes
        return self.model_copy(update=changes)

    def of(self, name: str) -> "BmcSettings":
        """The values for one node."""
        return next((self.with_exception(one) for one in self.exceptions if name in one.nodes), self)


def filled(template: str, name: str, *, for_shell: bool = False) -> str:
    """Put the node's name and its last number into the template. Other braces stay as they are."""
    if numbers := re.findall(r"\d+", name):
        template = template.replace("{number}", numbers[-1].lstrip("0") or "0")
    return template.replace("{node}", shlex.quote(name) if for_shell else name)
