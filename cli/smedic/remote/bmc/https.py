"""Requests to one Redfish service. The certificate is checked before any password is sent."""

import hashlib
import json
import ssl
import time
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import HTTPError

from smedic.parsers.bmc.redfish import Resource
from smedic.remote.bmc import BmcError, LoginRefused, Untrusted, timed
from smedic.remote.bmc.logins import Account
from smedic.settings.bmc import BmcSettings
from smedic.util.words import one_line

PORT = 443
MAX_BYTES = 16 * 2**20


class NotThere(BmcError):
    """The BMC has no such resource."""


class _Pinned(HTTPAdapter):
    def __init__(self, fingerprint: str) -> None:
        self._fingerprint = fingerprint
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options, assert_fingerprint=self._fingerprint)


class Https:
    """It uses basic authentication, because the sessions of a run that is killed would fill the BMC's few slots."""

    def __init__(self, name: str, host: str, port: int | None, account: Account, settings: BmcSettings) -> None:
        self.name, self.account, self.timeout = name, account, settings.timeout
        self.origin = f"https://{f'[{host}]' if ':' in host else host}:{port or PORT}"
        self.session, self.is_pinned = requests.Session(), name in settings.fingerprints
        self.session.trust_env = False  # No proxy, .netrc or other CA from the environment.
        if self.is_pinned:
            self.session.mount("https://", _Pinned(settings.fingerprints[name]))
            self.session.verify = False
        elif settings.ca_file:
            self.session.verify = str(settings.ca_file)
        else:
            raise Untrusted("the BMC has no entry in bmc.fingerprints, and bmc.ca_file is not set")

    def greet(self, path: str) -> None:
        """Find a silent or untrusted BMC before the login, for which the other BMCs may have to wait."""
        self._send("GET", path, None, None)

    def get(self, path: str) -> Resource:
        try:
            resource = json.loads(self._ask("GET", path))
        except (ValueError, RecursionError):
            resource = None
        if not isinstance(resource, dict):
            raise BmcError(f"the BMC's answer for {one_line(path, 100)} is not a JSON object")
        return resource

    def post(self, path: str, body: Resource) -> None:
        self._ask("POST", path, body)

    def _ask(self, method: str, path: str, body: Resource | None = None) -> bytes:
        def request() -> bytes:
            login = self.account.user.encode(), self.account.password.encode()
            status, content = self._send(method, path, body, login)
            if status == 401:
                raise LoginRefused
            if not 200 <= status < 300:  # Its text could quote the request.
                kind = NotThere if status in (404, 501) else BmcError
                raise kind(f"the BMC answered {method} {one_line(path, 100)} with status {status}")
            return content

        return self.account.use(self.name, request)

    def _send(
        self, method: str, path: str, body: Resource | None, login: tuple[bytes, bytes] | None
    ) -> tuple[int, bytes]:
        if not path.startswith("/"):  # Anything else could lead the password to another host.
            raise BmcError(f"the BMC has a link that is not a path of its own: '{one_line(path, 100)}'")
        url, content, end = self.origin + path, bytearray(), time.monotonic() + self.timeout
        options: dict[str, Any] = {"auth": login, "timeout": self.timeout, "allow_redirects": False, "stream": True}
        try:
            with timed(f"{method} {url}"), self.session.request(method, url, json=body, **options) as response:
                while piece := response.raw.read1(2**16, decode_content=True):
                    content += piece
                    if len(content) > MAX_BYTES or time.monotonic() > end:
                        raise BmcError(f"the BMC's answer for {one_line(path, 100)} is too long or too slow")
                return response.status_code, bytes(content)
        except (OSError, HTTPError, UnicodeError) as error:
            raise self._explained(error) from None

    def _explained(self, error: BaseException) -> BmcError:
        if "Fingerprints did not match" in str(error):
            return Untrusted("the BMC's certificate is not the one in bmc.fingerprints")
        while cause := error.__cause__ or error.__context__:
            error = cause
        if isinstance(error, ssl.SSLCertVerificationError):
            return Untrusted(f"bmc.ca_file does not vouch for the BMC's certificate: {error.verify_message}")
        if isinstance(error, TimeoutError):
            return BmcError(f"the BMC did not answer in {self.timeout:g} s")
        return BmcError(f"cannot reach the BMC: {one_line(getattr(error, 'strerror', None) or str(error), 150)}")


def fingerprint(host: str, port: int | None, seconds: float) -> str | None:
    """The SHA-256 of the certificate that the address shows. Only a handshake is made."""
    try:
        with timed(f"TLS handshake with {host}"):
            text = ssl.get_server_certificate((host, port or PORT), timeout=seconds)
    except (OSError, UnicodeError):
        return None
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(text)).hexdigest()
