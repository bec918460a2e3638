"""A link's generation drops at idle, and many healthy cloud cards have 8 of their 16 lanes, so neither is a fault.
On a board with NVSwitches all GPUs are wired alike. Elsewhere the slots may differ, and a narrower link only warns.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `narrow` | fail | reboot | A link has fewer lanes than `width`, or than the others on a board with NVSwitches. |
| `narrow` | warn | | It has fewer than the node's other GPUs of that model. |
| `no-link` | skip | | The GPUs report no link width. |
"""

from collections.abc import Iterator

from pydantic import Field

from smedic.api import CheckSettings, Finding, Machine, NvidiaSmi, Remedy, check, fail, passed, skip, warn


class PcieSettings(CheckSettings):
    width: int | None = Field(default=None, ge=1, description="How many lanes each GPU must have.")


@check("pcie", judges_gpus=True)
def pcie(smi: NvidiaSmi, machine: Machine | None, settings: PcieSettings) -> Iterator[Finding]:
    """No GPU's PCIe link is narrower than the others', or than it should be."""
    widths = [(gpu, gpu.pcie_width) for gpu in smi.gpus if gpu.pcie_width]
    for gpu, width in widths:
        widest = max(its for other, its in widths if other.model == gpu.model)
        if width >= (settings.width or widest):
            continue
        expected = f"x{settings.width} is expected" if settings.width else f"others have x{widest}"
        message = f"has a PCIe link of x{width}, where {expected}"
        if settings.width or (gpu.fabric and gpu.fabric.state) or (machine and machine.has_nvswitch):
            yield fail("narrow", message, Remedy.REBOOT, gpu=gpu.index)
        else:
            yield warn("narrow", message, gpu=gpu.index)
    if widths:
        yield passed(f"links of {' and '.join(f'x{width}' for width in sorted({width for _, width in widths}))}")
    else:
        yield skip("no-link", "the GPUs report no link width")
