"""Applies the user's ssh_config to Fabric and Paramiko, and says where they cannot follow it.

Fabric follows `User`, `Port`, `HostName`, `IdentityFile`, `IdentitiesOnly`, `IdentityAgent`, `ProxyJump`,
`ProxyCommand`, `HostKeyAlias`, the known-hosts files, `StrictHostKeyChecking`, `Ciphers`, `KexAlgorithms`, `MACs`,
`HostKeyAlgorithms`, `Include` and `Match`. A host key may be under the node's name or its address.
"""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import partial
from types import SimpleNamespace

import fabric
import invoke
import paramiko
from paramiko.config import SSHConfigDict

from smedic.remote.ssh_config import SshConfig
from smedic.remote.transport import Problem
from smedic.util.errors import SmedicError

HINT = "if ssh gets in, use --transport ssh"
ALGORITHMS = {"Ciphers": "ciphers", "KexAlgorithms": "kex", "MACs": "digests", "HostKeyAlgorithms": "key_types"}
ALIASES = {"curve25519-sha256@libssh.org": "curve25519-sha256"}

# Needed for correctness: Paramiko gives our standard input to `Match exec`, which then eats a shell loop's input.
vars(paramiko.config)["invoke"] = SimpleNamespace(run=partial(invoke.run, in_stream=False))


class UnsupportedLogin(Problem):
    """Fabric did not get into a host, but OpenSSH may: it knows host-based and Kerberos logins, and certificates."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(code, f"{reason}; {HINT}")
        self.reason = reason


class UnsupportedSshConfig(SmedicError):
    """ssh_config has a line that Paramiko cannot read. It is raised before any connection is made."""


class UserConfig(paramiko.SSHConfig):
    """The user's ssh_config. `addresses` are the HostName of those hosts for which the files give none."""

    def __init__(self, files: SshConfig, addresses: Mapping[str, str]) -> None:
        super().__init__()
        if files.not_understood:
            raise UnsupportedSshConfig(f"Fabric cannot follow {files.not_understood[0]}; {HINT}")
        self.addresses = addresses
        self.text = "\n".join(files.lines)
        self.parse(files.lines)

    def lookup(self, hostname: str) -> SSHConfigDict:
        options = super().lookup(hostname)
        address = self.addresses.get(hostname, hostname)
        if options["hostname"] == hostname != address:
            # Once more, so that `Match host` and %h see the address.
            return paramiko.SSHConfig.from_text(f"HostName {address}\n{self.text}").lookup(hostname)
        return options


class Endpoint(fabric.Connection):  # type: ignore[misc]
    """A host's address, port, user and options, as Fabric resolves them. It is never opened."""

    # Needed for correctness: Fabric writes an attribute that its class lacks into the config that all hosts share,
    # and other threads find that config empty meanwhile.
    inline_ssh_env = None


def resolve(alias: str, user: str | None, config: fabric.Config) -> Endpoint:
    """Look a host up in ssh_config."""
    try:
        return Endpoint(
            alias,
            user,
            config=config,
            gateway=False,  # Fabric would take jump hosts in reverse order, and verify none of their keys.
            connect_kwargs={"key_filename": []},  # With none, it collects all hosts' identity files in `config`.
            forward_agent=False,
            connect_timeout=0,
            inline_ssh_env=False,
        )
    except (ValueError, KeyError, paramiko.SSHException) as error:
        raise UnsupportedLogin("ssh-config", f"Fabric cannot follow the SSH configuration: {error!r}") from None


def restrict_algorithms(session: paramiko.Transport, options: Mapping[str, str], known_kinds: Collection[str]) -> None:
    """Offer only the algorithms that ssh_config allows. `known_kinds` are the host's key types in known_hosts."""
    security = session.get_security_options()
    # With any other cipher, Paramiko checks each packet's MAC in Python.
    security.ciphers = sorted(security.ciphers, key=lambda cipher: "-gcm@" not in cipher)
    for option, attribute in ALGORITHMS.items():
        if policy := options.get(option.lower()):
            allowed = _allowed(getattr(security, attribute), policy)
            if not allowed:
                raise UnsupportedLogin("ssh-config", f"Fabric supports none of the {option} that ssh_config allows")
            setattr(security, attribute, allowed)
    # A server has several host keys. Ask first for a kind that we can verify.
    security.key_types = sorted(
        security.key_types, key=lambda kind: ("ssh-rsa" if kind.startswith("rsa-") else kind) not in known_kinds
    )


def _allowed(supported: Sequence[str], policy: str) -> list[str]:
    """Apply a list of ssh_config, which may start with `+`, `-` or `^`, to the algorithms that Paramiko has."""
    chosen = [
        name
        for pattern in policy.lstrip("+-^").split(",")
        for name in supported
        if fnmatchcase(name, pattern) or fnmatchcase(ALIASES.get(name, name), pattern)
    ]
    if policy.startswith("-"):
        return [name for name in supported if name not in chosen]
    if policy.startswith("+"):
        return list(supported)
    if policy.startswith("^"):
        chosen += supported
    return list(dict.fromkeys(chosen))
