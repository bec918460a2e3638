import pytest

from schedules import Schedule


@pytest.fixture
def cluster():
    return Schedule().nodes("a[1-4]", leaf="a").nodes("b[1-4]", leaf="b")
