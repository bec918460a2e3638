"""It reads every layout of the counters from Pascal to Blackwell. Corrected errors and rows that are remapped already
never drain a node. Nor do lifetime counters, since they cannot be cleared; the passing finding gives their sum.
Retired pages only warn, from 60 on one GPU: that figure is widely quoted, but not confirmed as NVIDIA's.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `remap-failed` | fail | replace | A bad memory row could not be remapped. |
| `sram-threshold` | fail | replace | SRAM errors have passed NVIDIA's limit. |
| `unrepairable` | fail | replace | The GPU has memory that cannot be repaired. |
| `uncorrectable` | fail | reset | There were double-bit or uncorrectable SRAM errors since the driver loaded. |
| `remap-pending` | fail | reset | A bad row waits for a reset. DCGM fails that too, whatever its errors were. |
| `retirement-pending` | fail | reset | A bad page waits for a reset, and can be allocated until then. |
| `repair-pending` | fail | reset | The repair of a memory channel or TPC waits for a reset. |
| `off` | warn | | ECC is switched off. |
| `retired-pages` | warn | | The GPU has retired many pages. |
| `no-counters` | skip | | The GPUs report no ECC counters. |
"""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import Field

from smedic.api import CheckSettings, Finding, Gpu, NvidiaSmi, Remedy, check, count, fail, passed, skip, unknown, warn


class EccSettings(CheckSettings):
    retired_pages: int = Field(default=60, ge=1, description="Warn from this many retired pages on one GPU.")
    allow_off: bool = Field(default=False, description="Do not warn where ECC is off.")


@check("ecc", judges_gpus=True)
def ecc(smi: NvidiaSmi, settings: EccSettings) -> Iterator[Finding]:
    """Memory errors that corrupt results or call for a repair."""
    for gpu in smi.gpus:
        yield from _faults(gpu)
        memory = gpu.memory
        if memory.ecc_enabled is False and not settings.allow_off:
            until = " until the next reboot" if memory.ecc_enabled_after_reboot else ""
            yield warn("off", f"has ECC off{until}", gpu=gpu.index)
        if (memory.retired_pages or 0) >= settings.retired_pages:
            yield warn("retired-pages", f"has retired {memory.retired_pages} memory pages", gpu=gpu.index)
        if memory.unreadable:
            yield unknown("unreadable", f"reports {memory.unreadable}", gpu=gpu.index)

    counted = [gpu.memory for gpu in smi.gpus if (gpu.memory.double_bit_errors, gpu.memory.sram_errors) != (None, None)]
    if counted:
        lifetime = sum(memory.lifetime_errors or 0 for memory in counted)
        history = f" ({lifetime} before that)" if lifetime else ""
        yield passed(f"no uncorrectable errors since the driver loaded{history}")
    elif not any(gpu.memory.unreadable for gpu in smi.gpus):
        yield skip("no-counters", "the GPUs report no ECC counters")


def _faults(gpu: Gpu) -> Iterator[Finding]:
    memory, n = gpu.memory, gpu.index
    if memory.remap_failed:
        yield fail("remap-failed", "could not remap a bad memory row", Remedy.REPLACE, gpu=n)
    if memory.sram_threshold_exceeded:
        yield fail("sram-threshold", "has passed NVIDIA's limit for SRAM errors", Remedy.REPLACE, gpu=n)
    if memory.unrepairable:
        yield fail("unrepairable", "has memory that cannot be repaired", Remedy.REPLACE, gpu=n)

    errors = {"double-bit error": memory.double_bit_errors, "uncorrectable SRAM error": memory.sram_errors}
    if found := [count(number, kind) for kind, number in errors.items() if number]:
        failure = fail("uncorrectable", f"has {' and '.join(found)}", Remedy.RESET, gpu=n, hangs_jobs=True)
        yield replace(failure, is_a_count=True)

    if memory.remap_pending:
        yield fail("remap-pending", "needs a reset to remap a bad memory row", Remedy.RESET, gpu=n)
    if memory.retirement_pending:
        yield fail("retirement-pending", "needs a reset to retire a bad memory page", Remedy.RESET, gpu=n)
    if memory.repair_pending:
        yield fail("repair-pending", "needs a reset to repair a memory channel or TPC", Remedy.RESET, gpu=n)
