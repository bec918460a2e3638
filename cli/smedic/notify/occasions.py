"""When those on call are told. `alerts.py` says what is open, `pager.py` what is new, and `delivery.py` sends it."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.history.store import Store
from smedic.model.alerts import Alert, Urgency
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
    transaction: Transaction, concerns: Concerns, report: Report, *, is_routine: bool, sites_file: str | None
) -> None:
    """Tell what is new, and release the lock. `sites_file` is given if the sweep has read the site's own settings."""
    transaction.save()  # This shows whether the history can record what is about to be sent.
    pager, trouble = Pager(transaction), None
    try:
        own = destinations(transaction.settings.notify)
    except SmedicError as error:
        # An admin who may not read the file leaves the news to cron.
        if sites_file is None or not pager.destinations or not transaction.store.is_ours:
            raise
        trouble = str(error)
        pager.troubles.append(trouble)
    else:
        if sites_file is None:
            pager.add_destinations(own)
        else:
            pager.set_destinations(own, sites_file)

    before, remarks = pager.state.alerts, {node.name: node.remark for node in report.nodes}
    current = alerts.open_alerts(concerns, transaction, before, remarks)
    if not is_routine:
        current = _only(current, before, [*remarks, *(subject for subject in current if not current[subject].node)])
    if not transaction.is_reliable:  # A case that only the history knows has not ended.
        current = {subject: alert for subject, alert in before.items() if alert.node} | current
    if trouble:
        lines = [trouble, "smedic uses the last good destinations."]
        current[alerts.DESTINATIONS] = alerts.own_trouble(alerts.DESTINATIONS, "notify does not load", lines, pager.now)
    if sites_file is None:
        current |= {key: before[key] for key in (alerts.SWEEP, alerts.DESTINATIONS) if key in before}
    pager.update(current, muted=_told_before_alerts_were_kept(transaction))
    if transaction.is_reliable and (daily := digest(transaction, pager.state.alerts, pager.now)):
        pager.post(daily, is_routine=True)
    try:
        pager.deliver(heartbeat=is_routine and sites_file is not None)
    finally:
        if is_routine and transaction.is_reliable and any(one.is_for_owners for one in pager.state.destinations):
            from smedic.notify.owners import mail_owners

            mail_owners(transaction.context, pager.state.judged_runs)


def update_nodes(pager: Pager, concerns: Concerns, names: Collection[str], *, have_heard: bool = False) -> None:
    """Update the alerts of some nodes between sweeps. With `have_heard`, people need no message below a page."""
    pager.add_destinations(destinations(pager.transaction.settings.notify))
    before = pager.state.alerts
    current = alerts.open_alerts(concerns, pager.transaction, before, {})
    common = [subject for subject, alert in before.items() if not alert.node and subject in current]
    current = {s: alert for s, alert in before.items() if not alert.node} | _only(current, before, [*names, *common])
    muted = [name for name in names if have_heard and name in current and current[name].urgency is not Urgency.PAGE]
    pager.update(current, muted=muted)


def after_acknowledging(context: Context, names: Collection[str]) -> None:
    """End the pages at once, and not with the next sweep."""
    with Transaction.open(context) as transaction:
        transaction.catch_up(context.slurm.cluster())
        if transaction.is_reliable:
            pager = Pager(transaction)
            update_nodes(pager, concerns_of(transaction), names)
            pager.deliver()


def after_failed_sweep(error: Exception, config: Path | None, settings_file: str, *, is_whole: bool) -> None:
    """Page for a sweep that could not run. One that is not whole may only have had a typing error in its targets."""
    words = str(error) if isinstance(error, SmedicError) else f"a bug in smedic: {type(error).__name__}"
    try:
        settings = load(config)
    except SmedicError as mistake:
        page_for_sweep(Context.of(salvage(config)), settings_file, "the settings do not load", str(mistake))
        return
    if isinstance(error, SlurmError):
        page_for_sweep(Context.of(settings), settings_file, "the Slurm controller does not answer", words)
    elif is_whole or not isinstance(error, SmedicError):
        page_for_sweep(Context.of(settings), settings_file, "sweeps cannot run", words)


def page_for_sweep(context: Context, settings_file: str, summary: str, error: str) -> None:
    """Page the last good destinations, if the sweep had the site's settings. The sweep's own error is shown anyway."""
    if not (Store().has_alerts or context.settings.notify.is_set):
        return
    with suppress(SmedicError), Transaction.open(context) as transaction:
        pager = Pager(transaction)
        if pager.state.settings_file not in (None, settings_file):
            return
        with suppress(SmedicError):
            pager.set_destinations(destinations(context.settings.notify), settings_file)
        lines = [error, "Until that is mended no node is checked, drained or resumed."]
        trouble = alerts.own_trouble(alerts.SWEEP, summary, lines, pager.now)
        pager.update({**pager.state.alerts, alerts.SWEEP: trouble})
        pager.deliver(heartbeat=True)


def forget_destinations(transaction: Transaction, settings_file: str) -> None:
    """The site's settings no longer name any."""
    pager = Pager(transaction)
    pager.set_destinations([], settings_file)
    pager.save()


def _only(current: Mapping[str, Alert], before: Mapping[str, Alert], subjects: Collection[str]) -> dict[str, Alert]:
    """The current alerts of these subjects. Every other alert that is still open stays as it was told."""
    is_open = {subject for subject, old in before.items() if subject in current and current[subject].case == old.case}
    return {subject: before[subject] for subject in is_open} | {s: current[s] for s in subjects if s in current}


def _told_before_alerts_were_kept(transaction: Transaction) -> list[str]:
    """The nodes whose failures an earlier release has told. It kept that in their records."""
    records = [record for record in transaction.state.records.values() if record.told.paged]
    for record in records:
        transaction.update(record.name, told=replace(record.told, paged=()))
    return [record.name for record in records]
