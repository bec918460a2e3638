"""Turns the head node into thousands of nodes: one sshd answers for every loopback address."""

import subprocess
import time
from pathlib import Path

from bed.layout import SLURM_DAEMON
from bench import outputs
from mocks.hardware import ANSWERS, MEMORY_MIB
from mocks.tools import BIN, TOOLS

GATEWAYS = [f"gw{n}" for n in range(1, 5)]
HANG = ANSWERS / "hang"


def sh(script: str) -> str:
    return subprocess.run(script, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout


def prepare() -> None:
    """Real nodes bring their own CPUs, so the mocks, which are Python, give way to `cat` of what they print."""
    sh("mocks install gpu")
    for command, text in {"chronyc -c tracking": sh("chronyc -c tracking"), **outputs.at_full_size(sh)}.items():
        (ANSWERS / command).write_text(text)
    every_tenth = f"set -- $SSH_CONNECTION; case $3 in *5) [ ! -e {HANG} ] || sleep 999 ;; esac\n"
    for tool in (tool for tool in TOOLS if (BIN / tool).exists()):
        hangs = every_tenth if tool == "nvidia-smi" else ""
        (BIN / tool).write_text(f'#!/bin/sh\nanswer="{ANSWERS}/{tool} $*"\n{hangs}exec cat "$answer"\n')
    # The real one would list the logins of all nodes. Other calls than the recorded one go to it all the same.
    (BIN / "ps").write_text(f'#!/bin/sh\ncat "{ANSWERS}/ps $*" 2>/dev/null || exec /usr/bin/ps "$@"\n')
    (BIN / "ps").chmod(0o755)
    (BIN / "date").unlink()
    Path("/etc/ssh/sshd_config.d/farm.conf").write_text("MaxStartups 2000\n")
    sh("pkill -HUP --pidfile /run/sshd.pid")
    Path("/etc/ssh/ssh_config.d/testbed.conf").unlink()

    # A copy, because Python cannot keep its bytecode in the read-only checkout as it does in an installation.
    sh("cp -RL /opt/smedic/cli/smedic /opt/venv/lib/python3*/site-packages")
    sh("/opt/venv/bin/python -m compileall -q /opt/venv/lib/python3*/site-packages/smedic")
    sh("cp /etc/hosts /etc/hosts.bed")


def resize(size: int) -> str:
    """Make that many nodes known to the resolver, to ssh and to Slurm, and return their host list."""
    hostlist = f"n[0001-{size:04}]"
    addresses = {f"n{n:04}": f"127.1.{n // 100}.{100 + n % 100}" for n in range(1, size + 1)}
    addresses |= {name: f"127.2.0.{n}" for n, name in enumerate(GATEWAYS, 1)}
    entries = "".join(f"{address} {name}\n" for name, address in addresses.items())
    Path("/etc/hosts").write_text(Path("/etc/hosts.bed").read_text() + entries)
    key = Path("/shared/keys/head.pub").read_text().strip()
    Path("/etc/ssh/ssh_known_hosts").write_text("".join(f"{name} {key}\n" for name in addresses))

    # They run no slurmd, which a sweep does not mind.
    Path("/etc/slurm/topology.conf").write_text(f"SwitchName=all Nodes={hostlist}\n")
    shape = f"Sockets=2 CoresPerSocket={outputs.CORES} ThreadsPerCore=2 RealMemory={MEMORY_MIB} Gres=gpu:h100:8"
    Path("/etc/slurm/nodes.conf").write_text(
        f"SlurmdTimeout=0\nNodeName={hostlist} {shape}\nPartitionName=gpu Nodes={hostlist}\n"
    )
    sh(f"pkill -9 -x {SLURM_DAEMON}; while pgrep -x {SLURM_DAEMON}; do sleep 0.1; done; slurmctld -c")
    while sh("sinfo --noheader --format=%D || true").strip() != str(size):
        time.sleep(0.5)
    return hostlist
