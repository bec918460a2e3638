"""What `doctor` says of the network tests' set-up."""

import pytest

from bed.layout import Layout

LAYOUT = Layout(2, ("cpu",))
FOUND = "pass 2 nodes: found all_reduce_perf, alltoall_perf, ib_write_bw, nvbandwidth"
PMI2 = "pass srun loads the MPI type pmi2"


def said(admin, settings):
    admin.settings(f"nettest: {{{settings}}}" if settings else "")
    diagnoses = admin.smedic("doctor --json").json["diagnoses"]
    return [f"{one['status']} {one['message']}" for one in diagnoses if one["topic"] == "nettest"]


def test_a_site_without_the_tests_gets_no_warning(admin):
    [line] = said(admin, "")
    assert line.startswith("pass 2 nodes: `smedic nettest` is not set up: there is no all_reduce_perf on the PATH")


def test_a_sound_set_up_passes_and_no_job_runs(admin):
    assert said(admin, "dir: /opt/nettests, mpi: pmi2") == [FOUND, PMI2]
    assert admin.sh("squeue --noheader --states=all") == ""


@pytest.mark.parametrize(
    ("settings", "lines"),
    [
        ("dir: /opt/nettests, mpi: pmix_v9", [FOUND, "fail srun cannot load the MPI type pmix_v9"]),
        (
            "dir: /opt/nettests",
            [FOUND, "warn neither nettest.mpi nor MpiDefault is set, and most MPIs then start no pair"],
        ),
        ("dir: /opt/nowhere, mpi: pmi2", ["warn gpu[01-02]: `smedic nettest` cannot run all its tests", PMI2]),
        ("image: /images/nccl.sqsh, mpi: pmi2", [PMI2, "fail srun has no --container-image"]),
    ],
    ids=["unknown-mpi", "no-mpi", "wrong-folder", "no-pyxis"],
)
def test_a_mistake_in_the_set_up_is_named(admin, settings, lines):
    assert said(admin, settings) == lines


def test_a_library_that_only_one_node_lacks_is_named(admin):
    error = "error while loading shared libraries: libnccl.so.2: cannot open shared object file"
    script = f'#!/bin/sh\n[ "$LD_LIBRARY_PATH" = /nccl ] || echo "$0: {error}" >&2\n'
    admin.write("/usr/local/bin/alltoall_perf_mpi", script, "gpu02")
    admin.sh("chmod +x /usr/local/bin/alltoall_perf_mpi", "gpu02")
    assert f"warn gpu02: nccl-tests do not start: {error}" in said(admin, "dir: /opt/nettests, mpi: pmi2")
    assert said(admin, "dir: /opt/nettests, mpi: pmi2, env: {LD_LIBRARY_PATH: /nccl}") == [FOUND, PMI2]
