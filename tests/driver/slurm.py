"""smedic's own Slurm client on the simulated controller, whose state a test reads and sets in smedic's terms."""

from collections.abc import MutableMapping
from contextlib import suppress
from dataclasses import replace

from sim.access import SimSlurm
from sim.controller import Refused, Reserved, SlurmJob, SlurmNode, Standing
from sim.slurm_commands import SlurmCommands
from smedic.settings.schema import SlurmSettings
from smedic.slurm.jobs import FORMAT, parse_jobs
from smedic.slurm.nodes import parse_nodes
from smedic.slurm.power_saving import PowerSaving
from smedic.slurm.reservations import guards_in, maintenance_in, parse_reservations

YEAR = 365 * 86400
"""What Slurm shows for no time limit."""


class Nodes(MutableMapping):
    """The controller's nodes. One that is set to NOT_RESPONDING is cut off, so that it stays so."""

    def __init__(self, slurm):
        self.slurm, self.controller = slurm, slurm.controller

    def __iter__(self):
        return iter([*self.controller.nodes])

    def __len__(self):
        return len(self.controller.nodes)

    def __getitem__(self, name):
        if name not in self.controller.nodes:
            raise KeyError(name)
        return parse_nodes(self.slurm.printed("scontrol", "show", "node", name))[name]

    def __delitem__(self, name):
        del self.controller.nodes[name]

    def __setitem__(self, name, node):
        timeline, flags = self.controller.timeline, node.flags
        own = self.controller.nodes.setdefault(name, SlurmNode(name, timeline.now, None, 0))
        own.standing = Standing(node.state == "DOWN", next((one for one in ("DRAIN", "FAIL") if one in flags), ""))
        if reason := node.reason:
            stamp = timeline.wall if reason.time is None else reason.time
            own.standing = replace(own.standing, reason=reason.text, by=reason.user or "root", stamp=stamp)
        own.is_silent, own.is_invalid = "NOT_RESPONDING" in flags, "INVALID_REG" in flags
        own.booted, own.last_busy = node.booted, node.last_busy
        own.gpus, own.cpus, own.memory, own.partitions = node.gpus, node.cpus, node.memory_mib, node.partitions
        own.gpus_in_use = None if node.gpus_in_use == node.gpus * bool(own.job) else node.gpus_in_use
        own.other_state, own.other_flags = "", ()
        state, *shown = self.controller.state_of(name).split("+")
        own.other_state = "" if node.state in (state, "IDLE") else node.state
        own.other_flags = tuple(sorted(flags.difference(shown)))
        if machine := self.slurm.wire.cluster.machines.get(name):
            machine.is_cut_off = own.is_silent


class SlurmDriver(SimSlurm):
    """A test states the answers for what is not simulated: accounting, pending jobs, shared nodes and power saving."""

    def __init__(self, clock, wire):
        super().__init__(SlurmSettings(), clock, wire)
        self.runs, self.pending, self.shares, self._power = [], [], {}, PowerSaving()
        self.writes = []
        self.before_write = self.after_write = lambda name: None

    def within(self, seconds):
        return self

    def recent_runs(self):
        return self.runs

    def queue(self):
        return [*super().queue(), *self.pending]

    def gpus_of(self, job):
        return self.shares.get(job.id) or super().gpus_of(job)

    def _power_saving(self, config):
        return self.power

    def _update(self, name, *changes):
        self.before_write(name)
        super()._update(name, *changes)
        self.writes.append(("drain" if len(changes) > 1 else "resume", name))
        self.after_write(name)

    def printed(self, *words):
        """What an admin's command prints."""
        return SlurmCommands(self.controller, "admin").run(words)

    def hold(self, name, reason, by="alice"):
        """By hand. With no reason, it lifts the hold, and Slurm's next ping follows at once."""
        if reason:
            self.controller.update(name, "drain", reason, "admin", by)
            return
        with suppress(Refused):
            self.controller.update(name, "resume", "", "admin", by)
            self.controller.ping(name)

    def boot(self, name):
        self.wire.cluster.machines[name].come_up("reboot", self.controller.timeline.now)

    @property
    def holds(self):
        return {name: node.standing.reason for name, node in self.controller.nodes.items() if node.standing.reason}

    @property
    def nodes(self):
        return Nodes(self)

    @nodes.setter
    def nodes(self, nodes):
        for name in self.nodes.keys() - nodes.keys():
            del self.nodes[name]
        self.nodes.update(nodes)

    @property
    def jobs(self):
        return parse_jobs(self.printed("squeue", f"--Format={FORMAT}"))

    @jobs.setter
    def jobs(self, jobs):
        """They are on their nodes from now on, whatever holds those. A network test's job stays as it is."""
        controller, now = self.controller, self.clock.now()
        for old in [one for one in controller.jobs.values() if not one.reservation]:
            controller.forget(old)
        for job in jobs:
            if not job.is_nettest:
                own = SlurmJob(int(job.number), job.nodes, now - 3600, job.ends or now + YEAR, job.state)
                terms = {"user": job.user or "ann", "may_requeue": job.may_requeue, "is_batch": job.is_batch}
                controller.place(replace(own, title=job.id, **terms))

    @property
    def guards(self):
        return guards_in(self._reservations)

    @property
    def maintenance(self):
        return maintenance_in(self._reservations)

    @maintenance.setter
    def maintenance(self, titles):
        """By node."""
        for title in set(self.maintenance.values()):
            self.controller.delete(title)
        for title in set(titles.values()):
            self.controller.reserve(title, [name for name in titles if titles[name] == title], 10 * YEAR)

    def book(self, title, names, start, end):
        """A user's reservation."""
        self.controller.bookings[title] = Reserved(tuple(names), start, end)

    @property
    def power(self):
        return replace(self._power, excluded_nodes=self.controller.exclusions)

    @power.setter
    def power(self, power):
        self._power, self.controller.exclusions = power, power.excluded_nodes

    @property
    def _reservations(self):
        return parse_reservations(self.printed("scontrol", "show", "reservation"))
