"""Real servers on the loopback interface."""

import email
import email.policy
import json
import socket
import threading
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from aiosmtpd.controller import Controller

from pagerduty import PagerDuty
from smedic.notify.repairs import OnCallReporter


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://user:s3cret@127.0.0.1:{self.server_port}/t0ken"
        self.status, self.messages = 200, []
        self.refuses = lambda message: False

    def take(self):
        taken, self.messages = self.messages, []
        return taken

    def titles(self):
        """Of the messages since the last call, each behind its urgency."""
        return [message["title"].partition(" [")[2].replace("]:", "", 1) for message in self.take()]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = 400 if self.server.refuses(message) else self.server.status
        if status == 200:
            self.server.messages.append(message)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(autouse=True)
def no_digest_due(fake):
    fake.now = datetime.fromtimestamp(fake.now + 86400).replace(hour=10).timestamp()


@pytest.fixture
def webhook(fake):
    with serving(Webhook()) as server:
        fake.configure(notify={"urls": [server.url]})
        yield server


@pytest.fixture
def other_webhook():
    with serving(Webhook()) as server:
        yield server


@pytest.fixture
def pagerduty(fake):
    with serving(PagerDuty()) as server:
        fake.configure(notify={"urls": [server.url]})
        yield server
    assert server.refused == []


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def mailbox():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    box = Mailbox()
    box.url = f"mailto://127.0.0.1:{port}?from=smedic@example.org&to=oncall@example.org"
    server = Controller(box, hostname="127.0.0.1", port=port, server_hostname="localhost")
    server.start()
    yield box
    server.stop()


@pytest.fixture
def repairs(fake, runner, webhook):
    """The playbooks' news takes the real way to the webhook."""
    runner.post = OnCallReporter().post
    runner.configure(unattended="gpu-reset", notify={"urls": webhook.url})
    return runner
