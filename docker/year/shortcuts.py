"""What makes each of smedic's runs cheap on a large cluster. `sparing_cron` makes the runs few."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any
from unittest.mock import patch

from sim import shortcuts
from smedic import sweep as sweeping
from smedic.collect.catalogue.selection import Selection
from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.history import database
from smedic.history.repairs import Ledger
from smedic.model.cases import Case
from smedic.model.records import THIS_HOST, NodeRecord
from smedic.notify.repairs import OnCallReporter
from smedic.policy import holds
from smedic.remote.detached import CommandState, DetachedCommand, Reply
from smedic.remote.transport import Host
from smedic.repair import runner
from smedic.repair.language.playbook import Playbook
from smedic.settings.schema import NodeShare
from smedic.slurm.cluster import Cluster
from smedic.slurm.nodes import Node
from smedic.slurm.reservations import guards_in
from smedic.slurm.topology import SwitchTopology
from year.head import YearHead, YearRemote, YearSlurm
from year.troubles import HOUR

POLL, LONGEST_WAIT = 10, 660
"""Seconds between two looks at a command, and until the runner gets a round although nothing has changed."""


@dataclass
class Sight:
    """The nodes that smedic sees, and what has been read of them. All others are healthy, and have no case."""

    names: Sequence[str] = ()
    changes: int = 0
    """It grows when a waiting repair can go on."""
    parsed: dict[str, tuple[object, Node]] = field(default_factory=dict)
    topology: SwitchTopology | None = None


class QuickSlurm(YearSlurm):
    sight: Sight

    def cluster(self) -> Cluster:
        nodes = {name: self.node(name) for name in self.sight.names}
        guards = guards_in(self.reservations()) if self.controller.reservations else {}
        return Cluster(nodes, self.running(), at=self.clock.now(), guarded=guards)

    def node(self, name: str) -> Node:
        node, reservations = self.controller.nodes[name], self.controller.reservations.values()
        is_reserved = any(name in one.nodes for one in reservations) and self.controller.is_reserved(name)
        state = node.standing, node.is_silent, node.booted, node.last_busy, node.job is None, is_reserved
        if (known := self.sight.parsed.get(name)) is None or known[0] != state:
            known = self.sight.parsed[name] = state, super().node(name)
        return known[1]

    def topology(self) -> SwitchTopology:
        self.sight.topology = self.sight.topology or super().topology()
        return self.sight.topology


class QuickRemote(YearRemote):
    sight: Sight

    def send(self, commands: Mapping[Host, DetachedCommand], *, sudo: bool | None) -> dict[str, Reply]:
        """It answers only when a command has got further, which spares the runner the rounds in between."""
        first = replies = super().send(commands, sudo=sudo)
        is_waiting = all(reply.state in (CommandState.RUNNING, CommandState.SILENT) for reply in first.values())
        if commands and is_waiting and all(command.verb == "start" for command in commands.values()):
            end, changes = self.timeline.now + LONGEST_WAIT, self.sight.changes
            while replies == first and self.timeline.now < end and self.sight.changes == changes:
                self.timeline.wait(POLL)
                replies = super().send(commands, sudo=sudo)
        return replies


class QuickHead(YearHead):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.sight = Sight()

    def access(self, context: Context) -> tuple[YearSlurm, YearRemote]:
        slurm, remote = QuickSlurm(self.settings.slurm, context.clock, self.wire), QuickRemote(self.settings, self.wire)
        slurm.sight = remote.sight = self.sight
        return slurm, remote

    def sweep_only(self, names: Sequence[str]) -> None:
        """Cron's sweep, without the nodes that would show what they showed before."""

        def sweep(context: Context) -> None:
            hosts, mode = [Host(name, name) for name in names], sweeping.Mode(apply=True, quiet=True)
            sweeping.sweep(context, hosts, context.slurm.cluster(), Selection(context.settings), mode, lambda: None)

        self.start("sweep", sweep)

    @contextmanager
    def shortcuts(self) -> Iterator[None]:
        share, size = NodeShare.of, len(self.cluster.names)
        with ExitStack() as stack:
            stack.enter_context(shortcuts.caches())
            for owner, name, value in (
                (NodeShare, "of", lambda limit, total: share(limit, size)),
                (database, "_records", partial(_records_in_sight, self.sight)),
                (Transaction, "_follow", _skipping_repeats(Transaction._follow)),
                (Transaction, "prune", lambda transaction: None),
                (Ledger, "forget_old", _forgetting_sooner(Ledger.forget_old)),
                (Playbook, "source", property(_once_each(vars(Playbook)["source"].fget))),
                (holds, "_our_hold", lru_cache(1024)(holds._our_hold)),
                (OnCallReporter, "write_bundle", lambda reporter, name, folder, transaction: folder / name),
                (runner, "SHORTEST_PAUSE", POLL),
                (runner, "LONGEST_PAUSE", 5 * POLL),
            ):
                stack.enter_context(patch.object(owner, name, value))
            yield


def _records_in_sight(sight: Sight, db: sqlite3.Connection, query: str) -> list[NodeRecord]:
    query = """
        SELECT record, document FROM nodes LEFT JOIN cases ON node = name AND closed IS NULL
        WHERE name IN (SELECT value FROM json_each(?))
    """
    return [_record(*row) for row in db.execute(query, (json.dumps([THIS_HOST, *sight.names]),))]


@lru_cache(1024)
def _record(text: str, case: str | None) -> NodeRecord:
    record: NodeRecord = database.adapter(NodeRecord).validate_json(text)
    return replace(record, case=database.adapter(Case).validate_json(case)) if case else record


def _skipping_repeats(follow: Callable[[Transaction, str], None]) -> Callable[[Transaction, str], None]:
    """If Slurm's view of an idle node has once left its record as it was, the same two will do so again."""
    unchanged: dict[str, tuple[NodeRecord | None, Node | None]] = {}

    def follow_once(transaction: Transaction, name: str) -> None:
        records, node = transaction.state.records, transaction.cluster.nodes.get(name)
        record, (last_record, last_node) = records.get(name), unchanged.get(name, (None, None))
        if record is last_record and node is last_node:
            return
        follow(transaction, name)
        if node and not node.is_allocated and name not in transaction.cluster.guarded and records.get(name) is record:
            unchanged[name] = record, node

    return follow_once


def _forgetting_sooner(forget_old: Callable[[Ledger, float], None]) -> Callable[[Ledger, float], None]:
    """`playbooks.max_failures` looks back an hour. The tries stay for their week."""

    def forget(ledger: Ledger, now: float) -> None:
        ledger.repairs = {n: r for n, r in ledger.repairs.items() if r.stage.is_open or r.changed > now - HOUR}
        forget_old(ledger, now)

    return forget


def _once_each(read: Callable[[Playbook], str]) -> Callable[[Playbook], str]:
    texts: dict[int, tuple[Playbook, str]] = {}

    def read_once(playbook: Playbook) -> str:
        if id(playbook) not in texts:
            texts[id(playbook)] = playbook, read(playbook)
        return texts[id(playbook)][1]

    return read_once
