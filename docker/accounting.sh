#!/bin/sh
# Starts MariaDB and slurmdbd on the head node, and returns once slurmdbd answers.
set -eu

# A database of its own, and a small one: the package's would be copied into memory whole, 100 MB of log included.
options="--no-defaults --user=mysql --datadir=/var/lib/accounting --innodb-log-file-size=8M --innodb-buffer-pool-size=16M
         --innodb-flush-log-at-trx-commit=0 --innodb-use-native-aio=0"
install -d -o mysql /var/lib/accounting /run/mysqld
# shellcheck disable=SC2086
mariadbd $options --skip-networking --skip-grant-tables --socket=/run/mysqld/mysqld.sock >/var/log/mariadb.log 2>&1 &
until mariadb-admin ping >/dev/null 2>&1; do
    kill -0 $! || { cat /var/log/mariadb.log; exit 1; }
    sleep 0.1
done

install -m 600 -o slurm /dev/stdin /etc/slurm/slurmdbd.conf <<END
DbdHost=head
SlurmUser=slurm
StorageType=accounting_storage/mysql
LogFile=/var/log/slurm/slurmdbd.log
END
slurmdbd
until sacctmgr --noheader list cluster >/dev/null 2>&1; do sleep 0.1; done
