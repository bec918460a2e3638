"""The steps and their keys. The docstrings and descriptions are the reference in the manual and in the JSON Schema."""

import re
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from smedic.model.findings import Remedy
from smedic.settings.values import AnyCase, Deadline, Duration, Names, Section, Shell, spell

GPU_SERVICES = (
    *("dcgm-exporter", "nvidia-dcgm-exporter", "nvsm", "nvidia-dcgm", "nvidia-imex"),
    *("nvidia-fabricmanager", "nvidia-persistenced"),
)
TEXT_KEYS = ("command", "text")
"""Variables can stand anywhere in these. In the other keys, a parameter can stand for the whole value."""

FIXED_KEYS = ("escalate", "when_stuck", "must_pass")
"""These are checked against the other playbooks and the checks, so no parameter can stand in them."""
_SHELL_WORDS = (".", "case", "cd", "exec", "export", "for", "if", "set", "until", "while")
TRUE, FALSE = ("true", "yes", "on"), ("false", "no", "off")


def _text(value: str) -> str:
    if not value.strip():
        raise ValueError("expected some text")
    return value


def _condition(value: object) -> object:
    return value.lower() not in ("", *FALSE) if isinstance(value, str) else value


Condition = Annotated[bool, BeforeValidator(_condition)]
Text = Annotated[str, Field(min_length=1), AfterValidator(_text)]
Never = Annotated[int, Field(ge=0, le=0, description="It is never repeated; use `escalate`.")]


class Step(Section):
    main_key: ClassVar[str | None] = None
    """The one for which `step: value` is short."""

    wanted: Condition = Field(default=True, alias="if", description="Skip the step if this is empty or false.")
    deadline: Deadline = Field(default=600, description="After this long the step has failed.")
    retries: int = Field(default=0, ge=0, le=100, description="How often to try again, `playbooks.pause` apart.")
    optional: bool = Field(default=False, description="Go on if it fails.")
    escalate: str | None = Field(default=None, description="The playbook that takes over if it fails.")

    @property
    def is_conditional(self) -> bool:
        return "wanted" in self.model_fields_set

    @property
    def is_disruptive(self) -> bool:
        """Then it runs only on a node that is held and idle."""
        return False


class Disruptive(Step):
    @property
    def is_disruptive(self) -> bool:
        return True


class OpenEnded(Step):
    deadline: Deadline | None = Field(default=None, description="By default there is none.")  # type: ignore[assignment]


class Drain(OpenEnded):
    """Hold the node. One that is in service waits for room in the limits."""


class Wait(OpenEnded):
    """Wait until the node has no job."""


class Requeue(Step):
    """Send the node's jobs back to the queue, as far as Slurm can."""


class RunCommand(Step):
    """Run a command with `sh -eu`, as root. Exit code 75 means "not now": it runs again later, and uses up no try."""

    main_key = "command"
    command: Annotated[Text, Shell] = Field(description="Lines of shell.")
    title: str = Field(default="", description="What reports call it. By default `run` and the command's first word.")
    where: Annotated[Literal["node", "head"], AnyCase] = Field(
        default="node", description="`node`, or `head`: where smedic runs, as the same user."
    )
    beside_jobs: bool = Field(default=False, description="It harms no job, so the node need not be held or idle.")

    @property
    def is_disruptive(self) -> bool:
        return not self.beside_jobs


class Restart(Disruptive):
    """Restart a service. For Fabric Manager, GPUs that have joined the fabric get a `reset` in between."""

    main_key = "service"
    service: Names = Field(
        min_length=1, description="Its unit. Of several, the first that is enabled, or else installed."
    )
    services: Names = Field(default=GPU_SERVICES, description="Those to stop if the GPUs are reset.")


class Register(Disruptive):
    """Restart slurmd, and wait until Slurm accepts the node.

    It fails if the node has lost hardware. If it has lost none and Slurm still refuses it, it never escalates.
    """


class EndStrays(Disruptive):
    """End the GPU processes that the `processes` check does not spare."""


class Reset(Disruptive):
    """Stop what has the GPUs open, reset them all, restore the MIG layout, and start it all again."""

    services: Names = Field(default=GPU_SERVICES, description="Those to stop if they run, in this order.")
    retries: Never = 0


class RestoreMig(Disruptive):
    """Bring back the MIG layout: that of the settings, else the last that passed, else `Gres` spread evenly."""

    services: Names = Field(default=GPU_SERVICES, description="Those to stop if they run, in this order.")


class BootingStep(Disruptive):
    services: Names = Field(default=GPU_SERVICES, description="Those to stop while MIG is restored.")
    deadline: Deadline = Field(default=1800, description="For the node to come back.")
    retries: Never = 0


class Reboot(BootingStep):
    """Reboot, wait for the node, and restore the MIG layout."""

    main_key = "command"
    command: Annotated[Text, Shell] = Field(default="systemctl reboot", description="What starts it, on the node.")
    when_stuck: str | None = Field(
        default=None, description="In place of `escalate`, if a node with a BMC does not go down or come back."
    )


class PowerCycle(BootingStep):
    """Cut the power of a dead node and turn it on again, wait for slurmd, and restore the MIG layout."""


class RunChecks(Step):
    """Run the default checks and the one behind the hold. It fails if one fails or is unknown, once settled."""

    main_key = "must_pass"
    must_pass: Names = Field(default=(), description="Checks that may neither warn nor skip.")
    retries: int = Field(default=4, ge=0, le=100, description="Only while nothing needs more than a `fix`.")


class Diagnose(Disruptive):
    """Run `dcgmi diag`. It is left out where there is no DCGM, or MIG rules it out."""

    main_key = "level"
    level: int = Field(default=2, ge=2, le=4, description="It is raised to a level that the node has failed.")
    deadline: Deadline | None = Field(default=None, description="By default as for `smedic diag`.")  # type: ignore[assignment]


class NetworkTest(Disruptive):
    """Run `smedic nettest` with idle nodes as partners. It is left out where nccl-tests is not installed."""

    deadline: Deadline = Field(default=3600, description="For idle partners to turn up.")


class Compare(Step):
    """Record which serials and versions have changed since the node left service.

    It fails if a GPU that had to be replaced is still there, if GPUs or ports are fewer, or if `drift` finds it odd.
    """


class Repeat(Step):
    """Run the steps since the last `wait` again, until they have run for so long in all."""

    main_key = "for"
    seconds: Duration = Field(alias="for", description="Time in which the run waits or is interrupted does not count.")


class Bundle(Step):
    """Save what `smedic bundle` would."""


class Notify(Step):
    """Send a message to the destinations under `notify`."""

    main_key = "text"
    text: Text = Field(description="The message.")


class Approve(OpenEnded):
    """Wait for `smedic approve`."""

    main_key = "text"
    text: Text = Field(default="go on", description="What is being asked for.")


class Resume(RunChecks):
    """Run the checks once more, and if they pass return the node to service."""

    main_key = "text"
    text: str = Field(default="", description="For the history, such as a ticket.")


class HandOver(Step):
    """End the run, and leave the node held for a person."""

    main_key = "text"
    text: Text = Field(description="Why, as Slurm's reason will say.")
    remedy: Annotated[Remedy, AnyCase] = Field(default=Remedy.FIX, description="The least that the reason names.")


STEPS: dict[str, type[Step]] = {
    "drain": Drain,
    "wait": Wait,
    "requeue": Requeue,
    "run": RunCommand,
    "restart": Restart,
    "register": Register,
    "end-strays": EndStrays,
    "reset": Reset,
    "restore-mig": RestoreMig,
    "reboot": Reboot,
    "power-cycle": PowerCycle,
    "check": RunChecks,
    "diagnose": Diagnose,
    "nettest": NetworkTest,
    "compare": Compare,
    "repeat": Repeat,
    "bundle": Bundle,
    "notify": Notify,
    "approve": Approve,
    "resume": Resume,
    "hold": HandOver,
}
WORDS = {kind: word for word, kind in STEPS.items()}


def title(step: Step) -> str:
    match step:
        case RunCommand():
            return step.title or f"run {_program(step.command) or 'a command'}"
        case Restart():
            return f"restart {step.service[0]} or its like" if step.service[1:] else f"restart {step.service[0]}"
        case Diagnose():
            return f"diagnose at level {step.level}"
        case Repeat():
            return f"repeat for {spell(Repeat.model_fields['seconds'], step.seconds)}"
    return WORDS[type(step)]


def _program(command: str) -> str | None:
    """The first word, if it is plainly a program. Everyone can read a title, and all else may hold a secret."""
    lines = (line.strip() for line in command.split("\n"))
    first = next((line for line in lines if line and not line.startswith("#")), "")
    word = re.match(r"[\w./-]+(?=[\s;]|$)", first)
    return word[0] if word and word[0] not in _SHELL_WORDS else None
