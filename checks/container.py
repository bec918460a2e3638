"""It asks the toolkit for its GPUs, and looks for the hook by which enroot calls the toolkit. With `image`, it also
starts that container with all GPUs and the `compute` capability, and runs `nvidia-smi -L` in it.
If the toolkit reports a fault of a GPU or of the driver, the remedy is the same as in the `gpu` check.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `toolkit-error` | fail | fix, reset, reboot, replace | `nvidia-container-cli` fails. |
| `gpus-missing` | fail | fix | The toolkit, or the container, sees fewer GPUs than nvidia-smi. |
| `no-toolkit` | fail | fix | enroot has its hook, and the toolkit that it calls is not installed. |
| `start-failed` | fail | fix | The container of `image` does not start. |
| `gave-up` | unknown | | The toolkit timed out, as it does on healthy nodes without persistence mode. |
| `no-access` | unknown | | The login may not use the GPUs. |
| `unfit-image` | warn | | In saved output, an image asks for another driver or GPU than the node has. |
| `no-hook` | warn | | enroot has no NVIDIA hook, so its containers get no GPU. |
"""

import re
import shlex
from collections.abc import Iterator, Mapping

from pydantic import Field

from smedic.api import (
    CheckSettings,
    Finding,
    NvidiaSmi,
    Output,
    Remedy,
    Replies,
    Toolkit,
    check,
    count,
    fail,
    passed,
    unknown,
    warn,
)

GPU_FAULTS = {
    "gpu requires reset": Remedy.RESET,
    "gpu is lost": Remedy.REBOOT,
    "corrupted inforom": Remedy.REPLACE,
    "insufficient external power": Remedy.REPLACE,
}
"""By NVML's words, which the toolkit prints in small letters."""
DRIVER_FAULTS = re.compile(r"driver not loaded|version mismatch|(detection|device) error: .*nvml error: unknown error")
STILL_LOADING = re.compile(r"driver not loaded|load library failed")
NO_ACCESS = re.compile(r"insufficient permissions|access blocked|initialization error: nvml error: unknown error")
TIMED_OUT = re.compile(r"error: (timed out|timeout)")


class ContainerSettings(CheckSettings):
    image: str | None = Field(default=None, description="An enroot container, or a .sqsh file, to start on the node.")

    def commands(self) -> Mapping[str, str]:
        options = "--env NVIDIA_VISIBLE_DEVICES=all --env NVIDIA_DRIVER_CAPABILITIES=compute,utility"
        return {"enroot": f"enroot start {options} -- {shlex.quote(self.image)} nvidia-smi -L"} if self.image else {}


@check("container", judges_gpus=True)
def container(
    toolkit: Toolkit, smi: NvidiaSmi | None, replies: Replies | None, settings: ContainerSettings
) -> Iterator[Finding]:
    """The NVIDIA Container Toolkit, and enroot where it is installed, can see the GPUs."""
    present = len(smi.gpus) if smi else 1
    if toolkit.enroot_hook is False:
        yield warn("no-hook", "enroot has no NVIDIA hook")
    if toolkit.error:
        yield _error(toolkit.error, driver_works=bool(smi and not smi.error and not smi.lost))
    elif not toolkit.installed:
        if toolkit.enroot_hook:
            yield fail("no-toolkit", "enroot needs nvidia-container-cli, which is not installed", Remedy.FIX)
    elif len(toolkit.gpus) < present:
        yield fail("gpus-missing", f"the toolkit sees {len(toolkit.gpus)} of {count(present, 'GPU')}", Remedy.FIX)
    elif started := (replies or Replies()).get("enroot"):
        yield _inside(started, present) if isinstance(started, Output) else unknown(started.code, started.message)
    else:
        yield passed(f"the toolkit sees {count(len(toolkit.gpus), 'GPU')}")


def _error(error: str, *, driver_works: bool) -> Finding:
    """Judge the toolkit's error. If nvidia-smi works, an error about the driver is the toolkit's own fault."""
    message, words = f"nvidia-container-cli fails: {error}", error.lower()
    if remedy := next((remedy for fault, remedy in GPU_FAULTS.items() if fault in words), None):
        return fail("toolkit-error", message, remedy)
    if words.startswith("requirement error"):
        return warn("unfit-image", message)
    if TIMED_OUT.search(words):
        return unknown("gave-up", message)
    if NO_ACCESS.search(words) and not driver_works:
        return unknown("no-access", message)
    remedy = Remedy.REBOOT if DRIVER_FAULTS.search(words) and not driver_works else Remedy.FIX
    return fail("toolkit-error", message, remedy, settles=bool(STILL_LOADING.search(words)))


def _inside(started: Output, present: int) -> Finding:
    if started.exit_code and TIMED_OUT.search(started.text):
        return unknown("gave-up", "the toolkit timed out while enroot started the container")
    if started.exit_code:
        # When a hook fails, the cause is on the line before.
        return fail("start-failed", f"enroot fails: {' '.join(started.text.strip().splitlines()[-2:])}", Remedy.FIX)
    if (seen := len(re.findall(r"^GPU \d+: ", started.stdout, re.MULTILINE))) < present:
        return fail("gpus-missing", f"the container sees {seen} of {count(present, 'GPU')}", Remedy.FIX)
    return passed(f"a container sees {count(seen, 'GPU')}")
