"""Which slurmstepd `kill-failed` ends. A process of the test's has its title, and a zombie is its unkillable task."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

import shell
from smedic.repair.language.library import Library
from smedic.settings.schema import Settings

SQUEUE = """[ "$1" != --version ] || exec echo "slurm $VERSION"
case $* in *COMPLETING) state=COMPLETING ;; *) state=. ;; esac
exec awk "/$state/"' { print $1 }' "$QUEUE"
"""
SCONTROL = "printf '%s\\n' 'KillWait = 30 sec' 'UnkillableStepProgram = (null)' 'UnkillableStepTimeout = 60 sec'"


def wait_until(path, text):
    deadline = time.monotonic() + 30
    while text not in Path(path).read_text():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Node:
    """It has the batch step of job 7, with one task."""

    def __init__(self, folder, step):
        self.folder, self.step, self.task = folder, step, int(step.stdout.readline())
        wait_until(f"/proc/{step.pid}/comm", "sleep")

    def make_unkillable(self):
        os.kill(self.task, signal.SIGKILL)
        wait_until(f"/proc/{self.task}/status", "zombie")

    def run(self, queue, meanwhile=":", version="26.05.5"):
        """Returns the exit code, and whether the slurmstepd was ended. `meanwhile` runs in place of each pause."""
        if queue is not None:
            (self.folder / "queue").write_text(queue)
        pgrep = f'[ "$1" != -U ] || exec echo {self.step.pid}; exec {shutil.which("pgrep")} "$@"'
        sleep = f'echo "$1" >>{self.folder}/pauses; {meanwhile}'
        shell.install(self.folder, squeue=SQUEUE, scontrol=SCONTROL, pgrep=pgrep, sleep=sleep)
        command = Library.load(Settings()).get("kill-failed").steps[1].command
        variables = {"node": "gpu01", "QUEUE": str(self.folder / "queue"), "VERSION": version}
        output = shell.run(f"set -eu\n{command}", self.folder, **variables)
        self.step.terminate()
        return output.exit_code, self.step.wait() == -signal.SIGKILL


@pytest.fixture
def node(tmp_path):
    script = "sleep 60 & echo $!; exec -a 'slurmstepd: [7.batch]' sleep 60"
    with subprocess.Popen(["bash", "-c", script], stdout=subprocess.PIPE, start_new_session=True) as step:
        node = Node(tmp_path, step)
        yield node
        if step.poll() is None or Path(f"/proc/{node.task}/cwd").exists():
            os.killpg(step.pid, signal.SIGKILL)


@pytest.mark.parametrize(("others", "code"), [("", 0), ("8 RUNNING", 75)])
def test_it_is_ended_once_its_task_has_outlived_slurms_timers(node, others, code):
    node.make_unkillable()
    leaves_the_queue = f'[ "$1" != 2 ] || echo {others} >"$QUEUE"'
    assert node.run(f"7 COMPLETING\n{others}", leaves_the_queue) == (code, True)
    assert (node.folder / "pauses").read_text().split() == ["30", "60", "2"]


@pytest.mark.parametrize("queue", ["7 RUNNING", "7 SUSPENDED", "7 RUNNING\n77 COMPLETING", None])
def test_it_is_spared_unless_slurm_says_that_its_job_is_completing(node, queue):
    node.make_unkillable()
    assert node.run(queue) == (75, False)


def test_it_is_spared_while_its_child_lives_as_in_killwait_or_an_epilog(node):
    assert node.run("7 COMPLETING") == (75, False)


def test_it_is_spared_if_its_job_has_moved_on_during_the_pause(node):
    node.make_unkillable()
    assert node.run("7 COMPLETING", 'echo 7 RUNNING >"$QUEUE"') == (75, False)


@pytest.mark.parametrize("version", ["22.05.8", "24.11.5"])
def test_an_older_slurm_ends_the_job_itself(node, version):
    node.make_unkillable()
    assert node.run("7 COMPLETING", version=version) == (0, False)
