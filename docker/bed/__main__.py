"""The `docker/testbed` command."""

import os
import shutil
import sys
from typing import Annotated, Literal

import typer
from ClusterShell.NodeSet import NodeSet

from bed import cluster, rootfs
from bed import demo as the_demo
from bed.cluster import Bed, best_runtime
from bed.layout import Layout
from bed.options import Debian
from bed.runtime import BedError
from mocks.faults import ALL_FAULTS
from mocks.hardware import KINDS

NAME = os.environ.get("TESTBED_NAME", "default")

OTHER_KINDS = [kind for kind in KINDS if kind != "gpu"]
app = typer.Typer(help="A mini Slurm cluster with mocked GPUs.", add_completion=False, no_args_is_help=True)


@app.command()
def up(
    nodes: Annotated[int, typer.Option(min=2, max=250, help="How many nodes of 8 H100s.")] = 8,
    extras: Annotated[str, typer.Option(help=f"Further nodes, any of {','.join(OTHER_KINDS)}.")] = "",
    debian: Debian = 12,
    accounting: Annotated[bool, typer.Option(help="slurmdbd and MariaDB, for sacct.")] = True,
    bmcs: Annotated[bool, typer.Option(help="A BMC for each node, at NODE-bmc.")] = False,
    runtime: Annotated[Literal["containers", "namespaces"] | None, typer.Option(help="Default: what works.")] = None,
) -> None:
    """Start the cluster, in place of the one that runs."""
    kinds = tuple(dict.fromkeys(filter(None, extras.split(","))))
    if not set(kinds) <= set(OTHER_KINDS):
        raise BedError(f"--extras takes {', '.join(OTHER_KINDS)}")
    if not (chosen := runtime or best_runtime()):
        raise BedError(the_demo.NEEDS)
    bed = Bed.up(NAME, Layout(nodes, kinds, debian, accounting, bmcs), chosen, owned=False)
    print(bed.run("sinfo").stdout, end="")


@app.command()
def down(purge: Annotated[bool, typer.Option("--purge", help="Also delete the Debian roots.")] = False) -> None:
    """Remove the cluster."""
    if Bed.is_up(NAME):
        Bed(NAME).down()
    cluster.reap()
    if purge and rootfs.CACHE.exists():
        for root in rootfs.CACHE.glob("debian-*/"):
            shutil.rmtree(root)


@app.command()
def reap() -> None:
    """Remove what is left of beds that have ended, or whose test was killed."""
    cluster.reap()


@app.command()
def shell(
    command: Annotated[list[str] | None, typer.Argument(help="Run this instead, given after --.")] = None,
    host: Annotated[str, typer.Option(help="Go to this node instead.")] = "head",
) -> None:
    """Open a root shell on the head node."""
    words = [*Bed(NAME).enter(host, terminal=sys.stdin.isatty()), *(command or ["bash", "--login"])]
    os.execvp(words[0], words)


@app.command("break")
def break_hosts(hosts: str, fault: str, gpu: Annotated[int, typer.Option(min=0, help="Which GPU.")] = 0) -> None:
    """Give hosts a fault."""
    if fault not in ALL_FAULTS:
        raise BedError(f"there is no fault {fault}; `docker/testbed faults` lists them")
    for host in NodeSet(hosts):
        Bed(NAME).break_host(host, fault, gpu)


@app.command()
def repair(hosts: str) -> None:
    """Take all faults away from hosts. Slurm's holds stay."""
    for host in NodeSet(hosts):
        Bed(NAME).repair(host)


@app.command()
def swap(host: str, gpu: Annotated[int, typer.Option(min=0, help="Which GPU.")] = 0) -> None:
    """Put in a healthy GPU with a new serial and UUID, and boot the host."""
    Bed(NAME).swap(host, gpu)


@app.command()
def faults() -> None:
    """List the faults."""
    for name, fault in ALL_FAULTS.items():
        print(f"{name:26}{fault.__doc__}")


@app.command()
def demo() -> None:
    """Start a cluster and a job, break a few nodes, and let smedic drain them, repair one and find a slow one."""
    the_demo.run()


try:
    app(prog_name="docker/testbed")
except BedError as error:
    sys.exit(f"testbed: {error}")
