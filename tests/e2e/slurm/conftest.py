import os

import pytest

from bed.cluster import Bed
from bed.layout import Layout


@pytest.fixture
def spare_bed(runtime, debian):
    """Three nodes for one test, which may leave them in a state with no quick way back."""
    bed = Bed.up(f"spare-{os.getpid()}", Layout(3, debian=debian), runtime)
    yield bed
    bed.down()
