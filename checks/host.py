"""Each path has its own command, so a mount that hangs delays the sweep by one deadline and hides no other result.
Free space is what a user who is not root can still have. A read-only file system is never full.

The root of an automounter's map, such as `/home`, is a mount of the type `autofs`. Any other automounted path gets
mounted by the check, which judges that mount, unless the path's `type` is set to `autofs`.

A node must keep [the memory that it had](cases.md#what-a-node-is-expected-to-have), less the 1% or 2 GiB that a new
kernel may take. Until it has been seen healthy, it needs 95% of Slurm's `RealMemory`. A `CLOUD` node needs 90%, as it
does for Slurm, because clouds give the size at which an instance is sold.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `not-mounted` | fail | fix | One of `mounts` is not mounted. |
| `mount-broken` | fail | fix | It does not answer in time, or gives an error such as a stale handle. |
| `mount-differs` | fail | fix | It has another type, source or options. |
| `disk-full` | fail | fix | A path in `space` has too little room. |
| `no-inodes` | fail | fix | It has too few inodes left. |
| `service-down` | fail | fix | One of `services` is not active. |
| `memory` | fail | reboot | There is less memory than `memory`, than before, or than Slurm has. |
| `cpus` | fail | reboot | There are fewer CPUs than Slurm has, or other numbers than are set. |
| `not-mounted` | warn | | An `optional` mount is not mounted. |
| `mount-broken` | warn | | It does not answer. |
| `mount-differs` | warn | | It is mounted in another way. |
| `no-path` | unknown | | A path in `space` cannot be read, or the login may not enter a mount. |
| `service-unknown` | unknown | | A service is still starting, or systemd does not answer. |
"""

import shlex
from collections.abc import Iterator, Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from smedic.api import (
    Amount,
    Baseline,
    CheckSettings,
    FileSystem,
    Finding,
    Names,
    Node,
    OneOrMore,
    Output,
    Pattern,
    Remedy,
    Replies,
    Resources,
    Section,
    Size,
    Unavailable,
    Unreadable,
    Usage,
    amount,
    check,
    count,
    fail,
    matches,
    passed,
    shorthand,
    size,
    unknown,
    warn,
)

MEMORY, CPUS = "MiB of memory", "CPUs"
_NO_SUCH_FOLDER = ("No such file or directory", "Not a directory")


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("expected a path that starts with /")
    return path.rstrip("/") or "/"


Path = Annotated[str, AfterValidator(_absolute)]


class Mount(Section):
    path: Path = Field(description="The mount point.")
    type: Pattern | None = Field(default=None, description="A pattern: `nfs*`.")
    source: Pattern | None = Field(default=None, description="A pattern for the device or the server's export.")
    options: Pattern | None = Field(default=None, description="A pattern for the list of options: `*vers=4*`.")
    writable: bool | None = Field(default=None, description="Whether it must be `rw`, or `ro`.")
    optional: bool = Field(default=False, description="Only warn.")


class Space(Section):
    path: Path = Field(description="Any folder on the file system.")
    free: Size | None = Field(default=None, description="At least: `10G`, `5%`.")
    used: Size | None = Field(default=None, description="At most.")
    free_inodes: Amount | None = Field(default=None, description="At least: `1000`, `5%`.")
    used_inodes: Amount | None = Field(default=None, description="At most.")
    if_mounted: bool = Field(default=False, description="Pass where the path is absent, or is no mount point.")


class HostSettings(CheckSettings):
    mounts: Annotated[tuple[Mount, ...], shorthand("path")] = Field(
        default=(), description="What must be mounted. An entry can be just the path."
    )
    space: Annotated[tuple[Space, ...], OneOrMore] = Field(
        default=tuple(Space(path=path, free="100M", free_inodes="1000") for path in ("/", "/tmp")),
        description="Where there must be room.",
    )
    services: Names = Field(default=(), description="systemd units that must be active.")
    memory: Size | None = Field(default=None, description="The least memory, as a size or a share of `RealMemory`.")
    cpus: int | None = Field(default=None, ge=1, description="Exactly how many CPUs, in place of Slurm's record.")
    cores: int | None = Field(default=None, ge=1, description="Exactly how many cores.")
    sockets: int | None = Field(default=None, ge=1, description="Exactly how many sockets.")

    def commands(self) -> Mapping[str, str]:
        paths = [mount.path for mount in self.mounts] + [space.path for space in self.space]
        commands = {path: FileSystem.command(path) for path in paths}
        if self.services:
            commands["systemctl"] = f"systemctl is-active -- {shlex.join(self.services)}"
        return commands


@check("host")
def host(
    resources: Resources | None,
    replies: Replies | None,
    node: Node | None,
    had: Baseline | None,
    settings: HostSettings,
) -> Iterator[Finding | Baseline]:
    """Mounts, disk space and services are as the settings say, and memory and CPUs match Slurm's record."""
    replies = replies or Replies()
    systems = {path: _file_system(reply) for path, reply in replies.items() if path.startswith("/")}
    broken = set()
    for mount in settings.mounts:
        for finding in _mount(mount, systems[mount.path]):
            if finding.code != "mount-differs":
                broken.add(mount.path)
            yield warn(finding.code, finding.message) if mount.optional and finding.remedy else finding
    for space in settings.space:
        if space.path not in broken:
            yield from _space(space, systems[space.path])
    if settings.services:
        yield from _services(settings.services, replies["systemctl"])
    if resources:
        if resources.memory:
            yield Baseline({MEMORY: resources.memory >> 20, CPUS: len(resources.socket_of)})
            yield from _memory(resources.memory, node, had, settings)
        yield from _processors(resources, node, settings)
        yield passed(f"{count(len(resources.socket_of), 'CPU')}, {size(resources.memory or 0)}")


def _file_system(reply: Output | Unavailable) -> FileSystem | Unavailable:
    try:
        return FileSystem.read(reply) if isinstance(reply, Output) else reply
    except Unreadable as error:
        return Unavailable("unreadable", str(error))


def _mount(mount: Mount, system: FileSystem | Unavailable) -> Iterator[Finding]:
    if isinstance(system, Unavailable):
        if system.code == "timeout":
            yield fail("mount-broken", f"{mount.path} does not answer", Remedy.FIX, hangs_jobs=True)
        else:
            yield unknown(system.code, system.message)
    elif system.error == "Permission denied":
        yield unknown("no-path", f"{mount.path}: {system.error}")
    elif system.error and system.error != "No such file or directory":
        yield fail("mount-broken", f"{mount.path}: {system.error}", Remedy.FIX)
    elif not (found := (mount.type == "autofs" and system.automount) or system.mounted):
        yield fail("not-mounted", f"{mount.path} is not mounted", Remedy.FIX, settles=True)
    elif mount.writable is not None and mount.writable != ("rw" in found.options.split(",")):
        yield fail("mount-differs", f"{mount.path} is {'read-only' if mount.writable else 'writable'}", Remedy.FIX)
    else:
        for key in ("type", "source", "options"):
            if (pattern := getattr(mount, key)) and not matches(pattern, value := getattr(found, key)):
                yield fail("mount-differs", f"{mount.path} has the {key} {value}, not {pattern}", Remedy.FIX)


def _space(space: Space, system: FileSystem | Unavailable) -> Iterator[Finding]:
    def is_short(usage: Usage, free: str | None, used: str | None) -> bool:
        total = usage.used + usage.free  # As df counts.
        return bool(free and usage.free < amount(free, total)) or bool(used and usage.used > amount(used, total))

    if isinstance(system, Unavailable):
        yield unknown(system.code, system.message)
    elif space.if_mounted and not system.mounted and system.error in (None, *_NO_SUCH_FOLDER):
        return
    elif system.error:
        yield unknown("no-path", f"{space.path}: {system.error}")
    elif system.writable:
        if (room := system.space) and is_short(room, space.free, space.used):
            yield fail("disk-full", f"{space.path} has {size(room.free)} free, of {size(room.total)}", Remedy.FIX)
        if (inodes := system.inodes) and is_short(inodes, space.free_inodes, space.used_inodes):
            yield fail("no-inodes", f"{space.path} has {inodes.free} inodes free, of {inodes.total}", Remedy.FIX)


def _services(units: tuple[str, ...], reply: Output | Unavailable) -> Iterator[Finding]:
    if isinstance(reply, Unavailable):
        yield unknown(reply.code, reply.message)
    elif len(states := reply.stdout.split()) != len(units):
        yield unknown("service-unknown", f"systemctl does not answer: {reply.text}")
    else:
        for unit, state in zip(units, states, strict=True):
            if state == "activating":
                yield unknown("service-unknown", f"{unit} is still starting")
            elif state not in ("active", "reloading", "refreshing"):
                yield fail("service-down", f"{unit} is {state}", Remedy.FIX, settles=True)


def _memory(memory: int, node: Node | None, had: Baseline | None, settings: HostSettings) -> Iterator[Finding]:
    def too_little(expected: str) -> Finding:
        return fail("memory", f"{size(memory)} of memory, but {expected}", Remedy.REBOOT, settles=True)

    recorded = node.memory_mib << 20 if node else 0
    if settings.memory:
        if memory < (least := amount(settings.memory, recorded)):
            is_share = "%" in settings.memory
            yield too_little(f"Slurm has {size(recorded)}" if is_share else f"the settings expect {size(least)}")
    elif had is not None:
        before = had.get(MEMORY, 0) << 20
        # Each instance behind a cloud node's name may be of another size.
        is_enough = node and "CLOUD" in node.flags and memory >= recorded
        if not is_enough and before - memory > max(before / 100, 2 << 30):
            yield Baseline.loss(too_little(f"it had {size(before)}"))
    elif node and memory < (0.9 if "CLOUD" in node.flags else 0.95) * recorded:
        yield Baseline.loss(too_little(f"Slurm has {size(recorded)}"))


def _processors(resources: Resources, node: Node | None, settings: HostSettings) -> Iterator[Finding]:
    if not (cpus := len(resources.socket_of)):
        return
    if node and not settings.cpus and cpus < node.cpus:
        yield fail("cpus", f"{count(cpus, 'CPU')} online, but Slurm has {node.cpus}", Remedy.REBOOT)
    found = {
        "CPU": (cpus, settings.cpus),
        "core": (resources.cores, settings.cores),
        "socket": (resources.sockets, settings.sockets),
    }
    for noun, (number, wanted) in found.items():
        if wanted and number != wanted:
            yield fail("cpus", f"{count(number, noun)} online, but the settings expect {wanted}", Remedy.REBOOT)
            return
