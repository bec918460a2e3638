import pytest

from night import Night, ProbedNight
from workshop import Workshop


@pytest.fixture
def night(monkeypatch):
    return Night(monkeypatch)


@pytest.fixture
def probed(monkeypatch):
    return ProbedNight(monkeypatch, size=5)


@pytest.fixture
def shop(night, tmp_path, monkeypatch):
    return Workshop(night, tmp_path, monkeypatch)
