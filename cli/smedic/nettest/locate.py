"""Finds the adapter or the GPU that makes a node slow, with further tests on it and on one good partner.

It uses perftest and nvbandwidth where the nodes have them, and otherwise nccl-tests on one or two GPUs at a time.
A test that does not run says nothing, and the verdict on the node never depends on these.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from smedic.model.findings import Status
from smedic.model.probes import Output, Unreadable
from smedic.nettest import parts
from smedic.nettest.model import Judgement, Member, Outcome
from smedic.nettest.parts import SlowPart
from smedic.nettest.tools import NVBANDWIDTH, PERFTEST, Program, Tools, launch, nccl_test
from smedic.parsers import infiniband
from smedic.parsers.infiniband import Port
from smedic.parsers.nccl_tests import parse_runs
from smedic.parsers.nvbandwidth import Matrix, parse_matrices
from smedic.parsers.perftest import parse_bandwidth
from smedic.settings.nettest import NettestSettings

RunStep = Callable[[Sequence[str], Sequence[str]], str]
"""Runs srun's words on these nodes within `nettest.timeout`, and returns its stdout and stderr, however it ends."""

BETWEEN_GPUS, FROM_HOST = "device_to_device_memcpy_write_ce", "host_to_device_memcpy_ce"
_PORT = 18515

# One task is the server. The other is the client, which fails at once while the server is not listening yet.
# Memory on the far socket would make an adapter look slow.
_PERFTEST = """
server=$1 address=$2 device=$3
shift 3
cpus=$(cat "/sys/class/infiniband/$device/device/local_cpulist" 2>/dev/null) &&
    taskset -c "$cpus" true 2>/dev/null && set -- taskset -c "$cpus" "$@"
[ "$SLURMD_NODENAME" != "$server" ] || exec timeout 30 "$@" >/dev/null
tries=100
until output=$(timeout 20 "$@" "$address" 2>&1); do
    tries=$((tries - 1))
    case $tries:$output in [1-9]*"Couldn't connect"*) sleep 0.2 ;; *) printf '%s\\n' "$output"; exit 1 ;; esac
done
printf '%s\\n' "$output"
"""


@dataclass(frozen=True)
class Locator:
    settings: NettestSettings
    run: RunStep
    tools: Mapping[str, Tools]
    """Of each allocated node."""
    addresses: Mapping[str, str]
    """Each node's `NodeAddr`, at which a client of perftest finds its server."""

    def locate(self, judgement: Judgement) -> Judgement:
        """The judgement, where the finding of each slow culprit now names the part, if one stands out."""
        findings = dict(judgement.findings)
        for node in slow_culprits(judgement):
            if part := self.slow_part(node, judgement):
                findings[node.name] = tuple(part.added_to(one) for one in findings[node.name])
        return replace(judgement, findings=findings)

    def slow_part(self, node: Member, judgement: Judgement) -> SlowPart | None:
        alone = judgement.alone.get(node.name)
        if alone and alone.is_bad:
            return self._gpu(node, partner_for(node, judgement, in_pair=False))
        if partner := partner_for(node, judgement, in_pair=True):
            return self._adapter(node.name, partner) or self._rail(node, partner)
        return None

    def _gpu(self, node: Member, partner: str | None) -> SlowPart | None:
        own = self._nvbandwidth(node.name)
        if not own.get(BETWEEN_GPUS) and (part := self._gpu_by_all_reduce(node, partner)):
            return part
        partners = self._nvbandwidth(partner) if own and partner else {}
        between, from_host = ([run.get(test, {}) for run in (own, partners)] for test in (BETWEEN_GPUS, FROM_HOST))
        return parts.slow_gpus(*between) or parts.slow_host_links(*from_host)

    def _nvbandwidth(self, name: str) -> dict[str, Matrix]:
        if not (program := self.tools[name].named(NVBANDWIDTH)):
            return {}
        words = (program.path, "-t", FROM_HOST, "-t", BETWEEN_GPUS)
        return parse_matrices(self.run([name], launch(self.settings, words)))

    def _gpu_by_all_reduce(self, node: Member, partner: str | None) -> SlowPart | None:
        """All GPUs in pairs, and then each GPU of a slow pair with one of a good pair."""
        own, partners, gpus = Matrix(), Matrix(), node.gpus or 0

        def measure(a: int, b: int) -> None:
            for name, matrix in ((node.name, own), (partner, partners)):
                if not name or not (program := self.tools[name].for_one_node):
                    continue
                if busbw := self._busbw([name], program, 2, f"CUDA_VISIBLE_DEVICES={a},{b}"):
                    matrix[a, b] = matrix[b, a] = busbw

        for first in range(0, gpus if gpus > 1 else 0, 2):
            measure(first, (first + 1) % gpus)
        slow = parts.slow_copies(own, partners)
        if good := own.keys() - slow.keys():
            for gpu in sorted({gpu for gpu, _ in slow} - {gpu for gpu, _ in good}):
                measure(gpu, min(good)[0])
        return parts.slow_gpus(own, partners)

    def _adapter(self, name: str, partner: str) -> SlowPart | None:
        expected = self.compute_ports(partner)
        if expected and (dead := parts.dead_ports(expected, self._ports(name))):
            return dead
        program = self.tools[name].named(PERFTEST)
        if not program or program != self.tools[partner].named(PERFTEST):
            return None
        figures: list[tuple[Port, float]] = []
        for index, port in enumerate(expected):
            if (gigabits := self._perftest(name, partner, program, port, _PORT + index)) is not None:
                figures.append((port, gigabits))
            elif not figures:
                break  # It does not work here, as on EFA.
        return parts.slow_adapters(figures)

    def compute_ports(self, name: str) -> list[Port]:
        return parts.compute_ports(self._ports(name), self.settings.env.get("NCCL_IB_HCA", ""))

    def _ports(self, name: str) -> tuple[Port, ...]:
        try:
            output = self.run([name], launch(self.settings, ("sh", "-c", infiniband.COMMAND)))
            return infiniband.parse(Output(output[max(output.find("boot "), 0) :])).ports
        except Unreadable:
            return ()

    def _perftest(self, name: str, partner: str, program: Program, port: Port, tcp_port: int) -> float | None:
        """Gb/s from the node to the same adapter of its partner."""
        words = ["sh", "-c", _PERFTEST, "sh", partner, self.addresses.get(partner) or partner, port.device]
        words += [program.path, "-d", port.device, "-i", str(port.number), "-p", str(tcp_port)]
        words += ["-s", "1048576", "-q", "4", "-D", "4", "-F", "--report_gbits"]
        if (gid := self.settings.env.get("NCCL_IB_GID_INDEX", "")).isdecimal():
            words += ["-x", gid]
        # A server would wait for a client that has failed.
        return parse_bandwidth(self.run([name, partner], ["--kill-on-bad-exit=1", *launch(self.settings, words)]))

    def _rail(self, node: Member, partner: str) -> SlowPart | None:
        """Each GPU sends through its own adapter. Unlike perftest, this also uses the GPU's memory and PCIe link."""
        figures: dict[int, float] = {}
        if program := self.tools[node.name].for_pairs:
            for gpu in range(node.gpus or 0):
                if busbw := self._busbw([node.name, partner], program, 1, f"NCCL_TESTS_DEVICE={gpu}"):
                    figures[gpu] = busbw
        return parts.slow_rails(figures)

    def _busbw(self, names: Sequence[str], program: Program, gpus: int, variable: str) -> float | None:
        """With one task on each node."""
        step = nccl_test(program, self.settings, tasks=1, gpus_per_task=gpus, variables=[variable])
        runs = parse_runs(self.run(names, step))
        return next((run.busbw for run in runs if run.ranks == gpus * len(names) and run.failed_checks == 0), None)


def slow_culprits(judgement: Judgement) -> list[Member]:
    return [
        node
        for node in judgement.members
        if any(one.status is Status.FAIL and one.code == Outcome.SLOW for one in judgement.findings.get(node.name, ()))
    ]


def partner_for(node: Member, judgement: Judgement, *, in_pair: bool) -> str | None:
    """A like node that was good, if possible under the same switch, so that no path is in between."""

    def is_good(other: Member) -> bool:
        alone, paired = judgement.alone.get(other.name), judgement.paired.get(other.name)
        if not in_pair:
            return bool(alone and alone.is_good)
        return bool(paired and paired.is_good) and not (alone and alone.is_bad)

    good = [other for other in judgement.members if other.kind == node.kind and other != node and is_good(other)]
    return min(good, key=lambda other: other.switch != node.switch).name if good else None
