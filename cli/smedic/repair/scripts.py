"""The commands behind the steps that change a node."""

import re
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Literal, TypeVar

from smedic.checks.mig import Instances, MigSettings
from smedic.checks.processes import ProcessesSettings
from smedic.collect.catalogue.selection import Selection
from smedic.model.labels import MIG_CHECK, PROCESSES_CHECK
from smedic.model.records import NodeRecord
from smedic.parsers.nvidia_smi.processes import HAS_JOB, ORIGIN
from smedic.settings.schema import Settings
from smedic.settings.values import CheckSettings
from smedic.slurm.nodes import Node

Command = tuple[str, ...]
Layout = Mapping[int, Sequence[str]]
S = TypeVar("S", bound=CheckSettings)

FABRIC_MANAGER = "nvidia-fabricmanager"
NO_DRIVER, NEEDS_RESET, BAD_LAYOUT = 69, 76, 78
"""Exit codes: nvidia-smi does not answer; a new Fabric Manager does not know the GPUs; the layout cannot be made."""

_PRELUDE = f"""
FABRIC_MANAGER={FABRIC_MANAGER} NO_DRIVER={NO_DRIVER} NEEDS_RESET={NEEDS_RESET} BAD_LAYOUT={BAD_LAYOUT}
has_joined() {{ nvidia-smi -q -x 2>/dev/null | grep -q '<state>Completed</state>'; }}
"""
# systemctl gives the cause in its first line, and then only says where to look.
_RESTART = """
for test in is-enabled cat; do
    for unit; do
        systemctl $test -- "$unit" >/dev/null 2>&1 || continue
        verb=restart
        if [ "${unit%.service}" = "$FABRIC_MANAGER" ]; then
            # Should someone start it meanwhile, a restart would lose the GPUs that have joined it.
            systemctl is-active --quiet -- "$unit" || verb=start
            ! has_joined || exit "$NEEDS_RESET"
        fi
        said=$(systemctl $verb -- "$unit" 2>&1) && exit
        printf '%s\\n' "$said" | head -n 1
        exit 1
    done
done
echo "there is no unit $*"
exit 1
"""


def restart(units: Sequence[str]) -> Command:
    return _script(_PRELUDE + _RESTART, *units)


def end_strays(node: Node, settings: Settings) -> Command:
    values = _settings_of(PROCESSES_CHECK, ProcessesSettings, node, settings)
    lists = ("\n".join(names) for names in (values.daemons, values.allowed, values.users))
    return _script(HAS_JOB + ORIGIN + _text("strays.sh"), f"{values.grace:.0f}", *lists)


def gpus(
    task: Literal["reset", "fabric", "mig"], services: Sequence[str], layout: Layout, driver_timeout: float = 0
) -> Command:
    """`mig` waits `driver_timeout` seconds for the driver."""
    entries = " ".join(f"{gpu}:{','.join(_gpu_instances(profiles))}" for gpu, profiles in layout.items())
    script = HAS_JOB + _PRELUDE + _text("gpu_clients.sh") + _text("mig.sh") + _text("gpus.sh")
    return _script(script, task, f"{driver_timeout:.0f}", " ".join(services), entries)


def _gpu_instances(devices: Sequence[str]) -> list[str]:
    """A device such as 1c.3g.40gb is a part of a GPU instance, which it shares with those that fit beside it."""
    instances: list[tuple[str, list[int]]] = []
    for device in sorted(devices, key=_slices, reverse=True):
        part, _, profile = device.rpartition("c.")
        whole = _slices(profile)[0]
        size = int(part or whole)
        roomy = (parts for name, parts in instances if name == profile and sum(parts) + size <= whole)
        if (parts := next(roomy, None)) is None:
            instances.append((profile, [size]))
        else:
            parts.append(size)
    # Small instances that are placed first can leave no room for a large one.
    instances.sort(key=lambda instance: _slices(instance[0]), reverse=True)
    return [name if parts == _slices(name)[:1] else "/".join([name, *map(str, parts)]) for name, parts in instances]


def mig_layout(node: Node, record: NodeRecord, settings: Settings) -> Layout:
    """The MIG layout to restore. Empty where nothing says that the node has MIG."""
    values, gpus = _settings_of(MIG_CHECK, MigSettings, node, settings), sorted({card.index for card in record.cards})
    if values.layout:
        return {gpu: values.profiles_of(gpu) for gpu in gpus}
    last = Instances.recall(record.samples[MIG_CHECK], 0, None) if MIG_CHECK in record.samples else None
    if last and (last.by_gpu or not node.mig_profiles):
        return {gpu: last.by_gpu.get(gpu, ()) for gpu in gpus or last.by_gpu}
    is_even = gpus and node.mig_instances == node.gpus and not any(n % len(gpus) for _, n in node.mig_profiles)
    each = [profile for profile, n in node.mig_profiles for _ in range(n // len(gpus))] if is_even else []
    return dict.fromkeys(gpus, each) if each else {}


def _slices(profile: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", profile)]


def _settings_of(check: str, kind: type[S], node: Node, settings: Settings) -> S:
    [(_, values)] = Selection(settings, [check]).for_node(node.name, node.partitions)
    assert isinstance(values, kind)
    return values


def _text(name: str) -> str:
    return (files("smedic.repair") / name).read_text()


def _script(script: str, *arguments: str) -> Command:
    return "sh", "-c", script, "smedic", *arguments
