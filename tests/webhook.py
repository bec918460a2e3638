"""A destination for notifications, on the test bed's head node."""

import json

URL = "json://127.0.0.1:8123"
DRIP, DRIPPING, REFUSE = "/root/webhook.drip", "/root/webhook.dripping", "/root/webhook.refuse"
"""While DRIP exists an answer never ends, and DRIPPING shows that a client waits for one. REFUSE gives errors."""
SERVER = f"""
import os
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if os.path.exists("{REFUSE}"):
            return self.send_error(500)
        with open("/root/messages", "ab") as file:
            file.write(body.strip() + b"\\n")
        self.send_response(200)
        self.end_headers()
        if os.path.exists("{DRIP}"):
            self.drip()

    def drip(self):
        open("{DRIPPING}", "w").close()
        try:
            while os.path.exists("{DRIP}"):
                self.wfile.write(b" ")
                time.sleep(0.1)
        finally:
            os.remove("{DRIPPING}")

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
