"""Every link must be up on a whole board of four or eight GPUs, and on a GB200 tray. Elsewhere some are down by design:
on the A800, H800 and H20, in a VM that has a part of a board, and on cards with few bridges or none. There a GPU is
compared with the node's others, and must keep [the links that it had](cases.md#what-a-node-is-expected-to-have), unless
`links` says how many to expect. NVIDIA gives no limits for the error counters, so their growth only warns, unless
`fail_errors` is set.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `inactive` | fail | reset | Links of a GPU are down. |
| `untrained` | fail | fix | All links of all GPUs are down, as they are until Fabric Manager has trained them. |
| `slow` | fail | reset | A link is slower than the others, or than `speed`. |
| `errors` | fail | reset | A GPU's error counters have grown by `fail_errors` within `window`. |
| `errors` | warn | | They have grown. |
| `inactive` | warn | | A bridged PCIe card has fewer links up than the others. |
| `no-links` | unknown | | Links are expected, and none shows. In saved output, a lone GPU of a board has none up. |
| `no-nvlink` | skip | | No link is up, and none is expected. |
| `one-reading` | skip | | Saved output has only error counters, and not all are zero. |
| `mig` | skip | | MIG is on, which turns the links off. |
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import Field

from smedic.api import (
    Baseline,
    CheckSettings,
    Counters,
    Duration,
    Finding,
    Gpu,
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

ON_A_BOARD = re.compile(r"SXM|HBM|-PG5\d\d|\bG?[HB]\d{2,3}\b(?!.*(PCIe|NVL))")
MESHED = re.compile(r"\b[PV]100\b")
"""Eight of these form a mesh, and in a VM with some of them, one has more neighbours than another."""
FEWER_LINKS = re.compile(r"\b(A800|H800|H20)\b")
SLOW = 0.9


class NvlinkSettings(CheckSettings):
    links: int | None = Field(default=None, ge=0, description="How many links each GPU must have up.")
    speed: float | None = Field(default=None, gt=0, description="In GB/s, as nvidia-smi shows a link.")
    window: Duration = Field(default=3600, description="How long the growth of a counter counts.")
    fail_errors: int | None = Field(default=None, ge=1, description="Fail when a GPU's counters grow by this much.")


@dataclass(frozen=True)
class Wiring:
    switched: bool
    whole: bool
    """Every link has its other end here, or on the rack's switches."""


@check("nvlink", judges_gpus=True)
def nvlink(
    links: NvLinks,
    smi: NvidiaSmi | None,
    machine: Machine | None,
    last: Counters | None,
    had: Baseline | None,
    settings: NvlinkSettings,
) -> Iterator[Finding | Counters | Baseline]:
    """The links between the GPUs are up and at full speed, and their error counters do not grow."""
    present = smi.gpus if smi else ()
    mig_gpus = {gpu.index for gpu in present if gpu.mig_instances is not None}
    gpus = [gpu for gpu in links.gpus if gpu.index not in mig_gpus and not gpu.in_mig_mode]
    if not gpus and (mig_gpus or links.in_mig_mode):
        yield skip("mig", "MIG is on")
        return
    wiring = _wiring(links, gpus, present, machine)
    expected = wiring.switched if settings.links is None else settings.links > 0
    losses = {}
    # MIG takes a GPU's links down at their other ends too, and a GPU that is gone shifts the numbers of the others.
    if len(gpus) == len(links.gpus) >= len(had or ()):
        yield Baseline({_key(gpu): len(gpu.speeds) for gpu in gpus})
        losses = _losses(gpus, had) if had and settings.links is None else {}
    if up := sum(len(gpu.speeds) for gpu in gpus):
        states = _states([gpu for gpu in gpus if gpu.has_states and not gpu.unreadable], wiring, settings)
        # One finding for each GPU. A loss counts only where the wiring does not fail the GPU anyway.
        yield from (losses | {one.gpu: one for one in states if one.remedy or one.gpu not in losses}).values()
        yield from _speeds(gpus, settings)
        yield from _errors(gpus, last, settings)
        yield from _silent(gpus, unlisted=present[len(links.gpus) :])
        yield passed(f"{count(up, 'link')} up on {count(len(gpus), 'GPU')}")
    elif expected and any(gpu.has_states for gpu in gpus):
        yield fail("untrained", "no NVLink is up", Remedy.FIX, hangs_jobs=True, settles=True)
    elif losses:
        yield from losses.values()
    elif not machine and (alone := [gpu for gpu in gpus if gpu.has_states and ON_A_BOARD.search(gpu.model)]):
        yield from (_without_links(gpu, is_excerpt=len(gpus) == 1 and gpu.index > 0) for gpu in alone)
    elif not machine and not gpus and links.all_down:
        yield unknown("no-links", "a GPU has no NVLink up, and the text does not say which model it is")
    elif not machine and any(gpu.errors for gpu in gpus):
        total = sum(sum(gpu.errors.values()) for gpu in gpus)
        message = f"{count(total, 'error')} in all, and one reading does not show whether they grow"
        yield skip("one-reading", message) if total else passed("no link has had an error")
    elif expected:
        yield unknown("no-links", "nvidia-smi lists no NVLink")
    else:
        yield skip("no-nvlink", "no NVLink is in use")
    yield from (unknown("unreadable", f"reports {gpu.unreadable}", gpu=gpu.index) for gpu in gpus if gpu.unreadable)


def _inactive(gpu: GpuLinks, message: str) -> Finding:
    return fail("inactive", message, Remedy.RESET, gpu=gpu.index, hangs_jobs=True, settles=True)


def _without_links(gpu: GpuLinks, *, is_excerpt: bool) -> Finding:
    """Judge a board's GPU with no link up in saved output. Only a GPU 0 can be alone in a VM."""
    if is_excerpt:
        return _inactive(gpu, "has no NVLink up")
    return unknown("no-links", "has no NVLink up, which is healthy only if it is alone in a VM", gpu=gpu.index)


def _wiring(links: NvLinks, gpus: Sequence[GpuLinks], present: Sequence[Gpu], machine: Machine | None) -> Wiring:
    # A VM with one GPU of a board has nothing to link it to.
    if machine and machine.has_nvswitch:
        return Wiring(switched=len(present or links.gpus) > 1, whole=len(present or links.gpus) >= 8)
    if len(present) > 1 and any(gpu.fabric and gpu.fabric.state for gpu in present):
        return Wiring(switched=True, whole=True)
    on_board = [gpu for gpu in links.gpus if ON_A_BOARD.search(gpu.model)]
    # MIG takes a GPU's links down at their other ends too.
    whole = len(gpus) == len(links.gpus) and (
        len(on_board) >= 8
        or (len(on_board) == 4 and not MESHED.search(on_board[0].model))
        or (len(links.gpus) == 1 and not present)
        or any(gpu.speeds and not gpu.inactive for gpu in on_board)
    )
    return Wiring(switched=len(on_board) >= 8 and not machine, whole=whole)


def _key(gpu: GpuLinks) -> str:
    return f"NVLinks on GPU {gpu.index}"


def _losses(gpus: Sequence[GpuLinks], had: Baseline) -> dict[int | None, Finding]:
    losses: dict[int | None, Finding] = {}
    for gpu in gpus:
        if not gpu.unreadable and len(gpu.speeds) < (before := had.get(_key(gpu), 0)):
            message = f"has {count(len(gpu.speeds), 'NVLink')} up, but had {before}"
            losses[gpu.index] = Baseline.loss(_inactive(gpu, message))
    return losses


def _silent(gpus: Sequence[GpuLinks], unlisted: Sequence[Gpu]) -> Iterator[Finding]:
    silent: list[GpuLinks | Gpu] = [*(gpu for gpu in gpus if not gpu.has_states and not gpu.unreadable), *unlisted]
    for gpu in silent:
        if ON_A_BOARD.search(gpu.model or ""):
            yield unknown("no-links", "lists no NVLink", gpu=gpu.index)


def _states(gpus: Sequence[GpuLinks], wiring: Wiring, settings: NvlinkSettings) -> Iterator[Finding]:
    most = max((len(gpu.speeds) for gpu in gpus), default=0)
    for gpu in gpus:
        up, on_a_board = len(gpu.speeds), wiring.switched or ON_A_BOARD.search(gpu.model)
        if settings.links is not None:
            is_short = up < settings.links
        elif not on_a_board:
            is_short = 0 < up < most
        elif wiring.whole and not FEWER_LINKS.search(gpu.model):
            is_short = up < most or bool(gpu.inactive)
        elif MESHED.search(gpu.model) and not wiring.switched:
            is_short = up == 0
        else:
            is_short = up < most
        if not is_short:
            continue
        message = f"has {listed('NVLink', gpu.inactive)} down" if gpu.inactive else f"has {count(up, 'NVLink')} up"
        if on_a_board or settings.links:
            yield _inactive(gpu, message)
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
            yield fail("slow", message, Remedy.RESET, gpu=gpu.index, settles=True)


def _errors(gpus: Sequence[GpuLinks], last: Counters | None, settings: NvlinkSettings) -> Iterator[Finding | Counters]:
    totals = {f"{gpu.index} {link} {name}": total for gpu in gpus for (link, name), total in gpu.errors.items()}
    counters = Counters.after(last, totals, settings.window)
    yield counters
    if not counters.rises:
        return
    for gpu in gpus:
        rises = {(link, name): counters.growth(f"{gpu.index} {link} {name}") for link, name in gpu.errors}
        if growth := sum(rises.values()):
            where, names = zip(*filter(rises.get, rises), strict=True)
            message = f"has {count(growth, 'new error')} on {listed('NVLink', where)} ({', '.join(sorted({*names}))})"
            if settings.fail_errors and growth >= settings.fail_errors:
                yield fail("errors", message, Remedy.RESET, gpu=gpu.index)
            else:
                yield warn("errors", message, gpu=gpu.index)
