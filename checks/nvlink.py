"""Every link must be up on a board with NVSwitches, and on a GB200 tray. Elsewhere some are down by design: on the
A800, H800 and H20, in a VM that has a part of a board, and on cards with few bridges or none. There a GPU is compared
with the node's others, unless `links` says how many to expect. NVIDIA gives no limits for the error counters, so their
growth only warns, unless `fail_errors` is set.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `inactive` | fail | reset | Links of a GPU are down. |
| `untrained` | fail | fix | All links of all GPUs are down, as they are until Fabric Manager has trained them. |
| `slow` | fail | reset | A link is slower than the others, or than `speed`. |
| `errors` | fail | reset | A GPU's error counters have grown by `fail_errors` within `window`. |
| `errors` | warn | | They have grown. |
| `inactive` | warn | | A bridged PCIe card has fewer links up than the others. |
| `no-links` | unknown | | Links are expected, and nvidia-smi lists none. |
| `no-nvlink` | skip | | No link is up, and none is expected. |
| `mig` | skip | | MIG is on, which turns the links off. |
"""

import re
from collections.abc import Iterator, Sequence

from pydantic import Field

from smedic.api import (
    NO_GPU,
    CheckSettings,
    Counters,
    Duration,
    Finding,
    GpuLinks,
    Machine,
    NvidiaSmi,
    NvLinks,
    Remedy,
    check,
    count,
    fail,
    listed,
    passed,
    skip,
    unknown,
    warn,
)

FEWER_LINKS = re.compile(r"\b(A800|H800|H20)\b")
SLOW = 0.9


class NvlinkSettings(CheckSettings):
    links: int | None = Field(default=None, ge=0, description="How many links each GPU must have up.")
    speed: float | None = Field(default=None, gt=0, description="In GB/s, as nvidia-smi shows a link.")
    window: Duration = Field(default=3600, description="How long the growth of a counter counts.")
    fail_errors: int | None = Field(default=None, ge=1, description="Fail when a GPU's counters grow by this much.")


@check("nvlink")
def nvlink(
    links: NvLinks, smi: NvidiaSmi | None, machine: Machine | None, last: Counters | None, settings: NvlinkSettings
) -> Iterator[Finding | Counters]:
    """The links between the GPUs are up and at full speed, and their error counters stand still."""
    if smi and not smi.gpus:
        yield NO_GPU
        return
    present = smi.gpus if smi else ()
    sliced = {gpu.index for gpu in present if gpu.mig_instances is not None}
    gpus = [gpu for gpu in links.gpus if gpu.index not in sliced and not gpu.in_mig_mode]
    # A VM with one GPU of such a board has nothing to link it to.
    switched = len(present) > 1 and (bool(machine and machine.has_nvswitch) or any(gpu.fabric for gpu in present))
    expected = switched if settings.links is None else settings.links > 0
    up = sum(len(gpu.speeds) for gpu in gpus)
    if not gpus and (sliced or links.in_mig_mode):
        yield skip("mig", "MIG is on")
    elif up:
        yield from _states(gpus, switched, settings)
        yield from _speeds(gpus, settings)
        yield passed(f"{count(up, 'link')} up on {count(len(gpus), 'GPU')}")
    elif any(gpu.has_states for gpu in gpus) and expected:
        yield fail("untrained", "no NVLink is up", Remedy.FIX, hangs_jobs=True)
    elif expected:
        yield unknown("no-links", "nvidia-smi lists no NVLink")
    elif any(gpu.errors for gpu in gpus):
        yield passed("it takes two readings to see whether errors grow")
    else:
        yield skip("no-nvlink", "no NVLink is in use")
    yield from (unknown("unreadable", f"reports {gpu.unreadable}", gpu=gpu.index) for gpu in gpus if gpu.unreadable)
    if up:
        yield from _errors(gpus, last, settings)


def _states(gpus: Sequence[GpuLinks], switched: bool, settings: NvlinkSettings) -> Iterator[Finding]:
    most = max(len(gpu.speeds) for gpu in gpus)
    for gpu in gpus:
        up, on_a_board = len(gpu.speeds), switched or "SXM" in gpu.model or "HBM" in gpu.model
        if settings.links is not None:
            is_short = up < settings.links
        elif on_a_board and (switched or len(gpus) == 1) and not FEWER_LINKS.search(gpu.model):
            is_short = up < most or bool(gpu.inactive)
        else:
            is_short = up < most and (on_a_board or up > 0)
        if not is_short or gpu.unreadable:
            continue
        message = f"has {listed('NVLink', gpu.inactive)} down" if gpu.inactive else f"has {count(up, 'NVLink')} up"
        if on_a_board or settings.links:
            yield fail("inactive", message, Remedy.RESET, gpu=gpu.index, hangs_jobs=True)
        else:
            yield warn("inactive", message, gpu=gpu.index)


def _speeds(gpus: Sequence[GpuLinks], settings: NvlinkSettings) -> Iterator[Finding]:
    fastest: dict[str, float] = {}
    for gpu in gpus:
        fastest[gpu.model] = max([fastest.get(gpu.model, 0), *gpu.speeds.values()])
    for gpu in gpus:
        full = settings.speed or fastest[gpu.model]
        if slow := {link: speed for link, speed in gpu.speeds.items() if speed < SLOW * full}:
            message = f"has {listed('NVLink', slow)} at {min(slow.values()):g} of {full:g} GB/s"
            yield fail("slow", message, Remedy.RESET, gpu=gpu.index)


def _errors(gpus: Sequence[GpuLinks], last: Counters | None, settings: NvlinkSettings) -> Iterator[Finding | Counters]:
    totals = {f"{gpu.index} {link} {name}": total for gpu in gpus for (link, name), total in gpu.errors.items()}
    yield (counters := Counters.after(last, totals, settings.window))
    for gpu in gpus:
        rises = {(link, name): counters.growth(f"{gpu.index} {link} {name}") for link, name in gpu.errors}
        if growth := sum(rises.values()):
            where, names = zip(*filter(rises.get, rises), strict=True)
            message = f"has {count(growth, 'new error')} on {listed('NVLink', where)} ({', '.join(sorted({*names}))})"
            if settings.fail_errors and growth >= settings.fail_errors:
                yield fail("errors", message, Remedy.RESET, gpu=gpu.index)
            else:
                yield warn("errors", message, gpu=gpu.index)
