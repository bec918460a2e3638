"""Opens a verified SSH session to a host, directly or through a proxy, and logs in with the user's keys."""

import contextlib
import os
import socket
import subprocess
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import fabric
import paramiko
import tenacity
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from smedic.model.findings import UNREACHABLE
from smedic.remote.fabric.config import Endpoint, UnsupportedLogin, UserConfig, resolve, restrict_algorithms
from smedic.remote.fabric.hostkeys import HostKeys
from smedic.remote.fabric.session import Session, Socket, Watchdog
from smedic.remote.ssh_config import SshConfig
from smedic.remote.transport import Host, Problem
from smedic.settings.schema import SshSettings

ATTEMPTS = 3
IGNORED_BY_PARAMIKO = ("ProxyUseFdpass", "RevokedHostKeys")
"""To ignore these would make a host look unreachable, or accept a revoked key."""
DEFAULT_IDENTITIES = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"]


class Connector:
    """Opens the sessions of one run, from many threads, and closes them all when the run ends."""

    def __init__(self, settings: SshSettings, hosts: Sequence[Host]) -> None:
        self.settings = settings
        self.files = SshConfig(settings.config)
        addresses = {host.name: host.address for host in hosts}
        self.config = fabric.Config(ssh_config=UserConfig(self.files, addresses), lazy=True)
        self.host_keys, self.identities = HostKeys(), Identities()
        self.open: set[Session] = set()
        self.closed = False
        self.jump_locks: dict[tuple[str, ...], threading.Lock] = {}
        self.jumps: dict[tuple[str, ...], Session | Problem] = {}

    @contextlib.contextmanager
    def session(self, host: Host) -> Iterator[Session]:
        endpoint = resolve(self.files.aliases(host)[0], self.settings.user, self.config)
        session = self._connect(endpoint, self._hops(endpoint), also_known_as=host.name)
        try:
            yield session
        finally:
            self._release(session)

    def close(self) -> None:
        self.closed = True
        for session in self.open.copy():
            self._release(session)

    def _release(self, session: Session) -> None:
        self.open.discard(session)
        session.close()

    def _hops(self, endpoint: Endpoint, seen: tuple[str, ...] = ()) -> tuple[str, ...]:
        """The jump hosts, the nearest first. The first can have jump hosts of its own."""
        hops = tuple(hop.removeprefix("ssh://") for hop in _proxy(endpoint).get("proxyjump", "").split(",") if hop)
        if not hops or hops[0] in seen:  # Under `Host *`, a jump host is its own jump host.
            return ()
        return self._hops(resolve(hops[0], None, self.config), (*seen, hops[0])) + hops

    def _connect(self, endpoint: Endpoint, hops: tuple[str, ...], also_known_as: str | None = None) -> Session:
        jump = self._jump(hops) if hops else None
        seconds = self.settings.connect_timeout
        # sshd turns connections away at random while too many are logging in (MaxStartups).
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(ConnectionError),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(0.25) + tenacity.wait_random(0, 0.25),
            reraise=True,
        )
        try:
            with Watchdog(seconds, Problem.no_answer(seconds)) as watchdog:
                return retrying(self._attempt, endpoint, jump, watchdog, also_known_as)
        except socket.gaierror:
            raise Problem(UNREACHABLE, "its name does not resolve") from None
        except OSError as error:
            raise Problem(UNREACHABLE, (error.strerror or str(error)).lower()) from None
        except paramiko.SSHException as error:
            raise UnsupportedLogin("handshake", f"the SSH handshake failed: {error}") from None

    def _attempt(
        self, endpoint: Endpoint, jump: Session | None, watchdog: Watchdog, also_known_as: str | None
    ) -> Session:
        options = endpoint.ssh_config
        for option in IGNORED_BY_PARAMIKO:
            if options.get(option.lower(), "no").lower() not in ("no", "none"):
                raise UnsupportedLogin("ssh-config", f"Fabric cannot follow {option}")
        names = _known_hosts_names(endpoint, also_known_as)
        known = self.host_keys.known(names, options)
        session = Session(self._socket(endpoint, jump, watchdog), self.settings.connect_timeout)
        self.open.add(session)
        try:
            if self.closed:
                raise Problem("interrupted", "interrupted")
            watchdog.guard(session)
            restrict_algorithms(session, options, {entry.kind for entry in known})
            _handshake(session)
            self.host_keys.verify(session.get_remote_server_key(), names[0], known, options)
            self.identities.log_in(session, endpoint.user, options)
        except BaseException:
            self._release(session)
            raise
        return session

    def _socket(self, endpoint: Endpoint, jump: Session | None, watchdog: Watchdog) -> Socket:
        if jump:
            try:
                address = (endpoint.host, endpoint.port)
                return jump.open_channel("direct-tcpip", address, ("", 0), timeout=watchdog.remaining())
            except paramiko.SSHException:
                raise ConnectionError("the jump host cannot connect to it") from None
        if command := _proxy(endpoint).get("proxycommand"):
            return _spawn(command.replace("%n", endpoint.original_host).replace("%%", "%"))
        connection = socket.create_connection((endpoint.host, endpoint.port), watchdog.remaining())
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def _jump(self, hops: tuple[str, ...]) -> Session:
        """The session with the last of these jump hosts. It is opened once, for all nodes behind it."""
        with self.jump_locks.setdefault(hops, threading.Lock()):
            if hops not in self.jumps:
                try:
                    self.jumps[hops] = self._connect(resolve(hops[-1], None, self.config), hops[:-1])
                except Problem as problem:
                    self.jumps[hops] = problem
        jump = self.jumps[hops]
        if isinstance(jump, UnsupportedLogin):
            raise UnsupportedLogin(jump.code, f"jump host {hops[-1]}: {jump.reason}")
        if isinstance(jump, Problem):
            raise Problem(jump.code, f"jump host {hops[-1]}: {jump}")
        return jump


def _known_hosts_names(endpoint: Endpoint, also_known_as: str | None) -> list[str]:
    """The names under which known_hosts may list a host. A new key is saved under the first."""
    if alias := endpoint.ssh_config.get("hostkeyalias"):
        return [alias.lower()]
    names = [name.lower() for name in dict.fromkeys([endpoint.host, also_known_as or endpoint.host])]
    if endpoint.port == 22:
        return names
    return [f"[{name}]:{endpoint.port}" for name in names]


def _proxy(endpoint: Endpoint) -> dict[str, str]:
    """The host's ProxyJump or ProxyCommand, whichever comes first in ssh_config."""
    first = [(key, value) for key, value in endpoint.ssh_config.items() if key in ("proxyjump", "proxycommand")][:1]
    return {key: value for key, value in first if value and value.lower() != "none"}


def _spawn(command: str) -> socket.socket:
    """Start a ProxyCommand and return its socket. Paramiko's own has no shell, and spins when the command ends."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            f"exec {command}", shell=True, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=subprocess.DEVNULL
        )
    with contextlib.suppress(RuntimeError):  # Without the thread, the next Popen reaps it.
        threading.Thread(target=process.wait, daemon=True).start()
    return ours


def _handshake(session: Session) -> None:
    try:
        session.handshake()
    except RuntimeError as error:  # Other processes have used up the threads since the run began.
        raise UnsupportedLogin("handshake", f"the SSH handshake failed on this host: {error}") from None
    except (EOFError, paramiko.SSHException) as error:
        if isinstance(error, EOFError) or "protocol banner" in str(error):
            raise ConnectionResetError("connection closed before the SSH handshake") from None
        raise


class _Agent(AgentSSH):
    """An agent on any socket. `IdentityAgent` needs the private `_connect`: `Agent` knows only $SSH_AUTH_SOCK."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connect(connection)  # type: ignore[attr-defined]


class Identities:
    """Offers the user's keys to a host until it accepts one."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._load = cache(_load)  # Parsing a key costs more than using it.

    def log_in(self, session: Session, user: str, options: Mapping[str, Any]) -> None:
        with self.lock:
            files = [self._load(name) for name in options.get("identityfile", DEFAULT_IDENTITIES)]
        offered = 0
        with contextlib.closing(_keys(files, options)) as keys:
            for key in keys:
                offered += 1
                with contextlib.suppress(paramiko.SSHException, EOFError):
                    session.offer(user, key)
                if session.is_authenticated():
                    return
                if not session.is_active():
                    break
        if offered:
            raise UnsupportedLogin("login", f"it accepts none of our keys for {user}")
        raise UnsupportedLogin("login", "no key in an agent, and no key file without a passphrase")


def _load(name: str) -> tuple[paramiko.PKey | None, str | None]:
    """The private key if it needs no passphrase, and its public half if that is known."""
    path = Path(name).expanduser()
    with contextlib.suppress(OSError, TypeError, ValueError, paramiko.SSHException, UnknownKeyType):
        key = paramiko.PKey.from_path(path)
        return key, key.get_base64()
    with contextlib.suppress(OSError, IndexError, ValueError):
        return None, Path(f"{str(path).removesuffix('.pub')}.pub").read_text().split()[1]
    return None, None


def _keys(
    files: list[tuple[paramiko.PKey | None, str | None]], options: Mapping[str, Any]
) -> Generator[paramiko.PKey, None, None]:
    """The keys to offer. Those that ssh_config names come first, since a server allows only a few attempts."""
    yield from (key for key, _ in files if key)
    tried = {public for key, public in files if key}
    named = {public for _, public in files} - tried
    with _agent_keys(options) as keys:
        yield from (key for key in keys if key.get_base64() in named)
        if options.get("identitiesonly", "no").lower() != "yes":
            yield from (key for key in keys if key.get_base64() not in named | tried)


@contextlib.contextmanager
def _agent_keys(options: Mapping[str, Any]) -> Iterator[tuple[paramiko.AgentKey, ...]]:
    """The agent's keys, on a new connection to it, because threads cannot share one."""
    path = options.get("identityagent", "SSH_AUTH_SOCK")
    path = os.environ.get(path) if path == "SSH_AUTH_SOCK" else os.path.expandvars(path)
    keys: tuple[paramiko.AgentKey, ...] = ()
    with socket.socket(socket.AF_UNIX) as connection:
        if path and path != "none":
            with contextlib.suppress(OSError, paramiko.SSHException):
                connection.connect(str(Path(path).expanduser()))
                keys = _Agent(connection).get_keys()
        yield keys
