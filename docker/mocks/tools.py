"""Puts the mocked tools on a host's PATH.

They and the devices in /sys answer from one state file per host. They refuse to run outside the bed, and refuse
arguments for which they have no known output. These parts are inferred:

- dcgmi's texts for a lost GPU, a driver mismatch, error 112, and a killed or concurrent diagnostic.
- The exit codes of nvidia-container-cli and of a failed reset or MIG command.
- The texts of nvsm, and of systemctl and chronyc around a restart or a step.
- That `mig -cgi` refuses an unlisted profile, and that slurmd, `nvidia_drm` and an exporter each block a reset.
- lsblk's rows. A process that cannot die is a zombie, which ps shows in state D.
- A GPU's clocks, power and utilisation while its rank computes or waits, and a job's traffic.
- What one fault does to the other tools, and a BMC's texts for a leak.
"""

import shutil
import sys
from pathlib import Path

from mocks import bug_report, clock, containers, dcgmi, load_tests, modules, nvidia_smi, services, system
from mocks.hardware import ANSWERS, Host, publish

HERE, BIN = Path(__file__).resolve().parent, Path("/usr/local/bin")
TOOLS = {
    "nvidia-smi": nvidia_smi.run,
    bug_report.TOOL: bug_report.run,
    "dcgmi": dcgmi.run,
    "chronyc": clock.run,
    "systemctl": services.systemctl,
    "reboot": services.reboot,
    "nv-fabricmanager": services.fabric_manager,
    "nvidia-container-cli": containers.toolkit,
    "enroot": containers.enroot,
    "docker": containers.docker,
    "lsmod": modules.lsmod,
    "rmmod": modules.rmmod,
    "modprobe": modules.modprobe,
    "dmesg": system.dmesg,
    "sysctl": system.sysctl,
    "uptime": system.uptime,
    "lscpu": system.lscpu,
    "free": system.free,
    "stat": system.stat,
    "ps": system.ps,
    "lsblk": system.lsblk,
    "ofed_info": system.ofed_info,
    "nvsm": system.nvsm,
}
GPU_UNITS = (
    *("dcgm-exporter", "nvidia-dcgm-exporter", "nvsm", "nvidia-dcgm", "nvidia-imex"),
    *("nvidia-fabricmanager", "nvidia-persistenced"),
)
PREPARED = (
    *(f"nvidia-smi {report}" for report in nvidia_smi.REPORTS),
    *("dcgmi diag -r 1 -j", "dcgmi --version", "nv-fabricmanager --version", "nvidia-container-cli info"),
    *("dmesg ", "sysctl -n kernel.random.boot_id", "lscpu -p=CPU,CORE,SOCKET", "free -k", "ofed_info -s"),
    "uptime -s",
    "systemctl show --property=LoadState,ActiveState,SubState,Job,InvocationID,NRestarts"
    " nvidia-fabricmanager.service nvidia-dcgm.service",
    "lsmod ",
    "lsblk -arno KNAME,PKNAME,TYPE,TRAN,MOUNTPOINT",
    "systemctl is-system-running",
    *(f"systemctl is-active {options} {unit}" for unit in GPU_UNITS for options in ("--", "--quiet --")),
    *(f"systemctl show --property=RequiredBy,RequisiteOf,BoundBy,ConsistsOf -- {unit}" for unit in GPU_UNITS),
    *(
        f"nvidia-smi --query-gpu=index,{field} --format=csv,noheader"
        for field in ("persistence_mode", "mig.mode.current")
    ),
)
"""Sweeps and resets ask these. Starting Python for each would keep a few cores busy for seconds."""
FAIL_ON_STDOUT = ("nvidia-smi", "dcgmi", "systemctl")
"""Their failures are prepared too, in a file that ends in `.failed` and starts with a line for the exit code."""
DCGM_IS_BUSY = (load_tests.IN_USE % 256, load_tests.ALREADY_RUNNING % 256)
FILL_IN_TIME = f'sed "s/{clock.JUST_NOW}/$(/bin/date --date="-{clock.UPDATE_AGE} seconds" +%s.%N)/"'


def install(host: Host) -> None:
    kind = host.kind
    tools = ["chronyc", "systemctl", "reboot", "dmesg", "sysctl", "uptime", "lscpu", "free", "lsblk"]
    if kind.gpus:
        tools += ["nvidia-smi", "dcgmi", "nvidia-container-cli", "enroot", "lsmod", "rmmod", "modprobe"]
        tools.append(bug_report.TOOL)
    if kind.nvswitches:
        tools += ["nv-fabricmanager", "nvsm"]
    if kind.adapters and not kind.in_cloud:
        tools.append("ofed_info")
    if host.exporter:
        tools.append("docker")
    if host.hung_path or host.full_path:
        tools.append("stat")
    if host.blocked == "killed":
        tools.append("ps")
    _prepare_answers(host, tools)
    for name in {"stat", "docker", "ps"} - set(tools):
        (BIN / name).unlink(missing_ok=True)
    python = f'PYTHONPATH="{HERE.parent}" exec "{sys.executable}" -S -c "from mocks.launch import run; run()" mocks'
    _script("mocks", f'{python} "$@"')
    # The shell opens the answer itself, because a change of state can take it away at any moment.
    opened = '[ -f "$answer" ] && { command exec 9<"$answer"; } 2>/dev/null'
    for name in tools:
        show = FILL_IN_TIME if name == "chronyc" else "cat"
        lines = [f'answer="{ANSWERS}/{name} $*"', f"{opened} && exec {show} <&9"]
        lines += ["answer=$answer.failed", f"{opened} && read -r code <&9 && {{ cat <&9; exit $code; }}"]
        _script(name, "\n".join([*lines, f'{python} {name} "$@"']))
    if not (BIN / "date").exists():
        shutil.copy(HERE / "date", BIN)


def forget_answers() -> None:
    shutil.rmtree(ANSWERS, ignore_errors=True)


def _script(name: str, text: str) -> None:
    if not (BIN / name).exists():
        (BIN / name).write_text(f"#!/bin/sh\n{text}\n")
        (BIN / name).chmod(0o755)


def _prepare_answers(host: Host, tools: list[str]) -> None:
    ANSWERS.mkdir(exist_ok=True)
    # Nothing tells the mocks when a stray process is killed or time passes, so these tools have to look each time.
    live = {"nvidia-smi"} if host.stray_pid or host.changes_by_itself else set()
    if host.driver_hangs or host.starts_slowly:
        live = {"nvidia-smi", "dcgmi", "nvidia-container-cli"}
    failures_last = not host.changes_by_itself
    answers: dict[frozenset[str], tuple[str, int]] = {}
    for command in PREPARED:
        tool, *arguments = command.split()
        if tool not in tools or tool in live:
            continue
        # `-q -x` and `-x -q` give the same report, which is most of the work.
        if (words := frozenset(command.split())) not in answers:
            answers[words] = TOOLS[tool](host, arguments)
        text, code = answers[words]
        if code == 0:
            publish(ANSWERS / command, text)
        elif failures_last and tool in FAIL_ON_STDOUT and code not in DCGM_IS_BUSY:
            publish(ANSWERS / f"{command}.failed", f"{code}\n{text}")
    if tracking := clock.healthy_tracking(host):
        publish(ANSWERS / "chronyc -c tracking", tracking)
