"""IPMI over the network, with ipmitool as a child process."""

import re
import shlex
import socket
from contextlib import suppress

from smedic.model.probes import Output
from smedic.parsers.bmc import BmcEvent, Sensor, ipmi
from smedic.parsers.identity import Identity
from smedic.remote.bmc import LONG_READ, MOST_EVENTS, Bmc, BmcError, LoginError, LoginRefused, PowerState, run, timed
from smedic.remote.bmc.logins import Account
from smedic.settings.bmc import BmcSettings
from smedic.util.words import one_line

PORT = 623
LONGEST_PASSWORD = 20
TRIES = 3
_GREETING = bytes.fromhex("0600ff07 00 00000000 00000000 09 2018c8 810038 8e04 b5")
"""Get Channel Authentication Capabilities, which a BMC answers without a login."""
_REFUSED = (
    r"RAKP [24] (?:HMAC is invalid|message has invalid integrity)|unauthorized (?:name|role)|invalid (?:role|name)"
)


class Ipmi(Bmc):
    def __init__(self, name: str, host: str, port: int | None, account: Account, settings: BmcSettings) -> None:
        self.name, self.host, self.port, self.account, self.settings = name, host, port or PORT, account, settings
        self._has_answered = self._has_logged_in = False
        if len(account.password.encode()) > LONGEST_PASSWORD:
            raise LoginError(f"IPMI takes a password of at most {LONGEST_PASSWORD} bytes")

    def power(self) -> PowerState:
        if not self._has_answered:
            self._greet()
        # Only -v tells a refused login from silence. It changes the form of the sensors and the log.
        text = self._run("-v", "chassis", "power", "status")
        if not (state := re.search(r"Chassis Power is (on|off)", text)):
            raise BmcError(f"ipmitool printed no power state: {one_line(text, 100)}")
        self._has_logged_in = True
        return PowerState(state[1])

    def turn(self, state: PowerState) -> None:
        self._log_in()
        # A slow BMC carries out each repeat, so this is sent once.
        self._run("-v", "chassis", "power", state, level="OPERATOR", tries=1)

    def identity(self) -> Identity:
        self._log_in()
        guid, fru = self._run("raw", "0x06", "0x37", may_fail=True), self._run("fru", "print", "0", may_fail=True)
        return Identity.of(guid, *re.findall(r"^ *Product Serial *:(.*)", fru, re.MULTILINE))

    def sensors(self) -> tuple[Sensor, ...]:
        self._log_in()
        return ipmi.read_sensors(self._run("sdr", "elist"))

    def events(self) -> tuple[BmcEvent, ...]:
        self._log_in()
        return ipmi.read_events(self._run("sel", "elist"))[-MOST_EVENTS:]

    def _log_in(self) -> None:
        if not self._has_logged_in:
            self.power()

    def _greet(self) -> None:
        """Find a silent BMC before the login, for which the other BMCs may have to wait."""
        try:
            family, kind, _, _, address = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_DGRAM)[0]
            with timed(f"IPMI greeting to {self.host}"), socket.socket(family, kind) as udp:
                udp.settimeout(self.settings.timeout / TRIES)
                udp.connect(address)
                for _ in range(TRIES):
                    udp.send(_GREETING)
                    with suppress(TimeoutError):
                        udp.recv(1024)
                        self._has_answered = True
                        return
        except (OSError, UnicodeError) as error:
            raise BmcError(f"cannot reach the BMC: {getattr(error, 'strerror', None) or error}") from None
        raise BmcError(f"the BMC did not answer in {self.settings.timeout:g} s")

    def _run(self, *command: str, level: str = "USER", tries: int = TRIES, may_fail: bool = False) -> str:
        settings, title = self.settings, f"ipmitool {' '.join(word for word in command if word != '-v')}"
        words = ["ipmitool", "-I", "lanplus", "-H", self.host, "-p", str(self.port), "-U", self.account.user, "-E"]
        words += ["-C", str(settings.cipher_suite)] if settings.cipher_suite else []
        words += ["-L", level, "-N", str(max(round(settings.timeout / tries), 1)), "-R", str(tries), *command]
        variables = {"IPMITOOL_PASSWORD": self.account.password, "LC_ALL": "C", "TZ": "UTC"}

        def request() -> Output:
            with timed(shlex.join([word for word in words if word not in ("-U", self.account.user)])):
                output = run(title, words, LONG_READ * settings.timeout, variables)
            if output.exit_code and re.search(_REFUSED, output.text):
                raise LoginRefused
            if output.exit_code and (not may_fail or "Unable to establish" in output.stderr):
                raise BmcError(f"{title} failed: {_complaint(output)}")
            return output

        return self.account.use(self.name, request).stdout


def _complaint(output: Output) -> str:
    if re.search(r"cipher suite|invalid \w+ algorithm", output.text):
        return "the BMC does not take this cipher suite; set bmc.cipher_suite, often to 17 or 3"
    return one_line(output.stderr.strip().rpartition("\n")[2], 150) or f"exit code {output.exit_code}"
