"""Instances survive neither a reboot nor a reset: an A100 comes back in MIG mode with none, and an H100 comes back
whole. `layout` is a list of profiles for every GPU, or lists by index such as `{0-3: [3g.40gb, 3g.40gb]}`, and then the
other GPUs must be whole. `layout: off` wants them all whole. Without it, the profiles in the types of Slurm's `Gres`
count.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `mode` | fail | fix | MIG is off where it should be on, or the reverse. |
| `layout` | fail | fix | The instances are not those of `layout`, or some in `Gres` are missing. |
| `layout` | warn | | There are more instances than in `Gres`, or without Slurm, a GPU has MIG on and none. |
| `pending` | warn | | The mode changes at the next reset. |
| `no-access` | unknown | | The login landed in a job's cgroup. |
| `no-mig` | skip | | MIG is off, and nothing asks for it. |
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from smedic.api import (
    CheckSettings,
    Finding,
    Gpu,
    Machine,
    MigProfiles,
    Node,
    NvidiaSmi,
    Remedy,
    Sample,
    Status,
    check,
    count,
    fail,
    passed,
    skip,
    unknown,
    warn,
)

PROFILE = r"(?:\dc\.)?\dg\.\d+gb"


def _spelled(pattern: str, expected: str) -> AfterValidator:
    def validate(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(validate)


def _as_lists_by_gpu(value: object) -> dict[str, list[str]]:
    layout = {}
    for gpus, entry in (value if isinstance(value, dict) else {"all": value}).items():
        words = " ".join(map(str, entry)) if isinstance(entry, list | tuple) else str(entry)
        layout[str(gpus)] = [] if words.lower() == "off" else words.lower().replace(",", " ").split()
    return layout


Profile = Annotated[str, _spelled(rf"{PROFILE}([+-][\w.]+)?", "a profile such as 3g.40gb")]
Gpus = Annotated[str, _spelled(r"all|\d{1,2}(-\d{1,2})?(, ?\d{1,2}(-\d{1,2})?)*", "`all`, or GPUs such as 0 or 0-3,6")]
Layout = Annotated[dict[Gpus, tuple[Profile, ...]], BeforeValidator(_as_lists_by_gpu)]


class MigSettings(CheckSettings):
    layout: Layout = Field(default={}, description="The profiles of the MIG instances to expect.")

    def profiles_of(self, gpu: int) -> tuple[str, ...]:
        """The profiles that this GPU should have. Empty if MIG should be off."""
        for gpus, profiles in self.layout.items():
            if any(int(first) <= gpu <= int(last or first) for first, last in re.findall(r"(\d+)-?(\d*)", gpus)):
                return profiles
        return self.layout.get("all", ())


class Instances(Sample):
    """The last layout that passed. Playbooks restore it where the settings have none."""

    by_gpu: dict[int, tuple[str, ...]] = Field(default={})


@check("mig", judges_gpus=True)
def mig(
    smi: NvidiaSmi,
    listing: MigProfiles | None,
    machine: Machine | None,
    node: Node | None,
    last: Instances | None,
    settings: MigSettings,
) -> Iterator[Finding | Instances]:
    """MIG's mode and instances are those that the settings or Slurm expect."""
    findings = list(_findings(smi, listing, machine, node, settings))
    yield from findings
    if listing and not smi.lost and not any(finding.status in (Status.FAIL, Status.UNKNOWN) for finding in findings):
        mig_gpus = {gpu: profiles for gpu, profiles in listing.by_gpu.items() if profiles}
        devices = sum(len(profiles) or 1 for profiles in listing.by_gpu.values())
        if (mig_gpus or last) and (not node or devices >= node.gpus):
            yield Instances(by_gpu=mig_gpus)


def _findings(
    smi: NvidiaSmi, listing: MigProfiles | None, machine: Machine | None, node: Node | None, settings: MigSettings
) -> Iterator[Finding]:
    mig_gpus = [gpu for gpu in smi.gpus if gpu.mig_instances is not None]
    if machine and machine.inside_job and (settings.layout or (node and node.mig_profiles)):
        yield unknown("no-access", "smedic's login is inside a job's cgroup, which hides the other GPUs")
        return
    for gpu in smi.gpus:
        if settings.layout:
            yield from _compare_with_layout(gpu, listing, settings.profiles_of(gpu.index))
        elif gpu.mig_instances == 0 and not node:
            yield warn("layout", "has MIG on and no instance, so it cannot run CUDA", gpu=gpu.index)
        if gpu.mig_after_reset is not None and gpu.mig_after_reset != (gpu.mig_instances is not None):
            mode = "on" if gpu.mig_after_reset else "off"
            yield warn("pending", f"turns MIG {mode} at its next reset", gpu=gpu.index)
    if node and node.mig_profiles:
        if listing and not smi.lost:
            yield from _compare_with_gres(node, listing, is_on=bool(mig_gpus))
    elif node and not settings.layout and node.gpus == len(smi.gpus):
        for gpu in mig_gpus:
            if gpu.mig_instances != 1:
                yield _wrong("mode", "has MIG on, but Slurm's Gres counts it as one GPU", gpu.index)

    if mig_gpus or settings.layout or (node and node.mig_profiles):
        instances = sum(gpu.mig_instances or 0 for gpu in mig_gpus)
        yield passed(f"{count(instances, 'instance')} on {count(len(mig_gpus), 'GPU')}")
    elif not any(gpu.mig_after_reset for gpu in smi.gpus):
        yield skip("no-mig", "MIG is off")


def _compare_with_layout(gpu: Gpu, listing: MigProfiles | None, wanted: tuple[str, ...]) -> Iterator[Finding]:
    expected = _in_words(Counter(wanted))
    if wanted and gpu.mig_instances is None:
        yield _wrong("mode", f"has MIG off, but should have {expected}", gpu.index)
    elif not wanted and gpu.mig_instances is not None:
        yield _wrong("mode", "has MIG on, but should have it off", gpu.index)
    elif listing and (found := _tally(listing.by_gpu.get(gpu.index, ()))) != _tally(wanted):
        yield _wrong("layout", f"has {_in_words(found)}, but should have {expected}", gpu.index)
    elif wanted and gpu.mig_instances != len(wanted):
        message = f"has {count(gpu.mig_instances or 0, 'instance')}, but should have {len(wanted)}"
        yield _wrong("layout", message, gpu.index)


def _compare_with_gres(node: Node, listing: MigProfiles, *, is_on: bool) -> Iterator[Finding]:
    found, promised = _tally(name for names in listing.by_gpu.values() for name in names), Counter[str]()
    for profile, number in node.mig_profiles:
        # Slurm rounds the memory in its own way, so that a 3g.40gb is its 3g.39gb.
        slices, _, gigabytes = profile.removesuffix("gb").rpartition(".")
        spellings = (f"{slices}.{int(gigabytes) + more}gb" for more in (0, 1, -1))
        promised[next(filter(found.get, spellings), profile)] += number
    message = f"{_in_words(found) if is_on else 'MIG is off'}, but Slurm's Gres has {_in_words(promised)}"
    if promised - found:
        yield _wrong("layout" if is_on else "mode", message)
    elif found != promised:
        yield warn("layout", message)


def _wrong(code: str, message: str, gpu: int | None = None) -> Finding:
    """A failure that may settle, since sites create their instances some time after the boot."""
    return fail(code, message, Remedy.FIX, gpu=gpu, settles=True)


def _tally(profiles: Iterable[str]) -> Counter[str]:
    """Count the profiles, without an ending such as +me, which sites spell in their own ways."""
    return Counter(re.findall(PROFILE, " ".join(profiles)))


def _in_words(profiles: Counter[str]) -> str:
    return ", ".join(f"{number} x {profile}" for profile, number in sorted(profiles.items())) or "no instance"
