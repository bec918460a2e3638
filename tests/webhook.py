"""A destination for notifications, on the test bed's head node."""

import json

URL = "json://127.0.0.1:8123"
SERVER = """
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        with open("/root/messages", "ab") as file:
            file.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\\n")
        self.send_response(200)
        self.end_headers()

server = HTTPServer(("127.0.0.1", 8123), Handler)
open("/root/messages", "w").close()
server.serve_forever()
"""


def listen(admin):
    """Returns a function that gives the messages so far."""
    admin.write("/root/webhook.py", SERVER)
    admin.sh(
        "python3 /root/webhook.py >/dev/null 2>&1 & echo $! >/root/webhook.pid\n"
        "until [ -e /root/messages ]; do sleep 0.05; done",
        undo="kill $(cat /root/webhook.pid); rm /root/messages",
    )
    return lambda: [json.loads(line) for line in admin.sh("cat /root/messages").splitlines()]
