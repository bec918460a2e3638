"""When those on call are told. `alerts.py` says what is open, `pager.py` what is new, and `delivery.py` sends it.

A sweep that cannot run pages only if it has `--quiet`, or `--apply` and no targets, and runs on no terminal.
"""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.history.store import Store
from smedic.model.alerts import Alert, Urgency
from smedic.model.findings import Status
from smedic.model.results import Report
from smedic.notify import alerts
from smedic.notify.destinations import destinations
from smedic.notify.digest import digest
from smedic.notify.pager import Pager
from smedic.settings.load import load, salvage
from smedic.slurm.client import SlurmError
from smedic.status.concerns import Concerns, concerns_of
from smedic.util.errors import SmedicError


def after_sweep(
    transaction: Transaction, concerns: Concerns, report: Report, file: str, *, is_routine: bool, is_cron: bool
) -> None:
    """Tell what is new, and release the lock. `file` has the sweep's settings.

    A routine sweep tells of all cases, and not only of those of its targets. Cron's destinations are the site's, so
    other runs use them too.
    """
    transaction.save()  # This shows whether the history can record what is about to be sent.
    pager = Pager(transaction)
    is_sites = is_cron or (is_routine and pager.knows(file))
    before, remarks = pager.state.alerts, {node.name: node.remark for node in report.nodes}
    current = alerts.open_alerts(concerns, transaction, before, remarks)
    if not is_routine:
        current = _limited_to([*remarks, *_without_node(current)], current, before)
    if not transaction.has_state:
        current = _unconfirmed(before) | current
    current |= _troubles_of_other_sweeps(pager, file if is_sites else None)

    try:
        own = destinations(transaction.settings.notify)
    except SmedicError as error:
        if not (is_sites and file in pager.state.sites and (is_cron or transaction.store.is_ours)):
            raise  # An admin who may not read the file leaves the news to cron.
        own = pager.state.sites[file].destinations
        pager.troubles.append(str(error))
        lines = [str(error), "smedic uses the last good destinations."]
        trouble = alerts.own_trouble(alerts.DESTINATIONS, "notify does not load", lines, pager.now, file)
        current[trouble.key] = trouble
    if is_sites:
        pager.set_destinations(file, own)
    pager.add_destinations(own)

    # A node that is in service, and whose faults are silenced or gone, is no news.
    calm = [name for name, one in concerns.by_node.items() if not (one.view.hold or one.topic)]
    pager.update(current, muted=[*calm, *_told_before_alerts_were_kept(transaction)])
    if transaction.is_reliable and (daily := digest(transaction, pager.state.alerts, pager.now)):
        pager.post(daily)
    try:
        pager.deliver(heartbeat=is_sites)
    finally:
        if is_sites and transaction.is_reliable and any(destination.is_for_owners for destination in own):
            from smedic.notify.owners import mail_owners  # Few sites need all that it loads.

            mail_owners(transaction.context, pager.state.judged_runs)


def update_nodes(pager: Pager, concerns: Concerns, names: Collection[str], *, have_heard: bool = False) -> None:
    """Update the alerts of some nodes between sweeps. With `have_heard`, people need no message below a page."""
    try:
        pager.add_destinations(destinations(pager.transaction.settings.notify))
    except SmedicError:
        if not pager.destinations:
            raise
    before = pager.state.alerts
    current = alerts.open_alerts(concerns, pager.transaction, before, {})
    # An acknowledgement can lower a common cause, but only a sweep opens or ends one.
    common = {subject: current.get(subject, before[subject]) for subject in _without_node(before)}
    current = _limited_to(names, current, before) | common
    muted = [name for name in names if have_heard and name in current and current[name].urgency is not Urgency.PAGE]
    pager.update(current, muted=muted)


def after_acknowledging(context: Context, names: Collection[str]) -> None:
    """End the pages at once, and not with the next sweep."""
    with Transaction.open(context, catch_up=True) as transaction:
        if transaction.is_reliable:
            pager = Pager(transaction)
            update_nodes(pager, concerns_of(transaction), names)
            pager.deliver()


def after_failed_sweep(error: Exception, config: Path | None, settings_file: str) -> None:
    """Page for a routine sweep that could not run."""
    try:
        settings = load(config)
    except SmedicError as mistake:
        settings, summary, error = salvage(config), "the settings do not load", mistake
    else:
        summary = "the Slurm controller does not answer" if isinstance(error, SlurmError) else "sweeps cannot run"
    words = str(error) if isinstance(error, SmedicError) else f"a bug in smedic: {type(error).__name__}"
    page_for_sweep(Context.of(settings), settings_file, summary, re.sub(r"\w+://\S+", "(a URL)", words))


def page_for_sweep(context: Context, settings_file: str, summary: str, error: str) -> None:
    """Page the last good destinations, if the sweep had the site's settings. The sweep's own error is shown anyway."""
    if not (Store().has_alerts or context.settings.notify.is_set):
        return
    with suppress(SmedicError), Transaction.open(context) as transaction:
        pager = Pager(transaction)
        if not pager.knows(settings_file):
            return
        own = site.destinations if (site := pager.state.sites.get(settings_file)) else []
        with suppress(SmedicError):
            own = destinations(context.settings.notify)
        pager.set_destinations(settings_file, own)
        lines = [error, "Until that is mended no node is checked, drained or resumed."]
        trouble = alerts.own_trouble(alerts.SWEEP, summary, lines, pager.now, settings_file)
        pager.update({**pager.state.alerts, trouble.key: trouble})
        pager.deliver(heartbeat=True)


def forget_destinations(transaction: Transaction, settings_file: str) -> None:
    """These settings no longer name any."""
    pager = Pager(transaction)
    if settings_file in pager.state.sites:
        pager.set_destinations(settings_file, [])
        pager.save()


def _without_node(some: Mapping[str, Alert]) -> list[str]:
    return [subject for subject, alert in some.items() if not alert.node]


def _limited_to(
    subjects: Collection[str], current: Mapping[str, Alert], before: Mapping[str, Alert]
) -> dict[str, Alert]:
    """The current alerts of these subjects. Every other alert that is still open stays as it was told."""
    still_open = {name: old for name, old in before.items() if name in current and current[name].case == old.case}
    return still_open | {subject: current[subject] for subject in subjects if subject in current}


def _unconfirmed(before: Mapping[str, Alert]) -> dict[str, Alert]:
    """While the history cannot be read, nobody can tell whether a case has ended. It stays, but pages no more."""
    of_nodes = {subject: alert for subject, alert in before.items() if alert.node}
    pages = (subject for subject, alert in of_nodes.items() if alert.urgency is Urgency.PAGE)
    return of_nodes | {subject: replace(of_nodes[subject], urgency=Urgency.TICKET) for subject in pages}


def _troubles_of_other_sweeps(pager: Pager, own_file: str | None) -> dict[str, Alert]:
    """A trouble with one settings file ends when a sweep with that file works, or when cron no longer uses it."""
    others = {file for file, site in pager.state.sites.items() if file != own_file and pager.now <= site.until}
    return {subject: alert for subject, alert in pager.state.alerts.items() if alert.settings_file in others}


def _told_before_alerts_were_kept(transaction: Transaction) -> list[str]:
    """The nodes of which an earlier release has told all that fails. It kept that in their records."""
    told = []
    for record in [record for record in transaction.state.records.values() if record.told.paged]:
        if all(finding.label in record.told.paged for finding in record.findings if finding.status is Status.FAIL):
            told.append(record.name)
        transaction.update(record.name, told=replace(record.told, paged=()))
    return told
