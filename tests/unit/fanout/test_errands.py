"""errand.sh, in a real shell on this machine."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import shell
from smedic.fanout.errands import Care, Errand, _read


class Node:
    def __init__(self, folder):
        self.folder = folder
        self.boot("b1")
        self.set_job(False)

    def boot(self, id):
        shell.install(self.folder, sysctl=f"echo {id}")

    def set_job(self, running):
        (self.folder / "job").write_text("1" * running)
        if not (self.folder / "pgrep").exists():
            shell.install(self.folder, pgrep=f"test -s {self.folder}/job")

    def errand(self, script="", id="e1", **more):
        """Each run leaves a line in `runs`."""
        command = "sh", "-c", f"cd {self.folder}; echo ran >>runs; {script}"
        return replace(Errand("start", id, command, 20, boot="b1"), **more)

    def tell(self, errand):
        return _read(shell.run(errand.probe.command, self.folder, SMEDIC_FOLDER=str(self.folder)))

    def finish(self, errand):
        while (reply := self.tell(errand)).state == "running":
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
    errand = node.errand("echo out; echo err >&2; exit 7")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(node.tell, [errand] * 6))
    for reply in (node.finish(errand), node.tell(errand)):
        assert (reply.state, reply.output.stdout, reply.output.exit_code, node.runs) == ("done", "out\nerr\n", 7, 1)


def test_an_order_from_before_a_reboot_starts_nothing(node):
    node.boot("b2")
    assert (node.tell(Errand("look")).detail, node.tell(node.errand()).state, node.runs) == ("b2", "rebooted", 0)


def test_asking_how_it_goes_starts_nothing(node):
    assert (node.tell(node.errand(verb="keep")).state, node.runs) == ("gone", 0)


def test_an_errand_that_has_died_is_not_started_again(node):
    (node.folder / "errand.e1").mkdir()
    assert (node.tell(node.errand()).state, node.runs) == ("gone", 0)


def test_a_second_errand_starts_only_once_the_first_has_ended(node):
    first, second = node.errand(UNTIL_TOLD), node.errand(id="e2")
    assert [node.tell(first).state, node.tell(second).state] == ["running", "taken"]
    (node.folder / "go").touch()
    node.finish(first)
    while node.tell(second).state == "taken":
        time.sleep(0.02)
    assert (node.finish(second).state, node.runs) == ("done", 2)


@pytest.mark.parametrize(("care", "state", "runs"), [(Care.IDLE, "job", 0), (Care.NONE, "done", 1)])
def test_only_a_harmless_errand_starts_beside_a_job(node, care, state, runs):
    node.set_job(True)
    assert (node.finish(node.errand(care=care)).state, node.runs) == (state, runs)


def test_a_watched_errand_ends_when_a_job_appears(node):
    errand = node.errand(f"echo 1 >job; {UNTIL_TOLD}", care=Care.WATCHED)
    assert (node.finish(errand).state, node.runs) == ("job", 1)


def test_a_command_is_ended_at_its_deadline(node):
    assert node.finish(node.errand(UNTIL_TOLD, timeout=0.1)).state == "timeout"


def test_a_tool_that_is_missing_is_named(node):
    reply = node.tell(node.errand(command=("no-such-tool",)))
    assert (reply.state, reply.detail) == ("missing", "no-such-tool")


def test_arguments_arrive_as_they_are(node):
    words = ["it's", '"$(false)"', "*", "", "two\nlines", "-n"]
    reply = node.finish(node.errand(command=("printf", "[%s]", *words)))
    assert reply.output.stdout == "".join(f"[{word}]" for word in words)
