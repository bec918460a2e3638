import time

from made_up import DOUBLE_BIT
from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.history.store import Store
from smedic.model.checks import Kept
from smedic.model.findings import Logged
from smedic.model.records import Observation
from smedic.settings.schema import Settings


def test_a_logged_event_is_dated_from_its_nodes_answer_however_long_the_sweep_takes(tmp_path):
    transaction, started = Transaction(Context.of(Settings()), Store(tmp_path), writes=False), time.time() - 300
    seen = Observation((), samples={"xid": Kept(started, {})}, logged=(Logged(DOUBLE_BIT, 60),), read_at=started + 2)

    transaction.observe("gpu01", seen, started)

    assert [(event.kind, event.at) for event in transaction.changes.events] == [("log-fault", started + 2 - 60)]
