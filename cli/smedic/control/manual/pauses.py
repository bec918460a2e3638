"""`smedic pause` and `smedic silence`.

They name the nodes whose hooks they could not reach.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from smedic.collect.catalogue import catalogue
from smedic.context import Context
from smedic.control.hook_copies import tell_hooks
from smedic.control.transaction import Transaction
from smedic.history.store import SYSTEM_FOLDER
from smedic.model.findings import NOT_CHECKS, Status
from smedic.model.records import EVERY_NODE, THIS_HOST, Event, EventKind
from smedic.nettest.model import NETTEST
from smedic.policy.controls import Controls, Pause, Silence
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold
from smedic.util.words import nearest

Control = TypeVar("Control", bound=Pause)
Names = Collection[str] | None
"""None is every node."""


@dataclass(frozen=True)
class Change:
    added: Sequence[Pause] = ()
    ended: Sequence[Pause] = ()
    warnings: tuple[str, ...] = ()
    """It may not have its full effect."""
    notes: tuple[str, ...] = ()


def pause(names: Names, until: float, reason: str, context: Context) -> Change:
    new = Pause(fold(names) if names else None, until, context.user, reason)
    return _change(names, context, lambda transaction: Change([new]))


def silence(subject: str, names: Names, until: float, reason: str, context: Context) -> Change:
    new = Silence(fold(names) if names else None, until, context.user, reason, *subject_of(subject, context))

    def plan(transaction: Transaction) -> Change:
        records = transaction.state.records.values()
        if new.code and not any(new.hides(record.name, f) for record in records for f in record.shown.findings):
            return Change([new], notes=(f"none of these nodes has {subject} at present",))
        return Change([new])

    return _change(names, context, plan)


def baseline(subject: str | None, names: Names, until: float | None, reason: str, context: Context) -> Change:
    """Silences each warning that the last sweep left, on just the nodes that have it."""
    check, code = subject_of(subject, context) if subject else (None, None)

    def plan(transaction: Transaction) -> Change:
        if not transaction.last_checked:
            why = next(iter(transaction.troubles), "there is no sweep to take a baseline from; run one first")
            raise SmedicError(why)
        warned: dict[tuple[str, str], set[str]] = defaultdict(set)
        for name, record in transaction.state.records.items():
            is_meant = name != THIS_HOST and (names is None or name in names)
            for finding in transaction.controls.unsilenced(name, record.shown.findings) if is_meant else ():
                is_chosen = check in (None, finding.check) and code in (None, finding.code)
                if is_chosen and finding.status is Status.WARN:
                    warned[finding.check, finding.code].add(name)
        return Change(
            [Silence(fold(on), until, context.user, reason, *key, baseline=True) for key, on in warned.items()]
        )

    return _change(names, context, plan)


def end_pauses(names: Names, context: Context) -> Change:
    return _change(names, context, lambda transaction: Change(ended=transaction.controls.pauses))


def end_silences(subject: str | None, names: Names, context: Context) -> Change:
    check, code = subject_of(subject, context) if subject else (None, None)

    def plan(transaction: Transaction) -> Change:
        silences = transaction.controls.silences
        return Change(ended=[one for one in silences if check in (None, one.check) and code in (None, one.code)])

    return _change(names, context, plan)


def subject_of(text: str, context: Context) -> tuple[str, str | None]:
    check, _, code = text.strip().lower().partition("/")
    if check not in (known := [*catalogue(context.settings), *NOT_CHECKS, NETTEST]):
        raise SmedicError(f"there is no check '{check}'; {nearest(check, known)}")
    return check, code or None


def _change(names: Names, context: Context, plan: Callable[[Transaction], Change]) -> Change:
    """Store the change under the lock, so that no sweep changes a node once this has returned."""
    with Transaction.open(context) as transaction:
        old = transaction.controls
        change, kept, ended = plan(transaction), list[Pause](), list[Pause]()
        for control in (*old.pauses, *old.silences):
            gone, left = _split(control, names, context) if control in change.ended else (None, control)
            ended += filter(None, [gone])
            kept += filter(None, [left])
        kept += change.added
        new = Controls(
            tuple(one for one in kept if not isinstance(one, Silence)),
            tuple(one for one in kept if isinstance(one, Silence)),
        )
        unsaved = transaction.store.clerk.save_controls_somehow(new)
        for controls, verb in ((change.added, ""), (ended, "ended; was ")):
            for control in controls:
                transaction.note(*_events(control, verb, context))
    folder = transaction.store.folder
    notes = list(change.notes)
    if change.added and folder != SYSTEM_FOLDER and "SMEDIC_STATE_DIR" not in os.environ:
        notes.append(f"there is no {SYSTEM_FOLDER}, so only your own sweeps see this in {folder}")
    warnings = (*filter(None, [unsaved]), *transaction.troubles, *tell_hooks(new, names, transaction))
    return Change(change.added, ended, warnings, tuple(notes))


def _split(control: Control, names: Names, context: Context) -> tuple[Control | None, Control | None]:
    """Split a pause or a silence into its part on these nodes, and the rest."""
    if names is None:
        return control, None
    covered = control.names if control.nodes else frozenset(context.slurm.cluster().nodes).union(names)
    inside, outside = covered.intersection(names), covered.difference(names)
    return (
        replace(control, nodes=fold(inside)) if inside else None,
        replace(control, nodes=fold(outside)) if outside else None,
    )


def _events(control: Pause, verb: str, context: Context) -> list[Event]:
    event = Event(context.clock.now(), EVERY_NODE, EventKind.PAUSE, f"{verb}{control.description}", context.user)
    if isinstance(control, Silence):
        event = replace(event, kind=EventKind.SILENCE, check=control.check, code=control.code)
    return [replace(event, node=name) for name in control.names] or [event]
