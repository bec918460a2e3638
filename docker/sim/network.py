"""`salloc` and `srun` for a network test, and what nccl-tests prints on simulated nodes."""

from collections.abc import Sequence

from ClusterShell.NodeSet import NodeSet

from sim.cluster import SimCluster
from sim.controller import UNFINISHED, Refused, SlurmJob
from sim.machine import SimMachine
from sim.timeline import Timeline
from smedic.model.probes import Output
from smedic.slurm.processes import SlurmProcess

ALONE, PAIRED, SLOW = 480.0, 92.0, 0.45
"""A healthy node's GB/s, and the share of it that a slow link leaves."""
SCHEDULES_EVERY = 0.5
FOUND = "".join(f"smedic-tool - {name} yes yes /opt/{name}\n" for name in ("all_reduce_perf", "alltoall_perf"))
NO_CUDA = {"gpu-lost", "gpu-missing", "fm-never-started"}


def nccl_report(nodes: Sequence[str], gpus: int, model: str, busbw: float | None, wrong: int = 0) -> str:
    """With no `busbw`, it stops after the devices."""
    lines = ["# nThread 1 nGpus 1 minBytes 8 maxBytes 4294967296 step: 4(factor) warmup iters: 2 iters: 10"]
    for rank in range(gpus * len(nodes)):
        lines.append(f"#  Rank {rank:2} Group  0 Pid 7 on {nodes[rank // gpus]} device {rank % gpus} [0x1b] {model}")
    if busbw:
        half = f"5869.38 {busbw / 2:.2f} {busbw:.2f} {wrong}"
        lines += [f"4294967296 1073741824 float sum -1 {half} {half}"]
        lines += [f"# Out of bounds values : {'2 FAILED' if wrong else '0 OK'}", f"# Avg bus bandwidth    : {busbw} "]
    return "\n".join(lines) + "\n"


def _options(words: Sequence[str]) -> dict[str, str]:
    return {key: value for word in words for key, _, value in [word.partition("=")]}


class SimProcess(SlurmProcess):
    """It outlives a killed run, whose end only closes its input."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self._output, self._so_far = timeline, None, ""

    def output(self) -> Output | None:
        return self._output

    def release(self) -> None:
        pass

    def stop(self) -> None:
        self.timeline.stop_if_killed()
        self.end(self._so_far, 143)

    def kill(self) -> None:
        self.stop()

    def end(self, text: str, exit_code: int) -> None:
        self._output = self._output or Output(text, "", exit_code)


class Salloc(SimProcess):
    """`salloc --immediate --no-kill cat`"""

    def __init__(self, cluster: SimCluster, words: Sequence[str]) -> None:
        super().__init__(cluster.timeline)
        self.controller, options = cluster.controller, _options(words)
        self.job: SlurmJob | None = None
        self._is_released, self._gives_up = False, self.timeline.now + float(options["--immediate"])
        try:
            names = [*NodeSet(options["--nodelist"])]
            self.job = self.controller.submit(names, 60 * float(options["--time"]), options["--reservation"])
        except Refused as error:
            self.end(f"salloc: error: {error}", 1)
        else:
            self.timeline.after(0.1, self._follow)

    def release(self) -> None:
        self._is_released = True

    def _follow(self) -> None:
        job, controller = self.job, self.controller
        assert job
        if job.state == "PENDING" and self.timeline.now > self._gives_up:
            self.end("salloc: error: Unable to allocate resources: Requested nodes are busy", 1)
        if controller.is_up and (self._output or (self._is_released and job.state == "RUNNING")):
            controller.end_job(job, "CANCELLED" if self._output else "COMPLETED")
        controller.schedule(job)
        if job.state in UNFINISHED:
            self.timeline.after(SCHEDULES_EVERY, self._follow)
        else:
            self.end("" if job.state == "COMPLETED" else f"salloc: Job allocation {job.id} has been revoked.", 0)


class Srun(SimProcess):
    def __init__(self, cluster: SimCluster, words: Sequence[str]) -> None:
        super().__init__(cluster.timeline)
        self.words, self.options, self.network = words, _options(words), cluster.network
        self.names = self.options["--nodelist"].split(",")
        self.machines = [cluster.machines[name] for name in self.names]
        self.job = cluster.controller.jobs.get(int(self.options["--jobid"]))
        if not cluster.controller.is_up:
            self.end("srun: error: Unable to confirm allocation: Socket timed out on send/recv operation", 1)
        elif not self._has_its_nodes:
            self.end("srun: error: Unable to create step: Requested node configuration is not available", 1)
        elif not all(machine.registration() for machine in self.machines):
            self.end("srun: error: Task launch failed: Communication connection failure", 1)
        else:
            self._launch()

    @property
    def _has_its_nodes(self) -> bool:
        return bool(self.job and self.job.state == "RUNNING" and set(self.names) <= set(self.job.nodes))

    def _launch(self) -> None:
        if "sh" in self.words:
            found = "smedic-tool -\n" + ("" if self.names[0] in self.network.without_tests else FOUND)
            self.end(found if any("smedic-tool" in word for word in self.words) else self.network.ports, 0)
            return
        boots = [machine.boots for machine in self.machines]
        for machine in self.machines:
            machine.trace.add("step", machine.name, nodes=self.names)
        self.timeline.after(self.network.seconds, lambda: self._finish(boots))

    def _finish(self, boots: list[int]) -> None:
        gpus = int(self.options["--ntasks-per-node"]) * int(self.words[self.words.index("-g") + 1])
        model, flaws = self.network.models.get(self.names[0], "H100"), self._flaws()
        devices = nccl_report(self.names, gpus, model, None)
        self._so_far = devices if "hang" in flaws else ""
        is_stuck = "hang" in flaws or any(not one.answers or "driver-hang" in one.faults for one in self.machines)
        if self._output:
            return
        if not self._has_its_nodes:
            self.end(f"{devices}srun: Job step aborted\n", 143)
        elif is_stuck or boots != [machine.boots for machine in self.machines]:
            self.timeline.after(self.network.seconds or 1, lambda: self._finish(boots))
        elif broken := next((one.name for one in self.machines if one.faults & NO_CUDA), None):
            self.end(f"{broken}: Test CUDA failure common.cu:891 'system not yet initialized'\n", 2)
        else:
            share = min(one for one in (1, *flaws) if not isinstance(one, str))
            busbw = share * (PAIRED if len(self.names) > 1 else ALONE)
            self.end(nccl_report(self.names, gpus, model, busbw, wrong=int("wrong" in flaws)), 0)

    def _flaws(self) -> list[float | str]:
        flaws = [self.network.alone.get(name, 1) for name in self.names]
        if len(self.names) > 1:
            flaws += [self.network.paired.get(name, 1) for name in self.names]
            flaws.append(self.network.paired.get(tuple(sorted(self.names)), 1))
            flaws += [SLOW for machine in self.machines if self._is_slow(machine)]
        return flaws

    def _is_slow(self, machine: SimMachine) -> bool:
        """The slow link is that of the last GPU."""
        last = str(machine.controller.conf.gpus - 1)
        return "slow-link" in machine.faults and self.options.get("NCCL_TESTS_DEVICE", last) == last
