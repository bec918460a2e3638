"""Network tests on a `ClusterDriver`, with the simulator's jobs, steps and cleaner."""

from driver.slurm import SlurmDriver
from sim.network import FOUND, SimProcess
from smedic.nettest.run import Nettest
from smedic.policy.holds import hold_on
from smedic.policy.nettest import NettestOptions

__all__ = ["FOUND", "nettest", "problems", "with_network"]


class NetworkDriver(SlurmDriver):
    """It checks at each write that no node of `stay_out` can take a user's job."""

    def __init__(self, clock, wire):
        super().__init__(clock, wire)
        self.network, self.steps, self.allocations = wire.cluster.network, [], []
        self.network.seconds = 0
        self.refusal, self.partition = None, super().partitions()["gpu"]
        self.stay_out, self.moments, self.kill_at = set(), 0, None
        self.before_step = lambda nodes: None
        wire.traps.append(self._at_a_write)

    def assert_all_stay_out(self):
        assert all(hold_on(self.nodes[name]) or self.controller.is_reserved(name) for name in self.stay_out)

    def _at_a_write(self, kind, node, is_done):
        """Before and after each. Steps count only where their number of nodes changes."""
        is_alike = len(self.steps) > 1 and len(self.steps[-1]) == len(self.steps[-2])
        if kind == "read" or (kind == "srun" and (is_done or is_alike)):
            return
        self.assert_all_stay_out()
        if self.moments == self.kill_at:
            self.controller.timeline.current.kill()
        self.moments += 1

    def partitions(self):
        return {"gpu": self.partition}

    def allocate(self, reservation, nodes, options, wait):
        if self.refusal:
            refused = SimProcess(self.controller.timeline)
            refused.end(self.refusal, 1)
            return refused
        self.allocations.append((sorted(nodes), options))
        return super().allocate(reservation, nodes, options, wait)

    def start_step(self, job, nodes, words):
        self.before_step(nodes)
        self.steps.append(tuple(nodes))
        assert not any(set(one.nodes) & set(nodes) for one in self.jobs if not one.is_nettest), "it has met a job"
        return super().start_step(job, nodes, words)

    def cancel_the_test(self):
        for title in self.controller.reservations:
            self.printed("scancel", f"--reservation={title}")


def with_network(fake):
    fake.slurm = NetworkDriver(fake.clock, fake.wire)
    return fake.slurm


def nettest(fake, names=None, watch=lambda run: None, **options):
    """The run, once it has ended. With no names, all nodes are its targets."""
    fake.now += 10
    run = Nettest(fake.context, names.split() if names else list(fake.slurm.nodes), NettestOptions("alice", **options))
    run.complete(lambda: watch(run))
    return run


def problems(run):
    found = {
        name: [one.code for one in result.findings if one.status != "pass"] for name, result in run.results.items()
    }
    return {name: " ".join(codes) for name, codes in found.items() if codes}
