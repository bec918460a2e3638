import pytest

from bed import namespaces


@pytest.fixture(autouse=True)
def _as_root(runtime):
    if runtime != "namespaces" and not namespaces.available():
        pytest.skip("the fault test needs root on Linux")
