"""A Redfish service over TLS, with basic authentication. It needs no test bed, so a unit test can start one:

    from bmcs.board import PASSWORD, USER, Board, Event
    from bmcs.redfish import Certificate, Service

    certificate = Certificate.make(tmp_path)  # Runs openssl. One will do for a whole file of tests.
    board = Board.of("gpu01")
    with Service(board, certificate) as service:  # On a free port of 127.0.0.1.
        get(f"https://{service.address}/redfish/v1/", auth=(USER, PASSWORD), verify=certificate.path)
        board.leak = True  # Every field of the board can be changed at any time.
        board.events.append(Event("Memory", "DIMM_A1, Uncorrectable ECC"))
        service.overrides["/redfish/v1/Chassis/DGX/Power"] = 404  # Or a resource, such as a recorded one.
        ...
    assert [command.action for command in board.commands] == ["off", "on"]
    assert board.failed_logins == 0

`certificate.fingerprint` is for pinning, and `service.requests` lists what was asked.
"""

import base64
import hashlib
import json
import ssl
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

from bmcs.board import PASSWORD, USER, Board
from bmcs.resources import RESET, RESET_TYPES, ROOT, Resource, tree

LOGIN = f"Basic {base64.b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}"
Answer = tuple[int, Resource | None]


@dataclass(frozen=True)
class Certificate:
    """It signs itself, so it is also its own CA file."""

    folder: Path

    @classmethod
    def make(cls, folder: Path, names: Sequence[str] = ("localhost",)) -> Self:
        """For those names and 127.0.0.1."""
        made = cls(folder)
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", str(made.key)]
        subjects = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
        extensions = ["-addext", f"subjectAltName={subjects}", "-addext", "keyUsage=digitalSignature,keyCertSign"]
        request = ["openssl", "req", "-x509", "-days", "365", "-subj", "/CN=BMC Web Server", "-out", str(made.path)]
        subprocess.run([*request, *key, *extensions], capture_output=True, check=True)
        return made

    @property
    def path(self) -> Path:
        return self.folder / "certificate.pem"

    @property
    def key(self) -> Path:
        return self.folder / "key.pem"

    @property
    def fingerprint(self) -> str:
        """SHA-256, in hexadecimal digits."""
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(self.path.read_text())).hexdigest()


class Service(ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, board: Board, certificate: Certificate, host: str = "127.0.0.1", port: int = 0) -> None:
        super().__init__((host, port), Handler)
        self.board = board
        self.address = f"{host}:{self.server_address[1]}"
        self.overrides: dict[str, Resource | int] = {}
        """By path, a resource or an HTTP status to answer with in place of the usual."""
        self.requests: list[str] = []
        """Such as `GET /redfish/v1/Systems`."""
        self.lock, self.closed = threading.Lock(), threading.Event()
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(certificate.path, certificate.key)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with self.lock:
            self.board.refresh()
        # A client may hang up at any time, as one does that distrusts the certificate.
        with suppress(OSError):
            if self.board.silent:
                while request.recv(4096):
                    pass
                return
            with self._tls.wrap_socket(request, server_side=True) as secured:
                super().finish_request(secured, client_address)

    def answer(self, method: str, url: str, login: str | None, body: bytes) -> Answer:
        self.requests.append(f"{method} {url}")
        parts = urlsplit(url)
        path = parts.path.rstrip("/")
        is_public = method == "GET" and path == ROOT
        if not is_public and (login != LOGIN or self.board.refuses_password):
            if login:
                self.board.count_failed_login()
            return _error(401, "NoValidSession")
        if path in self.overrides:
            override = self.overrides[path]
            return _error(override, "GeneralError") if isinstance(override, int) else (200, override)
        if method == "POST" and path == RESET:
            return self._reset(body)
        skip = parse_qs(parts.query).get("$skip", ["0"])[0]
        if not skip.isdecimal():
            return _error(400, "QueryParameterValueTypeError")
        resource = tree(self.board, int(skip)).get(path)
        if not resource:
            return _error(404, "ResourceMissingAtURI")
        return (200, resource) if method == "GET" else _error(405, "OperationNotAllowed")

    def _reset(self, body: bytes) -> Answer:
        try:
            action = RESET_TYPES[json.loads(body)["ResetType"]]
        except ValueError:
            return _error(400, "MalformedJSON")
        except (KeyError, TypeError):
            return _error(400, "ActionParameterValueNotInList")
        self.board.switch(action)
        return 204, None


def _error(status: int, name: str) -> Answer:
    return status, {"error": {"code": f"Base.1.15.{name}", "message": HTTPStatus(status).phrase}}


class Handler(BaseHTTPRequestHandler):
    server: Service
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        service = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with service.lock:
            service.board.refresh()
            if service.board.silent:
                return
            status, resource = service.answer(self.command, self.path, self.headers["Authorization"], body)
        service.closed.wait(service.board.delay)
        self.send_response(status)
        self.send_header("OData-Version", "4.0")
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="Redfish"')
        content = b"" if resource is None else json.dumps(resource).encode()
        if content:
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PATCH = do_DELETE = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """`Service.requests` has them."""
