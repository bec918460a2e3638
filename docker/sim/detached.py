"""smedic's detached commands on a simulated node: the protocol of `remote/detached.sh`, and what each script does."""

from collections.abc import Callable
from importlib.resources import files

from sim import outputs
from sim.machine import Command, SimMachine
from sim.slurm_commands import NotSimulated
from smedic.remote.detached import DetachedCommand, JobGuard
from smedic.repair.scripts import FABRIC_MANAGER, NEEDS_RESET

SECONDS = {"reset": 20, "diagnostic": 60}
"""All else takes two."""
_GPUS, _STRAYS = ((files("smedic.repair") / name).read_text() for name in ("gpus.sh", "strays.sh"))
_HARMLESS = ("restart slurmd", "end a stuck slurmstepd", "look for leftovers", "read the last boot's log")
_BY_WORDS = {
    "systemctl restart slurmd": "restart slurmd",
    "chronyc makestep": "step the clock",
    "UnkillableStepTimeout": "end a stuck slurmstepd",
    "still there: ": "look for leftovers",
    "Kernel panic": "read the last boot's log",
    "systemctl reboot": "reboot",
}


def answer(machine: SimMachine, order: DetachedCommand) -> str:
    """What the node prints."""
    running = [one for one in machine.commands.values() if not one.end]
    known, is_taken = machine.commands.get(order.id), any(one.is_exclusive for one in running)
    if order.verb == "busy" and (is_taken or (known and not known.end)):
        return "running\n"
    if order.verb in ("look", "busy"):
        return f"boot {machine.boot_id}\n"
    if order.boot not in ("", machine.boot_id):
        return "rebooted\n"
    until = machine.timeline.now + order.abandon_after
    if known and order.verb == "stop":
        if known.is_watched:
            machine.stop(known, "stopped", 143)
    elif known:
        known.until = until
    elif order.verb == "start":
        if is_taken and order.guard is not JobGuard.NONE:
            return "taken\n"
        what = _name_of(order.argv)
        is_watched, is_exclusive = order.guard is JobGuard.WATCHED, order.guard is not JobGuard.NONE
        known = Command(what, what not in _HARMLESS, is_watched, until, is_exclusive)
        machine.start(order.id, known, SECONDS.get(what, 2), _effect(machine, what, order.argv))
    if not known:
        return "gone\n"
    machine.asked_at = machine.timeline.now
    return "ended {} {}\n{}".format(*known.end) if known.end else "running\n"


def _name_of(argv: tuple[str, ...]) -> str:
    if argv[0] == "dcgmi":
        return "diagnostic"
    script, *arguments = argv[argv.index("sh") + 2 :]
    if script.endswith(_GPUS) and arguments[1] != "mig":
        return "reset"
    if script.endswith(_STRAYS):
        return "end strays"
    for unit, what in {FABRIC_MANAGER: "fabric manager", "slurmd": "slurmd", "chrony": "chrony"}.items():
        if unit in arguments:
            return f"restart {what}"
    if what := next((what for words, what in _BY_WORDS.items() if words in script), ""):
        return what
    raise NotSimulated(script)


def _effect(machine: SimMachine, what: str, argv: tuple[str, ...]) -> Callable[[], tuple[int, str]]:
    def result() -> tuple[int, str]:
        faults = machine.faults
        if what == "diagnostic":
            return outputs.diagnostic(machine, int(argv[3]))
        if what == "reset" and faults & {"gpu-lost", "driver-hang", "leftover"}:
            return 1, "Unable to reset the GPUs: Unknown Error\n"
        if what == "restart fabric manager" and "fm-never-started" not in faults:
            return NEEDS_RESET, ""
        if what == "look for leftovers" and "leftover" in faults:
            return 1, "still there: 4711 D python\n"
        if what == "reboot":
            machine.timeline.after(1, machine.reboot)
        else:
            machine.apply(what)
        return 0, ""

    return result
