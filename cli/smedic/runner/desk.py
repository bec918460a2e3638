"""The history and the ledger, under their lock. Without them, nobody would know what has been done to a node."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field

from smedic.basics.errors import SmedicError
from smedic.core.records import Message
from smedic.history.clerk import Request
from smedic.history.journal import Journal
from smedic.history.repairs import Ledger, Repair
from smedic.repair.turn import Answer, Turn
from smedic.settings.schema import Settings
from smedic.slurm.client import Slurm


@dataclass
class Desk:
    journal: Journal
    slurm: Slurm
    ledger: Ledger
    stored: Ledger
    unattended: bool
    news: list[Message] = field(default_factory=list)
    lines: list[tuple[str, str]] = field(default_factory=list)
    requeued: set[str] = field(default_factory=set)

    @classmethod
    @contextmanager
    def open(cls, settings: Settings, *, unattended: bool = False) -> Iterator["Desk"]:
        slurm = Slurm(settings.slurm)
        with Journal.open(settings) as journal:
            journal.catch_up(slurm.cluster())
            ledger = journal.store.ledger()
            desk = cls(journal, slurm, ledger, deepcopy(ledger), unattended)
            desk.save()
            yield desk
            if desk.news:
                from smedic.notify import deliver

                with suppress(SmedicError):  # They stay in the outbox, and sweeps complain.
                    deliver(desk.news, journal)
            desk.save()

    def turn(self, repair: Repair, answer: Answer | None = None) -> Turn:
        shared = self.news, self.lines, self.requeued
        return Turn(repair, self.ledger, self.journal, self.slurm, time.time(), self.unattended, *shared, answer)

    def save(self) -> None:
        """The history goes first, so that a run that is killed in between repeats a phase and loses nothing of it."""
        self.journal.save()
        if not self.journal.is_reliable:
            raise SmedicError(f"playbooks need the history: {self.journal.troubles[0]}")
        if self.ledger != self.stored:
            for name, repair in self.ledger.repairs.items():
                repair.changed = repair.changed if repair == self.stored.repairs.get(name) else time.time()
            self.ledger.forget_old(time.time())
            self.journal.store.write(Request(ledger=self.ledger))
            self.stored = deepcopy(self.ledger)
