"""The search runs in a real shell, over folders that the test fills."""

import shutil
import subprocess
from itertools import dropwhile

import pytest

from smedic.nettest import tools
from smedic.nettest.results import why_no_run
from smedic.nettest.tools import Program
from smedic.settings.load import load
from smedic.settings.nettest import NettestSettings
from smedic.util.errors import SmedicError

AWKWARD = "a b,'c' \"d\" $HOME `id` *; \\n"


def install(folder, name, *signs):
    """With `signs`, a binary that has those texts in it. Else a script that prints what it was given."""
    folder.mkdir(exist_ok=True)
    script = '#!/bin/sh\nprintf "%s\\n" "$NCCL_IB_HCA" "$@"\n'
    (folder / name).write_text("\0".join(["\x7fELF", *signs]) if signs else script)
    (folder / name).chmod(0o755)
    return str(folder / name)


def run(words, path=""):
    words = list(dropwhile(lambda word: word.startswith("--"), words))  # srun's options.
    environment = {"PATH": f"{path}:/usr/bin:/bin".lstrip(":")}
    return subprocess.run(words, env=environment, capture_output=True, text=True, check=True).stdout


def search(settings, path=""):
    output = run(tools.search_launch(settings), path)
    assert tools.has_searched(output)
    found = tools.tools_in(output)
    assert tools.tools_in(run(["sh", "-c", tools.search_probe(settings).command], path)) == found
    return found


def test_the_folder_comes_before_the_path(tmp_path):
    ours = install(tmp_path / "ours", "all_reduce_perf")
    install(tmp_path / "bin", "all_reduce_perf")
    perftest = install(tmp_path / "bin", "ib_write_bw")
    found = search(NettestSettings(dir=tmp_path / "ours"), tmp_path / "bin")
    assert (found.for_one_node.path, found.for_pairs.path, found.named("ib_write_bw").path) == (ours, ours, perftest)


def test_pairs_take_the_mpi_build_of_a_container_that_has_both(tmp_path):
    plain = install(tmp_path, "all_reduce_perf", "--timeout")
    install(tmp_path, "alltoall_perf", "--timeout")
    with_mpi = install(tmp_path, "alltoall_perf_mpi", "--timeout", "MPI_Init")
    found = search(settings := NettestSettings(dir=tmp_path))
    assert (found.for_one_node.path, found.for_pairs.path) == (plain, with_mpi)
    assert tools.what_to_install(found, settings) is None


def test_an_old_build_without_mpi_tests_one_node_and_gets_no_option_that_it_lacks(tmp_path):
    install(tmp_path, "all_reduce_perf", "--check")
    found = search(settings := NettestSettings(dir=tmp_path))
    assert "built without MPI" in tools.what_to_install(found, settings)
    assert "-T" not in tools.nccl_test(found.for_one_node, settings, tasks=1, gpus_per_task=8)


@pytest.mark.skipif(bool(shutil.which("all_reduce_perf")), reason="this machine has nccl-tests")
def test_a_node_without_the_tests_is_told_what_to_install(tmp_path):
    settings = NettestSettings(dir=tmp_path)
    assert f"no all_reduce_perf in {tmp_path} or on the PATH; install" in tools.what_to_install(
        search(settings), settings
    )
    assert not tools.has_searched("srun: error: gpu01: task 0: Exited with exit code 1")


def test_no_shell_splits_or_expands_a_sites_text(tmp_path):
    install(tmp_path / AWKWARD, "all_reduce_perf")
    settings = NettestSettings(dir=tmp_path / AWKWARD, env={"NCCL_IB_HCA": f"={AWKWARD}"})
    words = tools.nccl_test(search(settings).for_one_node, settings, tasks=1, gpus_per_task=8)
    value, *arguments = run(words).splitlines()
    assert value == f"={AWKWARD}"
    assert " ".join(arguments) == "-b 268435456 -e 4294967296 -f 4 -g 8 -w 2 -n 10 -c 1 -T 40"


def test_a_pair_has_a_task_for_each_gpu_in_the_sites_container():
    settings = NettestSettings(mpi="pmix", image="/images/nccl tests.sqsh", mounts=("/a:/a", "/b c:/b:ro"))
    words = tools.nccl_test(Program("alltoall_perf", "/bin/alltoall_perf"), settings, tasks=4, gpus_per_task=1)
    assert set(words[: words.index("env")]) >= {
        *("--ntasks-per-node=4", "--mpi=pmix"),
        *("--container-image=/images/nccl tests.sqsh", "--container-mounts=/a:/a,/b c:/b:ro"),
    }


@pytest.mark.parametrize(
    "line",
    [
        *("dir: build", "dir: /a=b", "mpi: pmix -N9", "mounts: ['/a:/a,/b:/b']", "env: {-i: x}", "size: 5%"),
        *("job_options: [-A, ops]", "image: ''"),
    ],
)
def test_a_value_that_srun_or_env_would_misread_is_refused(tmp_path, line):
    (tmp_path / "config.yaml").write_text(f"nettest:\n  {line}\n")
    with pytest.raises(SmedicError, match=f"nettest.{line.partition(':')[0]}") as refusal:
        load(tmp_path / "config.yaml")
    assert "pattern" not in str(refusal.value)


@pytest.mark.parametrize(
    ("cause", "after"),
    [
        ("srun: unrecognized option '--container-image=/x.sqsh'", 'Try "srun --help" for more information'),
        ("env: '/opt/all_reduce_perf': Permission denied", "srun: error: gpu01: tasks 0-7: Exited with exit code 126"),
        ("srun: error: gpu01: task 0: Exited with exit code 1", ""),
    ],
)
def test_a_launch_that_fails_is_told_by_its_cause(cause, after):
    assert why_no_run(f"{cause}\n{after}\n") == f"the test did not start: {cause}"


def test_a_variable_may_be_a_bare_number(tmp_path):
    (tmp_path / "config.yaml").write_text("nettest:\n  mpi: none\n  env: {NCCL_IB_GID_INDEX: 3}\n")
    settings = load(tmp_path / "config.yaml").nettest
    assert (settings.mpi, settings.env) == ("none", {"NCCL_IB_GID_INDEX": "3"})
