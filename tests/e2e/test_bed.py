"""The test bed itself: its two runtimes, and the demo."""

import os
import re
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from admin import Admin
from bed import containers
from bed.cluster import Bed
from bed.demo import NEEDS
from bed.layout import CHECKOUT, Layout
from slurm_admin import SlurmAdmin

SAMPLES = sorted(path.name for path in CHECKOUT.glob("docs/samples/*"))


def pid_namespaces_in_use():
    found = set()
    for link in Path("/proc").glob("[0-9]*/ns/pid"):
        with suppress(OSError):
            found.add(str(link.readlink()))
    return found


def demo(state, **environment):
    return subprocess.run(
        [sys.executable, "-m", "bed", "demo"],
        env=os.environ | {"PYTHONPATH": str(CHECKOUT / "docker"), "XDG_STATE_HOME": str(state), **environment},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


def test_the_namespace_runtime_leaves_no_process_mount_or_interface_behind(runtime, debian):
    if runtime != "namespaces":
        pytest.skip("the tests are running on the container runtime")
    interfaces = socket.if_nameindex()
    bed = Bed.up(f"traces-{os.getpid()}", Layout(2, debian=debian), runtime)
    try:
        SlurmAdmin(bed).start_job("gpu01")
        links = [f"/proc/{path.read_text().strip()}/ns/pid" for path in bed.state.glob("*pid")]
        # While they are open, the kernel cannot give their numbers to other namespaces.
        pinned = [os.open(link, os.O_RDONLY) for link in links]
        namespaces = {str(Path(link).readlink()) for link in links}
        assert len(namespaces & pid_namespaces_in_use()) == 1 + len(bed.layout.hosts)
    finally:
        bed.down()
    assert not namespaces & pid_namespaces_in_use()
    assert str(bed.state) not in Path("/proc/self/mountinfo").read_text()
    assert socket.if_nameindex() == interfaces
    assert not bed.state.exists()
    for descriptor in pinned:
        os.close(descriptor)


def test_a_sweep_drains_a_node_in_the_container_runtime_which_then_leaves_nothing(debian):
    if not containers.available():
        pytest.skip("THE CONTAINER RUNTIME IS NOT TESTED: no Docker engine with the Compose plug-in answers")
    name = f"containers-{os.getpid()}"

    def remains():
        listings = (["ps", "--all"], ["network", "ls"], ["volume", "ls"])
        return [words[0] for words in listings if name in subprocess.check_output(["docker", *words], text=True)]

    bed = Bed.up(name, Layout(2, debian=debian), "containers")
    try:
        bed.break_host("gpu02", "ecc-dbe")
        assert Admin(bed).smedic("sweep --apply --json").statuses == {"gpu01": "pass", "gpu02": "fail"}
        assert list(SlurmAdmin(bed).holds()) == ["gpu02"]
        assert remains() == ["ps", "network", "volume"]
    finally:
        bed.down()
    assert not remains()


def test_the_demo_ends_with_the_broken_nodes_drained(runtime, tmp_path):
    done = demo(tmp_path, TESTBED_RUNTIME=runtime)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"^(gpu\S+) +(\w+) +(smedic: \w+|PSU swap)", done.stdout, re.MULTILINE) == [
        ("gpu03", "draining", "smedic: ecc"),
        ("gpu[05-06]", "drained", "smedic: fabric"),
        ("gpu07", "drained", "PSU swap"),
    ]
    assert re.search(r"train +RUNNING +gpu\[03-04\]", done.stdout)
    assert re.search(r"gpu02 .*mlx5_5 carries 15\d Gb/s", done.stdout)
    assert not list(tmp_path.glob("smedic-testbed/*"))


def test_where_no_runtime_works_the_demo_judges_the_samples(tmp_path):
    done = demo(tmp_path, TESTBED_RUNTIME="", PATH=str(tmp_path))
    assert (done.returncode, done.stderr) == (0, "")
    assert NEEDS in done.stdout
    assert re.search(rf"^{len(SAMPLES)} files: .*\d fail", done.stdout, re.MULTILINE)
