"""`--transport ssh`: ClusterShell runs the system's OpenSSH, from this host or from gateways.

Gateways do not work without the private names of ClusterShell that this file uses. So pyproject.toml bounds its
version, and tests/unit/remote/test_private_names.py lists the names.
"""

import math
import os
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ClusterShell.Event import EventHandler
from ClusterShell.NodeSet import NodeSet
from ClusterShell.Propagation import PropagationChannel
from ClusterShell.Task import task_self, task_terminate
from ClusterShell.Topology import TopologyGraph
from ClusterShell.Worker.Ssh import SshClient, WorkerSsh
from ClusterShell.Worker.Tree import TreeWorker

from smedic.remote.openssh import OPTIONS, parse_ssh_error, require
from smedic.remote.openssh.batches import LARGEST_BATCH, POLL_INTERVAL, Batch, HostQueue
from smedic.remote.transport import Emit, Host, Problem, Task, for_any_shell, now
from smedic.settings.schema import Gateways, SshSettings
from smedic.util.grouping import grouped
from smedic.util.words import span

HERE = "smedic-head"
"""This host's name in ClusterShell's topology."""


class ClusterShellTransport:
    """Runs all hosts in one ClusterShell event loop."""

    def __init__(self, settings: SshSettings, fanout: int, gateways: Sequence[Gateways]) -> None:
        require("ssh")
        self.settings, self.fanout, self.gateways = settings, fanout, gateways

    def run(self, tasks: Sequence[Task], emit: Emit) -> None:
        engine = self._engine()
        try:
            engine.timer(0, _Scheduler(engine, self._routes(engine, tasks, emit)), interval=POLL_INTERVAL)
            engine.resume()
        finally:
            task_terminate()

    def _engine(self) -> Any:
        engine = task_self()
        # Gateways get all of these too. Without grooming they pass each line on at once, as the clock check needs.
        engine.set_info("fanout", self.fanout)
        engine.set_info("connect_timeout", math.ceil(self.settings.connect_timeout))
        engine.set_info("ssh_options", shlex.join(OPTIONS))
        engine.set_info("ssh_user", self.settings.user)
        engine.set_info("grooming_delay", 0)
        engine.set_default("stdout_msgtree", False)
        engine.set_default("stderr_msgtree", False)
        engine.set_default("distant_worker", _ssh_worker_class(self.settings.config))
        return engine

    def _routes(self, engine: Any, tasks: Sequence[Task], emit: Emit) -> list["Route"]:
        gateway_hosts = {host for entry in self.gateways for host in entry.hosts}
        if gateway_hosts:
            # Each gateway has to find itself in this. It reaches any host that it does not find there directly.
            engine.topology = _topology(gateway_hosts, ["smedic-nodes"])

        def gateways_of(host: Host) -> Gateways | None:
            if not gateway_hosts.isdisjoint((host.name, host.address)):
                return None
            return next((entry for entry in self.gateways if entry.serve(host.name)), None)

        routes: list[Route] = []
        for entry, share in grouped((gateways_of(task.host), task) for task in tasks).items():
            queue = HostQueue(share, self.settings, emit)
            if entry is None:
                routes.append(Route(engine, queue, self.fanout))
            else:
                peers: list[GatewayRoute] = []
                for host in sorted(entry.hosts):
                    peers.append(GatewayRoute(engine, queue, self.fanout, host, entry.python, peers))
                routes += peers
        return routes


class _Scheduler(EventHandler):  # type: ignore[misc]
    """Starts waiting hosts on each tick of the timer, and stops the event loop when every host has ended."""

    def __init__(self, engine: Any, routes: list["Route"]) -> None:
        self.engine, self.routes = engine, routes

    def ev_timer(self, timer: Any) -> None:
        for route in self.routes:
            route.fill()
        if not any(route.queue.unfinished for route in self.routes):
            self.engine.abort()


class Route(EventHandler):  # type: ignore[misc]
    """Runs one ssh on this host for each node of a queue, up to `fanout` at a time."""

    largest_batch = 1

    def __init__(self, engine: Any, queue: HostQueue, fanout: int) -> None:
        self.engine, self.queue, self.fanout = engine, queue, fanout
        self.batches: dict[Any, Batch] = {}
        """By ClusterShell's worker."""

    def fill(self) -> None:
        """Start as many waiting hosts as there is room for."""
        while batch := self.queue.next_batch(self.fanout, self._busy(), self.largest_batch):
            worker = self._worker(batch)
            self.batches[worker] = batch
            self.engine.schedule(worker)

    def _busy(self) -> int:
        return sum(len(batch.open) for batch in self.batches.values())

    def _worker(self, batch: Batch) -> Any:
        batch.start()
        worker = self.engine.default("distant_worker")
        return worker(NodeSet.fromlist(batch.open), self, batch.seconds, command=batch.command, stderr=True)

    def ev_pickup(self, worker: Any, node: str) -> None:
        if (batch := self.batches.get(worker)) and batch.stdin:
            worker.write(batch.stdin.encode())
            worker.set_write_eof()

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        if batch := self.batches.get(worker):
            batch.add_line(str(node), msg, now(), stderr=sname == "stderr")

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        if batch := self.batches.get(worker):
            batch.end(str(node), rc)

    def ev_close(self, worker: Any, timedout: bool) -> None:
        """End the hosts that are still open when their worker times out."""
        if (batch := self.batches.pop(worker, None)) and timedout:
            for alias in list(batch.open):
                batch.end(alias, None)


class GatewayRoute(Route):
    """Runs ssh on a gateway instead. Its peers share its queue, and take its unstarted hosts if it dies."""

    largest_batch = LARGEST_BATCH

    def __init__(
        self, engine: Any, queue: HostQueue, fanout: int, host: str, python: str, peers: list["GatewayRoute"]
    ) -> None:
        super().__init__(engine, queue, fanout)
        self.host, self.python, self.peers = host, python, peers
        self.deadlines: dict[Any, float] = {}
        self.started: set[Any] = set()
        self.stderr: list[str] = []
        self.failure: Problem | None = None

    def fill(self) -> None:
        if overdue := [worker for worker in self.batches if self.deadlines[worker] < now()]:
            if overdue[0] in self.started:
                self._mark_dead("it stopped answering")
            else:
                self._mark_dead(f"no answer in {span(2 * self.queue.connect_timeout)}")
        if not self.failure:
            super().fill()
            return
        self._drop_batches(self.failure)
        if all(gateway.failure for gateway in self.peers):
            self.queue.fail_waiting(self.failure)

    def _worker(self, batch: Batch) -> Any:
        nodes, topology = NodeSet.fromlist(batch.open), _topology([self.host], batch.open)
        worker = _TreeWorker(nodes, self, batch.seconds, command=batch.command, stderr=True, topology=topology)
        worker.stdin = batch.stdin
        # A gateway keeps two descriptors for every batch that it has had.
        worker.invoke_gateway = for_any_shell(
            f"ulimit -Sn $(ulimit -Hn); exec {shlex.quote(self.python)} -m ClusterShell.Gateway -Bu"
        )
        self.deadlines[worker] = now() + 2 * self.queue.connect_timeout
        return worker

    def ev_pickup(self, worker: Any, node: str) -> None:
        if worker not in self.started and (batch := self.batches.get(worker)):
            self.started.add(worker)
            self.deadlines[worker] = now() + batch.seconds + self.queue.connect_timeout
            batch.start()

    def ev_read(self, worker: Any, node: str, sname: str, msg: bytes) -> None:
        if str(node) == self.host:
            self.stderr = [*self.stderr[-20:], msg[:300].decode(errors="replace")]
        else:
            super().ev_read(worker, node, sname, msg)

    def ev_hup(self, worker: Any, node: str, rc: int) -> None:
        if rc != os.EX_PROTOCOL:
            super().ev_hup(worker, node, rc)
            self.fill()  # At once, because ClusterShell closes a channel that has no work.
        elif worker in self.started or not self.stderr:
            self._mark_dead("the connection broke")
        else:
            self._mark_dead(str(parse_ssh_error("\n".join(self.stderr), self.queue.connect_timeout)[0]))

    def ev_close(self, worker: Any, timedout: bool) -> None:
        if not self.failure:
            super().ev_close(worker, timedout)
        worker.release()

    def _mark_dead(self, why: str) -> None:
        self.failure = self.failure or Problem("gateway", f"gateway {self.host}: {why}")

    def _drop_batches(self, failure: Problem) -> None:
        """Requeue the batches that have not started. Fail the others, since their command may have run."""
        batches, self.batches = self.batches, {}
        for worker, batch in batches.items():
            if worker in self.started:
                batch.fail(failure)
            else:
                batch.requeue()
        if batches and (channel := self.engine.gateways.get(self.host)):
            channel[0].abort()


class _TreeWorker(TreeWorker):  # type: ignore[misc]
    """ClusterShell's worker for a gateway, with standard input and without rerouting."""

    stdin = ""

    def _launch(self, nodes: Any) -> None:
        """Send the input right after the command, because a gateway gives input to the command that it got last."""
        super()._launch(nodes)
        if self.stdin:
            self._write_remote(self.stdin.encode())
            self._set_write_eof_remote()

    def _relaunch(self, previous_gateway: str) -> None:
        """Do nothing. ClusterShell's rerouting raises and ends the whole run once the last gateway is gone."""

    def release(self) -> None:
        """Close the worker's pipe, which would stay open until the end of the run."""
        self._port.abort()


def _topology(gateways: Collection[str], nodes: Collection[str]) -> Any:
    graph = TopologyGraph()
    graph.add_route(NodeSet(HERE), NodeSet.fromlist(gateways))
    graph.add_route(NodeSet.fromlist(gateways), NodeSet.fromlist(nodes))
    return graph.to_tree(HERE)


def _ssh_worker_class(config: Path | None) -> type:
    """ClusterShell's ssh worker, for the connections that start on this host."""

    class Client(SshClient):  # type: ignore[misc]
        in_protocol = False

        def _build_cmd(self) -> tuple[list[str], None]:
            """Add `-F` here, since `ssh_options` would also apply on the gateways."""
            command = super()._build_cmd()[0]
            if config:
                command[1:1] = ["-F", str(config.expanduser())]
            return command, None

        def _on_nodeset_msgline(self, nodes: Any, msg: bytes, sname: str) -> None:
            """Drop what a gateway's login shell prints. It is not XML, and would end the channel."""
            if sname == PropagationChannel.SNAME_READER and not self.in_protocol:
                _, start, rest = msg.rpartition(b"<?xml version=")
                msg, self.in_protocol = start + rest, bool(start)
                if not start:
                    return
            super()._on_nodeset_msgline(nodes, msg, sname)

    class Worker(WorkerSsh):  # type: ignore[misc]
        SHELL_CLASS = Client

    return Worker
