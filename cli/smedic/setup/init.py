"""`smedic init`: a settings file for this cluster, and the lines that other files need."""

import json
import os
import shlex
import shutil
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from smedic.history.store import SYSTEM_FOLDER, Store
from smedic.settings.load import SYSTEM_FILE, save, user_file
from smedic.settings.schema import Settings
from smedic.slurm.client import Slurm
from smedic.slurm.config import Config
from smedic.slurm.hooks import SLURM_KEYS
from smedic.util.files import make_folder
from smedic.util.words import count, one_line

PROLOG_NEEDS = {"PrologFlags": "Alloc", "SchedulerParameters": "nohold_on_prolog_fail"}

SETTINGS = """\
# smedic on {cluster}: {size}.
# Every setting is in docs/settings.md. The commented ones show the defaults, or an example.
version: 1

# cron loads no modules, so it has to be told where Slurm is.
slurm:
  bin_dir: {bin_dir}
{conf}
# With this left out, the checks that later versions add run too.
# default_checks: [{checks}]

# A node that is held for a software fault returns after this long with clean sweeps.
# resume_after: 10m

# The playbooks that remediate --apply may run without smedic approve; by default none. See smedic playbook list.
# playbooks:
#   unattended: [fabric-manager, clock, gpu-reset]

# Apprise URLs, one a line, in a file that only root can read.
# notify:
#   file: /etc/smedic/notify.urls

# metrics_file: /var/lib/prometheus/node-exporter/smedic.prom
"""

TIMER = """\
# {unit}.service
[Service]
Type=oneshot
{user}{environment}ExecStart={command}
# These exit codes describe the nodes. 3 can also mean that smedic could not run, which smedic doctor shows.
SuccessExitStatus=1 2 3

# {unit}.timer
[Timer]
OnCalendar=*:{minute}/5

[Install]
WantedBy=timers.target
# Start it with: systemctl enable --now {unit}.timer"""


@dataclass(frozen=True)
class Snippet:
    key: str
    title: str
    text: str


def default_path() -> Path:
    if named := os.environ.get("SMEDIC_CONFIG"):
        return Path(named)
    return SYSTEM_FILE if os.geteuid() == 0 else user_file()


def settings_text(slurm: Slurm, config: Config) -> str:
    nodes = [node for node in slurm.cluster().nodes.values() if not node.is_future]
    shapes = Counter(node.gpus for node in nodes)
    size = ", ".join(f"{count(number, 'node')} with {count(gpus, 'GPU')}" for gpus, number in shapes.most_common())
    # The controller names its own copy, which a login node or a configless client need not have.
    conf = os.environ.get("SLURM_CONF") or config.text("SLURM_CONF")
    return SETTINGS.format(
        cluster=one_line(config.text("ClusterName")),
        size=size or "no node",
        bin_dir=_quoted(Path(slurm.path_of("scontrol")).parent),
        conf=f"  conf: {_quoted(Path(conf))}\n" if os.access(conf, os.R_OK) else "",
        checks=", ".join(Settings().default_checks),
    )


def write(path: Path, text: str) -> None:
    make_folder(Store().folder)
    save(path, text)


def _quoted(path: Path) -> str:
    return json.dumps(str(path.absolute()), ensure_ascii=False)


def snippets(path: Path, slurm: Slurm, config: Config, user: str) -> list[Snippet]:
    look_cron, _ = _schedule(["sweep"], "smedic", 0, path, user)
    cron, timer = _schedule(["sweep", "--apply"], "smedic", 0, path, user)
    # A repair can take an hour, and no sweep should wait for it.
    repair_cron, repair_timer = _schedule(["remediate", "--apply"], "smedic-remediate", 2, path, user)
    clerk = " ".join(word.replace(" ", r"\ ") for word in Store().clerk_command)
    sudoers = f"%smedic ALL=(root) NOPASSWD:SETENV: {slurm.path_of('scontrol')}\n%smedic ALL=(root) NOPASSWD: {clerk}"
    return [
        Snippet("look_cron", "First, sweep and drain nothing, in /etc/cron.d/smedic", f"MAILTO={user}\n{look_cron}"),
        Snippet("cron", "Later, to drain the nodes that fail, replace that entry with", f"MAILTO={user}\n{cron}"),
        Snippet("remediate_cron", "Run the playbooks that are approved or unattended, in the same file", repair_cron),
        Snippet("systemd", "Or sweep with systemd, in /etc/systemd/system; to only look, leave out --apply", timer),
        Snippet("remediate_systemd", "And run the playbooks with systemd", repair_timer),
        Snippet("sudoers", "For non-root admins in a group smedic, in /etc/sudoers.d/smedic with mode 440", sudoers),
        Snippet("slurm_conf", "Only if smedic is installed on the nodes too, in slurm.conf", _hook_lines(config)),
    ]


def _schedule(arguments: list[str], unit: str, minute: int, path: Path, user: str) -> tuple[str, str]:
    """The cron entry and the systemd units that run smedic every five minutes, from `minute` on."""
    smedic = program_path("smedic")
    program = [smedic] if os.access(smedic, os.X_OK) else [sys.executable, "-m", "smedic"]
    command = shlex.join([*program, *arguments, "--quiet", "--config", str(path.absolute())])
    folder = Store().folder
    variable = "" if folder == SYSTEM_FOLDER else f"SMEDIC_STATE_DIR={shlex.quote(str(folder))}"
    minutes = f"{minute}-59" if minute else "*"
    cron = " ".join(filter(None, [f"{minutes}/5 * * * *", user, variable, command])).replace("%", r"\%")
    timer = TIMER.format(
        unit=unit,
        minute=minute,
        user="" if user == "root" else f"User={user}\n",
        environment=variable and f"Environment={variable}\n".replace("%", "%%"),
        command=command.replace("%", "%%"),
    )
    return cron, timer


def program_path(name: str) -> str:
    """The path of a program that was installed with smedic."""
    beside_python = Path(sys.executable).with_name(name)
    return str(beside_python) if beside_python.exists() else shutil.which(name) or str(beside_python)


def _hook_lines(config: Config) -> str:
    lines = []
    for kind, key in SLURM_KEYS.items():
        ours = program_path(f"smedic-{kind}")
        taken = [path for path in config.all(key) if path != ours]
        ending = "exec " if kind == "prolog" else ""
        lines.append(f"# {key} is {taken[0]}; end that with: {ending}{ours}" if taken else f"{key}={ours}")
    lines.append(f"HealthCheckInterval={config.number('HealthCheckInterval') or 300}")
    return "\n".join([*lines, *(with_flag(config, key, flag) for key, flag in PROLOG_NEEDS.items())])


def with_flag(config: Config, key: str, flag: str) -> str:
    """The line for slurm.conf, which keeps the flags that are there."""
    flags = [config.text(key), None if config.has(key, flag) else flag]
    return f"{key}={','.join(filter(None, flags))}"
