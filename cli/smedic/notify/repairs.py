"""How the news, bundles and pages of playbooks reach those on call."""

from collections.abc import Callable, Sequence
from pathlib import Path

from smedic.control.transaction import Transaction
from smedic.history.repairs import Run
from smedic.model.alerts import Urgency
from smedic.notify import occasions
from smedic.notify.messages import message
from smedic.notify.pager import Pager
from smedic.repair.transaction import News, RepairTransaction
from smedic.report import run_page
from smedic.report.node import bundle_name, write_bundle
from smedic.report.pages import write_page
from smedic.status.concerns import concerns_of
from smedic.status.details import node_details


class OnCallReporter:
    def post(self, news: Sequence[News], transaction: RepairTransaction) -> Callable[[], None] | None:
        if not transaction.settings.notify.is_set:
            return None
        pager, waiting = Pager(transaction), {one.node for one in news if one.needs_a_person}
        occasions.update_nodes(pager, concerns_of(transaction, transaction.ledger), waiting, have_heard=True)
        for one in news:
            lines = [*one.text.splitlines(), f"Next: smedic {one.next_command} {one.node}"]
            urgency = Urgency.TICKET if one.needs_a_person else Urgency.INFO
            pager.post(message(pager.now, f"{one.node}: {lines[0]}", lines, urgency, may_mention=one.may_mention))
        pager.save()
        return pager.deliver

    def write_bundle(self, name: str, folder: Path, transaction: Transaction) -> Path:
        write_bundle(node_details(name, transaction), path := folder / bundle_name(name), transaction)
        return path

    def write_page(self, run: Run, path: Path, transaction: Transaction) -> None:
        write_page(path, run_page.as_html(run, transaction.state.records, transaction.clock.now()))
