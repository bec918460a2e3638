import pytest

from night import Night, ProbedNight


@pytest.fixture
def night(monkeypatch):
    return Night(monkeypatch)


@pytest.fixture
def probed(monkeypatch):
    return ProbedNight(monkeypatch, size=5)
