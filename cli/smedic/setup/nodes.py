"""What `smedic doctor` asks of the nodes: a login, root, the tools of their checks, their GPUs and their hooks."""

import contextlib
import glob
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from smedic.collect.catalogue.selection import Selection
from smedic.collect.node_check import ONLY_AMD, why_no_gpus
from smedic.collect.prologs import search_in, shell_patterns
from smedic.context import Context
from smedic.model.findings import TIMED_OUT, TOOL_MISSING
from smedic.model.probes import PROBES, Output, Probe, Unavailable, facts_in
from smedic.parsers.dcgm import Diagnostic
from smedic.parsers.machine import Machine
from smedic.parsers.nvidia_smi import NvidiaSmi
from smedic.remote.script import ScriptOutput
from smedic.remote.transport import Host, Problem
from smedic.report.doctor import Diagnosis, broken, fine, risky
from smedic.settings.document import Document
from smedic.settings.load import SYSTEM_FILE
from smedic.settings.schema import Settings
from smedic.setup.nettests import NettestSetup
from smedic.slurm.cluster import Cluster
from smedic.slurm.config import Config
from smedic.slurm.hooks import SLURM_KEYS, hooks_in, mentions, site_scripts
from smedic.slurm.nodes import Node
from smedic.util.errors import SmedicError
from smedic.util.grouping import grouped
from smedic.util.nodesets import fold
from smedic.util.words import count

WHO = Probe("id", "id -u")
MENDS = {
    "host-key": "add the right key to known_hosts, after checking it",
    "login": "put your public key on the node, or set ssh.user",
    "no-result": "give the login a shell, and sudo without a password if ssh.sudo is true",
}
NOT_FOR_HOOKS = {
    *("transport", "fanout", "gateways", "groups", "ssh", "probe_timeout", "resume_after", "flapping", "history"),
    *("notify", "diag", "nettest", "playbooks", "bmc", "metrics_file"),
}
"""A node's copy may leave these out, and should leave out the URLs."""

# It prints the path of the file that a hook would read, and then the file.
_READ_SETTINGS = """
for file in {files}; do
    [ -e "$file" ] || continue
    echo "$file"
    exec cat "$file"
done
"""
_MISSING_PROGRAMS = 'for file in {files}; do [ -x "$file" ] || echo "$file"; done'


class Prerequisites:
    """What one host's checks need."""

    def __init__(self, host: Host, node: Node | None, selection: Selection) -> None:
        chosen = list(selection.for_node(host.name, node.partitions if node else ()))
        self.node = node
        self.has_gpu_checks = any(check.needs_gpu for check, _ in chosen)
        diagnostics = [(check, values) for check, values in chosen if Diagnostic in check.kinds]
        self.runs_dcgm = bool(diagnostics)
        self.insists_on_dcgm = any(selection.is_asked_for(*one) for one in diagnostics)
        # For each probe that uses a tool, its checks, and whether each is unknown without it.
        self.tools: dict[Probe, dict[str, bool]] = defaultdict(dict)
        for check, values in chosen:
            for probe in check.probes.values():
                if probe.tools:
                    self.tools[probe][check.name] = bool(node) and (probe.required or values.required)


class Hooks:
    """The probes about Slurm's hooks, smedic's own and the site's that run DCGM, and what their answers mean."""

    def __init__(self, config: Config, settings: Settings, path: Path | None) -> None:
        self.settings, self.path = settings, path
        ours = [script for key in SLURM_KEYS.values() for script in config.all(key) if mentions(script, "smedic")]
        named = _named_settings(ours)
        self.place = named or SYSTEM_FILE
        files = shlex.quote(str(named)) if named else f"~root/.config/smedic/config.yaml {SYSTEM_FILE}"
        self.their_settings = Probe("hooks' settings", _READ_SETTINGS.format(files=files))
        self.programs = Probe("hooks' programs", _MISSING_PROGRAMS.format(files=shell_patterns(ours)))
        self.dcgmi = search_in(scripts) if (scripts := site_scripts(config)) else None
        self.in_use = bool(hooks_in(config)) if settings.hooks.in_use is None else settings.hooks.in_use

    def probes(self, *, runs_dcgm: bool) -> list[Probe]:
        probes = [self.their_settings, self.programs] if self.in_use else []
        return [*probes, self.dcgmi] if self.dcgmi and runs_dcgm else probes

    def diagnose(self, answer: ScriptOutput, *, has_gpus: bool, insists_on_dcgm: bool) -> Iterator[Diagnosis]:
        if self.in_use:
            yield self._compare(answer)
        for program in _lines(answer, self.programs):
            message = f"there is no program {program}, so Slurm cannot run that hook"
            yield broken("hooks", message, "install smedic there; Slurm drains a node whose prolog or epilog fails")
        for script in _lines(answer, self.dcgmi) if has_gpus else ():
            if not insists_on_dcgm:
                yield fine("other checkers", f"{script} runs dcgmi diag, so sweeps skip dcgm on nodes in service")
                continue
            yield risky(
                "other checkers",
                f"{script} runs dcgmi diag around jobs, and DCGM refuses that while a sweep's level 1 runs",
                "remove checks.dcgm.enabled for these nodes, or let the script try again on exit codes 217 and 222",
            )

    def _compare(self, answer: ScriptOutput) -> Diagnosis:
        output = answer.output(self.their_settings)
        if not isinstance(output, Output) or output.exit_code:
            return risky("hooks", "the hooks' settings cannot be read", "let the probes run as root")
        name, _, text = output.stdout.partition("\n")
        if self.path:
            mend = f"copy {self.path} to {name or self.place} there"
        else:
            mend = f"copy {name} from NODE to this host, or remove it there"
        if not name:
            if not self.path:
                return fine("hooks", "the hooks use the default settings, as this host does")
            is_harmless = not self._differences(Settings()) and self.settings.slurm.bin_dir in (None, Path("/usr/bin"))
            message = f"there is no {self.place}, so their hooks use the default settings"
            return (risky if is_harmless else broken)("hooks", message, mend)
        try:
            document = Document(Path(name), text.encode())
            theirs = document.validate(Settings, document.data)
        except SmedicError:  # Its message could quote a secret.
            return broken("hooks", f"{name} does not load, so their hooks check nothing", mend)
        if keys := self._differences(theirs):
            return broken("hooks", f"{name} differs from this host's settings in {', '.join(keys)}", mend)
        if not theirs.slurm.bin_dir and self.settings.slurm.bin_dir not in (None, Path("/usr/bin")):
            return broken("hooks", f"{name} has no slurm.bin_dir, and Slurm gives a hook no PATH", mend)
        return fine("hooks", "the hooks have this host's checks and limits")

    def _differences(self, theirs: Settings) -> list[str]:
        """The settings that differ on a node. `slurm` is left out, since Slurm may be installed elsewhere there."""
        hooks = theirs.hooks.model_copy(update={"in_use": self.settings.hooks.in_use})
        theirs = theirs.model_copy(update={"hooks": hooks})
        keys = (key for key in Settings.model_fields if key not in (*NOT_FOR_HOOKS, "slurm"))
        return [key for key in keys if getattr(theirs, key) != getattr(self.settings, key)]


def diagnose_nodes(
    hosts: Sequence[Host], cluster: Cluster, context: Context, hooks: Hooks | None, nettests: NettestSetup
) -> Iterator[Diagnosis]:
    settings = context.settings
    selection, needs = Selection(settings), dict[str, Prerequisites]()
    wanted: dict[Host, dict[Probe, float]] = {}
    for host in hosts:
        node = cluster.nodes.get(host.name)
        if node and node.is_off:
            continue
        need = needs[host.name] = Prerequisites(host, node, selection)
        probes = [WHO, *map(_search_for, need.tools)]
        if need.has_gpu_checks:
            probes.append(PROBES[Machine])
        if need.has_gpu_checks and host.name not in cluster.guarded:  # nvidia-smi would make a reset fail.
            probes.append(PROBES[NvidiaSmi])
        if hooks and node:
            probes += hooks.probes(runs_dcgm=need.runs_dcgm)
        if node and node.gpus:
            probes += nettests.probes
        wanted[host] = dict.fromkeys(probes, settings.probe_timeout)

    answers = context.remote.gather(wanted, sudo=settings.ssh.sudo)
    found = grouped((one, name) for name in answers for one in _diagnoses(answers[name], needs[name], hooks, nettests))
    for one, names in sorted(found.items(), key=lambda item: item[0].topic):
        where = fold(names) if one.mend else count(len(names), "node")
        yield replace(one, message=f"{where}: {one.message}", mend=one.mend and one.mend.replace("NODE", min(names)))


@cache
def _search_for(probe: Probe) -> Probe:
    """A probe that looks for this probe's tools, and runs none of them."""
    return Probe(f"has {probe.name}", ":", tools=probe.tools)


def _diagnoses(
    answer: ScriptOutput | Problem, needs: Prerequisites, hooks: Hooks | None, nettests: NettestSetup
) -> Iterator[Diagnosis]:
    if isinstance(answer, Problem):
        yield broken("logins", str(answer), MENDS.get(answer.code, "`ssh -v NODE true` shows more"))
        return
    if not isinstance(who := answer.output(WHO), Output):
        yield broken("logins", f"the probes do not run: {who.message}", "the node needs sh and coreutils")
        return
    if who.stdout.strip() == "0":
        yield fine("logins", "the probes run as root")
    else:
        mend = "let the login run sh through sudo without a password, or set ssh.user"
        yield risky("logins", "the probes do not run as root, and some tools then show less", mend)

    node, facts = needs.node, facts_in({probe: answer.output(probe) for probe in answer.deadlines})
    machine = facts.get(Machine)
    no_gpus = why_no_gpus(facts, in_slurm=node is not None, is_unlisted=bool(node and not node.gpus))
    has_gpus = not no_gpus and bool(not node or node.gpus or (isinstance(machine, Machine) and machine.gpus))
    yield from _tools(answer, needs, has_gpus=has_gpus)
    if no_gpus is ONLY_AMD:
        yield fine("GPUs", "AMD GPUs, which smedic does not check")
    if has_gpus:
        yield from _gpus(node, machine, facts.get(NvidiaSmi))
    yield from nettests.diagnose_node(answer)
    if hooks and node:
        yield from hooks.diagnose(answer, has_gpus=has_gpus, insists_on_dcgm=needs.insists_on_dcgm)


def _tools(answer: ScriptOutput, needs: Prerequisites, *, has_gpus: bool) -> Iterator[Diagnosis]:
    lacking = {
        probe: checks
        for probe, checks in needs.tools.items()
        if has_gpus or not probe.needs_gpu
        if isinstance(output := answer.output(_search_for(probe)), Unavailable) and output.code == TOOL_MISSING
    }
    for probe, checks in lacking.items():
        message = f"no {' or '.join(probe.tools)}, which {', '.join(checks)} cannot do without"
        mend = "install it, or take the check out of default_checks for these nodes"
        yield (broken if any(checks.values()) else risky)("tools", message, mend)
    if not lacking:
        yield fine("tools", "every tool that the checks need is installed")


def _gpus(node: Node | None, machine: object, smi: object) -> Iterator[Diagnosis]:
    if node and not node.gpus and isinstance(machine, Machine):
        yield risky(
            "GPUs",
            f"{count(machine.gpus, 'NVIDIA GPU')} on the bus and none in Gres; sweeps check them, "
            "but Slurm cannot hand them out, and place does not count them",
            f"add Gres=gpu:{machine.gpus} to the node's line in slurm.conf, and the devices to gres.conf",
        )
    persistence = "run `systemctl enable --now nvidia-persistenced` there"
    if isinstance(smi, NvidiaSmi) and any(gpu.persistence is False for gpu in smi.gpus):
        message = "persistence mode is off, so checks of an idle node are slow, and ECC counters vanish between jobs"
        yield risky("GPUs", message, f"{persistence}; if that is running already, run `nvidia-smi -pm 1`")
    elif isinstance(smi, Unavailable) and smi.code == TIMED_OUT:
        yield risky("GPUs", smi.message, f"if persistence mode is off, {persistence}; else run `smedic sweep -w NODE`")


def _named_settings(patterns: list[str]) -> Path | None:
    """The file that a site's script gives to the hook, as far as this host's copy of the script shows."""
    for script in (path for pattern in patterns for path in glob.glob(pattern)):  # noqa: PTH207
        with contextlib.suppress(OSError):
            text = Path(script).read_text(errors="replace")
            if named := re.search(r"""^[^#\n]*(?:smedic.* --config[ =]|SMEDIC_CONFIG=)["']?(/[\w./-]+)""", text, re.M):
                return Path(named[1])
    return None


def _lines(answer: ScriptOutput, probe: Probe | None) -> list[str]:
    output = answer.output(probe) if probe in answer.deadlines and probe else None
    return output.stdout.splitlines() if isinstance(output, Output) else []
