"""A node's GPUs, as its own slurm.conf has them."""

import pytest

from smedic.settings.schema import SlurmSettings
from smedic.slurm.conf_file import configured_node


def read(tmp_path, text):
    (tmp_path / "slurm.conf").write_text(text)
    return configured_node("gpu02", SlurmSettings(conf=tmp_path / "slurm.conf"))


@pytest.mark.parametrize(
    ("text", "gpus"),
    [
        ("NodeName=gpu[1-2] Gres=gpu:1\nNodeName=cpu01,gpu[01-04] Gres=gpu:h100:8,shard:64", 8),
        ('  nodename = gpu02 gres="gpu:a100:2,gpu:l40s:2" # Gres=gpu:8', 4),
        ("#NodeName=gpu02 Gres=gpu:1\nNodeName=gpu02 CPUs=8 \\ # more\n  Gres=gpu:2", 2),
        ("NodeName=DEFAULT Gres=gpu:8\nNodeName=default CPUs=8\nNodeName=gpu02\nNodeName=DEFAULT Gres=gpu:1", 8),
        ("NodeName=DEFAULT Gres=gpu:8\nNodeName=gpu02 Gres=gpu:4", 4),
        ("NodeName=gpu01 Gres=gpu:8\nNodeName=gpu02", 0),
        ("Include nodes.conf", 6),
    ],
)
def test_it_reads_the_gres_as_slurm_does(tmp_path, text, gpus):
    (tmp_path / "nodes.conf").write_text("NodeName=gpu02 Gres=gpu:6\n")
    assert read(tmp_path, text).gpus == gpus


def test_it_reads_mig_profiles(tmp_path):
    assert read(tmp_path, "NodeName=gpu02 Gres=gpu:a100:2,gpu:a100_3g.20gb:4").mig_profiles == (("3g.20gb", 4),)


@pytest.mark.parametrize(
    "text",
    [
        "NodeName=gpu0,gpu020 Gres=gpu:8",
        "NodeName=gpu[02 Gres=gpu:8",
        "Include %c.conf\nNodeName=gpu02",
        "Include slurm.conf\nNodeName=gpu02",
        "NodeName\n\0",
    ],
)
def test_it_does_not_guess(tmp_path, text):
    assert read(tmp_path, text) is None


def test_it_takes_the_file_that_slurms_commands_would(tmp_path, monkeypatch):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/slurm.conf").write_text("NodeName=gpu02 Gres=gpu:1")
    (tmp_path / "named.conf").write_text("NodeName=gpu02 Gres=gpu:2")
    settings = SlurmSettings(bin_dir=tmp_path / "bin")
    monkeypatch.delenv("SLURM_CONF", raising=False)
    assert configured_node("gpu02", settings).gpus == 1
    monkeypatch.setenv("SLURM_CONF", str(tmp_path / "named.conf"))
    assert configured_node("gpu02", settings).gpus == 2
