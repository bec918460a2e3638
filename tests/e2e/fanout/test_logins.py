"""Logins on which the transports differ, or that only the head node has."""

import pytest

from bed.layout import Layout

LAYOUT = Layout(4)
NO_KEY_FILE = "mv ~/.ssh/id_ed25519 ~/.ssh/aside"
KEY_FILE_BACK = "mv ~/.ssh/aside ~/.ssh/id_ed25519"
SECOND_SSHD = "Host gpu01\n Port 2222\n HostKeyAlias gpu01\n"
NOT_IN_PARAMIKO = "KexAlgorithms sntrup761x25519-sha512@openssh.com\n"
# With each client, one host loses its connection after the command has begun.
RUN_AND_DISCONNECT = """echo run >>/tmp/runs
case $(hostname) in gpu01 | gpu03) exit ;; esac
pid=$$
until grep -q ^sshd /proc/$pid/comm; do pid=$(ps -o ppid= -p $pid | tr -d ' '); done
kill -9 $pid
"""


def sweep(admin, transport):
    return admin.smedic(f"sweep -w gpu01 --check gpu --transport {transport}")


def assert_only_openssh_gets_in(admin):
    refused = sweep(admin, "fabric")
    assert refused.code == 3
    assert "--transport ssh" in refused.stdout + refused.stderr
    assert [sweep(admin, transport).code for transport in ("ssh", "pdsh")] == [0, 0]
    unnamed = admin.smedic("sweep -w gpu01 --check gpu")
    assert (unnamed.code, unnamed.stderr) == (0, "")


@pytest.fixture
def authority(admin):
    """A certificate authority that head and gpu01 share, as its public key."""
    admin.sh("ssh-keygen -q -t ed25519 -N '' -C '' -f /shared/ca", undo="rm /shared/ca /shared/ca.pub")
    return admin.sh("cat /shared/ca.pub")


@pytest.mark.parametrize("transport", ["fabric", "ssh", "pdsh"])
def test_a_key_in_the_agent_is_used(admin, transport):
    admin.sh(NO_KEY_FILE, undo=KEY_FILE_BACK)
    assert sweep(admin, transport).code == 3
    run = admin.run(f"ssh-agent sh -c 'ssh-add ~/.ssh/aside && smedic sweep -w gpu01 --transport {transport}'")
    assert run.code == 0


@pytest.mark.parametrize("transport", ["fabric", "ssh", "pdsh"])
def test_the_setting_for_an_ssh_config_replaces_the_users(admin, transport):
    admin.write("/root/.ssh/config", "User researcher\n")
    admin.write("/etc/smedic/ssh_config", "User admin\n")
    admin.settings("ssh: {config: /etc/smedic/ssh_config}")
    assert admin.smedic(f"exec -w gpu01 --stream --transport {transport} -- whoami").stdout == "gpu01: admin\n"


def test_host_based_login(admin, second_sshd):
    admin.sh(NO_KEY_FILE, undo=KEY_FILE_BACK)
    admin.sh("cp /shared/keys/head.pub /etc/ssh/ssh_host_ed25519_key.pub")
    admin.write("/etc/ssh/ssh_config.d/site.conf", "EnableSSHKeysign yes\nHostbasedAuthentication yes\n")
    admin.write("/root/.ssh/config", SECOND_SSHD)
    admin.write("/root/.shosts", "head root\n", "gpu01")
    second_sshd("gpu01", "HostbasedAuthentication yes", "IgnoreRhosts no", "HostbasedUsesNameFromPacketOnly yes")
    assert_only_openssh_gets_in(admin)


def test_host_certificate(admin, second_sshd, authority):
    admin.sh(
        "cp /shared/keys/gpu01.pub /tmp && ssh-keygen -q -s /shared/ca -h -I gpu01 -n gpu01 /tmp/gpu01.pub", "gpu01"
    )
    second_sshd("gpu01", "HostCertificate /tmp/gpu01-cert.pub")
    admin.write("/root/keys", f"@cert-authority gpu* {authority}")
    admin.write("/root/.ssh/config", f"{SECOND_SSHD} GlobalKnownHostsFile /root/keys\n")
    assert_only_openssh_gets_in(admin)


def test_user_certificate(admin, second_sshd, authority):
    admin.sh("ssh-keygen -y -f ~/.ssh/id_ed25519 >/tmp/me.pub && ssh-keygen -q -s /shared/ca -I me -n root /tmp/me.pub")
    second_sshd("gpu01", "TrustedUserCAKeys /shared/ca.pub", "AuthorizedKeysFile none")
    admin.write("/root/.ssh/config", f"{SECOND_SSHD} CertificateFile /tmp/me-cert.pub\n")
    assert_only_openssh_gets_in(admin)


def test_a_key_exchange_that_paramiko_lacks(admin):
    admin.write("/root/.ssh/config", NOT_IN_PARAMIKO)
    assert_only_openssh_gets_in(admin)


def test_an_ssh_config_that_fabric_cannot_read(admin):
    admin.write("/root/.ssh/config", "IgnoreUnknown Site-Option\nSite-Option yes\n")
    assert_only_openssh_gets_in(admin)


def test_a_jump_host_that_only_openssh_gets_into(admin):
    admin.write("/root/.ssh/config", f"Host gpu01\n ProxyJump gpu02\nHost gpu02\n {NOT_IN_PARAMIKO}")
    assert_only_openssh_gets_in(admin)


def test_a_key_in_revoked_host_keys_is_refused(admin):
    admin.write("/root/.ssh/config", "RevokedHostKeys /shared/keys/gpu01.pub\n")
    assert sweep(admin, "fabric").code == 3
    run = admin.smedic("sweep -w gpu[01-02] --check gpu --json")
    assert run.problems == {"gpu01": ["ssh/host-key unknown"], "gpu02": []}


def test_the_fallback_to_openssh_runs_a_command_once_on_each_host(admin):
    hosts = ["gpu01", "gpu02", "gpu03", "gpu04"]
    admin.write("/root/.ssh/config", f"Host gpu01 gpu02\n {NOT_IN_PARAMIKO}")
    for host in hosts:
        admin.write("/tmp/runs", "", host)
    admin.write("/shared/command", RUN_AND_DISCONNECT)
    run = admin.smedic("exec -w gpu[01-04] --json -- sh /shared/command")
    assert [run.nodes[host]["code"] for host in hosts] == ["exited", "connection-lost"] * 2
    assert [admin.sh("cat /tmp/runs", host) for host in hosts] == ["run\n"] * 4


def test_a_transport_in_the_settings_has_no_fallback(admin):
    admin.write("/root/.ssh/config", NOT_IN_PARAMIKO)
    admin.settings("transport: fabric")
    assert admin.smedic("sweep -w gpu01 --check gpu").code == 3


def test_without_openssh_fabrics_own_problem_is_reported(admin):
    admin.write("/root/.ssh/config", f"Host gpu01\n {NOT_IN_PARAMIKO}")
    admin.sh("mv /usr/bin/ssh /root/ssh", undo="mv /root/ssh /usr/bin/ssh")
    run = admin.smedic("sweep -w gpu[01-02] --check gpu --json")
    assert run.problems == {"gpu01": ["ssh/ssh-config unknown"], "gpu02": []}


def test_pdsh_keeps_the_sites_own_ssh_arguments(admin):
    run = admin.run("PDSH_SSH_ARGS_APPEND=-oUser=admin smedic exec -w gpu01 --transport pdsh --stream -- whoami")
    assert run.stdout == "gpu01: admin\n"


def test_a_pdsh_that_cannot_start_leaves_no_host_without_an_outcome(admin):
    run = admin.run("PDSH_RCMD_TYPE=nosuch smedic sweep -w gpu[01-02] --transport pdsh --json")
    assert run.statuses == {"gpu01": "unknown", "gpu02": "unknown"}
    assert "nosuch" in run.nodes["gpu01"]["findings"][0]["message"]


def test_a_sweep_goes_on_where_the_address_space_has_no_room_for_all_threads(admin):
    """Stacks of this size are as bad for four nodes as the usual ones are for hundreds."""
    run = admin.run("ulimit -s 262144; ulimit -v 1000000; smedic sweep -w gpu[01-04] --check ecc --json")
    assert (run.code, list(run.statuses.values()), run.stderr) == (0, ["pass"] * 4, "")
