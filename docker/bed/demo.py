"""What `make demo` shows."""

import os
import subprocess
import sys

from bed.cluster import Bed, best_runtime
from bed.layout import CHECKOUT, Layout
from bed.runtime import BedError

NEEDS = "the live test bed needs Docker with the Compose plug-in, or root on Linux with debootstrap"
JOB = "sbatch -J train -N2 -w 'gpu[03-04]' --gres=gpu:8 -t 130 -o /dev/null --wrap 'srun sleep 7800'"
NETTEST_SETTINGS = "nettest: {dir: /opt/nettests, mpi: pmi2}"
FAULTS = [("gpu03", "ecc-dbe", 2), ("gpu05", "fabric-manager-down", 0), ("gpu06", "fabric-manager-down", 0)]


def run() -> None:
    if runtime := best_runtime():
        _live(runtime)
    else:
        _samples()


def _live(runtime: str) -> None:
    print(f"Starting a Slurm cluster of 8 nodes in {runtime}.", flush=True)
    bed = Bed.up("demo", Layout(debian=int(os.environ.get("TESTBED_DEBIAN", "12"))), runtime)
    try:
        _show(bed, JOB)
        bed.wait_for("squeue --noheader --format=%T", ["RUNNING"])
        _show(bed, "scontrol update nodename=gpu07 state=drain reason='PSU swap'")
        print()
        for host, fault, gpu in [*FAULTS, ("gpu07", "clock-skew", 0), ("gpu08", "sshd-down", 0)]:
            print(f"Breaking {host}: {fault}")
            bed.break_host(host, fault, gpu)
        _show(bed, "smedic sweep --apply")
        _show(bed, "squeue --format='%.5i %.8j %.8T  %N'")
        _show(bed, "sinfo -R --format='%12N %9T %E'")
        held = _held(bed)
        if missed := [host for host, _, _ in FAULTS if host not in held]:
            raise BedError(f"smedic should have drained {', '.join(missed)}")
        _repair(bed)
        _find_the_slow_node(bed)
    finally:
        bed.down()
    print("\nThe cluster is gone again. To have one of your own: docker/testbed up && docker/testbed shell")


def _repair(bed: Bed) -> None:
    _show(bed, "smedic remediate")
    _show(bed, "smedic approve gpu03")
    _show(bed, "smedic remediate --apply gpu03")
    _show(bed, "scancel --name train  # in place of a two-hour wait")
    bed.wait_for("squeue --noheader", [])
    _show(bed, "smedic remediate --apply gpu03")
    _show(bed, "srun -w gpu03 --gres=gpu:8 --immediate=30 hostname")
    if "gpu03" in _held(bed):
        raise BedError("smedic should have repaired gpu03")


def _find_the_slow_node(bed: Bed) -> None:
    print("\nBreaking gpu02: adapter-slow, which no check can see")
    bed.break_host("gpu02", "adapter-slow", 5)
    bed.run(f"mkdir -p /etc/smedic && echo '{NETTEST_SETTINGS}' >/etc/smedic/config.yaml")
    _show(bed, "smedic nettest 'gpu[01-04]'")
    if "gpu02" not in _held(bed):
        raise BedError("smedic should have found that gpu02 is slow")


def _held(bed: Bed) -> list[str]:
    return bed.run("sinfo -R --noheader --Node --format=%N").stdout.split()


def _show(bed: Bed, script: str) -> None:
    print(f"\nhead# {script}", flush=True)
    subprocess.run([*bed.enter("head", terminal=sys.stdin.isatty()), "sh", "-c", script])


def _samples() -> None:
    print(f"No cluster can start here: {NEEDS}.\nJudging saved output instead.")
    print("\n$ cd docs/samples && smedic inspect *", flush=True)
    folder = CHECKOUT / "docs/samples"
    subprocess.run(
        [sys.executable, "-m", "smedic", "inspect", *sorted(path.name for path in folder.iterdir())], cwd=folder
    )
