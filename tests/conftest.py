import gc
from itertools import count

import pytest
from hypothesis import settings

from smedic.history import gap_marker

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(200_000)  # As smedic's entry point does.
_NUMBERS = count()


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(autouse=True)
def nothing_of_this_machine(monkeypatch, tmp_path_factory):
    empty = tmp_path_factory.getbasetemp() / "empty.yaml"
    empty.touch()
    monkeypatch.setenv("SMEDIC_CONFIG", str(empty))
    monkeypatch.setenv("SMEDIC_STATE_DIR", str(tmp_path_factory.mktemp(f"state{next(_NUMBERS)}", numbered=False)))
    monkeypatch.setattr(gap_marker, "RUN", tmp_path_factory.getbasetemp())
