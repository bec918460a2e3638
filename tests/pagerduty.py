"""A server that holds its clients to version 2 of PagerDuty's Events API, and keeps alerts as PagerDuty does.

The rules are those of the published OpenAPI schema and its documented limits. As a program it serves on port 8124, and
answers a GET with its state.
"""

import json
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

KEY = "0123456789abcdef0123456789abcdef"
PORT = 8124
TEXTS = ("summary", "source", "severity", "timestamp", "component", "group", "class")


def mistakes(event):
    action, key, payload = event.get("event_action"), event.get("dedup_key"), event.get("payload", {})
    rules = {
        "routing_key": event.get("routing_key") == KEY,
        "event_action": action in ("trigger", "acknowledge", "resolve"),
        "dedup_key": (key is None and action == "trigger") or (isinstance(key, str) and 0 < len(key) <= 255),
    }
    if action == "trigger":
        rules |= {
            "payload": payload.keys() <= {*TEXTS, "custom_details"},
            "types": all(isinstance(payload.get(name, ""), str) for name in TEXTS),
            "summary": 0 < len(payload.get("summary", "")) <= 1024,
            "source": bool(payload.get("source")),
            "severity": payload.get("severity") in ("critical", "error", "warning", "info"),
            "timestamp": "timestamp" not in payload or datetime.fromisoformat(payload["timestamp"]).tzinfo,
            "custom_details": isinstance(payload.get("custom_details", {}), dict),
        }
    return [name for name, holds in rules.items() if not holds]


class PagerDuty(HTTPServer):
    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"pagerduty+http://{KEY}@127.0.0.1:{self.server_port}"
        self.is_throttling = False
        self.open, self.log, self.refused = {}, [], []

    def take(self, event):
        key = event["dedup_key"]
        if event["event_action"] == "trigger":
            what = "update" if key in self.open else "open"
            payload = self.open[key] = event["payload"]
            self.log.append(f"{what} {payload['severity']} {payload['summary']}")
        elif event["event_action"] == "resolve" and key in self.open:
            self.log.append(f"resolve {self.open.pop(key)['source']}")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"])), self.server
        if self.path != "/v2/enqueue":
            return self.answer(404, {})
        if server.is_throttling:
            return self.answer(429, {})
        if errors := mistakes(event := json.loads(body)) + ["size"] * (len(body) > 512_000):
            server.refused.append(errors)
            return self.answer(400, {"status": "invalid event", "errors": errors})
        server.take(event)
        return self.answer(202, {"status": "success", "dedup_key": event["dedup_key"]})

    def do_GET(self):
        self.answer(200, {name: getattr(self.server, name) for name in ("open", "log", "refused")})

    def answer(self, code, document):
        self.send_response(code)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    PagerDuty(PORT).serve_forever()
