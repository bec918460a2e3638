"""What Fabric makes of an ssh_config, against what ssh itself does."""

import shutil
import subprocess

import pytest

from smedic.remote.fabric.config import UserConfig
from smedic.remote.fabric.hostkeys import KnownHosts
from smedic.remote.ssh_config import SshConfig
from smedic.remote.transport import Host

needs_openssh = pytest.mark.skipif(not shutil.which("ssh"), reason="OpenSSH is not installed")

CONFIGS = [
    "User ops\nHost gpu*\n  User root\n  Port 2222\n",
    "Host gpu* !gpu02\r\n\tPORT=2200 # rack 1\r\nHost *\r\n\tPort = 2201\r\n",
    'Host gpu0?\n HostName %h.ib\nMatch host *.ib\n User "admin"\n',
    "Match originalhost gpu01,login\n Port 1\nMatch final all\n User last\n",
    "Host gpu01\n Include {folder}/*.conf\n User after\nHost *\n User other\n",
    "Include {folder}/*.conf {folder}/none\nUser everyone\n",
    "Match exec true host login\n Port 5\nMatch !exec true\n Port 6\n",
]


def config_from(folder, text):
    (folder / "more.conf").write_text("Port 7\nHost gpu02 login\n HostName elsewhere\n")
    (folder / "config").write_text(text.format(folder=folder))
    return SshConfig(folder / "config")


@needs_openssh
@pytest.mark.parametrize("text", CONFIGS)
@pytest.mark.parametrize("host", ["gpu01", "gpu02", "login"])
def test_fabric_resolves_a_host_as_ssh_does(tmp_path, text, host):
    text += "Host *\n User nobody\n Port 22\n" if "final" not in text else "Host *\n Port 22\n"
    ours = UserConfig(config_from(tmp_path, text), {}).lookup(host)
    printed = subprocess.check_output(["ssh", "-G", "-T", "-F", tmp_path / "config", host], text=True)
    theirs = dict(line.split(" ", 1) for line in printed.splitlines())
    assert [ours[key] for key in ("hostname", "user", "port")] == [theirs[key] for key in ("hostname", "user", "port")]


@pytest.mark.parametrize(
    ("text", "first"),
    [("Host *\n Port 1\n", "10.0.0.1"), ("Host gpu*\n Port 1\n", "gpu01"), ("Host gpu02\n", "10.0.0.1")],
)
def test_a_node_is_called_by_its_name_where_ssh_config_speaks_of_it(tmp_path, text, first):
    assert config_from(tmp_path, text).aliases(Host("gpu01", "10.0.0.1"))[0] == first


@needs_openssh
@pytest.mark.parametrize("hashed", [False, True])
@pytest.mark.parametrize("name", ["gpu01", "gpu02", "gpu13", "[gpu01]:2222", "[gpu02]:2222", "login"])
def test_known_hosts_has_a_host_where_ssh_keygen_finds_it(tmp_path, name, hashed):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    key, path = (tmp_path / "key.pub").read_text(), tmp_path / "known_hosts"
    path.write_text(
        "# keys\n\n" + "".join(f"{hosts} {key}" for hosts in ("gpu01,10.0.0.1", "gpu1?,!gpu12", "[gpu01]:2222"))
    )
    if hashed:
        subprocess.run(["ssh-keygen", "-H", "-f", path], check=True, capture_output=True)
    found = subprocess.run(["ssh-keygen", "-F", name, "-f", path], capture_output=True).returncode == 0
    hosts = KnownHosts(path)
    assert [bool(hosts.lookup(one)) for one in (name, "gpu01", name)] == [found, True, found]


@pytest.mark.parametrize(
    ("text", "may"),
    [
        ("ProxyJump login", True),
        ("Host * !login\n ProxyJump login", True),
        ("Match user root\n ProxyJump login", True),
        ("Host gpu*\n ProxyJump login", True),
        ("Host unix/* vsock/*\n ProxyCommand systemd-ssh-proxy %h %p\nHost *\n Port 22", False),
    ],
)
def test_only_a_proxy_for_that_name_excuses_a_name_that_does_not_resolve(tmp_path, text, may):
    (tmp_path / "config").write_text(text)
    assert SshConfig(tmp_path / "config").may_reach("gpu99") == may
