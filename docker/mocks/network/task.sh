#!/bin/sh
# Each mocked network test is a link to this. A pair has 16 tasks, so only rank 0 starts Python.
tool=${0##*/} shared=/shared/network
case $tool in *_perf)
    MOCK_RANK=${PMI_RANK:-${PMIX_RANK:-}}
    [ ! -e "$shared/${SLURMD_NODENAME:-}.no-mpi" ] || MOCK_RANK=
    export MOCK_RANK
    if [ "${MOCK_RANK:-0}" != 0 ]; then
        # Where a test may last, every task stays for as long as rank 0 does, or `srun --wait` would end it.
        set -- "$shared"/*.stalls
        if [ -e "$1" ]; then
            until [ -e "$shared/ended/$SLURM_JOB_ID.$SLURM_STEP_ID" ]; do sleep 0.5; done
        fi
        exit 0
    fi
esac
PYTHONPATH=/opt/smedic/docker exec /usr/bin/python3 -S -u -m mocks.network "$tool" "$@"
