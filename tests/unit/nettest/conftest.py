import pytest

from driver.network import with_network


@pytest.fixture
def slurm(fake):
    """Eight nodes under two switches. No test may leave a job, a reservation or a guard behind."""
    slurm = with_network(fake)
    yield slurm
    slurm.maintenance = {}
    assert (slurm.reservations(), slurm.guards, [job for job in slurm.running() if job.is_nettest]) == ([], {}, [])
