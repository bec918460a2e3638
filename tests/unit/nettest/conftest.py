import pytest

from fake_network import with_network


@pytest.fixture
def slurm(fake):
    """Eight nodes under two switches. No test may leave a job, a reservation or a guard behind."""
    slurm = with_network(fake)
    yield slurm
    assert (slurm.reservations(), slurm.guards, [job for job in slurm.running() if job.is_nettest]) == ([], {}, [])
