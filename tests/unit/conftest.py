import pytest

from night import Night


@pytest.fixture
def night(monkeypatch):
    return Night(monkeypatch)
