#!/bin/sh
# Process 1 of every test bed host, in both runtimes. The head node makes the keys and the Slurm configuration
# in /shared; the nodes and their BMCs wait for them.
set -eu
. "${0%/*}/only-in-bed.sh"
host=$(uname -n)
here=/opt/smedic/docker
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin PYTHONPATH=$here
reboot=
trap reboot=yes USR1

if [ "$host" = head ]; then
    chmod 755 /shared
    mkdir -p /shared/etc/slurm
    mkdir -p -m 700 /shared/keys
    cp $here/slurm/* /shared/etc/slurm
    for name in $(python3 -S -m bed.layout /shared/etc); do
        ssh-keygen -q -t ed25519 -N '' -C '' -f "/shared/keys/$name"
        echo "$name $(cat "/shared/keys/$name.pub")" >>/shared/etc/ssh_known_hosts
    done
    ssh-keygen -q -t ed25519 -N '' -C '' -f /shared/keys/login
    head -c 128 /dev/urandom >/shared/keys/munge
    [ -z "$TESTBED_BMCS" ] || python3 -S -m bmcs install
    touch /shared/ready
fi
until [ -e /shared/ready ]; do sleep 0.1; done

if [ "${host%-bmc}" != "$host" ]; then
    trap exit TERM
    python3 -S -m bmcs serve &
    wait $!
    exit
fi

cp -R /shared/etc/slurm /etc
cp /shared/etc/genders /etc
cp /shared/etc/ssh_known_hosts /etc/ssh
# OpenSSH's default key exchange costs four times as much, and all hosts share a few cores.
echo 'KexAlgorithms curve25519-sha256' >/etc/ssh/ssh_config.d/testbed.conf
# From 9.8 on, sshd shuts out an address after several refused logins, so one test would fail the next.
if grep -qa persourcepenalties /usr/sbin/sshd; then
    echo 'PerSourcePenalties no' >/etc/ssh/sshd_config.d/testbed.conf
fi
# Debian starts five programs at each login to write its greeting.
sed -i /pam_motd/d /etc/pam.d/sshd
install -m 600 "/shared/keys/$host" /etc/ssh/ssh_host_ed25519_key
install -m 400 -o munge /shared/keys/munge /etc/munge/munge.key
for user in root admin; do
    home=$(getent passwd $user | cut -d: -f6)
    install -d -m 700 -o $user "$home/.ssh"
    install -m 600 -o $user /shared/keys/login "$home/.ssh/id_ed25519"
    install -m 600 -o $user /shared/keys/login.pub "$home/.ssh/authorized_keys"
done

python3 -S -c 'from mocks.launch import run; run()' mocks install "$(cat "/shared/etc/kinds/$host")"

start_logins() {
    install -d -o munge /run/munge
    install -d /run/sshd
    runuser -u munge -- munged
    /usr/sbin/sshd
}

start_logins
if [ "$host" = head ]; then
    [ -z "$TESTBED_ACCOUNTING" ] || $here/accounting.sh
    install -d -o slurm /var/spool/slurmctld
    slurmctld
else
    # Slurm only wants a character device for each GPU, so they are all /dev/null.
    for index in 0 1 2 3 4 5 6 7; do mknod -m 666 /dev/nvidia$index c 1 3; done
    install -d /var/spool/slurmd
    if [ -n "$TESTBED_BMCS" ]; then
        # The wire from the BMC. It outlives every boot and freeze.
        setsid -f sh -c 'while read -r action; do mocks switch "$action" </dev/null; done' <>"/shared/bmcs/$host/switch"
    fi
    slurmd
fi

# The mocks ask for a reboot with SIGUSR1.
trap exit TERM
while :; do
    while [ -z "$reboot" ]; do sleep infinity & wait || true; done
    reboot=
    python3 -S -m mocks.power
    start_logins
    # The uptime is the machine's, so slurmd has to be told of the reboot.
    if [ -e /var/lib/mocks/slurmd-holds-gpus ]; then
        setsid -f slurmd -b -D </dev/nvidia0 >/dev/null 2>&1
    else
        slurmd -b
    fi
    mocks booted
done
