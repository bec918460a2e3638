"""The simulator's controller and the real one get the same seeded steps, and must show the same after each."""

import os
import re
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from random import Random

import pytest

from bed.cluster import Bed
from bed.layout import Layout
from sim.cluster import SimCluster
from sim.controller import Refused, SlurmConf
from sim.slurm_commands import SlurmCommands
from slurm_admin import SlurmAdmin

SEED = int(os.environ.get("SIMULATED_SLURM_SEED", "1"))
CONF = "/etc/slurm/slurm.conf"
SLURMD_TIMEOUT = 6
VERSIONS = {12: "22.05", 13: "24.11", 14: "26.05"}
QUICK = ("drain", "fail", "resume", "resume", "undrain", "job", "reservation")
SLOW = [*product(("silence", "silence and reboot"), ("reboot", "invalid registration"))]
"""A pair for each node."""


def shown(text):
    state, reason = re.search(r"^ +State=(\S+)", text, re.M), re.search(r"^ +Reason=(.*) \[(\w+)@", text, re.M)
    return state[1], reason and reason.groups()


class Twins:
    """One node, on the bed and in the simulator."""

    def __init__(self, bed, name, conf):
        self.bed, self.name, self.steps = bed, name, []
        self.sim = SimCluster(4, conf)
        self.machine, self.commands = self.sim.machines[name], SlurmCommands(self.sim.controller, "admin")

    def compare(self, step, seconds=2):
        """The simulator has that many seconds, and then the bed gets time to show the same."""
        self.steps.append(step)
        self.sim.timeline.advance(seconds)
        wanted, end = shown(self.commands.run(["scontrol", "show", "node", self.name])), time.monotonic() + 40
        while (real := shown(self.bed.run(f"scontrol show node {self.name}").stdout)) != wanted:
            assert time.monotonic() < end, f"{self.name} after {self.steps}: {real}, but simulated {wanted}"
            time.sleep(0.4)

    def scontrol(self, *words):
        try:
            self.commands.run(["scontrol", *words])
            refusal = ""
        except Refused as error:
            refusal = str(error)
        real = self.bed.run(shlex.join(["scontrol", *words]), check=False).stderr.strip()
        assert real == refusal, f"{words} after {self.steps}: {real!r}, but simulated {refusal!r}"
        self.compare(" ".join(words))

    def update(self, state):
        reason = [] if state in ("resume", "undrain") else [f"reason=step {len(self.steps)}"]
        self.scontrol("update", f"nodename={self.name}", f"state={state}", *reason)

    def job(self):
        if job := self.sim.controller.nodes[self.name].job:
            self.bed.run(f"scancel --nodelist={self.name}")
            self.sim.controller.end_job(job)
            self.compare("end of the job")
        elif self.sim.controller.start_job([self.name], 600):
            self.bed.run(f"sbatch -w {self.name} --exclusive -t 10 --no-requeue -o /dev/null --wrap 'sleep 600'")
            self.compare("job")

    def reservation(self):
        title = f"reservationname=r-{self.name}"
        if self.sim.controller.is_reserved(self.name):
            self.scontrol("delete", title)
        else:
            terms = ("starttime=now", "endtime=now+600", f"nodes={self.name}", "users=admin", "flags=maint,ignore_jobs")
            self.scontrol("create", "reservation", title, *terms)

    def restart_slurmd(self, step, *, boots=False):
        """The controller goes by whole seconds."""
        started = self.bed.run(f"scontrol show node {self.name} | grep -o 'SlurmdStartTime=[^ ]*'").stdout
        self.stop_slurmd()
        self.bed.run(f"sleep 1.1; systemctl {'reboot' if boots else 'start slurmd'}", self.name)
        self.bed.wait_for(f"scontrol show node {self.name} | awk '/{started.strip()}/'", [])
        self.sim.timeline.advance(0.5)
        if boots:
            self.machine.booted = self.sim.timeline.now
        self.machine.apply("restart slurmd")
        self.compare(step)
        if boots:  # The controller dates a boot from when it reads a registration, so a late one looks like another.
            time.sleep(3)

    def stop_slurmd(self):
        self.bed.run("systemctl stop slurmd", self.name)
        self.machine.add("slurmd-down")

    def take(self, step):
        if step in ("job", "reservation"):
            getattr(self, step)()
        elif step == "invalid registration":
            self.bed.run("sed -i 's/4,5,6,7]/4,5,6]/' /etc/slurm/gres.conf", self.name)
            self.machine.add("gpu-missing")
            self.restart_slurmd(step)
            self.update("resume")
            self.bed.run("cp /shared/etc/slurm/gres.conf /etc/slurm", self.name)
            self.machine.faults.remove("gpu-missing")
            self.restart_slurmd("valid registration")
        elif step not in QUICK:
            if "silence" in step:
                self.stop_slurmd()
                self.compare("silence", 3 * SLURMD_TIMEOUT)
            self.restart_slurmd(step, boots="reboot" in step)
        else:
            self.update(step)

    def walk(self, slow_steps, random):
        for slow in random.sample(slow_steps, 2):
            for step in (*random.choices(QUICK, k=random.randint(2, 5)), slow):
                self.take(step)
            if random.random() < 0.7:
                self.update("resume")
        return self.steps


def differences(bed, return_to_service):
    # A ping of a silent node takes MessageTimeout, and holds up the next.
    lines = f"SlurmdTimeout={SLURMD_TIMEOUT} ReturnToService={return_to_service} MessageTimeout=3"
    edit = f"sed -i -E '/^(SlurmdTimeout|ReturnToService)=/d' {CONF}; printf '%s\\n' {lines} >>{CONF}"
    SlurmAdmin(bed).restart_controller(edit)
    conf = SlurmConf(VERSIONS[bed.layout.debian], return_to_service, SLURMD_TIMEOUT, gpus=8)

    def walk(name, slow):
        return Twins(bed, name, conf).walk(slow, Random(f"{SEED}/{return_to_service}/{name}"))

    with ThreadPoolExecutor() as pool:
        walks = [pool.submit(walk, *pair) for pair in zip(bed.layout.nodes, SLOW, strict=True)]
    return [str(one.exception()).partition("\n")[0] for one in walks if one.exception()]


@pytest.mark.parametrize("return_to_service", [1, 2])
def test_it_shows_the_same_states_and_reasons(runtime, debian, return_to_service):
    """With timeouts of seconds, a busy machine can make the real controller late. A wrong model differs every time."""
    found = []
    for _ in range(3):
        bed = Bed.up(f"twins-{os.getpid()}", Layout(4, debian=debian), runtime)
        try:
            found.append(differences(bed, return_to_service))
        finally:
            bed.down()
        if not found[-1]:
            break
    assert not found[-1], "\n".join(line for lines in found for line in lines)
