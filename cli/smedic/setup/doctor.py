"""`smedic doctor`: whether this host and Slurm's settings are fit for unattended runs. It changes nothing."""

import os
import shlex
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from smedic.context import Context
from smedic.control.transaction import Transaction
from smedic.history.repairs import Stage
from smedic.history.store import NeedsRoot, Store
from smedic.hook import DEADLINE
from smedic.model.findings import Status
from smedic.notify.destinations import Service, destinations, send_test, service_of, why_invalid
from smedic.policy.holds import hold_on
from smedic.policy.power import HORIZON
from smedic.remote.targets import Targets
from smedic.remote.targets.select import select_for_sweep
from smedic.repair.language.library import Library
from smedic.report.doctor import Diagnosis, broken, fine, risky
from smedic.settings.schema import Settings
from smedic.setup.bmcs import diagnose_bmcs
from smedic.setup.init import PROLOG_NEEDS, program_path, with_flag
from smedic.setup.nettests import NettestSetup
from smedic.setup.nodes import Hooks, diagnose_nodes
from smedic.slurm.client import Slurm, SlurmError
from smedic.slurm.cluster import Cluster
from smedic.slurm.config import Config
from smedic.slurm.hooks import hooks_in, mentions
from smedic.slurm.power_saving import CLUSTERMGTD_CONF
from smedic.util.errors import SmedicError
from smedic.util.nodesets import fold, nodes_in_words
from smedic.util.processes import as_root, is_alive
from smedic.util.words import age, count

CRON_PATH = "/usr/bin:/bin"
ADD_SUDOERS = "add the sudoers lines that `smedic init --print` shows"
_WITHOUT = {
    "PrologFlags": "a node's prolog can run as late as the first srun, and its failure then ends a running job",
    "SchedulerParameters": "a job that the prolog sends back is held until someone releases it",
}


def diagnose(targets: Targets, context: Context, path: Path | None, *, send: bool) -> Iterator[Diagnosis]:
    yield fine("settings", f"from {path}" if path else "there is no file, so the defaults apply")
    try:
        yield from _cluster(targets, context, path)
    except SlurmError as error:
        yield Diagnosis("slurm", Status.UNKNOWN, str(error), "`scontrol ping` shows whether the controller is up")
    yield from _history(context)
    yield from diagnose_playbooks(context)
    yield from _notifications(context, path, send=send)
    if (metrics := context.settings.metrics_file) and not metrics.parent.is_dir():
        yield broken("metrics", f"there is no folder {metrics.parent}", "create it, or change metrics_file")


def _cluster(targets: Targets, context: Context, path: Path | None) -> Iterator[Diagnosis]:
    slurm = context.slurm
    hosts, cluster = select_for_sweep(targets, context)
    hooks, config, nettests = None, None, NettestSetup(context.settings.nettest)
    if cluster.nodes:
        config = slurm.config()
        yield fine("slurm", f"version {config.text('SLURM_VERSION')} answers, with {count(len(cluster.nodes), 'node')}")
        yield from _cron(context)
        yield _privileges(slurm)
        yield from diagnose_slurm(config, cluster, context.settings)
        yield from diagnose_power(Transaction.read(context, cluster))
        hooks = Hooks(config, context.settings, path)
    yield from diagnose_nodes(hosts, cluster, context, hooks, nettests)
    if config is not None:
        yield from nettests.diagnose_srun(slurm, config)
    yield from diagnose_bmcs(hosts, cluster, context)


def _cron(context: Context) -> Iterator[Diagnosis]:
    settings = context.settings.slurm
    if not settings.bin_dir and not shutil.which("scontrol", path=CRON_PATH):
        folder = Path(context.slurm.path_of("scontrol")).parent
        yield broken("cron", "scontrol is not on cron's PATH", f"in smedic's settings, set slurm.bin_dir to {folder}")
    if not settings.conf and (conf := os.environ.get("SLURM_CONF")):
        yield risky("cron", "cron will not have your $SLURM_CONF", f"in smedic's settings, set slurm.conf to {conf}")
    if "SMEDIC_STATE_DIR" in os.environ:
        yield risky("cron", "cron and others will not have your $SMEDIC_STATE_DIR", "set it for them too, or unset it")


def _privileges(slurm: Slurm) -> Diagnosis:
    if os.geteuid() == 0:
        return fine("privileges", "root may drain and resume")
    if not slurm.settings.sudo:
        mend = "check that `sacctmgr show user $USER` shows you as an Administrator"
        return risky("privileges", "slurm.sudo is off, and doctor cannot test whether Slurm lets you drain", mend)
    try:
        slurm.try_privileges()
    except SlurmError as error:
        return broken("privileges", f"you cannot drain: {error}", ADD_SUDOERS)
    return fine("privileges", "you may drain and resume through sudo")


def _history(context: Context) -> Iterator[Diagnosis]:
    store = Store()
    transaction = Transaction(context, store, writes=False)
    mend = f"make room in {store.folder}, or move a damaged file out of it; until then no sweep resumes a node"
    mends = dict.fromkeys(transaction.troubles, mend)
    try:
        store.clerk.verify()
        transaction.state = store.clerk.load()  # The public copy has no outbox.
    except SmedicError as error:
        mends[str(error)] = ADD_SUDOERS if isinstance(error, NeedsRoot) else mend
    yield from (broken("history", trouble, mend) for trouble, mend in mends.items())
    if store.folder.is_dir() and (free := shutil.disk_usage(store.folder).free) < 100e6:
        yield risky("history", f"only {free / 1e6:.0f} MB are free for {store.folder}", "make room on that disk")
    elif not mends:
        yield fine("history", f"in {store.folder}")

    mend = "install the cron entry or the timer of `smedic init --print`; if you have, read its mail or log"
    if not transaction.has_state:
        return
    if not (swept := transaction.last_sweep):
        yield risky("last sweep", "no scheduled sweep is on record", mend)
    elif (since := context.clock.now() - swept) < 0 and transaction.is_overdue:
        yield broken("last sweep", f"it is dated {age(-since)} ahead of the clock", f"check the clock, and {mend}")
    elif transaction.is_overdue:
        yield broken("last sweep", f"{age(since)} ago", mend)
    else:
        yield fine("last sweep", f"{age(since)} ago")
    if not transaction.timekeeper.is_sound:
        why = "this host's clock has jumped, so smedic deletes no old records and times pauses by the uptime"
        yield risky("clock", why, "correct the clock; if it is correct now, smedic trusts it again after a day")
    if waiting := len(transaction.state.outbox):
        mend = "`smedic doctor --notify` tests each destination"
        yield broken("notify", f"{count(waiting, 'message')} could not be sent yet", mend)


def _notifications(context: Context, path: Path | None, *, send: bool) -> Iterator[Diagnosis]:
    notify = context.settings.notify
    if not notify.is_set:
        mend = "set notify.file or notify.urls"
        if send:
            yield broken("notify", "there is nowhere to send to", mend)
        elif context.settings.metrics_file:
            yield fine("notify", "there is nowhere to send to, so only your own alerts on metrics_file report a fault")
        else:
            yield risky("notify", "there is nowhere to send to, so nobody is paged for a failing node", mend)
        return
    try:
        known = destinations(notify)
    except SmedicError as error:
        yield risky("notify", str(error), "run this as the user who sweeps, or correct notify.file")
        return
    for file in filter(None, [path if notify.urls else None, notify.file]):
        if file.stat().st_mode & 0o004:
            yield risky("notify", f"everyone can read the URLs in {file}", "keep them in notify.file, with mode 600")
    for destination in known:
        if why := why_invalid(destination):
            yield broken("notify", why, "see docs/paging.md, and Apprise's list of services")
        elif send and not send_test(destination, context.user, context.clock.now(), notify.deadline):
            mend = "check its address and its credentials"
            if service_of(destination) is Service.APPRISE:
                mend = f"`{program_path('apprise')} -vv -b test URL` shows why"
            yield broken("notify", f"could not send to {destination.name}", mend)
        else:
            yield fine("notify", f"{destination.name} {'took a test message' if send else 'is valid'}")


def diagnose_playbooks(context: Context) -> Iterator[Diagnosis]:
    settings, now = context.settings, context.clock.now()
    try:
        library = Library.load(settings)
    except SmedicError as error:
        yield broken("playbooks", str(error), "correct it; until then no playbook begins, and remediate does nothing")
    else:
        unattended = ", ".join(settings.playbooks.unattended) or "none"
        yield fine("playbooks", f"{count(len(library.playbooks), 'playbook')}; unattended: {unattended}")

    store = Store()
    try:
        repairs = store.ledger().repairs.values()
    except SmedicError as error:
        yield broken("repairs", str(error), f"move the damaged file out of {store.folder}; until then no playbook runs")
        return
    # Each remediate updates `changed`, even of a repair that only waits.
    stalled = {
        repair.node: now - repair.changed
        for repair in repairs
        if repair.stage.is_open and repair.stage is not Stage.APPROVAL and not is_alive(repair.driver)
        if now - repair.changed > settings.history.overdue_after
    }
    if stalled:
        yield risky(
            "repairs",
            f"{fold(stalled)}: nothing has continued the playbook for {age(min(stalled.values()))}",
            "run `smedic remediate --apply`, and install its cron entry or timer, which `smedic init --print` shows",
        )


def diagnose_slurm(config: Config, cluster: Cluster, settings: Settings) -> Iterator[Diagnosis]:
    hooks = hooks_in(config)
    yield from list(_other_checkers(config, cluster, hooks)) or [fine("other checkers", "Slurm shows none")]
    risks = [*_reboot_settings(config), *(_hook_settings(config, hooks) if hooks or settings.hooks.in_use else ())]
    yield from risks or [fine("slurm.conf", f"nothing risky; hooks that run smedic: {', '.join(hooks) or 'none'}")]


def _other_checkers(config: Config, cluster: Cluster, hooks: list[str]) -> Iterator[Diagnosis]:
    program = config.text("HealthCheckProgram")
    if program and (mentions(program, "nhc") or "healthcheck" not in hooks):
        yield risky(
            "other checkers",
            f"HealthCheckProgram is {program}; smedic's limits do not cover its drains, and smedic never lifts them",
            "remove the checks that smedic also has; with MARK_OFFLINE=0, NHC only reports",
        )
    held = [
        node for node in cluster.nodes.values() if hold_on(node) and node.reason and node.reason.text.startswith("NHC:")
    ]
    if names := fold(node.name for node in held):
        yield risky("other checkers", f"NHC holds {names}", f"`smedic adopt {shlex.quote(names)}` takes them over")


def _reboot_settings(config: Config) -> Iterator[Diagnosis]:
    if config.number("ReturnToService") == 2:
        message = "with ReturnToService=2, a node that is DOWN and not drained takes jobs again after any reboot"
        yield risky("slurm.conf", message, "set ReturnToService=1")
    if config.text("RebootProgram") and (seconds := config.number("ResumeTimeout") or 0) < 600:
        message = f"after scontrol reboot, a boot that outlasts ResumeTimeout={seconds} loses its drain"
        yield risky("slurm.conf", message, "set ResumeTimeout=1800, or more than your slowest boot")


def _hook_settings(config: Config, hooks: list[str]) -> Iterator[Diagnosis]:
    if "prolog" in hooks or (not hooks and config.text("Prolog")):
        for key, flag in PROLOG_NEEDS.items():
            if not config.has(key, flag):
                yield broken("slurm.conf", f"without {flag}, {_WITHOUT[key]}", f"set {with_flag(config, key, flag)}")
        if config.number("JobRequeue") == 0:
            yield risky("slurm.conf", "with JobRequeue=0, a job that the prolog sends back ends", "set JobRequeue=1")
    for key in ("PrologEpilogTimeout", "PrologTimeout", "EpilogTimeout"):
        if 0 < (seconds := config.number(key) or 0) <= DEADLINE:
            message = f"{key}={seconds} can end a hook, and Slurm then drains the node with no limit"
            yield risky("slurm.conf", message, f"set {key}=120 or more")
    if "healthcheck" in hooks and not config.number("HealthCheckInterval"):
        yield risky("slurm.conf", "with no interval, the health check never runs", "set HealthCheckInterval=300")


def diagnose_power(transaction: Transaction) -> list[Diagnosis]:
    cluster, found = transaction.cluster, []
    if cluster.power.replaces_drained:
        message = (
            "any drain, even for a clock, terminates the instance with its local disks once it is idle, "
            "so smedic refuses diag and the playbooks that drain"
        )
        mend = f"to repair nodes in place, set terminate_drain_nodes = False in {CLUSTERMGTD_CONF}"
        found.append(risky("ParallelCluster", message, mend))
    ours = {name for name, record in transaction.state.records.items() if record.kept_awake is not None}
    found += _suspend_times(cluster, ours)
    held = [node for node in cluster.nodes.values() if (hold := hold_on(node)) and hold.ours and not node.is_future]
    if off := fold(node.name for node in held if node.is_off):
        mend = as_root(f"scontrol update nodename={shlex.quote(off)} state=power_up")
        found.append(risky("power saving", f"{off}: held and powered down, so nothing can check or repair them", mend))
    return found or [fine("power saving", "it cannot power down a held node or interrupt a repair")]


def _suspend_times(cluster: Cluster, ours: Collection[str]) -> Iterator[Diagnosis]:
    power = cluster.power
    exposed: dict[float, list[str]] = defaultdict(list)
    for node in cluster.nodes.values():
        is_listed = power.lists(node.name) and node.name not in ours
        is_spared = is_listed or power.excludes_unlisted(replace(node, flags=node.flags | {"DRAIN"}))
        if (seconds := power.suspend_time_of(node)) < HORIZON and not node.is_future and not is_spared:
            exposed[seconds].append(node.name)
    for seconds, names in sorted(exposed.items()):
        message = f"{nodes_in_words(names)}: SuspendTime={seconds:.0f} powers down an idle node although it is drained"
        if power.lifts_holds:
            message += ", and idle_on_node_suspend then lifts its hold"
        if power.can_exclude:
            message += "; smedic puts the nodes that it holds into SuspendExcNodes, but a reconfigure drops them"
            mend = f"set SuspendExcStates={','.join([*power.excluded_states, 'DRAIN'])}"
        else:
            message += "; smedic refuses playbooks and diag that could last until then"
            mend = "add them to SuspendExcNodes, or upgrade to Slurm 23.02 or later and set SuspendExcStates=DRAIN"
        yield broken("power saving", message, mend)
