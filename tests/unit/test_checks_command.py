import json

import pytest
import yaml

from here import program, smedic
from smedic.collect.catalogue import built_in
from smedic.settings.values import seconds, spell, spell_duration

SETTINGS = """
check_dir: checks.d
checks:
  clock: {warn_offset: 250ms}
  mig: {layout: {0-3: [3g.40gb, 3g.40gb]}}
  xid: {classes: {94: Reset}}
  mine: {command: "echo '[bold]'", timeout: 90}
overrides:
- match: gpu*
  checks: {gpu: {count: 8}}
- partitions: debug
  checks: {gpu: {count: 4}, ib: {enabled: false}}
"""
MODULE = 'from smedic.api import check\n@check("own")\ndef own():\n    """Ours.\n\n    More."""\n'


@pytest.fixture
def checks(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "checks.d").mkdir(mode=0o755)
    (tmp_path / "checks.d/own.py").write_text(MODULE)
    (tmp_path / "config.yaml").write_text(SETTINGS)
    return lambda *arguments: smedic("checks", *arguments, "--config", tmp_path / "config.yaml")


def by_name(run):
    return {entry["name"]: entry for entry in json.loads(run.stdout)["checks"]}


def test_every_check_is_listed_with_its_origin_and_settings(checks):
    entries = by_name(checks("--json"))
    assert list(entries) == [*built_in(), "own", "mine"]
    assert [name for name, entry in entries.items() if not entry["runs"]] == ["bmc", "nvsm"]
    assert [name for name, entry in entries.items() if entry["varies"]] == ["gpu", "ib"]
    assert [entries[name]["origin"] for name in ("gpu", "own", "mine")] == ["built-in", "module", "command"]
    assert (entries["own"]["summary"], entries["clock"]["settings"]["warn_offset"]) == ("Ours.", 0.25)


def test_the_list_shows_what_is_set_and_a_name_shows_the_rest(checks):
    short, full = ([" ".join(line.split()) for line in checks(*names).stdout.splitlines()] for names in ((), ["gpu"]))
    assert {"warn_offset: 250ms", "command: echo '[bold]'", "timeout: 90s", "own on Ours."} <= set(short)
    assert not [line for line in short if "not set" in line]
    assert full[0].startswith("gpu on* The driver answers")
    assert full[1].startswith("count: not set # How many GPUs")


def test_a_node_gets_the_overrides_for_its_partitions_in_slurm(checks, tmp_path):
    record = "NodeName=gpu01 Arch=x86_64\n   CPUTot=8\n   State=IDLE\n   Partitions=debug\n"
    program(tmp_path / "scontrol", f"case $* in *node*) echo '{record}' ;; esac")
    program(tmp_path / "squeue", "")
    entries = by_name(checks("gpu,ib", "--node", "gpu01", "--json"))
    assert (entries["gpu"]["settings"]["count"], entries["ib"]["runs"]) == (4, False)
    stranger = checks("gpu", "-w", "gpu02", "--json")
    assert by_name(stranger)["gpu"]["settings"]["count"] == 8
    assert "Slurm has no node gpu02" in stranger.stderr


def test_without_slurm_a_node_gets_the_other_overrides_and_is_told_so(checks):
    run = checks("gpu", "--node", "gpu01", "--json")
    assert (by_name(run)["gpu"]["settings"]["count"], run.returncode) == (8, 0)
    assert "the overrides for partitions are left out" in run.stderr


def test_a_module_that_does_not_load_is_listed_and_gives_exit_code_3(checks, tmp_path):
    (tmp_path / "checks.d/bad.py").write_text("import no_such_module")
    run = checks()
    assert f"bad broken {tmp_path}/checks.d/bad.py:1 does not load" in " ".join(run.stdout.split())
    assert run.returncode == 3


@pytest.mark.parametrize(
    ("arguments", "message"), [(["hots"], "did you mean host?"), (["--node", "gpu[1-2]"], "the name of one node")]
)
def test_a_wrong_name_is_refused(checks, arguments, message):
    run = checks(*arguments)
    assert (run.returncode, run.stdout) == (3, "")
    assert message in run.stderr


@pytest.mark.parametrize("name", built_in())
def test_a_default_as_it_is_shown_can_be_pasted_into_the_settings(name):
    kind = built_in()[name].settings_class
    shown = {key: spell(field, getattr(kind(), key)) for key, field in kind.model_fields.items()}
    pasted = {key: yaml.load(text, yaml.BaseLoader) for key, text in shown.items() if text}
    assert dict(kind.model_validate(pasted)) == dict(kind())


@pytest.mark.parametrize("value", [0.25, 90, 7200, 100_000.5, 1_234_567])
def test_a_duration_as_it_is_shown_reads_as_the_same(value):
    assert seconds(spell_duration(value)) == value
