"""Network tests on a `FakeCluster`. Slurm's reservations, the job, its steps and the cleaner are made up."""

from dataclasses import replace
from types import SimpleNamespace

from fake_cluster import FakeSlurm, Killed
from smedic.model.probes import Output
from smedic.nettest.run import Nettest
from smedic.parsers import infiniband
from smedic.policy.holds import hold_on
from smedic.policy.nettest import NettestOptions
from smedic.slurm.client import SlurmError
from smedic.slurm.jobs import Job
from smedic.slurm.partitions import Partition
from smedic.slurm.reservations import Reservation, nettests_in

FOUND = "".join(f"smedic-tool - {name} yes yes /opt/{name}\n" for name in ("all_reduce_perf", "alltoall_perf"))
ALONE, PAIRED = 480.0, 92.0


def printed(nodes, model, busbw, wrong=0):
    """What nccl-tests prints. With no `busbw`, it stops after the devices."""
    lines = ["# nThread 1 nGpus 1 minBytes 8 maxBytes 4294967296 step: 4(factor) warmup iters: 2 iters: 10"]
    for rank in range(8 * len(nodes)):
        lines.append(f"#  Rank {rank:2} Group  0 Pid 7 on {nodes[rank // 8]} device {rank % 8} [0x1b] {model}")
    if busbw:
        half = f"5869.38 {busbw / 2:.2f} {busbw:.2f} {wrong}"
        lines += [f"4294967296 1073741824 float sum -1 {half} {half}"]
        lines += [f"# Out of bounds values : {'2 FAILED' if wrong else '0 OK'}", f"# Avg bus bandwidth    : {busbw} "]
    return "\n".join(lines) + "\n"


class FakeProcess:
    def __init__(self, text="", *, ends=True, on_end=lambda: None):
        self.text, self.has_ended, self.on_end = text, ends, on_end

    def output(self):
        return Output(self.text, "", 0) if self.has_ended else None

    def stop(self):
        self.has_ended = True
        self.on_end()

    kill = release = stop


class NetworkSlurm(FakeSlurm):
    """It checks at each write that no node which was held can take a user's job, unless a test says it may return."""

    def __init__(self, size, clock):
        super().__init__(size, clock)
        self.reserved, self.asked, self.steps, self.allocations = {}, None, [], []
        self.alone, self.paired, self.models = {}, {}, {}
        """By node: the share of the healthy figure, or `hang` or `wrong`. `paired` also takes a pair."""
        self.without_tests, self.refusal, self.starts = set(), None, True
        self.ports = ""
        self.partition = Partition("gpu")
        self.stay_out, self.moments, self.kill_at, self.cleaner_dies = set(), 0, None, False
        self.before_step = lambda nodes: None
        self.before_write = self.after_write = lambda name: self.moment()

    def moment(self):
        """Before and after each write. Once smedic is killed, nothing of it reaches Slurm."""
        covered = {*self.guards, *(name for one in self.reservations() for name in one.nodes)}
        assert all(hold_on(self.nodes[name]) or name in covered for name in self.stay_out)
        self.moments += 1
        self.refuse_if_killed()

    def refuse_if_killed(self):
        if self.kill_at is not None and self.moments > self.kill_at:
            raise Killed

    def write(self, change):
        self.moment()
        change()
        self.moment()

    def cluster(self):
        self.refuse_if_killed()
        return replace(super().cluster(), jobs=self.running(), nettests=nettests_in(self.reservations()))

    def reservations(self):
        return [one for one in self.reserved.values() if one.end > self.clock.now()]

    def partitions(self):
        return {"gpu": self.partition}

    def queue(self):
        return getattr(self, "queued", [])

    def running(self):
        if self.asked and self.starts and not any(hold_on(self.nodes[name]) for name in self.asked.nodes):
            assert not any(set(job.nodes) & set(self.asked.nodes) for job in self.jobs), "it has met a job"
            self.jobs, self.asked = (*self.jobs, self.asked), None
        active = {one.name for one in self.reservations()}
        self.jobs = tuple(job for job in self.jobs if not job.is_nettest or job.reservation in active)
        return self.jobs

    def create_guard(self, name, seconds):
        self.write(lambda: FakeSlurm.create_guard(self, name, seconds))

    extend_guard = create_guard

    def delete_guard(self, name):
        self.write(lambda: self.guards.pop(name))

    def reserve(self, name, nodes, user, seconds):
        now = self.clock.now()
        self.write(lambda: self.reserved.update({name: Reservation(name, now, now + seconds, tuple(nodes), True)}))

    def extend_reservation(self, name, seconds):
        self.reserve(name, self.reserved[name].nodes, "", seconds)

    def delete_reservation(self, name):
        if self.job_in(name):
            raise SlurmError("Requested reservation is in use")
        self.write(lambda: self.reserved.pop(name))

    def allocate(self, reservation, nodes, options, wait):
        if self.refusal:
            return FakeProcess(self.refusal)
        self.allocations.append((sorted(nodes), options))
        job = Job("77", "77", "RUNNING", None, tuple(nodes), reservation=reservation)
        self.write(lambda: setattr(self, "asked", job))
        return FakeProcess(ends=False, on_end=lambda: self.refuse_if_killed() or self.cancel(reservation))

    def cancel(self, reservation):
        self.jobs, self.asked = tuple(job for job in self.jobs if job.reservation != reservation), None

    def job_in(self, reservation):
        self.refuse_if_killed()
        return next(
            (job.number for job in (*self.running(), self.asked) if job and job.reservation == reservation), None
        )

    def mark_as_nettest(self, number):
        self.moment()

    def start_step(self, job, nodes, words):
        if not self.steps or len(nodes) != len(self.steps[-1]):
            self.moment()
        self.before_step(nodes)
        self.steps.append(tuple(nodes))
        if infiniband.COMMAND in words:
            return FakeProcess(self.ports)
        if "sh" in words:
            return FakeProcess("smedic-tool -\n" + ("" if nodes[0] in self.without_tests else FOUND))
        faults = [self.alone.get(name, 1) for name in nodes]
        if len(nodes) > 1:
            faults += [self.paired.get(key, 1) for key in (*nodes, tuple(sorted(nodes)))]
        model = self.models.get(nodes[0], "H100")
        if "hang" in faults or job not in self.running():
            return FakeProcess(printed(nodes, model, None), ends="hang" not in faults)
        busbw = (PAIRED if len(nodes) > 1 else ALONE) * min(one for one in (1, *faults) if one != "wrong")
        return FakeProcess(printed(nodes, model, busbw, wrong=int("wrong" in faults)))

    def cleaner(self):
        def release():
            for name, reason in {} if self.cleaner_dies else cleaner.reasons.items():
                if not hold_on(self.nodes[name]):
                    self.hold(name, reason, "root")
                self.guards.pop(name, None)
            if cleaner.reservation and not self.cleaner_dies:
                self.cancel(cleaner.reservation)
                self.reserved.pop(cleaner.reservation, None)

        cleaner = SimpleNamespace(release=release, reservation=None, reasons={})
        cleaner.set = lambda script: self.clean_up_with(cleaner, None, {})
        return cleaner

    def clean_up_with(self, cleaner, reservation, reasons):
        self.refuse_if_killed()
        cleaner.reservation, cleaner.reasons = reservation, reasons


def with_network(fake):
    fake.slurm = NetworkSlurm(len(fake.slurm.nodes), fake.clock)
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
