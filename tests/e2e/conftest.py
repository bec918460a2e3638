import os
from dataclasses import replace

import pytest

from admin import Admin
from bed.cluster import Bed, best_runtime
from bed.demo import NEEDS
from bed.layout import Layout
from slurm_admin import SlurmAdmin

LONGEST = (
    *("test_upgrade", "test_sabotage", "test_every_transport", "test_remediate", "test_dead_nodes"),
    *("test_playbook_run", "test_interruptions", "test_short_run", "test_diag", "test_every_fault", "test_examples"),
    *("test_night", "test_awkward_nodes", "test_slurms_holds", "test_hooks", "test_commands", "test_bed_bmcs"),
    *("test_simulated_slurm", "test_locate", "test_bmcs", "test_other_users"),
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """A file runs on one worker, so a long one that started late would end long after all the others."""

    def rank(item):
        if item.nodeid.startswith("tests/e2e/") and item.path.stem in LONGEST:
            return LONGEST.index(item.path.stem)
        return len(LONGEST)

    items.sort(key=rank)


@pytest.fixture(scope="session")
def debian():
    return int(os.environ.get("TESTBED_DEBIAN", "12"))


@pytest.fixture(scope="session")
def runtime():
    """A runtime that is named must work."""
    return os.environ.get("TESTBED_RUNTIME") or best_runtime() or pytest.skip(NEEDS)


@pytest.fixture(scope="module")
def bed(request, runtime, debian):
    """A new bed for each file, so that no result depends on which files a worker has had before.

    It has four GPU nodes and no accounting, unless the file has a `LAYOUT`.
    """
    layout = getattr(request.module, "LAYOUT", Layout(4))
    bed = Bed.up(f"tests-{os.getpid()}", replace(layout, debian=debian), runtime)
    yield bed
    bed.down()


@pytest.fixture
def admin(bed):
    admin = Admin(bed)
    yield admin
    admin.clean_up()


@pytest.fixture
def slurm(bed, admin):
    slurm = SlurmAdmin(bed)
    yield slurm
    admin.clean_up()
    slurm.return_to_idle()
