"""The alerts that are open, as PagerDuty would show them."""

from sim.trace import Entry
from year.cluster import LiveTrace

PAGE, TICKET, INFO = "critical", "warning", "info"


class Pager:
    """It adds a `page` or a `ticket` to the trace when an alert becomes one, and a `reminder` when a page repeats."""

    def __init__(self, trace: LiveTrace) -> None:
        self.trace = trace
        self._open: dict[str, tuple[str, str]] = {}
        trace.listeners.append(self._take)

    def nodes(self, *severities: str) -> set[str]:
        return {node for node, severity in self._open.values() if severity in severities}

    def _take(self, entry: Entry) -> None:
        if entry.kind == "resolve":
            self._open.pop(entry.facts["key"], None)
        if entry.kind != "trigger":
            return
        key, severity = entry.facts["key"], entry.facts["severity"]
        is_new = self._open.get(key) != (entry.node, severity)
        self._open[key] = entry.node, severity
        if severity == PAGE:
            self.trace.add("page" if is_new else "reminder", entry.node, summary=entry.facts["summary"])
        elif severity == TICKET and is_new:
            self.trace.add("ticket", entry.node)
