import time

from made_up import DOUBLE_BIT
from smedic.core.findings import Logged
from smedic.core.records import Observation
from smedic.core.samples import Kept
from smedic.history.journal import Journal
from smedic.history.store import Store
from smedic.settings.schema import Settings


def test_a_logged_event_is_dated_from_its_nodes_answer_however_long_the_sweep_takes(tmp_path):
    journal, started = Journal(Store(tmp_path), Settings(), writes=False), time.time() - 300
    seen = Observation((), samples={"xid": Kept(started, {})}, logged=(Logged(DOUBLE_BIT, 60),), read_at=started + 2)

    journal.observe("gpu01", seen, started)

    assert [(event.kind, event.at) for event in journal.batch.events] == [("log-fault", started + 2 - 60)]
