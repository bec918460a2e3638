"""A transaction that also has the ledger, in which each repair's progress is stored."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.history.repairs import Ledger, Run
from smedic.history.store import Store
from smedic.policy.requests import Actor
from smedic.repair.language.library import Library
from smedic.util.errors import SmedicError
from smedic.util.files import make_folder


@dataclass(frozen=True)
class News:
    """What a playbook has to tell those on call about a node."""

    node: str
    text: str
    needs_a_person: bool = False
    next_command: str = "node"
    may_mention: bool = False
    """The text is the site's own, so it may mention people in a chat."""


class Reporter(Protocol):
    """How the engine reaches people. The command passes one in."""

    def post(self, news: Sequence[News], transaction: "RepairTransaction") -> Callable[[], None] | None:
        """Put the news into the outbox. Returns the function that releases the lock and sends it."""

    def write_bundle(self, name: str, folder: Path, transaction: Transaction) -> Path:
        """Write the node's bundle into the folder."""

    def write_page(self, run: Run, path: Path, transaction: Transaction) -> None:
        """Write the run's results to the file."""


class RepairTransaction(Transaction):
    def __init__(self, context: Context, store: Store, *, writes: bool) -> None:
        super().__init__(context, store, writes=writes)
        self.ledger, self._stored = Ledger(), Ledger()
        self.actor = Actor.PLAYBOOK
        self.reporter: Reporter | None = None
        self.news: list[News] = []
        self.progress: list[tuple[str, str]] = []
        """A node's name and a line of text, for whoever watches the run."""
        self.requeued: set[str] = set()
        """The ids of the jobs that a step has requeued in this transaction."""

    @classmethod
    @contextmanager
    def open_ledger(cls, context: Context, reporter: Reporter | None = None) -> Iterator[Self]:
        """Raises if the history is in trouble, because nobody would then know what has been done to a node."""
        with cls.open(context, catch_up=True, is_one_of_many=True) as transaction:
            transaction.reporter = reporter
            transaction._load_ledger()
            transaction._save_with_ledger()
            yield transaction
            transaction._write_pages()
            deliver = None
            # Sweeps report the destinations that fail, and send what is left in the outbox.
            if reporter and transaction.news:
                with suppress(SmedicError):
                    deliver = reporter.post(transaction.news, transaction)
            try:
                transaction._save_with_ledger()
            finally:  # The alerts are on record as told.
                if deliver:
                    with suppress(SmedicError):
                        deliver()

    @classmethod
    @contextmanager
    def open_to_stop(cls, context: Context, reporter: Reporter | None) -> Iterator[Self]:
        """Goes on without whatever is broken, and lists that in `troubles`."""
        with cls.open(context) as transaction:
            with transaction.tolerant():
                transaction.catch_up(context.slurm.cluster())
            with transaction.tolerant():
                transaction._load_ledger()
            yield transaction
            transaction.reporter = reporter
            transaction._write_pages()
            with transaction.tolerant():
                clerk = transaction.store.clerk
                if transaction._stamp_changes() and (trouble := clerk.save_ledger_somehow(transaction.ledger)):
                    raise SmedicError(trouble)

    @cached_property
    def library(self) -> Library | None:
        """None if a playbook does not load. That stops no repair that has begun, since the ledger has its text."""
        with suppress(SmedicError):
            return Library.load(self.settings)
        return None

    @property
    def own_bundle_folder(self) -> Path:
        """For bundles and pages, unless `playbooks.bundle_dir` is set."""
        return self.store.folder / "bundles" if self.store.is_ours else Path.home() / "smedic-bundles"

    def _write_pages(self) -> None:
        """Write the page of each run that has new results. If that fails, the run goes on."""
        folder = self.settings.playbooks.bundle_dir or self.own_bundle_folder
        for run in self.ledger.runs.values():
            stored = self._stored.runs.get(run.id)
            if not (self.reporter and stored and run.results != stored.results):
                continue
            path = folder / f"{run.playbook}-{time.strftime('%Y%m%d-%H%M', time.localtime(run.began))}-{run.id}.html"
            try:
                make_folder(folder)
                self.reporter.write_page(run, path, self)
                run.page, run.page_error = str(path), None
            except SmedicError as error:
                run.page, run.page_error = None, str(error)

    def _load_ledger(self) -> None:
        self.ledger = self.store.clerk.ledger()
        self._stored = deepcopy(self.ledger)

    def _save_with_ledger(self) -> None:
        """The history goes first, so that a run that is killed in between repeats a phase and loses nothing of it."""
        self.save()
        if not self.is_reliable:
            raise SmedicError(f"playbooks need the history: {self.troubles[0]}")
        if self._stamp_changes():
            self.store.clerk.save_ledger(self.ledger)
            self._stored = deepcopy(self.ledger)

    def _stamp_changes(self) -> bool:
        """Date the repairs that have changed, and drop old ones. Returns whether the ledger has to be saved."""
        if self.ledger == self._stored:
            return False
        for name, repair in self.ledger.repairs.items():
            if repair != self._stored.repairs.get(name):
                repair.changed = self.clock.now()
        self.ledger.forget_old(self.timekeeper.now)
        return True
