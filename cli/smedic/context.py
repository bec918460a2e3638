"""The settings, and every way to the outside world. A command makes one context and passes it down."""

from dataclasses import dataclass

from smedic.collect.examine import Examiner
from smedic.history.store import private_places
from smedic.remote.bmc.client import Bmcs
from smedic.remote.client import Remote
from smedic.settings.schema import Settings
from smedic.slurm.client import Slurm
from smedic.util.clock import Clock
from smedic.util.processes import person


@dataclass(frozen=True)
class Context:
    settings: Settings
    slurm: Slurm
    remote: Remote
    bmcs: Bmcs
    examiner: Examiner
    clock: Clock
    user: str
    """Who typed the command, also behind sudo."""

    @classmethod
    def of(cls, settings: Settings) -> "Context":
        """The real cluster. Nothing connects to it until it is used."""
        clock = Clock()
        slurm, remote = Slurm(settings.slurm, clock), Remote(settings)
        bmcs = Bmcs(settings, private_places("bmc-refusals.json"))
        return cls(settings, slurm, remote, bmcs, Examiner(slurm, remote, bmcs, clock), clock, person())
