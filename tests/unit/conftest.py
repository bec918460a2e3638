import pytest

from driver.cluster import ClusterDriver, ProbedCluster
from driver.runner import RunnerDriver


@pytest.fixture
def fake():
    return ClusterDriver()


@pytest.fixture
def probed():
    return ProbedCluster(size=5)


@pytest.fixture
def runner(fake, tmp_path):
    return RunnerDriver(fake, tmp_path)
