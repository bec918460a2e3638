"""The script that reads a job's output, run on this machine for the user of the tests."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from smedic.forensics import output_reader
from smedic.forensics.output_reader import END_BYTES, read_output
from smedic.remote.client import Remote
from smedic.settings.schema import Settings
from smedic.slurm.accounting import JobRun
from smedic.slurm.output_files import OutputFiles

PLACE = "n1:1:2 [0] NCCL INFO comm 0x5 rank 0 nranks 2 cudaDev 0 - Init COMPLETE\n"


def read(path, start=1.0, end=None, named=None, **files):
    settings = Settings(transport="local")
    slurm = SimpleNamespace(output_files=lambda number: OutputFiles(os.geteuid(), "x", "/", (str(path), ""), **files))
    context = SimpleNamespace(settings=settings, slurm=slurm, remote=Remote(settings))
    return read_output(JobRun("812", "812", "RUNNING", start, end, ("n1",)), [], context, named)


def test_only_the_end_is_read_and_the_places_of_the_ranks(tmp_path):
    (path := tmp_path / "-a 'b' $(c)\n").write_text(f"first\n{PLACE}{'x' * 20 * END_BYTES}last")
    [text] = read(path).texts.values()
    assert text == f"{PLACE}\n{'x' * (END_BYTES - 4)}last"


@pytest.mark.parametrize(("target", "expected"), [("/dev/zero", {}), ("/proc/self/environ", {"out": ""})])
def test_a_link_to_a_device_or_into_proc_gives_nothing(tmp_path, target, expected):
    (path := tmp_path / "out").symlink_to(target)
    assert read(path).texts == {str(tmp_path / name): text for name, text in expected.items()}


def test_a_file_from_another_run_is_read_only_by_name(tmp_path):
    (path := tmp_path / "out").write_text("later")
    assert "before or after this run" in read(path, end=2.0).missing[0]
    assert read("/nowhere", end=2.0, named=path, is_batch=False).texts == {str(path): "later"}


def test_a_read_that_hangs_is_given_up(tmp_path, monkeypatch):
    (path := tmp_path / "out").write_text("text")
    probe = output_reader._PROBES[0]
    hanging = probe.command.replace("KILL 10", "KILL 0.2").replace("tail -c", "sleep 60; tail -c")
    monkeypatch.setattr(output_reader, "_PROBES", [replace(probe, command=hanging)])
    assert read(path).missing == [f"the job's output in {path}: its file system does not answer"]
