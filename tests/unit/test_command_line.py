"""What all commands share: help, completion, and the options that choose nodes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from here import program, smedic
from smedic.commands import COMMANDS, app, load
from smedic.commands.base import App
from smedic.commands.options import Nodes
from smedic.remote.targets import Targets

COMMAND = typer.main.get_command(app)


def paths():
    yield ()
    for name in COMMANDS:
        yield (name,)
        yield from ((name, below) for below in getattr(load(name), "commands", ()))


@pytest.mark.parametrize("path", list(paths()), ids=" ".join)
def test_help_is_plain_text_that_fits_80_columns_with_nothing_cut_off(path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert COMMAND.main([*path, "--help"], "smedic", standalone_mode=False) == 0
    usage, *lines = capsys.readouterr().out.splitlines()
    assert any(line.startswith("  --debug ") for line in lines)
    assert re.fullmatch(r"Usage: smedic [a-z -]*\[OPTIONS\]( --| ([A-Z]+|\[[A-Z|]+\])(\.\.\.)?)*", usage)
    assert [line for line in lines if len(line) > 80 or re.search(r"\.\.\.$|<\w|[<>]=|\x1b", line)] == []


def test_a_wrong_choice_names_the_right_ones_and_exits_3():
    done = smedic("diag", "gpu01", "--level", "1")
    assert done.returncode == 3
    assert (
        done.stderr
        == "smedic: Invalid value for '--level': '1' is not one of '2', '3', '4'. (see smedic diag --help)\n"
    )


def test_each_target_option_reaches_its_field():
    seen, one = [], App()

    @one.command()
    def command(targets: Nodes):
        seen.append(targets)

    CliRunner().invoke(one, "--job 7 --state idle -p gpu -g all -x c -w b a", catch_exceptions=False)
    assert seen == [Targets(("a", "b"), ("c",), ("all",), ("gpu",), ("idle",), ("7",))]


@pytest.mark.parametrize(
    ("line", "nodes", "command"),
    [
        ("a b --sudo -- ls -x", ["a", "b"], "ls -x"),
        ("-x b a -- echo -- c", ["a"], "echo -- c"),
        ("-w a ls -x", ["a"], "ls -x"),
        ("-w a rm -- b", ["a"], "rm -- b"),
        ("-p gpu rm -- b", [], "rm -- b"),
        ("-- rm -- b", [], "rm -- b"),
        ("a uptime", [], "a uptime"),
    ],
)
def test_exec_tells_its_nodes_from_its_command(line, nodes, command):
    parsed = load("exec").make_context("exec", line.split())
    assert [*(parsed.params["targets"] or ()), *(parsed.params["nodes"] or ())] == nodes
    assert parsed.meta["command"] == command.split()


@pytest.mark.parametrize(
    ("line", "variables"),
    [
        ("--version", {}),
        ("--help", {}),
        ("hook --help", {}),
        ("", {"_SMEDIC_COMPLETE": "complete_bash", "COMP_WORDS": "smedic s", "COMP_CWORD": "1"}),
    ],
)
def test_what_must_start_quickly_imports_neither_the_settings_nor_slurm(line, variables):
    command = [sys.executable, "-X", "importtime", "-m", "smedic", *line.split()]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=True)
    assert done.stdout
    assert set(re.findall(r"\| +smedic\.(\w+)", done.stderr)) - {"hook"} == {"commands", "util"}


@pytest.mark.parametrize("line", ["--debug playbook stop gpu01", "playbook --debug stop gpu01 --debug"])
def test_debug_logs_each_call_once_with_its_time(line, tmp_path, monkeypatch):
    program(tmp_path / "scontrol", "exit 1")
    monkeypatch.setenv("PATH", str(tmp_path))
    logged = re.findall(r"^\d\d:\d\d:\d\d\.\d{3}  [\d.]+ s  (.*)", smedic(*line.split()).stderr, re.MULTILINE)
    assert logged == ["scontrol --details --all --future show node"]


def test_debug_escapes_control_characters_and_leaves_other_loggers_off():
    script = """
import logging
from smedic.commands import load
load("status").make_context("status", ["--debug"])
logging.getLogger("smedic.slurm.client").debug("a\\x1b[2J\\nb")
logging.getLogger("urllib3").debug("a secret URL")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stderr.split()[1:] == [r"a\x1b[2J\nb"]


@pytest.fixture
def offered(capsys, monkeypatch):
    def complete(line):
        monkeypatch.setenv("_SMEDIC_COMPLETE", "complete_bash")
        monkeypatch.setenv("COMP_WORDS", f"smedic {line}")
        monkeypatch.setenv("COMP_CWORD", str(line.count(" ") + 1))
        with pytest.raises(SystemExit, match="0"):
            COMMAND.main([], "smedic")
        out, err = capsys.readouterr()
        assert err == ""
        return out.split()

    return complete


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("playbook s", ["show", "schema", "stop"]),
        ("playbook run reb", ["reboot", "rebooted"]),
        ("sweep --check gpu,nv", ["gpu,nvlink", "gpu,nvsm"]),
        ("history --check ec", ["ecc"]),
        ("silence xi", ["xid"]),
        ("checks ecc cl", ["clock"]),
        ("exec --state idl", ["idle"]),
        ("diag --level ", ["2", "3", "4"]),
        ("hook pro", ["prolog"]),
        ("place -N 2 --gpus-per-n", ["--gpus-per-node"]),
        ("place -N ", []),
        ("--version sw", ["sweep"]),
        ("sweep -f many --app", ["--apply"]),
        ("sweep --config /nowhere --check ", []),
        ("playbook show --config /nowhere ", []),
    ],
)
def test_completion_offers_what_can_come_next_and_no_error(offered, line, words):
    assert offered(line) == words


def test_completion_knows_the_checks_and_playbooks_of_the_site(offered, tmp_path):
    (tmp_path / "site.yaml").write_text("checks: {scratch: {command: 'true'}}\nplaybooks: {dir: books}\n")
    (tmp_path / "books").mkdir()
    (tmp_path / "books/scrub.yaml").write_text("version: 1\nsummary: Scrub.\nsteps: [drain, wait, resume]\n")
    assert offered(f"sweep --config {tmp_path}/site.yaml --check scr") == ["scratch"]
    assert offered(f"playbook run --config {tmp_path}/site.yaml scr") == ["scrub"]


def test_bash_completes_a_line_once_completion_is_installed(tmp_path):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = os.environ | {"HOME": str(tmp_path), "PATH": path, "TERM": "dumb"}
    tab, to_start = "\t", "\x01"
    keys = f"smedic --install-completion >&2; . ~/.bashrc\nsmedic swe{tab}--che{tab}ec{tab}{to_start}echo \n"
    done = subprocess.run(
        ["bash", "--norc", "-i"], input=keys, env=variables, capture_output=True, text=True, start_new_session=True
    )
    assert done.stdout == "smedic sweep --check ecc\n", done.stderr


@pytest.mark.parametrize("period", ["0s", "2h", "20000d"])
def test_triage_names_the_range_of_its_period(period):
    done = smedic("triage", "1", "--for", period)
    assert (done.returncode, done.stderr) == (3, f"smedic: --for: expected a duration from 1s to 1h, not '{period}'\n")
