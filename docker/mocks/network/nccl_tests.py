"""all_reduce_perf, alltoall_perf and sendrecv_perf. Rank 0 prints for all ranks."""

import getopt
import math
import os
import re
import socket
import sys
import time

from mocks.network import collectives
from mocks.network.collectives import Group
from mocks.network.fabric import SHARED, Node, noise, refuse, wait_while

OPTIONS = {
    "t": "nthreads",
    "g": "ngpus",
    "b": "minbytes",
    "e": "maxbytes",
    "i": "stepbytes",
    "f": "stepfactor",
    "n": "iters",
    "m": "agg_iters",
    "w": "warmup_iters",
    "N": "run_cycles",
    "p": "parallel_init",
    "c": "check",
    "o": "op",
    "d": "datatype",
    "r": "root",
    "z": "blocking",
    "y": "stream_null",
    "T": "timeout",
    "G": "cudagraph",
    "C": "report_cputime",
    "J": "output_file",
    "a": "average",
    "R": "local_register",
    "x": "cta_policy",
    "D": "device_implementation",
    "V": "device_cta_count",
    "S": "report_timestamps",
}
DEFAULTS = {"t": "1", "g": "1", "b": "32M", "e": "32M", "i": "1M", "f": "1", "n": "20", "w": "1", "c": "1", "T": "0"}
CUDA_ERROR, NCCL_ERROR, TIMEOUT, TOO_FEW_GPUS, WRONG_VALUES, BAD_SIZE = 2, 3, 4, 5, 6, 255
GIB, LATENCY = 2**30, 80e-6
HEADER = """#
#                                                              out-of-place                       in-place          
#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong 
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             (us)  (GB/s)  (GB/s)         """  # noqa: E501, W291
NO_MULTICAST = """transport/nvls.cc:284 NCCL WARN Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2097152 \
: CUDA error 1 'invalid argument'.
This is usually caused by a system or configuration error in the Fabric Manager or NVSwitches.
Disable NVLS (NCCL_NVLS_ENABLE=0) if you wish to avoid this error in the future."""


def run(tool: str, arguments: list[str]) -> int:
    try:
        return _run(tool, arguments)
    finally:
        if os.environ.get("MOCK_RANK"):
            (SHARED / f"ended/{os.environ['SLURM_JOB_ID']}.{os.environ['SLURM_STEP_ID']}").touch()


def _run(tool: str, arguments: list[str]) -> int:
    if not (options := _options(tool, arguments)):
        return 0
    sizes = {letter: _size(options[letter]) for letter in "bei"}
    for letter, name in {"b": "minbytes", "e": "maxbytes", "i": "stepBytes"}.items():
        if sizes[letter] < 0:
            print(f"invalid size specified for '{name}'", file=sys.stderr)
            return BAD_SIZE
    if sizes["b"] > sizes["e"]:
        print(f"invalid sizes for 'minbytes' and 'maxbytes': {sizes['b']} > {sizes['e']}", file=sys.stderr)
        return BAD_SIZE
    test = Test(tool, sizes | {letter: int(options[letter]) for letter in "tgfnwcT"})
    return test.start() or test.connect() or test.transfer()


def _options(tool: str, arguments: list[str]) -> dict[str, str] | None:
    """None after the usage, with which the real tool exits 0."""
    short, long = "h" + ":".join(OPTIONS) + ":", ["help", *(f"{name}=" for name in OPTIONS.values())]
    try:
        given, _ = getopt.gnu_getopt(arguments, short, long)
    except getopt.GetoptError as error:
        print(f"{tool}: invalid option -- '{error.opt}'", file=sys.stderr)
        print("invalid option '?'")
        given = [("-h", "")]
    letters = {f"--{name}": letter for letter, name in (OPTIONS | {"h": "help"}).items()}
    options = {letters.get(flag, flag[1]): value for flag, value in given}
    if "h" in options:
        print(f"USAGE: {tool} ", *(f"[-{letter},--{name}] " for letter, name in OPTIONS.items()), sep="\n\t")
        return None
    for letter in options.keys() - {*DEFAULTS, *"apzy"}:
        refuse(tool, f"-{letter}")
    for name in os.environ.keys() & {"NCCL_TESTS_SPLIT", "NCCL_TESTS_SPLIT_MASK", "NCCL_TESTS_MIN_BW"}:
        refuse(tool, name)
    return DEFAULTS | options


def _size(text: str) -> int:
    parts = re.match(r"([\d.]+) *(?:([KMG])|$)", text.upper())
    return int(float(parts[1]) * 1024 ** " KMG".index(parts[2] or " ")) if parts else -1


def _tasks() -> dict[str, int]:
    """How many tasks each host has."""
    if not os.environ.get("MOCK_RANK"):
        return {os.uname().nodename: 1}
    names = []
    for prefix, ranges in re.findall(r"([^,\[]+)(?:\[(.*?)\])?", os.environ["SLURM_STEP_NODELIST"]):
        for first, _, last in (part.partition("-") for part in ranges.split(",")):
            numbers = range(int(first), int(last or first) + 1) if first else ()
            names += [f"{prefix}{number:0{len(first)}}" for number in numbers] or [prefix]
    counts = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_STEP_TASKS_PER_NODE"])
    return dict(zip(names, [int(tasks) for tasks, times in counts for _ in range(int(times or 1))], strict=True))


class Test:
    """Each phase returns an exit code, or 0 to go on."""

    def __init__(self, tool: str, options: dict[str, int]) -> None:
        self.tool, self.options, self.group = tool, options, Group()

    def start(self) -> int:
        options, rank, lines = self.options, 0, []
        step = f"{options['f']}(factor)" if options["f"] > 1 else f"{options['i']}(bytes)"
        print("# nccl-tests version 2.17.6 nccl-headers=22807 nccl-library=22807")
        print(f"# Collective test starting: {self.tool}")
        print(
            f"# nThread {options['t']} nGpus {options['g']} minBytes {options['b']} maxBytes {options['e']} "
            f"step: {step} warmup iters: {options['w']} iters: {options['n']} agg iters: 1 "
            f"validation: {options['c']} graph: 0\n#\n# Using devices"
        )
        each, first = options["t"] * options["g"], os.environ.get("NCCL_TESTS_DEVICE")
        for name, tasks in _tasks().items():
            node = Node.load(name)
            if node.cuda_error:
                return _fail(node, f"CUDA failure util.cu:555 '{node.cuda_error}'", CUDA_ERROR)
            devices = [(int(first) if first else task * each) + n for task in range(tasks) for n in range(each)]
            if max(devices) >= len(visible := node.visible_gpus):
                message = f"Invalid number of GPUs: {max(devices) + 1} requested but only {len(visible)} were found."
                print(message, file=sys.stderr)
                return TOO_FEW_GPUS
            self.group.append((node, [visible[device] for device in devices]))
            for device in devices:
                where = f"on {name:>10} device {device:2} [0000:{node.buses[visible[device]]:02x}:00]"
                lines.append(f"#  Rank {rank:2} Group  0 Pid {os.getpid() + rank // each:6} {where} {node.model}")
                rank += 1
        print(*lines, sep="\n")
        memory = min(node.memory for node, _ in self.group)
        fits = (memory - GIB * (min(math.ceil(memory / 16 / GIB), 4) + 1)) // (3 if options["c"] else 2)
        if options["e"] > fits:
            options["b"], options["e"] = min(options["b"], fits), fits
            print(f"#\n# Reducing maxBytes to {fits} due to memory limitation")
        return 0

    def connect(self) -> int:
        if "NCCL_DEBUG" in os.environ:
            print("NCCL version 2.28.7+cuda13.0")
        for node, gpus in self.group:
            if len(set(gpus)) < len(gpus):
                return _nccl_failure(node, "invalid usage (run with NCCL_DEBUG=WARN for details)")
            if collectives.uses_multicast(self.tool, node, gpus) and not node.multicast_works:
                _warn(node, NO_MULTICAST)
                return _nccl_failure(node, "unhandled cuda error (run with NCCL_DEBUG=INFO for details)")
        print(HEADER)
        return 0

    def transfer(self) -> int:
        nodes = [node for node, _ in self.group]
        wait_while([node.name for node in nodes], "tests-last", *(["pairs-last"] if len(nodes) > 1 else []))
        faults = {fault for node in nodes for fault in node.faults if len(nodes) > 1 or not fault.startswith("net-")}
        # The host that complains is the one that noticed.
        witness = min(nodes, key=lambda node: bool(node.faults))
        if faults & {"net-hang", "nccl-hang"}:
            time.sleep(self.options["T"] or 86400)
            return _fail(witness, f"timeout ({self.options['T']}s) common.cu:389", TIMEOUT)
        if "net-errors" in faults:
            peer = socket.gethostbyname(next(node.name for node in nodes if node is not witness))
            text = f"Got completion from peer {peer}<50854> with status=12 opcode=0 len=0 vendor err 129 (Recv)"
            _warn(witness, f"transport/net_ib.cc:2453 NCCL WARN NET/IB: {text} hca mlx5_0")
            return _nccl_failure(witness, "remote process exited or there was a network error")
        return self._table(96 if faults & {"wrong-values", "net-wrong-values"} and self.options["c"] else 0)

    def _table(self, wrong: int) -> int:
        tool, options, ranks = self.tool, self.options, sum(len(gpus) for _, gpus in self.group)
        factor, peak = collectives.bus_factor(tool, ranks), collectives.bandwidth(tool, self.group)
        size, figures, failed = options["b"], [], 0
        while size <= options["e"]:
            count = size // 4 // (ranks if tool == "alltoall_perf" else 1)
            row = f"{size:12}  {count:12}  {'float':>8}  {'none' if tool == 'alltoall_perf' else 'sum':>6}  {-1:6}"
            for in_place in (False, True):
                seconds = (LATENCY + size * (factor or 1) / peak / 1e9) * noise(self.group[0][0].name, size, in_place)
                speed = size / seconds / 1e9
                is_checked = options["c"] and (tool == "all_reduce_perf" or not in_place)
                row += f"  {_fit(seconds * 1e6, 7)}  {_fit(speed, 6)}  {_fit(speed * factor, 6)}"
                row += f"  {wrong if is_checked else 'N/A':>6}"
                figures.append(speed * factor)
                failed += bool(is_checked and wrong)
            print(row)
            size = size * options["f"] if options["f"] > 1 else size + options["i"]
        print(f"# Out of bounds values : {failed} {'FAILED' if failed else 'OK'}")
        print(f"# Avg bus bandwidth    : {sum(figures) / len(figures):g} \n#\n# Collective test concluded: {tool}\n")
        if not failed:
            return 0
        for node, _ in self.group:
            print(f" .. {node.name} pid {os.getpid()}: Test failure common.cu:1100")
        return WRONG_VALUES


def _fit(number: float, width: int) -> str:
    """A wide number loses its decimals, and then gets an exponent."""
    texts = (f"{number:{width}.{decimals}f}" for decimals in (2, 1, 0))
    return next((text for text in texts if len(text) == width), f"{number:.1e}")


def _warn(node: Node, text: str) -> None:
    if os.environ.get("NCCL_DEBUG", "").upper() in ("WARN", "INFO"):
        print(f"\n[{time.strftime('%F %T')}] {node.name}:{os.getpid()}:{os.getpid()} [0] {text}")


def _nccl_failure(node: Node, text: str) -> int:
    return _fail(node, f"NCCL failure common.cu:1279 '{text} / '", NCCL_ERROR)


def _fail(node: Node, text: str, exit_code: int) -> int:
    print(f"{node.name}: Test {text}\n .. {node.name} pid {os.getpid()}: Test failure common.cu:1100")
    return exit_code
