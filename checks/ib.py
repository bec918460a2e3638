"""It reads sysfs, so it sees ConnectX and BlueField alike, as InfiniBand or as RoCE. Healthy nodes often have ports
that nobody uses, so a port that is down only warns until `ports` or `count` says what the node must have. With `ports`,
the others are left alone. A port that is down mostly returns with its switch, and the check sees that, so its hold is a
`fix`. Virtual functions are left out, except in a VM. Give `count` a `rate` where slower ports could make up the
number, as the four that manage a B200 board's NVSwitches would.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `missing` | fail | reboot | A port in `ports` does not exist. |
| `down` | fail | fix | A port in `ports` is not active. |
| `too-few` | fail | fix | Fewer than `count` ports are active at `rate`. |
| `slow` | fail | replace | A port in `ports` is slower than its `rate`. |
| `flapping` | fail | replace | A port that is active or in `ports` went down `flaps` times within `window`. |
| `down` | warn | | A port is not active, and nothing says whether it should be. |
| `slow` | warn | | A port is slower than most on the node's adapters of that kind. |
| `flapping` | warn | | A port went down less often, and came back. |
| `errors` | warn | | A port's error counters have grown by `errors` within `window`. |
| `no-ports` | skip | | The node has no such adapter. |
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from smedic.api import (
    CheckSettings,
    Counters,
    Duration,
    Finding,
    Port,
    Ports,
    Remedy,
    Section,
    check,
    count,
    fail,
    passed,
    shorthand,
    skip,
    span,
    unknown,
    warn,
)

FLAPS = "link_downed"


class Wanted(Section):
    name: str = Field(pattern=r"^[\w.-]+(:\d+)?$", description="`mlx5_0:1`, or `mlx5_0` for all of its ports.")
    rate: float | None = Field(default=None, gt=0, description="In Gb/s, in place of the common `rate`.")


class IbSettings(CheckSettings):
    ports: Annotated[tuple[Wanted, ...], shorthand("name")] = Field(
        default=(), description="The ports that must be active. An entry can be just the name."
    )
    count: int | None = Field(default=None, ge=0, description="How many ports must be active, whichever they are.")
    rate: float | None = Field(default=None, gt=0, description="In Gb/s, for `ports` and `count`, or else for all.")
    flaps: int = Field(default=3, ge=1, description="Fail when a port goes down this often within `window`.")
    errors: int = Field(default=10, ge=1, description="Warn when a port's error counters grow by this much.")
    window: Duration = Field(default=3600, description="How long the growth of a counter counts.")


@check("ib")
def ib(found: Ports, last: Counters | None, settings: IbSettings) -> Iterator[Finding | Counters]:
    """InfiniBand and RoCE ports are there, active and at full speed, and stay so."""
    if found.stopped:
        yield unknown("unreadable", f"ibstat stopped part-way: {found.stopped}")
    active = [port for port in found.ports if port.is_active]
    watched = list(active)
    if settings.ports:
        watched = [port for port in found.ports if any(_is(port, wanted) for wanted in settings.ports)]
        yield from _as_listed(found, settings)
    if settings.count is not None:
        fit = [port for port in active if (port.rate or 0) >= (settings.rate or 0)]
        if len(fit) < settings.count and not found.stopped:
            at = f" at {settings.rate:g} Gb/s" if settings.rate else ""
            yield fail("too-few", f"{count(len(fit), 'port')} active{at}, of {settings.count}", Remedy.FIX)
    elif not settings.ports:
        if down := [port.name for port in found.ports if not port.is_active]:
            yield warn("down", f"{', '.join(down)} {'is' if len(down) == 1 else 'are'} not active")
        yield from _slower_than_most(active, settings.rate)

    if found.ports and found.boot:
        totals = {f"{port.name} {name}": total for port in found.ports for name, total in port.counters.items()}
        yield (counters := Counters.after(last, totals, settings.window, found.boot.id))
        for port in watched if counters.rises else ():
            yield from _unrest(port, counters, settings)
    if found.ports:
        yield passed(f"{count(len(active), 'port')} active")
    elif not (settings.ports or settings.count or found.stopped):
        yield skip("no-ports", "no InfiniBand or RoCE adapter")


def _is(port: Port, wanted: Wanted) -> bool:
    return wanted.name in (port.name, port.device)


def _as_listed(found: Ports, settings: IbSettings) -> Iterator[Finding]:
    for wanted in dict.fromkeys(settings.ports):
        ports, rate = [port for port in found.ports if _is(port, wanted)], wanted.rate or settings.rate
        if not ports and not found.stopped:
            yield fail("missing", f"{wanted.name} does not exist", Remedy.REBOOT, hangs_jobs=True)
        for port in ports:
            if not port.is_active:
                yield fail("down", f"{port.name} is {port.state}", Remedy.FIX, hangs_jobs=True)
            elif rate and port.rate and port.rate < rate:
                yield fail("slow", f"{port.name} runs at {port.rate:g} of {rate:g} Gb/s", Remedy.REPLACE)


def _slower_than_most(ports: Sequence[Port], rate: float | None) -> Iterator[Finding]:
    alike = Counter((port.board, port.link_layer) for port in ports)
    rates = Counter(((port.board, port.link_layer), port.rate) for port in ports)
    most = {kind: its for (kind, its), n in rates.items() if 2 * n > alike[kind]}
    for port in ports:
        usual = rate or most.get((port.board, port.link_layer))
        if usual and port.rate and port.rate < usual:
            yield warn("slow", f"{port.name} runs at {port.rate:g} of {usual:g} Gb/s")


def _unrest(port: Port, counters: Counters, settings: IbSettings) -> Iterator[Finding]:
    rises = {name: rise for name in port.counters if (rise := counters.growth(f"{port.name} {name}"))}
    if flaps := rises.pop(FLAPS, 0):
        message = f"{port.name} went down {count(flaps, 'time')} within {span(settings.window)}"
        if flaps >= settings.flaps:
            yield fail("flapping", message, Remedy.REPLACE)
        elif port.is_active:
            yield warn("flapping", message)
    if sum(rises.values()) >= settings.errors:
        yield warn("errors", f"{port.name} has {sum(rises.values())} new errors ({', '.join(rises)})")
