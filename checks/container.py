"""It asks the toolkit for its GPUs, and looks for the hook by which enroot calls the toolkit. With `image`, it also
starts that container with all GPUs and the `compute` capability, and runs `nvidia-smi -L` in it.

| Code | Status | Remedy | Meaning |
|---|---|---|---|
| `toolkit-error` | fail | fix | `nvidia-container-cli` fails. |
| `gpus-missing` | fail | fix | The toolkit, or the container, sees fewer GPUs than nvidia-smi. |
| `no-toolkit` | fail | fix | enroot has its hook, and the toolkit that it calls is not installed. |
| `start-failed` | fail | fix | The container of `image` does not start. |
| `no-hook` | warn | | enroot has no NVIDIA hook, so its containers get no GPU. |
"""

import re
import shlex
from collections.abc import Iterator, Mapping

from pydantic import Field

from smedic.api import (
    NO_GPU,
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


class ContainerSettings(CheckSettings):
    image: str | None = Field(default=None, description="An enroot container, or a .sqsh file, to start on the node.")

    def commands(self) -> Mapping[str, str]:
        options = "--env NVIDIA_VISIBLE_DEVICES=all --env NVIDIA_DRIVER_CAPABILITIES=compute,utility"
        return {"enroot": f"enroot start {options} -- {shlex.quote(self.image)} nvidia-smi -L"} if self.image else {}


@check("container")
def container(
    toolkit: Toolkit, smi: NvidiaSmi | None, replies: Replies | None, settings: ContainerSettings
) -> Iterator[Finding]:
    """The NVIDIA Container Toolkit, and enroot where it is installed, can see the GPUs."""
    if smi and not smi.gpus:
        yield NO_GPU
        return
    present = len(smi.gpus) if smi else 1
    if toolkit.enroot_hook is False:
        yield warn("no-hook", "enroot has no NVIDIA hook")
    if toolkit.error:
        yield fail("toolkit-error", f"nvidia-container-cli fails: {toolkit.error}", Remedy.FIX)
    elif not toolkit.installed:
        if toolkit.enroot_hook:
            yield fail("no-toolkit", "enroot needs nvidia-container-cli, which is not installed", Remedy.FIX)
    elif len(toolkit.gpus) < present:
        yield fail("gpus-missing", f"the toolkit sees {len(toolkit.gpus)} of {count(present, 'GPU')}", Remedy.FIX)
    elif started := (replies or Replies()).get("enroot"):
        yield _inside(started, present) if isinstance(started, Output) else unknown(started.code, started.message)
    else:
        yield passed(f"the toolkit sees {count(len(toolkit.gpus), 'GPU')}")


def _inside(started: Output, present: int) -> Finding:
    if started.exit_code:
        # When a hook fails, the cause is on the line before.
        return fail("start-failed", f"enroot fails: {' '.join(started.text.strip().splitlines()[-2:])}", Remedy.FIX)
    if (seen := len(re.findall(r"^GPU \d+: ", started.stdout, re.MULTILINE))) < present:
        return fail("gpus-missing", f"the container sees {seen} of {count(present, 'GPU')}", Remedy.FIX)
    return passed(f"a container sees {count(seen, 'GPU')}")
