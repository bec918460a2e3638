import os

import pytest

from admin import Admin
from bed.cluster import Bed, best_runtime
from bed.demo import NEEDS
from bed.layout import EXTRAS, Layout
from slurm_admin import SlurmAdmin


@pytest.fixture(scope="session")
def debian():
    return int(os.environ.get("TESTBED_DEBIAN", "12"))


@pytest.fixture(scope="session")
def runtime():
    """A runtime that is named must work."""
    return os.environ.get("TESTBED_RUNTIME") or best_runtime() or pytest.skip(NEEDS)


@pytest.fixture(scope="module")
def bed(runtime, debian):
    """A new one for each file, so that no result depends on which files a worker has had before."""
    bed = Bed.up(f"tests-{os.getpid()}", Layout(8, EXTRAS, debian, accounting=True), runtime)
    yield bed
    bed.down()


@pytest.fixture
def admin(bed):
    admin = Admin(bed)
    yield admin
    admin.tidy_up()


@pytest.fixture
def slurm(bed, admin):
    slurm = SlurmAdmin(bed)
    yield slurm
    admin.tidy_up()
    slurm.return_to_idle()
