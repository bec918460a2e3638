#!/bin/sh
# Turns a bare Debian root into a test bed host. Both runtimes run it, inside that root, beside copies of
# pyproject.toml and constraints.txt. The checkout is mounted at /opt/smedic later, so edits need no rebuild.
# On a root that is already provisioned it needs no network.
set -eu
cd "$(dirname "$0")"

packages="ca-certificates clustershell genders ipmitool iproute2 less mariadb-server munge openipmi openssh-client
          openssh-server openssl pdsh procps prometheus-alertmanager python3 python3-venv slurm-client slurmctld slurmd
          slurmdbd sudo tcsh"

# Installing a daemon must not start it.
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d

# shellcheck disable=SC2086
if ! dpkg -s $packages >/dev/null 2>&1; then
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $packages
    apt-get clean
fi

[ -d /opt/venv ] || python3 -m venv /opt/venv
python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' |
    /opt/venv/bin/pip install --disable-pip-version-check --no-cache-dir -c constraints.txt -r /dev/stdin
echo /opt/smedic/cli >"$(/opt/venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/smedic.pth"
printf '#!/bin/sh\nexec /opt/venv/bin/python -m smedic "$@"\n' >/usr/local/bin/smedic
for hook in prolog epilog healthcheck; do
    printf '#!/opt/venv/bin/python\nfrom smedic import hook\nhook.%s()\n' $hook >/usr/local/bin/smedic-$hook
done
chmod +x /usr/local/bin/smedic*

for user in admin researcher; do
    id "$user" >/dev/null 2>&1 || useradd --create-home --shell /bin/bash --password '*' "$user"
done
echo 'admin ALL=(root) NOPASSWD:SETENV: ALL' >/etc/sudoers.d/admin

# Keys are made when a cluster starts, so that no image holds one.
rm -f /etc/ssh/ssh_host_* /etc/munge/munge.key
