"""detached.sh, in a real shell on this machine."""

import os
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import shell
from smedic.remote.detached import CommandState, DetachedCommand, JobGuard, Reply, read_reply
from smedic.repair.language.variables import shell_command


class Node:
    def __init__(self, folder):
        self.folder = folder
        self.boot("b1")
        self.set_job(False)
        shell.install(folder, systemctl="echo running", busctl="echo b false")

    def boot(self, id):
        shell.install(self.folder, sysctl=f"echo {id}")

    def set_job(self, running):
        (self.folder / "job").write_text(str(os.getpid()) * running)
        if not (self.folder / "pgrep").exists():
            shell.install(self.folder, pgrep=f"grep . {self.folder}/job")

    def command(self, script="", id="e1", **more):
        """Each run leaves a line in `runs`."""
        command = "sh", "-c", f"cd {self.folder}; echo ran >>runs; {script}"
        return replace(DetachedCommand("start", id, command, 20, boot="b1"), **more)

    def tell(self, command):
        return self.run(command.probe.command, SMEDIC_INPUT=command.input)

    def run(self, command, **more):
        places = {"SMEDIC_FOLDER": str(self.folder), "SMEDIC_SHUTDOWN_FILE": str(self.folder / "scheduled")}
        return read_reply(shell.run(command, self.folder, **places, **more))

    def start_as_released(self, command):
        script = (Path(__file__).parent / "errand-0.1.sh").read_text()
        terms = shlex.join(["start", command.id, command.boot, command.guard, "60", "20", *command.argv])
        return self.run(f'export boot=b1 script={shlex.quote(script)}; sh -c "$script" smedic-errand {terms}')

    def finish(self, command):
        while (reply := self.tell(command)).state == "running":
            time.sleep(0.02)
        return reply

    @property
    def runs(self):
        return len((self.folder / "runs").read_text().split()) if (self.folder / "runs").exists() else 0


UNTIL_TOLD = "until [ -e go ]; do sleep 0.02; done"


@pytest.fixture
def node(tmp_path):
    yield Node(tmp_path)
    (tmp_path / "go").touch()


def test_a_command_runs_once_however_often_it_is_ordered_and_keeps_its_result(node):
    command = node.command("echo out; echo err >&2; exit 7")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(node.tell, [command] * 6))
    for reply in (node.finish(command), node.tell(command)):
        assert (reply.state, reply.output.stdout, reply.output.exit_code, node.runs) == ("done", "out\nerr\n", 7, 1)


def test_an_order_from_before_a_reboot_starts_nothing(node):
    node.boot("b2")
    assert (node.tell(DetachedCommand("look")).detail, node.tell(node.command()).state, node.runs) == (
        "b2",
        "rebooted",
        0,
    )


def test_asking_how_it_goes_starts_nothing(node):
    assert (node.tell(node.command(verb="keep")).state, node.runs) == ("gone", 0)


def test_a_command_that_has_died_is_not_started_again(node):
    (node.folder / "errand.e1").mkdir()
    assert (node.tell(node.command()).state, node.runs) == ("gone", 0)


def test_a_second_command_starts_only_once_the_first_has_ended(node):
    first, second = node.command(UNTIL_TOLD), node.command(id="e2")
    assert [node.tell(first).state, node.tell(second).state] == ["running", "taken"]
    (node.folder / "go").touch()
    node.finish(first)
    while node.tell(second).state == "taken":
        time.sleep(0.02)
    assert (node.finish(second).state, node.runs) == ("done", 2)


@pytest.mark.parametrize(("guard", "state", "runs"), [(JobGuard.IDLE, "job", 0), (JobGuard.NONE, "done", 1)])
def test_only_a_harmless_command_starts_beside_a_job(node, guard, state, runs):
    node.set_job(True)
    assert (node.finish(node.command(guard=guard)).state, node.runs) == (state, runs)


def test_a_watched_command_ends_when_a_job_appears(node):
    command = node.command(f"echo $$ >job; {UNTIL_TOLD}", guard=JobGuard.WATCHED)
    assert (node.finish(command).state, node.runs) == ("job", 1)


def test_a_command_is_ended_at_its_deadline(node):
    assert node.finish(node.command(UNTIL_TOLD, timeout=0.1)).state == "timeout"


def test_a_tool_that_is_missing_is_named(node):
    reply = node.tell(node.command(argv=("no-such-tool",)))
    assert (reply.state, reply.detail) == ("missing", "no-such-tool")


def test_arguments_arrive_as_they_are(node):
    words = ["it's", '"$(false)"', "*", "", "two\nlines", "-n"]
    reply = node.finish(node.command(argv=("printf", "[%s]", *words)))
    assert reply.output.stdout == "".join(f"[{word}]" for word in words)


FREE = Reply(CommandState.BOOT, "b1")


@pytest.mark.parametrize("start", [Node.tell, Node.start_as_released])
@pytest.mark.parametrize(
    ("guard", "to_others"), [(JobGuard.IDLE, "running"), (JobGuard.WATCHED, "running"), (JobGuard.NONE, "boot")]
)
def test_a_node_is_busy_with_that_command_or_a_disruptive_one(node, start, guard, to_others):
    command = node.command(f"{UNTIL_TOLD}; echo out", guard=guard)
    start(node, command)
    assert [node.tell(DetachedCommand("busy", id)).state for id in ("e1", "e2", "")] == [
        "running",
        to_others,
        to_others,
    ]
    (node.folder / "go").touch()
    assert (node.finish(command).output.stdout, node.runs) == ("out\n", 1)
    assert node.finish(DetachedCommand("busy", "e1")) == FREE


def test_asking_whether_a_node_is_busy_changes_nothing(node):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in node.folder.glob("errand.*/until")}

    assert (node.tell(DetachedCommand("busy", "e1")), list(node.folder.glob("errand.*"))) == (FREE, [])
    node.tell(node.command(UNTIL_TOLD, guard=JobGuard.WATCHED))
    before = files()
    assert node.tell(DetachedCommand("busy", "e1", abandon_after=9000)).state == "running"
    assert files() == before != {}


@pytest.mark.parametrize("sign", [{"systemctl": "echo stopping; exit 1"}, {"busctl": "echo b true"}, {"scheduled": ""}])
def test_a_node_that_is_going_down_is_busy(node, sign):
    shell.install(node.folder, **sign)
    assert node.tell(DetachedCommand("busy")).state == "running"


def test_a_node_whose_systemd_does_not_answer_is_not_busy(node):
    shell.install(node.folder, systemctl="echo offline; exit 1", busctl="echo Failed to connect to bus >&2; exit 1")
    assert node.tell(DetachedCommand("busy")) == FREE


def test_variables_reach_only_the_command_and_are_in_no_arguments(node):
    values = {"token": "it's\n$(DUMMYTOKEN) é\n", "run": "/nowhere", "timeout": "", "script": "false"}
    script = f'printf "[%s]" "$token" $run $timeout $script "${{SMEDIC_INPUT-}}"; ps -eww -o args= >{node.folder}/ps'
    command = node.command(argv=shell_command(script, values))
    assert node.finish(command).output.stdout == "".join(f"[{value}]" for value in [*values.values(), ""])
    seen = (node.folder / "ps").read_text(errors="replace")
    assert "smedic-errand supervise e1" in seen
    for text in seen, command.probe.command, repr(command):
        assert ("$(DUMMYTOKEN)" in text, command.input in text) == (False, False)
    assert (node.folder / "errand.e1").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("code", "runs"), [(217, 2), (222, 2), (226, 1)])
def test_a_diagnostic_that_finds_dcgm_busy_is_tried_again(node, code, runs):
    shell.install(node.folder, sleep="exec /bin/sleep 0.02")
    command = node.command(f"[ -e met ] || {{ touch met; exit {code}; }}", guard=JobGuard.WATCHED)
    assert (node.finish(command).output.exit_code, node.runs) == (0 if runs == 2 else code, runs)
