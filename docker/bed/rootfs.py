"""The provisioned Debian root behind the namespace runtime, built once and kept outside the checkout."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from bed.layout import CHECKOUT, RELEASES
from bed.runtime import BedError

CACHE = Path(os.environ.get("TESTBED_CACHE", "/var/cache/smedic-testbed"))
INPUTS = [CHECKOUT / "docker/provision.sh", CHECKOUT / "pyproject.toml", CHECKOUT / "constraints.txt"]
NETWORK_SETTINGS = ("http_proxy", "https_proxy", "no_proxy", "PIP_INDEX_URL", "PIP_DEFAULT_TIMEOUT")
_APT_DATES = 'if command -v apt-config; then apt-config dump Acquire::Check-Valid-Until >"$0"; fi'
"""A mirror that is a snapshot has an expired index. The root accepts one only if this machine's own apt does."""


def provisioned(debian: int) -> Path:
    root = CACHE / f"debian-{debian}"
    stamp = root / "provision/stamp"
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in INPUTS)).hexdigest()
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"debian-{debian}.log").open("a") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == digest:
            return root
        print(f"Preparing Debian {debian} in {root}. This takes a few minutes, once.", file=sys.stderr)
        for command in _steps(debian, root):
            if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode:
                last_words = "".join(Path(log.name).read_text().splitlines(keepends=True)[-15:])
                raise BedError(f"could not prepare Debian {debian}; the end of {log.name}:\n{last_words}")
        stamp.write_text(digest)
    return root


def _steps(debian: int, root: Path) -> list[list[str | Path]]:
    # In namespaces of their own, an interrupted step leaves no mount and no daemon.
    private: list[str | Path] = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    steps: list[list[str | Path]] = []
    if not (root / "provision").exists():
        if not shutil.which("debootstrap"):
            steps += [["apt-get", "update"], ["apt-get", "install", "-y", "debootstrap"]]
        steps += [
            ["rm", "-rf", "--one-file-system", root],
            # Every release has the same script, but a debootstrap knows no name that is newer than itself.
            [*private, "debootstrap", "--variant=minbase", RELEASES[debian], root, _mirror(), "sid"],
            ["mkdir", root / "provision"],
        ]
    # The root reaches the package mirrors the way this machine does.
    settings = [f"{name}={os.environ[name]}" for name in NETWORK_SETTINGS if name in os.environ]
    if certificates := os.environ.get("PIP_CERT"):
        steps.append(["cp", certificates, root / "provision/ca.crt"])
        settings.append("PIP_CERT=/provision/ca.crt")
    inside: list[str | Path] = [*private, f"--root={root}", "--mount-proc", "env", "-i", "PATH=/usr/sbin:/usr/bin"]
    return [
        *steps,
        ["cp", "/etc/hosts", "/etc/resolv.conf", root / "etc"],
        ["sh", "-c", _APT_DATES, root / "etc/apt/apt.conf.d/dates"],
        ["cp", *INPUTS, root / "provision"],
        [*inside, *settings, "/provision/provision.sh"],
        # The hosts of a cluster know only each other.
        ["truncate", "--size=0", root / "etc/hosts", root / "etc/resolv.conf"],
    ]


def _mirror() -> str:
    """This machine's Debian mirror. With none, debootstrap picks its own."""
    if not shutil.which("apt-get"):
        return ""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return subprocess.run(query, capture_output=True, text=True).stdout.partition("\n")[0]
