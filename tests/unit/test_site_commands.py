import os
import re

import pytest
import yaml

from here import findings_here, program
from judging import DOCS
from smedic.util.errors import SmedicError


def said(findings):
    return [" ".join(filter(None, (f.status, f.code, f.remedy))) + f": {f.message}" for f in findings]


@pytest.fixture
def run(tmp_path):
    return lambda **settings: said(findings_here(tmp_path, yaml.dump({"checks": {"mine": settings}})))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"command": "true", "exit_code": 0}, "pass ok: as expected"),
        ({"command": "exit 1", "exit_code": "0, 1"}, "pass ok: as expected"),
        ({"command": "echo no >&2; exit 1", "exit_code": 0}, "fail exit-code fix: exit code 1: no"),
        ({"command": "false", "exit_code": 0, "message": "off", "remedy": "Reboot"}, "fail exit-code reboot: off"),
        ({"command": "false", "exit_code": 0, "status": "warn"}, "warn exit-code: exit code 1"),
        ({"command": "echo a; echo b >&2", "expect": ["^a$", "^b$"]}, "pass ok: as expected"),
        ({"command": "echo a", "expect": "b c"}, "fail no-match fix: no line matches 'b c' (exit code 0: a)"),
        ({"command": "echo an error", "forbid": "err"}, "fail forbidden fix: it printed 'an error'"),
        ({"command": "echo a", "forbid": "^$"}, "pass ok: as expected"),
        ({"command": "echo a | grep b", "forbid": "."}, "pass ok: as expected"),
        ({"command": "echo denied >&2; exit 1", "forbid": "x"}, "unknown command-failed: exit code 1: denied"),
        ({"command": "exit 9", "forbid": "x"}, "unknown command-failed: exit code 9"),
        ({"command": "timeout .1 sleep 60", "exit_code": 0}, "fail exit-code fix: exit code 124 (timed out)"),
        ({"command": "sleep 60", "timeout": "100ms"}, "unknown timeout: its command did not finish in 100 ms"),
        ({"command": r"printf '\033[2J\377'; exit 2"}, "fail critical fix: \\x1b[2J\ufffd"),
    ],
)
def test_a_command_is_judged_by_what_the_settings_expect(run, settings, expected):
    assert run(**settings) == [expected]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (0, "pass ok: DISK - 5% free"),
        (1, "warn warning: DISK - 5% free"),
        (2, "fail critical fix: DISK - 5% free"),
        (3, "unknown command-failed: exit code 3: DISK - 5% free | /=95%;80;90"),
    ],
)
def test_a_nagios_plugin_works_as_it_is(run, tmp_path, code, expected):
    plugin = program(tmp_path / "check_disk", f'echo "DISK - 5% free | $1=95%;80;90"; echo more; exit {code}')
    assert run(command=f"{plugin} /") == [expected]


@pytest.mark.parametrize("command", ["no-such-program", "/etc/passwd", "echo 'open", "if true; then"])
@pytest.mark.parametrize("expectation", [{}, {"exit_code": 0}, {"expect": "x"}, {"forbid": "x"}])
def test_a_command_that_cannot_run_drains_nothing(run, command, expectation):
    [finding] = run(command=command, **expectation)
    assert re.match("unknown .*(cannot run|not valid in sh): .", finding)
    assert "eval" not in finding


def test_a_broken_command_harms_no_other(tmp_path):
    settings = 'checks: {a: {command: "echo \'"}, b: {command: exit 0}, c: {command: kill -9 $$}}'
    assert [(f.check, f.status) for f in findings_here(tmp_path, settings)] == [
        ("a", "unknown"),
        ("b", "pass"),
        ("c", "unknown"),
    ]


def test_a_command_in_an_override_runs_only_on_its_nodes(tmp_path):
    settings = "checks: {all: {command: echo}}\noverrides: [{nodes: gpu01, checks: {some: {command: echo}}}]"
    assert [finding.check for finding in findings_here(tmp_path, settings)] == ["all", "some"]
    assert [finding.check for finding in findings_here(tmp_path, settings, node="gpu02")] == ["all"]
    assert [finding.code for finding in findings_here(tmp_path, settings, "some", node="gpu02")] == ["no-command"]


@pytest.mark.parametrize("name", ["bmc", "system"])
def test_a_command_takes_the_place_of_a_check_that_smedic_got_later(tmp_path, name):
    settings = f"checks:\n  {name}: {{command: 'false', exit_code: 0}}\n  systemd:\n"
    assert said(findings_here(tmp_path, settings)) == ["fail exit-code fix: exit code 1"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("gpu: {command: 'true'}", "smedic uses this name itself"),
        ("ssh: {command: 'true'}", "smedic uses this name itself"),
        ("My Check: {command: 'true'}", "a check's name is up to 40 small letters"),
        ("mine: {comand: 'true'}", "'mine' is no known check and has no `command`"),
        ("mine: {command: 'true', expect: '('}", "expected a regular expression"),
        ("mine: {command: 'true', exit: 0}", "did you mean exit_code?"),
        ("mine: {command: 'true', expect: }", "expect: it has no value"),
        ("mine: {command: [ls, /]}", "checks.mine.command: expected text"),
    ],
)
def test_a_wrong_command_check_is_refused_with_its_line(tmp_path, settings, message):
    with pytest.raises(SmedicError, match=rf"config.yaml:5: .*{re.escape(message)}"):
        findings_here(tmp_path, f"checks:\n  {settings}")


def test_the_examples_of_the_manual_pass_and_fail(tmp_path, monkeypatch):
    text = (DOCS / "site-checks.md").read_text().replace("/scratch", f"{tmp_path}/scratch")
    examples = re.findall(r"```yaml\n(.*?)```", text.replace("/usr/lib/nagios/plugins", str(tmp_path)), re.DOTALL)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def outcomes():
        return [(f.status, f.remedy) for example in examples[:3] for f in findings_here(tmp_path, example)]

    program(tmp_path / "lsmod", "echo 'nvidia 9 1 nvidia_peermem'")
    program(tmp_path / "check_raid", "exit 2")
    assert outcomes() == [("fail", "fix"), ("warn", None), ("fail", "replace")]
    (tmp_path / "scratch").mkdir()
    program(tmp_path / "lsmod", "echo 'nvidia_peermem 9 0'")
    program(tmp_path / "check_raid", "exit 0")
    assert outcomes() == [("pass", None)] * 3
