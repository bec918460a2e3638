"""The small queries, run by a real shell."""

import os

from shell import install, run
from smedic.api import Resources, Software
from smedic.model.probes import PROBES
from smedic.parsers.machine import BOOT, read_boot


def test_the_boot_is_the_same_without_sysctl(tmp_path):
    install(tmp_path, sysctl="exit 127")
    first, second = (read_boot(run(BOOT, tools).stdout) for tools in (None, tmp_path))
    assert second.id
    assert second.continues(first)


def test_versions_come_without_their_labels(tmp_path):
    install(tmp_path, ofed_info="echo MLNX_OFED_LINUX-24.10-1.1.4.0:", dcgmi="echo; echo 'dcgmi  version: 4.2.3'")
    found = PROBES[Software].read(run(PROBES[Software].command, tmp_path))
    assert (found.kernel, found.ofed, found.dcgm) == (os.uname().release, "MLNX_OFED_LINUX-24.10-1.1.4.0", "4.2.3")


def test_cpus_and_memory_are_counted(tmp_path):
    lscpu = r"printf '# CPU,Core,Socket\n0,0,0\n1,1,1\n2,0,0\n3,1,1\n'"
    install(tmp_path, lscpu=lscpu, free=r"printf '      total  used\nMem:  2048  7\nSwap: 9 9\n'")
    found = PROBES[Resources].read(run(PROBES[Resources].command, tmp_path))
    assert (len(found.socket_of), found.cores, found.sockets, found.memory) == (4, 2, 2, 2 << 20)
