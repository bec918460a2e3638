"""The textfile for Prometheus. It shows all that the history knows, so a sweep of a few nodes drops no series."""

from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from smedic.control.transaction import Transaction
from smedic.model.records import THIS_HOST
from smedic.status.presence import is_down, is_unreachable
from smedic.status.views import all_views
from smedic.util.files import replace_file


def write_metrics(path: Path, transaction: Transaction) -> None:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"smedic_{name}", meaning, labels, registry=registry)

    gauge("last_sweep_timestamp_seconds", "When the last sweep ended.").set(
        min(transaction.last_sweep or 0, transaction.timekeeper.now)
    )
    gauge("last_sweep_duration_seconds", "How long it took.").set(transaction.state.timestamps.sweep_seconds or 0)
    gauge("history_ok", "Whether the history could be read and written.").set(not transaction.troubles)
    gauge("notifications_waiting", "Messages that could not be sent yet.").set(len(transaction.state.outbox))
    gpus, lost = gauge("gpus", "GPUs in Slurm's Gres."), gauge("gpus_out_of_service", "Those on held nodes.")
    status = gauge("node_status", "0 pass, 1 warn, 2 fail, 3 unknown, without silenced findings.", "node")
    findings = gauge("findings", "Problems that stand.", "node", "check", "code", "status", "silenced")
    held = gauge("node_held_since_timestamp_seconds", "When a held node left service.", "node", "by")
    withheld = gauge("node_withheld", "A failing node that is in service, and why.", "node", "why")
    paused = gauge("node_paused", "A node on which automatic changes are paused.", "node")
    down = gauge("node_down", "A node that is DOWN or not responding in Slurm, and is meant to run.", "node")
    unreachable = gauge("node_unreachable", "A node to which the last sweep could not log in.", "node")
    cases = gauge("case_opened_timestamp_seconds", "When the node's open case began.", "node", "owner", "acknowledged")

    for view in all_views(transaction):
        name, record = view.name, view.record
        if record.current and name != THIS_HOST:
            status.labels(name).set(view.status.exit_code)
        for finding in record.findings:
            if finding.is_problem:
                silenced = str(finding not in view.problems).lower()
                findings.labels(name, finding.check, finding.code, finding.status, silenced).inc()
        if is_down(view):
            down.labels(name).set(1)
        if is_unreachable(view):
            unreachable.labels(name).set(1)
        if case := record.case:
            cases.labels(name, case.owner, str(bool(case.acknowledged_by)).lower()).set(case.opened)
        if view.node and not view.node.is_future:
            gpus.inc(view.node.gpus)
            lost.inc(view.node.gpus if view.hold else 0)
            if view.hold and record.held_since:
                held.labels(name, "smedic" if view.hold.ours else "others").set(record.held_since)
            elif view.failure and not view.hold:
                withheld.labels(name, view.withheld or "not-applied").set(1)
            if view.pause:
                paused.labels(name).set(1)
    replace_file(path, generate_latest(registry))
