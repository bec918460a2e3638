"""Finds the site's network tests on a node, and builds the srun steps that run them.

A step's words go to srun one by one, and a site's text reaches a script only as an argument.
"""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from smedic.model.probes import Probe
from smedic.settings.nettest import NettestSettings
from smedic.settings.values import amount

ALL_REDUCE, ALLTOALL, PERFTEST, NVBANDWIDTH = "all_reduce_perf", "alltoall_perf", "ib_write_bw", "nvbandwidth"
NCCL_NAMES = (ALL_REDUCE, f"{ALL_REDUCE}_mpi", ALLTOALL, f"{ALLTOALL}_mpi")
_NAMES = (*NCCL_NAMES, PERFTEST, NVBANDWIDTH)
_MARK = "smedic-tool"

# srun passes on the PATH of its caller, which may be cron's. A script may wrap any build, so only a binary is searched
# for the signs of MPI and of `-T`, which came with nccl-tests 2.13.4.
_SEARCH = f"""
PATH=$PATH:/usr/local/bin:/usr/bin:/bin
node=${{SLURMD_NODENAME:--}}
echo "{_MARK} $node"
for name in {" ".join(_NAMES)}; do
    file=$1/$name
    [ -n "$1" ] && [ -f "$file" ] && [ -x "$file" ] || file=$(command -v "$name") || continue
    mpi=yes timeout=yes
    case $name in *_perf*)
        if head -c 4 "$file" | grep -q ELF; then
            grep -q MPI_Init "$file" || mpi=no
            grep -q -e --timeout "$file" || timeout=no
        fi
    esac
    printf '{_MARK} %s %s %s %s %s\\n' "$node" "$name" $mpi $timeout "$file"
done
"""


@dataclass(frozen=True)
class Program:
    name: str
    """Without `_mpi`."""
    path: str
    has_mpi: bool = True
    has_timeout: bool = True


@dataclass(frozen=True)
class Tools:
    """What one node has. The two nodes of a pair run one command, so they need the same `for_pairs`."""

    programs: tuple[Program, ...] = ()

    def named(self, name: str, *, with_mpi: bool = False) -> Program | None:
        return next((one for one in self.programs if one.name == name and (one.has_mpi or not with_mpi)), None)

    @property
    def for_one_node(self) -> Program | None:
        return self.named(ALL_REDUCE)

    @property
    def for_pairs(self) -> Program | None:
        """alltoall fills every adapter. all-reduce between two nodes uses only some 60% of each."""
        return self.named(ALLTOALL, with_mpi=True) or self.named(ALL_REDUCE, with_mpi=True)


def search_probe(settings: NettestSettings) -> Probe:
    """The search over SSH, for `tools_in`. It cannot look into a container."""
    return Probe("search for network tests", f"set -- {shlex.quote(str(settings.dir or ''))}{_SEARCH}")


def search_launch(settings: NettestSettings) -> list[str]:
    """The search as a step on one node, for `tools_in`. It runs where the tests will."""
    return launch(settings, ("sh", "-c", _SEARCH, "sh", str(settings.dir or "")))


def has_searched(output: str) -> bool:
    return any(line.startswith(f"{_MARK} ") for line in output.splitlines())


def tools_in(output: str) -> Tools:
    programs = []
    for line in output.splitlines():
        match line.split(" ", 5):
            case [mark, _node, name, mpi, timeout, path] if mark == _MARK and name in _NAMES:
                programs.append(Program(name.removesuffix("_mpi"), path, mpi == "yes", timeout == "yes"))
    return Tools(tuple(programs))


def what_to_install(tools: Tools, settings: NettestSettings) -> str | None:
    """None if the node has what the tests need. perftest and nvbandwidth are optional."""
    if not tools.for_one_node:
        places = f"in {settings.dir} or on the PATH" if settings.dir else "on the PATH"
        if settings.image:
            return f"{settings.image} has no {ALL_REDUCE} {places}; set nettest.dir to the image's folder of nccl-tests"
        return (
            f"there is no {ALL_REDUCE} {places}; install NVIDIA's nccl-tests, built with `make MPI=1`, and set "
            "nettest.dir to their folder, or set nettest.image to a container that has them"
        )
    if not tools.for_pairs:
        return f"{tools.for_one_node.path} was built without MPI, which pairs need; build nccl-tests with `make MPI=1`"
    return None


def nccl_test(
    program: Program, settings: NettestSettings, *, tasks: int, gpus_per_task: int, variables: Sequence[str] = ()
) -> list[str]:
    """Three sizes. nccl-tests leaves out those that do not fit the GPU, and the smallest fits any."""
    smallest = int(amount(settings.size)) // 16
    options = {"-b": smallest, "-e": 16 * smallest, "-f": 4, "-g": gpus_per_task, "-w": 2, "-n": 10, "-c": 1}
    if program.has_timeout:
        options["-T"] = math.ceil(settings.timeout / 3)
    arguments = (str(word) for option in options.items() for word in option)
    return launch(settings, (*variables, program.path, *arguments), tasks=tasks)


def launch(settings: NettestSettings, command: Sequence[str], *, tasks: int = 1) -> list[str]:
    """srun's words for a command, with `tasks` on each node. The command may begin with `NAME=VALUE` words.

    The caller's own options go before these. Each task must see all of its node's GPUs, so none may ask for GPUs by the
    task.
    """
    options = [f"--ntasks-per-node={tasks}", "--distribution=block", "--cpu-bind=none"]
    if settings.mpi:
        options.append(f"--mpi={settings.mpi}")
    if settings.image:
        options += [f"--container-image={settings.image}", "--no-container-mount-home"]
    if settings.image and settings.mounts:
        options.append(f"--container-mounts={','.join(settings.mounts)}")
    return [*options, *environment(settings), *command]


def environment(settings: NettestSettings) -> list[str]:
    """`env` sets the variables, since `--export` would split them at commas."""
    # The order makes CUDA number the GPUs as nvidia-smi does.
    values = {"NCCL_DEBUG": "WARN", "CUDA_DEVICE_ORDER": "PCI_BUS_ID", **settings.env}
    return ["env", *(f"{name}={value}" for name, value in values.items())]
