"""Hosts as Docker containers."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from testcontainers.compose import DockerCompose

from bed.layout import CHECKOUT, RELEASES, Layout
from bed.runtime import BedError

TEMPLATES = CHECKOUT / "docker/compose.yaml"


def available() -> bool:
    probes = (["docker", "info"], ["docker", "compose", "version"])
    return bool(shutil.which("docker")) and not any(subprocess.run(p, capture_output=True).returncode for p in probes)


class Containers:
    def __init__(self, state: Path) -> None:
        self.project = f"smedic-{state.name}"
        self.file, self.variables = state / "compose.json", state / "compose.env"
        self.compose = DockerCompose(state, str(self.file), env_file=str(self.variables))

    def start(self, layout: Layout, *, owned: bool) -> None:
        base = os.environ.get("TESTBED_BASE_IMAGE", f"debian:{RELEASES[layout.debian]}-slim")
        print(f"Building the image from {base}. This takes a few minutes, once.", file=sys.stderr)
        build = ["docker", "build", "--quiet", "--file=docker/Dockerfile", f"--build-arg=BASE={base}"]
        built = subprocess.run(
            [*build, f"--tag=smedic-testbed:{layout.debian}", "."], cwd=CHECKOUT, capture_output=True, text=True
        )
        if built.returncode:
            raise BedError(f"could not build the image (root can use --runtime namespaces):\n{built.stderr}")

        kinds = {"head": "head"} | dict.fromkeys(layout.nodes, "node") | dict.fromkeys(layout.bmc_hosts, "bmc")
        services = {
            host: {
                "extends": {"file": str(TEMPLATES), "service": kind},
                "hostname": host,
                "container_name": f"{self.project}-{host}",
            }
            for host, kind in kinds.items()
        }
        self.variables.write_text("".join(f"{name}={value}\n" for name, value in layout.environment.items()))
        network = {"default": {"internal": True}}
        self.file.write_text(
            json.dumps({"name": self.project, "services": services, "volumes": {"shared": {}}, "networks": network})
        )
        self.compose.start()

    def has_ended(self) -> bool:
        # An engine keeps containers that have stopped, and the engine that answers may not be theirs.
        return not self.file.exists()

    def stop(self) -> None:
        if self.file.exists():
            self.compose.stop()

    def enter(self, host: str, *, terminal: bool = False) -> list[str]:
        return ["docker", "exec", "-it" if terminal else "-i", "--env=LANG=C.UTF-8", f"{self.project}-{host}"]

    def log(self) -> str:
        return "".join(self.compose.get_logs())
