"""The destinations in the settings, and how each kind of service takes a message or an alert.

Most sweeps send nothing, so Apprise and requests are imported only when they are needed.
"""

import logging
import re
import socket
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from smedic.model.alerts import Alert, Destination, Urgency
from smedic.model.records import Message
from smedic.notify.messages import body_of
from smedic.settings.schema import NotifySettings
from smedic.util.errors import SmedicError
from smedic.util.files import numbered_lines
from smedic.util.words import inert, one_line

logging.getLogger("apprise").disabled = True
OWNERS, USER = "owners", "$user"
PAGERS = ("opsgenie", "pagerduty", "pagertree", "splunk", "victorops")
"""Apprise's services at which every message opens an incident that nothing resolves."""
EXPIRY = 86400
"""Seconds for which Alertmanager keeps an alert that no sweep repeats. The heartbeat shows a dead cron much sooner."""
HEARTBEAT = "SmedicHeartbeat"
_SEVERITIES = {Urgency.PAGE: "critical", Urgency.TICKET: "warning", Urgency.INFO: "info"}
_TYPES = {Urgency.PAGE: "failure", Urgency.TICKET: "warning", Urgency.INFO: "info"}


class Service(Enum):
    APPRISE = auto()
    OWNERS = auto()
    ALERTMANAGER = auto()
    PAGERDUTY = auto()


def destinations(settings: NotifySettings) -> list[Destination]:
    entries = [(f"notify.urls entry {n}", entry) for n, entry in enumerate(settings.urls, 1)]
    if settings.file:
        entries += numbered_lines(settings.file)
    found = (_destination(entry.strip(), place) for place, entry in entries if entry.strip()[:1] not in ("", "#"))
    if not (unique := {destination.id: destination for destination in found}):
        raise SmedicError(f"{settings.file} has no URL")
    return list(unique.values())


def _destination(entry: str, place: str) -> Destination:
    name = f"the URL at {place}"
    if not (marked := re.fullmatch(r"(\w+):?\s+(.+)", entry)):
        return Destination(entry, name)
    word, url = marked[1].lower(), marked[2]
    if word == OWNERS:
        if USER not in url:
            raise SmedicError(f"{name} is for the owners of jobs, so it needs {USER} in place of their login")
        return Destination(url, name, is_for_owners=True)
    if word not in list(Urgency):
        raise SmedicError(f"{name} has a word before it that is none of page, ticket, info and {OWNERS}")
    return Destination(url, name, Urgency(word))


def service_of(destination: Destination) -> Service:
    if destination.is_for_owners:
        return Service.OWNERS
    own = re.match(r"(alertmanager|pagerduty)\+https?://", destination.url, re.IGNORECASE)
    return Service[own[1].upper()] if own else Service.APPRISE


def least_urgency(destination: Destination) -> Urgency:
    """By default every incident in PagerDuty wakes someone, whatever its severity."""
    return destination.least or (Urgency.PAGE if service_of(destination) is Service.PAGERDUTY else Urgency.INFO)


def wakes_for_everything(destination: Destination) -> bool:
    return destination.url.partition(":")[0].lower() in PAGERS


def why_invalid(destination: Destination) -> str | None:
    service = service_of(destination)
    if service in (Service.APPRISE, Service.OWNERS):
        return None if _apprise(destination, "user") else f"Apprise does not understand {destination.name}"
    try:
        address = urlsplit(destination.url)
        if not address.hostname or address.port == 0:
            return f"{destination.name} names no host"
    except ValueError:
        return f"{destination.name} has a wrong host or port"
    if service is Service.PAGERDUTY and not address.username:
        return f"{destination.name} needs the integration key before the host, as in pagerduty+https://KEY@HOST"
    return None


def send(destination: Destination, message: Message, timeout: float) -> bool:
    """Send a message from the outbox. Returns whether it was taken."""
    if message.alert:
        return _send_event(destination, message.alert, timeout, is_over=message.is_over)
    if not (service := _apprise(destination, message.owner)):
        return False
    import apprise

    kind, text = apprise.NotifyType(_TYPES[message.urgency]), apprise.NotifyFormat.TEXT
    return bool(apprise.Apprise(service).notify(message.body, message.title, kind, body_format=text))


def send_test(destination: Destination, user: str, now: float, timeout: float) -> bool:
    """For Alertmanager and PagerDuty the test is an alert that opens and ends. A mail for owners goes to `user`."""
    words = "Someone ran smedic doctor --notify. Nothing is wrong."
    alert = Alert(f"{socket.gethostname()}/test/{now:.0f}", Urgency.INFO, "test", "a test", (words,), since=now)
    test = Message(now, "smedic: a test", words, urgent=False, owner=user)
    match service_of(destination):
        case Service.ALERTMANAGER:
            firing = _firing(alert, now) | {"endsAt": _stamp(now + 120)}
            return _request("POST", _alerts_url(destination), timeout, [firing]) is not None
        case Service.PAGERDUTY:
            return all(_send_event(destination, alert, timeout, is_over=is_over) for is_over in (False, True))
    return send(destination, test, timeout)


def _apprise(destination: Destination, owner: str | None) -> Any:
    import apprise

    url = destination.url.replace(USER, quote(owner, safe="")) if owner and destination.is_for_owners else None
    return apprise.Apprise.instantiate(url or destination.url)


def _send_event(destination: Destination, alert: Alert, timeout: float, *, is_over: bool) -> bool:
    """Trigger, update or resolve an alert through version 2 of PagerDuty's Events API."""
    key, _, address = destination.url.partition("://")[2].rpartition("@")
    event: dict[str, object] = {
        "routing_key": unquote(key),
        "event_action": "resolve" if is_over else "trigger",
        "dedup_key": f"smedic/{alert.key}"[:255],
    }
    if not is_over:
        payload = {
            "summary": inert(one_line(alert.headline, 250)),
            "source": alert.node or socket.gethostname(),
            "severity": _SEVERITIES[alert.urgency],
            "timestamp": _stamp(alert.since),
            "class": alert.kind,
            "group": alert.switch,
            "custom_details": {"description": _description(alert), "case": alert.case},
        }
        event |= {"client": "smedic", "payload": {name: value for name, value in payload.items() if value}}
    return _request("POST", f"{_scheme(destination)}://{address.rstrip('/')}/v2/enqueue", timeout, event) is not None


def synchronize(
    destination: Destination, alerts: Sequence[Alert], now: float, heartbeat: float | None, timeout: float
) -> bool:
    """Make Alertmanager's alerts from this host the given ones, and renew the `heartbeat` for so many seconds.

    Alertmanager forgets its alerts at a restart, so it gets all of them each time and needs no outbox.

    Each of cron's sweeps renews the heartbeat for `history.overdue_after`, and the other alerts for a day.
    """
    url, own = _alerts_url(destination), _own_labels()
    firing = [_firing(alert, now) for alert in alerts if alert.urgency.reaches(least_urgency(destination))]
    if heartbeat:
        labels, summary = {"alertname": HEARTBEAT, "severity": "none", **own}, "smedic's cron job is alive"
        firing.append({"labels": labels, "annotations": {"summary": summary}, "endsAt": _stamp(now + heartbeat)})
    known = _request("GET", url, timeout, params={"filter": [f'{name}="{value}"' for name, value in own.items()]})
    wanted, ended = [alert["labels"] for alert in firing], []
    try:
        for alert in known.json() if known is not None else ():
            if alert["labels"] not in wanted and alert["labels"]["alertname"] != HEARTBEAT:
                # An end that lies in Alertmanager's future would be ignored, so this is a time of its own clock.
                ended.append({key: alert[key] for key in ("labels", "annotations")} | {"endsAt": alert["updatedAt"]})
    except (ValueError, KeyError, TypeError):
        known = None
    is_taken = not (firing or ended) or _request("POST", url, timeout, [*ended, *firing]) is not None
    return is_taken and known is not None


def _alerts_url(destination: Destination) -> str:
    return f"{_scheme(destination)}://{destination.url.partition('://')[2].rstrip('/')}/api/v2/alerts"


def _own_labels() -> dict[str, str]:
    return {"origin": "smedic", "instance": socket.gethostname()}


def _firing(alert: Alert, now: float) -> dict[str, Any]:
    """Alertmanager knows an alert by its labels. Of these only the severity ever changes, since routes need it."""
    name = "SmedicCase" if alert.node else f"Smedic{alert.kind.title()}"
    labels = {"alertname": name, "severity": alert.urgency, "key": alert.key}
    places = {"node": alert.node, "switch": alert.switch}
    return {
        "labels": labels | {label: value for label, value in places.items() if value} | _own_labels(),
        "annotations": {"summary": inert(alert.headline), "description": _description(alert), "kind": alert.kind},
        "startsAt": _stamp(min(alert.since, now)),
        "endsAt": _stamp(now + EXPIRY),
    }


def _description(alert: Alert) -> str:
    return inert("\n".join(body_of([alert], {})))


def _scheme(destination: Destination) -> str:
    return destination.url.partition("+")[2].partition(":")[0].lower()


def _stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")


def _request(method: str, url: str, timeout: float, document: Any = None, params: Any = None) -> Any:
    """The response, or None for any failure. The library's errors quote the URL, so none is passed on."""
    import requests

    try:
        response = requests.request(method, url, json=document, params=params, timeout=timeout, allow_redirects=False)
    except (requests.RequestException, ValueError):
        return None
    return response if 200 <= response.status_code < 300 else None
